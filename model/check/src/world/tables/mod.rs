//! Interns hosts' states and messages, and remembers each step of the machine.
//!
//! A few thousand states of one host underlie millions of global states, so the production machine
//! runs once for each of them and a global state is a handful of small numbers.

mod stepping;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tagring_machine::disk::{Kept, MemoryDisk, Roster};
use tagring_machine::{Disk, Input, Machine, Purpose, Step, Ticket, Timer};
use tagring_spec::local::Call;
use tagring_spec::message::{Operation, Outcome, Reply, Request};
use tagring_spec::{Code, Ring, Split};
use tagring_watch::{Breach, Judge, Rule};

use self::stepping::ACTOR;
use super::cast::{Cast, NOW};
use super::facts::Facts;
use super::reading::{CursorId, Page};
use super::{HostId, HostSet, State};
use crate::hidden::Hidden;
use crate::models::{Change, Model, Rosters};
use crate::script::Act;
use crate::shared::{Interner, Memo};

pub(crate) type LocalId = u32;
pub(crate) type MessageId = u32;

/// One host's whole state.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Local {
    /// Each part by its number, since far fewer of each differ. No machine while the host is down.
    machine: Option<u32>,
    disk: u32,
    judge: u32,
    facts: u32,
    backup: Option<u32>,
}

/// One host's whole state, while it takes a step.
#[derive(Clone)]
struct Host {
    machine: Option<Machine>,
    disk: MemoryDisk,
    judge: Judge,
    breach: Option<Breach>,
    /// The number of a disk.
    backup: Option<u32>,
}

/// One exchange, at one of its stages.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Message {
    pub(crate) asker: HostId,
    pub(crate) asked: HostId,
    /// False if the request was sent to an address at which that host is not.
    is_there: bool,
    pub(crate) ticket: Ticket,
    pub(crate) purpose: Purpose,
    pub(crate) operation: Operation,
    /// False once the asker has crashed or given up.
    pub(crate) wanted: bool,
    pub(crate) stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    Request(Request),
    /// The request with this number has arrived, and its receiver is asking others.
    Serving(MessageId),
    Reply(Option<Reply>),
}

/// How one message follows from another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Turn {
    Failed,
    Unwanted,
    Serving,
    /// The reply that says `unavailable` to each item.
    Refused,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Stimulus {
    Timer(Timer),
    /// [`RESTING_ROUNDS`] begin.
    Rest,
    /// The timers of a story's round. With `is_overdue`, the next batch of each feed is.
    Round {
        number: u8,
        sweeps: bool,
        is_overdue: bool,
    },
    Enquire,
    BackUp,
    Restore,
    Message(MessageId),
    /// It arrives while the origin's document cannot be read.
    MessageInOutage(MessageId),
    Act(Act),
    Page {
        asker: Asker,
        tag: u8,
        query: Option<u8>,
        cursor: Option<CursorId>,
    },
    /// A property looks up the ID of this host.
    LookUp(Ring, HostId),
    Leave,
    /// Stops the machine, and keeps the disk or not.
    Crash {
        keeps_disk: bool,
    },
    Restart,
}

#[derive(Clone, Default, PartialEq)]
pub(super) struct Effect {
    pub(super) local: LocalId,
    pub(super) requests: SmallVec<[MessageId; 4]>,
    /// Each with the request that it answers.
    pub(super) replies: SmallVec<[(MessageId, MessageId); 1]>,
    pub(super) told: Option<(Asker, Told)>,
    pub(super) left: bool,
}

/// Who has made a call that takes a while.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Asker {
    Script,
    Property,
}

/// The answer to such a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Told {
    Page(Page),
    Owner(HostId),
    Nothing,
}

#[derive(Clone)]
pub(crate) struct Tables {
    pub(crate) model: Model,
    pub(crate) cast: Cast,
    step: Step,
    rules: Vec<Rule>,
    /// By the set of hosts that each names, since signing their entries takes long.
    rosters: Vec<Arc<Roster>>,
    locals: Interner<Local>,
    machines: Interner<Arc<Machine>>,
    disks: Interner<MemoryDisk>,
    judges: Interner<Arc<Judge>>,
    cursors: Interner<String>,
    facts: Interner<Facts>,
    messages: Interner<Arc<Message>>,
    /// Most timers do nothing, which takes no room here.
    effects: Memo<(LocalId, HostId, Stimulus, HostSet), Option<Arc<Effect>>>,
    turns: FxHashMap<(MessageId, Turn), MessageId>,
}

impl Tables {
    pub(super) fn new(model: Model, step: Step, rules: Vec<Rule>) -> Self {
        let cast = Cast::new(&model);
        let outdated = HostSet::from(model.rosters == Some(Rosters::Exchanged));
        let sets = if model.rosters.is_some() { 1 << model.hosts() } else { 1 };
        Self {
            rosters: (0..sets).map(|listed| cast.roster(listed, outdated).into()).collect(),
            cast,
            model,
            step,
            rules,
            locals: Interner::default(),
            machines: Interner::default(),
            disks: Interner::default(),
            judges: Interner::default(),
            cursors: Interner::default(),
            facts: Interner::default(),
            messages: Interner::default(),
            effects: Memo::default(),
            turns: FxHashMap::default(),
        }
    }

