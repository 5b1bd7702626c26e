//! The disk limit, who gets the room, and origins that meet a full holder.

use std::collections::BTreeMap;

use tagring_spec::digest::{Digest, Range};
use tagring_spec::limits::MIN_DISK_LIMIT as LIMIT;

use super::outbox::{is_stored, publish, stays_accepted};
use super::records::by;
use super::support::*;

const FULL: wire::Outcome = Refused(Code::Full);

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Balance, Profile::Relay, Profile::Storage]);
    let mut add = |name: &str, requirements: &str, script: fn(&Rig, &mut Disk) -> Check| {
        let case = s.add(format!("fair/{name}"), requirements, move |t| {
            t.declare(Capacity { disk_limit: LIMIT, ..AMPLE });
            // On a ring of four, the node holds every tag.
            t.member(3)?;
            let mut disk = Disk { t, tag: t.tag(), taken: BTreeMap::new() };
            script(t, &mut disk)?;
            disk.has_all()
        });
        case.needs_tick =
            ["FAIR-3", "FAIR-6", "FAIR-7 REC-11"].iter().any(|id| requirements.starts_with(id));
        case.advises = name.starts_with("subdomains");
    };
    limit(&mut add);
    shares(&mut add);
    forgeries(&mut add);
    flag(&mut add);
    s.needs(&[Profile::Client]);
    origins(s);
}

type Add<'a> = dyn FnMut(&str, &str, fn(&Rig, &mut Disk) -> Check) + 'a;

/// What the node has acknowledged.
struct Disk<'a> {
    t: &'a Rig<'a>,
    tag: Tag,
    /// By record ID.
    taken: BTreeMap<Id, Record>,
}

impl Disk<'_> {
    /// Stores records, checks the reply and the limit, and gives how many were refused.
    fn store(&mut self, records: &[Record]) -> Check<usize> {
        let reply: wire::Results = self.t.ask(Visitor, self.t.store_request(records, &[]))?;
        let refused = reply.results.iter().filter(|&&result| result != Taken).count();
        let in_form = reply.results.iter().all(|result| [Taken, FULL].contains(result))
            && (refused == 0 || reply.retry_ms.is_some());
        ensure(in_form, "ok, or else full with `retry_ms`", &reply).citing("FAIR-1")?;
        let taken = records.iter().zip(reply.results).filter(|&(_, result)| result == Taken);
        self.taken.extend(taken.map(|(record, _)| (record.id(), record.clone())));
        let expected = format!("acknowledged records of at most {LIMIT} bytes in all");
        ensure(self.used() <= LIMIT, &expected, self.used()).citing("FAIR-1")?;
        Ok(refused)
    }

    fn used(&self) -> u64 {
        self.taken.values().map(Record::size).sum()
    }

    /// Stores batches of new records until the node takes none of one.
    fn flood(&mut self, mut make: impl FnMut(&Tag) -> Record) -> Check {
        loop {
            let batch: Vec<Record> = (0..16).map(|_| make(&self.tag)).collect();
            if self.store(&batch)? == batch.len() {
                self.t.note(format!("the node refuses more, at {} of {LIMIT} bytes", self.used()));
                return Ok(());
            }
        }
    }

    /// Floods with posts, each from a new origin.
    fn fill(&mut self) -> Check {
        let t = self.t;
        self.flood(|tag| by(t, t.extra(None), &t.post(tag, t.now())))
    }

    /// Checks that the node takes these records.
    fn takes(&mut self, what: &str, records: &[Record]) -> Check {
        expect(&format!("how many it refuses of {what}"), 0, self.store(records)?)
    }

    fn takes_a_newcomers_post(&mut self) -> Check {
        let t = self.t;
        let post = by(t, t.client_at("newcomer.example"), &t.post(&self.tag, t.now()));
        self.takes("one post from a new origin", &[post])
    }

    fn records(&self, ring: Ring) -> Vec<Record> {
        self.taken.values().filter(|record| record.ring() == ring).cloned().collect()
    }

    /// Checks that the node has what it has acknowledged, and nothing else.
    fn has_all(&self) -> Check {
        Ring::ALL.into_iter().try_for_each(|ring| {
            let records = self.records(ring);
            let digest = records.iter().map(|r| Digest::of(r.id(), r.version)).sum();
            // A node may keep what has expired for a while, as long as it does not count.
            let since = self.t.now() - POST_LIFETIME + 1;
            let compare = wire::Compare { ring, since, ranges: vec![Range::ALL] };
            let came = self.t.observe::<wire::Digests>(compare)?.digests;
            let what = format!("on {ring}, the digest of what it has acknowledged");
            expect(&what, vec![digest], came).citing("FAIR-1")
        })
    }
}

fn lease(t: &Rig, tag: &Tag) -> Record {
    t.sign(t.extra(None), Statement::Subscription, tag, t.now())
}

/// A post of `origin` with the longest URI.
pub(super) fn long_post(t: &Rig, origin: Who, tag: &Tag) -> Record {
    let uri = parsed(&format!("{:x<2048}", format!("{}/", t.uri(origin))));
    t.sign(origin, Statement::Post { uri }, tag, t.now())
}

