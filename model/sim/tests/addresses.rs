//! A claimed address counts only if the host is there.

use std::net::IpAddr;

use tagring_machine::{Config, Input, PRODUCTION, Position, Timer};
use tagring_sim::Dice;
use tagring_sim::network::{Links, Network};
use tagring_sim::population::Population;
use tagring_spec::{Network as Constants, NetworkKind, NodeRef, Parameters, Peer, Ring};

const KINDS: [NetworkKind; 2] = [NetworkKind::Local, NetworkKind::Public];
const ROUND: u64 = 30_000;

/// A host with one position on each ring, whose seed is host 0.
fn config(kind: NetworkKind, number: usize) -> Config {
    let constants = Constants { kind, ..Constants::local("sim") };
    let (parameters, rings) = (Parameters::default(), &Ring::ALL);
    let mut config = Population { constants, parameters, rings, salt: 0 }.config(number, 1, &[0]);
    if kind == NetworkKind::Public {
        let url = format!("https://{}", config.node.domain).parse().unwrap();
        config.node = NodeRef { url, ..config.node };
        config.seeds = vec!["https://h0.example".parse().unwrap()];
        let own = at(&config, config.positions[0].1.address);
        config.positions = Ring::ALL.map(|ring| (ring, own.clone())).into();
    }
    config
}

fn at(config: &Config, address: IpAddr) -> Peer {
    Peer::derive(&config.node, address, 0, &config.network).unwrap()
}

/// A valid peer with the host's name, in a net where it is not.
fn elsewhere(config: &Config) -> Peer {
    at(config, "2001:db8:bad::1".parse().unwrap())
}

fn start(configs: impl IntoIterator<Item = Config>, links: Links) -> Network {
    let mut network = Network::new(PRODUCTION, links, Dice::new(1));
    network.strict = true;
    for config in configs {
        let host = network.add(config);
        network.start(host, 0);
    }
    network
}

fn position(network: &Network, host: usize, ring: Ring) -> &Position {
    network.hosts[host].machine.as_ref().unwrap().positions(ring).next().unwrap()
}

/// Gives each host its list, has host 0 stabilise once, and returns its list then.
fn stabilised(configs: &[Config], lists: &[Vec<Peer>]) -> Vec<Peer> {
    let mut network = start(configs.iter().cloned(), Links::sound(None));
    for (host, list) in network.hosts.iter_mut().zip(lists) {
        host.machine.as_mut().unwrap().place(Ring::Storage, 0, None, list.clone());
    }
    network.input(0, Input::Timer(Timer::Stabilise(Ring::Storage)));
    network.run_for(ROUND);
    position(&network, 0, Ring::Storage).successors().to_vec()
}

#[test]
fn a_notifier_with_a_false_address_is_refused() {
    for kind in KINDS {
        // It tells the truth on the relay ring, and lies on the storage ring.
        let mut liar = config(kind, 1);
        liar.positions[1].1 = elsewhere(&liar);
        let mut network = start([config(kind, 0), liar], Links::sound(Some(ROUND..ROUND)));
        for _ in 0..100 {
            network.run_for(ROUND / 10);
            assert_eq!(position(&network, 0, Ring::Storage).predecessor(), None);
        }
        assert_eq!(Ring::ALL.map(|ring| position(&network, 1, ring).is_joined()), [true, false]);
    }
}

#[test]
fn a_request_to_a_false_address_fails() {
    for kind in KINDS {
        // Each time the second host has the position that is asked, so only the address can make the request fail.
        let mut configs = [config(kind, 0), config(kind, 1)];
        let (honest, false_one) = (configs[1].positions[1].1.clone(), elsewhere(&configs[1]));
        assert_eq!(stabilised(&configs, &[vec![honest.clone()], vec![]]), [honest]);

        configs[1].positions[1].1 = false_one.clone();
        assert_eq!(stabilised(&configs, &[vec![false_one], vec![]]), []);
    }
}

#[test]
fn a_public_node_adopts_no_successor_with_a_false_address() {
    let listed = |kind| {
        let configs = [0, 1, 2].map(|number| config(kind, number));
        let own = configs[0].positions[1].1.id;
        let first = configs[1].positions[1].1.clone();
        let nets = (100..).map(|net| [0x2001, 0xdb8, net, 0, 0, 0, 0, 1].into());
        let false_one =
            nets.map(|net| at(&configs[2], net)).find(|peer| peer.id.between(first.id, own));
        stabilised(&configs, &[vec![first], vec![false_one.unwrap()]]).len()
    };
    assert_eq!(KINDS.map(listed), [2, 1]);
}
