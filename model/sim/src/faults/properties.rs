//! The properties that are out of the checker's reach: its clock stands still, its keys are all confirmed,
//! and its hosts are honest. Each is tried in a scene, on a small network of its own.

use tagring_machine::{Balance, Config, Step};
use tagring_spec::limits::MIN_DISK_LIMIT;
use tagring_spec::{Network as Constants, Parameters, Ring};

use super::abuse;
use super::scene::{Play, Scene, broken_rule};
use super::scenes::{clocks, forgeries, membership, padding, restores, room};
use crate::Dice;
use crate::network::{Links, Network};
use crate::population::{Population, Truth};

pub struct Property {
    pub requirement: &'static str,
    /// As much of the requirement as its scene tries.
    pub text: &'static str,
    /// The known-bad variant that fails it.
    pub variant: &'static str,
    play: Play,
    hosts: usize,
    /// Whether the rules for steps apply. They suppose honest peers, right clocks and fixed addresses.
    is_judged: bool,
}

pub const PROPERTIES: &[Property] = &[
    property(
        "SUB-9",
        "a delivered post from over 5 minutes before a subscription is `ok`, and makes no event",
        "old-deliveries",
        abuse::old_post,
    ),
    property(
        "REC-10",
        "an unknown post is in no event and on no page, and a known key outlives a restart",
        "credulous",
        forgeries::unknown_posts,
    ),
    property(
        "REC-11",
        "within 8 rounds holders drop a disowned post, and keep one whose origin does not answer",
        "no-recheck",
        forgeries::disowned_posts,
    ),
    property(
        "REC-12",
        "an unknown post is not acknowledged in place of one under another key, and gives way to a known one",
        "unmarked-unknown",
        forgeries::stand_in,
    ),
    property(
        "CLOCK-1",
        "a wrong round costs no record, event, split or subscription, also with a restart in it",
        "hasty-expiry",
        clocks::nothing_lost,
    ),
    property(
        "CLOCK-2",
        "8 rounds after a wrong round, its post, retraction and subscription have taken effect",
        "unmended-dates",
        clocks::calls_take_effect,
    ),
    property(
        "CLOCK-3",
        "a misdated copy counts as absent in an `offer` and a `store`",
        "misdated-wins",
        clocks::misdated_copy,
    ),
    property(
        "HIST-9",
        "a holder that pads with refused records is asked at most 16 times, and keeps no post off the page",
        "patient-reader",
        padding::refused_records,
    ),
    property(
        "HIST-10",
        "past a holder that floods, a reader comes to the last page, with at most 1,024 lone posts",
        "patient-reader",
        padding::flood,
    ),
    property(
        "HIST-11",
        "a page names the holder that it defers, with a cursor that reads what was left out",
        "silent-deferral",
        padding::trickle,
    ),
    property(
        "SPLIT-12",
        "of 100 planted splits, no host exchanges more than 16 in a round",
        "every-split",
        abuse::planted_splits,
    ),
    property("BAL-11", "a busy relay answers `ok` for a repeat", "one-budget", abuse::repeats),
    property(
        "BAL-12",
        "a relay that one origin has made busy takes another's post",
        "one-budget",
        abuse::busy_relays,
    ),
    property(
        "FAIR-6",
        "a holder says `full` for 128 rounds after a refusal, also after a restart, and not a day later",
        "silent-full",
        room::full_holder,
    ),
    property(
        "FAIR-7",
        "unknown posts get one origin's share between them, and use none of the origins that they name",
        "unmarked-unknown",
        room::unknown_flood,
    ),
    property(
        "FAIR-8",
        "a flooded subscriber stays within its limit, and takes another origin's posts and a retraction",
        "boundless-inbox",
        abuse::endless_posts,
    ),
    property(
        "API-12",
        "after a restore, `publish` and `retract` take effect, and sign again only what was superseded",
        "trusted-backup",
        restores::repeated_calls,
    )
    .judged(),
    property(
        "API-13",
        "a cursor from before a restore is refused, or skips no later event",
        "counted-events",
        restores::kept_cursor,
    )
    .judged(),
    property(
        "PUB-11",
        "on three hosts that grow to five, a post is relayed once and stored, and a later subscriber gets no event",
        "relayed-each-time",
        membership::young_network,
    )
    .judged()
    .on(3),
    property(
        "ID-5",
        "a member that restarts with another address rejoins, and is never counted as two copies",
        "pinned-address",
        membership::new_address,
    ),
];

const fn property(
    requirement: &'static str,
    text: &'static str,
    variant: &'static str,
    play: Play,
) -> Property {
    Property { requirement, text, variant, play, hosts: 5, is_judged: false }
}

impl Property {
    /// Acts its scene. The seed picks the rings, the length of a round and the delays.
    pub fn check(&self, seed: u64, step: Step) -> Result<(), String> {
        let mut dice = Dice::new(seed);
        let (round_ms, salt) = (dice.one_of([20_000, 60_000, 300_000]), dice.within(0..u64::MAX));
        let parameters = Parameters { round_ms, ..Parameters::default() };
        let population =
            Population { constants: Constants::local("sim"), parameters, rings: &Ring::ALL, salt };
        let mut network = Network::new(step, Links::sound(Some(round_ms..round_ms)), dice.fork());
        network.judged = self.is_judged;
        // One batch makes a relay busy or fills a disk, and none splits a tag on the storage ring.
        // Nor does a host want a second position, so a scene's holders stay.
        let balance = Some(Balance {
            relay: Some(2 << 20),
            storage: Some(32 << 20),
            disk_limit: Some(MIN_DISK_LIMIT),
            ..Balance::default()
        });
        for number in 0..self.hosts {
            let host = network.add(Config { balance, ..population.config(number, 1, &[0]) });
            network.start(host, dice.within(0..round_ms));
        }
        for ring in Ring::ALL {
            Truth::configured(&network, ring).impose(&mut network);
        }
        let mut scene = Scene::new(&mut network, &population);
        scene.subscribe(scene.subscriber);
        scene.run_rounds(1);

        let Self { requirement, text, .. } = self;
        if let Err(how) = (self.play)(&mut scene) {
            return Err(format!("{how}. That breaks the property: {text} ({requirement})"));
        }
        broken_rule(&network).map_or(Ok(()), Err)
    }

    const fn judged(self) -> Self {
        Self { is_judged: true, ..self }
    }

    const fn on(self, hosts: usize) -> Self {
        Self { hosts, ..self }
    }
}
