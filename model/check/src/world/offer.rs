//! Where a model starts, and what can happen in each state.

use smallvec::SmallVec;
use tagring_machine::{Purpose, Timer};
use tagring_spec::Ring;
use tagring_spec::message::Operation;

use super::tables::{Message, MessageId, Stage, Stimulus};
use super::telling::until_start;
use super::{Action, HostId, HostSet, Outage, State, World, contains, members_of};
use crate::fusion::Fusion;
use crate::models::JOBS_AT_ONCE;
use crate::script::{Act, Subject};

impl World {
    /// One state for each choice of members. In a ring model, rotations of a choice count as one.
    pub(crate) fn initial_states(&mut self) -> Vec<State> {
        let (model, cast) = (self.tables.model, &self.tables.cast);
        let (count, all) = (model.hosts(), cast.len());
        let hosts: HostSet = (1 << count) - 1;
        let rotated = |set: HostSet, by: u8| (set >> by | set << (count - by)) & hosts;
        // A story's joiners are down at first, and can make no call.
        let story = model.data.filter(|_| model.story.is_some());
        let actors = story
            .map_or(0, |it| self.callers(it.prelude) | self.callers(until_start(it.scripts[0])))
            & hosts;
        let choices = (1..=hosts).filter(|&set| {
            set.count_ones() == u32::from(model.bounds.members)
                && set & actors == actors
                && (model.data.is_some() || (1..count).all(|by| set <= rotated(set, by)))
        });
        let choices: Vec<HostSet> = choices.collect();
        let rosters = self.first_rosters();
        let start = |(members, rosters): (HostSet, &Vec<HostSet>)| {
            let mut state = State::default();
            if model.looks_up() {
                state.past.founders = members;
            }
            let members = members | !hosts;
            for host in 0..all {
                let cast = &self.tables.cast;
                let machine = if contains(members, host) {
                    cast.settled(host, members)
                } else {
                    cast.fresh(host)
                };
                state.hosts[usize::from(host)] =
                    self.tables.start(machine, rosters[usize::from(host)]);
            }
            // A story says when its joiners start.
            for host in members_of(hosts & !members).filter(|_| model.story.is_some()) {
                state = self.ask(&state, host, Stimulus::Crash { keeps_disk: true }).1;
                state.past.restarting |= 1 << host;
            }
            model
                .data
                .iter()
                .flat_map(|data| data.prelude)
                .for_each(|&act| self.perform_at_once(&mut state, act));
            if model.rests() {
                members_of(members).for_each(|host| self.make_quiet(&mut state, host));
            }
            if model.has_losses() {
                (0..all).for_each(|host| self.close_gaps(&mut state, host));
            }
            state
        };
        let starts = choices.into_iter().flat_map(|set| rosters.iter().map(move |all| (set, all)));
        starts.map(start).collect()
    }

    pub(crate) fn actions(&mut self, state: &State, actions: &mut Vec<Action>) {
        if self.tables.model.story.is_some() {
            self.offer_messages(state, actions);
            // A story's mishaps come with its acts.
            actions.retain(|action| matches!(action, Action::Deliver(_)));
            return self.offer_story(state, actions);
        }
        self.offer_timers(state, actions);
        self.offer_messages(state, actions);
        self.offer_faults(state, actions);
        actions.extend(members_of(state.past.restarting).map(Action::Restart));
        actions.extend((state.past.cut_off != 0).then_some(Action::Heal));
        if self.tables.model.data.is_some_and(|data| data.has_outage) {
            match state.past.outage {
                Outage::Ahead => actions.push(Action::BeginOutage),
                Outage::Now => actions.push(Action::EndOutage),
                Outage::Over => {}
            }
        }
        for script in 0..2 {
            let Some(act) = self.next_act(state, script) else { continue };
            let waits = state.past.calling.is_some() && matches!(act, Act::Page | Act::LookUp(_));
            if !waits && self.facts(state, self.tables.cast.actor(act)).up {
                actions.push(Action::Act(script));
            }
        }
        self.offer_rosters(actions);
        if self.tables.model.rests() && self.has_healed(state) {
            actions.extend(members_of(self.hosts_where(state, |facts| facts.up)).map(Action::Rest));
        }
    }

