//! IDs, nonces, tokens and cursors that differ in their last place, or lie at an end of their range.

use std::sync::{Arc, Mutex};

use tagring_spec::NodeDocument;
use tagring_spec::digest::{Digest, Entry, Place, Range};
use tagring_spec::limits::MAX_CURSOR;

use crate::contents::*;
use crate::identity::from_anyone;
use crate::passage::Passage;
use crate::records::{ALL, Door};
use crate::support::*;
use tagring_runner::rig::Draft;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("awkward/{ring}/ids-one-apart"), "STORE-2 REPAIR-1 SPLIT-1", ids_one_apart);
        s.add(format!("awkward/{ring}/digests-one-apart"), "REPAIR-2", digests_one_apart);
    }
    for &door in ALL {
        s.needs(&[door.profile()]);
        s.add(format!("awkward/{}/ids-at-both-ends", door.name()), door.duty(), move |t| {
            at_both_ends(t, door)
        });
    }
    s.needs(&[Profile::Ring]);
    s.add("awkward/ring/ids-one-apart", "RING-4", |t| {
        t.member(2)?;
        for to in beside(t.id(Node)) {
            let http = t.send(Visitor, wire::Neighbours { ring: t.ring(), to })?;
            refused(&http, &[Code::NotMember])?;
        }
        Ok(())
    });
    s.needs(&[]);
    s.add("awkward/nonces/one-character-apart", "SIG-5", |t| {
        Errand::new(t)?;
        let (request, stem) = (from_anyone(t), "n".repeat(63));
        let nonces = ["", "a", "b", "A", "-", "_"].map(|end| format!("{stem}{end}"));
        let numbers = [
            "0".repeat(16),
            "0".repeat(17),
            format!("{}1", "0".repeat(16)),
            format!("{}1", "0".repeat(15)),
        ];
        let sign = |nonce| Draft { nonce, ..t.draft(Visitor, request.clone()) }.signed();
        let all: Vec<_> = nonces.into_iter().chain(numbers).map(sign).collect();
        all.iter().try_for_each(|one| t.reply::<Value>(&request, &t.transmit(one)?).map(drop))?;
        all.iter().try_for_each(|one| refused(&t.transmit(one)?, &[Code::Replayed]).map(drop))
    });
    s.add("awkward/document/one-character-apart", "SIG-6 SIG-3", documents_one_apart);
    s.add("awkward/token/one-character-apart", "API-1", |t| {
        Errand::new(t)?;
        let right = t.app().authorization;
        let stem = &right[..right.len() - 1];
        for wrong in [stem.to_owned(), format!("{stem}x"), format!("{right}0")] {
            // A node may have marked the connection as trusted.
            t.app().status()?;
            let mut app = t.app();
            app.authorization = wrong;
            refused(&app.get("status", &[])?, &[Code::BadToken])?;
        }
        Ok(())
    });
    s.needs(&[Profile::Client]);
    for (name, filler) in
        [("longest", "\u{2_0000}é&"), ("with-controls", "\0\n\t\"\\ "), ("numeric", "0")]
    {
        s.add(format!("awkward/changes/cursors-{name}"), "SUB-7 HIST-3", move |t| {
            returns_cursors(t, filler)
        })
        .tick();
    }
}

/// The IDs that differ from this one in only one part.
fn beside(id: Id) -> [Id; 4] {
    [id + Id::ONE, id - Id::ONE, id + Id::shifted(1, 64), id + Id::shifted(1, 160)]
}

fn ids_one_apart(t: &Rig) -> Check {
    t.member(3)?;
    let (ring, record) = (t.ring(), [t.record(&t.tag(), t.now())]);
    t.give(&record)?;
    let Entry { key, id, version } = record[0].entry();
    let places = beside(id).map(|id| Place { key, id }).into_iter();
    for place in places.chain(beside(key).map(|key| Place { key, id })) {
        let entries = vec![Entry { key: place.key, id: place.id, version }];
        let results =
            t.results(Visitor, wire::Offer { entries, ..t.offer_request(&record, &[]) })?;
        let what =
            format!("`offer` says missing for the key {} and the ID {}", place.key, place.id);
        expect(&what, true, results == [Missing])?;
        let (first, last) = (place.min(record[0].place()), place.max(record[0].place()));
        for range in [Range { first: place, last: place }, Range { first, last }] {
            digest_is(t, ring, range, 0, &record).citing("REPAIR-1")?;
        }
    }
    if ring == Ring::Storage {
        none("records that `fetch` returns for other IDs", &fetched(t, &beside(id))?)
            .citing("HIST-4")?;
    }
    t.impose(&record[0].tag, t.split(1, 1))?;
    for key in beside(key) {
        let asked = wire::SplitRequest { key, ..t.share_request(&record[0].tag) };
        let reply: wire::Holding = t.ask(Visitor, asked)?;
        let what = format!("its reply to `split` for the key {key} has a split or counts a record");
        expect(&what, false, reply.split.is_some() || reply.held > 0).citing("SPLIT-1")?;
    }
    Ok(())
}

