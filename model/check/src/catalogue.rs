//! The models. They differ only in their start, their inputs, their faults and their size of step.

use tagring_spec::Ring;

use crate::fusion::{self, Fusion};
use crate::hidden::Hidden;
use crate::models::{Bounds, Change, Faults, Model, Rosters, Tier, Zones};
use crate::script::Act::{LookUp, Page, Publish, PublishEarlier, Retract, Subscribe, Unsubscribe};
use crate::script::{Act, Data};
use crate::stories::STORIES;

pub(crate) const NONE: Faults =
    Faults { crashes: 0, restarts: 0, leaves: 0, timeouts: 0, duplicates: 0, partitions: 0 };
pub(crate) const CRASH: Faults = Faults { crashes: 1, ..NONE };
pub(crate) const TIMEOUT: Faults = Faults { timeouts: 1, ..NONE };
pub(crate) const RESTART: Faults = Faults { restarts: 1, ..NONE };
pub(crate) const DUPLICATE: Faults = Faults { duplicates: 1, ..NONE };
const LOSSY_CRASH: Faults = Faults { timeouts: 1, ..CRASH };
pub(crate) const LEAVE: Faults = Faults { leaves: 1, ..NONE };
/// An origin passes a holder over only once the relay's `store` and its own have both failed.
pub(crate) const TWO_TIMEOUTS: Faults = Faults { timeouts: 2, ..NONE };
const BAD_LINKS: Faults = Faults { crashes: 1, duplicates: 1, ..TWO_TIMEOUTS };
pub(crate) const PARTITION: Faults = Faults { partitions: 1, ..NONE };

const fn crashes(crashes: u8) -> Faults {
    Faults { crashes, ..NONE }
}

pub(crate) const fn ring(
    name: &'static str,
    about: &'static str,
    members: u8,
    joins: u8,
    faults: Faults,
) -> Model {
    Model {
        name,
        about,
        tier: Tier::Ci,
        bounds: Bounds { members, joins, successors: 2, faults },
        fusions: fusion::RING,
        rings: &[Ring::Storage],
        shows: &[],
        data: None,
        change: None,
        rosters: None,
        zones: None,
        story: None,
    }
}

const fn data(data: Data, model: Model) -> Model {
    Model { fusions: fusion::DATA, data: Some(data), ..model }
}

/// One post under one tag.
const fn plain(prelude: &'static [Act], script: &'static [Act]) -> Data {
    Data { prelude, scripts: [script, &[]], ..Data::PLAIN }
}

const PUBLISH: Data = plain(&[], &[Publish(0)]);
const STORED: Data = plain(&[Publish(0)], &[]);
const SUBSCRIBED: Data = plain(&[Subscribe], &[Publish(0)]);
const RETRACT: Data = Data { reads: true, ..plain(&[Publish(0)], &[Retract(0)]) };
const EVERYTHING: Data = plain(&[Subscribe], &[Publish(0), Retract(0)]);
pub(crate) const TWO_POSTS: &[&[u8]] = &[&[0], &[0]];
pub(crate) const THREE_POSTS: &[&[u8]] = &[&[0], &[0], &[0]];

const PAGING: Data = Data {
    posts: TWO_POSTS,
    prelude: &[Publish(0), Publish(1)],
    scripts: [&[Retract(0)], &[Page]],
    page_size: 1,
    ..Data::PLAIN
};

const fn publishing(model: Model) -> Model {
    data(PUBLISH, model)
}

const fn moving(host: u8, model: Model) -> Model {
    Model { change: Some(Change::Move(host)), ..publishing(model) }
}

const fn splitting(change: Change, model: Model) -> Model {
    let model = data(Data { reads: true, ..PUBLISH }, model);
    Model { change: Some(change), ..fusing(fusion::SPLITS, model) }
}

const fn fusing(fusions: &'static [Fusion], model: Model) -> Model {
    Model { fusions, ..model }
}

const fn showing(shows: &'static [Hidden], model: Model) -> Model {
    Model { shows, ..model }
}

