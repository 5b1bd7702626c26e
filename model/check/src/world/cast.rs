//! The hosts of a model: who they are, where they sit, and what they start as.

use std::net::Ipv6Addr;
use std::sync::Arc;

use tagring_machine::{Balance, Config, FanOut, Machine, Pace, Timer};
use tagring_spec::limits::SHELTERING_CAPACITY;
use tagring_spec::local::{Call, HistoryQuery, LookupQuery, PublishCall, RetractCall, TagsCall};
use tagring_spec::{
    BaseUrl, Id, Millis, Network, NodeRef, Parameters, Peer, PostUri, Record, Ring, SecretKey,
    Statement, Tag,
};
use tagring_watch::Hosts;

use super::enquiries::QUERIES;
use super::{HostId, HostSet, members_of};
use crate::ideal;
use crate::models::{COPIES, Change, Model, Zones};
use crate::script::{Act, Data, Subject, Word};

/// The frozen clock.
pub(crate) const NOW: Millis = 1_800_000_000_000;

/// The nets of 2001:db8::/32 then make two zones.
const ZONE_BITS: u8 = 33;

/// Hosts are numbered clockwise from the tag's key, with the bystanders last.
#[derive(Clone)]
pub(crate) struct Cast {
    pub(crate) peers: Vec<Peer>,
    configs: Vec<Arc<Config>>,
    pub(crate) documents: Hosts,
    /// The same, while the origin's cannot be read. With no posts, the subscriber is the only origin.
    pub(crate) documents_in_outage: Hosts,
    pub(crate) seeds: HostSet,
    pub(crate) origin: HostId,
    /// The one that a script speaks for, and all that a prelude subscribes.
    pub(crate) subscriber: HostId,
    pub(crate) subscribers: HostSet,
    pub(crate) uris: Vec<PostUri>,
    pub(crate) tags: [Tag; 2],
    /// By host: the timers that the model explores.
    pub(crate) timers: Vec<Vec<Timer>>,
    data: Data,
}

impl Cast {
    pub(crate) fn new(model: &Model) -> Self {
        let (hosts, all) = (model.hosts(), model.hosts() + model.bystanders());
        let kappa = if model.moves() { 2 } else { 1 };
        let zone_bits = model.zones.map(|_| ZONE_BITS);
        let network = Network { copies: COPIES, kappa, zone_bits, ..Network::local("model") };
        let (data, tags) = (model.data.unwrap_or(Data::PLAIN), tags(model.rings[0]));
        let key = model.rings[0].key(&tags[0]);
        let near = |host| {
            let targets = places(host, model).into_iter();
            let targets =
                targets.map(|(at, span)| (key + Id::shifted(at, 248), Id::shifted(span, 248)));
            let is_apart = model.zones.is_some() && host + 1 == hosts;
            let first_net = if is_apart { 1 << 15 } else { 1 };
            peer_near(host, &targets.collect::<Vec<_>>(), first_net, &network)
        };
        let peers: Vec<Peer> = (0..all).map(near).collect();
        let seeds: Vec<HostId> =
            (0..model.seeds()).map(|seed| seed * all / model.seeds()).collect();
        let origin = if all > hosts { hosts } else { 0 };
        let uris = posts_of(&peers[usize::from(origin)], model);
        let (post, node) =
            (Statement::Post { uri: uris[0].clone() }, peers[usize::from(origin)].node());
        let size =
            Record::sign(post, tags[0].clone(), NOW, node, "", &SecretKey::from_seed([0; 32]))
                .size();
        let config = |host: HostId| {
            let own = &peers[usize::from(host)];
            let is_client = data.has_liar && host == origin;
            let is_leaf = model.story.is_some_and(|story| story.has_leaf) && host + 1 == all;
            let serves = |ring: &Ring| !is_client && model.rings.contains(ring) == (host < hosts);
            let rings = Ring::ALL.into_iter().filter(serves);
            Arc::new(Config {
                node: own.node(),
                secret: SecretKey::from_seed([host; 32]),
                network: network.clone(),
                parameters: Parameters {
                    successors: model.bounds.successors,
                    routes: model.routes(),
                    ..Parameters::default()
                },
                positions: rings.map(|ring| (ring, own.clone())).collect(),
                seeds: seeds.iter().map(|&seed| peers[usize::from(seed)].url.clone()).collect(),
                balance: balance(model, host, size),
                roster: model.rosters.is_some(),
                forward: (data.has_feed && !is_leaf).then_some(FanOut {
                    direct: 1,
                    relay: 1,
                    group: 1,
                }),
                blocks: Default::default(),
            })
        };
        let (configs, mut documents): (Vec<_>, _) =
            ((0..all).map(config).collect(), Hosts::default());
        for config in &configs {
            documents.add(config);
        }
        Self {
            configs,
            documents_in_outage: documents
                .hiding(if data.posts.is_empty() { all - 1 } else { origin }.into()),
            documents,
            seeds: seeds.iter().fold(0, |set, seed| set | 1 << seed),
            origin,
            uris,
            tags,
            timers: (0..all).map(|host| model.timers(host)).collect(),
            data,
            // In a feed, this one gets the middle seat.
            subscriber: if data.has_feed { hosts } else { all - 1 },
            subscribers: (1 << all) - (1 << if data.has_feed { hosts } else { all - 1 }),
            peers,
        }
    }

