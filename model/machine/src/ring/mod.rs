//! The node's positions on the two rings (chapter "Ring").

mod position;

use std::collections::BTreeMap;

pub(crate) use position::Duty;
pub use position::Position;
use tagring_spec::message::{Neighbourhood, Notify, Referral, Reply};
use tagring_spec::{BaseUrl, Code, Id, Peer, Problem, Ring};

use crate::config::Config;
use crate::context::Context;
use crate::listing::Listing;
use crate::lookup::shortfall;

/// Among listed positions, self-lookups come once in this many rounds, unless the ring has changed
/// within `STIRRED` rounds. So 32 contacts have their turns within the 512 rounds of RING-16.
const SELF_LOOKUP_PERIOD: u64 = 16;
const STIRRED: u8 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Positions(BTreeMap<(Ring, u8), Box<Position>>);

impl Positions {
    pub(crate) fn new(config: &Config) -> Self {
        let position = |(ring, own): &(Ring, Peer)| {
            ((*ring, own.index), Position::new(*ring, own.clone()).into())
        };
        // A node that balances finds its positions on its disk, in its first round.
        Self(config.positions.iter().filter(|_| config.balance.is_none()).map(position).collect())
    }

    pub(crate) fn place(&mut self, ring: Ring, own: Peer, before: Option<Peer>, after: Vec<Peer>) {
        let position = self.0.entry((ring, own.index));
        position.or_insert_with(|| Position::new(ring, own).into()).place(before, after);
    }

    /// Takes a position, unless the node has it, and starts to join.
    pub(crate) fn take(&mut self, ring: Ring, own: Peer, cx: &mut Context) {
        if self.get_mut(ring, own.index).is_none() {
            let mut position = Position::new(ring, own);
            position.on_duty(Duty::Stabilise, self.is_member(ring), cx);
            self.0.insert((ring, position.own().index), position.into());
        }
    }

    /// A position goes only while it awaits no reply, which could otherwise reach its next life.
    pub(crate) fn give_up(
        &mut self,
        ring: Ring,
        is_unwanted: impl Fn(u8) -> bool,
        cx: &mut Context,
    ) {
        let goes = |&(on, index): &(Ring, u8), position: &mut Box<Position>| {
            on == ring && is_unwanted(index) && !position.is_busy()
        };
        for (_, position) in self.0.extract_if(.., goes) {
            cx.agenda.on(ring).behind.extend(position.predecessor().map(Peer::endpoint));
            cx.agenda.on_change(ring, cx.now);
        }
    }

    pub(crate) fn on_self_lookup(&mut self, ring: Ring, turn: u64, cx: &mut Context) {
        for position in self.on_mut(ring) {
            if cx.config.roster {
                position.on_duty(Duty::Listed(turn), true, cx);
            }
            if cx.agenda.calm(ring) < STIRRED || !position.is_among_listed(cx) {
                position.on_duty(Duty::SelfLookup(turn), true, cx);
            } else if turn.is_multiple_of(SELF_LOOKUP_PERIOD) {
                position.on_duty(Duty::SelfLookup(turn / SELF_LOOKUP_PERIOD), true, cx);
            }
        }
    }

    /// Tends a ring between two rounds.
    pub(crate) fn on_early(&mut self, ring: Ring, cx: &mut Context) {
        for index in cx.agenda.on(ring).contested.clone() {
            if let Some(position) = self.get_mut(ring, index) {
                position.on_duty(Duty::CheckPredecessor, true, cx);
            }
        }
        let is_adrift = self.is_adrift(ring, cx);
        if is_adrift || cx.agenda.calm(ring) <= 1 {
            self.on_duty(ring, Duty::Stabilise, cx);
        }
        if is_adrift {
            self.on_self_lookup(ring, cx.now / 1000, cx);
        }
    }

    /// Whether the node has yet to join a ring that it serves, or has lost all other hosts there.
    pub(crate) fn is_adrift(&self, ring: Ring, cx: &Context) -> bool {
        let is_alone = || self.on(ring).flat_map(Position::successors).all(|peer| cx.is_own(peer));
        self.on(ring).any(|position| !position.is_joined())
            || is_alone()
                && cx.config.positions.iter().any(|(on, _)| *on == ring)
                && !cx.contacts(ring).is_empty()
    }

