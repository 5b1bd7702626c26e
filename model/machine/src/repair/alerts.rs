//! Telling the other holders that a host has come, gone or lost its disk (REPAIR-8).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Alert, Neighbours, Reply};
use tagring_spec::placement::replica_keys;
use tagring_spec::{BaseUrl, Endpoint, Id, Net, Peer, Ring};

use crate::context::{Context, Progress};
use crate::job::Job;
use crate::ring::Positions;

/// How many positions are met on the way back, and in each stretch.
const MAX_STEPS: u8 = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Alerts {
    /// By the index of the position that alerts.
    running: BTreeMap<(Ring, u8), Alerting>,
    told: BTreeSet<(Ring, BaseUrl)>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Alerting {
    own: Id,
    steps: u8,
    /// On the way back: the last position met, and the zones of all.
    last: Id,
    zones: BTreeSet<Net>,
    /// Then: the first and last key of what is left of each stretch.
    stretches: Vec<(Id, Id)>,
}

impl Alerts {
    pub(crate) fn start(&mut self, ring: Ring, positions: &Positions, cx: &mut Context) {
        let indices = positions.indices(ring);
        cx.agenda.on(ring).alerted.retain(|index, _| indices.contains(index));
        let behind = std::mem::take(&mut cx.agenda.on(ring).behind);
        let mut starting = Vec::new();
        for position in positions.joined(ring) {
            let own = position.own();
            if let Some(predecessor) = position.predecessor()
                && !self.running.contains_key(&(ring, own.index))
                && cx.agenda.on(ring).alerted.insert(own.index, predecessor.id)
                    != Some(predecessor.id)
            {
                starting.push((own, predecessor));
            }
        }
        // What a node was told before this change does not count.
        if !starting.is_empty() || !behind.is_empty() {
            self.told.retain(|(on, _)| *on != ring);
        }
        behind.into_iter().for_each(|predecessor| self.tell(ring, predecessor, cx));
        for (own, predecessor) in starting {
            let (zones, stretches) = Default::default();
            let alerting = Alerting { own: own.id, steps: 0, last: own.id, zones, stretches };
            self.go_back((ring, own.index), alerting, Some(predecessor.clone()), cx);
        }
    }

    pub(crate) fn on(&mut self, name: (Ring, u8), news: Progress, cx: &mut Context) {
        let Some(mut alerting) = self.running.remove(&name) else { return };
        match news {
            Progress::Ended(ended) => {
                let predecessor = match ended.message() {
                    Some(Reply::Neighbourhood(view)) => view.predecessor.clone(),
                    _ => None,
                };
                self.go_back(name, alerting, predecessor, cx);
            }
            Progress::Found(owners) => {
                for (first, last) in std::mem::take(&mut alerting.stretches) {
                    let Some(owner) = owners.owner(first) else { continue };
                    self.tell(name.0, owner.endpoint(), cx);
                    if first.distance_to(owner.id) < first.distance_to(last) {
                        alerting.stretches.push((owner.id + Id::ONE, last));
                    }
                }
                self.find_owners(name, alerting, cx);
            }
        }
    }

    /// Steps 1 and 2.
    fn go_back(
        &mut self,
        name: (Ring, u8),
        mut alerting: Alerting,
        met: Option<Peer>,
        cx: &mut Context,
    ) {
        let (ring, own) = (name.0, alerting.own);
        if let Some(peer) = met.filter(|peer| peer.id.between(own, alerting.last)) {
            (alerting.last, alerting.steps) = (peer.id, alerting.steps + 1);
            alerting.zones.insert(cx.config.network.grain().zone(peer.address));
            self.tell(ring, peer.endpoint(), cx);
            if alerting.zones.len() < cx.copies() && alerting.steps < MAX_STEPS {
                let job = Job::Alerting(ring, name.1);
                cx.lanes.put(&job, peer.endpoint(), Neighbours { ring, to: peer.id });
                return drop(self.running.insert(name, alerting));
            }
        }
        let ends = replica_keys(alerting.last + Id::ONE).into_iter().zip(replica_keys(own));
        (alerting.stretches, alerting.steps) = (ends.skip(1).collect(), 0);
        self.find_owners(name, alerting, cx);
    }

    /// Step 3.
    fn find_owners(&mut self, name: (Ring, u8), mut alerting: Alerting, cx: &mut Context) {
        let keys: Vec<Id> = alerting.stretches.iter().map(|&(first, _)| first).collect();
        if !keys.is_empty() && alerting.steps < MAX_STEPS {
            alerting.steps += 1;
            cx.owners.find_owners(&Job::Alerting(name.0, name.1), name.0, &keys);
            self.running.insert(name, alerting);
        } else if self.running.is_empty() {
            self.told.clear();
        }
    }

    /// An alert that is lost is made up for by the sweep.
    fn tell(&mut self, ring: Ring, to: Endpoint, cx: &mut Context) {
        if to.url != cx.config.node.url && self.told.insert((ring, to.url.clone())) {
            cx.lanes.put(&Job::Alert, to, Alert { ring });
        }
    }
}
