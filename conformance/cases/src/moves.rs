//! Choosing, keeping and giving up positions.

use super::partners::listing;
use super::resting::too_much_for;
use super::support::*;
use tagring_runner::error::Stop;

/// Enough that four candidate IDs often lie in four arcs.
const PEERS: usize = 11;
/// What each peer offers in the cases on joining.
const PEER_CAPACITY: u64 = 1_000_000;
/// The least capacity at which BAL-14 applies, and the indices that it names.
const LEAST_FOR_FIXED: Capacity = Capacity { storage: 256 << 20, ..AMPLE };
const FIXED_INDICES: [u8; 4] = [0, 1, 2, 3];

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[Profile::Balance, ring.into()]);
        s.add(format!("move/{ring}/joins-where-it-relieves-a-host"), "BAL-6", move |t| {
            let index = lay_out_around_a_hot_host(t);
            t.join_anywhere()?;
            let indices = t.indices()?;
            // A node with fixed positions has several, at its first indices.
            let is_fixed = ring == Ring::Storage && indices.starts_with(&[0, 1]);
            let what = format!("a position at index {index}");
            ensure(is_fixed || indices.contains(&index), &what, indices)
        });
        s.add(format!("move/{ring}/joins-when-nobody-gives-a-load"), "RING-7 BAL-6", |t| {
            t.lay_out_candidates(AMPLE, PEERS);
            t.on(&[], &[Op::Load], "lack `balance`", Act::Refuse(Code::NotFound));
            t.join_anywhere()
        });
        s.add(format!("move/{ring}/takes-its-positions-after-a-crash"), "BAL-3", |t| {
            lay_out_around_a_hot_host(t);
            t.join_anywhere()?;
            let had = t.kept_indices()?;
            t.crash(Node);
            // A node that chose anew would go elsewhere.
            overload(t, (0..4).rev().find(|index| !had.contains(index)).unwrap_or(0));
            t.restart()?;
            takes(t, &had)
        });
    }
    s.needs(&[Profile::Balance, Profile::Storage]);
    s.add("move/takes-all-its-positions-after-a-crash", "BAL-3", |t| {
        // With this much room, a node may take several at once.
        t.lay_out_candidates(AMPLE, PEERS);
        t.join_anywhere()?;
        let had = t.kept_indices()?;
        t.restart()?;
        takes(t, &had)
    });
    s.add("move/sheds-load", "BAL-7", |t| {
        let (had, _) = overloaded(t)?;
        t.within(64, "the node has moved, wished or changed a level", true, || {
            Ok(t.kept_indices()? != had || !t.asked(is_wish_or_split).is_empty())
        })
    })
    .tick();
    s.add("move/relieves-a-tiny-host", "BAL-7", |t| {
        let (tiny, free) = tiny_host(t)?;
        let what = format!("the node has taken index {free}, which relieves {tiny:?}");
        t.within(64, &what, true, || Ok(t.kept_indices()?.contains(&free)))
    })
    .tick();
    s.add("move/takes-a-new-position-after-two-crashes", "BAL-3", |t| {
        let (_, free) = tiny_host(t)?;
        for _ in 0..64 {
            t.round()?;
            if t.kept_indices()?.contains(&free) {
                break;
            }
        }
        // So it has ended a swap, and has no reason to make the move again.
        t.with(|w| w.parties.values_mut().for_each(|party| party.capacity = AMPLE.storage));
        t.rounds(8)?;
        let had = t.kept_indices()?;
        (0..2).try_for_each(|_| t.restart().and_then(|()| takes(t, &had)))
    })
    .tick();
    s.add("move/keeps-records-until-they-are-handed-over", "BAL-4 BAL-3 RING-4", |t| {
        let (had, all) = overloaded(t)?;
        let mut since_moving = 0;
        for _ in 0..64 {
            t.round()?;
            let has = t.kept_indices()?;
            let found: wire::Found =
                t.observe(wire::Fetch { ids: all.iter().map(Record::id).collect() })?;
            expect(
                "the posts that it has, since no peer takes any",
                all.len(),
                found.records.len(),
            )?;
            for given_up in had.iter().filter(|index| !has.contains(index)) {
                let to = t.candidates()[usize::from(*given_up)].id;
                let http = t.send(Visitor, wire::Neighbours { ring: t.ring(), to })?;
                refused(&http, &[Code::NotMember]).citing("RING-4")?;
                since_moving += 1;
            }
            if since_moving >= 6 {
                break;
            }
        }
        t.behave();
        t.within(4, "the holders that lack records, with how many", Vec::new(), || {
            Ok(t.lacking(&all, &[]))
        })
        .citing("REPAIR-2")
    })
    .tick();
    s.add("move/keeps-its-last-position", "BAL-3", |t| {
        t.declare(Capacity { storage: 1, ..AMPLE });
        t.with(|w| w.network.copies = 1);
        t.member(1)?;
        t.on(&[], &[Op::Split], "have hot shards", Act::set("load", HOT));
        // The post stays in shard 0 at every level, so only a move would be rid of it.
        t.give(&[t.post_in(&t.held_tag(), 6, 0)])?;
        t.throughout(64, "the indices of its joined positions", vec![0], || t.indices())
    })
    .tick();
    s.add("move/keeps-its-position-until-the-next-has-joined", "BAL-3", |t| {
        let (had, _) = overloaded(t)?;
        let is_new = move |request: &Request| {
            matches!(request, Request::Notify(notify) if !had.contains(&notify.peer.index))
        };
        let refuses = is_new.clone();
        t.rule("the peers refuse a `notify` from any new position", Act::Refuse(Code::Busy), move |_, request| refuses(request));
        let mut since_trying = 0;
        for _ in 0..64 {
            t.round()?;
            t.kept_indices()?;
            since_trying += usize::from(!t.asked(&is_new).is_empty());
            if since_trying == 10 {
                break;
            }
        }
        Ok(())
    })
    .tick();
    fixed(s);
}