const fn any_roster(model: Model) -> Model {
    Model { rosters: Some(Rosters::Any), ..model }
}

const fn stale(model: Model) -> Model {
    Model { rosters: Some(Rosters::Stale), ..model }
}

const fn zoned(zones: Zones, model: Model) -> Model {
    Model { zones: Some(zones), ..publishing(model) }
}

const fn lying(model: Model) -> Model {
    data(Data { has_liar: true, ..PUBLISH }, model)
}

const fn quiet(script: Data, model: Model) -> Model {
    showing(&[Hidden::Agenda], fusing(fusion::ALERTS, data(script, model)))
}

const fn relaying(model: Model) -> Model {
    Model { rings: &[Ring::Relay], ..model }
}

/// The first post starts the feed.
const fn feeding(model: Model) -> Model {
    let script =
        Data { posts: TWO_POSTS, has_feed: true, ..plain(&[Subscribe, Publish(0)], &[Publish(1)]) };
    relaying(data(script, model))
}

/// Subscribers catch up only after a gap, and relays repeat the deliveries that fail.
const fn losing(script: Data, model: Model) -> Model {
    showing(&[Hidden::Losses], relaying(data(script, model)))
}

/// The first post has started the feed, and its groups are made.
const fn fed(posts: &'static [&'static [u8]], script: &'static [Act], model: Model) -> Model {
    losing(
        Data {
            posts,
            has_feed: true,
            stores_at_once: true,
            ..plain(&[Subscribe, Publish(0)], script)
        },
        model,
    )
}

const fn staying(script: Data, model: Model) -> Model {
    Model { change: Some(Change::Stay), ..fusing(fusion::SPLITS, data(script, model)) }
}

const fn everything(model: Model) -> Model {
    Model { rings: &Ring::ALL, ..data(EVERYTHING, model) }
}

const fn deep(model: Model) -> Model {
    Model { tier: Tier::Deep, ..model }
}

const fn long(model: Model) -> Model {
    deep(Model { bounds: Bounds { successors: 3, ..model.bounds }, ..model })
}

/// The models whose walks are recorded as scenarios. They are far too large to exhaust.
pub(crate) fn walked() -> [Model; 4] {
    let any = Faults { restarts: 1, partitions: 1, ..BAD_LINKS };
    let leaving = Faults { crashes: 0, leaves: 1, ..any };
    let script =
        Data { posts: TWO_POSTS, scripts: [EVERYTHING.scripts[0], &[Publish(1)]], ..EVERYTHING };
    let posting = |model| Model { data: Some(script), ..everything(model) };
    [
        posting(ring("walk", "", 3, 0, any)),
        posting(ring("walk", "", 2, 1, any)),
        posting(ring("walk", "", 2, 1, leaving)),
        ring("walk", "", 3, 1, any),
    ]
}

/// Every model, in the order in which they run.
pub const MODELS: &[Model] = &{
    let mut all = [CI[0]; CI.len() + STORIES.len() + DEEP.len()];
    let (ci, rest) = all.split_at_mut(CI.len());
    let (stories, deep) = rest.split_at_mut(STORIES.len());
    ci.copy_from_slice(CI);
    stories.copy_from_slice(STORIES);
    deep.copy_from_slice(DEEP);
    all
};

