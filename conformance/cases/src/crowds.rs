//! A zone that joins with many nets and no entries is passed over, and only one at a time.

use super::liars::just_past;
use super::lookups::owns;
use super::partners::listing;
use super::support::*;

/// Their entries come from enough zones for a broad roster.
const PEERS: usize = 9;
/// How many hosts make a crowd.
const RUN: usize = 8;
/// Two zones that no peer has, unless a case says so.
const CROWD: u8 = 1;
const OTHER: u8 = 20;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Roster]);
    s.add("roster/crowd/before-many-listed-positions", "ROSTER-14", |t| {
        client(t, None)?;
        before_each(t, None)
    })
    .should();
    s.add("roster/crowd/is-not-hidden-by-its-own-member", "ROSTER-14", |t| {
        client(t, Some(5))?;
        before_each(t, Some(5))
    })
    .should();
    s.add("roster/crowd/in-one-lookup", "ROSTER-14", |t| {
        client(t, None)?;
        meets(t, 5, CROWD)?;
        owns(t, past(t, 5), P(6))
    })
    .should();
    s.add("roster/crowd/is-not-seven-hosts", "LOOK-7 ROSTER-14", |t| {
        client(t, None)?;
        let first = hosts(t, 5, CROWD, RUN - 1);
        (0..2).try_for_each(|_| owns(t, past(t, 5), first))
    });
    s.add("roster/crowd/is-never-two-zones", "ROSTER-14", |t| {
        client(t, None)?;
        // One host is no run, so asking for these changes no finding.
        let lone = [hosts(t, 7, CROWD, 1), hosts(t, 8, OTHER, 1)];
        meets(t, 2, CROWD)?;
        meets(t, 5, OTHER)?;
        let found = [t.app().owner(past(t, 7))?, t.app().owner(past(t, 8))?];
        let what = format!("that at most one of the owners {lone:?} is passed over");
        ensure(found[0] == lone[0] || found[1] == lone[1], &what, found)
    });
    s.add("roster/crowd/is-forgotten-after-a-day", "LOOK-7 ROSTER-14", |t| {
        client(t, None)?;
        let lone = hosts(t, 7, CROWD, 1);
        meets(t, 5, CROWD)?;
        t.jump_to(t.now() + DAY + HOUR)?;
        t.round()?;
        owns(t, past(t, 7), lone)
    })
    .tick();
    for ring in Ring::ALL {
        s.needs(&[Profile::Roster, ring.into()]);
        s.add(format!("roster/crowd/{ring}/counts-itself-an-owner"), "ROSTER-14", move |t| {
            lay_out(t, None);
            listing(t, PEERS, |t| t.join(&[P(2)]))?;
            let lone = hosts(t, PEERS, CROWD, 1);
            t.notify(lone)?;
            meets(t, 5, CROWD)?;
            t.round()?;
            let record = [t.record(&t.tag_where(|tag| owners(t, ring, tag)[0] == lone), t.now())];
            expect("the result of `store`", vec![Taken], t.store(&record)?)
        })
        .should();
    }
}

/// Each peer has a zone of its own. That of `insider` is the crowd's.
fn lay_out(t: &Rig, insider: Option<usize>) {
    let zone = |n| if Some(n) == insider { CROWD } else { 2 + n as u8 };
    t.lay_out_zones(FIXED, &(0..=PEERS).map(zone).collect::<Vec<_>>());
}

fn client(t: &Rig, insider: Option<usize>) -> Check {
    lay_out(t, insider);
    listing(t, PEERS, |t| t.start(&[], &[P(1)]))
}

/// The first key past a peer.
fn past(t: &Rig, n: usize) -> Id {
    t.id(P(n)) + Id::ONE
}

/// Lists hosts of a zone, without entries, just past a peer. Gives the first.
fn hosts(t: &Rig, n: usize, zone: u8, count: usize) -> Who {
    let all: Vec<Who> = (0..count).map(|_| just_past(t, P(n), zone)).collect();
    all.iter().for_each(|&who| t.list(who));
    all[0]
}

/// Has one lookup meet a run of a zone's hosts, between a peer and the next.
fn meets(t: &Rig, n: usize, zone: u8) -> Check {
    hosts(t, n, zone, RUN + 1);
    t.app().lookup(past(t, n)).map(drop)
}

/// Puts one host of the crowd before each peer, and has a lookup be told of each. Between any two,
/// `insider` names its listed predecessor.
fn before_each(t: &Rig, insider: Option<usize>) -> Check {
    let arcs: Vec<usize> = (1..=PEERS).filter(|n| Some(n + 1) != insider).collect();
    arcs.iter().for_each(|&n| _ = hosts(t, n, CROWD, 1));
    for &n in &arcs {
        t.app().lookup(past(t, n))?;
        if let Some(insider) = insider {
            t.app().lookup(t.id(P(insider)))?;
        }
    }
    owns(t, past(t, 2), P(3))
}
