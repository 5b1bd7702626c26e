//! What each action does.

use smallvec::SmallVec;
use tagring_machine::Timer;
use tagring_spec::Ring;

use super::offer::writes;
use super::reading::Pass;
use super::tables::{Asker, Message, MessageId, Stage, Stimulus, Told, Turn};
use super::{Action, HostId, HostSet, Outage, State, World, contains, members_of};
use crate::fusion::Fusion;
use crate::script::{Act, Subject, Word};
use crate::story::Mishaps;
use crate::witnesses::Witness;

/// Messages that keep causing one another stay in flight after this many, and so show as a loop.
const MAX_ARRIVALS: usize = 10_000;

/// One step in the making.
pub(super) struct Moment {
    pub(super) state: State,
    /// Messages that arrive within this step.
    arriving: SmallVec<[MessageId; 8]>,
    /// Whether every message does.
    pub(super) at_once: bool,
    /// The answer to a property's own call.
    pub(super) told: Option<Told>,
    read: Reads,
    /// What every roster names during this step, where that may change.
    listed: HostSet,
    /// In an act of a story: its mishaps, and the messages so far that one could have befallen.
    pub(super) mishaps: Mishaps,
    pub(super) exposed: Option<Vec<MessageId>>,
}

/// The hosts whose states, or whose own exchanges, a step has read or changed, in that order.
type Reads = SmallVec<[HostId; 8]>;

impl Moment {
    pub(super) fn new(state: &State, at_once: bool) -> Self {
        let (arriving, read, mishaps, exposed) = Default::default();
        Self {
            state: state.clone(),
            arriving,
            at_once,
            told: None,
            read,
            listed: 0,
            mishaps,
            exposed,
        }
    }

    /// To be called before any use of a host's state, or of a message in flight that it asked.
    pub(super) fn reads(&mut self, host: HostId) {
        if self.read.iter().all(|&known| known != host) {
            self.read.push(host);
        }
    }

    fn take(&mut self, message: MessageId) -> bool {
        let place = self.state.messages.iter().position(|&other| other == message);
        place.map(|place| self.state.messages.remove(place)).is_some()
    }
}

impl World {
    pub(crate) fn perform(&mut self, state: &State, action: Action) -> State {
        self.perform_reading(state, action).0
    }

    pub(crate) fn perform_reading(&mut self, state: &State, action: Action) -> (State, Reads) {
        let (action, listed) = action.unlisted();
        let mut now = Moment { listed, ..Moment::new(state, self.tables.model.story.is_some()) };
        match action {
            Action::Fire(host, _) | Action::RingRound(host) => now.reads(host),
            Action::Deliver(message)
            | Action::Withhold(message)
            | Action::TimeOut { message, .. }
            | Action::Duplicate(message) => now.reads(self.tables.message(message).asker),
            _ => {}
        }
        self.apply(&mut now, action);
        self.finish(&mut now);
        (now.state, now.read)
    }

