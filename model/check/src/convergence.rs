//! Finds the states that a fair run can visit for ever.
//!
//! A run ends up cycling inside one strongly connected component of the graph of maintenance steps.
//! The component is fair if each duty that is possible somewhere in it can also be done without
//! leaving it. If some duty cannot, a fair run stays only by avoiding the states where that duty is
//! possible, so those are removed and the rest is examined again. A state with nothing to do is a
//! fair component of one. "The ideal state is reachable" would be weaker, and miss livelock.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use crate::graph::{Duties, Edge, include};
use crate::stepper::Duty;
use crate::store::StateId;

/// The part of a graph that this pass needs.
pub(crate) trait Steps {
    fn count(&self) -> usize;
    /// Steps to other states.
    fn moves(&self, state: StateId) -> &[Edge];
    /// Duties whose steps change nothing.
    fn stays(&self, state: StateId) -> Duties;
}

impl Steps for crate::graph::Graph {
    fn count(&self) -> usize {
        self.len()
    }

    fn moves(&self, state: StateId) -> &[Edge] {
        self.edges(state)
    }

    fn stays(&self, state: StateId) -> Duties {
        self.idle_duties(state)
    }
}

/// Calls `found` with each fair component.
pub(crate) fn fair_components(graph: &impl Steps, mut found: impl FnMut(&[StateId])) {
    let mut tarjan =
        Tarjan { order: vec![UNSEEN; graph.count()], low: vec![0; graph.count()], next: 0 };
    let mut inside = vec![false; graph.count()];
    let mut regions = vec![(0..graph.count() as StateId).collect::<Vec<_>>()];
    while let Some(region) = regions.pop() {
        tarjan.components(graph, &region, |component| {
            component.iter().for_each(|&state| inside[state as usize] = true);
            let mut done = Duties::default();
            for &state in component {
                let stays = graph.stays(state);
                done = [done[0] | stays[0], done[1] | stays[1]];
                let within = graph.moves(state).iter().filter(|edge| inside[edge.to as usize]);
                within.for_each(|edge| include(&mut done, edge.duty));
            }
            component.iter().for_each(|&state| inside[state as usize] = false);

            let is_done = |duty: Duty| done[usize::from(duty / 128)] & 1 << (duty % 128) != 0;
            let owes_nothing =
                |state: &StateId| graph.moves(*state).iter().all(|edge| is_done(edge.duty));
            let rest: Vec<StateId> = component.iter().copied().filter(owes_nothing).collect();
            if rest.len() == component.len() {
                found(component);
            } else if !rest.is_empty() {
                regions.push(rest);
            }
        });
    }
}

/// A walk from `start` back to it, inside a fair component, that does each duty which moves there.
pub(crate) fn tour(graph: &impl Steps, component: &[StateId], start: StateId) -> Vec<StateId> {
    let inside: BTreeSet<StateId> = component.iter().copied().collect();
    let within = |state| graph.moves(state).iter().filter(|edge| inside.contains(&{ edge.to }));
    let mut owed: BTreeSet<Duty> = inside.iter().flat_map(|&s| within(s)).map(|e| e.duty).collect();
    let mut walk = vec![start];
    while let Some(&from) = walk.last().filter(|&&at| at != start || !owed.is_empty()) {
        let is_goal = |edge: &Edge| {
            if owed.is_empty() { edge.to == start } else { owed.contains(&edge.duty) }
        };
        // Breadth first, to the nearest step that is still owed, or at last back to the start.
        let (mut ways, mut queue) = (BTreeMap::from([(from, Vec::new())]), VecDeque::from([from]));
        let way = loop {
            let state = queue.pop_front().expect("a component is strongly connected");
            if let Some(&edge) = within(state).find(|edge| is_goal(edge)) {
                break [&ways[&state][..], &[edge]].concat();
            }
            for &edge in within(state) {
                if !ways.contains_key(&{ edge.to }) {
                    ways.insert(edge.to, [&ways[&state][..], &[edge]].concat());
                    queue.push_back(edge.to);
                }
            }
        };
        for Edge { to, duty } in way {
            owed.remove(&duty);
            walk.push(to);
        }
    }
    walk
}

