//! A network that starts too small, and a member that changes its address.

use std::net::{IpAddr, Ipv6Addr};

use tagring_machine::Config;
use tagring_spec::Peer;
use tagring_spec::limits::{CLOCK_SKEW, MAX_BACKOFF_ROUNDS};
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::Request;

use crate::faults::audit::audit;
use crate::faults::ledger::Ledger;
use crate::faults::scene::{Scene, ensure};

/// Starts with one host fewer than `copies`.
pub(crate) fn young_network(scene: &mut Scene) -> Result<(), String> {
    let (mut ledger, hosts) = (Ledger::default(), scene.network.up().len());
    scene.network.log = Some(Vec::new());
    let call = scene.publication(0);
    ledger.call(scene.network, scene.origin, call);
    ledger.run_for(scene.network, CLOCK_SKEW + 2 * scene.round());
    let Some(Ok(Answer::Status(status))) = scene.network.ask(scene.origin, Call::Status) else {
        return Err("a node gives no status".to_owned());
    };
    ensure(status.copies == Some(hosts as u8), "`status` does not say how many copies a post has")?;

    // The post is still in the outbox, so its next attempt finds this subscription.
    scene.subscriber = scene.network.up()[2];
    scene.subscribe(scene.subscriber);
    for _ in 0..2 {
        let config = scene.population.config(scene.network.hosts.len(), 1, &[scene.origin]);
        let host = scene.network.add(config);
        scene.network.start(host, 0);
    }
    settle(scene, &mut ledger)?;
    let log = scene.network.log.take().unwrap_or_default();
    let relayed = log.iter().filter(|(_, request)| matches!(request, Request::Publish(_))).count();
    if relayed != 1 {
        return Err(format!("on a young network, a post is relayed {relayed} times"));
    }
    ensure(scene.events().is_empty(), "a later subscriber gets an event of an old post")
}

/// First within its net, where it keeps its IDs, and then to another.
pub(crate) fn new_address(scene: &mut Scene) -> Result<(), String> {
    let (mut ledger, host) = (Ledger::default(), scene.subscriber);
    let address = |config: &Config| config.positions[0].1.address;
    let IpAddr::V6(first) = address(scene.config(host)) else { return Err("no net".to_owned()) };
    let nearby = Ipv6Addr::from_bits(first.to_bits() + 1).into();
    let publish = |scene: &mut Scene, ledger: &mut Ledger, number| {
        let call = scene.publication(number);
        ledger.call(scene.network, scene.origin, call);
    };
    publish(scene, &mut ledger, 0);
    settle(scene, &mut ledger)?;
    for (number, address) in [(10, nearby), (20, address(&scene.absent(0)))] {
        let mut config = scene.config(host).clone();
        for (_, own) in &mut config.positions {
            *own = Peer::derive(&config.node, address, own.index, &config.network)
                .expect("a documentation address");
        }
        scene.network.reconfigure(host, config);
        scene.network.start(host, 0);
        // Meanwhile lists have the host under both addresses.
        for round in 0..4 {
            publish(scene, &mut ledger, number + round);
            ledger.run_for(scene.network, scene.round());
        }
        settle(scene, &mut ledger)
            .map_err(|why| format!("host {host} is at {address}, and {why}"))?;
    }
    Ok(())
}

/// Runs until the network has converged, as after the faults of a run.
fn settle(scene: &mut Scene, ledger: &mut Ledger) -> Result<(), String> {
    let mut verdict = Ok(());
    // Room for the longest back-off, and then for repair and catching up.
    for _ in 0..4 * MAX_BACKOFF_ROUNDS {
        ledger.run_for(scene.network, scene.round());
        verdict = audit(scene.network, ledger);
        if verdict.is_ok() {
            break;
        }
    }
    ledger.breach.take().map_or(verdict, Err)
}