    pub(super) fn apply(&mut self, now: &mut Moment, action: Action) {
        let past = &mut now.state.past;
        match action {
            Action::Fire(host, timer) | Action::FireListing(host, timer, _) => {
                self.fire(now, host, timer);
            }
            Action::RingRound(host) => self.ring_round(now, host),
            Action::Rest(host) => self.stimulate(now, host, Stimulus::Rest),
            Action::Deliver(message) | Action::DeliverListing(message, _) => {
                now.take(message);
                now.arriving.push(message);
            }
            Action::Withhold(message) => {
                self.witness(Witness::Withheld);
                now.take(message);
                self.fail(now, message);
            }
            Action::TimeOut { message, late } => {
                (past.faults.timeouts, past.beyond_zave) = (past.faults.timeouts + 1, true);
                self.witness(Witness::TimeOut);
                now.take(message);
                now.state.messages.extend(late.then(|| self.tables.turn(message, Turn::Unwanted)));
                self.fail(now, message);
            }
            Action::Duplicate(message) => {
                past.faults.duplicates += 1;
                self.witness(Witness::Duplicate);
                now.take(message);
                now.arriving.push(message);
                now.state.messages.push(self.tables.turn(message, Turn::Unwanted));
            }
            Action::Crash(host) => {
                past.faults.crashes += 1;
                self.witness(Witness::Crash);
                self.crash(now, host, false);
            }
            Action::Stop(host) => {
                (past.faults.restarts, past.beyond_zave) = (past.faults.restarts + 1, true);
                past.restarting |= 1 << host;
                let loses_disk = self.tables.model.data.is_some_and(|data| data.loses_disks);
                self.crash(now, host, !loses_disk);
            }
            Action::Restart(host) => {
                past.restarting &= !(1 << host);
                self.witness(Witness::Restart);
                self.stimulate(now, host, Stimulus::Restart);
            }
            Action::Leave(host) => {
                (past.faults.leaves, past.beyond_zave) = (past.faults.leaves + 1, true);
                self.witness(Witness::Leave);
                self.stimulate(now, host, Stimulus::Leave);
            }
            Action::Split(side) => {
                (past.faults.partitions, past.beyond_zave) = (past.faults.partitions + 1, true);
                past.cut_off = side;
                self.witness(Witness::Partition);
            }
            Action::Heal => past.cut_off = 0,
            Action::BeginOutage => past.outage = Outage::Now,
            Action::EndOutage => past.outage = Outage::Over,
            Action::Act(script) => self.act(now, script),
            Action::Tell(host, mishaps) => self.tell(now, host, mishaps),
        }
    }

    /// Performs an act, with all that follows from it, in one step.
    pub(super) fn perform_at_once(&mut self, state: &mut State, act: Act) {
        let mut now = Moment::new(state, true);
        let cast = &self.tables.cast;
        let actors = if act == Act::Subscribe { cast.subscribers } else { 1 << cast.actor(act) };
        members_of(actors).for_each(|host| self.stimulate(&mut now, host, Stimulus::Act(act)));
        self.finish(&mut now);
        *state = now.state;
    }

    /// Has a host do all that is due, so that only a change gives it more to do.
    pub(super) fn make_quiet(&mut self, state: &mut State, host: HostId) {
        let repairs = Ring::ALL.map(|ring| Stimulus::Timer(Timer::Repair(ring)));
        let alerts = Ring::ALL.map(|ring| Stimulus::Timer(Timer::Alert(ring)));
        for stimulus in [Stimulus::Rest].into_iter().chain(repairs).chain(alerts) {
            *state = self.ask(state, host, stimulus).1;
        }
    }

    /// Has a host make its groups, and catch up after its start. That gap would make up for any other.
    pub(super) fn close_gaps(&mut self, state: &mut State, host: HostId) {
        for timer in [Timer::Feeds, Timer::CatchUp { turn: 1 }] {
            *state = self.ask(state, host, Stimulus::Timer(timer)).1;
        }
    }

    /// What `host` would answer if all else stood still, and the state after that.
    pub(super) fn ask(&mut self, state: &State, host: HostId, call: Stimulus) -> (Told, State) {
        let mut now = Moment::new(state, true);
        self.stimulate(&mut now, host, call);
        self.finish(&mut now);
        (now.told.unwrap_or(Told::Nothing), now.state)
    }

    fn act(&mut self, now: &mut Moment, script: u8) {
        let act = self.next_act(&now.state, script).expect("offered only while there is one");
        let (host, past) = (self.tables.cast.actor(act), &mut now.state.past);
        let mut stimulus = Stimulus::Act(act);
        match act {
            // It is done with its last page.
            Act::Page => {
                let pass =
                    past.pass.unwrap_or_else(|| Pass::start(0, past.stored)).asking(past.stored);
                (past.pass, past.calling) = (Some(pass), Some(host));
                stimulus = Stimulus::Page {
                    asker: Asker::Script,
                    tag: 0,
                    query: None,
                    cursor: pass.cursor,
                };
            }
            Act::LookUp(_) => {
                past.acts[usize::from(script)] += 1;
                past.calling = Some(host);
            }
            _ => past.acts[usize::from(script)] += 1,
        }
        self.stimulate(now, host, stimulus);
    }

