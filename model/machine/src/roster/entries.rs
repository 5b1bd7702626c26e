//! Signing, taking, passing on and expiring entries (ROSTER-1 to ROSTER-4).

use tagring_spec::confirm::Trust;
use tagring_spec::limits::{ENTRY_LIFETIME, MAX_BATCH};
use tagring_spec::message::{RosterPage, RosterRequest};
use tagring_spec::{Code, Domain, Problem, Ring, RosterEntry};

use crate::context::Context;
use crate::disk::Listed;
use crate::ring::Positions;

/// How many entries a roster takes: in all, from one zone, and under one registered domain.
const CAPS: [usize; 3] = [65_536, 4096, 64];

/// `trust` is the driver's finding on the request's entry.
pub(crate) fn on_roster(
    RosterRequest { since, entry }: RosterRequest,
    trust: &[Trust],
    cx: &mut Context,
) -> Result<RosterPage, Problem> {
    if !cx.config.roster {
        return Err(Code::NotFound.because("this node does not run the roster profile"));
    }
    if let Some(entry) = entry.filter(|entry| trust == [Trust::Confirmed] && is_wanted(entry, cx)) {
        cx.guesses.on_answer(&entry.url);
        put(*entry, cx);
    }
    let mut live = cx.disk.roster().since(since).filter(|listed| listed.entry.is_live(cx.now));
    let page: Vec<&Listed> = live.by_ref().take(MAX_BATCH).collect();
    Ok(RosterPage {
        entries: page.iter().map(|listed| RosterEntry::clone(&listed.entry)).collect(),
        next: page.last().map_or(since, |last| last.arrival + 1),
        more: live.next().is_some(),
    })
}

/// Whether the roster would take an entry that passes its check. Incumbents stay.
pub(super) fn is_wanted(entry: &RosterEntry, cx: &Context) -> bool {
    if !entry.is_live(cx.now) || entry.domain == cx.config.node.domain {
        return false;
    }
    let (roster, grain) = (cx.disk.roster(), cx.config.network.grain());
    let zone = grain.zone(entry.address);
    let counts = || roster.counts(zone, &entry.domain);
    match roster.get(&entry.domain) {
        Some(held) if !entry.replaces(held) && held.is_live(cx.now) => false,
        Some(held) => grain.zone(held.address) == zone || counts()[1] < CAPS[1],
        None => counts().iter().zip(CAPS).all(|(&count, cap)| count < cap),
    }
}

/// Signs an entry if the last is untrue or half way through its life. Returns whether it did.
pub(super) fn renew(positions: &Positions, cx: &mut Context) -> bool {
    // Each entry goes to every node, so a restart should not make one for each position that joins.
    let is_joining = |ring| {
        let mut own = positions.on(ring).peekable();
        let is_awaited = own.peek().is_none() && cx.config.position(ring, 0).is_some();
        cx.agenda.calm(ring) < 2 && (is_awaited || own.any(|position| !position.is_joined()))
    };
    let Some(own) = Ring::ALL.into_iter().flat_map(|ring| positions.joined(ring)).next() else {
        return false;
    };
    let (node, address, key) = (&cx.config.node, own.own().address, cx.config.secret.public());
    let indices = Ring::ALL.map(|ring| positions.joined(ring).map(|p| p.own().index).collect());
    let last = cx.disk.roster().get(&node.domain).filter(|last| !cx.is_misdated(last.version));
    let is_true = |last: &RosterEntry| {
        last.places(node, address)
            && last.key == key
            && [&last.relay, &last.storage] == indices.each_ref()
            && cx.now < last.version + ENTRY_LIFETIME / 2
    };
    if Ring::ALL.into_iter().any(is_joining) || last.is_some_and(|last| is_true(last)) {
        return false;
    }
    let version = cx.stamp().max(last.map_or(0, |last| last.version + 1));
    let (network, secret) = (&cx.config.network.name, &cx.config.secret);
    put(RosterEntry::sign(node.clone(), address, indices, version, network, secret), cx);
    true
}

/// Deletes only what has expired by the steady time too (CLOCK-1).
pub(crate) fn expire(cx: &mut Context) {
    let passed = cx.passed();
    let all = cx.disk.roster().since(0).map(|listed| &listed.entry);
    let expired = all.filter(|entry| entry.version + ENTRY_LIFETIME <= passed);
    for domain in expired.map(|entry| entry.domain.clone()).collect::<Vec<Domain>>() {
        cx.disk.set_entry(&domain, None);
    }
}

/// The arrival follows the steady time, so that one wrong reading does not put it out of reach.
fn put(entry: RosterEntry, cx: &mut Context) {
    let after_the_last = cx.disk.roster().since(0).next_back().map_or(0, |last| last.arrival + 1);
    let arrival = after_the_last.max(cx.now.min(cx.clock.steady(cx.disk)));
    let (domain, grain) = (entry.domain.clone(), cx.config.network.grain());
    cx.disk.set_entry(&domain, Some(Listed { entry: entry.into(), arrival, grain }));
}