    /// Learns what other clones have added. Each table comes before those that it refers to.
    pub(crate) fn catch_up(&mut self) {
        self.effects.catch_up();
        self.locals.catch_up();
        self.machines.catch_up();
        self.disks.catch_up();
        self.judges.catch_up();
        self.cursors.catch_up();
        self.facts.catch_up();
        self.messages.catch_up();
    }

    /// Whether this clone has caught up with the numbers in a state.
    pub(crate) fn knows(&self, state: &State) -> bool {
        state.hosts.iter().all(|&local| self.locals.has(local))
            && state.messages.iter().all(|&message| self.messages.has(message))
            && state
                .past
                .pass
                .and_then(|pass| pass.cursor)
                .is_none_or(|c| self.cursors.has(c.into()))
    }

    pub(crate) fn facts(&self, local: LocalId) -> &Facts {
        &self.facts[self.locals[local].facts]
    }

    pub(crate) fn message(&self, id: MessageId) -> &Message {
        &self.messages[id]
    }

    pub(super) fn start(&mut self, mut machine: Machine, listed: HostSet) -> LocalId {
        let mut disk = MemoryDisk::default();
        disk.roster = self.rosters[usize::from(listed)].clone();
        for (ring, member) in
            Ring::ALL.into_iter().filter_map(|ring| Some((ring, machine.positions(ring).next()?)))
        {
            let neighbours = member.predecessor().into_iter().chain(member.successors().first());
            disk.set_contacts(ring, neighbours.map(|peer| peer.endpoint()).collect());
        }
        if machine.config().balance.is_some() {
            // As after its first round, in which it also works out its capacity.
            disk.set_indices(Ring::Storage, vec![0]);
            machine.handle(Input::Call { caller: ACTOR, call: Call::Status }, NOW, &mut disk);
        }
        let ring = self.model.rings[0];
        if matches!(self.model.change, Some(Change::Lower | Change::Stay))
            && machine.positions(ring).any(|position| position.is_joined())
        {
            let split = Split { level: 1, version: NOW - 1, load: 1 << 20, reach: 1 };
            disk.set_split(ring, ring.key(self.cast.tag(0)), Some(Kept { split, heard: NOW }));
        }
        self.intern(Host {
            machine: Some(machine),
            disk,
            judge: self.new_judge(),
            breach: None,
            backup: None,
        })
    }

    pub(super) fn turn(&mut self, id: MessageId, turn: Turn) -> MessageId {
        if let Some(&known) = self.turns.get(&(id, turn)) {
            return known;
        }
        let message = self.message(id).clone();
        let turned = self.number(match turn {
            Turn::Failed => Message { stage: Stage::Reply(None), ..message },
            Turn::Refused => {
                let Stage::Request(request) = &message.stage else {
                    unreachable!("it is a request")
                };
                let results = vec![Outcome::Refused(Code::Unavailable); request.items()];
                Message { stage: Stage::Reply(Some(Reply::Results(results.into()))), ..message }
            }
            Turn::Unwanted => Message { wanted: false, ..message },
            Turn::Serving => Message { stage: Stage::Serving(id), ..message },
        });
        self.turns.insert((id, turn), turned);
        turned
    }

    pub(super) fn effect(&mut self, host: HostId, local: LocalId, stimulus: Stimulus) -> Effect {
        self.effect_listing(host, local, stimulus, 0)
    }

    /// If `listed` has any hosts, the roster names those for this one step.
    pub(super) fn effect_listing(
        &mut self,
        host: HostId,
        local: LocalId,
        stimulus: Stimulus,
        listed: HostSet,
    ) -> Effect {
        let key = (local, host, stimulus, listed);
        let idle = || Effect { local, ..Effect::default() };
        let recall = |known: &Option<Arc<Effect>>| known.as_deref().cloned().unwrap_or_else(idle);
        if let Some(known) = self.effects.get(&key) {
            return recall(known);
        }
        self.catch_up();
        self.effects.get(&key).map(recall).unwrap_or_else(|| {
            let effect = self.run(host, local, stimulus, listed);
            self.effects.add(key, (effect != idle()).then(|| effect.clone().into()));
            effect
        })
    }

    fn number(&mut self, message: Message) -> MessageId {
        self.messages.intern(message.into())
    }

    /// Interns a state, less what the model hides.
    fn intern(&mut self, mut own: Host) -> LocalId {
        if self.model.hides(Hidden::Owners) {
            self.step(&mut own, [Input::Timer(Timer::Round)], NOW);
        }
        if let Some(machine) = &mut own.machine {
            self.model.forget(machine);
        }
        let Host { machine, mut disk, judge, breach, backup } = own;
        self.model.hide(&mut disk);
        let facts = Facts { breach, ..Facts::of(machine.as_ref(), &disk, &self.cast) };
        let local = Local {
            // A clone has no spare capacity.
            machine: machine.as_ref().map(|machine| self.machines.intern(machine.clone().into())),
            disk: self.disks.intern(disk),
            judge: self.judges.intern(judge.clone().into()),
            facts: self.facts.intern(facts),
            backup,
        };
        self.locals.intern(local)
    }
}
