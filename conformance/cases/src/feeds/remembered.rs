//! What a node may remember of a batch, of a group's subscriptions, or of a `missed`.

use std::sync::Arc;

use tagring_spec::Batch;

use super::audience::Audience;
use super::counting::forged;
use super::group::Group;
use super::resending::is_sent_again;
use super::scripted::Feed;
use crate::contents::results_are;
use crate::support::*;

/// Changes a batch of two posts, and keeps its signature.
type Change = fn(&Rig, &mut Batch, &mut Vec<Record>);

const CHANGES: [(&str, Change); 7] = [
    ("number", |_, batch, _| batch.number += 1),
    ("promise", |_, batch, _| batch.within_ms = 0),
    ("fewer-hashes", |_, batch, _| _ = batch.hashes.pop()),
    ("order-of-hashes", |_, batch, _| batch.hashes.reverse()),
    ("another-hash", |t, batch, records| {
        records[1] = t.post(&batch.tag, t.now());
        batch.hashes[1] = t.with(|w| Batch::hash(&records[1], &w.network.name));
    }),
    ("signature", |_, batch, _| batch.signature.0[62] ^= 1),
    ("a-record-under-its-signature", |_, _, records| records[1] = forged(&records[1])),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Forward]);
    for (name, change) in CHANGES {
        s.add(format!("cache/batch/changed-fields/{name}"), "FEED-11 FEED-7", move |t| {
            let mut group = Group::at_depth(t, 1)?;
            let valid = group.feed.next(DAY, &posts(t, &group.feed.tag, 2));
            let mut changed = valid.clone();
            change(t, Arc::make_mut(&mut changed.batches[0]), &mut changed.records);
            t.note(
                "the true batch comes without a record, so it verifies and its number stays new",
            );
            group
                .keeps(&wire::Deliver { records: valid.records[1..].to_vec(), ..valid.clone() })?;
            group.keeps(&changed)?;
            group.passes_on(&valid, &valid.records)?;
            group.keeps(&changed)?;
            group.is_served()
        })
        .tick();
    }
    s.add("cache/batch/changed-fields/feed", "FEED-10 FEED-7", |t| {
        let feed = Feed::new(t)?;
        let valid = feed.next(DAY, &[]);
        for other in [feed.of_another_tag()?, feed.of_another_relay()] {
            feed.send(&valid)?;
            let mut changed = other.next(DAY, &[]);
            let batch = Arc::make_mut(&mut changed.batches[0]);
            (batch.key, batch.signature) = (valid.batches[0].key, valid.batches[0].signature);
            other.send(&changed)?;
            other.is_watched(false)?;
        }
        Ok(())
    })
    .tick();
    s.add("cache/batch/another-key-of-a-watched-relay", "FEED-11", |t| {
        let mut group = Group::at_depth(t, 1)?;
        group.is_served()?;
        let valid = group.feed.next_post(DAY);
        let (mut changed, network) = (valid.clone(), t.with(|w| w.network.name.clone()));
        let batch = Arc::make_mut(&mut changed.batches[0]);
        batch.key = other_key().public();
        batch.signature = other_key().sign(batch.signed_text(&network).as_bytes());
        group.keeps(&changed)?;
        group.passes_on(&valid, &valid.records)
    })
    .tick();
    s.add("cache/forward/one-fault-after-a-valid-group", "FEED-10", |t| {
        let mut group = Group::empty(t)?;
        let valid = group.leases(1);
        for (bad, code) in [
            (forged(&valid[0]), Code::BadSignature),
            (signed_with(t, &valid[0], &other_key()), Code::UnknownKey),
            (t.reissue(&valid[0], t.now() + DAY), Code::FromFuture),
            (t.reissue(&valid[0], t.now() - LEASE), Code::Expired),
        ] {
            group.take(1, &valid)?;
            let bad = [bad];
            let results = group.hand_over(1, &bad)?.unwrap_or_default();
            results_are(Op::Forward, &bad, &[Refused(code)], &results)?;
        }
        Ok(())
    })
    .tick();
    s.add("cache/forward/the-same-members-renewed", "FEED-11 FEED-10", |t| {
        let mut group = Group::empty(t)?;
        let renewed = group.leases(2);
        let old = renewed.iter().map(|lease| t.reissue(lease, t.now() + HOUR - LEASE));
        group.take(1, &old.collect::<Vec<_>>())?;
        group.is_served()?;
        group.take(1, &renewed)?;
        t.jump_to(t.now() + 2 * HOUR)?;
        group.is_served()
    })
    .tick();
    s.needs(&[Profile::Forward, Profile::Relay]);
    s.add("cache/missed/another-sender-or-number", "FEED-5", |t| {
        let audience = Audience::of_followers(t)?;
        audience.post()?;
        let followers = audience.served(&audience.post()?);
        let (one, other) = (followers[0], followers[followers.len() - 1]);
        [(one, 1), (other, 1), (one, 2), (one, 2)]
            .into_iter()
            .try_for_each(|(who, count)| is_sent_again(&audience, who, count))
    })
    .tick();
}
