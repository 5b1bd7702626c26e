//! Answering `load`.

use tagring_spec::NodeDocument;
use tagring_spec::placement::replica_keys;

use super::hand_over::{displaced, no_stand_ins};
use super::relay::subscribers;
use super::splits::holder_of;
use super::support::*;
use tagring_runner::rig::answer;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Balance, Profile::Relay, Profile::Storage]);
    s.add("load/gives-each-rings-capacity", "BAL-1 ID-4", |t| {
        t.declare(AMPLE);
        t.member(3)?;
        for (ring, capacity) in [(Ring::Relay, AMPLE.relay), (Ring::Storage, AMPLE.storage)] {
            let reply: wire::Load = t.ask(Visitor, wire::LoadRequest { ring, ids: Vec::new() })?;
            expect(
                "the capacity and the load, in bytes",
                (capacity, 0),
                (reply.capacity, reply.load),
            )?;
        }
        let profiles = answer::<NodeDocument>(&t.document()?)?.profiles;
        ensure(profiles.contains(&"balance".into()), "the profile balance", profiles).citing("ID-4")
    });
    s.add("load/before-it-has-joined", "BAL-1", |t| {
        t.declare(AMPLE);
        t.lay_out(1);
        t.down(&[P(1)]);
        t.start(&t.rings, &[P(1)])?;
        Ring::ALL.into_iter().try_for_each(|ring| {
            let http = t.send(Visitor, wire::LoadRequest { ring, ids: Vec::new() })?;
            refused(&http, &[Code::NotMember]).map(drop)
        })
    });
    s.needs(&[Profile::Balance, Profile::Relay]);
    for (name, requirements, repeats) in
        [("follows-a-steady-rate", "BAL-1", 0), ("leaves-out-repeats", "BAL-11 BAL-1", 3)]
    {
        s.add(format!("load/relay/{name}"), requirements, move |t| {
            t.declare(AMPLE);
            t.with(|w| (w.network.copies, w.parameters.round_ms) = (1, HOUR / 2));
            t.member(1)?;
            let (tag, mut all) = (t.held_tag(), Vec::new());
            subscribers(t, &tag, 3)?;
            t.note(format!(
                "for 22 hours, each round of 30 minutes has 1 new post and {repeats} repeats"
            ));
            for _ in 0..44 {
                all.insert(0, t.post(&tag, t.now()));
                all.truncate(1 + repeats);
                expect("the results", vec![Taken; all.len()], t.publish(&all)?)
                    .citing("RELAY-1")?;
                t.round()?;
            }
            // The node chooses what is recent, so this only tells the right measure from a wrong one.
            let (exact, load) = (48 * all[0].size() * (1 + 3), t.load(&[])?.load);
            let expected =
                format!("a load of half to twice {exact} bytes a day: 48 posts for 1 holder and 3 subscribers");
            ensure((exact / 2..=exact * 2).contains(&load), &expected, load)
        })
        .tick();
    }
    s.needs(&[Profile::Balance, Profile::Storage]);
    storage(s);
    arcs(s);
}

fn carries(t: &Rig, records: &[Record]) -> Check {
    t.within(2, "the load in bytes", size(records), || Ok(t.load(&[])?.load)).citing("BAL-1")
}

fn storage(s: &mut Cases) {
    s.add("load/storage/is-the-sum-of-the-sizes", "BAL-1", |t| {
        t.declare(AMPLE);
        t.member(3)?;
        let mut all = posts(t, &t.tag(), 3);
        all.push(t.post(&parsed("café"), t.now()));
        t.give(&all)?;
        t.give(&all[1..2])?;
        carries(t, &all)?;
        all[0] = t.revoke(&all[0], t.now());
        t.give(&all[..1])?;
        carries(t, &all)?;
        t.restart_as_member()?;
        carries(t, &all)
    });
    s.add("load/storage/leaves-out-what-has-expired", "BAL-1 REC-5", |t| {
        t.declare(AMPLE);
        t.member(3)?;
        let all = [t.post(&t.tag(), t.now() - POST_LIFETIME + HOUR), t.post(&t.tag(), t.now())];
        t.give(&all)?;
        carries(t, &all)?;
        t.jump_to(t.now() + HOUR)?;
        carries(t, &all[1..])
    })
    .tick();
    s.add("load/storage/leaves-out-what-it-hands-over", "BAL-1", |t| {
        t.declare(AMPLE);
        displaced(t, |t, newcomer| {
            t.on(&[newcomer], ACKS, "are busy", Act::Refuse(Code::Busy));
            no_stand_ins(t);
        })?;
        carries(t, &[])
    });
    s.add("load/storage/counts-its-own-shard", "BAL-1", |t| {
        t.declare(AMPLE);
        let tag = holder_of(t, 0)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.on(&[], &[Op::Split], "have hot shards", Act::set("load", HOT));
        let all = [0, 1, 1].map(|shard| t.post_in(&tag, 1, shard));
        t.give(&all)?;
        t.impose(&tag, t.split(1, 1))?;
        carries(t, &all[..1])
    });
    s.add("load/storage/reply-to-split-has-the-greatest-shard", "SPLIT-1 BAL-10", |t| {
        t.declare(AMPLE);
        t.member(3)?;
        t.on(&[], &[Op::Split], "have hot shards", Act::set("load", HOT));
        let tag = t.tag();
        let all = [0, 1, 1].map(|shard| t.post_in(&tag, 1, shard));
        t.give(&all)?;
        t.impose(&tag, t.split(1, 1))?;
        t.within(2, "`load`, in bytes", Some(size(&all[1..])), || Ok(t.holding(&tag)?.load))
    });
}

