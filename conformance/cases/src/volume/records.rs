//! Many records by each door: of one tag, of many tags, of many origins, and versions of one.

use std::time::{Duration, Instant};

use tagring_spec::digest::Range;
use tagring_spec::limits::{LEAVE_TIMEOUT, MAX_BATCH};

use super::{A_THOUSAND, HUNDREDS, THOUSANDS};
use crate::contents::*;
use crate::entries::FIRST_READING;
use crate::forgeries::forgery;
use crate::hand_over::displaced;
use crate::identity::impostor_of;
use crate::passage::Passage;
use crate::records::Door::{self, Changes, Deliver, History, Publish, Store};
use crate::records::by;
use crate::support::*;

const LEASES: Door = Store(Ring::Relay);
const POSTS: Door = Store(Ring::Storage);

type Make = fn(&Rig, &mut Passage, usize) -> Check<Vec<Record>>;

/// A name, how to make so many records, and how many go through each door.
type Shape = (&'static str, Make, &'static [(Door, usize)]);

const SHAPES: [Shape; 4] = [
    (
        "posts-of-one-tag",
        |t, passage, count| {
            let tag = passage.tag(t)?;
            Ok((0..count as u64).map(|n| t.post(&tag, t.now() + n / 3)).collect())
        },
        &[
            (POSTS, THOUSANDS),
            (Publish, A_THOUSAND),
            (Deliver, THOUSANDS),
            (History, A_THOUSAND),
            (Changes, A_THOUSAND),
        ],
    ),
    (
        "tags",
        |t, passage, count| {
            let tags: Vec<Tag> = (0..count).map(|_| t.tag()).collect();
            passage.admit(t, &tags)?;
            let model = |tag| passage.door.record_of(t, Author, tag);
            Ok(tags.iter().map(model).collect())
        },
        &[(LEASES, A_THOUSAND), (POSTS, A_THOUSAND), (Deliver, HUNDREDS), (Changes, HUNDREDS)],
    ),
    (
        "origins",
        |t, passage, count| {
            let tag = passage.tag(t)?;
            Ok((0..count).map(|_| passage.door.record_of(t, t.extra(None), &tag)).collect())
        },
        &[(POSTS, HUNDREDS), (History, HUNDREDS)],
    ),
    (
        "versions",
        |t, passage, count| {
            let first = passage.door.record(t, &passage.tag(t)?);
            let version = |n| match n % 2 {
                0 => t.reissue(&first, first.version + n),
                _ => t.revoke(&first, first.version + n),
            };
            Ok((0..count as u64).map(version).collect())
        },
        &[(LEASES, HUNDREDS), (POSTS, HUNDREDS), (Deliver, HUNDREDS)],
    ),
];

pub(super) fn cases(s: &mut Cases) {
    for (name, make, doors) in SHAPES {
        for &(door, count) in doors {
            s.needs(&[door.profile()]);
            let id = format!("volume/{}/{count}-{name}", door.name());
            s.add(id, door.duty(), move |t| {
                t.allow_many_connections()?;
                let mut passage = Passage::open(t, door, 1)?;
                let all = make(t, &mut passage, count)?;
                passes(t, passage, &all)
            })
            .tick();
        }
    }
    s.needs(&[Profile::Storage]);
    s.add(format!("volume/hand-over/{A_THOUSAND}-posts"), "REPAIR-2 REPAIR-4", |t| {
        let (first, newcomer) =
            displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
        let all = posts(t, &first[0].tag, A_THOUSAND as u64);
        for batch in all.chunks(MAX_BATCH) {
            let results = t.results(Visitor, t.store_request(batch, &[newcomer]))?;
            results_are(Op::Store, batch, &[Taken], &results).citing("STORE-5")?;
        }
        t.behave();
        reach_their_holders(t, 4, &all)
    })
    .tick();
    s.add(format!("volume/leave/{A_THOUSAND}-posts"), "REPAIR-7", leaves).tick();
    s.add(format!("volume/forgery/{HUNDREDS}-silent-origins"), "REC-11", tries_each).tick();
    s.needs(&[Profile::Client]);
    s.add(format!("volume/deliver/{A_THOUSAND}-origins"), "REC-10 NET-2 SUB-4", knows_each).tick();
    s.needs(&[Profile::Roster]);
    s.add(format!("volume/roster/{A_THOUSAND}-entries"), "ROSTER-3 ROSTER-5", lists_each).tick();
    s.needs(&[Profile::Storage]);
    s.add(format!("volume/split/{HUNDREDS}-tags"), "SPLIT-1 SPLIT-5", keeps_each).tick();
}

/// Brings the records, and the first of them again, when a bounded memory has forgotten them.
fn passes(t: &Rig, mut passage: Passage, all: &[Record]) -> Check {
    let door = passage.door;
    if matches!(door, Store(_)) {
        // So no single round has to move more than a slow node can on a busy machine.
        crate::repair::spread(t, all.get(A_THOUSAND..).unwrap_or_default());
    }
    passage.bring(t, all)?;
    if door.has_results() {
        passage.bring(t, &all[..8])?;
    }
    if matches!(door, Store(_)) {
        let kept = newest(all);
        reach_their_holders(t, 4, &kept).citing("REPAIR-2")?;
        // Repair has to find a small difference too, wherever it lies.
        let ends = [kept.iter().min_by_key(|r| r.place()), kept.iter().max_by_key(|r| r.place())];
        let lost: Vec<Record> = ends.into_iter().flatten().cloned().collect();
        t.idle()?;
        crate::changes::lose(t, &lost);
        t.alert()?;
        reach_their_holders(t, 4, &lost).citing("REPAIR-2")?;
    }
    let highest = all.iter().map(|record| record.version).max().unwrap_or(0);
    let last = [t.revoke(&all[0], highest + 1)];
    if let Store(ring) = door {
        // A node may keep sums for whole parts of a large ring, which one record has to change.
        let half = Range::of_keys(Id::ZERO, Id::shifted(1, 255));
        for change in [&[][..], &last] {
            passage.bring(t, change)?;
            let kept = newest(&passage.brought);
            for range in [Range::ALL, half] {
                digest_is(t, ring, range, 0, &kept).citing("REPAIR-1")?;
            }
        }
    }
    if matches!(door, Store(_) | Deliver) {
        // A clean-up may trim what it keeps, and a start may load only a part.
        t.round()?;
        passage.restart(t)?;
        let replaced = beyond(all, &newest(all));
        passage.bring(t, if door == Deliver { &all[..8] } else { &replaced })?;
    }
    passage.shows(t)?;
    if matches!(door, Publish | Changes) {
        passage.bring(t, &last)?;
        passage.shows(t)?;
    }
    Ok(())
}

