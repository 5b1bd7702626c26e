//! The stories. Each is one run of rounds, calls and faults, with every choice of host and mishaps.

use tagring_spec::Ring;
use tagring_spec::message::Operation::{
    self, Changes, Compare, Deliver, Fetch, Forward, History, Lookup, Missed, Notify, Offer,
    Roster, Split, Store,
};

use crate::catalogue::{CRASH, LEAVE, NONE, PARTITION, RESTART, THREE_POSTS, TWO_POSTS, ring};
use crate::hidden::Hidden;
use crate::models::{Bounds, Change, Faults, Model, Rosters};
use crate::script::Act::{self, Publish, PublishEarlier, Retract, Subscribe, Unsubscribe};
use crate::script::Data;
use crate::story::Mishap::{self, Late, Lost, Refused, Repeated, Slow};
use crate::story::{Beat, Story};

const ROUND: Act = Act::Beat(Beat::Round);
const SWEEP: Act = Act::Beat(Beat::Sweep);
const CRASHES: Act = Act::Beat(Beat::Crash);
const STOPS: Act = Act::Beat(Beat::Stop);
const LEAVES: Act = Act::Beat(Beat::Leave);
const CUT_OFF: Act = Act::Beat(Beat::CutOff);
const HEAL: Act = Act::Beat(Beat::Heal);
const START: Act = Act::Beat(Beat::Start);
const OUTAGE: Act = Act::Beat(Beat::BeginOutage);
const OUTAGE_ENDS: Act = Act::Beat(Beat::EndOutage);
const BACK_UP: Act = Act::Beat(Beat::BackUp);
const RESTORE: Act = Act::Beat(Beat::Restore);
const ENQUIRE: Act = Act::Beat(Beat::Enquire);
const READ: Act = Act::Beat(Beat::Read);
const LOOK_UP: Act = Act::Beat(Beat::LookUp);

const fn quiet(rounds: u8) -> Act {
    Act::Beat(Beat::Quiet(rounds))
}

/// The work that follows from a start is over by then, and would make up for any other.
const SETTLE: Act = quiet(5);
/// Past the deadlines of repair, and past that of catching up.
const REPAIRED: Act = quiet(6);
const CAUGHT_UP: Act = quiet(12);

const PUBLISH: Operation = Operation::Publish;
const WRITES: &[Operation] = &[PUBLISH, Store, Offer];
/// But for `alert`: only a sweep makes up for one that is lost.
const ANY: &[Operation] = &[PUBLISH, Store, Offer, Deliver, Changes, Compare, Lookup, Notify];
const ANYTHING: &[Mishap] = &[Lost, Late, Slow, Refused];
const SUBSCRIBED: Data = Data { prelude: &[Subscribe], ..Data::PLAIN };
const STORED: Data = Data { prelude: &[Publish(0)], ..Data::PLAIN };
const FOLLOWED: Data = Data { posts: TWO_POSTS, prelude: &[Subscribe, Publish(0)], ..Data::PLAIN };
const FED: Data = Data { posts: THREE_POSTS, has_feed: true, ..FOLLOWED };

/// A story on the storage ring, with no mishap.
const fn story(model: Model, data: Data, script: &'static [Act]) -> Model {
    let data = Some(Data { scripts: [script, &[]], ..data });
    Model { fusions: &[], data, story: Some(Story::CALM), ..model }
}

impl Model {
    const fn on(self, rings: &'static [Ring]) -> Self {
        Self { rings, ..self }
    }

    /// Up to `count` of these mishaps befall these exchanges.
    const fn with(
        self,
        count: u8,
        mishaps: &'static [Mishap],
        exposes: &'static [Operation],
    ) -> Self {
        let bounds =
            Bounds { faults: Faults { timeouts: count, ..self.bounds.faults }, ..self.bounds };
        Self { bounds, story: Some(Story { mishaps, exposes, ..self.story.unwrap() }), ..self }
    }

    const fn told(self, story: Story) -> Self {
        Self { story: Some(story), ..self }
    }

    const fn changing(self, change: Change) -> Self {
        Self { change: Some(change), ..self }
    }

    const fn listing(self, rosters: Rosters) -> Self {
        Self { rosters: Some(rosters), ..self }
    }

    const fn showing(self, shows: &'static [Hidden]) -> Self {
        Self { shows, ..self }
    }
}

const BOTH: &[Ring] = &Ring::ALL;
const RELAY: &[Ring] = &[Ring::Relay];

