//! Readers and subscribers under a split: every shard, and posts on the move.

use std::collections::BTreeSet;
use std::sync::Mutex;

use tagring_spec::Shard;
use tagring_spec::placement::replica_keys;

use super::catching_up::catches_up;
use super::holders::newest_first;
use super::readers::{complete, reads, reads_at_each_limit};
use super::repair::spread;
use super::support::*;
use tagring_runner::lock;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    let mut add = |name: &str, requirements: &str, script: fn(&Rig, &Tag) -> Check| {
        s.add(name, requirements, move |t| {
            t.lay_out(15);
            // The client's place stays empty, so one more peer completes a ring of sixteen.
            t.list(t.between(P(15), P(1)));
            t.start(&[], &[P(1)])?;
            script(t, &t.spread_tag(Ring::Storage, 2, None))
        });
    };
    shards(&mut add);
    moving(&mut add);
    catching_up(&mut add);
}

type Add<'a> = dyn FnMut(&str, &str, fn(&Rig, &Tag) -> Check) + 'a;

/// Gives the peers a split that is two days old.
fn split_long_ago(t: &Rig, tag: &Tag, level: u8, reach: u8) {
    t.decide(Ring::Storage, tag, Split { version: t.now() - 2 * DAY, ..t.split(level, reach) });
}

/// Posts a millisecond apart, oldest first, in the four quarters of the tag by turns.
fn quarters(t: &Rig, tag: &Tag, count: u8) -> Vec<Record> {
    let now = t.now();
    let post = |n| t.reissue(&t.post_in(tag, 2, n % 4), now - u64::from(count - n));
    (0..count).map(post).collect()
}

fn holders(t: &Rig, tag: &Tag, level: u8, shard: u8) -> Vec<Who> {
    t.shard_holders(Ring::Storage, tag, level, shard)
}

/// The level changes, and each post moves at once.
fn reshard(t: &Rig, tag: &Tag, level: u8, posts: &[Record]) {
    t.decide(Ring::Storage, tag, t.split(level, level));
    t.with(|w| w.parties.values_mut().for_each(|p| posts.iter().for_each(|r| p.store.remove(r))));
    spread(t, posts);
}

