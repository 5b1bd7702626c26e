//! Any sequence of calls, joins and restarts leaves the machines in agreement, and every message
//! that they send on the way is valid.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tagring_machine::PRODUCTION;
use tagring_sim::Dice;
use tagring_sim::faults::{Ledger, audit};
use tagring_sim::network::{Links, Network};
use tagring_sim::population::{Population, Truth};
use tagring_spec::local::{Call, PublishCall, RetractCall, TagsCall};
use tagring_spec::{Parameters, Ring};

const ROUND: u64 = 30_000;

#[derive(Clone, Debug)]
enum Operation {
    Publish { post: u8, tag: u8 },
    Retract { post: u8 },
    Subscribe { tag: u8 },
    Unsubscribe { tag: u8 },
    Join { positions: u8 },
    Restart,
    Wait { ms: u64 },
}

fn operation() -> impl Strategy<Value = Operation> {
    prop_oneof![
        4 => (0..3u8, 0..3u8).prop_map(|(post, tag)| Operation::Publish { post, tag }),
        2 => (0..3u8).prop_map(|post| Operation::Retract { post }),
        2 => (0..3u8).prop_map(|tag| Operation::Subscribe { tag }),
        1 => (0..3u8).prop_map(|tag| Operation::Unsubscribe { tag }),
        1 => (1..4u8).prop_map(|positions| Operation::Join { positions }),
        2 => Just(Operation::Restart),
        4 => prop_oneof![0..400u64, 0..2 * ROUND].prop_map(|ms| Operation::Wait { ms }),
    ]
}

struct Rig {
    network: Network,
    ledger: Ledger,
    population: Population,
}

impl Rig {
    /// Four hosts that have yet to find each other.
    fn new(seed: u64) -> Self {
        let constants = tagring_spec::Network::local("test");
        let population = Population {
            constants,
            parameters: Parameters::default(),
            rings: &Ring::ALL,
            salt: seed,
        };
        let mut network =
            Network::new(PRODUCTION, Links::sound(Some(ROUND..ROUND)), Dice::new(seed));
        (network.strict, network.judged) = (true, true);
        let mut rig = Self { network, ledger: Ledger::default(), population };
        (0..4).for_each(|_| rig.perform(0, &Operation::Join { positions: 1 }));
        rig
    }

    fn perform(&mut self, host: usize, operation: &Operation) {
        let Self { network, ledger, population } = self;
        let host = host.checked_rem(network.hosts.len()).unwrap_or(0);
        let (uri, tags) =
            (|post| format!("https://h{host}.example/{post}"), |tag| vec![format!("tag{tag}")]);
        match *operation {
            Operation::Publish { post, tag } => ledger.call(
                network,
                host,
                Call::Publish(PublishCall { uri: uri(post), tags: tags(tag) }),
            ),
            Operation::Retract { post } => ledger.call(
                network,
                host,
                Call::Retract(RetractCall { uri: uri(post), tags: None }),
            ),
            Operation::Subscribe { tag } => {
                ledger.call(network, host, Call::Subscribe(TagsCall::of(tags(tag))))
            }
            Operation::Unsubscribe { tag } => {
                ledger.call(network, host, Call::Unsubscribe(TagsCall::of(tags(tag))))
            }
            Operation::Join { positions } => {
                let joiner = network.add(population.config(network.hosts.len(), positions, &[0]));
                network.start(joiner, 0);
            }
            Operation::Restart => network.start(host, 0),
            Operation::Wait { ms } => ledger.run_for(network, ms),
        }
    }

    fn settle(&mut self) -> Result<(), String> {
        for _ in 0..80 {
            self.ledger.run_for(&mut self.network, ROUND);
            if audit(&mut self.network, &self.ledger).is_ok() {
                break;
            }
        }
        assert_eq!(self.network.breach, None);
        self.ledger.breach.take().map_or(Ok(()), Err).and(audit(&mut self.network, &self.ledger))
    }
}

proptest! {
    #![proptest_config(Config { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn any_sequence_settles(seed: u64, steps in prop::collection::vec((0..8usize, operation()), 1..40)) {
        let mut rig = Rig::new(seed);
        steps.iter().for_each(|(host, operation)| rig.perform(*host, operation));
        prop_assert_eq!(rig.settle(), Ok(()));
    }
}

/// Records and entries sent in three rounds, after one holder of a tag's `posts` has lost `missing` of them.
fn cost_of_repair(posts: u32, missing: usize) -> u64 {
    use tagring_machine::Disk;
    let shelf = tagring_machine::disk::Shelf::Held(Ring::Storage);
    let mut rig = Rig::new(1);
    rig.settle().unwrap();
    rig.network.judged = false;
    for post in 0..posts {
        let uri = format!("https://h0.example/{post}");
        rig.network.call(0, Call::Publish(PublishCall { uri, tags: vec!["big".to_owned()] }));
    }
    rig.network.run_for(3 * ROUND);
    assert!(Truth::of(&rig.network, Ring::Storage, |_| true).misplaced(&rig.network).is_none());
    let disk = &mut rig.network.hosts[1].disk;
    let lost: Vec<_> =
        disk.records(shelf).step_by(7).take(missing).map(|record| record.id()).collect();
    lost.into_iter().for_each(|id| disk.remove(shelf, id));

    let before = rig.network.tally.records;
    rig.network.run_for(3 * ROUND);
    assert_eq!(rig.network.hosts[1].disk.count(Ring::Storage), u64::from(posts));
    rig.network.tally.records - before
}

#[test]
fn the_traffic_of_repair_grows_with_the_difference_and_not_with_what_is_stored() {
    assert_eq!(cost_of_repair(2_000, 0), 0);
    assert!((1..=3 * 65).contains(&cost_of_repair(2_000, 1)));
    assert!(cost_of_repair(2_000, 280) > 1_000);
}
