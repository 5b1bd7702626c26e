//! The list of rules.

use std::fmt;

macro_rules! rules {
    ($($name:ident $requirement:literal $text:literal $($scope:ident)?,)*) => {
        /// Something that every step has to keep to.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule {
            $(#[doc = $text] $name,)*
        }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// The one requirement that a breach of this rule breaks.
            pub fn requirement(self) -> &'static str {
                match self { $(Self::$name => $requirement),* }
            }

            pub fn text(self) -> &'static str {
                match self { $(Self::$name => $text),* }
            }

            /// Whether only a judge that is given whole rounds judges it.
            pub fn is_over_rounds(self) -> bool {
                match self { $(Self::$name => stringify!($($scope)?) == "rounds"),* }
            }
        }
    };
}

rules! {
    ListBySteps "RING-2" "an adopted list is what the three steps make of the reply",
    ListFromReply "RING-3" "a list changes only by adopting a peer that answered, or losing one that failed",
    TrueNeighbours "RING-4" "`neighbours` and `notify` get the position's predecessor and whole list",
    Founding "RING-8" "a node with seeds stands alone only if it remembers a peer",
    Stabilising "RING-9" "a position notifies its first successor in every 2 rounds" rounds,
    StepBack "RING-11" "a position notifies its first successor's predecessor, if that is closer" rounds,
    Rectifying "RING-13" "a predecessor gives way to a closer notifier, and otherwise only when it fails",
    Checking "RING-14" "a position names no predecessor of which it has not heard for 3 rounds" rounds,
    SelfLookups "RING-15" "a position looks itself up through each contact in every 40 rounds" rounds,
    AdoptCloser "RING-15" "a first successor that answers gives way only to a closer one",
    Remembering "RING-16" "a node remembers its new neighbours, and nobody else",
    Referral "LOOK-1" "a referral is from the nearest joined position, with the rest of its list in `beyond`",
    Closer "LOOK-2" "`closer` has the list's entries before the key, in order, and nothing past it",
    NearestOwner "LOOK-5" "a lookup tries the nearest owner that a referral has named",
    OwnerAnswers "LOOK-6" "a lookup returns a position that answered, and gives up only when each candidate has failed",
    OwnersPredecessor "LOOK-7" "a lookup returns no position whose predecessor is nearer and has not failed",
    ConfirmedLeases "REC-7" "a relay takes no subscription that it cannot confirm",
    Superseding "REC-8" "a held record gives way only to a higher version",
    Versions "REC-9" "an origin signs with its clock's time, or one more than its last version",
    OnlyKnown "REC-10" "a node that knows no key shows its application no record that it cannot confirm",
    UnknownIsMissing "REC-12" "an offer is not acknowledged for a record that the holder took without knowing it",
    Merging "STORE-1" "a holder takes a valid record of a `store`, if it has room",
    Offers "STORE-2" "an offer is `missing` only if the holder lacks that version",
    OnDisk "STORE-3" "what a node acknowledges is on its disk",
    OnlyHolders "STORE-4" "a node takes and acknowledges only as a holder, by its neighbours or this round's lookups",
    StandingIn "STORE-5" "a node says `not_holder` only if its lookups choose others, given the request's `without`",
    Receipts "STORE-7" "a receipt names only records that came with its nonce, and that the same reply acknowledges",
    FirstAttempt "PUB-1" "each new version goes to the first relay within 2 rounds" rounds,
    OtherRelays "PUB-2" "an origin tries every relay before it gives an attempt up",
    Stored "PUB-3" "an origin calls a record stored only after `copies` hosts have acknowledged it",
    TrueHolder "PUB-4" "a sender does not pass over all of the true holders",
    HoldersAnyway "PUB-10" "an origin goes on to the holders when no relay takes a record",
    RelayedOnce "PUB-11" "a record that a relay has taken is not published again",
    OnlyRelays "RELAY-1" "a relay takes a record only as a holder on the relay ring, and then does",
    RefusedStays "RELAY-2" "a relay passes on no record that it refuses" rounds,
    RelayStores "RELAY-3" "a relay stores what it took at each holder",
    RelayDelivers "RELAY-4" "a relay delivers what it took to each subscriber that no forwarder has accepted",
    OnlySubscribers "RELAY-5" "a node delivers only to one whose live subscription it holds, or has been given to serve",
    InForce "SUB-1" "a subscriber stops trying only when `copies` relays have acknowledged, or all that have not failed",
    Delivered "SUB-4" "a delivered record under a followed tag is `ok`, and has its event",
    EventOnce "SUB-5" "no event is for a version that has had one, or a lower version",
    OnlyFollowed "SUB-6" "a record under a tag that the node does not follow is refused, and has no event",
    CaughtUp "SUB-7" "a record from `changes` has its event, and a holder gets back only its own cursors",
    Gaps "SUB-7" "a subscriber asks each holder for its `changes` within 10 rounds of a gap" rounds,
    NotBeforeSubscribing "SUB-8" "catching up makes no event for a record from before the subscription",
    Numbering "FEED-1" "a relay numbers its batches one by one" rounds,
    Groups "FEED-2" "a subscriber is handed over after its first batch, to one follower that gets the feed" rounds,
    Regrouping "FEED-3" "a relay sends a group again once one of it has unsubscribed",
    Resending "FEED-5" "a relay accepts `missed` if it can serve it, and then sends the batches",
    Missed "FEED-7" "a follower says `forwards`, and asks for the batches after its unbroken run",
    Forwarding "FEED-10" "a follower takes a group exactly if it watches that feed, and has no other for the tag" rounds,
    ForwardedOnce "FEED-11" "a forwarder sends a batch to each of its group only once",
    Forwarded "FEED-11" "a forwarder sends each new batch, with its records, to all of its group",
    HoldersPage "HIST-1" "`history` gets the holder's newest matching records, with no gap",
    HoldersChanges "HIST-2" "`changes` gets only matching records, and from the beginning all of them",
    HoldersFetch "HIST-4" "`fetch` gets each of those records that the holder has",
    NoPostSkipped "HIST-5" "pages have each live post that a holder gave, once and in order, and pass no holder's last mark",
    NoPostSuperseded "HIST-6" "a page has no post that a holder supersedes, or was not asked about",
    Complete "HIST-7" "a page is complete exactly if `copies` holders answered, none failed, and most had room",
    Bounds "HIST-8" "a page has only posts from `since` on and before `until`",
    Digests "REPAIR-1" "`compare` gets the digest of what the node holds",
    Differences "REPAIR-2" "a digest that differs is followed up",
    Repairing "REPAIR-2" "within 4 rounds of a change, a node turns to each holder of the records that it concerns" rounds,
    NoNeedlessOffers "REPAIR-3" "a digest that is the same leads to no offer",
    Dropping "REPAIR-4" "a record is dropped only by a node that owns none of its keys, after `copies` acknowledgements",
    FreshAcknowledgements "REPAIR-5" "acknowledgements from before the node's own do not count for a drop",
    Leaving "REPAIR-7" "a node that leaves tries each record, and names itself in `without`",
    Alerting "REPAIR-8" "a position with another predecessor goes back from it to alert the others",
    OnlyDeciders "SPLIT-1" "a request brings a node only a newer split, and only from a decider",
    DecidersWord "SPLIT-1" "a newer split is taken from a decider, also from one that the node has displaced",
    DecidersReplies "SPLIT-2" "a node takes a newer split from a decider's reply, and an older one only from all deciders" rounds,
    Sharing "SPLIT-3" "within 2 rounds of a change, a split goes to the deciders, and from them to all holders" rounds,
    Reach "SPLIT-4" "`reach` is lowered only after each retired host has agreed, and holds nothing",
    LevelInForce "SPLIT-5" "a write is taken at the level in force, and refused at any other",
    AsksDeciders "SPLIT-7" "a node with no split asks the deciders when its offer gets `wrong_level`" rounds,
    SplitLeases "SPLIT-8" "a node that has a tag's split takes its subscriptions",
    SplitInReplies "SPLIT-9" "`history` and `changes` get the holder's split",
    SecondPass "SPLIT-11" "a reader asks twice while posts may be moving",
    Sheltering "SPLIT-14" "a decider with room takes a small tag's records at level 0, and drops none",
    Loads "BAL-1" "`load` gets the node's capacity, and the size of what it holds" rounds,
    Arcs "BAL-2" "an arc is the size of the records whose keys lie in it" rounds,
    FormerPositions "BAL-3" "a node starts with the positions that it had" rounds,
    LastPosition "BAL-3" "a member keeps a joined position",
    Busy "BAL-8" "a relay is not busy before it has carried anything, nor for a repeat" rounds,
    Wishes "BAL-9" "a wish raises the level by one, only at a decider, from a holder of its shard, and on the decider's own split",
    Lowering "BAL-10" "a level is lowered by one, at its `reach`, and after every holder has said that it is cool",
    DiskLimit "FAIR-1" "what a node holds stays within its disk limit",
    RoomToRetract "FAIR-2" "a full disk still takes what withdraws or repeats a record that it has",
    FullIsNoFailure "FAIR-5" "a holder is not passed over for being full",
    SaysFull "FAIR-6" "a holder that has lately refused a record for room tells the tag's readers so",
    TrueEntry "ROSTER-1" "a member has an entry with its joined positions within 4 rounds" rounds,
    KeepsEntries "ROSTER-3" "a live entry gives way only to a higher version, or to another key",
    RosterPages "ROSTER-4" "`roster` gets the live entries from `since` on, in order of arrival",
    TakesEntries "ROSTER-4" "a node takes each newer entry that it is given" rounds,
    Partners "ROSTER-6" "a node reads its seeds' rosters at its first start, and then a member's in every 8 rounds" rounds,
    OwnEntry "ROSTER-6" "a member sends its own entry with each `roster` request",
    WrongGuess "ROSTER-9" "a sender makes lookups when a guessed host says `not_holder`",
    ReadersLookUp "ROSTER-9" "a reader chooses whom it asks for `history` by lookups",
    NotifiesListed "ROSTER-11" "in every 8 rounds a position notifies a listed one that its list skips" rounds,
    Publishing "API-2" "a publish leaves a post under each tag, and keeps one that is there",
    Refusals "API-3" "a call with a bad tag or URI is refused, and a refused call signs nothing",
    Retracting "API-4" "a retract leaves a retraction under each tag, and keeps one that is there",
    Listings "API-5" "an answer about a post gives the node's newest record under each tag, with its state",
    Following "API-6" "subscribing and unsubscribing change the list, and sign a record that says so",
    EventUri "API-7" "an event has the URI of its post, and a retraction's that of the post which it supersedes",
    EventPages "API-7" "the application gets the events that follow its cursor, oldest first" rounds,
    PageLimit "API-9" "a page has at most `limit` posts, and is given exactly if a holder answers",
    Status "API-11" "the status has the node's positions, and the counts of its outbox and its records",
    // `tagring-watch` judges these two, since they need more than can be seen from outside a node.
    RingProof "RING-3" "what a position does is a step of the ring's proof",
    HandOverProof "REPAIR-4" "what a host does with a record is a step of the hand-over's proof",
}

/// A rule that a step broke, and how.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Breach {
    pub rule: Rule,
    /// Goes on from the node's name, as in "drops the post".
    pub how: String,
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.text(), self.requirement())
    }
}
