//! Merging the holders' pages into a tag's history.

use std::sync::atomic::{AtomicU64, Ordering};

use super::forgeries::falls_silent;
use super::holders::newest_first;
use super::records::forged;
use super::support::*;
use tagring_runner::error::Stop;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    let mut add = |name: &str, requirements, script: Script| {
        s.add(format!("read/{name}"), requirements, move |t| {
            t.lay_out(13);
            part_the_rings(t, 13);
            t.start(&[], &[P(1)])?;
            let tag = t.tag_where(|tag| !t.holders(Ring::Storage, tag).contains(&P(1)));
            script(t, &tag, &t.holders(Ring::Storage, &tag))
        });
    };
    merging(&mut add);
    retractions(&mut add);
    completeness(&mut add);
    s.add("read/incomplete-on-three-hosts", "HIST-7", |t| {
        t.client(3)?;
        expect("`complete`", vec![false], complete(t, &t.tag())?)
    });
    s.add("read/complete-with-two-copies", "HIST-7", |t| {
        t.with(|w| w.network.copies = 2);
        t.client(2)?;
        expect("`complete`", vec![true], complete(t, &t.tag())?)
    });
    s.add("read/split/full-holders-count-in-each-shard", "HIST-7 SPLIT-10", |t| {
        t.client(16)?;
        let tag = t.spread_tag(Ring::Storage, 1, None);
        t.decide(Ring::Storage, &tag, t.split(1, 1));
        let [first, second] = [0, 1].map(|n| t.shard_holders(Ring::Storage, &tag, 1, n));
        let halves = [&first[..2], &second[..2]].concat();
        [(&halves[..], true), (&second[..3], false)].into_iter().try_for_each(|(full, whole)| {
            t.behave();
            t.on(full, &[Op::History], "say `full`", Act::set("full", true));
            expect("`complete`", vec![whole], complete(t, &tag)?)
        })
    });
    s.add("read/past-an-owner-that-claims-every-key", "PLACE-2 HIST-5", |t| {
        t.client(16)?;
        let holds = |tag: &Tag| t.holders(Ring::Storage, tag).contains(&P(3));
        let (own, other) = (t.tag_where(holds), t.tag_where(|tag| !holds(tag)));
        let all = posts(t, &other, 4);
        all.chunks(1)
            .zip(t.holders(Ring::Storage, &other))
            .for_each(|(post, who)| t.plant(&[who], post));
        t.on(&[P(3)], UPKEEP, "name p4 as predecessor", Act::set("predecessor", t.peer(P(4))));
        reads(t, &own, &[], &[])?;
        reads(t, &other, &[], &all)
    });
    s.needs(&[Profile::Client, Profile::Storage]);
    s.add("read/from-itself", "HIST-5 HIST-7", |t| {
        t.member(3)?;
        let tag = t.tag();
        let all = posts(t, &tag, 2);
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        t.give(&all[..1])?;
        t.plant(&[P(2)], &all[1..]);
        reads(t, &tag, &[], &all)?;
        expect("`complete`", vec![true], complete(t, &tag)?).citing("HIST-7")
    });
}

/// Is given a tag and its holders.
type Script = fn(&Rig, &Tag, &[Who]) -> Check;
type Add<'a> = dyn FnMut(&str, &'static str, Script) + 'a;

pub(super) fn reads(t: &Rig, tag: &Tag, query: &[(&str, &str)], expected: &[Record]) -> Check {
    let expected: Vec<String> = newest_first(expected).iter().map(uri_of).collect();
    expect("the posts over all pages", expected, history(t, tag, query)?)
}

pub(super) fn reads_at_each_limit(t: &Rig, tag: &Tag, expected: &[Record]) -> Check {
    ["1", "2", "3", "100"]
        .into_iter()
        .try_for_each(|limit| reads(t, tag, &[("limit", limit)], expected))
}

/// The distinct values of `complete` over all pages.
pub(super) fn complete(t: &Rig, tag: &Tag) -> Check<Vec<bool>> {
    let mut values = sorted(t.app().history(tag, &[])?.iter().map(|page| page.complete).collect());
    values.dedup();
    Ok(values)
}

