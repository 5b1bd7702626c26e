//! The node among reference nodes that are too small for a hot tag, and so split it and move.

use std::collections::BTreeSet;
use std::net::Ipv6Addr;

use tagring_spec::local::Kind;
use tagring_spec::placement::holders;
use tagring_spec::{Peer, Shard};

use super::support::*;
use tagring_runner::prerequisites::PREREQUISITES;

/// The node under test. It has no capacity, and only obeys.
const SUBJECT: Who = Who::Host(0);
/// The origins, which are also the subscribers and the readers.
const ENDS: [Who; 2] = [SUBJECT, Who::Host(1)];
const HOSTS: usize = 5;
const COPIES: u8 = 2;
/// Some rounds of posts pass this on both rings. With less, hosts would stay busy for long.
const SMALL: Capacity = Capacity { relay: 5_000_000, storage: 45_000, ..AMPLE };
/// How long posts are published, at most, before the case gives up on a split.
const MAX_ROUNDS: u64 = 40;
/// Enough for the longest back-off, and the turns of an attempt.
const PATIENCE: u64 = 64 + 6;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client, Profile::Relay, Profile::Storage]);
    let requirements = "SPLIT-7 SPLIT-2 SPLIT-6 SPLIT-8 SPLIT-10 SUB-7 HIST-5";
    s.add("mixed/tags-split-and-hosts-move", requirements, play).tick();
}

fn play(t: &Rig) -> Check {
    start(t)?;
    let first = positions(t)?;
    // The node decides one hot tag, and would gain a shard of the other.
    let hot = [0, 1].map(|shard| {
        t.tag_where(|tag| {
            Ring::ALL.into_iter().all(|ring| {
                let holds = |number| {
                    is_holder(t, &first, ring, Shard { tag: ring.key(tag), level: 1, number })
                };
                holds(shard) && !holds(1 - shard)
            })
        })
    });
    let names = hot.each_ref().map(Tag::as_str);
    ENDS.into_iter().try_for_each(|who| t.app_of(who).follow("subscribe", &names).map(drop))?;
    let mut published = BTreeSet::new();
    // Each round has posts of either origin, so that posts are on their way at every change.
    let lacking = || {
        for origin in ENDS.repeat(2) {
            let uri = t.uri(origin).to_string();
            t.app_of(origin).publish(&uri, &[names[0], names[1], t.tag().as_str()])?;
            published.insert(uri);
        }
        let mut lacking = unsplit(t, &hot);
        lacking.extend((positions(t)? == first).then(|| "a move".to_owned()));
        Ok(lacking)
    };
    t.within(MAX_ROUNDS, "what the reference nodes have yet to make", Vec::new(), lacking)?;
    // The first check falls into the last change, and the second comes after it.
    is_whole(t, &hot, &published)?;
    t.rounds(4)?;
    is_whole(t, &hot, &published)
}

fn start(t: &Rig) -> Check {
    PREREQUISITES.iter().try_for_each(|prerequisite| t.after(prerequisite))?;
    t.with(|w| {
        (w.network.copies, w.network.kappa, w.splitting) = (COPIES, 4, true);
        for n in 0..HOSTS {
            let address = Ipv6Addr::new(0x2001, 0xdb8, n as u16 + 1, 0, 0, 0, 0, 1);
            w.add(Who::Host(n), None, Some((address.into(), 0)));
        }
    });
    for n in 0..HOSTS {
        let (who, seeds) = (Who::Host(n), if n == 0 { &[][..] } else { &[SUBJECT] });
        let mut settings = t.settings(who, &Ring::ALL, seeds);
        if who != SUBJECT {
            t.note(format!("{who:?} is the reference node, with a small capacity"));
            settings.capacity = Some(SMALL);
        }
        t.launch(who, settings, if who == SUBJECT { &t.bench.subject } else { &t.bench.partner })?;
    }
    // The reference nodes have rosters, which lengthen this bound.
    t.within(512, "the positions whose neighbours are not the true ones", 0, || astray(t))
        .citing("RING-15")
}

