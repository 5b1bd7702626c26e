//! Everything around the node under test: scripted peers, the clock, and what has been seen.

mod holding;
mod ideal;
mod inspect;
pub mod internet;
mod judging;
mod log;
mod mishaps;
mod rosters;
mod script;
mod server;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::LazyLock;
use std::time::SystemTime;

use tagring_onlooker::Onlooker;
use tagring_spec::adapter::Capacity;
use tagring_spec::message::Request;
use tagring_spec::{
    BaseUrl, Blocks, Domain, Id, Millis, Network, NodeDocument, NodeRef, Parameters, Peer, Profile,
    Record, Ring, RosterEntry, SecretKey, Split,
};
use tokio::sync::watch;

pub(crate) use inspect::check_escapes;
use internet::Internet;
pub use log::Log;
pub use mishaps::{Mishap, Mishaps};
pub use script::{Act, Rule};
pub use server::{Http, serve};
pub use store::Store;

use crate::{Failure, Seat};

/// The `zone_bits` of the cases on zones.
pub const ZONE_BITS: u8 = 40;

/// Names a party to a case.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Who {
    /// The node under test.
    Node,
    /// The scripted peer that starts this many places clockwise from the node.
    Peer(usize),
    /// A scripted peer that the case adds.
    Extra(usize),
    /// A scripted client that signs records.
    Author,
    /// A scripted client that asks questions.
    Visitor,
    /// A running node of a scenario.
    Host(usize),
    /// A peer that the runner never named.
    Unknown,
}

impl fmt::Debug for Who {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Node => f.write_str("node"),
            Self::Peer(n) => write!(f, "p{n}"),
            Self::Extra(n) => write!(f, "x{n}"),
            Self::Author => f.write_str("author"),
            Self::Visitor => f.write_str("visitor"),
            Self::Host(n) => write!(f, "host{n}"),
            Self::Unknown => f.write_str("unknown"),
        }
    }
}

/// A scripted peer, or a running node behind the runner's proxy.
pub struct Party {
    pub node: NodeRef,
    pub secret: SecretKey,
    /// Absent on a client.
    pub position: Option<Peer>,
    /// What a scripted peer serves at `/v1/node`.
    pub document: NodeDocument,
    /// Changes the response that carries the document.
    pub serves: fn(&mut Http),
    pub documents_read: usize,
    /// Whether its document comes only when the case says so.
    pub document_held: bool,
    /// The rings on which the scripted peers list it.
    pub listed: BTreeSet<Ring>,
    /// Whether every request to it fails.
    pub down: bool,
    pub store: Store,
    /// Its entries with their arrivals, if it runs `roster`.
    pub roster: Option<Vec<(Millis, RosterEntry)>>,
    /// If it has no room for new records, the `retry_ms` that it gives.
    pub full: Option<Millis>,
    /// The capacity that it reports on either ring.
    pub capacity: u64,
    /// Load that it reports beside its records, spread evenly over the keys that it owns.
    pub ballast: u64,
    /// Where a running node listens.
    pub listener: Option<BaseUrl>,
}

/// A valid request that a running node has sent.
#[derive(Clone)]
pub struct Seen {
    pub round: u64,
    pub to: Who,
    pub request: Request,
}

/// A clock that is wrong for a while.
#[derive(Clone, Copy)]
pub struct WrongClock {
    /// How far it is ahead, in milliseconds.
    pub by: i64,
    /// Whether the scripted peers have it too, or only the node.
    pub shared: bool,
}

