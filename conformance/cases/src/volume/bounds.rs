//! The numbers that requirements name, and the tails of a node's tables and loops.

use tagring_spec::limits::{MAX_BATCH, MAX_TAGS_PER_CALL, MIN_DISK_LIMIT};

use super::{A_THOUSAND, HUNDREDS};
use crate::contents::*;
use crate::entries::FIRST_READING;
use crate::fairness::long_post;
use crate::identity::impostor_of;
use crate::passage::Passage;
use crate::records::{Door, by};
use crate::support::*;
use tagring_runner::world::WrongClock;

/// A relay remembers this many versions (BAL-11).
const REMEMBERED: usize = 16_384;
const SEEDS: usize = 16;
/// A roster may refuse a new domain once it has this many under the registered domain.
const SUBDOMAINS: usize = 64;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Balance, Profile::Relay]);
    s.add(format!("volume/spike/repeats-after-{REMEMBERED}-posts"), "BAL-11", repeats).tick();
    s.needs(&[Profile::Balance, Profile::Storage]);
    s.add(format!("volume/full/{HUNDREDS}-tags"), "FAIR-6", refusals).tick();
    s.needs(&[Profile::Ring]);
    s.add("volume/self-lookup/16-seeds", "RING-15", |t| {
        t.lay_out(SEEDS);
        t.join(&peers(1..=SEEDS))?;
        t.forget();
        let own = t.id(Node);
        soon_none(t, 40, "seeds that have not been asked for the node's own ID", || {
            let asked = t.asked(|request| matches!(request, Request::Lookup(l) if l.key == own));
            Ok(beyond(&peers(1..=SEEDS), &asked))
        })
    })
    .tick();
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        for (name, tags, each) in [("300-tags", HUNDREDS, 1), ("1100-records", 4, A_THOUSAND / 4)] {
            s.add(format!("volume/repair/{ring}/{name}"), "REPAIR-2", move |t| {
                t.allow_many_connections()?;
                t.member(1)?;
                let origins: Vec<Who> = (0..each).map(|_| t.extra(None)).collect();
                let mut all = Vec::new();
                for tag in (0..tags).map(|_| t.tag()) {
                    all.extend(
                        origins.iter().map(|&who| Door::Store(ring).record_of(t, who, &tag)),
                    );
                }
                t.plant(&[P(1)], &all);
                t.give(&all)?;
                t.rounds(4)?;
                t.note("p1 loses every record");
                t.with(|w| all.iter().for_each(|record| w.party(P(1)).store.remove(record)));
                t.alert()?;
                reach_their_holders(t, 4, &all)
            })
            .tick();
        }
    }
    s.needs(&[Profile::Client]);
    origins(s);
    leases(s);
    s.needs(&[Profile::Roster]);
    rosters(s);
}

/// An hour passes after each batch, so the relay has to take all of them until the spike.
fn repeats(t: &Rig) -> Check {
    t.with(|w| w.network.copies = 1);
    t.declare(Capacity { relay: 24 * MAX_BATCH as u64 * 1650, ..AMPLE });
    t.member(1)?;
    t.on(&[], &[Op::Store], "are busy", Act::Refuse(Code::Busy));
    let (tag, mut taken) = (t.held_tag(), Vec::new());
    let calm = REMEMBERED / MAX_BATCH - 1;
    for turn in 0..calm + 25 {
        let batch = posts(t, &tag, MAX_BATCH as u64);
        let results = t.publish(&batch)?;
        let is_refusing = results.iter().any(|result| *result != Taken);
        let posts = batch.into_iter().zip(results).filter(|(_, result)| *result == Taken);
        taken.push(posts.map(|(post, _)| post).collect::<Vec<_>>());
        t.forget();
        if turn < calm {
            t.jump_to(t.now() + HOUR + 1)?;
        } else if is_refusing {
            break;
        }
    }
    // A relay may take a batch in any order, so only whole batches are sure to be remembered.
    while taken.iter().map(Vec::len).sum::<usize>() > REMEMBERED {
        taken.remove(0);
    }
    let Some(oldest) = taken.iter().find(|batch| !batch.is_empty()) else {
        return fail("a post that `publish` takes", "none").citing("BAL-8");
    };
    // The relay is also a decider, and may have split the tag.
    results_are(Op::Publish, oldest, &[Taken, Refused(Code::WrongLevel)], &t.publish(oldest)?)
}

fn refusals(t: &Rig) -> Check {
    t.declare(Capacity { disk_limit: MIN_DISK_LIMIT, ..AMPLE });
    t.member(1)?;
    let all: Vec<Record> = (0..HUNDREDS + 48).map(|_| long_post(t, Author, &t.tag())).collect();
    let mut tags = Vec::new();
    for batch in all.chunks(MAX_BATCH) {
        let results = batch.iter().zip(t.store(batch)?);
        tags.extend(results.filter(|(_, r)| *r == Refused(Code::Full)).map(|(post, _)| &post.tag));
    }
    t.restart_as_member()?;
    tags.iter().step_by(7).chain(tags.last()).try_for_each(|tag| {
        let query = wire::History { selection: selection(tag, 0, 1), before: None };
        expect(&format!("`full` for #{tag}"), true, t.observe::<wire::Page>(query)?.full)
    })
}