    pub(crate) fn on_duty(&mut self, ring: Ring, duty: Duty, cx: &mut Context) {
        for index in self.indices(ring) {
            let is_member = self.is_member(ring);
            if let Some(position) = self.get_mut(ring, index) {
                position.on_duty(duty, is_member, cx);
            }
        }
    }

    pub(crate) fn on_reply(
        &mut self,
        ring: Ring,
        index: u8,
        reply: Option<Reply>,
        cx: &mut Context,
    ) {
        let is_member = self.is_member(ring);
        if let Some(position) = self.get_mut(ring, index) {
            position.on_reply(reply, is_member, cx);
        }
    }

    pub(crate) fn on_notify(
        &mut self,
        notify: Notify,
        cx: &mut Context,
    ) -> Result<Neighbourhood, Problem> {
        let Notify { ring, to, peer } = notify;
        let notified =
            self.on_mut(ring).find(|position| position.is_joined() && position.own().id == to);
        let position = notified.ok_or_else(|| not_member(ring))?;
        position.rectify(peer, cx);
        Ok(position.neighbourhood())
    }

    /// A request of a lookup has failed at this node.
    pub(crate) fn forget_fingers(&mut self, ring: Ring, url: &BaseUrl) {
        self.on_mut(ring).for_each(|position| position.fingers.forget(|finger| finger.url == *url));
    }

    pub(crate) fn on(&self, ring: Ring) -> impl Iterator<Item = &Position> {
        self.0.iter().filter(move |((on, _), _)| *on == ring).map(|(_, position)| &**position)
    }

    pub(crate) fn on_mut(&mut self, ring: Ring) -> impl Iterator<Item = &mut Position> {
        self.0
            .iter_mut()
            .filter(move |((on, _), _)| *on == ring)
            .map(|(_, position)| &mut **position)
    }

    pub(crate) fn joined(&self, ring: Ring) -> impl Iterator<Item = &Position> {
        self.on(ring).filter(|position| position.is_joined())
    }

    pub(crate) fn indices(&self, ring: Ring) -> Vec<u8> {
        self.on(ring).map(|position| position.own().index).collect()
    }

    pub(crate) fn get_mut(&mut self, ring: Ring, index: u8) -> Option<&mut Position> {
        self.0.get_mut(&(ring, index)).map(Box::as_mut)
    }

    /// The joined position with this ID (RING-4).
    pub(crate) fn find(&self, ring: Ring, id: Id) -> Result<&Position, Problem> {
        self.joined(ring).find(|position| position.own().id == id).ok_or_else(|| not_member(ring))
    }

    /// The joined position that knows itself to own `key`.
    pub(crate) fn owner(&self, ring: Ring, key: Id, listing: Listing) -> Option<&Position> {
        self.joined(ring).find(|position| {
            let own = position.own().id;
            let before =
                position.predecessor().and_then(|peer| listing.predecessor(ring, own, peer));
            before.is_some_and(|before| key.within(before.id, own))
        })
    }

    pub(crate) fn is_member(&self, ring: Ring) -> bool {
        self.joined(ring).next().is_some()
    }

    /// Refuses unless some position on `ring` has joined (MSG-9).
    pub(crate) fn serve(&self, ring: Ring) -> Result<(), Problem> {
        if self.is_member(ring) { Ok(()) } else { Err(not_member(ring)) }
    }

    /// The referral of the position that most closely precedes `key`.
    pub(crate) fn refer(&self, ring: Ring, key: Id, cx: &Context) -> Result<Referral, Problem> {
        let nearest = self.joined(ring).min_by_key(|position| shortfall(position.own(), key));
        Ok(nearest.ok_or_else(|| not_member(ring))?.refer(key, cx.listing()))
    }
}

fn not_member(ring: Ring) -> Problem {
    Code::NotMember.because(format!("this node has no such joined position on the {ring} ring"))
}