/// The state that a case and the runner's listener share.
pub struct World {
    pub network: Network,
    pub parameters: Parameters,
    /// What a running node is started with.
    pub capacity: Option<Capacity>,
    pub blocks: Blocks,
    pub parties: BTreeMap<Who, Party>,
    /// The positions of a node that chooses its own indices. The scripted peers list these.
    pub chosen: Option<BTreeMap<Ring, Vec<Peer>>>,
    /// The splits of all scripted peers, by ring and tag key.
    pub splits: BTreeMap<(Ring, Id), Split>,
    /// Whether the node may have heard of a level above 0.
    pub splitting: bool,
    /// Whether the document of a party that is down can be read all the same.
    pub documents_outlast: bool,
    /// The ticked time, or none with the real clock.
    pub clock: Option<Millis>,
    pub wrong_clock: Option<WrongClock>,
    /// The time on the node's ticked clock when it was last known to be idle.
    pub idle_at: Millis,
    pub round: u64,
    pub rules: Vec<Rule>,
    /// Whether scripted relays pass posts on to the holders.
    pub relays_store: bool,
    /// Whether they then return the holders' receipts. If not, an origin has to go to the holders.
    pub relays_return_receipts: bool,
    /// The most records or entries that a scripted peer puts in a page.
    pub page_size: usize,
    /// The hosts on one side of a partition.
    pub cut: BTreeSet<Who>,
    pub mishaps: Mishaps,
    pub seen: Vec<Seen>,
    pub log: Log,
    /// The first request that broke a requirement by itself.
    pub violation: Option<Failure>,
    /// Requests since the runner last asked for something.
    pub burst: usize,
    /// How many responses [`Act::Hold`] keeps back.
    pub held: usize,
    pub release: watch::Sender<()>,
    /// Records that are known to verify.
    pub genuine: HashSet<Record>,
    /// The port of the runner's listener.
    pub port: u16,
    /// Present on a public network.
    pub internet: Option<Internet>,
    onlookers: BTreeMap<Who, Onlooker>,
    nonces: HashSet<String>,
    /// The URL under which each party has a path.
    base: String,
    /// Makes this case's keys and layout its own.
    salt: Id,
}

impl World {
    pub fn new(port: u16, salt: Id, clock: Option<Millis>, parameters: Parameters) -> Self {
        Self {
            network: Network::local("conformance"),
            parameters,
            capacity: None,
            blocks: Blocks::default(),
            parties: BTreeMap::new(),
            chosen: None,
            splits: BTreeMap::new(),
            splitting: false,
            documents_outlast: false,
            clock,
            wrong_clock: None,
            idle_at: clock.unwrap_or(0),
            round: 0,
            rules: Vec::new(),
            relays_store: true,
            relays_return_receipts: false,
            page_size: usize::MAX,
            cut: BTreeSet::new(),
            mishaps: Mishaps::default(),
            seen: Vec::new(),
            log: Log::default(),
            violation: None,
            burst: 0,
            held: 0,
            release: watch::Sender::new(()),
            genuine: HashSet::new(),
            port,
            internet: None,
            onlookers: BTreeMap::new(),
            nonces: HashSet::new(),
            // The salt keeps out stray requests meant for an earlier user of the port.
            base: format!("http://127.0.0.1:{port}/{salt:.6}"),
            salt,
        }
    }

    /// The time on the scripted peers' clocks.
    pub fn now(&self) -> Millis {
        match self.wrong_clock {
            Some(WrongClock { shared: true, .. }) => self.node_time(),
            _ => self.true_time(),
        }
    }

    /// The time on the clock of a running node.
    pub fn node_time(&self) -> Millis {
        self.true_time().saturating_add_signed(self.wrong_clock.map_or(0, |wrong| wrong.by))
    }

    fn true_time(&self) -> Millis {
        let real = || SystemTime::UNIX_EPOCH.elapsed().map_or(0, |age| age.as_millis() as Millis);
        self.clock.unwrap_or_else(real)
    }

    /// A number that depends only on the seed, the case and `label`.
    pub fn draw(&self, label: &str) -> Id {
        Id::hash(&[&self.salt.to_bytes(), label.as_bytes()])
    }

    /// Adds a party, with a position if it has an address and an index.
    pub fn add(&mut self, who: Who, domain: Option<Domain>, seat: Option<(IpAddr, u8)>) {
        let domain = domain.unwrap_or_else(|| parsed(&format!("{who:?}.example")));
        let mut url = format!("{}/{who:?}", self.base);
        if let Some(internet) = &mut self.internet {
            internet.host(domain.as_str(), seat.map(|(address, _)| address), Some(who));
            url = format!("https://{domain}");
        }
        let node = NodeRef { domain, url: parsed(&url) };
        let secret = SecretKey::from_seed(self.draw(&format!("key of {who:?}")).to_bytes());
        let position = seat
            .and_then(|(address, index)| Peer::derive(&node, address, index, &self.network).ok());
        let runs = |&profile: &Profile| {
            profile == Profile::Client
                || (seat.is_some()
                    && !matches!(profile, Profile::Roster | Profile::Forward | Profile::Public))
        };
        let profiles = Profile::ALL.into_iter().filter(runs);
        let document = NodeDocument {
            domain: node.domain.clone(),
            url: node.url.clone(),
            address: seat.map(|(address, _)| address),
            key: secret.public(),
            former_keys: Vec::new(),
            network: self.network.clone(),
            versions: vec![tagring_spec::SPEC_VERSION.to_owned()],
            profiles: profiles.map(|profile| profile.as_str().to_owned()).collect(),
        };
        let party = Party {
            node,
            secret,
            position,
            document,
            serves: |_| (),
            documents_read: 0,
            document_held: false,
            listed: BTreeSet::new(),
            down: false,
            store: Store::default(),
            roster: None,
            full: None,
            capacity: crate::rig::AMPLE.storage,
            ballast: 0,
            listener: None,
        };
        self.parties.insert(who, party);
    }