fn limit(add: &mut Add) {
    add("limit-holds-for-many-origins", "FAIR-1", |t, disk| {
        disk.fill()?;
        t.rounds(2)
    });
    add("limit-holds-for-both-rings-together", "FAIR-1", |t, disk| {
        disk.flood(|tag| lease(t, tag))?;
        disk.fill()
    });
    add("limit-holds-after-a-crash", "FAIR-1", |t, disk| {
        (0..2).try_for_each(|_| {
            disk.flood(|tag| long_post(t, t.extra(None), tag))?;
            t.restart_as_member()
        })?;
        disk.flood(|tag| long_post(t, t.extra(None), tag))
    });
    add("limit-holds-when-records-grow", "FAIR-1", |t, disk| {
        let mut relisted = Vec::new();
        disk.flood(|tag| {
            let post = relisted.push_mut(long_post(t, t.extra(None), tag));
            t.revoke(post, post.version - 1)
        })?;
        t.note("each retraction is superseded by a post of more than three times its size");
        relisted.chunks(64).try_for_each(|batch| disk.store(batch).map(drop))
    });
    add("batch-over-the-limit-is-answered", "FAIR-1", |t, disk| {
        let batch: Vec<Record> = (0..100).map(|_| long_post(t, Author, &disk.tag)).collect();
        (0..2).try_for_each(|_| disk.store(&batch).map(drop))
    });
    add("full-node-takes-retractions-and-repeats", "FAIR-2", |t, disk| {
        disk.fill()?;
        let held = disk.records(Ring::Storage);
        disk.takes("the posts that it has", &held)?;
        expect("the results of `offer`", vec![Taken; held.len()], t.offer(&held)?)?;
        let retractions: Vec<Record> =
            held.iter().map(|post| t.revoke(post, t.now() + 1)).collect();
        disk.takes("their retractions", &retractions)
    });
    add("full-node-takes-unsubscriptions", "FAIR-2", |t, disk| {
        disk.flood(|tag| lease(t, tag))?;
        let held = disk.records(Ring::Relay);
        disk.takes("the subscriptions that it has", &held)?;
        let revoked: Vec<Record> = held.iter().map(|lease| t.revoke(lease, t.now() + 1)).collect();
        disk.takes("their unsubscriptions", &revoked)
    });
}

fn shares(add: &mut Add) {
    /// As many posts of one origin as fit these bytes.
    fn takes_up_to(t: &Rig, disk: &mut Disk, bytes: u64) -> Check {
        let mut all = posts(t, &disk.tag, bytes / 1536);
        while size(&all) > bytes {
            all.pop();
        }
        let what = format!("posts within {bytes} of its {LIMIT} bytes");
        all.chunks(8).try_for_each(|batch| disk.takes(&what, batch))
    }
    add("one-origin-may-fill-a-quarter", "FAIR-3", |t, disk| takes_up_to(t, disk, LIMIT / 4));
    add("one-origin-may-fill-half", "FAIR-3", |t, disk| takes_up_to(t, disk, LIMIT / 2));
    add("expiry-makes-room", "FAIR-3 REC-5", |t, disk| {
        disk.flood(|tag| t.post(tag, t.now()))?;
        disk.fill()?;
        t.jump_to(t.now() + POST_LIFETIME)?;
        t.rounds(CLEAN_UP)?;
        disk.taken.clear();
        takes_up_to(t, disk, LIMIT / 2)
    });
    add("keeps-room-for-next-month", "FAIR-3", |t, disk| {
        disk.fill()?;
        t.jump_to(t.now() + 30 * DAY)?;
        t.round()?;
        disk.takes_a_newcomers_post()
    });
    add("one-flood-leaves-room-for-others", "FAIR-4", |t, disk| {
        (0..3).try_for_each(|_| t.round().and_then(|()| disk.flood(|tag| t.post(tag, t.now()))))?;
        disk.takes_a_newcomers_post()
    });
    add("flooder-is-still-refused-after-a-crash", "FAIR-4", |t, disk| {
        disk.flood(|tag| t.post(tag, t.now()))?;
        t.restart_as_member()?;
        // The rounds of rejoining may have earned it room for one more.
        let taken = 16 - disk.store(&posts(t, &disk.tag, 16))?;
        ensure(taken <= 1, "at most one of the flooder's next 16 posts taken", taken)?;
        disk.takes_a_newcomers_post()
    });
    add("subdomains-count-as-one-origin", "FAIR-4", |t, disk| {
        disk.flood(|tag| {
            let origin = t.client_at(&format!("n{}.spam.example", t.fresh()));
            by(t, origin, &t.post(tag, t.now()))
        })?;
        disk.takes_a_newcomers_post()
    });
}

