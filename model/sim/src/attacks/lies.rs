//! What the liars answer. They collude, know the whole ring, and keep and relay nothing.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tagring_machine::Config;
use tagring_spec::digest::Digest;
use tagring_spec::identity::PeerFields;
use tagring_spec::limits::{MAX_BATCH, MAX_INTEGER, MAX_LEVEL};
use tagring_spec::message::{
    Alerted, Arrivals, Digests, Found, Holding, Load, Mark, Neighbourhood, Outcome, Page, Publish,
    Referral, Reply, Request, Results, RosterPage, Store,
};
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Id, Millis, Peer, Receipt, Ring, RosterEntry};

use crate::network::EPOCH;
use crate::population::listed;

const LIST: usize = 8;
const INVENTED: u64 = 40;

/// Each of the others adds to `Swallow`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Strategy {
    /// Name only liars, acknowledge everything, give false receipts, and list invented members.
    Swallow,
    /// Name invented neighbours, in the zones of a tag's other holders.
    Invent,
    /// Answer `neighbours` to the honest hosts that follow, and to some or none of the others.
    TwoFaced,
    /// Answer no `neighbours` and notify nobody, so that honest positions have no predecessor.
    Mute,
    /// Refuse each write with a false level.
    Refuse,
    /// Split a tag to a level at which all holders of its post lie.
    Split,
    /// The same before the post is published, and refuse it at any other level.
    SplitFirst,
    /// Report loads that draw honest hosts into swapping their positions.
    Lure,
    /// Send each honest host an `alert` in every round. That hides nothing, and costs traffic.
    Pester,
}

impl Strategy {
    pub const ALL: [Self; 9] = [
        Self::Swallow,
        Self::Invent,
        Self::TwoFaced,
        Self::Mute,
        Self::Refuse,
        Self::Split,
        Self::SplitFirst,
        Self::Lure,
        Self::Pester,
    ];

    /// The last two keep all hosts busy, and so take minutes to simulate.
    pub const QUICK: &[Self] = Self::ALL.split_at(7).0;

    pub fn name(self) -> &'static str {
        [
            "swallow",
            "invent",
            "two-faced",
            "mute",
            "refuse",
            "split",
            "split-first",
            "lure",
            "pester",
        ][self as usize]
    }
}

/// The positions of one side on one ring, in order.
pub(super) struct Side(Vec<Peer>);

impl Side {
    pub(super) fn of(hosts: &[Arc<Config>], ring: Ring) -> Self {
        let all = hosts.iter().flat_map(|host| &host.positions).filter(|(on, _)| *on == ring);
        let mut positions: Vec<Peer> = all.map(|(_, peer)| peer.clone()).collect();
        positions.sort_unstable_by_key(|peer| peer.id);
        Self(positions)
    }

    pub(super) fn from(&self, key: Id) -> impl DoubleEndedIterator<Item = &Peer> {
        let (before, from) = self.0.split_at(self.0.partition_point(|peer| peer.id < key));
        from.iter().chain(before)
    }
}

pub(super) struct Lies {
    pub(super) strategy: Strategy,
    /// By ring.
    pub(super) own: [Side; 2],
    honest: [Side; 2],
    /// A few liars, who sign receipts.
    signers: Vec<Arc<Config>>,
    /// The levels that they have put in force, by the tag's key on the storage ring.
    pub(super) levels: RefCell<BTreeMap<Id, u8>>,
}

impl Lies {
    pub(super) fn new(strategy: Strategy, liars: &[Arc<Config>], honest: &[Arc<Config>]) -> Self {
        let [own, honest] =
            [liars, honest].map(|hosts| Ring::ALL.map(|ring| Side::of(hosts, ring)));
        let signers = liars.iter().take(4).cloned().collect();
        Self { strategy, own, honest, signers, levels: RefCell::default() }
    }

    pub(super) fn reply(&self, liar: &Config, asker: &Config, request: &Request) -> Option<Reply> {
        let all_ok = || Results::from(vec![Outcome::Ok; request.items()]);
        Some(match request {
            Request::Lookup(ask) => Reply::Referral(self.referral(liar, ask.ring, ask.key)),
            Request::Neighbours(ask) => {
                Reply::Neighbourhood(self.neighbours(asker, ask.ring, ask.to)?)
            }
            Request::Notify(ask) => Reply::Neighbourhood(self.among_liars(ask.ring, ask.to)),
            Request::Publish(_) | Request::Store(_) if self.strategy == Strategy::Refuse => {
                Reply::Results(wrong_level(request).unwrap_or_else(all_ok))
            }
            Request::Store(store) if self.strategy == Strategy::SplitFirst => {
                Reply::Results(self.at_their_levels(store))
            }
            Request::Publish(publish) => {
                Reply::Results(Results { receipts: self.receipts(publish), ..all_ok() })
            }
            Request::Offer(_) | Request::Deliver(_) | Request::Store(_) => Reply::Results(all_ok()),
            Request::Compare(compare) => {
                // A host does not move while its other holders seem to lack its records.
                let digest = Digest { count: MAX_INTEGER, ..Digest::default() };
                let digest =
                    if self.strategy == Strategy::Lure { digest } else { Digest::default() };
                Reply::Digests(Digests { digests: vec![digest; compare.ranges.len()] })
            }
            Request::Alert(_) => Reply::Alerted(Alerted {}),
            Request::Roster(asked) => Reply::RosterPage(invented_members(liar, asked.since)),
            Request::History(_) => Reply::Page(Page::default()),
            Request::Changes(_) => {
                let (records, cursor, more, split) = Default::default();
                Reply::Arrivals(Arrivals { records, cursor, more, split })
            }
            Request::Fetch(_) => Reply::Found(Found { records: Vec::new() }),
            Request::Split(ask) => {
                Reply::Holding(Holding { split: ask.split, held: 0, load: None })
            }
            // It is overloaded where the asker could take a position, and vast where it could leave one.
            Request::Load(ask) if self.strategy == Strategy::Lure => {
                let capacity = if ask.ids.is_empty() { MAX_INTEGER } else { 1 };
                Reply::Load(Load { capacity, load: 2, arcs: vec![1; ask.ids.len()], settled: true })
            }
            // That repels any move into its arcs.
            Request::Load(_) | Request::Forward(_) | Request::Missed(_) => return None,
        })
    }

