//! Holders come from different zones, whoever chooses them.

use tagring_spec::placement::holders;
use tagring_spec::{Grain, NodeDocument};

use super::catching_up::catches_up;
use super::leases::relays_get;
use super::outbox::{having, is_stored, publish, relays_swallow};
use super::placement::acts_as;
use super::relay::relayed;
use super::support::*;
use tagring_runner::rig::answer;
use tagring_runner::world::ZONE_BITS;

/// A name, and the zones of the node and of each peer.
type Layout = (&'static str, &'static [u8]);

/// Zone 1 has a position in each quarter of the ring.
const TAKEN: Layout = ("past-a-taken-zone", &[2, 1, 3, 4, 1, 5, 6, 1, 7, 8, 1, 9]);
const FEW: Layout = ("with-fewer-zones-than-copies", &[1, 1, 1, 2, 1, 1, 1, 1, 1, 1]);
/// Most walks need more than one list of four successors to leave zone 1.
const FAR: Layout = ("when-a-list-runs-out", &[1, 1, 1, 1, 1, 1, 1, 2, 3, 4, 1, 1, 1, 1, 1, 1]);

pub(super) fn cases(s: &mut Cases) {
    for (name, zones) in [TAKEN, FEW, FAR] {
        s.needs(&[Profile::Client]);
        clients(s, name, zones);
        s.needs(&[Profile::Relay]);
        s.add(format!("zone/relay-stores/{name}"), "PLACE-3 PLACE-2 RELAY-3", move |t| {
            member(t, zones)?;
            let tag = t.tag_where(|tag| {
                t.holders(Ring::Relay, tag).contains(&Node) && differs(t, Ring::Storage, tag)
            });
            let (post, holders) = (relayed(t, &tag)?, t.other_holders(Ring::Storage, &tag));
            t.within(1, "the holders that get no `store`", NOBODY, || {
                let reached = t.recipients(Op::Store, &post);
                Ok(holders.iter().copied().filter(|who| !reached.contains(who)).collect())
            })
        });
        for ring in Ring::ALL {
            s.needs(&[ring.into()]);
            s.add(format!("zone/{ring}/repairs/{name}"), "PLACE-3 PLACE-2 REPAIR-2", move |t| {
                member(t, zones)?;
                let fits =
                    |tag: &Tag| t.holders(ring, tag).contains(&Node) && differs(t, ring, tag);
                let records = [t.record(&t.tag_where(fits), t.now())];
                expect("the results", vec![Taken], t.store(&records)?)?;
                let what = "the holders that lack records, with how many";
                t.within(4, what, Vec::new(), || Ok(t.lacking(&records, &[])))
            });
        }
    }
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        holding(s, ring);
    }
    s.needs(&[Profile::Client]);
    s.add("zone/publishes/after-a-whole-turn-of-128", "PLACE-3 PLACE-2 PUB-4", |t| {
        t.with(|w| w.network.copies = 2);
        // The client's place stays empty, and p60 is the one peer outside zone 1.
        t.lay_out_zones(FIXED, &(0..=128).map(|n| if n == 60 { 2 } else { 1 }).collect::<Vec<_>>());
        t.start(&[], &[P(1)])?;
        let (from, quarter) = (t.id(P(60)), Id::shifted(1, 254));
        let just_past =
            |tag: &Tag| (Ring::Storage.key(tag) + quarter).within(from, from + Id::shifted(1, 248));
        reaches_its_holders(t, &t.tag_where(just_past))
    });
    s.needs(&[]);
    s.add("zone/is-in-the-document", "PLACE-3 ID-4", |t| {
        lay_out(t, FEW.1);
        start_anyhow(t, &[P(1)])?;
        let document: NodeDocument = answer(&t.document()?)?;
        expect("`zone_bits`", Some(ZONE_BITS), document.network.zone_bits)
    });
}

fn lay_out(t: &Rig, zones: &[u8]) {
    t.with(|w| w.parameters.successors = 4);
    t.lay_out_zones(FIXED, zones);
}

fn member(t: &Rig, zones: &[u8]) -> Check {
    lay_out(t, zones);
    t.join(&[P(2)])
}