fn forgeries(add: &mut Add) {
    add("unknown-records-share-one-part", "FAIR-7 FAIR-4", |t, disk| {
        t.note("each post names a new origin that does not answer");
        disk.flood(|tag| {
            let origin = t.extra(None);
            t.with(|w| w.party(origin).down = true);
            long_post(t, origin, tag)
        })?;
        let post = long_post(t, t.client_at("newcomer.example"), &disk.tag);
        disk.takes("one post from a new origin that answers", &[post])
    });
    add("forgeries-use-none-of-their-victims-part", "FAIR-7 REC-11", |t, disk| {
        t.down(&[Author]);
        disk.flood(|tag| signed_with(t, &long_post(t, Author, tag), &other_key()))?;
        let forged = std::mem::take(&mut disk.taken);
        t.up(&[Author]);
        // The node may no longer reuse its failure to read the document, and has had no round in
        // which to drop the forgeries.
        t.jump_to(t.now() + t.with(|w| w.parameters.round_ms) + 1)?;
        disk.takes("one true post of the victim", &[long_post(t, Author, &disk.tag)])?;
        let fetch = wire::Fetch { ids: forged.into_keys().collect() };
        let left = || t.observe(fetch.clone()).map(|found: wire::Found| found.records.len());
        t.within(8, "how many forgeries it has", 0, left).citing("REC-11")
    });
}

/// `full` in the reply to `history`.
fn flag(add: &mut Add) {
    fn says_full(t: &Rig, tag: &Tag) -> Check<bool> {
        let query = wire::History { selection: selection(tag, 0, 1), before: None };
        t.observe(query).map(|page: wire::Page| page.full)
    }
    add("says-full-from-a-refusal-until-a-day-later", "FAIR-6", |t, disk| {
        disk.takes_a_newcomers_post().citing("FAIR-3")?;
        expect("`full` before any refusal", false, says_full(t, &disk.tag)?)?;
        disk.flood(|tag| long_post(t, Author, tag))?;
        expect("`full`", true, says_full(t, &disk.tag)?)?;
        let (refused_at, round) = (t.now(), t.with(|w| w.parameters.round_ms));
        t.jump_to(refused_at + (127 - CLEAN_UP) * round)?;
        t.throughout(CLEAN_UP, "`full`", true, || says_full(t, &disk.tag))?;
        t.jump_to(refused_at + DAY)?;
        // A node that counts rounds has not had its 128 yet.
        t.within(128, "`full` after a day", false, || says_full(t, &disk.tag))
    });
    add("says-full-for-each-refused-tag-after-a-crash", "FAIR-6", |t, disk| {
        disk.flood(|tag| long_post(t, Author, tag))?;
        // The node has no record of this tag, unless a little room was left.
        let other = t.tag();
        while disk.store(&[t.revoke(&t.post(&other, 0), t.now())])? == 0 {}
        t.restart_as_member()?;
        expect("`full` for the tag of the posts", true, says_full(t, &disk.tag)?)?;
        expect("`full` for the tag of the retraction", true, says_full(t, &other)?)
    });
}

fn origins(s: &mut Cases) {
    /// Publishes a post of which one holder is full. Gives its URI, and that holder.
    fn meets_a_full_holder(t: &Rig, retry_rounds: u64) -> Check<(String, Who)> {
        t.client(7)?;
        let tag = t.tag();
        let full = t.holders(Ring::Storage, &tag)[1];
        t.note(format!("{full:?} is full, and asks for a wait of {retry_rounds} rounds"));
        t.with(|w| w.party(full).full = Some(retry_rounds * w.parameters.round_ms));
        let uri = publish(t, &tag)?;
        let refused = || Ok(t.asked(|request| request.operation() == Op::Store).contains(&full));
        t.within(4, "the full holder is sent the post", true, refused).citing("PUB-4")?;
        Ok((uri, full))
    }
    fn has_room(t: &Rig, who: Who) {
        t.note(format!("{who:?} has room again"));
        t.with(|w| w.party(who).full = None);
    }
    s.add("publish/full/stays-in-the-outbox", "FAIR-5 PUB-3", |t| {
        let (uri, full) = meets_a_full_holder(t, 1)?;
        (0..3).try_for_each(|_| stays_accepted(t, &uri))?;
        let passed = t.asked(|request| match request {
            Request::Store(wire::Store { without, .. })
            | Request::Offer(wire::Offer { without, .. }) => !without.is_empty(),
            _ => false,
        });
        expect("the peers that are asked to stand in", NOBODY, passed)?;
        has_room(t, full);
        is_stored(t, &uri, 64).citing("PUB-5")
    });
    s.add("publish/full/waits-as-it-is-told", "FAIR-5", |t| {
        meets_a_full_holder(t, 20)?;
        t.idle()?;
        t.forget();
        let sent = || Ok(t.asked(|request| request.operation() == Op::Store));
        t.throughout(18, "the peers that are sent the post again", NOBODY, sent)
    })
    .should()
    .tick();
    s.add("publish/full/waits-at-most-64-rounds", "PUB-5 FAIR-5", |t| {
        let (uri, full) = meets_a_full_holder(t, 100_000)?;
        has_room(t, full);
        is_stored(t, &uri, 64)
    })
    .tick();
}