    pub(crate) fn len(&self) -> HostId {
        self.peers.len() as HostId
    }

    pub(crate) fn host_at(&self, url: &BaseUrl) -> HostId {
        self.peers.iter().position(|peer| peer.url == *url).expect("hosts know only one another")
            as HostId
    }

    pub(crate) fn peer(&self, host: HostId) -> &Peer {
        &self.peers[usize::from(host)]
    }

    pub(super) fn config(&self, host: HostId) -> &Config {
        &self.configs[usize::from(host)]
    }

    /// The hosts that have a position on `ring`.
    pub(crate) fn on(&self, ring: Ring) -> HostSet {
        let has =
            |host: &HostId| self.configs[usize::from(*host)].positions.iter().any(|p| p.0 == ring);
        (0..self.len()).filter(has).fold(0, |set, host| set | 1 << host)
    }

    /// A host that has just started.
    pub(crate) fn fresh(&self, host: HostId) -> Machine {
        Machine::new(self.configs[usize::from(host)].clone(), NOW)
    }

    /// A host in the ideal rings of `members`.
    pub(crate) fn settled(&self, host: HostId, members: HostSet) -> Machine {
        let mut machine = self.fresh(host);
        for ring in Ring::ALL {
            let (predecessor, successors) = self.ideal_neighbours(host, members & self.on(ring));
            machine.place(ring, 0, predecessor, successors);
        }
        machine
    }

    pub(crate) fn ideal_neighbours(
        &self,
        host: HostId,
        members: HostSet,
    ) -> (Option<Peer>, Vec<Peer>) {
        let ring: Vec<&Peer> = members_of(members).map(|other| self.peer(other)).collect();
        ideal::neighbours(self.peer(host), &ring, self.configs[0].parameters.successors)
    }

    /// Who performs an act.
    pub(crate) fn actor(&self, act: Act) -> HostId {
        match act {
            Act::Subscribe | Act::Unsubscribe => self.subscriber,
            Act::Publish(_) | Act::PublishEarlier(_) | Act::Retract(_) | Act::Page => self.origin,
            Act::LookUp(host) => host.min(self.len() - 1),
            Act::Beat(_) => unreachable!("a beat is no call"),
        }
    }

    /// The call for an act, or for the first page.
    pub(crate) fn call(&self, act: Act) -> Call {
        let uri = |post: u8| self.uris[usize::from(post)].to_string();
        let tags = |tags: &[u8]| tags.iter().map(|&tag| self.tag(tag).to_string()).collect();
        match act {
            Act::Subscribe => Call::Subscribe(TagsCall::of(tags(&[0]))),
            Act::Unsubscribe => Call::Unsubscribe(TagsCall::of(tags(&[0]))),
            Act::Publish(post) | Act::PublishEarlier(post) => {
                let tags = tags(self.data.posts[usize::from(post)]);
                Call::Publish(PublishCall { uri: uri(post), tags })
            }
            Act::Retract(post) => Call::Retract(RetractCall { uri: uri(post), tags: None }),
            Act::Page => self.page(0, None, None),
            Act::Beat(_) => unreachable!("a beat is no call"),
            Act::LookUp(_) => Call::Lookup(LookupQuery {
                ring: Ring::Storage,
                key: Ring::Storage.key(self.tag(0)),
            }),
        }
    }

    /// `query` is one of [`QUERIES`], in place of the model's own size of page.
    pub(crate) fn page(&self, tag: u8, query: Option<u8>, cursor: Option<String>) -> Call {
        let (limit, since, until) =
            query.map_or((self.data.page_size, None, None), |query| QUERIES[usize::from(query)]);
        let (tag, limit) = (self.tag(tag).to_string(), Some(limit));
        Call::History(HistoryQuery { tag, cursor, limit, since, until })
    }

    pub(crate) fn tag(&self, tag: u8) -> &Tag {
        &self.tags[usize::from(tag)]
    }

    /// What a record says, and about what, unless no application of the model could have asked for it.
    pub(crate) fn reading(&self, record: &Record) -> Option<(Subject, Word)> {
        let tag = self.tags.iter().position(|tag| *tag == record.tag)? as u8;
        let subject = match record.statement.uri_hash() {
            Some(hash) => {
                let post = self.uris.iter().position(|uri| uri.uri_hash() == hash)? as u8;
                self.data.listings().find(|&listing| listing == Subject::Listing { post, tag })?
            }
            None => (tag == 0).then_some(Subject::Lease)?,
        };
        let word = match record.statement {
            // The clock stands still, so each word on a subject has the next version.
            Statement::Post { .. } | Statement::Subscription
                if record.version > NOW + 1 && self.data.says_again(subject) =>
            {
                Word::SaidAgain
            }
            Statement::Post { .. } | Statement::Subscription => Word::Said,
            Statement::Retraction { .. } | Statement::Unsubscription => Word::Withdrawn,
        };
        let authors = if subject == Subject::Lease { self.subscribers } else { 1 << self.origin };
        let is_theirs = members_of(authors).any(|host| record.origin == self.peer(host).node());
        is_theirs.then_some((subject, word))
    }