    fn on_told(&mut self, now: &mut Moment, told: Told) {
        let script = (0..2).find(|&script| self.next_act(&now.state, script) == Some(Act::Page));
        let past = &mut now.state.past;
        past.calling = None;
        if let Told::Owner(host) = told {
            past.found = Some(host);
            self.witness(Witness::Found);
        }
        if let (Some(pass), Some(script)) = (&mut past.pass, script) {
            pass.take(told);
            past.acts[usize::from(script)] += u8::from(pass.has_ended);
            if pass.cursor.is_some() {
                self.witness(Witness::SecondPage);
            }
            if pass.is_complete {
                self.witness(Witness::CompletePage);
            }
        }
    }

    fn fire(&mut self, now: &mut Moment, host: HostId, timer: Timer) {
        let is_fused = self.fuses_timer(&now.state, host, timer);
        now.at_once = is_fused
            && self.tables.model.fuses(Fusion::SelfLookups)
            && matches!(timer, Timer::SelfLookup { .. });
        let before = now.state.messages.len();
        self.stimulate(now, host, Stimulus::Timer(timer));
        self.witness_timer(timer, &now.state.messages[before.min(now.state.messages.len())..]);
        if is_fused {
            now.arriving.extend(now.state.messages.drain(before..));
        }
    }

    fn ring_round(&mut self, now: &mut Moment, host: HostId) {
        let mut round: SmallVec<[Timer; 16]> = SmallVec::new();
        for &timer in &self.tables.cast.timers[usize::from(host)] {
            match timer {
                Timer::CheckPredecessor(_) | Timer::Stabilise(_) => round.push(timer),
                Timer::SelfLookup { ring, .. } => round.extend(
                    self.turns(&now.state, host).map(|turn| Timer::SelfLookup { ring, turn }),
                ),
                _ => {}
            }
        }
        for timer in round {
            self.stimulate(now, host, Stimulus::Timer(timer));
            self.finish(now);
        }
    }

    pub(super) fn finish(&mut self, now: &mut Moment) {
        for _ in 0..MAX_ARRIVALS {
            if now.arriving.is_empty() {
                break;
            }
            let id = now.arriving.remove(0);
            if !self.spares(now, id) {
                continue;
            }
            if let Some(log) = &mut self.log {
                log.push((id, now.state.clone()));
            }
            let message = self.tables.message(id);
            let (asker, asked) = (message.asker, message.asked);
            let is_reply = matches!(message.stage, Stage::Reply(_));
            let receiver = if is_reply { asker } else { asked };
            now.reads(receiver);
            if is_reply || self.arrives(&now.state, id) {
                self.witness_arrival(&now.state, id);
                self.stimulate(now, receiver, Stimulus::Message(id));
            } else {
                self.fail(now, id);
            }
        }
        now.state.messages.extend(now.arriving.drain(..));
        now.state.messages.sort_unstable();
    }

    pub(super) fn stimulate(&mut self, now: &mut Moment, host: HostId, stimulus: Stimulus) {
        now.reads(host);
        let before = now.state.hosts[usize::from(host)];
        let felt = match stimulus {
            Stimulus::Message(id) if now.state.past.outage == Outage::Now => {
                Stimulus::MessageInOutage(id)
            }
            other => other,
        };
        let effect = self.tables.effect_listing(host, before, felt, now.listed);
        now.state.hosts[usize::from(host)] = effect.local;
        match effect.told {
            Some((Asker::Property, told)) => now.told = Some(told),
            Some((Asker::Script, told)) => self.on_told(now, told),
            None => {}
        }
        if self.tables.model.data.is_some() && before != effect.local {
            self.note_records(now, before, effect.local);
        }

        let mut unanswered = match stimulus {
            Stimulus::Message(id) if matches!(self.tables.message(id).stage, Stage::Request(_)) => {
                Some(id)
            }
            _ => None,
        };
        for (request, reply) in effect.replies {
            now.reads(self.tables.message(request).asker);
            let mut wanted = self.tables.message(request).wanted;
            if unanswered.take_if(|id| *id == request).is_none() {
                let serving = self.tables.turn(request, Turn::Serving);
                if !now.take(serving) {
                    now.take(self.tables.turn(serving, Turn::Unwanted));
                    wanted = false;
                }
            }
            if wanted {
                self.post(now, reply);
            }
        }
        now.state
            .messages
            .extend(unanswered.map(|request| self.tables.turn(request, Turn::Serving)));
        effect.requests.into_iter().for_each(|request| self.post(now, request));
        if effect.left {
            self.crash(now, host, false);
        }
    }