/// Checks the arcs at and just before each key, and outside the node's own arc.
fn has_arcs(t: &Rig, predecessor: Who, held: &[(Id, u64)]) -> Check {
    let (from, own) = (t.id(predecessor), t.id(Node));
    let mut ids: Vec<Id> = held.iter().flat_map(|&(key, _)| [key, key - Id::ONE]).collect();
    ids.extend([own - Id::ONE, own + Id::ONE, from, from - Id::ONE]);
    let arc = |id: &Id| -> u64 {
        let inside = held.iter().filter(|(key, _)| id.between(from, own) && key.within(from, *id));
        inside.map(|(_, size)| size).sum()
    };
    let what = format!(
        "in bytes, the arcs at and before each of {} keys, before and past its ID, and at and before its \
         predecessor's",
        held.len()
    );
    t.within(2, &what, ids.iter().map(arc).collect(), || Ok(t.load(&ids)?.arcs))
}

fn arcs(s: &mut Cases) {
    s.add("load/arcs/by-each-of-the-four-keys", "BAL-2", |t| {
        t.declare(AMPLE);
        t.member(7)?;
        let mut held = Vec::new();
        for q in 0..4 {
            let tag = t.tag_where(|tag| owners(t, Ring::Storage, tag)[q] == Node);
            let all = posts(t, &tag, 1 << q);
            t.give(&all)?;
            held.push((replica_keys(Ring::Storage.key(&tag))[q], size(&all)));
        }
        has_arcs(t, P(7), &held)
    });
    s.add("load/arcs/count-a-record-once", "BAL-2", |t| {
        t.declare(AMPLE);
        t.member(1)?;
        // The node owns the first two keys, and holds by the first alone.
        let tag = t.tag_where(|tag| owners(t, Ring::Storage, tag) == [Node, Node, P(1), P(1)]);
        let post = [t.post(&tag, t.now())];
        t.give(&post)?;
        let keys = replica_keys(Ring::Storage.key(&tag));
        has_arcs(t, P(1), &[(keys[0], size(&post)), (keys[1], 0)])
    });
    s.add("load/arcs/by-the-keys-of-a-shard", "BAL-2", |t| {
        t.declare(AMPLE);
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        let post = [t.post_in(&tag, 1, 1)];
        t.give_at(1, &post)?;
        let keys = replica_keys(Ring::Storage.shard_key(&tag, 1, post[0].id()));
        let own = keys.into_iter().filter(|key| key.within(t.id(P(7)), t.id(Node)));
        has_arcs(t, P(7), &own.map(|key| (key, size(&post))).collect::<Vec<_>>())
    });
    s.add("load/arcs/by-the-walk-on-a-small-ring", "BAL-13", |t| {
        t.with(|w| w.network.copies = 2);
        let second = |who| t.candidates_of(who)[1].id;
        t.lay_out_until(AMPLE, 2, 2, || {
            // The node follows p2 at either index, so the arcs are the same however it moves.
            let margin = Id::shifted(3, 251);
            second(Node).between(t.id(Node), t.id(P(1)))
                && second(P(1)).between(t.id(P(1)) + margin, t.id(P(2)) - margin)
        });
        t.join_anywhere()?;
        let new = second(P(1));
        let lost = t.tag_where(|tag| owners(t, Ring::Storage, tag)[..2] == [P(2), P(2)]);
        let kept = t.tag_where(|tag| Ring::Storage.key(tag).within(new, t.id(P(2))));
        let (lost, kept) = (posts(t, &lost, 1), posts(t, &kept, 2));
        t.note("p2 owns both keys of one post, so the walk passes over it and takes the node");
        t.note("at index 1, p1 would own the first of those keys, and no key of two other posts");
        t.give(&lost)?;
        t.give(&kept)?;
        let what =
            "the arcs of p1's IDs, in bytes: nothing at index 0, which it has, and that post at index 1";
        // Its view of the positions may be 64 rounds old.
        t.within(64 + 2, what, vec![0, size(&lost)], || Ok(t.load(&[t.id(P(1)), new])?.arcs))
    })
    .tick();
}
