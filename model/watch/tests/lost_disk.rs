//! A record that goes with its disk is no drop, but only if the watch is told.

use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{Config, Disk, Input, Machine, PRODUCTION, Timer};
use tagring_spec::{Millis, Network, NodeRef, Parameters, Record, Ring, SecretKey, Statement};
use tagring_watch::{Judge, Rule, Watch};

const NOW: Millis = 1_800_000_000_000;

/// The rules that the first step breaks, after the disk has been swapped for an empty one.
fn broken(is_told: bool) -> Vec<Rule> {
    let node = NodeRef {
        domain: "a.example".parse().unwrap(),
        url: "http://127.0.0.1:1/a".parse().unwrap(),
    };
    let secret = SecretKey::from_seed([0; 32]);
    let post = Statement::Post { uri: "https://a.example/1".parse().unwrap() };
    let record = Record::sign(post, "cats".parse().unwrap(), NOW, node.clone(), "test", &secret);
    let config = Config {
        node,
        secret,
        network: Network::local("test"),
        parameters: Parameters::default(),
        positions: Vec::new(),
        seeds: Vec::new(),
        balance: None,
        blocks: Default::default(),
    };
    let (mut machine, mut disk) = (Machine::new(config.into()), MemoryDisk::default());
    disk.put(Shelf::Held(Ring::Storage), record, 1);
    let mut watch = Watch::new(&machine, &disk);

    let mut disk = MemoryDisk::default();
    if is_told {
        watch.lose_disk(&disk);
    }
    let (judge, round) = (&mut Judge::default(), Input::Timer(Timer::Round));
    let (_, breaches) = watch.step(judge, PRODUCTION, &mut machine, round, NOW, &mut disk);
    breaches.into_iter().map(|breach| breach.rule).collect()
}

#[test]
fn a_lost_disk_is_no_drop() {
    assert_eq!(broken(false), [Rule::Dropping, Rule::HandOverProof]);
    assert_eq!(broken(true), []);
}