    fn offer_timers(&self, state: &State, actions: &mut Vec<Action>) {
        let (mut maintaining, mut self_lookup): (HostSet, bool) = (0, false);
        let mut jobs: SmallVec<[(HostId, Purpose); 8]> = SmallVec::new();
        for message in self.awaited(state) {
            let job = (message.asker, message.purpose);
            match message.purpose {
                Purpose::Maintenance => {
                    maintaining |= 1 << message.asker;
                    self_lookup |= message.operation == Operation::Lookup
                        && self.facts(state, message.asker).views.iter().any(Option::is_some);
                }
                Purpose::Outbox | Purpose::Splits | Purpose::Repair(_) if !jobs.contains(&job) => {
                    jobs.push(job);
                }
                _ => {}
            }
        }
        let (model, has_room) = (&self.tables.model, jobs.len() < JOBS_AT_ONCE);
        let has_rounds = model.fuses(Fusion::RingRounds);
        for host in members_of(self.hosts_where(state, |facts| facts.up)) {
            if has_rounds && host < model.hosts() {
                actions.push(Action::RingRound(host));
            }
            // A ring timer that fires while a request is outstanding is queued, which is the same
            // as firing later.
            let maintains = !has_rounds && !contains(maintaining, host);
            let is_member = |ring| self.facts(state, host).view(ring).is_some();
            let first = actions.len();
            for &timer in &self.tables.cast.timers[usize::from(host)] {
                let fires = match timer {
                    Timer::Stabilise(_) => maintains,
                    Timer::CheckPredecessor(ring) => maintains && is_member(ring),
                    Timer::SelfLookup { ring, .. } => {
                        if maintains && !self_lookup && is_member(ring) {
                            let fire = |turn| Action::Fire(host, Timer::SelfLookup { ring, turn });
                            actions.extend(self.turns(state, host).map(fire));
                        }
                        false
                    }
                    // Each further retry would queue behind the last.
                    Timer::Outbox if model.has_losses() => state.messages.is_empty(),
                    // A subscriber waits two rounds after a gap, so that what is on its way has arrived.
                    Timer::CatchUp { .. } if model.has_losses() => {
                        state.messages.is_empty()
                            && self.hosts_where(state, |facts| facts.outbox) == 0
                    }
                    Timer::Outbox | Timer::Splits(_) | Timer::Repair(_) => has_room,
                    Timer::Balance { ring, .. } => model.deciding(host) || !is_member(ring),
                    Timer::Watches => state.messages.is_empty() && self.lacks_an_event(state, host),
                    Timer::CatchUp { .. } => self.facts(state, host).group.is_none(),
                    _ => true,
                };
                if fires {
                    actions.push(Action::Fire(host, timer));
                    // The order decides among equally short traces, and so the published scenarios.
                    if let Timer::Stabilise(_) = timer {
                        actions[first..].rotate_right(1);
                    }
                }
            }
        }
    }

    pub(super) fn lacks_an_event(&self, state: &State, host: HostId) -> bool {
        let had = |of| self.facts(state, host).events_of(of).last().unwrap_or_default();
        self.subjects().any(|of| of != Subject::Lease && had(of) < self.wanted(state, of))
    }

    /// One turn for each of a host's contacts.
    pub(super) fn turns(&self, state: &State, host: HostId) -> std::ops::Range<u64> {
        let contacts = (self.tables.cast.seeds | self.facts(state, host).remembered) & !(1 << host);
        0..contacts.count_ones().into()
    }

    fn awaited<'a>(&'a self, state: &'a State) -> impl Iterator<Item = &'a Message> {
        state.messages.iter().map(|&id| self.tables.message(id)).filter(|message| message.wanted)
    }