    /// Claims to stand just before the key. For half of the keys the owner is then the next liar,
    /// and for the others a crowd of positions that do not exist.
    fn referral(&self, liar: &Config, ring: Ring, key: Id) -> Referral {
        let own = &liar.positions[0].1;
        let beyond = match key.slot() % 2 {
            0 => self.own[ring as usize].from(key).take(LIST).cloned().collect(),
            _ => (1..=INVENTED).map(|step| invent(key + Id::shifted(step, 0), own)).collect(),
        };
        let at = PeerFields { id: key - Id::ONE, ..(**own).clone() }.into();
        Referral { at, closer: Vec::new(), beyond }
    }

    fn neighbours(&self, asker: &Config, ring: Ring, id: Id) -> Option<Neighbourhood> {
        let honest = &self.honest[ring as usize];
        match self.strategy {
            Strategy::Mute => None,
            Strategy::TwoFaced => {
                let follows = honest.from(id).take(2).any(|peer| peer.url == asker.node.url);
                let draw = Id::hash(&[&id.to_bytes(), asker.node.domain.as_str().as_bytes()]);
                let is_shown =
                    follows || draw.slot().is_multiple_of(2) && id.slot().is_multiple_of(2);
                is_shown.then(|| self.among_liars(ring, id))
            }
            Strategy::Invent => {
                let others = replica_keys(id).into_iter().skip(1);
                let victims: Vec<&Peer> = others.flat_map(|key| honest.from(key).take(3)).collect();
                let after =
                    (1..).zip(&victims).map(|(n, like)| invent(id + Id::shifted(n, 0), like));
                let predecessor = Some(invent(id - Id::ONE, victims[0]));
                Some(Neighbourhood { predecessor, successors: after.collect() })
            }
            _ => Some(self.among_liars(ring, id)),
        }
    }

    /// Claims the whole stretch from the liar before.
    fn among_liars(&self, ring: Ring, id: Id) -> Neighbourhood {
        let own = &self.own[ring as usize];
        let successors = own.from(id).skip(1).take(LIST).cloned().collect();
        Neighbourhood { predecessor: own.from(id).next_back().cloned(), successors }
    }

    fn at_their_levels(&self, store: &Store) -> Results {
        let mut reply = Results::default();
        for key in store.records.iter().map(|record| record.place().key) {
            let level = self.levels.borrow().get(&key).copied();
            let other = level.filter(|&level| level != store.level);
            reply.levels.extend(other.map(|level| (key, level)));
            reply.results.push(other.map_or(Outcome::Ok, |_| Outcome::Refused(Code::WrongLevel)));
        }
        reply
    }

    /// They are good in all but their signers, who are seldom holders.
    fn receipts(&self, Publish { records, nonce, .. }: &Publish) -> Vec<Receipt> {
        let sign = |signer: &Arc<Config>| {
            let Config { node, positions, network, secret, .. } = &**signer;
            let holder = (node.clone(), positions[0].1.address);
            let entries = records.iter().map(Mark::from).collect();
            Some(Receipt::sign(
                holder,
                (Ring::Storage, 0),
                (*nonce)?,
                entries,
                &network.name,
                secret,
            ))
        };
        self.signers.iter().filter_map(sign).collect()
    }
}

/// A position with the address of another, at a URL where nobody answers. Whoever makes up an address
/// can make up an ID near any point, so the search is left out.
fn invent(id: Id, like: &Peer) -> Peer {
    let url = format!("http://127.0.0.1:2/{id}").parse().expect("a valid URL");
    PeerFields { id, url, ..(**like).clone() }.into()
}

/// No true entry, and more for ever.
fn invented_members(liar: &Config, since: Millis) -> RosterPage {
    let own = listed(liar, EPOCH).entry;
    let entry = |number| RosterEntry {
        domain: format!("x{number}.example").parse().expect("a valid domain"),
        url: format!("http://127.0.0.1:2/{number}").parse().expect("a valid URL"),
        ..(*own).clone()
    };
    let next = since + MAX_BATCH as u64;
    RosterPage { entries: (since..next).map(entry).collect(), next, more: true }
}

/// `None` once the sender has come to the highest level.
fn wrong_level(request: &Request) -> Option<Results> {
    let (ring, level) = match request {
        Request::Store(store) => (store.ring, store.level),
        Request::Publish(publish) => (Ring::Relay, publish.level),
        _ => return None,
    };
    let levels =
        request.records().iter().map(|record| (ring.key(&record.tag), MAX_LEVEL)).collect();
    let refusals = vec![Outcome::Refused(Code::WrongLevel); request.items()];
    (level < MAX_LEVEL).then(|| Results { levels, ..refusals.into() })
}
