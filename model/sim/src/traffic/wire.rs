//! A small run that real nodes can repeat, so that the meter can be held against the wire.

use serde::Serialize;
use tagring_machine::{Balance, Config, PRODUCTION};
use tagring_spec::{Millis, Network as Constants, Parameters, Ring};

use super::workload::tag;
use super::{publish, subscribe};
use crate::Dice;
use crate::meter::Meter;
use crate::network::{Links, Network};
use crate::population::Population;

const MINUTE: Millis = 60_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Wire {
    pub bytes: u64,
    pub connections: u64,
}

/// Hosts with the default settings do this. The count is of minutes 6 to 21, which hold three rounds.
///
/// 1. Host `n` starts at second `n`, with host 0 as its seed.
/// 2. At minute 2, it subscribes to the tag `wire{n}`.
/// 3. From minute 6, post `k` of 90 comes every 10 s. It is from host `k`, under the tag of host `5 * k + 1`.
///
/// Numbers of hosts are modulo `hosts`.
pub fn run(hosts: usize, seed: u64) -> Wire {
    let (mut dice, parameters) = (Dice::new(seed), Parameters::default());
    let (constants, salt) = (Constants::local("sim"), dice.within(0..u64::MAX));
    let population = Population { constants, parameters, rings: &Ring::ALL, salt };
    let links =
        Links { delay: 1..3, ..Links::sound(Some(parameters.round_ms..parameters.round_ms)) };
    let network = &mut Network::new(PRODUCTION, links, dice.fork());
    for host in 0..hosts {
        let config = population.config(host, 1, &[0]);
        network.add(Config { balance: Some(Balance::default()), roster: true, ..config });
        network.start(host, 1000 * host as Millis);
    }
    // The meter has to know which documents have been read, and which connections are open.
    network.meter = Some(Meter::default());
    network.run_for(2 * MINUTE);
    (0..hosts).for_each(|host| subscribe(network, host, [tag("wire", host)]));
    network.run_for(4 * MINUTE);
    let count = |network: &Network| {
        network
            .meter
            .as_ref()
            .map_or((0, 0), |meter| (meter.total.values().sum(), meter.connections))
    };
    let before = count(network);
    for post in 0..90 {
        publish(network, post % hosts, &tag("wire", (5 * post + 1) % hosts));
        network.run_for(MINUTE / 6);
    }
    let (bytes, connections) = count(network);
    Wire { bytes: bytes - before.0, connections: connections - before.1 }
}
