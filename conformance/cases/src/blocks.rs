//! An operator's blocks, and peers that block.

use tagring_spec::Blocks;
use tagring_spec::digest::{Digest, Range};

use super::outbox::{having, is_stored, publish, sent};
use super::records::Door::{self, Changes, Deliver, History, Publish, Store};
use super::records::{at, by};
use super::relay::{reaches, subscribers};
use super::repair::repairs;
use super::support::*;

const BLOCKED: wire::Outcome = Refused(Code::Blocked);

pub(super) fn cases(s: &mut Cases) {
    for door in [Store(Ring::Relay), Store(Ring::Storage), Deliver, History, Changes] {
        s.needs(&[door.profile()]);
        origins(s, door);
    }
    for door in [Store(Ring::Relay), Store(Ring::Storage), Publish] {
        s.needs(&[door.profile()]);
        s.add(format!("block/{}/tag", door.name()), "SEC-2", move |t| {
            block(t, tags(&parsed("spam")));
            let other = door.open(t)?;
            sorts(t, door, &[door.record(t, &other)], &[door.record(t, &parsed("spam"))])
        });
    }
    for door in [Store(Ring::Storage), Publish, Deliver, History, Changes] {
        s.needs(&[door.profile()]);
        s.add(format!("block/{}/host-of-the-uri", door.name()), "SEC-2", move |t| {
            let delegation = (parsed("blog.bad.example"), vec![parsed("author.example")]);
            t.with(|w| w.network.delegations.extend([delegation]));
            block(t, domains("bad.example"));
            let post = door.record(t, &door.open(t)?);
            let blocked = at(t, &post, "https://blog.bad.example:8443/1");
            sorts(t, door, &[post], &[blocked])
        });
    }
    afterwards(s);
    s.needs(&[Profile::Client]);
    own_records(s);
    s.add("block/origin-passes-over-a-holder-that-blocks", "SEC-4", |t| {
        t.client(7)?;
        let tag = t.tag();
        let blocker = t.holders(Ring::Storage, &tag)[1];
        t.on(&[blocker], ACKS, "block every record", Act::Each(BLOCKED));
        is_stored(t, &publish(t, &tag)?, 16)
    });
    s.needs(&[Profile::Ring]);
    for (name, blocks) in [("blocked", domains("example")), ("not-allowed", allow("friend.test"))] {
        s.add(format!("block/ring-answers-a-{name}-domain"), "SEC-3", move |t| {
            block(t, blocks.clone());
            t.lay_out(3);
            t.start(&t.rings, &[])?;
            t.round()?;
            t.referral(Id::ZERO)?;
            t.ask::<Value>(Visitor, wire::Neighbours { ring: t.ring(), to: t.id(Node) })?;
            expect("the predecessor", Some(P(3)), t.notify(P(3))?.predecessor)
        });
    }
}

pub(super) fn domains(domain: &str) -> Blocks {
    Blocks { domains: [parsed(domain)].into(), ..Blocks::default() }
}

fn allow(domain: &str) -> Blocks {
    Blocks { allow: [parsed(domain)].into(), ..Blocks::default() }
}

fn tags(tag: &Tag) -> Blocks {
    Blocks { tags: [tag.clone()].into(), ..Blocks::default() }
}

/// Sets the blocks of a node that has not started.
pub(super) fn block(t: &Rig, blocks: Blocks) {
    t.note(format!("the node's blocks are {}", json!(blocks)));
    t.with(|w| w.blocks = blocks);
}

/// Restarts the node with these blocks.
fn block_from_now(t: &Rig, blocks: Blocks) -> Check {
    t.note(format!("the operator sets the blocks {}", json!(blocks)));
    let mut member = false;
    t.restart_with(|start| (start.blocks, member) = (blocks, !start.rings.is_empty()))?;
    t.forget();
    if member { t.joined() } else { Ok(()) }
}

