//! Which split tags a node attends to in a round. Anyone can plant splits, so it is only a few (SPLIT-12).

use std::cmp::Reverse;
use std::collections::BTreeSet;

use tagring_spec::{Id, Ring};

use super::levels::{self, held};
use crate::balance::Balancer;
use crate::context::Context;

/// To how many of its largest split tags a node attends in every round.
const LARGEST: usize = 4;

/// By ring: the key from which the next tag has its turn, of the smaller ones and of the empty ones.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Attention([[Id; 2]; 2]);

impl Attention {
    /// Chooses among the split tags that are due, and those with records that a holder has at another level.
    pub(crate) fn choose(&mut self, ring: Ring, balancer: &Balancer, cx: &mut Context) -> Vec<Id> {
        let mut splits = cx.disk.splits(ring);
        for &(tag, split) in &splits {
            if cx.is_misdated(split.version) {
                levels::change(ring, tag, split, cx);
            }
        }
        let shared = &mut cx.agenda.on(ring).shared;
        splits.retain(|(tag, split)| split.reach > split.level || !shared.contains(tag));
        let learned = cx.levels.learned.range((ring, Id::ZERO)..=(ring, Id::MAX));
        let learned = learned.map(|(&(_, tag), _)| tag).filter(|&tag| held(ring, tag, cx) > 0);
        let tags: BTreeSet<Id> = splits.iter().map(|&(tag, _)| tag).chain(learned).collect();

        let traffic =
            |tag| if ring == Ring::Relay { balancer.largest_shard(ring, tag, cx) } else { 0 };
        let mut weights: Vec<_> =
            tags.iter().map(|&tag| ((traffic(tag), held(ring, tag, cx)), tag)).collect();
        weights.sort_by_key(|&(weight, tag)| (Reverse(weight), tag));
        let ranked: Vec<Id> = weights.iter().map(|&(_, tag)| tag).collect();
        let (used, empty) =
            ranked.split_at(weights.partition_point(|(weight, _)| *weight > (0, 0)));
        let (largest, smaller) = used.split_at(used.len().min(LARGEST));
        let mut chosen = largest.to_vec();
        // Splits with nothing behind them cost their sender least, so they take turns apart.
        for (group, next) in [smaller, empty].into_iter().zip(&mut self.0[ring as usize]) {
            if let Some(&tag) = group.iter().min_by_key(|&&tag| next.distance_to(tag)) {
                *next = if group.len() > 1 { tag + Id::ONE } else { Id::ZERO };
                chosen.push(tag);
            }
        }

        for &tag in &chosen {
            cx.agenda.on(ring).shared.insert(tag);
            cx.agenda.on(ring).repair(tag, tag);
        }
        cx.levels.resting.retain(|&(on, _)| on != ring);
        let resting = splits.iter().filter(|(tag, _)| !chosen.contains(tag));
        cx.levels.resting.extend(resting.map(|&(tag, _)| (ring, tag)));
        chosen
    }
}