fn shards(add: &mut Add) {
    add("read/split/every-shard", "SPLIT-10 HIST-5 HIST-7", |t, tag| {
        split_long_ago(t, tag, 2, 2);
        let all = quarters(t, tag, 5);
        spread(t, &all);
        reads(t, tag, &[], &all)?;
        reads(t, tag, &[("limit", "2")], &all)?;
        expect("`complete`", vec![true], complete(t, tag)?).citing("HIST-7")
    });
    add("read/split/every-holder-of-a-shard", "SPLIT-10 HIST-5", |t, tag| {
        split_long_ago(t, tag, 1, 1);
        let all: Vec<Record> = (0..4).map(|_| t.post_in(tag, 1, 1)).collect();
        all.chunks(1).zip(holders(t, tag, 1, 1)).for_each(|(post, who)| t.plant(&[who], post));
        reads_at_each_limit(t, tag, &all)
    });
    add("read/split/level-6", "SPLIT-10", |t, tag| {
        split_long_ago(t, tag, 6, 6);
        let all = [0, 21, 42, 63].map(|shard| t.post_in(tag, 6, shard));
        spread(t, &all);
        reads(t, tag, &[], &all)
    });
    add("read/split/as-far-as-the-reach", "SPLIT-10", |t, tag| {
        split_long_ago(t, tag, 2, 2);
        let all = quarters(t, tag, 4);
        spread(t, &all);
        split_long_ago(t, tag, 0, 2);
        reads(t, tag, &[], &all)
    });
    add("read/split/highest-reach-of-any-decider", "SPLIT-10", |t, tag| {
        split_long_ago(t, tag, 2, 2);
        let all = quarters(t, tag, 4);
        spread(t, &all);
        let deciders = holders(t, tag, 0, 0);
        let newer = Act::set("split", t.split(0, 0));
        t.on(&deciders[..2], &[Op::History], "give a newer split with a reach of 0", newer);
        t.on(&deciders[3..], &[Op::History], "give no split", Act::set("split", ()));
        reads(t, tag, &[], &all)
    });
    add("read/split/retraction-at-the-new-holders", "HIST-6 SPLIT-10", |t, tag| {
        let all = quarters(t, tag, 4);
        spread(t, &all);
        split_long_ago(t, tag, 1, 1);
        spread(t, &[t.revoke(&all[3], t.now())]);
        reads(t, tag, &[("limit", "1")], &all[..3])?;
        reads(t, tag, &[("until", &(all[3].version + 1).to_string())], &all[..3])
    });
    add("read/split/incomplete-when-a-shards-holder-fails", "SPLIT-10 HIST-7", |t, tag| {
        split_long_ago(t, tag, 2, 2);
        t.on(&holders(t, tag, 2, 3)[2..3], &[Op::History], "fail", Act::Refuse(Code::Busy));
        expect("`complete`", vec![false], complete(t, tag)?)
    });
    add("read/split/incomplete-when-a-shard-is-not-found", "SPLIT-10 HIST-7", |t, tag| {
        split_long_ago(t, tag, 1, 1);
        spread(t, &[t.post_in(tag, 1, 1)]);
        let keys = replica_keys(Shard { tag: Ring::Storage.key(tag), level: 1, number: 1 }.key());
        t.rule("lookups for shard 1 fail", Act::Refuse(Code::Busy), move |_, request| {
            matches!(request, Request::Lookup(lookup) if keys.contains(&lookup.key))
        });
        // A node may know the shard's holders from other lookups.
        let page = t.app().history_page(&[("tag", tag.as_str())])?;
        ensure(!page.complete || !page.posts.is_empty(), "the post, or an incomplete page", page)
    });
    add("read/split/cursor-outlives-changes-of-level", "HIST-5 SPLIT-10", |t, tag| {
        let all = quarters(t, tag, 12);
        let (mut read, mut cursor) = (Vec::new(), None::<String>);
        for level in [0, 2, 1, 0].into_iter().cycle().take(48) {
            reshard(t, tag, level, &all);
            let mut query = vec![("tag", tag.as_str()), ("limit", "3")];
            query.extend(cursor.as_deref().map(|cursor| ("cursor", cursor)));
            let page = t.app().history_page(&query)?;
            read.extend(page.posts.iter().map(|post| post.uri.to_string()));
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        expect("the posts over all pages", newest_first(&all).iter().map(uri_of).collect(), read)
    });
}

fn moving(add: &mut Add) {
    /// Each holder's first answer misses the post, which then arrives at the holders of its shard.
    fn finds_a_post_on_its_way(t: &Rig, tag: &Tag) -> Check {
        let post = t.post_in(tag, 1, 1);
        let waiting = Mutex::new(BTreeSet::from_iter(t.all_holders(Ring::Storage, tag, 1)));
        let moving = post.clone();
        let act = Act::then(move |w, who| {
            let mut waiting = lock(&waiting);
            if waiting.remove(&who) && waiting.is_empty() {
                w.spread(&moving);
            }
        });
        t.on(&[], &[Op::History], "miss a post that moves, until each has answered once", act);
        reads(t, tag, &[], &[post])
    }
    add("read/split/again-while-the-reach-is-above-the-level", "SPLIT-11", |t, tag| {
        split_long_ago(t, tag, 0, 1);
        finds_a_post_on_its_way(t, tag)
    });
    add("read/split/again-for-a-day-after-a-change", "SPLIT-11", |t, tag| {
        t.decide(Ring::Storage, tag, Split { version: t.now() - DAY + HOUR, ..t.split(1, 1) });
        finds_a_post_on_its_way(t, tag)
    });
    add("read/split/merges-both-passes", "SPLIT-11", |t, tag| {
        t.decide(Ring::Storage, tag, t.split(0, 1));
        let post = [t.post_in(tag, 1, 1)];
        let (former, moving) = (holders(t, tag, 1, 1), post[0].clone());
        let act = Act::then(move |w, who| w.party(who).store.remove(&moving));
        t.on(&former, &[Op::History], "hand the post over after their first answer", act);
        let (mut uris, mut cursor) = (Vec::new(), None::<String>);
        // A page may be empty without being the last, so the post moves during each of them.
        for _ in 0..16 {
            t.plant(&former, &post);
            let query =
                [("tag", tag.as_str())].into_iter().chain(cursor.as_deref().map(|c| ("cursor", c)));
            let page = t.app().history_page(&query.collect::<Vec<_>>())?;
            uris.extend(page.posts.iter().map(|post| post.uri.to_string()));
            cursor = page.next;
            if cursor.is_none() {
                break;
            }
        }
        expect("the posts over all pages", vec![uri_of(&post[0])], uris)
    });
}

fn catching_up(add: &mut Add) {
    add("catch-up/split/from-every-shard", "SPLIT-10 SUB-7", |t, tag| {
        split_long_ago(t, tag, 1, 2);
        t.app().subscribe(tag)?;
        let all = [0, 1, 2, 3].map(|shard| t.post_in(tag, 2, shard));
        (0..4)
            .for_each(|n| t.plant(&holders(t, tag, 2, n)[n.into()..][..1], &all[n.into()..][..1]));
        catches_up(t, &all)
    });
    add("catch-up/split/across-changes-of-level", "SUB-7 SUB-5 SPLIT-10", |t, tag| {
        t.app().subscribe(tag)?;
        let mut all = Vec::new();
        [0, 1, 0].into_iter().try_for_each(|level| {
            // The new posts arrive first, so a cursor of another holder would skip them.
            all.splice(..0, [0, 1].map(|shard| t.post_in(tag, 1, shard)));
            reshard(t, tag, level, &all);
            catches_up(t, &all)
        })
    });
}