const CI: &[Model] = &[
    ring("joins", "two hosts join at once, and any host crashes", 3, 2, CRASH),
    ring("crashes", "one host joins, and any two crash", 4, 1, crashes(2)),
    ring("false-timeout", "a live host is taken for dead, and any host crashes", 4, 0, LOSSY_CRASH),
    ring("rejoin", "a host restarts while the ring still lists it", 3, 1, RESTART),
    fusing(
        fusion::COARSE_RING,
        ring("founder", "four hosts join one founder, and any host crashes", 1, 4, CRASH),
    ),
    showing(
        &[Hidden::Contacts],
        ring(
            "lost-seed",
            "the only seed crashes, and remembered peers hold the ring together",
            1,
            2,
            Faults { restarts: 1, ..CRASH },
        ),
    ),
    showing(
        &[Hidden::Contacts],
        ring(
            "all-restart",
            "every host is down at once, and comes back",
            2,
            0,
            Faults { restarts: 2, ..NONE },
        ),
    ),
    fusing(
        fusion::DATA_WITH_LOOKUPS,
        data(
            Data { posts: &[], scripts: [&[LookUp(2)], &[]], ..Data::PLAIN },
            ring("lookup", "a lookup's steps interleave with a join and a crash", 4, 1, CRASH),
        ),
    ),
    showing(
        &[Hidden::Owners],
        fusing(
            fusion::DATA_WITH_REPLIES,
            data(STORED, ring("hand-over", "a joiner takes a stored post over", 2, 1, TIMEOUT)),
        ),
    ),
    publishing(ring("replicas", "a post is published while hosts join and crash", 3, 1, CRASH)),
    showing(
        &[Hidden::Owners],
        data(
            // Reading fills the origin's cache.
            plain(&[Page], &[Publish(0)]),
            ring(
                "stale-owners",
                "a post is published through stale owners while a host joins",
                2,
                1,
                NONE,
            ),
        ),
    ),
    data(
        Data { posts: &[&[0, 1], &[0]], ..plain(&[], &[Publish(0), Publish(1)]) },
        ring("batches", "two posts and two tags travel in batches, over a bad link", 3, 0, TIMEOUT),
    ),
    data(
        Data {
            posts: &[&[0], &[1]],
            gathers: true,
            ..plain(&[], &[Publish(0), Publish(1), Retract(0)])
        },
        ring("gathering", "hosts take several inputs before they send", 2, 0, NONE),
    ),
    data(
        Data { posts: &[&[0, 1]], ..plain(&[Publish(0)], &[]) },
        ring("ranges", "a joiner takes over two tags that have different holders", 2, 1, NONE),
    ),
    publishing(ring(
        "bad-links",
        "a post is published while requests are lost, late or repeated",
        3,
        0,
        BAD_LINKS,
    )),
    publishing(ring("leave", "a post is published while hosts join and leave", 2, 1, LEAVE)),
    publishing(ring("partition", "the hosts split around a publish, and heal", 3, 0, PARTITION)),
    data(
        Data {
            posts: THREE_POSTS,
            prelude: &[Publish(0)],
            scripts: [&[Publish(1), Publish(2)], &[Retract(0)]],
            fills_disk: true,
            ..Data::PLAIN
        },
        ring("full-disk", "a full holder is sent two posts and a retraction", 3, 0, NONE),
    ),
    relaying(data(
        SUBSCRIBED,
        ring("take-over", "a relay fails around a publish", 3, 0, LOSSY_CRASH),
    )),
    relaying(data(
        Data {
            posts: TWO_POSTS,
            prelude: &[Subscribe],
            scripts: [&[Publish(0), Publish(1)], &[Unsubscribe]],
            ..Data::PLAIN
        },
        ring(
            "unsubscribe",
            "a subscriber unsubscribes while two posts are delivered",
            3,
            0,
            TIMEOUT,
        ),
    )),
    feeding(ring("feed", "forwarders withhold batches, and form a cycle", 2, 0, TIMEOUT)),
    feeding(ring("feed-crash", "forwarders withhold batches, and the relay crashes", 2, 0, CRASH)),
    showing(
        &[Hidden::Cursors],
        data(
            Data {
                posts: THREE_POSTS,
                loses_deliveries: true,
                ..plain(&[PublishEarlier(0), Subscribe, Publish(1)], &[Publish(2)])
            },
            ring("cursors", "a subscriber catches up by cursors while a host joins", 2, 1, NONE),
        ),
    ),
    data(
        RETRACT,
        ring("retraction", "a post is retracted while a joiner takes it over", 2, 1, DUPLICATE),
    ),
    data(
        RETRACT,
        ring("retraction-crash", "a post is retracted while hosts join and crash", 2, 1, CRASH),
    ),
    data(PAGING, ring("paging", "a reader pages while a post is retracted", 3, 0, TIMEOUT)),
    data(
        Data { scripts: [&[], &[Page]], ..PAGING },
        ring("paging-join", "a reader pages while the posts move to a joiner", 2, 1, NONE),
    ),
    everything(ring(
        "everything",
        "both rings, with a subscriber, a post and its retraction",
        3,
        0,
        CRASH,
    )),
    moving(0, ring("move", "a full host swaps its ID around a publish", 3, 0, CRASH)),
    moving(
        1,
        ring("two-ids", "a host adds an ID around a publish, and then owns both keys", 3, 0, CRASH),
    ),
    splitting(Change::Raise, ring("split", "a tag splits around a publish", 3, 0, CRASH)),
    splitting(
        Change::Shelter,
        ring("shelter", "a tag splits, and a decider shelters it", 3, 0, NONE),
    ),
    splitting(Change::Lower, ring("merge", "a tag's shards merge around a publish", 3, 0, CRASH)),
    splitting(
        Change::Lower,
        ring("four-merge", "shards merge that have no holder in common", 4, 0, NONE),
    ),
    any_roster(ring("any-roster", "rosters name anyone, while hosts join and crash", 4, 1, CRASH)),
    any_roster(ring("roster-joins", "rosters name anyone, while two hosts join", 3, 2, NONE)),
    stale(publishing(ring(
        "stale-rosters",
        "rosters disagree around a publish, a join and a crash",
        2,
        1,
        CRASH,
    ))),
    stale(relaying(data(
        SUBSCRIBED,
        ring("stale-relays", "rosters disagree on the relays, and one fails", 3, 0, CRASH),
    ))),
    zoned(
        Zones::TwoOwners,
        ring("zones", "two owners share a zone, while hosts join and crash", 3, 1, CRASH),
    ),
    zoned(
        Zones::OneOwner,
        ring("long-walk", "one zone fills a list, while hosts join and crash", 3, 1, CRASH),
    ),
    lying(ring(
        "lying-relay",
        "the relay withholds a post, and gives false receipts",
        3,
        0,
        LOSSY_CRASH,
    )),
    lying(ring("lying-join", "the relay lies while hosts join and crash", 2, 1, CRASH)),
    quiet(
        Data { loses_disks: true, ..STORED },
        ring("alerts", "a host loses its disk among quiet ones, and nobody sweeps", 3, 0, RESTART),
    ),
    fusing(
        fusion::DATA_WITH_LOOKUPS,
        data(
            Data { posts: &[], scripts: [&[LookUp(1)], &[]], ..Data::PLAIN },
            ring(
                "last-owner",
                "a lookup on a ring so small that it may end where it began",
                2,
                1,
                CRASH,
            ),
        ),
    ),
    showing(
        &[Hidden::Owners],
        data(
            Data { posts: &[], ..plain(&[Page], &[LookUp(3)]) },
            ring("warm-lookup", "a host that has found an owner looks it up again", 2, 1, NONE),
        ),
    ),
    relaying(data(
        plain(&[Subscribe], &[Publish(0), Publish(0), Retract(0), Retract(0), Publish(0)]),
        ring(
            "republish",
            "each call is repeated, and a retracted post is published again",
            2,
            0,
            NONE,
        ),
    )),
    losing(
        Data {
            scripts: [&[Subscribe, Subscribe, Unsubscribe, Subscribe], &[Publish(0)]],
            ..Data::PLAIN
        },
        ring(
            "resubscribe",
            "a host subscribes, unsubscribes and subscribes again around a publish",
            2,
            0,
            NONE,
        ),
    ),
    losing(
        Data { scripts: [&[Publish(0)], &[Unsubscribe]], ..SUBSCRIBED },
        ring(
            "redelivery",
            "a delivery fails, and is repeated around an unsubscribe",
            2,
            0,
            TIMEOUT,
        ),
    ),
    relaying(data(
        Data { posts: &[], ..plain(&[], &[Subscribe]) },
        ring(
            "failing-relays",
            "a subscription's relay fails, and so does its stand-in",
            4,
            0,
            TWO_TIMEOUTS,
        ),
    )),
    relaying(data(
        Data {
            posts: TWO_POSTS,
            has_outage: true,
            ..plain(&[Subscribe, Publish(0)], &[Publish(1)])
        },
        ring(
            "known-key",
            "the document of an origin that all know cannot be read for a while",
            2,
            0,
            NONE,
        ),
    )),
    showing(
        &[Hidden::Cursors],
        relaying(data(
            Data { has_outage: true, loses_deliveries: true, ..SUBSCRIBED },
            ring(
                "unknown-key",
                "a holder and subscriber cannot confirm an origin's first post for a while",
                2,
                0,
                NONE,
            ),
        )),
    ),
    showing(
        &[Hidden::Cursors],
        relaying(data(
            Data {
                loses_deliveries: true,
                ..plain(&[Subscribe, Publish(0)], &[Retract(0), Publish(0)])
            },
            ring(
                "superseded-cursors",
                "a subscriber catches up by cursors on three versions of one record",
                2,
                0,
                NONE,
            ),
        )),
    ),
    fed(
        THREE_POSTS,
        &[Publish(1), Publish(2)],
        ring("feed-order", "batches come out of order, and one of them twice", 2, 0, DUPLICATE),
    ),
    fed(
        TWO_POSTS,
        &[Publish(1)],
        ring("broken-feed", "a `missed` fails, and only its gap brings the post", 2, 0, TIMEOUT),
    ),
    fed(
        TWO_POSTS,
        &[Unsubscribe, Publish(1)],
        ring("regroup", "a forwarder unsubscribes, and another takes its seat", 2, 0, NONE),
    ),
    relaying(data(
        Data { balances: true, ..EVERYTHING },
        ring(
            "repeats",
            "a relay that balances is sent a post and its retraction, one of them twice",
            2,
            0,
            DUPLICATE,
        ),
    )),
    Model {
        rings: &Ring::ALL,
        ..data(
            SUBSCRIBED,
            ring("restart", "an origin or a subscriber restarts with its disk", 2, 0, RESTART),
        )
    },
    staying(
        STORED,
        ring("split-restart", "a holder of a split tag restarts with its disk", 3, 0, RESTART),
    ),
    Model {
        rosters: Some(Rosters::Exchanged),
        ..data(
            Data { posts: &[], ..Data::PLAIN },
            ring(
                "entries",
                "a new entry spreads while partners still pass the old one on",
                2,
                0,
                NONE,
            ),
        )
    },
    data(
        STORED,
        ring(
            "lossy-leave",
            "a holder leaves over a bad link",
            3,
            0,
            Faults { timeouts: 1, ..LEAVE },
        ),
    ),
    data(
        STORED,
        ring("lossy-hand-over", "a joiner takes a post over, and a request is lost", 2, 1, TIMEOUT),
    ),
    quiet(STORED, ring("quiet-crash", "a holder crashes among quiet hosts", 3, 0, CRASH)),
    staying(
        STORED,
        ring(
            "split-join",
            "a host joins the holders of a split tag, over a bad link",
            2,
            1,
            TIMEOUT,
        ),
    ),
    relaying(staying(
        SUBSCRIBED,
        ring("split-relays", "a post goes through the relays of a split tag", 3, 0, NONE),
    )),
    Model {
        change: Some(Change::Raise),
        ..fusing(
            fusion::SPLITS,
            data(
                Data { stores_at_once: true, ..STORED },
                ring(
                    "wish-join",
                    "a joiner displaces a decider while a wish is on its way",
                    2,
                    1,
                    NONE,
                ),
            ),
        )
    },
    Model {
        change: Some(Change::Lower),
        ..fusing(
            fusion::SPLITS,
            data(
                Data { stores_at_once: true, ..STORED },
                ring("lossy-merge", "a tag's shards merge, and a request is lost", 3, 0, TIMEOUT),
            ),
        )
    },
    stale(data(
        Data { reads: true, ..STORED },
        ring("stale-reader", "a reader's roster lacks a joiner", 2, 1, NONE),
    )),
    relaying(data(SUBSCRIBED, ring("relay-join", "a relay joins around a publish", 2, 1, NONE))),
    relaying(data(
        Data { stores_at_once: true, ..SUBSCRIBED },
        ring("relay-leave", "a relay leaves around a publish", 3, 0, LEAVE),
    )),
    fed(
        TWO_POSTS,
        &[Publish(1)],
        ring("feed-restart", "a relay restarts, and refuses `missed`", 2, 0, RESTART),
    ),
    staying(
        Data { loses_deliveries: true, ..SUBSCRIBED },
        ring("split-catch-up", "a subscriber catches up on a post that no decider has", 4, 0, NONE),
    ),
    data(
        Data {
            posts: TWO_POSTS,
            fills_disk: true,
            reads: true,
            ..plain(&[Publish(0)], &[Publish(1)])
        },
        ring("full-reader", "a reader asks a holder that is full", 2, 0, NONE),
    ),
    Model {
        rings: &Ring::ALL,
        ..losing(
            Data { stores_at_once: true, ..SUBSCRIBED },
            ring(
                "start-gap",
                "a subscriber is down for a post, and catches up as it starts",
                2,
                0,
                RESTART,
            ),
        )
    },
];