    fn note_records(&mut self, now: &mut Moment, before: u32, after: u32) {
        if let Some(data) = self.tables.model.data {
            let (stored, facts) = (&mut now.state.past.stored, self.tables.facts(after));
            data.listings().for_each(|of| stored[of] = stored[of].max(facts.stored[of]));
        }
        self.witness_change(before, after);
    }

    fn fail(&mut self, now: &mut Moment, message: MessageId) {
        if self.tables.message(message).wanted {
            let failure = self.tables.turn(message, Turn::Failed);
            self.post(now, failure);
        }
    }

    /// Puts a message in flight, or lets it arrive in this step if a fusion says so.
    fn post(&mut self, now: &mut Moment, id: MessageId) {
        now.reads(self.tables.message(id).asker);
        self.witness_message(id);
        if self.arrives_at_once(now, id) {
            now.arriving.push(id);
        } else {
            now.state.messages.push(id);
        }
    }

    pub(super) fn crash(&mut self, now: &mut Moment, host: HostId, keeps_disk: bool) {
        (0..self.tables.cast.len()).for_each(|other| now.reads(other));
        let held = self.facts(&now.state, host).held;
        for listing in self.subjects().filter(|&of| !keeps_disk && of != Subject::Lease) {
            now.state.past.lost[listing] += u8::from(held[listing] != Word::None);
        }
        now.state.past.calling.take_if(|calling| *calling == host);
        if !keeps_disk && contains(self.tables.cast.seeds, host) {
            self.witness(Witness::SeedLost);
        }
        self.stimulate(now, host, Stimulus::Crash { keeps_disk });
        now.arriving.retain(|id| {
            let message = self.tables.message(*id);
            message.asker != host || matches!(message.stage, Stage::Request(_))
        });
        let mut messages = std::mem::take(&mut now.state.messages);
        // The order of failures must not follow the messages' numbers, which depend on the threads.
        if self.tables.model.data.is_some() {
            let order = |m: &Message| (m.asker, m.purpose, m.operation, m.ticket.clone());
            messages.sort_by_key(|&id| order(self.tables.message(id)));
        }
        for id in messages {
            let message = self.tables.message(id);
            match message.stage {
                Stage::Serving(_) if message.asked == host && message.asker == host => {}
                Stage::Serving(_) if message.asked == host => self.fail(now, id),
                _ if message.asker != host => now.state.messages.push(id),
                Stage::Request(_) if !writes(message) => {}
                Stage::Request(_) | Stage::Serving(_) => {
                    now.state.messages.push(self.tables.turn(id, Turn::Unwanted))
                }
                Stage::Reply(_) => {}
            }
        }
        if self.tables.model.data.is_none() && !now.state.past.beyond_zave {
            now.state.past.beyond_zave = self.empties_a_list(&now.state);
        }
    }

    /// Whether a member's list, or one on its way to a host, now has no live entry.
    fn empties_a_list(&mut self, state: &State) -> bool {
        let ring = self.tables.model.rings[0];
        let members = self.members(state, ring);
        let mut locals: SmallVec<[u32; 16]> =
            members_of(members).map(|host| state.hosts[usize::from(host)]).collect();
        for &id in &state.messages {
            let message = self.tables.message(id);
            if let (Stage::Reply(_), asker) = (&message.stage, message.asker) {
                locals.push(
                    self.tables
                        .effect(asker, state.hosts[usize::from(asker)], Stimulus::Message(id))
                        .local,
                );
            }
        }
        let mut views = locals.into_iter().filter_map(|local| self.tables.facts(local).view(ring));
        views.any(|view| !view.successors.iter().any(|&host| contains(members, host)))
    }
}
