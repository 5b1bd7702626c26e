//! A subscriber with a disk limit that is sent posts without end.

use tagring_spec::limits::MIN_DISK_LIMIT as LIMIT;

use super::fairness::long_post;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Balance, Profile::Client]);
    let mut add = |name: &str, requirements: &str, script: fn(&Rig, &mut Inbox) -> Check| {
        s.add(format!("fair/subscriber/{name}"), requirements, move |t| {
            t.declare(Capacity { disk_limit: LIMIT, ..AMPLE });
            t.member(3)?;
            let mut inbox = Inbox { t, tag: t.tag(), taken: Vec::new() };
            t.app().subscribe(&inbox.tag)?;
            script(t, &mut inbox)?;
            expect("the events", sorted(events_of(&inbox.taken)), sorted(events(t)?))
                .citing("SUB-4")
        });
    };
    add("takes-a-quarter-of-its-limit", "FAIR-8", |t, inbox| {
        let mut all = posts(t, &inbox.tag, LIMIT / 4 / 1536);
        while size(&all) > LIMIT / 4 {
            all.pop();
        }
        inbox.takes("posts within a quarter of its limit", &all)
    });
    add("one-flood-leaves-room-for-others", "FAIR-8", |t, inbox| {
        inbox.flood(|tag| long_post(t, Author, tag))?;
        let retraction = inbox.taken.first().map(|post| t.revoke(post, t.now() + 1));
        inbox.takes("one post from a new origin", &[long_post(t, t.extra(None), &inbox.tag)])?;
        inbox.takes("one retraction of a post that it has", retraction.as_slice())
    });
    add("bound-holds-for-many-origins-and-after-a-crash", "FAIR-8", |t, inbox| {
        inbox.flood(|tag| long_post(t, t.extra(None), tag))?;
        (0..2).try_for_each(|_| {
            t.restart()?;
            inbox.flood(|tag| long_post(t, t.extra(None), tag))
        })
    });
    add("bound-holds-for-new-versions-of-few-posts", "FAIR-8", |t, inbox| {
        let few: Vec<Record> = (0..BATCH).map(|_| long_post(t, Author, &inbox.tag)).collect();
        let mut next = few.iter().cycle().zip(t.now()..);
        inbox.flood(|_| {
            let (post, version) = next.next().expect("the cycle has no end");
            t.reissue(post, version)
        })
    });
    add("bound-holds-across-subscriptions", "FAIR-8", |t, inbox| {
        (0..3).try_for_each(|_| {
            inbox.flood(|tag| long_post(t, t.extra(None), tag))?;
            t.app().follow("unsubscribe", &[inbox.tag.as_str()])?;
            t.round()?;
            inbox.tag = t.tag();
            t.app().subscribe(&inbox.tag)
        })
    });
    add("catches-up-past-a-flood", "FAIR-8 SUB-7", |t, inbox| {
        let mut all: Vec<Record> = (0..100).map(|_| long_post(t, Author, &inbox.tag)).collect();
        let honest = event_of(all.push_mut(long_post(t, t.extra(None), &inbox.tag)));
        t.plant(&[P(2)], &all);
        gap(t, &inbox.tag)?;
        let what = "the post of another origin, behind the flood, has its event";
        t.within(10, what, true, || Ok(events(t)?.contains(&honest)))?;
        t.idle()?;
        let made = events(t)?;
        inbox.taken = all.into_iter().filter(|post| made.contains(&event_of(post))).collect();
        inbox.is_bounded()
    });
}

const BATCH: usize = 8;

/// The records of which the node has made events.
struct Inbox<'a> {
    t: &'a Rig<'a>,
    tag: Tag,
    taken: Vec<Record>,
}

impl Inbox<'_> {
    /// Delivers new records, checks the reply and the bound, and gives how many were refused.
    fn deliver(&mut self, records: &[Record]) -> Check<usize> {
        let reply: wire::Results = self.t.ask(Visitor, wire::Deliver::from(records.to_vec()))?;
        let refused = reply.results.iter().filter(|&&result| result != Taken).count();
        let in_form = reply.results.iter().all(|r| [Taken, Refused(Code::Full)].contains(r))
            && (refused == 0 || reply.retry_ms.is_some());
        ensure(in_form, "ok, or else full with `retry_ms`", &reply)?;
        let taken = records.iter().zip(reply.results).filter(|&(_, result)| result == Taken);
        self.taken.extend(taken.map(|(record, _)| record.clone()));
        self.is_bounded().map(|()| refused)
    }

    fn is_bounded(&self) -> Check {
        let expected = format!("events of records of at most {} bytes in all", 2 * LIMIT);
        ensure(size(&self.taken) <= 2 * LIMIT, &expected, size(&self.taken))
    }

    /// Delivers batches of new records until the node takes none of one.
    fn flood(&mut self, mut make: impl FnMut(&Tag) -> Record) -> Check {
        loop {
            let batch: Vec<Record> = (0..BATCH).map(|_| make(&self.tag)).collect();
            if self.deliver(&batch)? == BATCH {
                self.t.note(format!("the node refuses more, at {} bytes", size(&self.taken)));
                return Ok(());
            }
        }
    }

    fn takes(&mut self, what: &str, records: &[Record]) -> Check {
        expect(&format!("how many it refuses of {what}"), 0, self.deliver(records)?)
    }
}