const DEEP: &[Model] = &[
    deep(feeding(ring("lossy-feed", "feed, and the relay crashes", 2, 0, LOSSY_CRASH))),
    deep(ring("split-ring", "the hosts split in two, and heal", 4, 0, PARTITION)),
    deep(ring("three-joins", "three hosts join at once, and any host crashes", 2, 3, CRASH)),
    deep(ring("six-joins", "two hosts join four, and any host crashes", 4, 2, CRASH)),
    deep(ring("six-crashes", "one host joins five, and any two crash", 5, 1, crashes(2))),
    long(ring("long-joins", "six-joins with three successors", 4, 2, CRASH)),
    long(ring("long-crashes", "six-crashes with three successors", 5, 1, crashes(2))),
    long(ring("half-crash", "any three of six members crash", 6, 0, crashes(3))),
    deep(data(
        Data { prelude: &[], scripts: [&[Publish(0), Publish(1)], &[Page]], ..PAGING },
        ring(
            "paging-new",
            "a reader pages while each holder lacks another post",
            2,
            0,
            TWO_TIMEOUTS,
        ),
    )),
    deep(splitting(
        Change::Raise,
        ring("lossy-split", "a tag splits, and a request is lost", 3, 0, TIMEOUT),
    )),
    deep(publishing(ring("lossy-replicas", "replicas over a bad link", 3, 1, LOSSY_CRASH))),
    deep(publishing(ring("four-leave", "leave with a third member", 3, 1, LEAVE))),
    deep(publishing(ring("four-partition", "partition with a fourth member", 4, 0, PARTITION))),
    deep(everything(ring("lossy-everything", "everything over a bad link", 3, 0, LOSSY_CRASH))),
    deep(any_roster(ring(
        "lossy-roster",
        "false-timeout, while rosters name anyone",
        4,
        0,
        LOSSY_CRASH,
    ))),
    deep(stale(publishing(ring("four-rosters", "stale-rosters with a third member", 3, 1, CRASH)))),
    deep(stale(zoned(
        Zones::TwoOwners,
        ring("stale-zones", "zones with rosters that disagree", 3, 1, CRASH),
    ))),
    deep(stale(moving(
        0,
        ring("stale-move", "rosters list the ID that a host gives up", 3, 0, NONE),
    ))),
    deep(stale(lying(ring(
        "stale-liar",
        "lying-relay with rosters that disagree",
        3,
        0,
        LOSSY_CRASH,
    )))),
    deep(quiet(
        PUBLISH,
        ring("quiet-join", "a post is published while a host joins quiet ones", 2, 1, NONE),
    )),
];
