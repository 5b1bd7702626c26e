//! The forwarder: what it passes on, to whom, and how much.

use super::counting::{SPOILERS, refused_posts};
use super::group::Group;
use crate::blocks::{block, domains};
use crate::records::by;
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    let mut add = |name: &str, script: fn(&Rig, Group) -> Check| {
        let id = format!("feed/forwarder/{name}");
        s.add(id, "FEED-11", move |t| script(t, Group::at_depth(t, 1)?)).tick();
    };
    passing_on(&mut add);
    keeping(&mut add);
    s.add("feed/forwarder/leaves-out-what-it-blocks", "FEED-11 SEC-2", |t| {
        block(t, domains("bad.example"));
        let mut group = Group::at_depth(t, 1)?;
        let free = t.post(&group.feed.tag, t.now());
        let records = [by(t, t.client_at("bad.example"), &free), free];
        group.passes_on(&group.feed.next(DAY, &records), &records[1..])?;
        let what = "those that are sent the blocked post by `deliver`";
        expect(what, NOBODY, t.recipients(Op::Deliver, &records[0])).citing("SEC-2")
    })
    .tick();
    // The other cases pass a node that drops its group, since they cannot know its limits.
    s.add("feed/forwarder/takes-a-small-group", "FEED-11 FEED-12", |t| {
        let mut group = Group::at_depth(t, 1)?;
        group.is_served().citing("FEED-11")?;
        group.is_served().citing("FEED-11")?;
        let last = group.feed.next_post(0);
        group.passes_on(&last, &last.records).citing("FEED-11")?;
        if group.members.is_empty() {
            let expected = "that an idle node serves a group of three to the end of a short feed";
            return fail(expected, "it has refused the `forward`, or dropped the group");
        }
        Ok(())
    })
    .should()
    .tick();
    s.needs(&[Profile::Forward, Profile::Balance]);
    s.add("feed/forwarder/keeps-to-its-capacity", "FEED-12", keeps_to_its_capacity).tick();
}

type Add<'a> = dyn FnMut(&str, fn(&Rig, Group) -> Check) + 'a;

fn passing_on(add: &mut Add) {
    add("passes-on/posts-retractions-and-heartbeats", |t, mut group| {
        let mut records = posts(t, &group.feed.tag, 3);
        records[0] = t.revoke(&records[0], t.now());
        group.passes_on(&group.feed.next(DAY, &records), &records)?;
        group.passes_on(&group.feed.next(DAY, &[]), &[])
    });
    add("passes-on/records-that-it-has-seen-or-refuses", |t, mut group| {
        let seen = [t.post(&group.feed.tag, t.now())];
        t.deliver(&seen)?;
        let records = [&seen[..], &refused_posts(&group.feed)].concat();
        group.passes_on(&group.feed.next(DAY, &records), &records)
    });
    add("passes-on/each-batch-once-in-any-order", |_, mut group| {
        let [second, third] = [(); 2].map(|()| group.feed.next_post(DAY));
        group.passes_on(&third, &third.records)?;
        group.keeps(&third)?;
        group.passes_on(&second, &second.records)?;
        group.keeps(&second)?;
        group.keeps(&third)
    });
    add("passes-on/although-a-member-fails", |t, group| {
        let [failing, others @ ..] = &group.members[..] else { return Ok(()) };
        t.on(&[*failing], &[Op::Deliver], "hang up", Act::HangUp);
        for _ in 0..2 {
            let deliver = group.feed.next_post(DAY);
            group.feed.send(&deliver)?;
            t.round()?;
            let mut served = t.recipients(Op::Deliver, &deliver.records[0]);
            served.retain(|who| who != failing);
            if served != others && group.is_dropped()? {
                break;
            }
            expect("the other members that are sent the post by `deliver`", others, &served)?;
        }
        Ok(())
    });
    add("passes-on/until-a-lease-ends", |t, mut group| {
        let mut leases = group.leases(2);
        let expiry = t.now() + HOUR;
        leases[0] = t.reissue(&leases[0], expiry - LEASE);
        group.take(1, &leases)?;
        group.is_served()?;
        t.jump_to(expiry)?;
        group.members.retain(|&who| who != t.origin(&leases[0]));
        group.is_served()
    });
}

fn keeping(add: &mut Add) {
    add("keeps/batches-that-do-not-count", |t, mut group| {
        let whole = group.feed.next(DAY, &posts(t, &group.feed.tag, 2));
        for (name, spoil) in SPOILERS {
            let mut deliver = whole.clone();
            spoil(t, &mut deliver);
            t.note(format!("the next batch is {}", name.replace('-', " ")));
            group.keeps(&deliver)?;
        }
        group.passes_on(&whole, &whole.records)
    });
    add("keeps/batches-from-before-its-watch", |_, group| {
        group.feed.number.set(group.feed.number.get() - 2);
        group.keeps(&group.feed.next_post(DAY))
    });
    add("keeps/what-is-not-of-its-feed", |t, group| {
        group.keeps(&posts(t, &group.feed.tag, 1).into())?;
        group.keeps(&group.feed.of_another_relay().next_post(DAY))?;
        group.keeps(&group.feed.of_another_tag()?.next_post(DAY))
    });
    add("keeps/batches-once-it-has-unsubscribed", |t, group| {
        t.app().follow("unsubscribe", &[group.feed.tag.as_str()])?;
        group.keeps(&group.feed.next_post(DAY))
    });
}

fn keeps_to_its_capacity(t: &Rig) -> Check {
    // Ten posts to a group of three fit, and eleven do not.
    const CAPACITY: u64 = 50_000;
    t.declare(Capacity { relay: CAPACITY, ..AMPLE });
    let mut group = Group::empty(t)?;
    let leases = group.leases(3);
    for _ in 0..15 {
        // A group that it has dropped and takes again brings no new allowance.
        group.take(1, &leases)?;
        group.feed.send(&group.feed.next_post(DAY))?;
        t.round()?;
        t.jump_to(t.now() + HOUR)?;
    }
    let sent = t.seen(|seen| match &seen.request {
        Request::Deliver(deliver) => Some(size(&deliver.records)),
        _ => None,
    });
    let bytes: u64 = sent.iter().sum();
    if bytes > CAPACITY {
        let expected = format!("in a day, records of at most {CAPACITY} bytes sent by `deliver`");
        return fail(expected, format!("{bytes} bytes in 16 hours"));
    }
    Ok(())
}