fn merging(add: &mut Add) {
    add("holders-agree", "HIST-5 HIST-7 API-9", |t, tag, holders| {
        let all = posts(t, tag, 3);
        t.plant(holders, &all);
        let pages = t.app().history(tag, &[])?.into_iter();
        let came = pages
            .flat_map(|page| page.posts)
            .map(|post| (post.uri.to_string(), post.version, post.origin));
        let expected =
            all.iter().rev().map(|post| (uri_of(post), post.version, post.origin.domain.clone()));
        expect("the posts", expected.collect::<Vec<_>>(), came.collect())?;
        expect("`complete`", vec![true], complete(t, tag)?).citing("HIST-7")
    });
    add("each-holder-has-others", "HIST-5", |t, tag, holders| {
        let all = posts(t, tag, 9);
        all.iter()
            .zip(holders.iter().cycle())
            .for_each(|(post, &holder)| t.plant(&[holder], std::slice::from_ref(post)));
        reads_at_each_limit(t, tag, &all)
    });
    add("holders-give-short-pages", "HIST-5", |t, tag, holders| {
        let all = posts(t, tag, 10);
        t.with(|w| w.page_size = 2);
        t.plant(&holders[..1], &all[4..]);
        t.plant(&holders[1..2], &all[..5]);
        t.plant(&holders[2..3], &all[1..2]);
        reads_at_each_limit(t, tag, &all)
    });
    add("equal-versions-across-pages", "HIST-5", |t, tag, holders| {
        let now = t.now();
        let all: Vec<Record> = (0..7).map(|_| t.post(tag, now)).collect();
        t.plant(&holders[..2], &all[..5]);
        t.plant(&holders[2..], &all[2..]);
        reads_at_each_limit(t, tag, &all)
    });
    add("new-posts-and-holders-between-pages", "HIST-5", |t, tag, holders| {
        let all = posts(t, tag, 4);
        t.plant(&peers(1..=13), &all);
        // A page may be empty, and its cursor then says nothing of the new post.
        let pages = t.app().history(tag, &[("limit", "2")])?;
        let Some(page) = pages.into_iter().find(|page| !page.posts.is_empty()) else {
            return fail("a page with posts", "none");
        };
        t.gone(&holders[..1]);
        t.plant(&peers(1..=13), &[t.post(tag, t.now() + 1)]);
        let Some(next) = page.next else { return fail("a cursor of the next page", "null") };
        reads(t, tag, &[("limit", "2"), ("cursor", &next)], &all[..4 - page.posts.len().min(4)])
    });
    add("keeps-to-the-limit", "API-9 HIST-5 MSG-1", |t, tag, holders| {
        let all = posts(t, tag, 280);
        // Two holders have each post, since a reader may defer so many lone ones.
        for (n, part) in all.chunks(70).enumerate() {
            t.plant(&[holders[n], holders[(n + 1) % 4]], part);
        }
        [(&[][..], 100), (&[("limit", "256")], 256)].into_iter().try_for_each(|(query, limit)| {
            let lengths: Vec<usize> =
                t.app().history(tag, query)?.iter().map(|page| page.posts.len()).collect();
            ensure(
                lengths.iter().all(|&length| length <= limit),
                &format!("pages of at most {limit} posts"),
                &lengths,
            )?;
            expect("the number of posts", 280, lengths.iter().sum()).citing("HIST-5")
        })
    });
    add("since-and-until", "HIST-8 HIST-5", |t, tag, holders| {
        let all = posts(t, tag, 6);
        t.plant(holders, &all);
        let [since, until] = [1, 4].map(|n: usize| all[n].version.to_string());
        reads(t, tag, &[("since", &since)], &all[1..])?;
        reads(t, tag, &[("until", &until)], &all[..4])?;
        reads(t, tag, &[("since", &since), ("until", &until), ("limit", "1")], &all[1..4])?;
        reads(t, tag, &[("since", &since), ("until", &since)], &[])?;
        reads(t, tag, &[("until", "0")], &[])
    });
}

fn retractions(add: &mut Add) {
    add("leaves-out-retractions", "HIST-6 HIST-5", |t, tag, holders| {
        let all = posts(t, tag, 5);
        t.plant(holders, &all);
        t.plant(
            holders,
            &all[1..].iter().map(|post| t.revoke(post, t.now() + 1)).collect::<Vec<_>>(),
        );
        reads_at_each_limit(t, tag, &all[..1])
    });
    add("one-holder-knows-of-a-retraction", "HIST-6", |t, tag, holders| {
        let all = posts(t, tag, 7);
        t.plant(holders, &all);
        all.iter()
            .zip(holders)
            .for_each(|(post, &holder)| t.plant(&[holder], &[t.revoke(post, t.now() + 1)]));
        reads_at_each_limit(t, tag, &all[4..])
    });
    add("retraction-outside-the-time-filter", "HIST-6 HIST-8", |t, tag, holders| {
        let all = posts(t, tag, 2);
        t.plant(holders, &all);
        t.plant(&holders[1..2], &[t.revoke(&all[0], t.now() + 5000)]);
        reads(t, tag, &[("until", &(all[1].version + 1).to_string())], &all[1..])
    });
    add("newer-version-of-a-post", "HIST-6 HIST-5", |t, tag, holders| {
        let mut all = posts(t, tag, 4);
        t.plant(holders, &all);
        t.plant(&holders[..1], &[t.revoke(&all[0], t.now() + 1)]);
        all[0] = t.reissue(&all[0], t.now() + 5000);
        t.plant(&holders[3..], &all[..1]);
        reads_at_each_limit(t, tag, &all)
    });
    add("forged-retraction-hides-nothing", "HIST-5 REC-7 REC-8", |t, tag, holders| {
        let all = posts(t, tag, 2);
        t.plant(holders, &all);
        t.plant(&holders[..1], &[signed_with(t, &t.revoke(&all[0], t.now() + 1), &other_key())]);
        reads_at_each_limit(t, tag, &all)
    });
    add("unconfirmed-retraction-needs-the-same-key", "REC-8 HIST-5 HIST-6", |t, tag, holders| {
        let all = posts(t, tag, 3);
        t.plant(holders, &all);
        // A reader shows posts only under a key that it has once confirmed.
        reads(t, tag, &[], &all).citing("HIST-5")?;
        falls_silent(t, Author)?;
        let forged = signed_with(t, &t.revoke(&all[1], t.now() + 1), &other_key());
        t.plant(&holders[..1], &[t.revoke(&all[0], t.now() + 1), forged]);
        reads_at_each_limit(t, tag, &all[1..])
    });
}

