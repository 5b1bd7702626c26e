//! What a node may remember of a record's checks: its signature, its key, its host and its time.

use tagring_spec::record::RecordFields;
use tagring_spec::{NodeRef, Signature};

use crate::contents::results_are;
use crate::identity::impostor_of;
use crate::outbox::{publish, signed};
use crate::passage::Passage;
use crate::records::{ALL, Door, POSTS, at, by};
use crate::support::*;

const AFTER: &str = "after-the-true-record";
const BEFORE: &str = "before-the-true-record";
const BESIDE: &str = "beside-the-true-record";

/// Changes one field of a record, and keeps the others.
type Change = fn(&Rig, &mut RecordFields, &Tag);

const FIELDS: [(&str, Change); 9] = [
    ("kind", |t, record, _| {
        record.statement = t.revoke(&record.clone().into(), 0).statement.clone()
    }),
    ("uri", |_, record, _| match &mut record.statement {
        Statement::Post { uri } => *uri = parsed(&format!("{uri}0")),
        _ => record.version += 2,
    }),
    ("tag", |_, record, other| record.tag = other.clone()),
    ("version", |_, record, _| record.version += 1),
    ("origin's domain", |_, record, _| record.origin.domain = parsed("visitor.example")),
    ("origin's URL", |t, record, _| {
        record.origin.url = t.with(|w| w.party(Visitor).node.url.clone())
    }),
    ("key", |_, record, _| record.key = other_key().public()),
    ("signature's start", |_, record, _| record.signature = flipped(record.signature, 0)),
    ("signature's end", |_, record, _| record.signature = flipped(record.signature, 62)),
];

