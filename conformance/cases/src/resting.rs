//! Under steady load, moves, wishes and changes of level come to an end.

use tagring_spec::Peer;

use super::support::*;

/// BAL-5 allows this many rounds.
const RESTLESS: u64 = 256;
/// How long the node is then watched.
const WATCHED: u64 = 32;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Balance, Profile::Storage]);
    s.add("balance/rests/when-every-position-overloads-it", "BAL-5 BAL-3", |t| {
        t.with(|w| w.network.copies = 1);
        t.lay_out_candidates(Capacity { storage: 17_000, ..AMPLE }, 5);
        // Each position that the node lacks looks free, and turns out as dear as the last.
        let lure = Act::edit(|_, _, reply| {
            reply["arcs"].as_array_mut().into_iter().flatten().for_each(|arc| *arc = json!(0));
        });
        t.on(&[], &[Op::Load], "report that every arc is empty", lure);
        let all = t.candidates().iter().flat_map(|own| too_much_for(t, own)).collect::<Vec<_>>();
        t.join_anywhere()?;
        rests(t, &all)
    })
    .tick();
    s.add("balance/rests/after-a-hot-tag-has-split", "BAL-5 BAL-10", |t| {
        t.declare(Capacity { storage: 40_000, ..AMPLE });
        t.with(|w| w.network.copies = 1);
        t.member(1)?;
        // The key lies so late in the node's arc that every other shard has another holder.
        let (own, step) = (t.id(Node), Id::shifted(1, 248));
        let tag = t.tag_where(|tag| Ring::Storage.key(tag).within(own - step, own));
        rests(t, &(0..64).map(|shard| t.post_in(&tag, 6, shard)).collect::<Vec<_>>())
    })
    .tick();
    s.add("balance/rests/when-wishes-go-unheard", "BAL-5", |t| {
        t.declare(Capacity { storage: 10_000, ..AMPLE });
        t.with(|w| w.network.copies = 1);
        t.member(1)?;
        let tag = t.spread_tag(Ring::Storage, 1, Some(1));
        t.impose(&tag, t.split(1, 1))?;
        t.note("the decider lacks `balance`, and grants no wish");
        rests(t, &(0..16).map(|n| t.post_in(&tag, 6, 32 + 2 * n)).collect::<Vec<_>>())
    })
    .tick();
}

/// Posts of about 23,000 bytes that this position would hold, each under a tag of its own.
pub(super) fn too_much_for(t: &Rig, own: &Peer) -> Vec<Record> {
    let from = t.with(|w| w.neighbourhood(Ring::Storage, own).predecessor.map_or(own.id, |p| p.id));
    let owned = |tag: &Tag| Ring::Storage.key(tag).within(from, own.id);
    (0..14).map(|_| t.post(&t.tag_where(owned), t.now())).collect()
}

/// Keeps these posts at their holders, wherever the node takes them, and checks that it then stops.
fn rests(t: &Rig, posts: &[Record]) -> Check {
    let state = || -> Check<_> {
        let levels = t.with(|w| w.splits.values().map(Change::of).collect::<Vec<_>>());
        let may_move = t.with(|w| w.chosen.is_some());
        Ok((if may_move { t.kept_indices()? } else { vec![0] }, levels))
    };
    let (mut before, mut changed) = (state()?, 0);
    for round in 1..=RESTLESS + WATCHED {
        // The node needs a few rounds to count itself a holder, or to stop doing so.
        if round <= changed + 4 {
            t.repair(posts)?;
        }
        t.forget();
        t.round()?;
        let after = state()?;
        if round > RESTLESS {
            let what = format!("in round {round}, the same indices and splits as before");
            expect(&what, &before, &after)?;
            let wished =
                t.asked(|request| matches!(request, Request::Split(s) if s.wish.is_some()));
            expect(&format!("in round {round}, the peers that are sent a wish"), NOBODY, wished)?;
        }
        if after != before {
            (before, changed) = (after, round);
        }
    }
    Ok(())
}