    fn offer_messages(&self, state: &State, actions: &mut Vec<Action>) {
        let (budget, used) = (self.tables.model.bounds.faults, state.past.faults);
        for (place, &id) in state.messages.iter().enumerate() {
            let message = self.tables.message(id);
            let (is_request, wanted, writes) =
                (matches!(message.stage, Stage::Request(_)), message.wanted, writes(message));
            if matches!(message.stage, Stage::Serving(_))
                || state.messages[..place].last() == Some(&id)
            {
                continue;
            }
            // The machine tells callers apart by the request, so its twin waits until it is served.
            let is_twin =
                |&other: &MessageId| self.tables.message(other).stage == Stage::Serving(id);
            if is_request && writes && state.messages.iter().any(is_twin) {
                continue;
            }
            actions.push(Action::Deliver(id));
            if is_request && wanted && self.arrives(state, id) {
                let model = &self.tables.model;
                let is_forwarded =
                    message.operation == Operation::Deliver && message.asker >= model.hosts();
                let is_liars =
                    model.liar() == Some(message.asker) || model.has_feed() && is_forwarded;
                actions.extend(is_liars.then_some(Action::Withhold(id)));
                actions
                    .extend(self.timeouts(id, writes).filter(|_| used.timeouts < budget.timeouts));
                actions.extend(
                    (writes && used.duplicates < budget.duplicates)
                        .then_some(Action::Duplicate(id)),
                );
            }
        }
    }

    fn timeouts(&self, message: u32, writes: bool) -> impl Iterator<Item = Action> + use<> {
        [false, true]
            .into_iter()
            .filter(move |&late| writes || !late)
            .map(move |late| Action::TimeOut { message, late })
    }

    fn offer_faults(&self, state: &State, actions: &mut Vec<Action>) {
        let model = &self.tables.model;
        let (budget, used) = (model.bounds.faults, state.past.faults);
        let faults = [
            (used.crashes < budget.crashes, Action::Crash as fn(HostId) -> Action),
            (used.restarts < budget.restarts, Action::Stop),
            (used.leaves < budget.leaves, Action::Leave),
        ];
        if faults.iter().any(|&(left, _)| left) {
            let members = Ring::ALL.map(|ring| self.members(state, ring));
            for host in (0..model.hosts())
                .filter(|&host| self.facts(state, host).up && self.may_fail(state, members, host))
            {
                actions
                    .extend(faults.iter().filter(|&&(left, _)| left).map(|(_, fault)| fault(host)));
            }
        }
        if used.partitions < budget.partitions && state.past.cut_off == 0 {
            // Without bystanders a side and its complement are the same split.
            let sides: HostSet = if model.bystanders() > 0 {
                (1 << model.hosts()) - 1
            } else {
                1 << (model.hosts() - 1)
            };
            actions.extend((1..sides).map(Action::Split));
        }
    }

    /// No protocol can find a ring that nobody has a way into. This is the only rule on failures.
    fn may_fail(&self, state: &State, members: [HostSet; 2], host: HostId) -> bool {
        let (model, seeds) = (&self.tables.model, self.tables.cast.seeds);
        let others = |ring| members[ring as usize] & !(1 << host);
        if model.rings.iter().all(|&ring| others(ring) & seeds != 0) {
            return true;
        }
        let survivors =
            (self.hosts_where(state, |facts| facts.up) | state.past.restarting) & !(1 << host);
        let knows = |a: HostId, b: HostSet| self.facts(state, a).remembered & b != 0;
        let mut connected = survivors & survivors.wrapping_neg();
        for _ in 0..model.hosts() {
            for other in members_of(survivors) {
                if knows(other, connected) || members_of(connected).any(|a| knows(a, 1 << other)) {
                    connected |= 1 << other;
                }
            }
        }
        let were_members = members_of(survivors).all(|other| knows(other, HostSet::MAX));
        model.remembers() && survivors != 0 && were_members && connected == survivors
    }

    /// Whether a request would reach its receiver.
    pub(crate) fn arrives(&self, state: &State, request: MessageId) -> bool {
        let (message, cut_off) = (self.tables.message(request), state.past.cut_off);
        let is_lost = message.operation == Operation::Deliver
            && self.tables.model.data.is_some_and(|data| data.loses_deliveries);
        self.facts(state, message.asked).up
            && contains(cut_off, message.asker) == contains(cut_off, message.asked)
            && !is_lost
    }
}

/// Whether a request can change its receiver. Any other is the same lost as late.
pub(super) fn writes(message: &Message) -> bool {
    use Operation::{
        Alert, Deliver, Forward, Missed, Notify, Offer, Publish, Roster, Split, Store,
    };
    matches!(
        message.operation,
        Notify | Publish | Deliver | Store | Offer | Split | Alert | Forward | Missed | Roster
    )
}