/// The other holder's digests have the node's count, and a sum that differs in its last bit.
fn digests_one_apart(t: &Rig) -> Check {
    t.member(1)?;
    let record = t.record(&t.tag(), t.now());
    let (place, own) = (record.place(), Digest::of(record.id(), record.version));
    let near = Act::invent(move |_, _, request| {
        let ranges = if let Request::Compare(asked) = request { &asked.ranges[..] } else { &[] };
        let digest = |range: &Range| match range.contains(place) {
            true => Digest { sum: own.sum + Id::ONE, ..own },
            false => Digest::default(),
        };
        json!({ "digests": ranges.iter().map(digest).collect::<Vec<_>>() })
    });
    t.on(&[], &[Op::Compare], "give a sum that is one more than the node's", near);
    t.give(std::slice::from_ref(&record))?;
    reach_their_holders(t, 4, &[record])
}

fn documents_one_apart(t: &Rig) -> Check {
    type Change = fn(&mut NodeDocument);
    let changes: [(&str, Code, Change); 4] = [
        ("domain", Code::BadIdentity, |d| d.domain = parsed(&format!("{}x", d.domain))),
        ("URL", Code::BadIdentity, |d| d.url = parsed(&format!("{}x", d.url))),
        ("network", Code::BadIdentity, |d| d.network.name.push('x')),
        ("key", Code::UnknownKey, |d| d.key.0[30] ^= 1),
    ];
    Errand::new(t)?;
    for (field, code, change) in changes {
        let sender = t.extra(None);
        t.note(format!("in the document of {sender:?}, the {field} differs at its end"));
        t.with(|w| change(&mut w.party(sender).document));
        refused(&t.send(sender, from_anyone(t))?, &[code])?;
    }
    let mut draft = t.draft(Visitor, from_anyone(t));
    draft.network.push('x');
    refused(&t.transmit(&draft.signed())?, &[Code::WrongNetwork]).map(drop).citing("SIG-3")
}

/// Keys and record IDs that start or end with the lowest and the highest byte, at one version.
fn at_both_ends(t: &Rig, door: Door) -> Check {
    let mut passage = Passage::open(t, door, 1)?;
    let ring = if door == Door::Store(Ring::Relay) { Ring::Relay } else { Ring::Storage };
    let ends = [(0, 0x00), (0, 0xff), (31, 0x00), (31, 0xff)];
    let tags = ends.map(|(at, byte)| t.tag_where(|tag| ring.key(tag).to_bytes()[at] == byte));
    passage.admit(t, &tags)?;
    let mut all: Vec<Record> = tags.iter().map(|tag| door.record_of(t, Author, tag)).collect();
    for (at, byte) in ends {
        let domain = t.with(|w| w.party(Author).node.domain.clone());
        let fits =
            |said: &Statement, tag: &Tag| said.record_id(tag, &domain).to_bytes()[at] == byte;
        all.push(if ring == Ring::Relay {
            let tag = t.tag_where(|tag| fits(&Statement::Subscription, tag));
            passage.admit(t, std::slice::from_ref(&tag))?;
            door.record_of(t, Author, &tag)
        } else {
            let mut posts = std::iter::repeat_with(|| Statement::Post { uri: t.uri(Author) });
            let post = posts.find(|post| fits(post, &tags[0])).expect("the search has no end");
            t.sign(Author, post, &tags[0], t.now())
        });
    }
    passage.bring(t, &all)?;
    if matches!(door, Door::Store(_)) {
        reach_their_holders(t, 4, &all).citing("REPAIR-2")?;
        passage.restart(t)?;
    }
    passage.shows(t)
}

/// A holder gives one post a page, and starts over for any cursor that is not exactly its own.
fn returns_cursors(t: &Rig, filler: &'static str) -> Check {
    let mut passage = Passage::open(t, Door::Changes, 1)?;
    let tag = passage.tag(t)?;
    let cursor = move |n: usize| {
        let stem = filler.repeat((MAX_CURSOR - 1) / filler.len());
        format!("{stem}{n:0>0$}", MAX_CURSOR - stem.len())
    };
    let shown = Arc::new(Mutex::new(Vec::<Record>::new()));
    let held = Arc::clone(&shown);
    let pages = Act::invent(move |_, _, request| {
        let held = tagring_runner::lock(&held);
        let asked = if let Request::Changes(asked) = request { asked.cursor.clone() } else { None };
        let next = (0..=held.len()).find(|&n| Some(cursor(n)) == asked).unwrap_or(0);
        let end = held.len().min(next + 1);
        json!({ "records": held[next..end], "cursor": cursor(end), "more": end < held.len() })
    });
    t.on(&[], &[Op::Changes], &format!("give cursors of {MAX_CURSOR} bytes"), pages);
    for restarts in [true, false] {
        let new = [(); 3].map(|()| t.post(&tag, t.now()));
        tagring_runner::lock(&shown).extend(new.clone());
        passage.bring(t, &new)?;
        passage.shows(t)?;
        if restarts {
            t.restart()?;
        }
    }
    Ok(())
}