/// Checks that of one batch, the node takes the free records and not the blocked ones.
fn sorts(t: &Rig, door: Door, free: &[Record], blocked: &[Record]) -> Check {
    let batch = [blocked, free].concat();
    let results = [vec![BLOCKED; blocked.len()], vec![Taken; free.len()]].concat();
    door.pass(t, &batch, &results)?;
    let expected: Vec<bool> = results.iter().map(|&result| result == Taken).collect();
    let taken = || batch.iter().map(|record| door.took(t, record)).collect();
    let what = format!("which are taken, of {} blocked and {} free", blocked.len(), free.len());
    t.within(door.rounds(), &what, expected.clone(), taken)?;
    t.throughout(door.rounds().min(1), &what, expected, taken)
}

fn origins(s: &mut Cases, door: Door) {
    let rows = [
        ("domain", domains("bad.example"), "notbad.example", ["bad.example", "a.b.bad.example"]),
        ("allow-list", allow("example"), "a.b.example", ["bad.test", "example.notexample"]),
    ];
    for (name, blocks, free, blocked) in rows {
        s.add(format!("block/{}/{name}", door.name()), "SEC-2", move |t| {
            block(t, blocks.clone());
            let like = door.record(t, &door.open(t)?);
            let from = |domain| by(t, t.client_at(domain), &like);
            sorts(t, door, &[from(free)], &blocked.map(from))
        });
    }
}

/// Gives a member two records, and then blocks the origin of the second.
fn held_and_blocked(t: &Rig) -> Check<[Record; 2]> {
    t.member(3)?;
    let free = t.record(&t.tag(), t.now());
    let records = [free.clone(), by(t, t.client_at("bad.example"), &free)];
    t.give(&records)?;
    block_from_now(t, domains("bad.example")).map(|()| records)
}

/// Records that the node took before the block.
fn afterwards(s: &mut Cases) {
    s.needs(&[Profile::Storage]);
    s.add("block/later/is-not-returned", "SEC-2", |t| {
        t.member(3)?;
        let free = t.post(&t.tag(), t.now() - 1);
        let blocked = t.reissue(&by(t, t.client_at("bad.example"), &free), t.now());
        t.give(&[blocked.clone(), free.clone()])?;
        block_from_now(t, domains("bad.example"))?;
        let (selection, only) = (selection(&free.tag, 0, 10), vec![free.clone()]);
        let query = wire::History { selection: selection.clone(), before: None };
        expect("`history`", &only, &t.ask::<wire::Page>(Visitor, query)?.records)?;
        let query = wire::Changes { selection, cursor: None, have: None };
        expect("`changes`", &only, &t.ask::<wire::Arrivals>(Visitor, query)?.records)?;
        let query = wire::Fetch { ids: vec![blocked.id(), free.id()] };
        expect("`fetch`", &only, &t.ask::<wire::Found>(Visitor, query)?.records)
    });
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("block/later/is-not-acknowledged-on-{ring}"), "STORE-2 SEC-2", |t| {
            let [free, blocked] = held_and_blocked(t)?;
            let newer = t.reissue(&blocked, blocked.version + 1);
            expect("the results", vec![Taken, BLOCKED], t.offer(&[free, blocked])?)?;
            expect("the result for a version that it lacks", vec![Missing], t.offer(&[newer])?)
        });
        s.add(format!("block/later/counts-in-a-digest-on-{ring}"), "REPAIR-1", move |t| {
            let digest = held_and_blocked(t)?.iter().map(|r| Digest::of(r.id(), r.version)).sum();
            let compare = wire::Compare { ring, since: 0, ranges: vec![Range::ALL] };
            let reply: wire::Digests = t.ask(Visitor, compare)?;
            expect("the digest of a free and a blocked record", vec![digest], reply.digests)
        });
        s.add(format!("block/later/is-not-repaired-on-{ring}"), "SEC-2 REPAIR-2", |t| {
            t.member(3)?;
            t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
            let [free, blocked] = [(); 2].map(|()| t.record(&t.tag(), t.now()));
            t.give(&[free.clone(), blocked.clone()])?;
            block_from_now(t, tags(&blocked.tag))?;
            t.behave();
            repairs(t, &[free])?;
            let sent = || Ok(t.recipients(Op::Store, &blocked));
            t.throughout(4, "the peers that are sent the blocked record", NOBODY, sent)
        });
    }
    s.needs(&[Profile::Relay]);
    s.add("block/later/subscriber-gets-nothing", "SEC-2 RELAY-4", |t| {
        t.member(3)?;
        let tag = t.tag();
        let (clients, leases) = subscribers(t, &tag, 2)?;
        block_from_now(t, domains(leases[0].origin.domain.as_str()))?;
        let post = [t.post(&tag, t.now())];
        expect("the results", vec![Taken], t.publish(&post)?).citing("RELAY-1")?;
        t.round()?;
        let reached = t.recipients(Op::Deliver, &post[0]).contains(&clients[0]);
        expect("the blocked subscriber gets the post", false, reached)?;
        reaches(t, &post[0], &clients[1..]).citing("RELAY-4")
    });
    s.needs(&[Profile::Client]);
    s.add("block/later/followed-tag-makes-no-event", "SEC-2", |t| {
        let tag = follower(t)?;
        let post = [t.post(&tag, t.now())];
        // The holders have the post by the time of the start, which is a gap.
        t.crash(Node);
        t.plant(&t.holders(Ring::Storage, &tag), &post);
        block_from_now(t, tags(&tag))?;
        let results = t.deliver(&post)?;
        let refusal = results == [BLOCKED] || results == [Refused(Code::NotSubscribed)];
        ensure(refusal, "the result blocked or not_subscribed", results)?;
        t.throughout(10, "the events", Vec::new(), || events(t))
    });
}

