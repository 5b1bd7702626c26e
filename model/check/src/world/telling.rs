//! What a story offers in each state, and what each of its beats does.

use tagring_machine::Purpose;
use tagring_spec::message::Operation;

use super::enquiries::QUERIES;
use super::offer::writes;
use super::perform::Moment;
use super::reading::Pass;
use super::tables::{Asker, MessageId, Stage, Stimulus, Told, Turn};
use super::{Action, HostId, HostSet, State, World, members_of};
use crate::script::Act;
use crate::story::{self, Beat, Mishap, Mishaps};
use crate::witnesses::Witness;

impl World {
    /// The next act, with each choice of host and mishaps.
    pub(super) fn offer_story(&mut self, state: &State, actions: &mut Vec<Action>) {
        let Some(act) = self.next_act(state, 0) else { return };
        let is_quiet = matches!(act, Act::Beat(beat) if beat.is_quiet());
        if is_quiet && !state.messages.is_empty() {
            return;
        }
        let victims = self.victims(state, act);
        let mut open: Vec<_> =
            victims.iter().map(|&host| (Some(host), Mishaps::default())).collect();
        open.extend(victims.is_empty().then_some((None, Mishaps::default())));
        let left = self.tables.model.bounds.faults.timeouts - state.past.faults.timeouts;
        let mut next = 0;
        while let Some(&(host, mishaps)) = open.get(next) {
            next += 1;
            actions.push(Action::Tell(host, mishaps));
            let taken = mishaps.iter().flatten().count();
            if is_quiet || taken >= mishaps.len().min(left.into()) {
                continue;
            }
            let first = mishaps.iter().flatten().last().map_or(0, |&(number, _)| number + 1);
            for (number, id) in (0..).zip(self.exposed(state, host, mishaps)).skip(first.into()) {
                for mishap in self.mishaps(act, id) {
                    let mut more = mishaps;
                    more[taken] = Some((number, mishap));
                    open.push((host, more));
                }
            }
        }
    }

    /// The messages of the next act that a mishap could befall, in order.
    pub(crate) fn exposed(
        &mut self,
        state: &State,
        host: Option<HostId>,
        mishaps: Mishaps,
    ) -> Vec<MessageId> {
        let mut now = Moment::new(state, true);
        self.tell(&mut now, host, mishaps);
        now.exposed.unwrap_or_default()
    }

    pub(super) fn tell(&mut self, now: &mut Moment, host: Option<HostId>, mishaps: Mishaps) {
        (0..self.tables.cast.len()).for_each(|host| now.reads(host));
        let act = self.next_act(&now.state, 0).expect("offered only while there is one");
        let number = 1 + story::rounds(self.told(&now.state).0);
        now.state.past.acts[0] += 1;
        (now.mishaps, now.exposed) = (mishaps, Some(Vec::new()));
        let before = now.state.clone();
        match act {
            Act::Beat(beat) => self.beat(now, beat, host, number),
            call => self.stimulate(now, self.tables.cast.actor(call), Stimulus::Act(call)),
        }
        self.finish(now);
        if matches!(act, Act::Beat(beat) if beat.only_asks())
            && self.hosts_where(&now.state, |facts| facts.breach.is_some()) == 0
        {
            now.state = before;
        }
    }

    /// Returns false if a mishap keeps the message from arriving now.
    pub(super) fn spares(&mut self, now: &mut Moment, id: MessageId) -> bool {
        let Some(exposed) = now.exposed.as_mut().filter(|_| self.is_exposed(&now.state, id)) else {
            return true;
        };
        let mut mishaps = now.mishaps.into_iter().flatten();
        let mishap = mishaps.find(|&(number, _)| usize::from(number) == exposed.len());
        exposed.push(id);
        let Some((_, mishap)) = mishap else { return true };
        now.state.past.faults.timeouts += 1;
        self.witness(Witness::TimeOut);
        now.state.messages.extend(match mishap {
            Mishap::Late | Mishap::Repeated => Some(self.tables.turn(id, Turn::Unwanted)),
            Mishap::Slow => Some(id),
            Mishap::Lost | Mishap::Refused => None,
        });
        // The end that a mishap makes up is not exposed in turn.
        let asker = self.tables.message(id).asker;
        let end = match mishap {
            Mishap::Lost | Mishap::Late => Turn::Failed,
            Mishap::Refused => Turn::Refused,
            Mishap::Slow | Mishap::Repeated => return mishap == Mishap::Repeated,
        };
        let end = self.tables.turn(id, end);
        self.stimulate(now, asker, Stimulus::Message(end));
        false
    }