/// Every host's joined positions.
fn positions(t: &Rig) -> Check<Vec<(Ring, Peer)>> {
    let mut all = Vec::new();
    for who in t.running() {
        let (node, address) = t.with(|w| (w.parties[&who].node.clone(), w.peer(who).address));
        let peer = |index| t.with(|w| Peer::derive(&node, address, index, &w.network)).ok();
        let joined = t.app_of(who).status()?.positions.into_iter().filter(|at| at.joined);
        all.extend(joined.filter_map(|at| Some((at.ring, peer(at.index)?))));
    }
    Ok(all)
}

/// How many hosts lack a ring, and how many positions lack their true predecessor or successor.
fn astray(t: &Rig) -> Check<usize> {
    let (all, mut count) = (positions(t)?, 0);
    for who in t.running() {
        let own = t.app_of(who).status()?.positions;
        count += Ring::ALL.iter().filter(|&&ring| !own.iter().any(|at| at.ring == ring)).count();
        for at in own {
            let others = all.iter().filter(|(ring, peer)| *ring == at.ring && peer.id != at.id);
            let mut others: Vec<&Peer> = others.map(|(_, peer)| peer).collect();
            others.sort_by_key(|peer| at.id.distance_to(peer.id));
            let neighbours = (at.predecessor.as_ref(), at.successors.first());
            count += usize::from(
                !at.joined || neighbours != (others.last().copied(), others.first().copied()),
            );
        }
    }
    Ok(count)
}

fn is_holder(t: &Rig, positions: &[(Ring, Peer)], ring: Ring, shard: Shard) -> bool {
    let on_ring = positions.iter().filter(|(other, _)| *other == ring);
    let peers: Vec<Peer> = on_ring.map(|(_, peer)| peer.clone()).collect();
    let grain = t.with(|w| w.network.grain());
    holders(shard.key(), &peers, &[], COPIES, grain).contains(&t.peer(SUBJECT))
}

/// Each split that no host has yet told another of: one for each tag and ring.
fn unsplit(t: &Rig, hot: &[Tag]) -> Vec<String> {
    let told = t.seen(|seen| match &seen.request {
        Request::Split(share) => share.split.filter(|split| split.level > 0).map(|_| share.key),
        _ => None,
    });
    let pairs = hot.iter().flat_map(|tag| Ring::ALL.map(|ring| (ring, tag)));
    let whole = pairs.filter(|(ring, tag)| !told.contains(&ring.key(tag)));
    whole.map(|(ring, tag)| format!("a split of {tag} on {ring}")).collect()
}

/// Checks that both ends have each post once under each tag, in their events and in history.
fn is_whole(t: &Rig, hot: &[Tag], published: &BTreeSet<String>) -> Check {
    let not_once = |uris: Vec<String>| -> Vec<&String> {
        published
            .iter()
            .filter(|uri| uris.iter().filter(|other| other == uri).count() != 1)
            .collect()
    };
    for who in ENDS {
        let waiting = || Ok(t.app_of(who).status()?.outbox);
        t.within(PATIENCE, &format!("the records in {who:?}'s outbox"), 0, waiting)
            .citing("PUB-5")?;
    }
    for (who, tag) in ENDS.into_iter().flat_map(|who| hot.iter().map(move |tag| (who, tag))) {
        let what = format!("the posts that are not once in {who:?}'s history of {tag}");
        t.within(68, &what, Vec::new(), || {
            let posts = t.app_of(who).history(tag, &[])?.into_iter().flat_map(|page| page.posts);
            Ok(not_once(posts.map(|post| post.uri.to_string()).collect()))
        })
        .citing("HIST-5")?;
        let what = format!("the posts of which {who:?} has not one event under {tag}");
        // A post that reaches a new relay before the subscriptions is no gap.
        t.within(138, &what, Vec::new(), || {
            let events = t
                .app_of(who)
                .events()?
                .into_iter()
                .filter(|e| e.event == Kind::Post && e.tag == *tag);
            Ok(not_once(events.filter_map(|e| e.uri).map(|uri| uri.to_string()).collect()))
        })
        .citing("SUB-7")?;
    }
    Ok(())
}
