//! What a member may remember of who holds, who decides, who subscribes and what it has passed on.

use crate::contents::*;
use crate::passage::Passage;
use crate::placement::acts_as;
use crate::records::{Door, at};
use crate::relay::{reaches, relayed, subscribers};
use crate::splits::holder_of;
use crate::support::*;

const NOT_HOLDER: wire::Outcome = Refused(Code::NotHolder);

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("cache/holder/{ring}/another-without"), "STORE-5 STORE-4", move |t| {
            t.member(7)?;
            let tag = t.tag_where(|tag| t.holders(ring, tag)[0] == P(7));
            let (own, other) = (t.held_tag(), t.holders(ring, &tag)[1]);
            for (holder, tag, without) in [
                (false, &tag, &[][..]),
                (true, &tag, &[P(7)]),
                (false, &tag, &[]),
                (false, &tag, &[other]),
                (true, &tag, &[other, P(7)]),
                (true, &own, &[]),
                (false, &own, &[Node]),
                (true, &own, &[]),
            ] {
                acts_as(t, holder, tag, without)?;
            }
            Ok(())
        });
        s.add(format!("cache/holder/{ring}/after-the-ring-has-changed"), "STORE-4", ring_changes);
        s.add(format!("cache/decider/{ring}/another-tag-or-sender"), "SPLIT-1", deciders);
    }
    for operation in [Op::Store, Op::Offer, Op::Publish] {
        s.needs(&[profile_of(operation)]);
        let id = format!("cache/holder/{}/another-level-or-shard", operation.name());
        s.add(id, "SPLIT-5", move |t| levels(t, operation));
    }
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("cache/holder/the-other-ring", "STORE-4 SPLIT-1 RING-5", rings);
    s.needs(&[Profile::Relay]);
    s.add("cache/relay/other-subscribers", "RELAY-4 RELAY-5", audiences).tick();
    s.add("cache/relay/nearly-a-repeat", "RELAY-4 RELAY-3 RELAY-2", |t| {
        let mut passage = near_repeats(t, Door::Publish)?;
        let first = passage.brought[..1].to_vec();
        let request = wire::Publish { level: 0, records: first.clone(), nonce: None };
        let results = t.results(Visitor, request)?;
        results_are(Op::Publish, &first, &[Refused(Code::WrongOrigin)], &results)
            .citing("RELAY-2")?;
        // What it has refused is no repeat.
        let post = vec![t.post(&first[0].tag, t.now())];
        t.results(Visitor, wire::Publish { level: 0, records: post.clone(), nonce: None })?;
        t.results(Author, wire::Publish { level: 1, records: post.clone(), nonce: None })?;
        passage.bring(t, &post)?;
        passage.shows(t)
    });
    s.needs(&[Profile::Client]);
    s.add("cache/deliver/nearly-a-repeat", "SUB-4 SUB-5", |t| {
        near_repeats(t, Door::Deliver).map(drop)
    });
    s.needs(&[Profile::Storage]);
    s.add("cache/store-storage/nearly-a-repeat", "STORE-1", |t| {
        near_repeats(t, Door::Store(Ring::Storage)).map(drop)
    });
}

/// The node's own neighbours stay, so only new lookups show that it holds the tag or has ceased to.
fn ring_changes(t: &Rig) -> Check {
    t.member(7)?;
    let ring = t.ring();
    let tag = t.tag_where(|tag| t.holders(ring, tag) == peers([5, 7, 1, 3]));
    for is_holder in [false, true, false] {
        t.note(format!("the peers {} p5 and p6", if is_holder { "stop listing" } else { "list" }));
        t.with(|w| {
            for who in peers(5..=6) {
                w.party(who).listed = Ring::ALL.into_iter().filter(|_| !is_holder).collect();
                w.party(who).down = is_holder;
            }
        });
        t.rounds(3)?;
        let record = [t.record(&tag, t.now())];
        let allowed = if is_holder { Missing } else { NOT_HOLDER };
        results_are(Op::Offer, &record, &[allowed], &t.offer(&record)?)?;
    }
    Ok(())
}

fn deciders(t: &Rig) -> Check {
    t.member(11)?;
    t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
    let (ring, tag) = (t.ring(), t.held_tag());
    let decides = |who, tag: &Tag| {
        [&[][..], &[Node]]
            .iter()
            .any(|without| t.holders_without(ring, tag, without).contains(&who))
    };
    let decider = t.other_holders(ring, &tag)[0];
    let other = t.tag_where(|tag| !decides(decider, tag));
    let outsider = peers(1..=11).into_iter().find(|&who| !decides(who, &tag)).unwrap_or(Visitor);
    let mut level = 0;
    for (from, tag, is_believed) in [
        (outsider, &tag, false),
        (decider, &tag, true),
        (decider, &other, false),
        (outsider, &tag, false),
    ] {
        level += 1;
        let split = Split { version: t.now() + u64::from(level), ..t.split(level, level) };
        let came = t.tell(from, tag, split)?.is_some_and(|held| held.level == level);
        expect(&format!("it takes the split of #{tag} from {from:?}"), is_believed, came)?;
    }
    Ok(())
}

