//! One position's maintenance: join, stabilise, rectify and self-lookup.

use tagring_spec::message::{Lookup, Neighbourhood, Neighbours, Notify, Referral, Reply, Request};
use tagring_spec::placement::successor_list;
use tagring_spec::{Endpoint, Id, Peer, Ring};

use crate::context::Context;
use crate::job::{Errand, Job};
use crate::listing::Listing;
use crate::lookup::{self, Fingers, Route};
use crate::owners::Holders;

/// How many former neighbours are remembered on each ring (RING-16).
const REMEMBERED: usize = 16;
/// How many positions a joiner tries to enter in front of, before it waits for the next round.
const ENTRANCES: usize = 4;
/// A doubtful position that the roster lists before the first successor is tried once in this many rounds.
const RETRY_PERIOD: u64 = 4;
/// Among how many such positions the turns go round.
const MAX_LISTED: usize = 64;

/// One of the node's positions on a ring.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    ring: Ring,
    own: Peer,
    joined: bool,
    predecessor: Option<Peer>,
    successors: Vec<Peer>,
    pub(crate) fingers: Fingers,
    /// What the one outstanding request is for.
    task: Option<Task>,
    /// Duties whose timers fired while a request was outstanding, at most one of each kind.
    due: Vec<Duty>,
    /// Self-lookups that were not made because one was due already. Their contacts keep their turns.
    skipped_turns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Duty {
    CheckPredecessor,
    Stabilise,
    SelfLookup(u64),
    /// Notify a position that the roster lists before the first successor.
    Listed(u64),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Task {
    /// Routing to our own ID: to join, or as a self-lookup.
    Routing(Route),
    /// Notifying `peer`. A joiner has others to try if that fails.
    Notifying {
        peer: Peer,
        others: Vec<Peer>,
    },
    Checking(Peer),
}

impl Position {
    pub fn own(&self) -> &Peer {
        &self.own
    }

    pub fn is_joined(&self) -> bool {
        self.joined
    }

    pub fn predecessor(&self) -> Option<&Peer> {
        self.predecessor.as_ref()
    }

    pub fn successors(&self) -> &[Peer] {
        &self.successors
    }

    /// Where a joiner may yet enter in this attempt, nearest first (RING-18).
    pub fn entrances(&self) -> impl Iterator<Item = &Peer> {
        let (first, others) = match &self.task {
            Some(Task::Routing(route)) if !self.joined => (None, route.owners()),
            Some(Task::Notifying { peer, others }) if !self.joined => (Some(peer), &others[..]),
            _ => (None, &[][..]),
        };
        first.into_iter().chain(others).filter(|peer| peer.id != self.own.id)
    }

    pub(super) fn new(ring: Ring, own: Peer) -> Self {
        Self {
            ring,
            own,
            joined: false,
            predecessor: None,
            successors: Vec::new(),
            fingers: Fingers::default(),
            task: None,
            due: Vec::new(),
            skipped_turns: 0,
        }
    }

    pub(super) fn is_busy(&self) -> bool {
        self.task.is_some()
    }

    pub(super) fn place(&mut self, predecessor: Option<Peer>, successors: Vec<Peer>) {
        (self.joined, self.predecessor, self.successors) = (true, predecessor, successors);
    }

    pub(crate) fn neighbourhood(&self) -> Neighbourhood {
        Neighbourhood { predecessor: self.predecessor.clone(), successors: self.successors.clone() }
    }

    pub(super) fn refer(&self, key: Id, listing: Listing) -> Referral {
        lookup::refer(&self.own, &self.successors, &self.fingers, listing, (self.ring, key))
    }

    /// Whether the roster can stand in for fingers and most self-lookups.
    pub(super) fn is_among_listed(&self, cx: &Context) -> bool {
        cx.config.roster && cx.disk.roster().lists_most(self.ring, &self.successors)
            || cx.listing().has_crowd()
    }

    /// Refreshes the finger whose turn it is, unless the last is still under way.
    pub(crate) fn refresh(&mut self, turn: u64, cx: &mut Context) {
        if self.is_among_listed(cx) {
            self.fingers.forget(|_| true);
        } else if !cx.awaits(&Job::Fingers(self.ring, self.own.index)) {
            self.fingers.refresh(self.ring, &self.own, self.successors.last(), turn, cx);
        }
    }

    pub(crate) fn on_finger_found(&mut self, owners: &Holders, cx: &mut Context) {
        self.fingers.on_owner(self.ring, &self.own, owners, cx);
    }

    /// Takes a notifier as predecessor if there is none, or if it is closer (RING-13).
    pub(super) fn rectify(&mut self, notifier: Peer, cx: &mut Context) {
        let closer = match &self.predecessor {
            Some(known) if known.id == notifier.id => *known != notifier,
            Some(known) => notifier.id.between(known.id, self.own.id),
            None => notifier.id != self.own.id,
        };
        if closer {
            remember(self.ring, &notifier, cx);
            let displaced = self.predecessor.replace(notifier.clone());
            cx.agenda.on(self.ring).behind.extend(displaced.map(|peer| peer.endpoint()));
            cx.agenda.on_change(self.ring, cx.now);
        }
        if self.predecessor == Some(notifier) {
            cx.agenda.on(self.ring).notified.insert(self.own.index);
        } else {
            // The notifier may have found the predecessor dead.
            cx.agenda.on(self.ring).contested.insert(self.own.index);
            cx.agenda.hurry(cx.now);
        }
    }

    /// `is_member` says whether any position of the node has joined this ring.
    pub(super) fn on_duty(&mut self, duty: Duty, is_member: bool, cx: &mut Context) {
        let kind = std::mem::discriminant(&duty);
        let is_due = self.due.iter().any(|waiting| std::mem::discriminant(waiting) == kind);
        match (duty, is_due) {
            (Duty::SelfLookup(_), true) => self.skipped_turns += 1,
            (Duty::SelfLookup(turn), false) => {
                self.due.push(Duty::SelfLookup(turn.wrapping_sub(self.skipped_turns)))
            }
            (_, true) => {}
            (_, false) => self.due.push(duty),
        }
        self.start_next(is_member, cx);
    }

    pub(super) fn on_reply(&mut self, reply: Option<Reply>, is_member: bool, cx: &mut Context) {
        let (was_joined, list) = (self.joined, self.successors.clone());
        match (self.task.take(), reply) {
            (Some(Task::Routing(mut route)), reply) => {
                route.on_reply(reply);
                self.route(route, is_member, cx);
            }
            (Some(Task::Notifying { peer, .. }), Some(Reply::Neighbourhood(view))) => {
                self.on_notified(peer, view, cx);
            }
            (Some(Task::Notifying { others, .. }), _) if !self.joined => self.enter(others, cx),
            (Some(Task::Notifying { peer, .. }), _) => self.on_notify_failed(&peer, cx),
            // RING-14. A closer predecessor may have come meanwhile.
            (Some(Task::Checking(peer)), None) => {
                if self.predecessor.take_if(|predecessor| *predecessor == peer).is_some() {
                    cx.agenda.on_change(self.ring, cx.now);
                }
            }
            (Some(Task::Checking(_)) | None, _) => {}
        }
        if (was_joined, &list) != (self.joined, &self.successors) {
            cx.agenda.on(self.ring).behind.extend(self.predecessor.as_ref().map(Peer::endpoint));
            cx.agenda.on_change(self.ring, cx.now);
        }
        self.start_next(is_member, cx);
    }

    fn start_next(&mut self, is_member: bool, cx: &mut Context) {
        while self.task.is_none() && !self.due.is_empty() {
            match (self.due.remove(0), self.joined) {
                (Duty::Stabilise, false) => self.join(is_member, cx),
                (Duty::Stabilise, true) => self.stabilise(cx),
                (Duty::CheckPredecessor, true) => self.check_predecessor(cx),
                (Duty::SelfLookup(turn), true) => self.self_lookup(turn, cx),
                (Duty::Listed(turn), true) => self.notify_listed(turn, cx),
                (_, false) => {}
            }
        }
    }

    /// Routes to its own ID. A node that is a member already can start at itself (RING-7).
    fn join(&mut self, is_member: bool, cx: &mut Context) {
        let mut contacts = cx.contacts(self.ring);
        if is_member {
            contacts.insert(0, self.own.endpoint());
        }
        self.route(Route::joining(self.own.id, contacts, ENTRANCES), is_member, cx);
    }

    /// Notifies the first of the positions that might be our successor. With none left, the join
    /// starts again in the next round.
    fn enter(&mut self, mut candidates: Vec<Peer>, cx: &mut Context) {
        // The ring may still list us from an earlier life.
        candidates.retain(|peer| peer.id != self.own.id);
        if !candidates.is_empty() {
            self.notify(candidates.remove(0), candidates, cx);
        }
    }

    /// RING-9, RING-12. A position that is alone falls back to being its own successor, whose
    /// predecessor is then the closer candidate.
    fn stabilise(&mut self, cx: &mut Context) {
        if let Some(peer) = self.successors.first().or(self.predecessor.as_ref()) {
            self.notify(peer.clone(), Vec::new(), cx);
        }
    }

    fn on_notified(&mut self, peer: Peer, view: Neighbourhood, cx: &mut Context) {
        let first = self.successors.first();
        let is_first = first.is_some_and(|first| first.id == peer.id);
        if !is_first && first.is_some_and(|first| !peer.id.between(self.own.id, first.id)) {
            return;
        }
        if first != Some(&peer) || !cx.disk.contacts(self.ring).contains(&peer.endpoint()) {
            remember(self.ring, &peer, cx);
        }
        // The list comes from the peer's own reply, and from nowhere else (RING-3).
        self.successors = successor_list(
            &self.own,
            std::iter::once(&peer).chain(&view.successors),
            cx.config.parameters.successors,
            cx.config.network.prefix_bits,
        );
        self.joined = true;
        // RING-11. One step back a round bounds the work that a false neighbourhood can cause.
        let closer = view.predecessor.filter(|closer| closer.id.between(self.own.id, peer.id));
        if let Some(closer) = closer.filter(|_| is_first) {
            self.notify(closer, Vec::new(), cx);
        }
    }

    /// A first successor that fails is removed, and the next is tried at once (RING-10).
    fn on_notify_failed(&mut self, peer: &Peer, cx: &mut Context) {
        self.fingers.forget(|finger| finger == peer);
        if self.successors.first() == Some(peer) {
            self.successors.remove(0);
            self.stabilise(cx);
        }
    }

    fn check_predecessor(&mut self, cx: &mut Context) {
        let (on_ring, index) = (cx.agenda.on(self.ring), &self.own.index);
        let (has_notified, is_contested) =
            (on_ring.notified.remove(index), on_ring.contested.remove(index));
        if let Some(peer) = self.predecessor.clone().filter(|_| is_contested || !has_notified) {
            self.send(peer.endpoint(), Neighbours { ring: self.ring, to: peer.id }, cx);
            self.task = Some(Task::Checking(peer));
        }
    }

    /// Starts at one contact, and uses nothing of the node's own tables (RING-15, RING-16).
    fn self_lookup(&mut self, turn: u64, cx: &mut Context) {
        let mut contacts = cx.contacts(self.ring);
        // The order must not follow recent meetings, or a contact could miss its turn.
        contacts.sort();
        if let Some(turn) = turn.checked_rem(contacts.len() as u64) {
            let contact = contacts.swap_remove(turn as usize);
            self.route(Route::new(self.own.id, vec![contact], 1), true, cx);
        }
    }

    /// ROSTER-11.
    fn notify_listed(&mut self, turn: u64, cx: &mut Context) {
        let (own, end) =
            (self.own.id, self.successors.first().map_or(self.own.id, |first| first.id));
        let listed = cx.disk.roster().clockwise(self.ring, own + Id::ONE, cx.now);
        let hidden: Vec<Peer> =
            listed.take_while(|peer| peer.id.between(own, end)).take(MAX_LISTED).collect();
        let next = match (turn / RETRY_PERIOD).checked_rem(hidden.len() as u64) {
            Some(place) if turn.is_multiple_of(RETRY_PERIOD) => hidden.get(place as usize),
            _ => hidden.iter().find(|peer| !cx.guesses.is_doubtful(&peer.url)),
        };
        if let Some(peer) = next {
            self.notify(peer.clone(), Vec::new(), cx);
        }
    }

    fn route(&mut self, mut route: Route, is_member: bool, cx: &mut Context) {
        if let Some(hop) = route.next_hop() {
            self.send(hop, Lookup { ring: self.ring, key: self.own.id }, cx);
            self.task = Some(Task::Routing(route));
        } else if !self.joined && route.was_answered() {
            self.enter(route.take_owners(), cx);
        } else if !self.joined {
            // RING-6, RING-8, RING-17: only a founder or a former member may stand alone.
            let entitled =
                cx.contacts(self.ring).is_empty() || !cx.disk.contacts(self.ring).is_empty();
            self.joined = entitled && !is_member;
        } else if let Some(owner) = route.take_owners().pop().filter(|p| p.id != self.own.id) {
            self.notify(owner, Vec::new(), cx);
        }
    }

    fn notify(&mut self, peer: Peer, others: Vec<Peer>, cx: &mut Context) {
        let notify = Notify { ring: self.ring, to: peer.id, peer: self.own.clone() };
        self.send(peer.endpoint(), notify, cx);
        self.task = Some(Task::Notifying { peer, others });
    }

    fn send(&self, to: Endpoint, request: impl Into<Request>, cx: &mut Context) {
        cx.send(Errand::Maintenance(self.ring, self.own.index), to, request);
    }
}

/// Keeps a new neighbour as a contact, forgetting the one that was met longest ago.
fn remember(ring: Ring, peer: &Peer, cx: &mut Context) {
    if cx.is_own(peer) {
        return;
    }
    let mut contacts = cx.disk.contacts(ring);
    contacts.retain(|contact| contact.url != peer.url);
    contacts.insert(0, peer.endpoint());
    contacts.truncate(REMEMBERED);
    cx.disk.set_contacts(ring, contacts);
}