fn fixed(s: &mut Cases) {
    s.add("move/fixed/are-taken-whatever-others-report", "BAL-14", |t| {
        lay_out_lures(t, PEERS);
        t.join_anywhere()?;
        takes(t, &FIXED_INDICES)
    });
    s.add("move/fixed/are-all-when-kappa-is-lower", "BAL-14", |t| {
        t.lay_out_until(LEAST_FOR_FIXED, 3, PEERS, || true);
        t.join_anywhere()?;
        takes(t, &FIXED_INDICES[..3])
    });
    s.needs(&[Profile::Balance, Profile::Storage, Profile::Roster]);
    s.add("move/fixed/are-kept-whatever-others-report", "BAL-14", |t| {
        const LISTED: usize = 17;
        lay_out_lures(t, LISTED);
        listing(t, LISTED, |t| t.join_anywhere())?;
        takes(t, &FIXED_INDICES)?;
        t.repair(&posts(t, &t.held_tag(), 8))?;
        t.throughout(64, "the fixed indices that it has given up", Vec::new(), || {
            let has = t.indices()?;
            Ok(FIXED_INDICES.into_iter().filter(|index| !has.contains(index)).collect())
        })
    })
    .tick();
}

/// Lays out a node with eight candidate IDs. The owners of the first four report vast room, and
/// arcs that would overload the node. The other peers report that the node could relieve them.
fn lay_out_lures(t: &Rig, peers: usize) {
    t.lay_out_until(LEAST_FOR_FIXED, 8, peers, || true);
    let owners: Vec<Who> = t.candidates()[..4].iter().map(|own| t.scripted_owner(own.id)).collect();
    let report = |capacity: u64, load: u64, arc: u64| {
        Act::edit(move |_, _, reply| {
            let arcs = vec![arc; reply["arcs"].as_array().map_or(0, Vec::len)];
            *reply = json!({ "capacity": capacity, "load": load, "arcs": arcs, "settled": true });
        })
    };
    let hot = report(PEER_CAPACITY, 2 * PEER_CAPACITY, PEER_CAPACITY);
    t.on(&[], &[Op::Load], "report 200%, and arcs of half of that", hot);
    t.on(&owners, &[Op::Load], "report vast room and arcs", report(1 << 50, 1 << 32, 1 << 30));
}