/// The node holds shard 0 at levels 0 and 1, and never shard 1.
fn levels(t: &Rig, operation: Op) -> Check {
    let tag = holder_of(t, 0)?;
    t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
    let door = if operation == Op::Publish { Door::Publish } else { Door::Store(Ring::Storage) };
    let posts = [0, 1].map(|shard| [t.post_in(&tag, 1, shard)]);
    let gives = |level, shard: usize, result| {
        let (from, mut request) = door.request(t, level, &posts[shard]);
        if operation == Op::Offer {
            request = wire::Offer { level, ..t.offer_request(&posts[shard], &[]) }.into();
        }
        let result = if result == Taken && operation == Op::Offer { Missing } else { result };
        results_are(operation, &posts[shard], &[result], &t.results(from, request)?)
    };
    let wrong = Refused(Code::WrongLevel);
    gives(0, 1, Taken)?;
    gives(1, 1, wrong)?;
    t.impose(&tag, t.split(1, 1))?;
    gives(0, 1, wrong)?;
    gives(1, 0, Taken)?;
    gives(1, 1, NOT_HOLDER)?;
    t.impose(&tag, t.split(0, 1))?;
    gives(1, 0, wrong)?;
    gives(0, 1, Taken)
}

/// One key has other holders and deciders on each ring.
fn rings(t: &Rig) -> Check {
    t.lay_out(15);
    part_the_rings(t, 15);
    t.join(&[P(1)])?;
    let holders = |ring, key| t.with(|w| w.holders(ring, key, &[]));
    for (held, other) in [(Ring::Relay, Ring::Storage), (Ring::Storage, Ring::Relay)] {
        let tag = t.tag_where(|tag| {
            holders(held, held.key(tag)).contains(&Node)
                != holders(other, held.key(tag)).contains(&Node)
        });
        let record = [Door::Store(held).record_of(t, Author, &tag)];
        for ring in [held, other, held] {
            let request = wire::Offer { ring, ..t.offer_request(&record, &[]) };
            let allowed =
                if holders(ring, held.key(&tag)).contains(&Node) { Missing } else { NOT_HOLDER };
            t.note(format!("the next `offer` names the {ring} ring"));
            results_are(Op::Offer, &record, &[allowed], &t.results(Visitor, request)?)?;
        }
    }
    Ok(())
}

/// Each post follows a change of the tag's subscribers at once.
fn audiences(t: &Rig) -> Check {
    t.member(1)?;
    let (tag, mut audience) = (t.tag(), Vec::new());
    let reach = |audience: &[Who]| reaches(t, &relayed(t, &tag)?, audience);
    reach(&audience)?;
    let mut leases = Vec::new();
    for _ in 0..2 {
        let (new, lease) = subscribers(t, &tag, 1)?;
        audience.extend(new);
        leases.extend(lease);
        reach(&audience)?;
    }
    t.give(&[t.revoke(&leases[0], t.now() + 1)])?;
    reach(&audience[1..])?;
    // One comes as another goes, so their number stays.
    t.give(&[t.reissue(&leases[0], t.now() + 2), t.revoke(&leases[1], t.now() + 1)])?;
    reach(&audience[..1])?;
    let brief = t.record(&tag, t.now() + 10 * CLOCK_SKEW - LEASE);
    t.give(std::slice::from_ref(&brief))?;
    t.jump_to(brief.version + LEASE - 1)?;
    // A relay that waits for its next round rightly finds the lease over.
    relayed(t, &tag)?;
    t.jump_to(brief.version + LEASE)?;
    reach(&audience[..1])
}

/// Each record differs from the first in one field, and so is no repeat.
fn near_repeats(t: &Rig, door: Door) -> Check<Passage> {
    let speakers = vec![parsed("author.example"), parsed("visitor.example")];
    t.with(|w| w.network.delegations.insert(parsed("blog.example"), speakers));
    let mut passage = Passage::open(t, door, 1)?;
    let tags = [passage.tag(t)?, passage.tag(t)?];
    let first = at(t, &t.post(&tags[0], t.now()), "https://blog.example/1");
    for record in [
        first.clone(),
        t.sign(Author, first.statement.clone(), &tags[1], first.version),
        t.sign(Visitor, first.statement.clone(), &tags[0], first.version),
        at(t, &first, "https://blog.example/2"),
        t.reissue(&first, first.version + 1),
        t.revoke(&first, first.version + 2),
        t.reissue(&first, first.version + 3),
    ] {
        passage.bring(t, &[record])?;
        passage.shows(t)?;
    }
    Ok(passage)
}
