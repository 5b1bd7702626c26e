//! Which events a model's fusions make one step.

use tagring_machine::{Purpose, Timer};
use tagring_spec::message::Operation;

use super::perform::Moment;
use super::tables::{MessageId, Stage, Stimulus};
use super::{HostId, State, World};
use crate::fusion::Fusion;

impl World {
    /// What an idle member sends depends only on state that no peer can change, so its timer may as
    /// well fire as the request arrives. The exception is one alone: it notifies its predecessor.
    pub(super) fn fuses_timer(&self, state: &State, host: HostId, timer: Timer) -> bool {
        let view = self.facts(state, host).view(self.tables.model.rings[0]);
        let is_alone = view.is_some_and(|view| view.successors.is_empty());
        self.tables.model.fuses(Fusion::Timers)
            && !self.links_may_fail(state)
            && !(is_alone && matches!(timer, Timer::Stabilise(_)))
    }

    pub(super) fn arrives_at_once(&mut self, now: &mut Moment, id: MessageId) -> bool {
        let (model, message) = (&self.tables.model, self.tables.message(id));
        let (asker, operation) = (message.asker, message.operation);
        let is_lookup = operation == Operation::Lookup || message.ticket.is_lookup();
        // These only read, and each can as well be asked later as be answered late.
        let is_read =
            matches!(operation, Operation::Compare | Operation::Changes | Operation::Load);
        let is_write =
            matches!(operation, Operation::Publish | Operation::Store | Operation::Offer);
        if now.at_once
            || is_write && model.data.is_some_and(|data| data.stores_at_once)
            || is_lookup && model.fuses(Fusion::Lookups)
            || message.purpose == Purpose::Maintenance && model.fuses(Fusion::RingRounds)
            || message.purpose == Purpose::Alerts && model.fuses(Fusion::Alerts)
            || is_read && model.fuses(Fusion::Reads)
            || asker == message.asked && model.fuses(Fusion::OwnRequests)
        {
            return true;
        }
        if matches!(message.stage, Stage::Reply(_)) {
            return model.fuses(Fusion::Replies)
                || model.fuses(Fusion::QuietReplies)
                    && self.changes_no_neighbour(&now.state, asker, id);
        }
        operation == Operation::Split
            && model.fuses(Fusion::QuietSplits)
            && !self.links_may_fail(&now.state)
            && self.changes_nothing(now, id)
    }

    /// A request has to be in flight to be lost or repeated.
    fn links_may_fail(&self, state: &State) -> bool {
        let (budget, used) = (self.tables.model.bounds.faults, state.past.faults);
        used.timeouts < budget.timeouts || used.duplicates < budget.duplicates
    }

    /// Whether a request leaves its receiver exactly as it is. One that starts lookups does not,
    /// although what it brings shows only after them.
    fn changes_nothing(&mut self, now: &mut Moment, request: MessageId) -> bool {
        let asked = self.tables.message(request).asked;
        now.reads(asked);
        let before = now.state.hosts[usize::from(asked)];
        self.tables.effect(asked, before, Stimulus::Message(request)).local == before
    }

    /// Nobody can tell when such a reply arrives: the list changes only by the asker's own exchange.
    fn changes_no_neighbour(&mut self, state: &State, asker: HostId, reply: MessageId) -> bool {
        let local = state.hosts[usize::from(asker)];
        let after = self.tables.effect(asker, local, Stimulus::Message(reply)).local;
        let (before, after) = (self.facts(state, asker), self.tables.facts(after));
        before.views == after.views && before.remembered == after.remembered
    }
}