const UNSEEN: u32 = u32::MAX - 1;
/// Also marks every state outside the region at hand.
const FINISHED: u32 = u32::MAX;

struct Tarjan {
    order: Vec<u32>,
    low: Vec<u32>,
    next: u32,
}

impl Tarjan {
    /// Tarjan's algorithm on one region, without recursion.
    fn components(
        &mut self,
        graph: &impl Steps,
        region: &[StateId],
        mut found: impl FnMut(&[StateId]),
    ) {
        region.iter().for_each(|&state| self.order[state as usize] = UNSEEN);
        self.next = 0;
        let (mut open, mut path): (Vec<StateId>, Vec<(StateId, u32)>) = (Vec::new(), Vec::new());
        for &root in region {
            path.extend((self.order[root as usize] == UNSEEN).then_some((root, 0)));
            while let Some((state, edge)) = path.pop() {
                let here = state as usize;
                if edge == 0 {
                    (self.order[here], self.low[here]) = (self.next, self.next);
                    self.next += 1;
                    open.push(state);
                }
                if let Some(&Edge { to: next, .. }) = graph.moves(state).get(edge as usize) {
                    path.push((state, edge + 1));
                    match self.order[next as usize] {
                        UNSEEN => path.push((next, 0)),
                        order => self.low[here] = self.low[here].min(order),
                    }
                } else if self.low[here] == self.order[here] {
                    let start = open.iter().rposition(|&other| other == state).expect("still open");
                    found(&open[start..]);
                    open.drain(start..).for_each(|done| self.order[done as usize] = FINISHED);
                } else if let Some(&(parent, _)) = path.last() {
                    self.low[parent as usize] = self.low[parent as usize].min(self.low[here]);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Steps for Vec<Vec<Edge>> {
        fn count(&self) -> usize {
            self.len()
        }

        fn moves(&self, state: StateId) -> &[Edge] {
            &self[state as usize]
        }

        fn stays(&self, _: StateId) -> Duties {
            Duties::default()
        }
    }

    fn fair(graph: &[&[(StateId, Duty)]]) -> Vec<Vec<StateId>> {
        let edges = |from: &&[_]| from.iter().map(|&(to, duty)| Edge { to, duty }).collect();
        let (graph, mut all): (Vec<Vec<Edge>>, _) = (graph.iter().map(edges).collect(), Vec::new());
        fair_components(&graph, |component| all.push(component.to_vec()));
        all.iter_mut().for_each(|component| component.sort_unstable());
        all.sort();
        all
    }

    #[test]
    fn a_cycle_that_puts_off_a_duty_is_not_fair() {
        assert_eq!(fair(&[&[(1, 0), (2, 1)], &[(0, 0), (2, 1)], &[]]), [[2]]);
    }

    #[test]
    fn a_livelock_is_fair_although_the_goal_is_always_reachable() {
        assert_eq!(fair(&[&[(1, 0), (2, 1)], &[(0, 1), (2, 0)], &[]]), [vec![0, 1], vec![2]]);
    }

    #[test]
    fn a_tour_does_each_duty_and_comes_back() {
        let edge = |to, duty| Edge { to, duty };
        let graph = vec![
            vec![edge(1, 0), edge(3, 0)],
            vec![edge(0, 0), edge(2, 1)],
            vec![edge(0, 0)],
            vec![],
        ];
        assert_eq!(tour(&graph, &[0, 1, 2], 0), [0, 1, 2, 0]);
        assert_eq!(tour(&graph, &[3], 3), [3]);
    }

    #[test]
    fn a_fair_cycle_is_found_inside_an_unfair_component() {
        let graph: &[&[_]] = &[&[(1, 0)], &[(0, 0), (2, 0)], &[(0, 0), (3, 1)], &[]];
        assert_eq!(fair(graph), [vec![0, 1], vec![3]]);
    }
}