    pub(crate) fn author(&self, subject: Subject) -> HostId {
        if subject == Subject::Lease { self.subscriber } else { self.origin }
    }
}

/// A host's name in traces.
pub(crate) fn name(host: HostId) -> char {
    char::from(b'A' + host)
}

/// The second tag's key lies so that, among three hosts, the two have one holder in common. With
/// the third such tag, an origin finds the relays of both in one step and so sends one batch.
fn tags(ring: Ring) -> [Tag; 2] {
    let first: Tag = "cafe".parse().expect("a valid tag");
    let fits = |tag: &Tag| ring.key(&first).distance_to(ring.key(tag)).slot() >> 59 == 6;
    let second = (1..).filter_map(|n| format!("tea{n}").parse().ok()).filter(fits).nth(2);
    [first, second.expect("one tag in 32 fits")]
}

/// For each of a host's IDs: from where and for how far it may lie, in 256ths from the tag's key.
fn places(host: HostId, model: &Model) -> Vec<(u64, u64)> {
    let (number, lap) = (u64::from(host % model.hosts()), u64::from(host / model.hosts()));
    let even = 256 * (2 * number + 1) / (2 * u64::from(model.hosts())) + 2 * lap;
    match model.change.filter(|_| lap == 0) {
        None if model.zones == Some(Zones::OneOwner) => vec![(128 + even / 2, 1)],
        None => vec![(even, 1)],
        Some(Change::Move(_)) => vec![(even, 4), (if host == 1 { 2 } else { 240 }, 14)],
        Some(Change::Raise | Change::Shelter | Change::Lower | Change::Stay) => {
            vec![(16 + 32 * number, 1)]
        }
    }
}

/// What a host offers, when the post has this size. It may decide at any time.
fn balance(model: &Model, host: HostId, size: u64) -> Option<Balance> {
    if host == 0 && model.data?.fills_disk {
        // Seven sixteenths of a limit can be filled at once.
        return Some(Balance { disk_limit: Some(size * 5 / 2), ..Balance::default() });
    }
    if model.data?.balances && host < model.hosts() {
        let is_busy = model.story.is_some_and(|story| story.has_busy_relay) && host == 0;
        return Some(Balance {
            relay: Some(if is_busy { 1 } else { 1 << 40 }),
            storage: Some(1 << 20),
            disk_limit: Some(u64::MAX),
            pace: if is_busy { Pace { max_level: 0, ..Pace::default() } } else { Pace::default() },
        });
    }
    let change = model.change.filter(|&change| host < model.hosts() && change != Change::Stay)?;
    let storage = match (change, host) {
        (Change::Move(_), 0) => size * 16 / 15,
        (Change::Raise | Change::Shelter, 0) => size / 2,
        (Change::Shelter, _) => SHELTERING_CAPACITY,
        (Change::Move(1), 1) => 64 * size,
        _ => 8 * size,
    };
    // With a turn in each round, the next one may take back a wish that has yet to be sent.
    let wishes = if model.story.is_some() { 3 } else { 1 };
    let pace = Pace { period: 1, rest: 0, wishes, max_level: 1 };
    Some(Balance { relay: None, storage: Some(storage), disk_limit: Some(u64::MAX), pace })
}

/// Where levels change, posts of the half that moves.
fn posts_of(origin: &Peer, model: &Model) -> Vec<PostUri> {
    let uris = (1..).filter_map(|n| format!("https://{}/posts/{n}", origin.domain).parse().ok());
    let fits = |uri: &PostUri| model.change.is_none() || uri.uri_hash().slot() >> 63 == 1;
    uris.filter(fits).take(3).collect()
}

/// A host whose real IDs each lie within a span after a target.
fn peer_near(host: HostId, targets: &[(Id, Id)], first_net: u16, network: &Network) -> Peer {
    let letter = name(host).to_ascii_lowercase();
    let node = NodeRef {
        domain: format!("{letter}.example").parse().expect("a valid domain"),
        url: format!("http://127.0.0.1:1/{letter}").parse().expect("a valid URL"),
    };
    (first_net..=u16::MAX)
        .filter_map(|net| {
            Peer::derive(&node, Ipv6Addr::new(0x2001, 0xdb8, net, 0, 0, 0, 0, 1).into(), 0, network)
                .ok()
        })
        .find(|peer| {
            (0..).zip(targets).all(|(index, (target, span))| {
                let id = network.id(&peer.domain, peer.address, index);
                id.is_ok_and(|id| target.distance_to(id) < *span)
            })
        })
        .expect("one net in some 1,200 fits")
}
