//! Gives a stimulus to one host's machine, for a step that the tables do not have yet.

use tagring_machine::disk::MemoryDisk;
use tagring_machine::{Caller, Input, Machine, Output, Timer};
use tagring_spec::local::{Answer, Call, LookupQuery};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{Code, Millis, Problem, Ring};
use tagring_watch::{Judge, Known, Watch};

use super::{
    Asker, Effect, Host, Local, LocalId, Message, MessageId, Stage, Stimulus, Tables, Told,
};
use crate::script::Act;
use crate::world::cast::NOW;
use crate::world::enquiries::enquire;
use crate::world::reading::{CursorId, Page};
use crate::world::{HostId, HostSet, liar};

/// After this many rounds without a change, a node is to be quiet (REPAIR-9).
const RESTING_ROUNDS: usize = 16;

/// A request's caller is its message's number, so calls take the highest.
pub(super) const ACTOR: Caller = Caller(u64::MAX);
const SCRIPT: Caller = Caller(u64::MAX - 1);
const PROPERTY: Caller = Caller(u64::MAX - 2);

impl Tables {
    pub(super) fn run(
        &mut self,
        host: HostId,
        local: LocalId,
        stimulus: Stimulus,
        listed: HostSet,
    ) -> Effect {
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

    pub(super) fn step(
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

    pub(super) fn new_judge(&self) -> Judge {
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
}
