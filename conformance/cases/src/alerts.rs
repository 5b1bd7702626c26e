//! A position tells the other holders that its predecessor has changed.

use std::collections::BTreeSet;

use tagring_spec::placement::replica_keys;

use super::support::*;

/// So many that the stretches leave out a good part of the ring.
const PEERS: usize = 29;
const LAST: Who = P(PEERS);

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        let mut add = |name: &str, script: fn(&Rig) -> Check| {
            s.add(format!("alert/{ring}/{name}"), "REPAIR-8", move |t| {
                // The case says when the node gets a predecessor.
                t.no_notifies();
                script(t)
            });
        };
        add("after-joining", joins);
        add("for-a-closer-predecessor", |t| {
            joins(t)?;
            let newcomer = t.between(LAST, Node);
            t.list(newcomer);
            alerts_for(t, newcomer)
        });
        add("after-a-lost-predecessor", |t| {
            joins(t)?;
            t.gone(&[LAST]);
            t.within(3, "the predecessor", None, || Ok(t.view()?.predecessor)).citing("RING-14")?;
            alerts_for(t, P(PEERS - 1))
        });
        add("after-a-restart", |t| {
            joins(t)?;
            t.restart_as_member()?;
            alerts_for(t, LAST)
        });
        add("after-a-restart-on-an-emptied-disk", |t| {
            joins(t)?;
            t.lose_disk()?;
            t.joined()?;
            alerts_for(t, LAST)
        });
        add("everyone-on-a-small-ring", |t| {
            t.member(3)?;
            alerts_for(t, P(3))
        });
        add("back-to-the-fourth-zone", |t| {
            // The last six peers share a zone, so the way back is nine positions long.
            let zones: Vec<u8> = (0..=PEERS as u8).map(|n| n.min(PEERS as u8 - 5)).collect();
            t.lay_out_zones(FIXED, &zones);
            t.join(&[P(2)])?;
            alerts_for(t, LAST)
        });
        add("past-hosts-that-fail-to-take-it", |t| {
            t.on(&[], &[Op::Alert], "refuse", Act::Refuse(Code::NotFound));
            joins(t)
        });
        add("is-answered-whoever-sends-it", |t| {
            t.member(3)?;
            [P(2), Visitor].into_iter().try_for_each(|who| {
                t.ask::<wire::Alerted>(who, wire::Alert { ring: t.ring() }).map(drop)
            })
        });
    }
}

fn joins(t: &Rig) -> Check {
    t.member(PEERS)?;
    alerts_for(t, LAST)
}

/// Has the node's true predecessor notify it, and checks that it alerts all whom it must.
fn alerts_for(t: &Rig, predecessor: Who) -> Check {
    t.idle()?;
    t.forget();
    expect("the predecessor", Some(predecessor), t.notify(predecessor)?.predecessor)
        .citing("RING-13")?;
    let (ring, owed) = (t.ring(), owed(t));
    t.within(2, &format!("which of {owed:?} have no `alert`"), NOBODY, || {
        let told =
            t.asked(|request| matches!(request, Request::Alert(alert) if alert.ring == ring));
        Ok(owed.iter().copied().filter(|who| !told.contains(who)).collect())
    })
}

/// The positions on the way back, and the owners of the three other stretches.
fn owed(t: &Rig) -> Vec<Who> {
    let (ring, own) = (t.ring(), t.id(Node));
    t.with(|w| {
        let (all, grain) = (w.clockwise(ring, own), w.network.grain());
        let (mut owed, mut zones, mut last) = (BTreeSet::new(), BTreeSet::new(), own);
        for peer in all.iter().rev().filter(|peer| peer.id != own) {
            if zones.len() < w.network.copies.into() {
                zones.insert(grain.zone(peer.address));
                owed.insert(w.who(peer));
                last = peer.id;
            }
        }
        for (from, to) in replica_keys(last).into_iter().zip(replica_keys(own)).skip(1) {
            let inside = all.iter().filter(|peer| peer.id.within(from, to));
            owed.extend(inside.chain(w.clockwise(ring, to).first()).map(|peer| w.who(peer)));
        }
        owed.into_iter().filter(|&who| who != Node).collect()
    })
}
