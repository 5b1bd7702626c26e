//! The points at which a node waits while it answers a request with records.

use tagring_spec::Shard;
use tagring_spec::message::Outcome;
use tagring_spec::placement::replica_keys;

use crate::contents::results_are;
use crate::passage::Passage;
use crate::records::{Door, by};
use crate::support::*;
use tagring_runner::rig::{Call, Pending, Point};
use tagring_runner::world::Http;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wait {
    /// For the document of the request's sender.
    Sender,
    /// For that of the records' origin.
    Origin,
    /// For that of another origin, whose record comes first in the batch.
    Earlier,
    /// The same with a record that comes last.
    Later,
    /// For a lookup that shows whether it is a holder.
    Lookup,
}

/// A request with records.
pub(super) struct Write {
    pub(super) from: Who,
    pub(super) request: Request,
}

impl Wait {
    pub(super) fn all_at(door: Door) -> &'static [Self] {
        match door {
            Door::Store(_) => {
                &[Self::Sender, Self::Origin, Self::Earlier, Self::Later, Self::Lookup]
            }
            Door::Publish => &[Self::Origin, Self::Lookup],
            _ => &[Self::Sender, Self::Origin, Self::Earlier, Self::Later],
        }
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Sender => "at-the-senders-document",
            Self::Origin => "at-the-origins-document",
            Self::Earlier => "at-an-earlier-record",
            Self::Later => "at-a-later-record",
            Self::Lookup => "at-a-lookup",
        }
    }

    /// Starts a node that has to wait here, and gives a tag for which it does.
    pub(super) fn stage(self, t: &Rig, door: Door) -> Check<(Passage, Tag)> {
        if self != Self::Lookup {
            let mut passage = Passage::open(t, door, 3)?;
            let tag = passage.tag(t)?;
            return Ok((passage, tag));
        }
        let (mut passage, tag) = (Passage::new(door), behind_an_owner(t, 0, 0)?);
        passage.admit(t, std::slice::from_ref(&tag))?;
        forget_lookups(t)?;
        Ok((passage, tag))
    }

    /// Whether a request that was held up here cannot have had its effect yet. A node may do
    /// without one lookup's reply, if others tell it the same.
    pub(super) fn still_holds(self, t: &Rig, pending: &Pending) -> Check<bool> {
        if self == Self::Lookup { t.stays_held(pending) } else { Ok(!pending.is_answered()) }
    }

    /// As [`Wait::held_up`], once the node is idle, so that nothing else meets the hold.
    pub(super) fn slow(self, t: &Rig, door: Door, level: u8, records: &[Record]) -> Check<Write> {
        t.idle().map(|()| self.held_up(t, door, level, records))
    }

    /// Makes a request with these records, and has a peer hold it up.
    pub(super) fn held_up(self, t: &Rig, door: Door, level: u8, records: &[Record]) -> Write {
        let (stranger, mut batch) = (t.extra(None), records.to_vec());
        let first = &records[0];
        let beside = || match first.ring() {
            Ring::Relay => by(t, stranger, first),
            Ring::Storage => {
                // In the same shard, so that it has the same result.
                let shard = Shard::of(Id::ZERO, level, first.id()).number;
                let uri = t.uri_in(stranger, level, shard);
                t.sign(stranger, Statement::Post { uri }, &first.tag, first.version)
            }
        };
        match self {
            Self::Earlier => batch.insert(0, beside()),
            Self::Later => batch.push(beside()),
            _ => {}
        }
        match self {
            Self::Origin => t.hold_document(t.origin(first)),
            Self::Lookup => {
                // A relay makes lookups on the storage ring too, but only once it has taken the post.
                let ring = t.ring();
                t.hold(Point::LOOKUP, Act::Ideal);
                t.rule(
                    "on any other ring they answer",
                    Act::Ideal,
                    move |_, request| match request {
                        Request::Lookup(lookup) => lookup.ring != ring,
                        Request::Neighbours(neighbours) => neighbours.ring != ring,
                        _ => false,
                    },
                );
            }
            _ => t.hold_document(stranger),
        }
        let write = Write::of(t, door, level, &batch);
        if self == Self::Sender { Write { from: stranger, ..write } } else { write }
    }
}

impl Write {
    pub(super) fn of(t: &Rig, door: Door, level: u8, records: &[Record]) -> Self {
        let (from, request) = door.request(t, level, records);
        Self { from, request }
    }

    pub(super) fn call(&self, t: &Rig) -> Call {
        t.call(self.from, self.request.clone())
    }

    pub(super) fn results(&self, t: &Rig, http: &Http) -> Check<Vec<Outcome>> {
        t.reply(&self.request, http).map(|reply: wire::Results| reply.results)
    }

    /// Checks that the node has taken all of its records, and counts them as brought.
    pub(super) fn is_taken(&self, t: &Rig, passage: &mut Passage, http: &Http) -> Check {
        let (operation, records) = (self.request.operation(), self.request.records());
        passage.brought.extend_from_slice(records);
        let results = self.results(t, http).citing(passage.door.duty())?;
        results_are(operation, records, &[Taken], &results).citing(passage.door.duty())
    }
}

/// Starts a member whose predecessor has a wide arc. Gives a tag with a shard of which that one
/// owns two keys. So the node holds the shard, and needs lookups to know it.
pub(super) fn behind_an_owner(t: &Rig, level: u8, number: u8) -> Check<Tag> {
    t.lay_out(7);
    t.gone(&peers(5..=6));
    t.join(&[P(2)])?;
    let ring = t.ring();
    Ok(t.tag_where(|tag| {
        let keys = replica_keys(Shard { tag: ring.key(tag), level, number }.key());
        t.shard_holders(ring, tag, level, number).contains(&Node)
            && keys.iter().all(|key| !key.within(t.id(P(7)), t.id(Node)))
    }))
}

/// Lets the node finish its repairs, so that no lookup of the last round spares it the next.
pub(super) fn forget_lookups(t: &Rig) -> Check {
    t.rounds(4)
}