fn leaves(t: &Rig) -> Check {
    t.member(1)?;
    t.on(&[], &[Op::Compare, Op::Offer, Op::Store], "are busy", Act::Refuse(Code::Busy));
    let all = posts(t, &t.tag(), A_THOUSAND as u64);
    t.give(&all)?;
    t.idle()?;
    t.behave();
    let began = Instant::now();
    t.leave(Node)?;
    // On a busy machine, a node may use its right to give up.
    if began.elapsed() >= Duration::from_millis(LEAVE_TIMEOUT) {
        return Ok(());
    }
    none("holders that lack a record", &lacking(t, &all, &[Node]))
}

/// A few origins come back, among many that stay away.
fn tries_each(t: &Rig) -> Check {
    t.allow_many_connections()?;
    t.member(1)?;
    let model = t.post(&t.tag(), t.now());
    let origins: Vec<Who> = (0..HUNDREDS).map(|_| t.extra(None)).collect();
    t.note(format!("{HUNDREDS} origins fail every request"));
    t.with(|w| origins.iter().for_each(|&who| w.party(who).down = true));
    let all: Vec<Record> = origins.iter().map(|&who| forgery(t, &by(t, who, &model))).collect();
    t.give(&all).citing("REC-7")?;
    t.round()?;
    let back: Vec<Who> = origins.iter().rev().step_by(23).copied().collect();
    let disowned: Vec<Record> = all.iter().rev().step_by(23).cloned().collect();
    t.up(&back);
    let ids: Vec<Id> = disowned.iter().map(Record::id).collect();
    let bound = 8 * HUNDREDS.div_ceil(64) as u64 + 1;
    soon_none(t, bound, "disowned records that it has", || fetched(t, &ids))?;
    has_each(t, &beyond(&all, &disowned))
}

/// It must not forget the first origin's key or URL, for all that came later.
fn knows_each(t: &Rig) -> Check {
    t.allow_many_connections()?;
    let mut passage = Passage::open(t, Deliver, 1)?;
    let model = t.post(&passage.tag(t)?, t.now());
    let origins: Vec<Who> = (0..A_THOUSAND).map(|_| t.extra(None)).collect();
    passage.bring(t, &origins.iter().map(|&who| by(t, who, &model)).collect::<Vec<_>>())?;
    t.round()?;
    let sample = [origins[0], origins[A_THOUSAND / 2], origins[A_THOUSAND - 1]];
    for who in sample {
        let claim = by(t, impostor_of(t, who), &model);
        passage.refuses(t, &[], &claim, &[Code::BadIdentity]).citing("NET-2")?;
    }
    t.down(&sample);
    t.restart()?;
    let later = sample.map(|who| by(t, who, &model));
    results_are(Op::Deliver, &later, &[Taken], &t.deliver(&later)?)
}

fn lists_each(t: &Rig) -> Check {
    t.allow_many_connections()?;
    t.lay_out(1);
    // Each has a registered domain and a zone of its own, so no cap applies.
    let member = |n: usize| t.extra(Some((parsed(&format!("2001:db8:{n:x}::2")), 0)));
    let members: Vec<Who> = (0..A_THOUSAND).map(member).collect();
    let entries = t.entries(&members);
    t.with(|w| members.iter().for_each(|&who| w.enter(who, &[])));
    t.enter(&[P(1)], &entries);
    t.start(&[], &[P(1)])?;
    soon_none(t, FIRST_READING, "entries that its roster lacks", || t.untaken(&entries))
        .citing("ROSTER-5")?;
    t.down(&[P(1)]);
    t.round()?;
    t.restart()?;
    none("entries that its roster lacks after a restart", &t.untaken(&entries)?)
}

fn keeps_each(t: &Rig) -> Check {
    t.with(|w| w.network.copies = 1);
    t.member(1)?;
    t.on(&[], &[Op::Split], "are busy", Act::Refuse(Code::Busy));
    let decides = |tag: &Tag| t.holders(t.ring(), tag) == [P(1)];
    let (tags, split): (Vec<Tag>, _) =
        ((0..HUNDREDS).map(|_| t.tag_where(decides)).collect(), t.split(1, 1));
    tags.iter().try_for_each(|tag| t.impose(tag, split))?;
    t.restart_as_member()?;
    // One request for each key would cost more than all the rest.
    for batch in tags.chunks(MAX_BATCH) {
        let posts: Vec<Record> = batch.iter().map(|tag| t.post(tag, t.now())).collect();
        results_are(Op::Offer, &posts, &[Refused(Code::WrongLevel)], &t.offer(&posts)?)?;
    }
    Ok(())
}