fn completeness(add: &mut Add) {
    add("incomplete-when-holders-fail", "HIST-7 HIST-5", |t, tag, holders| {
        let all = posts(t, tag, 2);
        t.plant(&holders[3..], &all);
        [1, 3].into_iter().try_for_each(|failing| {
            t.on(&holders[..failing], &[Op::History], "fail", Act::Refuse(Code::Busy));
            reads(t, tag, &[], &all).citing("HIST-5")?;
            expect("`complete`", vec![false], complete(t, tag)?)
        })
    });
    add("incomplete-when-most-holders-are-full", "HIST-7", |t, tag, holders| {
        let all = posts(t, tag, 2);
        t.plant(holders, &all);
        (1..=4).try_for_each(|count| {
            t.on(&holders[..count], &[Op::History], "say `full`", Act::set("full", true));
            reads(t, tag, &[], &all).citing("HIST-5")?;
            expect("`complete`", vec![count <= 2], complete(t, tag)?)
        })
    });
    add("complete-past-a-holder-that-the-lookup-passed-over", "HIST-7", |t, tag, holders| {
        t.down(&holders[..1]);
        let page = t.app().history_page(&[("tag", tag.as_str())])?;
        // A node that finds out only by its request for the page has had a request fail.
        let asked = t.asked(|request| request.operation() == Op::History);
        let whole = asked.len() >= 4 && !asked.contains(&holders[0]);
        expect(&format!("`complete`, having asked {asked:?}"), whole, page.complete)
    });
    add("incomplete-when-a-fetch-fails", "HIST-7 HIST-6", |t, tag, holders| {
        let all = posts(t, tag, 1);
        t.plant(&holders[1..], &all);
        t.on(&holders[..1], &[Op::Fetch], "fail", Act::Refuse(Code::Busy));
        let complete = complete(t, tag)?;
        let failed = t.asked(|request| request.operation() == Op::Fetch).contains(&holders[0]);
        expect("some page is incomplete", failed, complete.contains(&false))?;
        reads(t, tag, &[], &all).citing("HIST-5")
    });
    add("uses-nothing-of-an-invalid-page", "MSG-6 HIST-7", |t, tag, holders| {
        let all = posts(t, tag, 3);
        t.plant(holders, &all[..1]);
        t.on(&holders[..1], &[Op::History], "give the oldest first", Act::set("records", &all));
        reads(t, tag, &[], &all[..1])?;
        expect("`complete`", vec![false], complete(t, tag)?).citing("HIST-7")
    });
    add("page-that-ends-in-a-forged-record", "SEC-1 REC-3", |t, tag, holders| {
        let all = posts(t, tag, 4);
        t.plant(&holders[1..], &all[..2]);
        let page = json!([all[3], forged(&t.post(tag, all[1].version))]);
        let act = Act::edit(move |_, _, reply| {
            (reply["records"], reply["more"]) = (page.clone(), json!(true));
        });
        t.on(&holders[..1], &[Op::History], "end a page in a forged record, and say `more`", act);
        let mut read = all[..2].to_vec();
        read.push(all[3].clone());
        reads(t, tag, &[], &read)
    });
    add("forged-pages-hold-nothing-back", "SEC-1 HIST-5", |t, tag, holders| {
        let (all, template) = (posts(t, tag, 2), json!(t.post(tag, t.now())));
        t.plant(&holders[1..], &all);
        // Each page ends a little further down, and far above the true posts.
        let version = AtomicU64::new(t.now() + CLOCK_SKEW);
        let act = Act::edit(move |_, _, reply| {
            (reply["records"], reply["more"]) = (json!([template]), json!(true));
            reply["records"][0]["version"] = json!(version.fetch_sub(1, Ordering::Relaxed));
        });
        t.on(&holders[..1], &[Op::History], "give forged records without end", act);
        reads(t, tag, &[], &all).or_else(|stop| match stop {
            Stop::Failed(failure) => fail(failure.expected, failure.came),
            other => Err(other),
        })
    });
    add("unavailable", "API-9", |t, tag, _| {
        t.on(&[], &[Op::History], "fail", Act::Refuse(Code::Busy));
        refused(&t.app().get("history", &[("tag", tag.as_str())])?, &[Code::Unavailable])?;
        t.down(&peers(1..=13));
        refused(&t.app().get("history", &[("tag", tag.as_str())])?, &[Code::Unavailable]).map(drop)
    });
}
