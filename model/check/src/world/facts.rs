//! What properties and traces need to know of one host, worked out once for each of its states.

use smallvec::SmallVec;
use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{Disk, Machine, Position};
use tagring_spec::{BaseUrl, Id, Peer, Record, Ring, Split};
use tagring_watch::Breach;

use super::cast::Cast;
use super::{HostId, HostSet};
use crate::script::{BySubject, Subject, Word};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Facts {
    pub(crate) up: bool,
    /// By ring; `None` where the host is not a member.
    pub(crate) views: [Option<View>; 2],
    pub(crate) held: BySubject<Word>,
    /// What it calls stored of its own records.
    pub(crate) stored: BySubject<Word>,
    /// Whether it has a record that no application could have asked for, or one on the wrong ring.
    pub(crate) has_stranger: bool,
    /// Whether it holds one that it took without knowing it.
    pub(crate) has_unknown: bool,
    pub(crate) outbox: bool,
    /// Whether it calls a subscription in force.
    pub(crate) in_force: bool,
    pub(crate) events: SmallVec<[(Subject, Word); 4]>,
    /// The hosts that it serves as a forwarder, if it watches a feed.
    pub(crate) group: Option<HostSet>,
    pub(crate) remembered: HostSet,
    /// The hosts of which its roster has a position.
    pub(crate) listed: HostSet,
    /// For a host that balances: its positions on the storage ring, the indices that it wants, and
    /// its split.
    pub(crate) positions: Vec<Position>,
    pub(crate) indices: Vec<u8>,
    pub(crate) split: Option<Split>,
    /// The first rule that it has broken.
    pub(crate) breach: Option<Breach>,
}

/// What a member tells others of its neighbours.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct View {
    pub(crate) predecessor: Option<HostId>,
    pub(crate) successors: SmallVec<[HostId; 8]>,
}

impl View {
    pub(crate) fn new(predecessor: Option<&Peer>, successors: &[Peer], cast: &Cast) -> Self {
        let host = |peer: &Peer| cast.host_at(&peer.url);
        Self {
            predecessor: predecessor.map(host),
            successors: successors.iter().map(host).collect(),
        }
    }
}

impl Facts {
    pub(super) fn of(machine: Option<&Machine>, disk: &MemoryDisk, cast: &Cast) -> Self {
        let view = |ring| {
            let member = machine?.positions(ring).find(|member| member.is_joined())?;
            Some(View::new(member.predecessor(), member.successors(), cast))
        };
        let bit = |url: &BaseUrl| 1 << cast.host_at(url);
        let mut facts = Self {
            up: machine.is_some(),
            positions: (machine.filter(|machine| machine.config().balance.is_some()).into_iter())
                .flat_map(|machine| machine.positions(Ring::Storage).cloned())
                .collect(),
            indices: disk.indices(Ring::Storage),
            split: Ring::ALL
                .into_iter()
                .find_map(|ring| disk.next_split(ring, Id::ZERO))
                .map(|(_, kept)| kept.split),
            views: Ring::ALL.map(view),
            has_unknown: !disk.unknown.is_empty(),
            outbox: disk.outbox_len() > 0,
            in_force: disk.follows.values().any(|follow| follow.acknowledged.is_some()),
            remembered: disk
                .contacts(Ring::Storage)
                .iter()
                .fold(0, |set, host| set | bit(&host.url)),
            listed: disk
                .roster
                .since(0)
                .filter(|listed| {
                    Ring::ALL.iter().any(|&ring| !listed.entry.indices(ring).is_empty())
                })
                .fold(0, |set, listed| set | bit(&listed.entry.url)),
            ..Self::default()
        };
        for group in machine.iter().flat_map(|machine| machine.groups(cast.tag(0))) {
            let served = facts.group.get_or_insert(0);
            group.iter().for_each(|lease| *served |= bit(&lease.origin.url));
        }
        for (&(shelf, _), (_, record)) in &disk.records {
            facts.note(shelf, record, disk, cast);
        }
        let events = disk.events.values();
        facts.events = events.filter_map(|event| cast.reading(&event.record)).collect();
        facts.has_stranger |= facts.events.len() < disk.events.len();
        facts
    }

    pub(crate) fn view(&self, ring: Ring) -> Option<&View> {
        self.views[ring as usize].as_ref()
    }

    /// What its events about a subject say, in order.
    pub(crate) fn events_of(&self, subject: Subject) -> impl Iterator<Item = Word> {
        self.events.iter().filter(move |(about, _)| *about == subject).map(|(_, word)| *word)
    }

    fn note(&mut self, shelf: Shelf, record: &Record, disk: &MemoryDisk, cast: &Cast) {
        match (cast.reading(record), shelf) {
            (None, _) => self.has_stranger = true,
            (Some(_), Shelf::Held(ring)) if ring != record.ring() => self.has_stranger = true,
            // Of several subscribers, only one has a script.
            (Some((subject, _)), Shelf::Held(_))
                if record.origin.url != cast.peer(cast.author(subject)).url => {}
            (Some((subject, word)), Shelf::Held(_)) => self.held[subject] = word,
            (Some((listing @ Subject::Listing { .. }, word)), Shelf::Own)
                if disk.retry(record.id()).is_none() =>
            {
                self.stored[listing] = word;
            }
            (Some(_), Shelf::Own | Shelf::Inbox) => {}
        }
    }
}