fn own_records(s: &mut Cases) {
    s.add("block/own/signs-nothing-under-a-blocked-tag", "SEC-2", |t| {
        block(t, tags(&parsed("spam")));
        t.client(4)?;
        let uri = t.uri(Node).to_string();
        // The tag is blocked in its normal form.
        let call = json!({ "uri": uri, "tags": ["#Spam"] });
        refused(&t.app().post("posts", &call)?, &[Code::Blocked])?;
        refused(&t.app().post("subscribe", &json!({ "tags": ["#Spam"] }))?, &[Code::Blocked])?;
        t.throughout(2, "the records sent", Vec::new(), || Ok(sent(t)))
    });
    s.add("block/own/needs-no-place-on-the-allow-list", "SEC-2", |t| {
        block(t, allow("friend.test"));
        t.client(4)?;
        let tag = t.tag();
        let uri = publish(t, &tag)?;
        is_stored(t, &uri, 4)?;
        expect("history", vec![uri], history(t, &tag, &[])?)
    });
    s.add("block/own/retraction-still-goes-out", "SEC-2 API-4", |t| {
        t.client(4)?;
        let tag = t.tag();
        let uri = publish(t, &tag)?;
        is_stored(t, &uri, 4).citing("PUB-5")?;
        block_from_now(t, tags(&tag))?;
        t.app().retract(&uri, &[])?;
        t.within(4, "the peers that still have the post", NOBODY, || Ok(having(t, &uri)))
    });
    s.add("block/own/unsubscription-still-goes-out", "SEC-2 SUB-3", |t| {
        let tag = follower(t)?;
        t.rounds(2)?;
        block_from_now(t, tags(&tag))?;
        t.app().follow("unsubscribe", &[tag.as_str()])?;
        t.within(2, "an unsubscription is sent", true, || {
            Ok(sent(t).iter().any(|record| record.statement == Statement::Unsubscription))
        })
    });
    s.add("block/own/waiting-post-is-not-sent", "SEC-2", |t| {
        t.client(4)?;
        t.on(&[], &[Op::Publish, Op::Store, Op::Offer], "are busy", Act::Refuse(Code::Busy));
        let tag = t.tag();
        publish(t, &tag)?;
        block_from_now(t, tags(&tag))?;
        t.behave();
        t.throughout(8, "the records sent", Vec::new(), || Ok(sent(t)))
    });
}
