//! Whether the node is on each ring, and whether the ring has hosts enough.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use tagring_spec::local::Status;
use tagring_spec::message::{Neighbourhood, Neighbours};
use tagring_spec::{Domain, Net, Peer, Ring};

use super::Finding;
use super::Verdict::{Fail, Pass, Warn};
use super::network::{Heard, Outside};

/// How many positions are asked for their neighbours, in the search for more nets.
const MAX_ASKED: usize = 64;
const PATIENCE: &str = "that takes up to 3 rounds if the rest is well";

pub(super) fn membership(status: &Status, ring: Ring, heard: &Heard) -> Finding {
    let joined: Vec<_> = status.positions.iter().filter(|p| p.ring == ring && p.joined).collect();
    let is_other = |peer: &&Peer| peer.url != status.url;
    let seed = heard.joined.iter().find(|(on, _)| *on == ring).map(|(_, peer)| peer);
    let successor = joined.iter().flat_map(|position| &position.successors).find(is_other);
    let predecessor = joined.iter().flat_map(|position| &position.predecessor).find(is_other);
    let (verdict, detail) = if joined.is_empty() && seed.is_none() && heard.unjoined.contains(&ring)
    {
        (
            Fail,
            format!(
                "it has not joined the {ring} ring, and nor has any seed that answers. Only a node with no \
             seeds founds a ring, so if new nodes list each other, empty `seeds` on one and restart it"
            ),
        )
    } else if joined.is_empty() {
        (Fail, format!("it has not joined the {ring} ring; {PATIENCE}"))
    } else if successor.is_some() && predecessor.is_some() {
        (Pass, format!("it has joined the {ring} ring"))
    } else if successor.is_some() {
        (Fail, format!("no node on the {ring} ring has taken it as its successor; {PATIENCE}"))
    } else if let Some(member) = predecessor.or(seed) {
        // A former member stands alone when nobody takes it back (RING-17), and counts as joined.
        (
            Fail,
            format!(
                "it stands alone, apart from the {ring} ring that {} is on. Joining it takes up to 3 rounds; \
             after that, look for refusals in the node's log",
                member.domain
            ),
        )
    } else {
        (Warn, format!("it is alone on the {ring} ring"))
    };
    verdict.of("node", detail)
}

/// Nothing, if no position on the ring is known.
pub(super) async fn hosts(
    outside: &Outside<'_>,
    status: &Status,
    ring: Ring,
    heard: &Heard,
) -> Option<Finding> {
    let settings = &outside.setup.settings;
    let (network, copies) = (&settings.network, usize::from(settings.network.copies));
    let mut nets: BTreeMap<Net, BTreeSet<Domain>> = BTreeMap::new();
    let mut met: Vec<Peer> =
        heard.joined.iter().filter(|(on, _)| *on == ring).map(|(_, peer)| peer.clone()).collect();
    for position in status.positions.iter().filter(|p| p.ring == ring && p.joined) {
        met.extend(position.successors.iter().chain(&position.predecessor).cloned());
        if let Some(address) = settings.address {
            nets.entry(network.net(address)).or_default().insert(status.domain.clone());
        }
    }
    // A successor list shows one node of a slot, so those that share a net take a walk to find.
    let mut asked = BTreeSet::new();
    while !met.is_empty() {
        met.retain(|peer| peer.url != status.url && peer.validate(network).is_ok());
        for peer in &met {
            nets.entry(network.net(peer.address)).or_default().insert(peer.domain.clone());
        }
        if nets.len() >= copies {
            break;
        }
        met.retain(|peer| asked.len() < MAX_ASKED && asked.insert(peer.id));
        let ask = async |peer: &Peer| {
            outside
                .ask::<Neighbourhood>(&peer.endpoint(), Neighbours { ring, to: peer.id }.into())
                .await
        };
        let views = join_all(met.iter().map(ask)).await.into_iter().flatten().flatten();
        met = views.flat_map(|view| view.successors.into_iter().chain(view.predecessor)).collect();
    }
    let count =
        format!("the {ring} ring has {} of the {copies} hosts that `copies` asks for", nets.len());
    if nets.is_empty() {
        None
    } else if nets.len() >= copies {
        Some(Pass.of("hosts", format!("the {ring} ring has hosts enough for {copies} copies")))
    } else if let Some(sharing) = nets.values().find(|domains| domains.len() > 1) {
        let names: Vec<_> = sharing.iter().take(8).map(Domain::as_str).collect();
        Some(Fail.of("hosts", format!(
            "{count}, because nodes in one net count as one host: {}. Give each an address in an \
             IPv6 /{} or an IPv4 /24 of its own", names.join(", "), network.prefix_bits)))
    } else {
        Some(Warn.of("hosts", format!("{count}; records have fewer copies until more join")))
    }
}
