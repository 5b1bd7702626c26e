//! Each change after which a node has to repair, and to share its splits, within the short bound.

use super::hand_over::no_stand_ins;
use super::repair::{held_records, repairs};
use super::splits::{holder_of, is_sent};
use super::support::*;

/// By then a node has done all that an earlier change asked of it.
pub(super) const AT_REST: u64 = 6;
/// With this many, a list of four successors does not reach the predecessor.
const PEERS: usize = 7;

type Cause = fn(&Rig) -> Check;

/// The changes that concern all records of a ring.
const CAUSES: [(&str, Cause); 4] = [
    ("a-start", |t| t.restart_as_member()),
    ("a-new-predecessor", |t| {
        let newcomer = t.between(P(PEERS), Node);
        t.list(newcomer);
        t.notify(newcomer).map(drop)
    }),
    ("a-new-successor-list", |t| {
        let newcomer = t.between(P(2), P(3));
        t.list(newcomer);
        let listed = || Ok(t.view()?.successors.contains(&newcomer));
        t.within(2, "the newcomer is in the list", true, listed).citing("RING-9")
    }),
    ("an-alert", |t| t.send(P(4), wire::Alert { ring: t.ring() }).map(drop)),
];

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        repairing(s, ring);
    }
    s.needs(&[Profile::Relay]);
    s.add("change/relay/repairs-a-renewal-under-a-split-tag", "REPAIR-2 SPLIT-8", |t| {
        let tag = holder_of(t, 0)?;
        t.impose(&tag, t.split(1, 1))?;
        let lease = t.record(&tag, t.now());
        t.give(std::slice::from_ref(&lease))?;
        t.rounds(AT_REST)?;
        // The subscriber renews at the deciders alone.
        let renewal = t.reissue(&lease, t.now());
        t.give(std::slice::from_ref(&renewal))?;
        t.within(4, "the holders of either shard that lack the renewal", NOBODY, || {
            let has = |who| t.with(|w| w.party(who).store.has(&renewal.entry()));
            Ok(peers(1..=PEERS).into_iter().filter(|&who| !has(who)).collect())
        })
    });
    // Both rings have the same loop, and these take many rounds.
    s.needs(&[Profile::Storage]);
    retrying(s);
    sharing(s);
}

/// Starts a member whose records are at all their holders, and lets it come to rest.
pub(super) fn at_rest(t: &Rig) -> Check<Vec<Record>> {
    t.with(|w| w.parameters.successors = 4);
    t.member(PEERS)?;
    let records = held_records(t, 3)?;
    repairs(t, &records)?;
    t.rounds(AT_REST)?;
    t.idle().map(|()| records)
}

/// All peers lose these records, and nobody says so.
pub(super) fn lose(t: &Rig, records: &[Record]) {
    t.note(format!("the other holders lose {} records", records.len()));
    t.with(|w| w.parties.values_mut().for_each(|p| records.iter().for_each(|r| p.store.remove(r))));
}

fn repairing(s: &mut Cases, ring: Ring) {
    for (name, cause) in CAUSES {
        s.add(format!("change/{ring}/repairs-after-{name}"), "REPAIR-2", move |t| {
            let records = at_rest(t)?;
            lose(t, &records);
            cause(t)?;
            repairs(t, &records)
        });
    }
    s.add(format!("change/{ring}/repairs-after-a-new-split"), "REPAIR-2", |t| {
        let records = &at_rest(t)?[..1];
        lose(t, records);
        t.impose(&records[0].tag, t.split(0, 0))?;
        repairs(t, records)
    });
    s.add(format!("change/{ring}/repairs-a-record-without-a-nonce"), "REPAIR-2", |t| {
        let records = at_rest(t)?;
        let mut taken = vec![t.record(&records[0].tag, t.now()), t.revoke(&records[1], t.now())];
        t.give(&taken)?;
        repairs(t, &taken)?;
        t.rounds(AT_REST)?;
        // On the relay ring this is a subscription, but what it replaces is no live one.
        taken = vec![t.reissue(&records[1], t.now())];
        t.give(&taken)?;
        repairs(t, &taken)
    });
}

fn retrying(s: &mut Cases) {
    let result = |code| (ACKS, Act::Each(Refused(code)));
    let failures = [
        ("a-failed-lookup", (&[Op::Lookup, Op::Neighbours][..], Act::Refuse(Code::Busy))),
        ("a-failed-compare", (&[Op::Compare, Op::Offer, Op::Store][..], Act::HangUp)),
        // A peer that hangs up has taken the records by then.
        ("a-failed-store", (&[Op::Store][..], Act::Refuse(Code::Busy))),
        ("not-holder", result(Code::NotHolder)),
        ("unavailable", result(Code::Unavailable)),
        ("busy", result(Code::Busy)),
        ("wrong-level", result(Code::WrongLevel)),
    ];
    for (name, (operations, act)) in failures {
        s.add(format!("change/storage/repairs-again-after-{name}"), "REPAIR-2", move |t| {
            let records = at_rest(t)?;
            // The loss of its predecessor would be a change by itself.
            let others = peers(1..PEERS);
            t.on(&others, operations, &format!("give it {}", name.replace('-', " ")), act.clone());
            no_stand_ins(t);
            lose(t, &records);
            t.alert()?;
            t.rounds(AT_REST)?;
            t.behave();
            repairs(t, &records)
        });
    }
}

fn sharing(s: &mut Cases) {
    /// Starts a decider, gives it a split, and lets it come to rest as far as it may.
    fn decider(t: &Rig, level: u8, prepare: impl FnOnce(&Tag)) -> Check<(Tag, Split)> {
        t.with(|w| w.parameters.successors = 4);
        let (tag, split) = (holder_of(t, 0)?, t.split(level, 1));
        prepare(&tag);
        t.impose(&tag, split)?;
        t.rounds(AT_REST)?;
        t.idle()?;
        t.forget();
        Ok((tag, split))
    }
    let shares =
        |t: &Rig, tag: &Tag, split| is_sent(t, 2, tag, split, &t.other_holders(t.ring(), tag));
    for (name, cause) in CAUSES {
        s.add(format!("change/split/is-shared-after-{name}"), "SPLIT-2", move |t| {
            let (tag, split) = decider(t, 1, |_| ())?;
            cause(t)?;
            shares(t, &tag, split)
        });
    }
    let older = Act::edit(|_, _, reply| reply["split"]["version"] = json!(1));
    for (name, act) in [("a-failed-request", Act::HangUp), ("another-split-in-reply", older)] {
        s.add(format!("change/split/is-shared-after-{name}"), "SPLIT-2", move |t| {
            let (tag, split) = decider(t, 1, |tag| {
                let how = format!("give it {}", name.replace('-', " "));
                t.on(&t.other_holders(t.ring(), tag)[..1], &[Op::Split], &how, act.clone());
            })?;
            t.behave();
            shares(t, &tag, split)
        });
    }
    s.add("change/split/is-shared-while-its-reach-is-above-its-level", "SPLIT-2", move |t| {
        let (tag, split) =
            decider(t, 0, |_| t.on(&[], &[Op::Split], "have posts", Act::set("held", 1)))?;
        (0..2).try_for_each(|_| shares(t, &tag, split))
    });
}
