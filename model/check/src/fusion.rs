//! Events that a model may take as one step. `tests.rs` compares what is reached with and without each.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fusion {
    /// A ring timer fires as its request arrives.
    Timers,
    /// A reply that changes no neighbour arrives at once.
    QuietReplies,
    /// Every reply arrives at once.
    Replies,
    /// A lookup is one step.
    Lookups,
    /// A self-lookup and its notify are one step.
    SelfLookups,
    /// A host's round of ring maintenance is one step.
    RingRounds,
    /// `compare`, `changes` and `load` arrive, and are answered, at once.
    Reads,
    /// A `split` that leaves its receiver as it is arrives at once, unless it may still be lost.
    QuietSplits,
    /// A position finds whom to alert, and its alerts arrive, at once.
    Alerts,
    /// A host's request to itself arrives at once.
    OwnRequests,
}

use Fusion::*;

/// Requests and replies are separate events, except where no other host could tell.
pub(crate) const RING: &[Fusion] = &[Timers, QuietReplies, OwnRequests];
pub(crate) const COARSE_RING: &[Fusion] = &[Timers, Replies, Lookups, SelfLookups, OwnRequests];
/// Only the requests that write or page are events of their own.
pub(crate) const DATA: &[Fusion] = &[Replies, Lookups, RingRounds, Reads, OwnRequests];
pub(crate) const DATA_WITH_REPLIES: &[Fusion] = &[Lookups, RingRounds, Reads, OwnRequests];
pub(crate) const DATA_WITH_LOOKUPS: &[Fusion] = &[RingRounds, Reads, OwnRequests];
pub(crate) const ALERTS: &[Fusion] = &[Replies, Lookups, RingRounds, Reads, Alerts, OwnRequests];
pub(crate) const SPLITS: &[Fusion] =
    &[Replies, Lookups, RingRounds, Reads, QuietSplits, OwnRequests];

impl Fusion {
    /// What a model with this fusion leaves out.
    pub(crate) fn hides(self) -> &'static str {
        match self {
            Timers => "the wait between a timer and the arrival of its request",
            QuietReplies => "the wait for a reply that changes no neighbour",
            Replies => "the wait for a reply",
            Lookups => "the steps inside a lookup",
            SelfLookups => "the wait between a self-lookup and its notify",
            RingRounds => "the steps inside a round of ring maintenance",
            Reads => "the steps inside a compare, a catch-up or a turn",
            QuietSplits => "the wait for a `split` that tells its receiver nothing new",
            Alerts => "the steps inside alerting the other holders",
            OwnRequests => "the wait for a host's request to itself",
        }
    }
}
