//! What the simulated requests would cost on a public network: bodies, headers, packets, TLS and documents.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use tagring_machine::{Config, Purpose};
use tagring_spec::message::{Reply, Request};
use tagring_spec::signature::Headers;
use tagring_spec::{Millis, NodeDocument, Ring, SecretKey};

/// A new connection: the handshakes of TCP and TLS, with a real chain of certificates.
const CONNECTION: u64 = 7000;
/// Most proxies close a connection after a minute of silence. The node lets it go a little sooner.
const IDLE: Millis = 45_000;
/// The headers of IPv6 and TCP, for a packet and for the one that acknowledges it.
const PACKET: u64 = 2 * 72;
const PAYLOAD: u64 = 1428;
const TLS_RECORD: u64 = 22;
/// What the reference node writes besides the headers of the signature, with a host of 20 bytes.
const REQUEST_HEAD: u64 = 150;
const REPLY_HEAD: u64 = 110;

/// What a request is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Publishing, relaying, storing and delivering, with the lookups of those who are asked.
    Posts,
    Subscriptions,
    CatchingUp,
    /// The records that catching up reads, which the subscriber mostly has.
    Rereading,
    Rings,
    /// Those that a node makes for its own work.
    Lookups,
    Repair,
    /// The records and entries that repair sends.
    Moving,
    Balance,
    Roster,
}

#[derive(Default)]
pub struct Meter {
    /// Bytes in both directions, between all hosts.
    pub total: BTreeMap<Kind, u64>,
    pub watched: BTreeMap<usize, Watched>,
    /// Of all hosts.
    pub bodies: u64,
    /// By client and server: when each connection that is open became idle. HTTP/1.1 needs one for
    /// each request in flight.
    idle: FxHashMap<(usize, usize), Vec<Millis>>,
    /// The documents that have been read, by reader and author. A copy lasts a day.
    documents: FxHashSet<(usize, usize)>,
    signature: Option<u64>,
}

#[derive(Default)]
pub struct Watched {
    /// Bytes in both directions: of the requests that the host sent, and of those that it got.
    pub bytes: [BTreeMap<Kind, u64>; 2],
    /// The requests that it sent for anything but posts, and the bytes of their bodies.
    pub upkeep: (u64, u64),
}

/// One request between two hosts.
pub(crate) struct Exchange<'a> {
    pub(crate) hosts: (usize, usize),
    pub(crate) sender: &'a Config,
    pub(crate) kind: Kind,
    pub(crate) request: &'a Request,
    pub(crate) reply: Option<&'a Reply>,
    pub(crate) times: (Millis, Millis),
}

impl Kind {
    pub(crate) fn of(purpose: Purpose, request: &Request) -> Self {
        match purpose {
            _ if matches!(request, Request::Store(store) if store.ring == Ring::Relay)
                && purpose == Purpose::Outbox =>
            {
                Self::Subscriptions
            }
            Purpose::Outbox | Purpose::Serving | Purpose::Delivery => Self::Posts,
            Purpose::CatchingUp => Self::CatchingUp,
            Purpose::Maintenance | Purpose::Fingers => Self::Rings,
            Purpose::Holders => Self::Lookups,
            Purpose::Repair(_) | Purpose::Leaving | Purpose::Alerts | Purpose::Splits => {
                Self::Repair
            }
            Purpose::Balance => Self::Balance,
            Purpose::Roster => Self::Roster,
        }
    }
}

impl Meter {
    pub fn watching(hosts: impl Iterator<Item = usize>) -> Self {
        Self { watched: hosts.map(|host| (host, Watched::default())).collect(), ..Self::default() }
    }

    pub(crate) fn add(
        &mut self,
        Exchange { hosts, sender, kind, request, reply, times }: Exchange,
    ) {
        let asked = request.to_body(&sender.node).len() as u64;
        // A refusal is a short document.
        let answered = reply.map_or(100, length);
        let records = match (kind, request, reply) {
            (Kind::CatchingUp, _, Some(reply)) => Some((Kind::Rereading, length(reply.records()))),
            (Kind::Repair, Request::Store(_) | Request::Offer(_), _) => Some((Kind::Moving, asked)),
            _ => None,
        };
        let head = REQUEST_HEAD + *self.signature.get_or_insert_with(|| signature(sender));
        let mut bytes =
            self.connect(hosts, times) + sent(head + asked) + sent(REPLY_HEAD + answered);
        if let Some((kind, length)) = records {
            let part = length + length * PACKET / PAYLOAD;
            self.count(hosts, kind, part);
            bytes -= part;
        }
        self.bodies += asked + answered;
        if let Some(Watched { upkeep, .. }) =
            self.watched.get_mut(&hosts.0).filter(|_| kind != Kind::Posts)
        {
            *upkeep = (upkeep.0 + 1, upkeep.1 + asked + answered);
        }
        self.count(hosts, kind, bytes);
    }

    pub(crate) fn read(&mut self, hosts: (usize, usize), author: &Config, kind: Kind, now: Millis) {
        if self.documents.insert(hosts) {
            let (node, key) = (author.node.clone(), author.secret.public());
            let (address, optional) =
                (author.positions.first().map(|(_, own)| own.address), author.optional_profiles());
            let document = NodeDocument::new(
                node,
                key,
                author.network.clone(),
                address,
                &Ring::ALL,
                &optional,
            );
            let bytes = self.connect(hosts, (now, now))
                + sent(REQUEST_HEAD)
                + sent(REPLY_HEAD + length(&document));
            self.count(hosts, kind, bytes);
        }
    }

    fn connect(&mut self, hosts: (usize, usize), (start, end): (Millis, Millis)) -> u64 {
        let idle = self.idle.entry(hosts).or_default();
        idle.retain(|&since| start < since + IDLE);
        let reused = idle.iter().rposition(|&since| since <= start).map(|place| idle.remove(place));
        idle.push(end);
        if reused.is_some() { 0 } else { CONNECTION }
    }

    fn count(&mut self, (client, server): (usize, usize), kind: Kind, bytes: u64) {
        *self.total.entry(kind).or_default() += bytes;
        for (side, host) in [client, server].iter().enumerate() {
            if let Some(watched) = self.watched.get_mut(host) {
                *watched.bytes[side].entry(kind).or_default() += bytes;
            }
        }
    }
}

fn sent(bytes: u64) -> u64 {
    bytes + TLS_RECORD + bytes.div_ceil(PAYLOAD) * PACKET
}

fn length(value: &(impl Serialize + ?Sized)) -> u64 {
    serde_json::to_vec(value).expect("messages have string keys only").len() as u64
}

/// The length of the four headers, which is the same for every request.
fn signature(sender: &Config) -> u64 {
    let (nonce, secret) = ("0".repeat(32), SecretKey::from_seed([0; 32]));
    let headers = Headers::sign("", &[], &sender.network.name, 1_800_000_000, &nonce, &secret);
    headers.pairs().iter().map(|(name, value)| (name.len() + value.len() + 4) as u64).sum()
}