/// Starts a client, and gives a tag whose holders on this ring depend on the zones.
fn client(t: &Rig, zones: &[u8], ring: Ring) -> Check<Tag> {
    lay_out(t, zones);
    t.start(&[], &[P(1)])?;
    Ok(t.tag_where(|tag| differs(t, ring, tag)))
}

/// Whether a tag would have other holders if each net were its own zone.
fn differs(t: &Rig, ring: Ring, tag: &Tag) -> bool {
    let key = ring.key(tag);
    let by_nets: Vec<Who> = t.with(|w| {
        let grain = Grain::of_nets(w.network.prefix_bits);
        let chosen = holders(key, &w.clockwise(ring, key), &[], w.network.copies, grain);
        chosen.iter().map(|peer| w.who(peer)).collect()
    });
    sorted(by_nets) != sorted(t.holders(ring, tag))
}

fn reaches_its_holders(t: &Rig, tag: &Tag) -> Check {
    relays_swallow(t);
    let (uri, holders) = (publish(t, tag)?, t.other_holders(Ring::Storage, tag));
    t.within(2, "the peers that have it", holders, || Ok(having(t, &uri)))?;
    is_stored(t, &uri, 1)
}

fn clients(s: &mut Cases, name: &str, zones: &'static [u8]) {
    s.add(format!("zone/publishes/{name}"), "PLACE-3 PLACE-2 PUB-4", move |t| {
        reaches_its_holders(t, &client(t, zones, Ring::Storage)?)
    });
    s.add(format!("zone/subscribes/{name}"), "PLACE-3 PLACE-2 SUB-1", move |t| {
        let tag = client(t, zones, Ring::Relay)?;
        t.app().subscribe(&tag)?;
        relays_get(t, 2, &tag, "subscription", 0)
    });
    s.add(format!("zone/reads/{name}"), "PLACE-3 PLACE-2 HIST-5 SUB-7", move |t| {
        let tag = client(t, zones, Ring::Storage)?;
        t.app().subscribe(&tag)?;
        let all = [(); 4].map(|()| t.post(&tag, t.now()));
        all.chunks(1)
            .zip(t.holders(Ring::Storage, &tag))
            .for_each(|(post, who)| t.plant(&[who], post));
        let expected = sorted(all.iter().map(uri_of).collect());
        expect("history, with one post at each holder", expected, sorted(history(t, &tag, &[])?))?;
        catches_up(t, &all)
    });
}

fn holding(s: &mut Cases, ring: Ring) {
    s.add(format!("zone/{ring}/holds-for-a-distant-owner"), "PLACE-3 PLACE-2 STORE-1", move |t| {
        member(t, &[2, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1])?;
        // The node is the first of another zone, however far from the keys.
        acts_as(t, true, &t.tag_where(|tag| owners(t, ring, tag)[1] == P(2)), &[])
    });
    s.add(
        format!("zone/{ring}/stands-in-for-nobody-once-taken"),
        "PLACE-3 PLACE-2 STORE-4",
        move |t| {
            member(t, &[1, 2, 3, 4, 5, 6, 7, 8, 1, 9, 10, 11])?;
            // The walk for q = 0 takes p8, and the next one comes to the node past p11.
            let tag = t.tag_where(|tag| owners(t, ring, tag)[..2] == [P(8), P(11)]);
            acts_as(t, false, &tag, &[P(11)])?;
            t.note("a host that is passed over takes no zone");
            acts_as(t, true, &tag, &[P(8), P(11)])
        },
    );
    s.add(
        format!("zone/{ring}/owner-in-a-taken-zone-hands-over"),
        "PLACE-3 PLACE-2 REPAIR-2",
        move |t| {
            member(t, &[1, 2, 3, 4, 5, 6, 7, 8, 9, 1, 10, 11])?;
            let tag = t.tag_where(|tag| owners(t, ring, tag)[..2] == [P(9), Node]);
            let record = [t.record(&tag, t.now())];
            // An owner may take it with no lookup.
            match t.store(&record)?[0] {
                Taken => {
                    let what = "the holders that lack records, with how many";
                    t.within(4, what, Vec::new(), || Ok(t.lacking(&record, &[])))
                }
                other => expect("the result, unless it is ok", Refused(Code::NotHolder), other),
            }
        },
    );
}