    /// Gives a party another URL, in its document and its position too.
    pub fn set_url(&mut self, who: Who, url: BaseUrl) {
        let (network, party) = (self.network.clone(), self.party(who));
        (party.node.url, party.document.url) = (url.clone(), url);
        let moved = |at: &Peer| Peer::derive(&party.node, at.address, at.index, &network).ok();
        party.position = party.position.as_ref().and_then(moved);
    }

    pub fn internet(&mut self) -> &mut Internet {
        self.internet.as_mut().expect("only a case of the profile `public` asks for it")
    }

    /// The unused address whose ID at index 0 is the first clockwise from `slot`. On a public
    /// network, the parties take the two families in turn.
    pub fn address_at(&self, slot: u64) -> IpAddr {
        let is_ipv4 = self.internet.is_some() && self.parties.len() % 2 == 1;
        self.address_where(slot, |address| address.is_ipv4() == is_ipv4)
    }

    /// The same among the 256 nets of one /40, which is a zone with [`ZONE_BITS`].
    pub fn address_in(&self, zone: u8, slot: u64) -> IpAddr {
        self.address_where(
            slot,
            |address| matches!(address, IpAddr::V6(v6) if v6.octets()[4] == zone),
        )
    }

    fn address_where(&self, slot: u64, fits: impl Fn(&IpAddr) -> bool) -> IpAddr {
        let slots = if self.internet.is_some() { &internet::SLOTS } else { &SLOTS };
        let (before, after) = slots.split_at(slots.partition_point(|&(other, _)| other < slot));
        let unused = |address: &IpAddr| {
            self.parties.values().all(|party| party.document.address != Some(*address))
        };
        let clockwise = after.iter().chain(before).map(|&(_, address)| address);
        clockwise.filter(fits).find(unused).expect("no case uses up the nets")
    }

    pub fn party(&mut self, who: Who) -> &mut Party {
        self.parties.get_mut(&who).expect("a case names only parties that it has added")
    }

    pub fn peer(&self, who: Who) -> Peer {
        self.parties[&who].position.clone().expect("a case asks only members for their position")
    }

    pub fn who(&self, peer: &Peer) -> Who {
        let found = self.parties.iter().find(|(_, party)| party.position.as_ref() == Some(peer));
        let mut chosen = self.chosen.iter().flat_map(BTreeMap::values).flatten();
        let otherwise = if chosen.any(|own| own == peer) { Who::Node } else { Who::Unknown };
        found.map_or(otherwise, |(&who, _)| who)
    }

    pub fn seats(&self) -> Vec<Seat> {
        let seat = |(who, party): (&Who, &Party)| {
            Some(Seat {
                name: format!("{who:?}"),
                id: party.position.as_ref()?.id,
                real: who.is_real(),
                listed: !party.listed.is_empty(),
                down: party.down,
            })
        };
        let mut seats: Vec<Seat> = self.parties.iter().filter_map(seat).collect();
        seats.sort_by_key(|seat| seat.id);
        seats
    }
}

impl Who {
    fn is_real(self) -> bool {
        matches!(self, Self::Node | Self::Host(_))
    }
}

/// Parses text that the runner itself has made.
pub fn parsed<T: std::str::FromStr<Err: fmt::Debug>>(text: &str) -> T {
    text.parse().expect("the runner makes only valid text")
}

/// One address in each /48 of 2001:db8::/32, ordered by its slot at index 0. Its bits 48 to 63 are
/// zero, so the slot is the same with either `prefix_bits`.
static SLOTS: LazyLock<Vec<(u64, IpAddr)>> = LazyLock::new(|| {
    let entry = |net: u16| {
        let address = Ipv6Addr::new(0x2001, 0xdb8, net, 0, 0, 0, 0, 1);
        (Id::hash(&[&address.octets()[..8], &[0]]).slot(), address.into())
    };
    let mut slots: Vec<_> = (0..=u16::MAX).map(entry).collect();
    slots.sort_unstable_by_key(|&(slot, _)| slot);
    slots
});
