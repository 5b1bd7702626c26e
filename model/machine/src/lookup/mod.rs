//! Referring to a key's owner, and finding it (chapter "Lookup").

mod candidates;
mod fingers;
mod route;
mod shortcut;
mod verify;

use std::collections::BTreeMap;

pub(crate) use fingers::Fingers;
pub(crate) use route::{Route, shortfall};
use shortcut::Shortcut;
use tagring_spec::limits::MAX_CLOSER;
use tagring_spec::message::{Referral, Reply, Request};
use tagring_spec::{BaseUrl, Endpoint, Id, Millis, Peer, Ring};
use verify::{Lookup, Next};

use crate::context::Context;
use crate::job::{Errand, LookupId, Queue};
use crate::listing::Listing;
use crate::owners::Walk;

/// For how long a contact that has failed is asked only as a last resort.
const SILENCE: Millis = 600_000;

/// What the position `at` knows of the way to `key` (LOOK-1, LOOK-2).
pub(crate) fn refer(
    at: &Peer,
    list: &[Peer],
    fingers: &Fingers,
    listing: Listing,
    (ring, key): (Ring, Id),
) -> Referral {
    let on_the_way = |peer: &Peer| peer.id.between(at.id, key);
    let (mut closer, beyond): (Vec<_>, Vec<_>) = list.iter().cloned().partition(on_the_way);
    // Only where the list falls short of the key, so that a finger never decides an answer.
    if beyond.is_empty() && !closer.is_empty() {
        closer.extend(fingers.iter().cloned().chain(listing.before(ring, key)).filter(on_the_way));
    }
    closer.sort_by_key(|peer| shortfall(peer, key));
    closer.dedup_by_key(|peer| peer.id);
    closer.truncate(MAX_CLOSER);
    Referral { at: at.clone(), closer, beyond }
}

/// The lookups that are under way for Owners.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lookups {
    running: BTreeMap<LookupId, Box<Lookup>>,
    /// When each contact last failed, so that further routes do not wait for it in each lookup.
    silent: BTreeMap<BaseUrl, Millis>,
}

impl Lookups {
    /// A member starts from its `own` referral, and any other node from its contacts.
    pub(crate) fn start(&mut self, id: LookupId, own: Option<Referral>, cx: &mut Context) {
        let (mut contacts, silent) = self.contacts(id.ring, own.is_some(), cx);
        contacts.extend(silent);
        let shortcut = Shortcut::new(id.ring, id.key, cx.owners.named(&id), cx);
        let lookup = Lookup::new(id.key, shortcut, own, contacts, cx.config.parameters.routes);
        self.advance(id, lookup.into(), cx);
    }

    pub(crate) fn on_reply(
        &mut self,
        id: LookupId,
        from: &BaseUrl,
        reply: Option<Reply>,
        cx: &mut Context,
    ) {
        let Some(mut lookup) = self.running.remove(&id) else { return };
        if reply.is_none()
            && cx.config.parameters.routes > 1
            && !lookup.is_members
            && cx.contacts(id.ring).iter().any(|contact| contact.url == *from)
        {
            self.silent.retain(|_, time| time.abs_diff(cx.now) < SILENCE);
            self.silent.insert(from.clone(), cx.now);
        }
        lookup.on_reply(id.ring, reply, cx);
        self.advance(id, lookup, cx);
    }

    fn advance(&mut self, id: LookupId, mut lookup: Box<Lookup>, cx: &mut Context) {
        let is_members = lookup.is_members;
        match lookup.next(id.ring, &cx.config.node.url, || self.contacts(id.ring, is_members, cx).0)
        {
            Next::Ask(host, request) => {
                // Others' rosters name hops that have gone, and a member has more to choose from.
                let is_hop = is_members
                    && id.queue == Queue::Urgent
                    && matches!(request, Request::Lookup(_));
                cx.send(
                    Errand::Lookup(id.clone(), is_hop || lookup.is_on_shortcut()),
                    host,
                    request,
                );
                self.running.insert(id, lookup);
            }
            Next::Done(walk) => {
                if let Some(owner) = walk.as_ref().map(Walk::owner).filter(|_| cx.config.roster) {
                    let is_listed = cx.disk.roster().lists(id.ring, owner.id);
                    cx.guesses.on_owner(id.ring, id.key, owner, is_listed);
                }
                cx.owners.on_looked_up(id, walk);
            }
        }
    }

    /// Where a route can start: the contacts that have not failed lately, and those that have.
    fn contacts(
        &self,
        ring: Ring,
        is_member: bool,
        cx: &Context,
    ) -> (Vec<Endpoint>, Vec<Endpoint>) {
        let contacts = if is_member { Vec::new() } else { cx.contacts(ring) };
        let is_silent = |url: &BaseUrl| {
            self.silent.get(url).is_some_and(|time| time.abs_diff(cx.now) < SILENCE)
        };
        contacts.into_iter().partition(|contact| !is_silent(&contact.url))
    }
}