    fn beat(&mut self, now: &mut Moment, beat: Beat, victim: Option<HostId>, number: u8) {
        let origin = self.tables.cast.origin;
        let up = self.hosts_where(&now.state, |facts| facts.up);
        match (beat, victim) {
            (Beat::Round | Beat::Sweep, _) => self.round(now, number, beat == Beat::Sweep),
            (Beat::Quiet(rounds), _) => {
                (0..rounds).for_each(|n| self.round(now, number + n, false))
            }
            (Beat::Crash, Some(host)) => self.apply(now, Action::Crash(host)),
            (Beat::Stop, Some(host)) => self.apply(now, Action::Stop(host)),
            (Beat::Leave, Some(host)) => self.apply(now, Action::Leave(host)),
            (Beat::CutOff, Some(host)) => self.apply(now, Action::Split(1 << host)),
            (Beat::Crash | Beat::Stop | Beat::Leave | Beat::CutOff, None) => {}
            (Beat::Heal, _) => self.apply(now, Action::Heal),
            (Beat::Start, _) => members_of(now.state.past.restarting)
                .for_each(|host| self.apply(now, Action::Restart(host))),
            (Beat::BeginOutage, _) => self.apply(now, Action::BeginOutage),
            (Beat::EndOutage, _) => self.apply(now, Action::EndOutage),
            (Beat::BackUp, _) => self.stimulate(now, origin, Stimulus::BackUp),
            (Beat::Restore, _) => {
                self.crash(now, origin, true);
                self.stimulate(now, origin, Stimulus::Restore);
            }
            (Beat::Enquire, _) => {
                members_of(up).for_each(|host| self.stimulate(now, host, Stimulus::Enquire))
            }
            (Beat::Read, _) => {
                for host in members_of(up & (1 << origin | 1 << self.tables.cast.subscriber)) {
                    (0..QUERIES.len() as u8).for_each(|query| self.read_pages(now, host, query));
                }
            }
            (Beat::LookUp, _) => {
                let ring = self.tables.model.rings[0];
                for host in members_of(up) {
                    for owner in members_of(self.tables.cast.on(ring)) {
                        self.stimulate(now, host, Stimulus::LookUp(ring, owner));
                        self.finish(now);
                    }
                }
            }
        }
    }

    fn round(&mut self, now: &mut Moment, number: u8, sweeps: bool) {
        for host in 0..self.tables.cast.len() {
            if self.facts(&now.state, host).up {
                let is_overdue = self.tables.model.has_feed()
                    && now.state.messages.is_empty()
                    && self.lacks_an_event(&now.state, host);
                self.stimulate(now, host, Stimulus::Round { number, sweeps, is_overdue });
                self.finish(now);
            }
        }
    }

    fn read_pages(&mut self, now: &mut Moment, host: HostId, query: u8) {
        let mut pass = Pass::start(0, now.state.past.stored);
        while !pass.has_ended {
            let (asker, query, cursor) = (Asker::Property, Some(query), pass.cursor);
            self.stimulate(now, host, Stimulus::Page { asker, tag: 0, query, cursor });
            self.finish(now);
            pass.take(now.told.take().unwrap_or(Told::Nothing));
        }
    }

    /// The acts that are done, and those to come.
    fn told(&self, state: &State) -> (&'static [Act], &'static [Act]) {
        let script = self.tables.model.data.map_or(&[][..], |data| data.scripts[0]);
        script.split_at(state.past.acts[0].into())
    }

    /// The hosts that an act may befall. One that has a call to make is not down for it.
    fn victims(&self, state: &State, act: Act) -> Vec<HostId> {
        let (model, rest) = (&self.tables.model, self.told(state).1);
        let (budget, used) = (model.bounds.faults, state.past.faults);
        let (may, while_down) = match act {
            Act::Beat(Beat::Crash) => (used.crashes < budget.crashes, rest),
            Act::Beat(Beat::Leave) => (used.leaves < budget.leaves, rest),
            Act::Beat(Beat::Stop) => (used.restarts < budget.restarts, until_start(rest)),
            Act::Beat(Beat::CutOff) => (used.partitions < budget.partitions, &[][..]),
            _ => return Vec::new(),
        };
        let free = self.hosts_where(state, |facts| facts.up) & !self.callers(while_down);
        members_of(free).filter(|&host| may && host < model.hosts()).collect()
    }

    pub(super) fn callers(&self, acts: &[Act]) -> HostSet {
        let calls = acts.iter().filter(|act| !matches!(act, Act::Beat(_)));
        calls.fold(0, |set, &call| set | 1 << self.tables.cast.actor(call))
    }

    fn is_exposed(&self, state: &State, id: MessageId) -> bool {
        let (message, Some(story)) = (self.tables.message(id), self.tables.model.story) else {
            return false;
        };
        let kind = match message.purpose {
            Purpose::Maintenance => Operation::Notify,
            _ if message.ticket.is_lookup() => Operation::Lookup,
            _ => message.operation,
        };
        let may_go_wrong = match &message.stage {
            Stage::Request(_) => self.arrives(state, id),
            Stage::Reply(reply) => reply.is_some() && story.mishaps.contains(&Mishap::Slow),
            Stage::Serving(_) => false,
        };
        may_go_wrong
            && message.wanted
            && message.asker != message.asked
            && story.exposes.contains(&kind)
    }

    fn mishaps(&self, act: Act, id: MessageId) -> Vec<Mishap> {
        use Operation::{Offer, Publish, Store};
        let message = self.tables.message(id);
        let is_request = matches!(message.stage, Stage::Request(_));
        // What is forgotten can leave nothing on its way.
        let may_linger = !matches!(act, Act::Beat(beat) if beat.only_asks());
        let fits = |mishap: &Mishap| match mishap {
            Mishap::Lost => is_request,
            Mishap::Late | Mishap::Repeated => is_request && may_linger && writes(message),
            Mishap::Slow => may_linger,
            Mishap::Refused => is_request && matches!(message.operation, Store | Offer | Publish),
        };
        self.tables
            .model
            .story
            .iter()
            .flat_map(|story| story.mishaps)
            .copied()
            .filter(fits)
            .collect()
    }
}

/// The acts for which a host that is down now is still down.
pub(super) fn until_start(acts: &[Act]) -> &[Act] {
    acts.split(|&act| act == Act::Beat(Beat::Start)).next().unwrap_or(acts)
}
