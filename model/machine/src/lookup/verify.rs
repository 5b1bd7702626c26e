//! A whole lookup: its routes, and then a check that the owner answers and has no closer predecessor.

use tagring_spec::limits::MAX_LOOKUP_REQUESTS;
use tagring_spec::message::{self, Neighbours, Referral, Reply, Request};
use tagring_spec::{BaseUrl, Endpoint, Id, Peer, Ring};

use super::candidates::Candidates;
use super::route::{MAX_HOPS, Route};
use super::shortcut::Shortcut;
use crate::context::Context;
use crate::owners::Walk;

const MAX_CHECKS: usize = MAX_LOOKUP_REQUESTS - MAX_HOPS;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Lookup {
    key: Id,
    /// Whether it began at the node's own referral.
    pub(super) is_members: bool,
    /// Each route has an equal share of the requests (LOOK-9).
    routes: u8,
    /// The position nearest before the key that has given a referral.
    before: Option<Id>,
    /// It comes before the routes.
    shortcut: Shortcut,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Routing {
        route: Route,
        /// What this route has named, and what earlier ones have.
        named: Candidates,
        earlier: Candidates,
        /// How many routes follow this one, and the referral from which they start.
        more: u8,
        first: Option<Box<Referral>>,
    },
    Verifying {
        /// Positions to ask, the one being asked first.
        candidates: Vec<Peer>,
        asked: Vec<Peer>,
        /// The best owner that has answered, while its predecessor is asked.
        answered: Option<Walk>,
    },
}

pub(super) enum Next {
    Ask(Endpoint, Request),
    Done(Option<Walk>),
}

impl Lookup {
    pub(super) fn new(
        key: Id,
        shortcut: Shortcut,
        own: Option<Referral>,
        contacts: Vec<Endpoint>,
        routes: u8,
    ) -> Self {
        let (mut route, mut named) = (Route::new(key, Vec::new(), 0), Candidates::default());
        route.start_again(contacts, own.as_ref(), MAX_HOPS / usize::from(routes));
        if let Some(own) = &own {
            named.add(key, own, MAX_CHECKS / usize::from(routes));
        }
        let (is_members, first, earlier) =
            (own.is_some(), own.map(Box::new), Candidates::default());
        let stage = Stage::Routing { route, named, earlier, more: routes - 1, first };
        Self { key, is_members, routes, before: None, shortcut, stage }
    }

    pub(super) fn next(
        &mut self,
        ring: Ring,
        own: &BaseUrl,
        contacts: impl Fn() -> Vec<Endpoint>,
    ) -> Next {
        let key = self.key;
        if let Some(peer) = self.shortcut.next() {
            return Next::Ask(peer.endpoint(), Neighbours { ring, to: peer.id }.into());
        }
        match &mut self.stage {
            Stage::Routing { route, named, earlier, more, first } => {
                if let Some(hop) = route.next_hop() {
                    return Next::Ask(hop, message::Lookup { ring, key }.into());
                }
                let reached = self.before.into_iter().chain(route.reached());
                self.before = reached.min_by_key(|before| before.distance_to(key) - Id::ONE);
                earlier.append(named);
                if *more > 0 {
                    *more -= 1;
                    route.start_again(
                        contacts(),
                        first.as_deref(),
                        MAX_HOPS / usize::from(self.routes),
                    );
                } else {
                    let candidates = std::mem::take(earlier).into_peers();
                    self.stage = Stage::Verifying { candidates, asked: Vec::new(), answered: None };
                }
                self.next(ring, own, contacts)
            }
            Stage::Verifying { candidates, asked, answered } => match candidates.first() {
                Some(peer) if self.shortcut.asked.len() + asked.len() < MAX_CHECKS => {
                    asked.push(peer.clone());
                    Next::Ask(peer.endpoint(), Neighbours { ring, to: peer.id }.into())
                }
                // A closer candidate is left unasked, so nobody is known to be the owner.
                Some(_) => Next::Done(None),
                None => Next::Done(answered.take().map(|walk| self.bounded(walk, own))),
            },
        }
    }

    pub(super) fn is_on_shortcut(&self) -> bool {
        self.shortcut.next().is_some()
    }

    pub(super) fn on_reply(&mut self, ring: Ring, reply: Option<Reply>, cx: &mut Context) {
        let key = self.key;
        if self.is_on_shortcut() {
            if let answered @ Some(_) = self.shortcut.on_reply((ring, key), reply, cx) {
                self.before = self.shortcut.before;
                self.stage =
                    Stage::Verifying { candidates: Vec::new(), asked: Vec::new(), answered };
            }
            return;
        }
        match &mut self.stage {
            Stage::Routing { route, named, first, .. } => {
                if let Some(Reply::Referral(referral)) = &reply {
                    named.add(key, referral, MAX_CHECKS / usize::from(self.routes));
                    first.get_or_insert_with(|| referral.clone().into());
                }
                route.on_reply(reply);
            }
            Stage::Verifying { candidates, asked, answered } => {
                let owner = candidates.remove(0);
                // After a failure the next candidate is asked (LOOK-6), and after an answer only a
                // nearer predecessor (LOOK-7).
                if let Some(Reply::Neighbourhood(view)) = reply {
                    let nearer = |p: &Peer| key.distance_to(p.id) < key.distance_to(owner.id);
                    let predecessor = view.predecessor.iter().cloned();
                    *candidates = predecessor.filter(|p| nearer(p) && !asked.contains(p)).collect();
                    *answered = Some(Walk::new(key, owner, view));
                }
            }
        }
    }

    /// Says how far back a walk holds. The owner's word on its predecessor is not enough, or one
    /// liar could claim the whole ring, so it ends where the routes did. A joiner has no predecessor
    /// yet and needs no word of its own, or it would look up each tag that it is sent.
    fn bounded(&self, mut walk: Walk, own: &BaseUrl) -> Walk {
        let is_joiner =
            walk.owner().url == *own && walk.from == self.key - Id::ONE && walk.silent.is_none();
        let back = if is_joiner { walk.owner().id } else { walk.from };
        walk.from =
            self.before.filter(|before| before.between(back, self.key)).unwrap_or(walk.from);
        walk
    }
}