fn origins(s: &mut Cases) {
    s.add(format!("volume/origins/{A_THOUSAND}-stay-pinned-and-known"), "REC-10 NET-2", |t| {
        t.allow_many_connections()?;
        let mut passage = Passage::open(t, Door::Deliver, 1)?;
        let tag = passage.tag(t)?;
        let origins: Vec<Who> = (0..A_THOUSAND).map(|_| t.extra(None)).collect();
        let post = |&who: &Who| by(t, who, &t.post(&tag, t.now()));
        passage.bring(t, &origins.iter().map(post).collect::<Vec<_>>())?;
        let sample: Vec<Who> = origins.iter().step_by(157).copied().collect();
        for &who in &sample {
            let bad = post(&impostor_of(t, who));
            passage.refuses(t, &[], &bad, &[Code::BadIdentity]).citing("NET-2")?;
        }
        t.down(&sample);
        t.restart()?;
        let later: Vec<Record> = sample.iter().map(post).collect();
        results_are(Op::Deliver, &later, &[Taken], &t.deliver(&later)?)
    })
    .tick();
}

fn leases(s: &mut Cases) {
    fn call(t: &Rig, name: &str, tags: &[Tag]) -> Check {
        tags.chunks(MAX_TAGS_PER_CALL).try_for_each(|tags| {
            t.app().follow(name, &tags.iter().map(Tag::as_str).collect::<Vec<_>>()).map(drop)
        })
    }
    fn arrive(t: &Rig, bound: u64, tags: &[Tag], kind: &str, since: Millis) -> Check {
        soon_none(t, bound, &format!("tags for which the relay has no new {kind}"), || {
            let is_new = |r: &&Record| r.statement.kind() == kind && r.version >= since;
            let held: Vec<Tag> = t.with(|w| {
                w.party(P(1)).store.records().filter(is_new).map(|r| r.tag.clone()).collect()
            });
            Ok(beyond(tags, &held).iter().map(Tag::to_string).collect())
        })
    }
    fn stage(t: &Rig) -> Check<Vec<Tag>> {
        t.with(|w| w.network.copies = 1);
        t.client(1).map(|()| (0..HUNDREDS).map(|_| t.tag()).collect())
    }
    s.add(format!("volume/renew/{HUNDREDS}-tags"), "SUB-2 SUB-3 SUB-1", |t| {
        let tags = stage(t)?;
        call(t, "subscribe", &tags)?;
        arrive(t, 2, &tags, "subscription", 0).citing("SUB-1")?;
        t.jump_to(t.now() + LEASE * 3 / 4)?;
        arrive(t, 2, &tags, "subscription", t.now())?;
        call(t, "unsubscribe", &tags)?;
        arrive(t, 2, &tags, "unsubscription", 0).citing("SUB-3")
    })
    .tick();
    s.add(format!("volume/clock/{HUNDREDS}-misdated-subscriptions"), "CLOCK-2", |t| {
        let tags = stage(t)?;
        let wrong = WrongClock { by: HOUR as i64, shared: true };
        t.wrong_round(wrong, || call(t, "subscribe", &tags))?;
        arrive(t, 8, &tags, "subscription", 0)
    })
    .tick();
}

fn rosters(s: &mut Cases) {
    s.add("volume/roster/16-seeds", "ROSTER-5", |t| {
        t.lay_out(SEEDS);
        let seeds = peers(1..=SEEDS);
        t.enter(&seeds, &[]);
        t.start(&[], &seeds)?;
        soon_none(t, 4, "seeds that have not been sent `roster` with `since` 0", || {
            Ok(beyond(
                &seeds,
                &t.asked(|request| matches!(request, Request::Roster(r) if r.since == 0)),
            ))
        })
    })
    .tick();
    s.add("volume/roster/64-under-one-registered-domain", "ROSTER-4 ROSTER-5 ROSTER-3", |t| {
        t.lay_out(1);
        let member = |n: usize| {
            let (who, domain) = (t.extra(None), parsed(&format!("n{n}.many.example")));
            t.with(|w| w.add(who, Some(domain), Some((w.address_at(0), 0))));
            who
        };
        let members: Vec<Who> = (0..SUBDOMAINS).map(member).collect();
        let entries = t.entries(&members);
        t.enter(&[P(1)], &entries);
        t.start(&[], &[P(1)])?;
        t.takes(FIRST_READING, &entries).citing("ROSTER-5")?;
        t.note("a cap holds for new domains only");
        let renewed = [t.with(|w| w.entry(members[0], w.now() + 1))];
        t.introduce(members[0], &renewed[0])?;
        t.takes(2, &renewed)?;
        t.restart()?;
        t.takes(0, &entries[1..]).citing("ROSTER-3")
    })
    .tick();
}
