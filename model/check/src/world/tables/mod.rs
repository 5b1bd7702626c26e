//! Interns hosts' states and messages, and remembers each step of the machine.
//!
//! A few thousand states of one host underlie millions of global states, so the production machine
//! runs once for each of them and a global state is a handful of small numbers.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use tagring_machine::disk::{Kept, MemoryDisk, Roster};
use tagring_machine::{Caller, Disk, Input, Machine, Output, Purpose, Step, Ticket, Timer};
use tagring_spec::local::{Answer, Call, LookupQuery};
use tagring_spec::message::{Operation, Outcome, Reply, Request};
use tagring_spec::{Code, Millis, Problem, Ring, Split};
use tagring_watch::{Breach, Judge, Known, Rule, Watch};

use super::cast::{Cast, NOW};
use super::enquiries::enquire;
use super::facts::Facts;
use super::reading::{CursorId, Page};
use super::{HostId, HostSet, State, liar};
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

/// After this many rounds without a change, a node is to be quiet (REPAIR-9).
const RESTING_ROUNDS: usize = 16;

/// A request's caller is its message's number, so calls take the highest.
const ACTOR: Caller = Caller(u64::MAX);
const SCRIPT: Caller = Caller(u64::MAX - 1);
const PROPERTY: Caller = Caller(u64::MAX - 2);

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

    fn run(&mut self, host: HostId, local: LocalId, stimulus: Stimulus, listed: HostSet) -> Effect {
        let Local { machine, disk, judge, facts, backup } = &self.locals[local];
        let mut own = Host {
            machine: machine.map(|machine| Machine::clone(&self.machines[machine])),
            disk: self.disks[*disk].clone(),
            judge: Judge::clone(&self.judges[*judge]),
            breach: self.facts[*facts].breach.clone(),
            backup: *backup,
        };
        if listed != 0 {
            own.disk.roster = self.rosters[usize::from(listed)].clone();
        }
        if let Stimulus::Timer(Timer::Watches) | Stimulus::Round { is_overdue: true, .. } = stimulus
            && let Some(machine) = &mut own.machine
        {
            machine.run_watches_out();
        }
        let is_earlier = matches!(stimulus, Stimulus::Act(Act::PublishEarlier(_)));
        let now = if is_earlier { NOW - 1000 } else { NOW };
        let mut outputs = match self.input(stimulus) {
            Ok(Some(input)) => self.step(&mut own, [input], now),
            Ok(None) => Vec::new(),
            Err((caller, refusal)) => vec![Output::Reply { caller, reply: Err(refusal) }],
        };
        match stimulus {
            Stimulus::Crash { keeps_disk } => {
                (own.machine, own.judge) = (None, self.new_judge());
                if !keeps_disk {
                    own.disk = MemoryDisk::default();
                }
            }
            Stimulus::Rest => {
                self.step(&mut own, [const { Input::Timer(Timer::Round) }; RESTING_ROUNDS], NOW);
            }
            Stimulus::Round { number, sweeps, .. } => {
                let timers = self.round(host, number, sweeps).into_iter();
                outputs = self.step(&mut own, timers.map(Input::Timer), NOW);
            }
            Stimulus::Enquire => {
                let mut asked = own.clone();
                enquire(&self.cast, host, &mut |input| self.step(&mut asked, [input], NOW));
                own.breach = asked.breach;
            }
            Stimulus::BackUp => own.backup = Some(self.disks.intern(own.disk.clone())),
            Stimulus::Restore => {
                own.disk = self.disks[own.backup.take().expect("a story backs up first")].clone();
                own.machine = Some(self.cast.fresh(host));
            }
            Stimulus::Restart => own.machine = Some(self.cast.fresh(host)),
            _ => {}
        }
        let mut effect = Effect { local: self.intern(own), ..Effect::default() };
        for output in outputs {
            match output {
                Output::Send { ticket, to, request } => {
                    effect.requests.push(self.number(Message {
                        asker: host,
                        asked: self.cast.host_at(&to.url),
                        is_there: self.cast.documents.dial(&to).is_some(),
                        purpose: ticket.purpose(),
                        ticket,
                        operation: request.operation(),
                        wanted: true,
                        stage: Stage::Request(request),
                    }))
                }
                Output::Reply { caller, mut reply } => {
                    let request = caller.0 as MessageId;
                    if self.model.liar() == Some(host)
                        && let Stage::Request(Request::Publish(publish)) =
                            &self.message(request).stage
                        && let Ok(Reply::Results(results)) = &mut reply
                    {
                        liar::lie(host, publish, results, &self.model, &self.cast);
                    }
                    let reply = Message {
                        stage: Stage::Reply(reply.ok()),
                        ..self.message(request).clone()
                    };
                    effect.replies.push((request, self.number(reply)));
                }
                Output::Answer { caller: SCRIPT, answer } => {
                    effect.told = Some((Asker::Script, self.told(answer)));
                }
                Output::Answer { caller: PROPERTY, answer } => {
                    effect.told = Some((Asker::Property, self.told(answer)));
                }
                Output::Answer { .. } => {}
                Output::Left => effect.left = true,
            }
        }
        effect
    }

    fn step(
        &self,
        own: &mut Host,
        inputs: impl IntoIterator<Item = Input>,
        now: Millis,
    ) -> Vec<Output> {
        let Host { machine: Some(machine), disk, judge, breach, .. } = own else {
            return Vec::new();
        };
        if self.rules.is_empty() {
            return inputs.into_iter().flat_map(|it| (self.step)(machine, it, now, disk)).collect();
        }
        let (mut watch, mut all) = (Watch::new(machine, disk), Vec::new());
        for input in inputs {
            let (outputs, breaches) = watch.step(judge, self.step, machine, input, now, disk);
            if breach.is_none() {
                *breach = breaches.into_iter().find(|breach| self.rules.contains(&breach.rule));
            }
            all.extend(outputs);
        }
        all
    }

    fn new_judge(&self) -> Judge {
        if self.model.story.is_some() { Judge::over_rounds() } else { Judge::default() }
    }

    /// A tag's regular turn to be caught up on would make up for a gap, so only a sweep has it.
    fn round(&self, host: HostId, number: u8, sweeps: bool) -> Vec<Timer> {
        let own_turn = Ring::Storage.key(self.cast.tag(0)).slot();
        let mut timers = Timer::round(number.into());
        for timer in &mut timers {
            match timer {
                Timer::CatchUp { turn } if sweeps => *turn = own_turn,
                Timer::CatchUp { turn } if *turn % 60 == own_turn % 60 => *turn += 4,
                _ => {}
            }
        }
        if sweeps {
            timers.insert(1, Timer::Sweep);
        }
        self.model.without_hidden(timers, host)
    }

    fn told(&mut self, answer: Result<Answer, Problem>) -> Told {
        match answer {
            Ok(Answer::History(page)) => {
                let next = page.next.clone().map(|cursor| self.cursors.intern(cursor) as CursorId);
                Told::Page(Page::new(&page, next, &self.cast))
            }
            Ok(Answer::Owner(found)) => Told::Owner(self.cast.host_at(&found.owner.url)),
            _ => Told::Nothing,
        }
    }

    /// An error is a request that never reaches the machine.
    fn input(&self, stimulus: Stimulus) -> Result<Option<Input>, (Caller, Problem)> {
        let documents = match stimulus {
            Stimulus::MessageInOutage(_) => &self.cast.documents_in_outage,
            _ => &self.cast.documents,
        };
        Ok(Some(match stimulus {
            Stimulus::Timer(timer) => Input::Timer(timer),
            Stimulus::Message(id) | Stimulus::MessageInOutage(id) => match self.message(id).clone()
            {
                Message { asker, asked, is_there, stage: Stage::Request(mut request), .. } => {
                    if let Request::Changes(changes) = &mut request
                        && self.model.story.is_some_and(|story| story.has_short_pages)
                    {
                        changes.selection.limit = 1;
                    }
                    let caller = Caller(id.into());
                    if !is_there {
                        return Err((
                            caller,
                            Code::Unavailable.because("nobody is at that address"),
                        ));
                    }
                    let input = documents.request(
                        asker.into(),
                        asked.into(),
                        caller,
                        request,
                        Known::default(),
                    );
                    input.map_err(|refusal| (caller, refusal))?
                }
                Message { asker, ticket, operation, stage: Stage::Reply(reply), .. } => {
                    documents.reply(asker.into(), ticket, operation, reply, Known::default())
                }
                Message { stage: Stage::Serving(_), .. } => return Ok(None),
            },
            Stimulus::Act(act) => {
                let caller = if matches!(act, Act::LookUp(_)) { SCRIPT } else { ACTOR };
                Input::Call { caller, call: self.cast.call(act) }
            }
            Stimulus::Page { asker, tag, query, cursor } => {
                let caller = if asker == Asker::Script { SCRIPT } else { PROPERTY };
                let cursor = cursor.map(|cursor| self.cursors[cursor.into()].clone());
                Input::Call { caller, call: self.cast.page(tag, query, cursor) }
            }
            Stimulus::LookUp(ring, host) => {
                let call = Call::Lookup(LookupQuery { ring, key: self.cast.peer(host).id });
                Input::Call { caller: PROPERTY, call }
            }
            Stimulus::Leave => Input::Leave,
            Stimulus::Rest
            | Stimulus::Round { .. }
            | Stimulus::Enquire
            | Stimulus::BackUp
            | Stimulus::Restore
            | Stimulus::Crash { .. }
            | Stimulus::Restart => return Ok(None),
        }))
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
