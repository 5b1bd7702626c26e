//! Guessing holders from the roster (ROSTER-8).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::placement::replica_keys;
use tagring_spec::{Id, Peer, Ring};

use crate::context::Context;
use crate::job::Job;
use crate::owners::Holders;

/// Asks for the holders of these `key(0)`s. The answer is a guess if the roster has enough hosts.
pub(crate) fn guess_holders(job: &Job, ring: Ring, keys: BTreeSet<Id>, cx: &mut Context) {
    let all = keys.iter().flat_map(|&key| replica_keys(key).into_iter().take(cx.copies()));
    match all.map(|key| Some((key, walk(ring, key, cx)?))).collect::<Option<BTreeMap<_, _>>>() {
        Some(walks) if !walks.is_empty() => {
            cx.owners.answer(job, Holders::guessed(walks, &cx.config.network));
        }
        _ => cx.owners.find_holders(job, ring, keys.into_iter()),
    }
}

/// The first position of each host from a key on, as far as any walk can go.
fn walk(ring: Ring, key: Id, cx: &Context) -> Option<Vec<Peer>> {
    let (grain, mut peers) = (cx.config.network.grain(), Vec::new());
    let (mut nets, mut zones) = (BTreeSet::new(), BTreeSet::new());
    for peer in cx.listing().from(ring, key) {
        let is_needed = zones.insert(grain.zone(peer.address)) || nets.len() < cx.copies();
        if is_needed && nets.insert(grain.net(peer.address)) {
            peers.push(peer);
        }
        if zones.len() == cx.copies() {
            break;
        }
    }
    if peers.len() < cx.copies() {
        return None;
    }
    let unlisted = cx.guesses.unlisted_from(ring, key);
    peers.extend(unlisted.filter(|peer| !cx.listing().is_in_crowd(ring, peer)).cloned());
    peers.sort_by_key(|peer| key.distance_to(peer.id));
    Some(peers)
}
