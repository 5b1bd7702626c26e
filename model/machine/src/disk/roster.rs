//! The roster as every disk keeps it in memory: the entries, and the positions that they list.

use std::collections::BTreeMap;
use std::sync::Arc;

use tagring_spec::identity::PeerFields;
use tagring_spec::{Domain, Grain, Id, Millis, Net, Peer, Ring, RosterEntry};

use super::payer::registered;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Roster {
    /// By the hash of the domain, so that a random key draws each member alike.
    members: BTreeMap<Id, Arc<Listed>>,
    arrivals: BTreeMap<Millis, Arc<Listed>>,
    /// By ring, each with its index.
    positions: [BTreeMap<Id, (Arc<Listed>, u8)>; 2],
    in_zones: BTreeMap<Net, usize>,
    under_domains: BTreeMap<String, usize>,
}

/// An entry that a roster has taken.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listed {
    pub entry: Arc<RosterEntry>,
    /// No two entries of a roster share one.
    pub arrival: Millis,
    pub grain: Grain,
}

impl Roster {
    pub fn get(&self, domain: &Domain) -> Option<&Arc<RosterEntry>> {
        self.members.get(&key(domain)).map(|listed| &listed.entry)
    }

    /// Adds, replaces or removes a domain's entry.
    pub fn set(&mut self, domain: &Domain, new: Option<Listed>) {
        if let Some(old) = self.members.remove(&key(domain)) {
            self.arrivals.remove(&old.arrival);
            for (ring, id, _) in old.positions() {
                self.positions[ring as usize].remove(&id);
            }
            count_down(&mut self.in_zones, old.zone());
            count_down(&mut self.under_domains, registered(domain).to_owned());
        }
        let Some(new) = new.map(Arc::new) else { return };
        for (ring, id, index) in new.positions() {
            self.positions[ring as usize].insert(id, (new.clone(), index));
        }
        *self.in_zones.entry(new.zone()).or_default() += 1;
        *self.under_domains.entry(registered(domain).to_owned()).or_default() += 1;
        self.arrivals.insert(new.arrival, new.clone());
        self.members.insert(key(domain), new);
    }

    /// How many entries there are: in all, in a zone, and under the registered part of a domain.
    pub fn counts(&self, zone: Net, domain: &Domain) -> [usize; 3] {
        let (in_zone, under) =
            (self.in_zones.get(&zone), self.under_domains.get(registered(domain)));
        [self.members.len(), in_zone.copied().unwrap_or(0), under.copied().unwrap_or(0)]
    }

    pub(crate) fn len(&self) -> usize {
        self.members.len()
    }

    pub fn zones(&self) -> usize {
        self.in_zones.len()
    }

    /// In order of arrival.
    pub fn since(&self, arrival: Millis) -> impl DoubleEndedIterator<Item = &Listed> {
        self.arrivals.range(arrival..).map(|(_, listed)| &**listed)
    }

    /// All entries, in an order that starts at a place drawn by `key`.
    pub(crate) fn drawn(&self, key: Id) -> impl Iterator<Item = &RosterEntry> {
        self.members.range(key..).chain(self.members.range(..key)).map(|(_, l)| &*l.entry)
    }

    /// The positions that live entries list, clockwise from `key`.
    pub(crate) fn clockwise(
        &self,
        ring: Ring,
        key: Id,
        now: Millis,
    ) -> impl DoubleEndedIterator<Item = Peer> {
        let all = &self.positions[ring as usize];
        let turn = all.range(key..).chain(all.range(..key));
        turn.filter(move |(_, (listed, _))| listed.entry.is_live(now)).map(
            |(&id, (listed, index))| {
                let RosterEntry { domain, url, address, .. } = &*listed.entry;
                let (index, domain, url) = (*index, domain.clone(), url.clone());
                PeerFields { id, index, domain, address: *address, url }.into()
            },
        )
    }

    /// Whether it lists at least half of these positions, and so probably most of the ring.
    pub(crate) fn lists_most(&self, ring: Ring, peers: &[Peer]) -> bool {
        let listed = peers.iter().filter(|peer| self.lists(ring, peer.id)).count();
        listed > 0 && 2 * listed >= peers.len()
    }

    pub(crate) fn lists(&self, ring: Ring, id: Id) -> bool {
        self.positions[ring as usize].contains_key(&id)
    }
}

impl Listed {
    fn zone(&self) -> Net {
        self.grain.zone(self.entry.address)
    }

    fn positions(&self) -> impl Iterator<Item = (Ring, Id, u8)> {
        let (entry, net) = (&self.entry, self.grain.net(self.entry.address));
        Ring::ALL.into_iter().flat_map(move |ring| {
            entry
                .indices(ring)
                .iter()
                .map(move |&index| (ring, net.id(&entry.domain, index), index))
        })
    }
}

fn key(domain: &Domain) -> Id {
    Id::hash(&[domain.as_str().as_bytes()])
}

fn count_down<K: Ord>(counts: &mut BTreeMap<K, usize>, key: K) {
    match counts.get_mut(&key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(&key)),
    }
}
