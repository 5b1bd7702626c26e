//! What a model must show at least once. Otherwise a guard could empty it unnoticed.

use tagring_machine::Timer;

use tagring_spec::message::{Operation, Outcome, Reply, Request};
use tagring_spec::{Code, Ring};

use crate::Model;
use crate::hidden::Hidden;
use crate::models::{COPIES, Change, Rosters};
use crate::script::{Act, Data, Subject, Word};
use crate::world::facts::Facts;
use crate::world::tables::{LocalId, MessageId, Stage};
use crate::world::{MAX_HOSTS, Outage, State, World, contains, members_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Witness {
    Crash,
    SeedLost,
    Restart,
    Leave,
    TimeOut,
    Duplicate,
    Partition,
    Found,
    Stored,
    Dropped,
    Event,
    Batch,
    Full,
    Cursor,
    CompletePage,
    SecondPage,
    SecondPosition,
    PositionGivenUp,
    LevelChanged,
    ListedNotified,
    Misguessed,
    Withheld,
    Alert,
    Missed,
    Cycle,
    SaidAgain,
    Unconfirmed,
    StandIn,
    Redelivery,
    EarlyBatch,
    Regrouped,
    EntryTaken,
}

impl Witness {
    /// The others need an order of events, or a kind of fault, that a story need not have.
    fn is_in_stories(self) -> bool {
        use Witness::*;
        !matches!(
            self,
            Alert
                | Batch
                | Dropped
                | Cursor
                | Cycle
                | EarlyBatch
                | Missed
                | Redelivery
                | Regrouped
                | Withheld
        )
    }
}

/// What the model must show, each with its name.
pub(crate) fn witnesses(model: &Model) -> Vec<(Witness, &'static str)> {
    let faults = model.bounds.faults;
    let (posts, tags) = model.data.map_or((0, 0), |data| (data.posts.len(), data.tags().len()));
    let displaces = model.hosts() > COPIES
        && (model.bounds.joins + faults.partitions > 0
            || model
                .change
                .is_some_and(|change| !matches!(change, Change::Shelter | Change::Stay)));
    let (moves, stays) = (model.moves(), model.change == Some(Change::Stay));
    let splits = model.change.is_some() && !moves && !stays;
    let data = model.data.unwrap_or(Data::PLAIN);
    let wanted = [
        (faults.crashes > 0, Witness::Crash, "a host crashes"),
        (faults.crashes > 0 && model.remembers(), Witness::SeedLost, "the seed crashes"),
        (faults.restarts > 0, Witness::Restart, "a host restarts"),
        (faults.leaves > 0, Witness::Leave, "a host leaves"),
        (faults.timeouts > 0, Witness::TimeOut, "a request to a live host fails"),
        (faults.duplicates > 0, Witness::Duplicate, "a request arrives twice"),
        (faults.partitions > 0, Witness::Partition, "the hosts are split"),
        (model.looks_up(), Witness::Found, "a lookup finds an owner"),
        (posts > 0, Witness::Stored, "a post is stored"),
        (posts > 0 && displaces, Witness::Dropped, "a host hands a record over and drops it"),
        (
            posts > 0 && model.performs(Act::Subscribe),
            Witness::Event,
            "the subscriber has an event",
        ),
        (tags > 1 && posts > 1, Witness::Batch, "one `store` has two tags' records"),
        (model.data.is_some_and(|data| data.fills_disk), Witness::Full, "a holder is full"),
        (posts > 0 && !model.hides(Hidden::Cursors), Witness::Cursor, "a cursor is sent back"),
        (
            model.pages() || model.data.is_some_and(|data| data.reads),
            Witness::CompletePage,
            "a page is complete",
        ),
        (model.pages(), Witness::SecondPage, "the reader needs a second page"),
        (moves && model.deciding(1), Witness::SecondPosition, "a host keeps two positions"),
        (moves && model.deciding(0), Witness::PositionGivenUp, "a host gives a position up"),
        (splits, Witness::LevelChanged, "the level changes"),
        (
            model.rosters == Some(Rosters::Any) && model.bounds.joins > 0,
            Witness::ListedNotified,
            "a position notifies one that its roster names",
        ),
        (
            model.rosters == Some(Rosters::Stale) && model.bounds.joins > 0,
            Witness::Misguessed,
            "a `store` goes to a listed host that is no member",
        ),
        (
            data.subjects().any(|of| data.says_again(of)),
            Witness::SaidAgain,
            "a host takes what is said again after its withdrawal",
        ),
        (
            data.has_outage && posts > 0,
            Witness::Unconfirmed,
            "a record arrives while its origin's document cannot be read",
        ),
        (
            posts == 0 && model.performs(Act::Subscribe) && faults.timeouts > 0,
            Witness::StandIn,
            "a host is asked to stand in for a relay",
        ),
        (
            model.has_losses() && !model.has_feed() && faults.timeouts > 0,
            Witness::Redelivery,
            "a relay delivers again",
        ),
        (
            model.has_feed() && posts > 2,
            Witness::EarlyBatch,
            "a follower has a batch, and lacks the one before",
        ),
        (stays && model.bounds.joins > 0, Witness::LevelChanged, "a joiner takes the split"),
        (
            model.has_feed() && model.performs(Act::Unsubscribe),
            Witness::Regrouped,
            "a forwarder gets another group",
        ),
        (model.exchanges_entries(), Witness::EntryTaken, "a roster takes a new entry"),
        (model.liar().is_some(), Witness::Withheld, "the relay withholds a `store`"),
        (!model.hides(Hidden::Agenda), Witness::Alert, "a host sends an `alert`"),
        (model.has_feed(), Witness::Withheld, "a forwarder withholds a batch"),
        (model.has_feed(), Witness::Missed, "a follower sends `missed`"),
        (
            model.has_feed() && faults.timeouts > 0 && !model.has_losses(),
            Witness::Cycle,
            "a batch enters a cycle of forwarders",
        ),
    ];
    wanted
        .into_iter()
        .filter(|&(wanted, witness, _)| {
            wanted && (model.story.is_none() || witness.is_in_stories())
        })
        .map(|(_, witness, name)| (witness, name))
        .collect()
}

impl World {
    /// Notes what a host's step shows.
    pub(crate) fn witness_change(&mut self, before: LocalId, after: LocalId) {
        let (before, after) = (self.tables.facts(before), self.tables.facts(after));
        let level = |facts: &Facts| facts.split.map_or(0, |split| split.level);
        let is_dropped = |of| before.held[of] != Word::None && after.held[of] == Word::None;
        let has_event = |post| after.events_of(Subject::Listing { post, tag: 0 }).next().is_some();
        let seen = [
            (
                after.up && before.held != after.held && self.subjects().any(is_dropped),
                Witness::Dropped,
            ),
            (after.stored != Default::default(), Witness::Stored),
            (after.indices.len() > 1, Witness::SecondPosition),
            (after.up && after.positions.len() < before.positions.len(), Witness::PositionGivenUp),
            (after.up && level(before) != level(after), Witness::LevelChanged),
            (!after.events.is_empty(), Witness::Event),
            (
                before.group > Some(0) && after.group > Some(0) && before.group != after.group,
                Witness::Regrouped,
            ),
            (before.listed != after.listed, Witness::EntryTaken),
            (self.subjects().any(|of| after.held[of] == Word::SaidAgain), Witness::SaidAgain),
            (has_event(2) && !has_event(1), Witness::EarlyBatch),
        ];
        seen.into_iter().filter(|&(seen, _)| seen).for_each(|(_, witness)| self.witness(witness));
    }

    /// Notes what a timer shows by the requests that it has sent.
    pub(crate) fn witness_timer(&mut self, timer: Timer, sent: &[MessageId]) {
        let is_notify = |&id: &MessageId| self.tables.message(id).operation == Operation::Notify;
        if matches!(timer, Timer::SelfLookup { .. }) && sent.iter().any(is_notify) {
            self.witness(Witness::ListedNotified);
        }
        let is_delivery = |&id: &MessageId| self.tables.message(id).operation == Operation::Deliver;
        if timer == Timer::Outbox && sent.iter().any(is_delivery) {
            self.witness(Witness::Redelivery);
        }
    }

    /// Notes what a message shows by the state of its receiver.
    pub(crate) fn witness_arrival(&mut self, state: &State, id: MessageId) {
        if state.past.outage == Outage::Now
            && let Stage::Request(request) = &self.tables.message(id).stage
            && request.records().iter().any(|record| record.ring() == Ring::Storage)
        {
            self.witness(Witness::Unconfirmed);
        }
        let message = self.tables.message(id);
        if matches!(message.stage, Stage::Request(Request::Deliver(_)))
            && self.tables.model.has_feed()
        {
            let served = |hosts| {
                members_of(hosts)
                    .fold(0, |all, host| all | self.facts(state, host).group.unwrap_or(0))
            };
            let behind =
                std::iter::successors(Some(1 << message.asked), |&hosts| Some(served(hosts)));
            if behind.skip(1).take(MAX_HOSTS).any(|hosts| contains(hosts, message.asked)) {
                self.witness(Witness::Cycle);
            }
        } else if let Stage::Request(Request::Store(store)) = &message.stage
            && self.facts(state, message.asked).view(store.ring).is_none()
        {
            self.witness(Witness::Misguessed);
        }
    }

    /// Notes what a message shows.
    pub(crate) fn witness_message(&mut self, id: MessageId) {
        match &self.tables.message(id).stage {
            Stage::Request(Request::Store(store))
                if store.records.iter().any(|record| record.tag != store.records[0].tag) =>
            {
                self.witness(Witness::Batch);
            }
            Stage::Request(Request::Store(store)) if !store.without.is_empty() => {
                self.witness(Witness::StandIn)
            }
            Stage::Request(Request::Missed(_)) => self.witness(Witness::Missed),
            Stage::Request(Request::Alert(_)) => self.witness(Witness::Alert),
            Stage::Request(Request::Changes(changes)) if changes.cursor.is_some() => {
                self.witness(Witness::Cursor);
            }
            Stage::Reply(Some(Reply::Results(reply)))
                if reply.results.contains(&Outcome::Refused(Code::Full)) =>
            {
                self.witness(Witness::Full);
            }
            _ => {}
        }
    }
}
