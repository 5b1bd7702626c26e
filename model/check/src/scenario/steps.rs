//! What the environment does along a path of a model, as the steps of a scenario.

use rustc_hash::FxHashMap;
use tagring_machine::Timer;
use tagring_spec::scenario::{Exchange, Step};

use crate::script::Act;
use crate::world::tables::{MessageId, Stage};
use crate::world::{Action, HostId, HostSet, State, World, contains, members_of};

/// A join is one step of a trace, and a node may take this long over it (RING-7).
const JOIN_ROUNDS: usize = 3;

struct Recorder<'a> {
    world: &'a World,
    founder: HostId,
    running: HostSet,
    /// The hosts that have left, which a model lets work on for a while.
    gone: HostSet,
    /// In a replay, all that follows from a step happens within it. So what is to befall a request
    /// goes before the step that has led to it, and each step heads a group.
    groups: Vec<Vec<Step>>,
    causes: FxHashMap<MessageId, usize>,
}

/// `actions` lead from each state of `path` to the next.
pub(super) fn steps(world: &World, path: &[State], actions: &[Action]) -> Vec<Step> {
    let members_at =
        |state: &State| world.hosts_where(state, |facts| facts.views.iter().any(Option::is_some));
    let members = members_at(&path[0]);
    let (founder, groups, causes) =
        (members.trailing_zeros() as HostId, vec![], Default::default());
    let mut recorder = Recorder { world, founder, running: 0, gone: 0, groups, causes };
    members_of(members).for_each(|host| recorder.start(host));
    recorder.push(Step::Settle);
    for &act in world.tables.model.data.iter().flat_map(|data| data.prelude) {
        if recorder.perform(act) {
            recorder.push(Step::Settle);
        }
    }
    for (pair, &action) in path.windows(2).zip(actions) {
        let cause = recorder.take(&pair[0], action);
        for &message in pair[1].messages.iter().filter(|id| !pair[0].messages.contains(id)) {
            recorder.causes.insert(message, cause);
        }
        for host in members_of(members_at(&pair[1]) & !members_at(&pair[0]) & recorder.running) {
            (0..JOIN_ROUNDS).for_each(|_| recorder.push(Step::Round { host: host.into() }));
        }
    }
    // In the model, the hosts that have yet to join or to restart do so in the end.
    let last = &path[path.len() - 1];
    let waiting = world.hosts_where(last, |facts| facts.up) | last.past.restarting;
    members_of(waiting).for_each(|host| recorder.start(host));
    recorder.groups.concat()
}

impl Recorder<'_> {
    /// Records an action, and gives the group from which its messages follow.
    fn take(&mut self, state: &State, action: Action) -> usize {
        if let Action::Fire(host, Timer::Stabilise(_)) | Action::RingRound(host) = action {
            self.start(host);
        }
        match action {
            Action::Deliver(message) => {
                if !self.world.tables.message(message).wanted {
                    self.push(Step::Release);
                }
                return self.cause(message);
            }
            Action::TimeOut { message, late: false } => return self.befall(message, Step::Drop),
            Action::TimeOut { message, late: true } => return self.befall(message, Step::Hold),
            Action::Duplicate(message) => return self.befall(message, Step::Repeat),
            Action::Fire(host, _) | Action::RingRound(host) if contains(self.running, host) => {
                self.push(Step::Round { host: host.into() });
            }
            Action::Crash(host) | Action::Stop(host) if contains(self.running, host) => {
                self.crash(state, host);
            }
            Action::Leave(host) if contains(self.running, host) => {
                (self.running, self.gone) = (self.running & !(1 << host), self.gone | 1 << host);
                self.push(Step::Leave { host: host.into() });
            }
            Action::Restart(host) => self.start(host),
            Action::Split(side) => {
                self.push(Step::Partition { hosts: members_of(side).map(usize::from).collect() });
            }
            Action::Heal => self.push(Step::Heal),
            Action::Act(script) => {
                self.perform(self.world.next_act(state, script).expect("it was offered"));
            }
            _ => {}
        }
        self.groups.len() - 1
    }

    fn start(&mut self, host: HostId) {
        if contains(self.running | self.gone, host) {
            return;
        }
        self.running |= 1 << host;
        let seeds = members_of(self.world.tables.cast.seeds | 1 << self.founder);
        let seeds = seeds.filter(|&seed| seed != host && host != self.founder);
        self.push(Step::Start { host: host.into(), seeds: seeds.map(usize::from).collect() });
    }

    /// What is on its way to the host never arrives, and what is on its way from it may yet.
    fn crash(&mut self, state: &State, host: HostId) {
        for &id in &state.messages {
            let message = self.world.tables.message(id);
            if message.wanted && matches!(message.stage, Stage::Request(_)) {
                if message.asked == host {
                    self.befall(id, Step::Drop);
                } else if message.asker == host {
                    self.befall(id, Step::Hold);
                }
            }
        }
        self.running &= !(1 << host);
        self.push(Step::Crash { host: host.into() });
    }

    /// Gives whether a scenario has a step for this act.
    fn perform(&mut self, act: Act) -> bool {
        let cast = &self.world.tables.cast;
        let (actor, tag) = (cast.actor(act), cast.tag(0).clone());
        let host = actor.into();
        let step = match act {
            _ if contains(self.gone, actor) => return false,
            Act::Subscribe => Step::Subscribe { host, tag },
            Act::Publish(n) | Act::PublishEarlier(n) => {
                Step::Publish { host, tag, post: (n + 1).into() }
            }
            Act::Retract(n) => Step::Retract { host, post: (n + 1).into() },
            Act::Unsubscribe | Act::Page | Act::LookUp(_) | Act::Beat(_) => return false,
        };
        self.start(actor);
        self.push(step);
        true
    }

    fn befall(&mut self, id: MessageId, step: fn(Exchange) -> Step) -> usize {
        let (message, cause) = (self.world.tables.message(id), self.cause(id));
        let (from, to) = (message.asker.into(), message.asked.into());
        let group = &mut self.groups[cause];
        group.insert(group.len() - 1, step(Exchange { from, to, operation: message.operation }));
        cause
    }

    fn cause(&self, message: MessageId) -> usize {
        self.causes.get(&message).copied().unwrap_or(self.groups.len() - 1)
    }

    fn push(&mut self, step: Step) {
        self.groups.push(vec![step]);
    }
}
