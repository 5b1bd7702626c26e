//! Setting the stage for a node with a capacity, and following it as it moves.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::adapter::Capacity;
use tagring_spec::message::{Load, LoadRequest, Notify, Offer, Outcome, Store};
use tagring_spec::{Id, Peer, Record, Ring};

use super::{Rig, TURN};
use crate::error::{Check, Citing, expect};
use crate::prerequisites::JOINS;
use crate::world::Who;

/// More than any case uses.
pub const AMPLE: Capacity = Capacity { relay: 3 << 30, storage: 1 << 30, disk_limit: 1 << 32 };
/// How many candidate IDs a node has in the cases on moves.
const KAPPA: u8 = 4;

impl Rig<'_> {
    /// Gives the node a capacity, and only one candidate ID, so that it stays where it is laid out.
    pub fn declare(&self, capacity: Capacity) {
        self.note(format!("the node's capacity, in bytes, is {capacity:?}"));
        self.with(|w| (w.capacity, w.splitting, w.network.kappa) = (Some(capacity), true, 1));
    }

    /// Gives the node a capacity and four candidate IDs. Each lies well inside the arc of another
    /// of `peers` peers, so each would take a good part of that peer's keys.
    pub fn lay_out_candidates(&self, capacity: Capacity, peers: usize) {
        let margin = TURN / (peers as u64 + 1) / 5;
        self.lay_out_until(capacity, KAPPA, peers, || {
            let clear = |own: &&Peer| {
                let slots = (1..=peers).map(|n| self.id(Who::Peer(n)).slot());
                slots.map(|slot| slot.wrapping_sub(own.id.slot())).all(|d| d.min(!d) > margin)
            };
            let candidates = self.candidates();
            let owners = candidates.iter().filter(clear).map(|own| self.scripted_owner(own.id));
            owners.collect::<BTreeSet<_>>().len() == usize::from(KAPPA)
        });
    }

    /// Gives the node a capacity and `kappa` candidate IDs, and draws layouts until one `fits`.
    pub fn lay_out_until(
        &self,
        capacity: Capacity,
        kappa: u8,
        peers: usize,
        fits: impl Fn() -> bool,
    ) {
        self.declare(capacity);
        self.with(|w| (w.network.kappa, w.chosen) = (kappa, Some(BTreeMap::new())));
        for attempt in 0.. {
            self.with(|w| w.parties.clear());
            self.lay_out_from(self.with(|w| w.draw(&format!("layout {attempt}")).slot()), peers);
            if fits() {
                return;
            }
        }
    }

    /// The node's possible positions, by index.
    pub fn candidates(&self) -> Vec<Peer> {
        self.candidates_of(Who::Node)
    }

    pub fn candidates_of(&self, who: Who) -> Vec<Peer> {
        self.with(|w| {
            let (node, address) = (&w.parties[&who].node, w.peer(who).address);
            (0..w.network.kappa).flat_map(|i| Peer::derive(node, address, i, &w.network)).collect()
        })
    }

    /// The first scripted peer clockwise from a key.
    pub fn scripted_owner(&self, key: Id) -> Who {
        let owners = self.with(|w| w.clockwise(self.ring(), key)).into_iter();
        let mut names = owners.map(|peer| self.who(&peer));
        names.find(|&who| who != Who::Node).expect("the case has scripted peers")
    }

    /// Starts a node that chooses its indices, and waits until it has a position.
    pub fn join_anywhere(&self) -> Check {
        self.after(JOINS)?;
        self.start(&self.rings, &[Who::Peer(1)])?;
        self.within(5, "the node has a joined position", true, || Ok(!self.indices()?.is_empty()))
            .citing("RING-7")?;
        self.rounds(2)
    }

    /// The indices of the node's joined positions on the case's ring, in order.
    pub fn indices(&self) -> Check<Vec<u8>> {
        let positions = self.app().status()?.positions.into_iter();
        let joined = positions.filter(|at| at.joined && at.ring == self.ring());
        Ok(joined.map(|at| at.index).collect::<BTreeSet<_>>().into_iter().collect())
    }

    /// As [`Rig::indices`], for a node that has joined and so must have one.
    pub fn kept_indices(&self) -> Check<Vec<u8>> {
        let indices = self.indices()?;
        expect("the node has a joined position", true, !indices.is_empty()).citing("BAL-3")?;
        Ok(indices)
    }

    /// The peers list the node's joined positions, and the predecessor of each notifies it.
    pub(super) fn follow_moves(&self) -> Check {
        let (ring, indices) = (self.ring(), self.indices()?);
        let mut positions = self.candidates();
        positions.retain(|own| indices.contains(&own.index));
        self.with(|w| w.chosen = Some([(ring, positions.clone())].into()));
        for own in positions {
            let before = self.with(|w| w.neighbourhood(ring, &own).predecessor);
            if let Some(peer) = before.filter(|peer| self.who(peer) != Who::Node) {
                let draft = self.draft(self.who(&peer), Notify { ring, to: own.id, peer });
                self.transmit_quietly(&draft.signed())?;
            }
        }
        Ok(())
    }

    /// The peers do their part of repair: each post comes to lie at its holders, the node included,
    /// and at no other peer. The node is free to refuse.
    pub fn repair(&self, posts: &[Record]) -> Check {
        let mut by_level: BTreeMap<u8, Vec<Record>> = BTreeMap::new();
        self.with(|w| {
            for post in posts {
                w.parties.values_mut().for_each(|party| party.store.remove(post));
                w.spread(post);
                if w.holders_of(post, &[]).contains(&Who::Node) {
                    let level = w.level(Ring::Storage, post.place().key);
                    by_level.entry(level).or_default().push(post.clone());
                }
            }
        });
        for (level, posts) in by_level {
            let offer = Offer { level, ..self.offer_request(&posts, &[]) };
            let results = self.results(Who::Visitor, offer)?.into_iter().zip(posts);
            let missing: Vec<Record> = results
                .filter_map(|(result, post)| (result == Outcome::Missing).then_some(post))
                .collect();
            if !missing.is_empty() {
                self.results(Who::Visitor, Store { level, ..self.store_request(&missing, &[]) })?;
            }
        }
        Ok(())
    }

    /// The node's load on the case's ring, and the arcs of these IDs.
    pub fn load(&self, ids: &[Id]) -> Check<Load> {
        self.observe(LoadRequest { ring: self.ring(), ids: ids.to_vec() }).citing("BAL-1")
    }
}
