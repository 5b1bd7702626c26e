//! Keeps the positions that a liar has dropped from a successor list (LOOK-10).

use std::collections::BTreeMap;

use tagring_spec::limits::MAX_CLOSER;
use tagring_spec::message::{Neighbours, Request};
use tagring_spec::{Peer, Ring};

use crate::context::Context;
use crate::job::Job;
use crate::lanes::Ended;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Hints {
    /// The successor list as it was a round ago.
    listed: Vec<Peer>,
    /// Clockwise, each with whether it has answered since it vanished.
    missed: Vec<(Peer, bool)>,
}

impl Hints {
    pub(crate) fn answering(&self) -> impl Iterator<Item = &Peer> {
        self.missed.iter().filter(|(_, answered)| *answered).map(|(peer, _)| peer)
    }

    /// Asks the positions that have just vanished, and one of the others, whether they still answer.
    pub(crate) fn check(
        &mut self,
        ring: Ring,
        own: &Peer,
        list: &[Peer],
        turn: u64,
        cx: &mut Context,
    ) {
        let is_full = list.len() >= cx.config.parameters.successors.into();
        let end = list.last().filter(|_| is_full).map_or(own.id, |last| last.id);
        let before = std::mem::replace(&mut self.listed, list.to_vec());
        self.missed.extend(before.into_iter().map(|peer| (peer, false)));
        self.missed.retain(|(peer, _)| {
            peer.id.between(own.id, end) && list.iter().all(|kept| kept.id.slot() != peer.id.slot())
        });
        self.missed.sort_by_key(|(peer, _)| own.id.distance_to(peer.id));
        self.missed.dedup_by_key(|(peer, _)| peer.id);
        self.missed.truncate(MAX_CLOSER);

        let Some(turn) = turn.checked_rem(self.missed.len() as u64) else { return };
        let due =
            (0..).zip(&self.missed).filter(|(place, (_, answered))| *place == turn || !answered);
        let by_node: BTreeMap<_, _> = due.map(|(_, (peer, _))| (&peer.url, peer)).collect();
        for peer in by_node.into_values() {
            let request = Neighbours { ring, to: peer.id };
            cx.lanes.put(&Job::Hints(ring, own.index), peer.endpoint(), request);
        }
    }

    pub(crate) fn on_checked(&mut self, Ended { to, request, reply, .. }: &Ended) {
        let Request::Neighbours(asked) = request else { return };
        self.missed.retain_mut(|(peer, answered)| {
            let is_this = peer.id == asked.to && peer.url == to.url;
            *answered |= is_this;
            !is_this || reply.is_some()
        });
    }
}