pub(crate) const STORIES: &[Model] = &[
    story(
        ring(
            "one-mishap",
            "a subscription, a post and its retraction, and any message goes wrong",
            4,
            0,
            NONE,
        ),
        Data::PLAIN,
        &[SETTLE, Subscribe, ROUND, ROUND, Publish(0), Retract(0), ROUND, CAUGHT_UP, ENQUIRE],
    )
    .on(BOTH)
    .with(1, ANYTHING, ANY),
    story(
        ring(
            "two-mishaps",
            "two writes of a subscription, a post or their repair go wrong",
            4,
            0,
            NONE,
        ),
        Data::PLAIN,
        &[
            SETTLE,
            Subscribe,
            ENQUIRE,
            ROUND,
            REPAIRED,
            Publish(0),
            Retract(0),
            ROUND,
            REPAIRED,
            SWEEP,
        ],
    )
    .on(BOTH)
    .with(2, &[Lost, Refused, Slow], &[PUBLISH, Store, Offer, Compare]),
    story(
        ring(
            "few-hosts",
            "a post is retracted while the ring has one host, and then it grows",
            1,
            1,
            NONE,
        ),
        SUBSCRIBED,
        &[
            SETTLE,
            Publish(0),
            ROUND,
            ENQUIRE,
            Retract(0),
            ROUND,
            quiet(3),
            START,
            ROUND,
            ROUND,
            REPAIRED,
            ENQUIRE,
        ],
    )
    .with(2, &[Lost, Slow], ANY),
    story(
        ring(
            "newcomer",
            "a joiner takes two tags over around a retraction, and any message goes wrong",
            3,
            1,
            NONE,
        ),
        Data { posts: &[&[0, 1]], ..STORED },
        &[SETTLE, START, ROUND, Retract(0), ROUND, ROUND, quiet(8), SWEEP],
    )
    .with(1, ANYTHING, ANY),
    story(
        ring(
            "undone-join",
            "a host crashes while the hand-over to a joiner is held up",
            3,
            1,
            CRASH,
        ),
        STORED,
        &[SETTLE, START, ROUND, ROUND, CRASHES, ROUND, ROUND, ROUND, REPAIRED],
    )
    .with(2, &[Slow], &[Store, Offer]),
    story(
        ring("aftermath", "a post is published just after a crash", 4, 0, CRASH),
        FOLLOWED,
        &[SETTLE, CRASHES, Publish(1), READ, ROUND, ROUND, quiet(8), SWEEP],
    )
    .on(BOTH)
    .with(1, &[Lost, Refused], ANY),
    story(
        ring(
            "absence",
            "a host is down for a post and a retraction, and reads them one by one",
            3,
            0,
            RESTART,
        ),
        FOLLOWED,
        &[
            SETTLE,
            STOPS,
            quiet(2),
            Publish(1),
            Retract(0),
            quiet(14),
            START,
            ROUND,
            ROUND,
            CAUGHT_UP,
        ],
    )
    .on(BOTH)
    .told(Story { has_short_pages: true, ..Story::CALM })
    .with(1, &[Lost, Slow], ANY),
    story(
        ring("cut-off", "a host reaches nobody while a post is published", 4, 0, PARTITION),
        FOLLOWED,
        &[SETTLE, CUT_OFF, Publish(1), READ, ROUND, quiet(14), HEAL, CAUGHT_UP, SWEEP],
    )
    .on(BOTH),
    story(
        ring("departure", "a host leaves with a post and a subscription", 4, 0, LEAVE),
        FOLLOWED,
        &[SETTLE, LEAVES, ROUND, Publish(1), REPAIRED, SWEEP],
    )
    .on(BOTH)
    .with(2, ANYTHING, &[Compare, Offer, Store]),
    story(
        ring("uneven-holders", "history is read in each way, while one holder lags", 2, 0, NONE),
        Data { posts: THREE_POSTS, prelude: &[PublishEarlier(0), Publish(1)], ..Data::PLAIN },
        &[Publish(2), READ, Retract(1), READ, quiet(2)],
    )
    .with(2, &[Slow, Lost], &[Store, History, Fetch]),
    story(
        ring(
            "long-calm",
            "a ring with fingers and self-lookups is left alone after a crash",
            5,
            0,
            CRASH,
        ),
        STORED,
        &[SETTLE, CRASHES, LOOK_UP, quiet(42), LOOK_UP],
    )
    .showing(&[Hidden::SelfLookups, Hidden::Fingers])
    .with(1, &[Lost], &[Lookup]),
    story(
        ring(
            "chain",
            "three batches go down a chain of forwarders, and a message goes wrong",
            2,
            0,
            NONE,
        ),
        FED,
        &[SETTLE, Publish(1), ROUND, Publish(2), Retract(1), ROUND, CAUGHT_UP, ENQUIRE],
    )
    .on(RELAY)
    .with(1, &[Lost, Late, Slow, Repeated], &[PUBLISH, Deliver, Forward]),
    story(
        ring(
            "leaf",
            "a feed has a leaf, a follower unsubscribes, and two messages are lost",
            2,
            0,
            NONE,
        ),
        FED,
        &[SETTLE, Publish(1), ROUND, Retract(1), Unsubscribe, ROUND, Publish(2), CAUGHT_UP, SWEEP],
    )
    .on(RELAY)
    .told(Story { has_leaf: true, ..Story::CALM })
    .with(2, &[Lost], &[PUBLISH, Deliver, Forward, Missed]),
    story(
        ring(
            "busy-relay",
            "a relay has the capacity for one post, and is sent it twice",
            2,
            0,
            NONE,
        ),
        Data { posts: TWO_POSTS, balances: true, ..SUBSCRIBED },
        &[SETTLE, Publish(0), Publish(1), quiet(4), ENQUIRE],
    )
    .on(RELAY)
    .told(Story { has_busy_relay: true, ..Story::CALM })
    .with(1, &[Repeated], &[PUBLISH]),
    story(
        ring(
            "silent-origin",
            "records that are held up arrive while their origin's document cannot be read",
            2,
            0,
            NONE,
        ),
        Data { has_outage: true, ..SUBSCRIBED },
        &[SETTLE, Publish(0), Retract(0), OUTAGE, READ, ROUND, OUTAGE_ENDS, CAUGHT_UP],
    )
    .on(RELAY)
    .with(2, &[Slow], &[Deliver, Store]),
    story(
        ring(
            "silent-subscriber",
            "a subscriber's document cannot be read while a relay joins",
            2,
            1,
            NONE,
        ),
        Data { posts: &[], has_outage: true, ..SUBSCRIBED },
        &[SETTLE, OUTAGE, START, REPAIRED, OUTAGE_ENDS, REPAIRED, SWEEP, quiet(2)],
    )
    .on(RELAY),
    story(
        ring(
            "restore",
            "an origin forgets its retraction, and publishes the post again",
            3,
            0,
            NONE,
        ),
        STORED,
        &[SETTLE, BACK_UP, Retract(0), quiet(1), RESTORE, quiet(3), Publish(0), ROUND, REPAIRED],
    )
    .on(BOTH)
    .with(2, &[Lost, Slow], &[Store, Fetch]),
    story(
        ring("raise", "a level is raised under a post, and two messages go wrong", 4, 0, NONE),
        FOLLOWED,
        &[ROUND, ROUND, READ, ROUND, Publish(1), READ, ROUND, quiet(8), ENQUIRE],
    )
    .changing(Change::Raise)
    .with(2, &[Lost, Late, Slow], &[Split, Offer]),
    story(
        ring("lower", "a level is lowered under a post, and two messages go wrong", 4, 0, NONE),
        STORED,
        &[ROUND, READ, ROUND, Retract(0), ROUND, quiet(8)],
    )
    .changing(Change::Lower)
    .with(2, &[Lost, Slow], &[Split, Offer]),
    story(
        ring(
            "silent-deciders",
            "a host joins a split tag's holders, and two `split`s are lost",
            3,
            1,
            NONE,
        ),
        STORED,
        &[SETTLE, START, ROUND, ROUND, quiet(8)],
    )
    .changing(Change::Stay)
    .with(2, &[Lost], &[Split]),
    story(
        ring(
            "shard-relays",
            "a host subscribes to a tag that is split on the relay ring",
            4,
            0,
            NONE,
        ),
        Data { posts: TWO_POSTS, ..Data::PLAIN },
        &[
            SETTLE,
            Subscribe,
            ROUND,
            REPAIRED,
            Publish(0),
            ROUND,
            quiet(3),
            Unsubscribe,
            ROUND,
            quiet(5),
            Publish(1),
            quiet(2),
        ],
    )
    .on(RELAY)
    .changing(Change::Stay)
    .with(2, &[Lost], &[Store, Offer, Compare, Deliver, Split]),
    story(
        ring("moved", "a host swaps its ID, and then a host restarts", 3, 0, RESTART),
        STORED,
        &[ROUND, ROUND, ROUND, REPAIRED, ENQUIRE, STOPS, ROUND, START, quiet(10)],
    )
    .changing(Change::Move(0))
    .listing(Rosters::Empty)
    .with(2, &[Lost], &[Notify, Offer, Store]),
    story(
        ring(
            "first-rosters",
            "rosters fill from nothing, a host joins, and one crashes",
            3,
            1,
            CRASH,
        ),
        Data::PLAIN,
        &[SETTLE, START, ROUND, Publish(0), quiet(8), ENQUIRE, CRASHES, quiet(11)],
    )
    .listing(Rosters::Empty)
    .showing(&[Hidden::SelfLookups])
    .with(1, &[Lost], &[Roster]),
    story(
        ring("wrong-guesses", "each roster lacks a relay, and two writes go wrong", 4, 0, NONE),
        Data::PLAIN,
        &[SETTLE, Subscribe, quiet(3), Publish(0), READ, REPAIRED, SWEEP],
    )
    .on(RELAY)
    .listing(Rosters::Stale)
    .with(2, &[Lost, Refused], WRITES),
    story(
        ring(
            "listed-split",
            "a level is raised among hosts whose rosters lack a member",
            4,
            0,
            NONE,
        ),
        FOLLOWED,
        &[Publish(1), REPAIRED, Retract(0), READ, REPAIRED],
    )
    .changing(Change::Raise)
    .listing(Rosters::Stale)
    .with(2, &[Lost], &[Store]),
];