/// Starts a node beside an overloaded peer. Gives that peer, and the index that would relieve it.
fn tiny_host(t: &Rig) -> Check<(Who, u8)> {
    // With one copy the walk ends at the owner, so the peers' arcs are those of BAL-13 too.
    t.with(|w| w.network.copies = 1);
    // A node with much room does well to take all four IDs when it joins.
    t.lay_out_candidates(Capacity { storage: 16 * PEER_CAPACITY, ..AMPLE }, 5);
    t.join_anywhere()?;
    let had = t.kept_indices()?;
    let Some(free) = t.candidates().into_iter().find(|own| !had.contains(&own.index)) else {
        return Err(Stop::Unsupported("the node has taken all of its candidate IDs".into()));
    };
    // Only this position would take any of the posts, so no other move relieves the host.
    let (tiny, all) = (t.scripted_owner(free.id), too_much_for(t, &free));
    t.plant(&[tiny], &all);
    t.with(|w| w.party(tiny).capacity = size(&all) / 2);
    t.note(format!("{tiny:?} is at 200%, and index {} would take all of that", free.index));
    Ok((tiny, free.index))
}

fn takes(t: &Rig, indices: &[u8]) -> Check {
    t.within(
        5,
        &format!("those of the indices {indices:?} that it has not taken"),
        Vec::new(),
        || {
            let has = t.indices()?;
            Ok(indices.iter().filter(|index| !has.contains(index)).collect())
        },
    )
}

fn is_wish_or_split(request: &Request) -> bool {
    matches!(request, Request::Split(share) if share.wish.is_some() || share.split.is_some())
}

/// Lays out a node with ample room among peers at half of their capacity. The owner of one of its
/// candidate IDs is overloaded; gives that index.
fn lay_out_around_a_hot_host(t: &Rig) -> u8 {
    let room = 4 * PEER_CAPACITY;
    t.lay_out_candidates(Capacity { relay: room, storage: room, ..AMPLE }, PEERS);
    let index = 1 + t.with(|w| w.draw("index").slot() % 3) as u8;
    overload(t, index);
    index
}

fn overload(t: &Rig, index: u8) {
    let hot = t.scripted_owner(t.candidates()[usize::from(index)].id);
    t.note(format!("{hot:?}, the owner of index {index}, is at 200% and all others at 50%"));
    t.with(|w| {
        for (&who, party) in &mut w.parties {
            party.capacity = PEER_CAPACITY;
            party.ballast = if who == hot { 2 * PEER_CAPACITY } else { PEER_CAPACITY / 2 };
        }
    });
}

/// Starts a node among idle peers that take no records yet, and gives it twice its capacity in
/// small tags, all in the arc of one position. Gives its indices and the posts.
fn overloaded(t: &Rig) -> Check<(Vec<u8>, Vec<Record>)> {
    t.with(|w| w.network.copies = 1);
    t.lay_out_candidates(Capacity { storage: 33_000, ..AMPLE }, PEERS);
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    t.join_anywhere()?;
    let had = t.kept_indices()?;
    let own = t.candidates().swap_remove(had[0].into());
    let owned =
        |tag: &Tag| t.with(|w| w.clockwise(Ring::Storage, Ring::Storage.key(tag))[0] == own);
    let all: Vec<Record> = (0..40).map(|_| t.post(&t.tag_where(owned), t.now())).collect();
    t.give(&all)?;
    Ok((had, all))
}
