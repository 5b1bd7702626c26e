//! Checking a record, by every way that one can reach a node.

use tagring_spec::record::{RecordFields, lifetime};

use super::identity::impostor_of;
use super::support::*;

/// A way in.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Door {
    Store(Ring),
    Publish,
    Deliver,
    /// In a holder's reply to a reader.
    History,
    /// In a holder's reply to a subscriber that catches up.
    Changes,
}

use Door::{Changes, Deliver, History, Publish, Store};

pub(super) const POSTS: &[Door] = &[Store(Ring::Storage), Publish, Deliver, History, Changes];
pub(super) const ALL: &[Door] =
    &[Store(Ring::Relay), Store(Ring::Storage), Publish, Deliver, History, Changes];
/// The doors at which the origin need not be the sender.
const RELAYED: &[Door] = &[Store(Ring::Relay), Store(Ring::Storage), Deliver, History, Changes];
/// The doors at which a record is judged at once.
const PROMPT: &[Door] = &[Store(Ring::Relay), Store(Ring::Storage), Publish, Deliver, History];

/// A name, requirements, doors, the code if the record is refused, and how to make it of a valid one.
type Row = (&'static str, &'static str, &'static [Door], Option<Code>, fn(&Rig, Record) -> Record);

const ROWS: &[Row] = &[
    ("changed-after-signing", "REC-3", ALL, Some(Code::BadSignature), |_, record| forged(&record)),
    (
        "signed-for-another-network",
        "REC-3",
        &[Store(Ring::Relay), Publish, Deliver],
        Some(Code::BadSignature),
        |t, r| {
            let secret = t.with(|w| {
                w.parties.values().find(|p| p.node == r.origin).map(|p| p.secret.clone())
            });
            let secret = secret.unwrap_or_else(other_key);
            Record::sign(
                r.statement.clone(),
                r.tag.clone(),
                r.version,
                r.origin.clone(),
                "elsewhere",
                &secret,
            )
        },
    ),
    ("uri-of-another-host", "REC-4", POSTS, Some(Code::WrongOrigin), |t, r| {
        at(t, &r, "https://p1.example/author.example")
    }),
    ("uri-of-a-subdomain", "REC-4", &[Deliver], Some(Code::WrongOrigin), |t, r| {
        at(t, &r, "https://www.author.example/1")
    }),
    ("uri-delegated-to-it", "REC-4", POSTS, None, |t, r| at(t, &r, "http://blog.example:8080?p=1")),
    (
        "uri-delegated-to-another",
        "REC-4",
        &[Store(Ring::Storage)],
        Some(Code::WrongOrigin),
        |t, r| at(t, &r, "https://news.example/1"),
    ),
    ("just-expired", "REC-5", PROMPT, Some(Code::Expired), |t, r| {
        t.reissue(&r, t.now() - lifetime(r.ring()))
    }),
    ("about-to-expire", "REC-5", PROMPT, None, |t, r| {
        t.reissue(&r, t.now() - lifetime(r.ring()) + 1)
    }),
    ("just-too-far-ahead", "REC-6", PROMPT, Some(Code::FromFuture), |t, r| {
        t.reissue(&r, t.now() + CLOCK_SKEW + 1)
    }),
    ("just-near-enough-ahead", "REC-6", PROMPT, None, |t, r| t.reissue(&r, t.now() + CLOCK_SKEW)),
    ("key-not-listed", "REC-7", ALL, Some(Code::UnknownKey), |t, r| {
        signed_with(t, &r, &other_key())
    }),
    ("former-key", "REC-7", ALL, None, |t, r| {
        let origin = t.origin(&r);
        t.with(|w| w.party(origin).document.former_keys = vec![other_key().public()]);
        signed_with(t, &r, &other_key())
    }),
    ("document-of-another-domain", "REC-7", RELAYED, Some(Code::BadIdentity), |t, r| {
        by_a_stranger(t, &r, |party| party.document.domain = parsed("else.example"))
    }),
    ("origin-unreachable", "REC-7", &[Store(Ring::Storage)], None, |t, r| {
        by_a_stranger(t, &r, |party| party.down = true)
    }),
    (
        "origin-unreachable",
        "REC-10 REC-7",
        &[Deliver, History, Changes],
        Some(Code::Unconfirmed),
        |t, r| by_a_stranger(t, &r, |party| party.down = true),
    ),
    ("origin-unreachable", "REC-7", &[Store(Ring::Relay)], Some(Code::Unconfirmed), |t, r| {
        by_a_stranger(t, &r, |party| party.down = true)
    }),
    ("origin-at-a-host-name", "NET-1", RELAYED, Some(Code::BadIdentity), |t, r| {
        by_a_stranger(t, &r, |party| {
            party.node.url = parsed(&party.node.url.as_str().replace("127.0.0.1", "localhost"));
            party.document.url = party.node.url.clone();
        })
    }),
    // The node has confirmed the visitor, which sends the request.
    (
        "origin-pinned-elsewhere",
        "NET-2",
        &[Store(Ring::Relay), Store(Ring::Storage), Deliver],
        Some(Code::BadIdentity),
        |t, r| by(t, impostor_of(t, Visitor), &r),
    ),
];

pub(super) fn cases(s: &mut Cases) {
    for &(name, requirements, doors, code, make) in ROWS {
        for &door in doors {
            s.needs(&[door.profile()]);
            let case = s.add(format!("record/{}/{name}", door.name()), requirements, move |t| {
                t.with(|w| {
                    w.network
                        .delegations
                        .insert(parsed("blog.example"), vec![parsed("author.example")]);
                    w.network
                        .delegations
                        .insert(parsed("news.example"), vec![parsed("p1.example")]);
                });
                let tag = door.open(t)?;
                if door == Deliver && requirements == "REC-5" {
                    // Or else the record would be from before the subscription.
                    t.jump_to(t.now() + POST_LIFETIME)?;
                }
                // The valid records on either side count, whatever becomes of the one between.
                let [first, odd, last] = [(); 3].map(|()| door.record(t, &tag));
                let batch = [first, make(t, odd), last];
                door.pass(t, &batch, &[Taken, code.map_or(Taken, Refused), Taken])?;
                if name == "about-to-expire" && door == Publish {
                    return Ok(());
                }
                let taken = || batch.iter().map(|record| door.took(t, record)).collect();
                let expected = vec![true, code.is_none(), true];
                t.within(door.rounds(), "which of the three are taken", expected.clone(), taken)?;
                t.throughout(door.rounds().min(1), "which of the three are taken", expected, taken)
            });
            case.needs_tick = matches!(requirements, "REC-5" | "REC-6");
        }
    }
    for door in [Store(Ring::Storage), Publish, Deliver, Changes] {
        s.needs(&[door.profile()]);
        s.add(
            format!("record/{}/retraction-needs-no-delegation", door.name()),
            "REC-4",
            move |t| {
                let delegation = (parsed("blog.example"), vec![parsed("author.example")]);
                t.with(|w| w.network.delegations.extend([delegation]));
                let post = at(t, &door.record(t, &door.open(t)?), "https://blog.example/1");
                door.takes(t, &post)?;
                t.note("blog.example delegates to nobody any more");
                t.restart_with(|start| start.network.delegations.clear())?;
                door.reopen(t)?;
                door.takes(t, &t.revoke(&post, post.version + 1))
            },
        );
    }
}

/// The record with a version that its signature does not cover.
pub(super) fn forged(record: &Record) -> Record {
    RecordFields { version: record.version + 1, ..(**record).clone() }.into()
}

pub(super) fn at(t: &Rig, record: &Record, uri: &str) -> Record {
    t.sign(Author, Statement::Post { uri: parsed(uri) }, &record.tag, record.version)
}

/// A record of the same kind from another origin.
pub(super) fn by(t: &Rig, origin: Who, record: &Record) -> Record {
    let statement = match record.ring() {
        Ring::Storage => Statement::Post { uri: t.uri(origin) },
        Ring::Relay => Statement::Subscription,
    };
    t.sign(origin, statement, &record.tag, record.version)
}

fn by_a_stranger(
    t: &Rig,
    record: &Record,
    change: fn(&mut tagring_runner::world::Party),
) -> Record {
    let stranger = t.extra(None);
    t.with(|w| change(w.party(stranger)));
    by(t, stranger, record)
}

impl Door {
    pub(super) fn name(self) -> &'static str {
        match self {
            Store(Ring::Relay) => "store-relay",
            Store(Ring::Storage) => "store-storage",
            Publish => "publish",
            Deliver => "deliver",
            History => "history",
            Changes => "changes",
        }
    }

    pub(super) fn profile(self) -> Profile {
        match self {
            Store(ring) => ring.into(),
            Publish => Profile::Relay,
            Deliver | History | Changes => Profile::Client,
        }
    }

    /// Starts the node, and gives a tag whose records it takes by this door.
    pub(super) fn open(self, t: &Rig) -> Check<Tag> {
        match self {
            Store(_) | Publish => t.member(3).map(|()| t.tag()),
            Deliver | Changes => follower(t),
            History => t.client(4).map(|()| t.tag()),
        }
    }

    /// Waits until a node that has restarted takes records by this door again.
    pub(super) fn reopen(self, t: &Rig) -> Check {
        if matches!(self, Store(_) | Publish) { t.joined() } else { Ok(()) }
    }

    /// Brings one record to the node, which must take it.
    pub(super) fn takes(self, t: &Rig, record: &Record) -> Check {
        self.pass(t, std::slice::from_ref(record), &[Taken])?;
        t.within(self.rounds(), &format!("it takes {record:?}"), true, || self.took(t, record))
    }

    pub(super) fn record(self, t: &Rig, tag: &Tag) -> Record {
        if self == Store(Ring::Relay) { t.record(tag, t.now()) } else { t.post(tag, t.now()) }
    }

    /// Brings records to the node, and checks their results if it gives any.
    pub(super) fn pass(self, t: &Rig, records: &[Record], expected: &[wire::Outcome]) -> Check {
        let results = match self {
            Store(_) => t.store(records)?,
            Publish => t.publish(records)?,
            Deliver => t.deliver(records)?,
            History | Changes => {
                t.plant(&t.holders(Ring::Storage, &records[0].tag), records);
                return if self == Changes { gap(t, &records[0].tag) } else { Ok(()) };
            }
        };
        expect("the results", expected, &results)
    }

    /// The rounds that the node has before [`Door::took`] must hold.
    pub(super) fn rounds(self) -> u64 {
        match self {
            Publish => 1,
            Changes => 10,
            _ => 0,
        }
    }

    pub(super) fn took(self, t: &Rig, record: &Record) -> Check<bool> {
        match self {
            Store(_) => t.holds(record),
            Publish => Ok(!t.recipients(Op::Store, record).is_empty()),
            Deliver | Changes => Ok(events(t)?.contains(&event_of(record))),
            History => Ok(history(t, &record.tag, &[])?.contains(&uri_of(record))),
        }
    }
}