/// A name, requirements, doors, the code, and how to make a well signed record of a valid one.
type Row = (&'static str, &'static str, &'static [Door], Code, fn(&Rig, &Record) -> Record);

const ROWS: [Row; 12] = [
    ("another-key", "REC-7", ALL, Code::UnknownKey, |t, r| signed_with(t, r, &other_key())),
    ("the-key-of-another-origin", "REC-7", ALL, Code::UnknownKey, |t, r| {
        let stranger = t.extra(None);
        signed_with(t, &by(t, stranger, r), &t.with(|w| w.party(Author).secret.clone()))
    }),
    ("another-domain", "REC-7", ALL, Code::BadIdentity, |t, r| {
        let model = by(t, t.extra(None), r);
        as_the_author(t, &model, NodeRef { url: r.origin.url.clone(), ..model.origin.clone() })
    }),
    ("another-url", "NET-2", ALL, Code::BadIdentity, |t, r| {
        let impostor = impostor_of(t, Author);
        t.with(|w| w.party(impostor).document.key = r.key);
        as_the_author(t, r, t.with(|w| w.party(impostor).node.clone()))
    }),
    ("another-host", "REC-4", POSTS, Code::WrongOrigin, |t, r| at(t, r, "https://news.example/1")),
    ("a-longer-host", "REC-4", POSTS, Code::WrongOrigin, |t, r| {
        at(t, r, "https://author.example.example/1")
    }),
    ("a-shorter-host", "REC-4", POSTS, Code::WrongOrigin, |t, r| at(t, r, "https://log.example/1")),
    ("its-host-by-another-origin", "REC-4", POSTS, Code::WrongOrigin, |t, r| {
        t.sign(Visitor, r.statement.clone(), &r.tag, r.version)
    }),
    ("a-blocked-host", "SEC-2", POSTS, Code::Blocked, |t, r| at(t, r, "https://spam.example/1")),
    ("a-blocked-subdomain", "SEC-2", ALL, Code::Blocked, |t, r| {
        by(t, t.client_at(&format!("n{}.spam.author.example", t.fresh())), r)
    }),
    ("a-version-from-the-future", "REC-6", ALL, Code::FromFuture, |t, r| {
        t.reissue(r, t.now() + DAY)
    }),
    ("an-expired-version", "REC-5", ALL, Code::Expired, |t, r| {
        t.reissue(r, t.now() - POST_LIFETIME)
    }),
];

pub(super) fn cases(s: &mut Cases) {
    for &door in ALL {
        s.needs(&[door.profile()]);
        // A holder has only one record with an ID, so no page has the two side by side.
        for order in [AFTER, BEFORE].into_iter().chain(door.has_results().then_some(BESIDE)) {
            let id = format!("cache/{}/changed-fields/{order}", door.name());
            s.add(id, "REC-3", move |t| changed_fields(t, door, order)).tick();
        }
        let id = format!("cache/{}/one-fault-after-a-valid-record", door.name());
        s.add(id, "REC-7 REC-4 REC-5 REC-6 NET-2 SEC-2", move |t| differs(t, door));
        if door.has_results() {
            let id = format!("cache/{}/the-same-record-later", door.name());
            s.add(id, "REC-5 REC-6", move |t| judges_anew(t, door)).tick();
        }
    }
    s.needs(&[Profile::Client]);
    s.add("cache/deliver/changed-fields/of-its-own-post", "REC-3", |t| {
        let mut passage = Passage::open(t, Door::Deliver, 4)?;
        let tags = [passage.tag(t)?, passage.tag(t)?];
        let uri = publish(t, &tags[0])?;
        crate::outbox::is_stored(t, &uri, 4).citing("PUB-5")?;
        let own = signed(t, &uri, &t.app().listings(&uri)?).remove(0);
        FIELDS.iter().try_for_each(|field| {
            passage.refuses(t, &[], &changed(t, &own, field, &tags[1]), &FORGED)
        })
    });
    s.add("cache/deliver/a-known-key-of-a-silent-origin", "REC-10", known_keys);
}

/// A changed origin or key is a second fault, whose code is right too.
const FORGED: [Code; 4] =
    [Code::BadSignature, Code::WrongOrigin, Code::BadIdentity, Code::UnknownKey];

fn flipped(mut signature: Signature, byte: usize) -> Signature {
    signature.0[byte] ^= 1;
    signature
}

fn changed(t: &Rig, record: &Record, (name, change): &(&str, Change), other: &Tag) -> Record {
    t.note(format!("the {name} of {record:?} is changed after signing"));
    let mut fields = RecordFields::clone(record);
    change(t, &mut fields, other);
    fields.into()
}

/// The same statement in the name of this origin, under the author's key.
fn as_the_author(t: &Rig, record: &Record, origin: NodeRef) -> Record {
    let renamed = RecordFields { origin, ..RecordFields::clone(record) }.into();
    signed_with(t, &renamed, &t.with(|w| w.party(Author).secret.clone()))
}

fn changed_fields(t: &Rig, door: Door, order: &str) -> Check {
    let mut passage = Passage::open(t, door, 1)?;
    // So a changed key is wrong for its signature alone.
    t.with(|w| w.party(Author).document.former_keys = vec![other_key().public()]);
    let other = passage.tag(t)?;
    for field in &FIELDS {
        let valid = [door.record_of(t, Author, &passage.tag(t)?)];
        let bad = [changed(t, &valid[0], field, &other)];
        if order == AFTER {
            passage.bring(t, &valid)?;
            passage.shows_under(t, &valid[0].tag)?;
            passage.take_back(t, &valid);
        }
        passage.refuses(t, if order == BESIDE { &valid } else { &[] }, &bad[0], &FORGED)?;
        if door == Door::Changes {
            // It has read the changed record once it has read the one behind it.
            passage.bring(t, &[t.post(&bad[0].tag, t.now())])?;
        }
        passage.shows_under(t, &bad[0].tag)?;
        if order == BEFORE {
            passage.take_back(t, &bad);
            passage.bring(t, &valid)?;
            passage.shows_under(t, &valid[0].tag).citing(door.duty())?;
        }
    }
    Ok(())
}

/// The valid record's URI is on a host that delegates to the author.
fn differs(t: &Rig, door: Door) -> Check {
    t.with(|w| {
        for host in ["blog.example", "spam.example"] {
            w.network.delegations.insert(parsed(host), vec![parsed("author.example")]);
        }
        w.blocks.domains.extend(["spam.example", "spam.author.example"].map(parsed));
    });
    let mut passage = Passage::open(t, door, 1)?;
    let valid = |tag: &Tag| {
        let model = door.record_of(t, Author, tag);
        let uri = format!("https://blog.example/{}", t.fresh());
        [if model.ring() == Ring::Storage { at(t, &model, &uri) } else { model }]
    };
    let warm = passage.tag(t)?;
    passage.bring(t, &valid(&warm))?;
    passage.shows(t)?;
    for (name, requirement, doors, code, make) in ROWS {
        if !doors.contains(&door) {
            continue;
        }
        t.note(format!("the next records have {}", name.replace('-', " ")));
        let mut codes = vec![code];
        // The author publishes them, so another origin is a second fault.
        codes.extend((door == Door::Publish).then_some(Code::WrongOrigin));
        codes.dedup();
        let tag = passage.tag(t)?;
        passage.refuses(t, &[], &make(t, &valid(&tag)[0]), &codes).citing(requirement)?;
        // A node may also remember only the record before, and a refusal as well.
        passage.refuses(t, &valid(&warm), &make(t, &valid(&tag)[0]), &codes).citing(requirement)?;
        passage.bring(t, &valid(&tag))?;
        passage.shows_under(t, &tag).citing(requirement)?;
    }
    Ok(())
}

/// A record that was from the future is valid later, and one that was valid expires.
fn judges_anew(t: &Rig, door: Door) -> Check {
    let mut passage = Passage::open(t, door, 1)?;
    let model = door.record_of(t, Author, &passage.tag(t)?);
    let record = [t.reissue(&model, t.now() + CLOCK_SKEW + 1)];
    passage.refuses(t, &[], &record[0], &[Code::FromFuture]).citing("REC-6")?;
    t.jump_to(t.now() + 1)?;
    passage.bring(t, &record).citing("REC-6")?;
    passage.shows(t).citing(door.duty())?;
    t.jump_to(record[0].version + tagring_spec::record::lifetime(model.ring()))?;
    passage.refuses(t, &[], &record[0], &[Code::Expired])
}

/// After a restart nothing is pinned, so only what the node knows keeps these records out.
fn known_keys(t: &Rig) -> Check {
    let mut passage = Passage::open(t, Door::Deliver, 1)?;
    let tag = passage.tag(t)?;
    let post = || t.post(&tag, t.now());
    passage.bring(t, &[post()])?;
    let (impostor, stranger) = (impostor_of(t, Author), t.extra(None));
    t.down(&[Author, impostor]);
    t.restart()?;
    let model = by(t, stranger, &post());
    let at_its_url = NodeRef { url: post().origin.url.clone(), ..model.origin.clone() };
    for bad in [
        as_the_author(t, &post(), t.with(|w| w.party(impostor).node.clone())),
        as_the_author(t, &model, at_its_url),
        signed_with(t, &post(), &other_key()),
    ] {
        let codes = [Code::Unconfirmed, Code::BadIdentity];
        passage.refuses(t, &[], &bad, &codes)?;
        let batch = [post(), bad];
        let results = t.deliver(&batch)?;
        results_are(Op::Deliver, &batch[..1], &[Taken], &results)?;
        results_are(Op::Deliver, &batch[1..], &codes.map(Refused), &results[1..])?;
    }
    Ok(())
}
