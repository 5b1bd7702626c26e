//! Setting the stage: where peers sit, which tags they hold, and how they misbehave.

use std::net::IpAddr;

use tagring_spec::message::{Operation, Request};
use tagring_spec::{Id, Millis, Peer, PostUri, Record, Ring, Statement, Tag};

use super::{Rig, View};
use crate::error::{Check, Citing};
use crate::prerequisites::{ACCEPTS, JOINS, SIGNS, STARTS};
use crate::world::{Act, Rule, Seen, Who, ZONE_BITS, parsed};

/// A whole turn of the ring, in slots.
pub const TURN: u64 = u64::MAX;

impl Rig<'_> {
    /// The ring that the case is about.
    pub fn ring(&self) -> Ring {
        self.rings[0]
    }

    /// Puts the node anywhere, and `peers` listed peers at equal distances clockwise from it.
    pub fn lay_out(&self, peers: usize) {
        self.lay_out_from(self.with(|w| w.draw("rotation").slot()), peers);
    }

    pub fn lay_out_from(&self, slot: u64, peers: usize) {
        let gap = TURN / (peers as u64 + 1);
        self.with(|w| {
            w.add(Who::Author, None, None);
            w.add(Who::Visitor, None, None);
            w.add(Who::Node, None, Some((w.address_at(slot), 0)));
            for n in 1..=peers {
                let address = w.address_at(slot.wrapping_add(gap * n as u64));
                w.add(Who::Peer(n), None, Some((address, 0)));
                w.party(Who::Peer(n)).listed.extend(Ring::ALL);
            }
        });
    }

    /// As [`Rig::lay_out_from`], with the zone of the node and then that of each peer.
    pub fn lay_out_zones(&self, slot: u64, zones: &[u8]) {
        self.note(format!(
            "zone_bits is {ZONE_BITS}; the zones of node, p1 and so on are {zones:?}"
        ));
        let gap = TURN / zones.len() as u64;
        self.with(|w| {
            w.network.zone_bits = Some(ZONE_BITS);
            w.add(Who::Author, None, None);
            w.add(Who::Visitor, None, None);
            w.add(Who::Node, None, Some((w.address_in(zones[0], slot), 0)));
            for (n, &zone) in zones.iter().enumerate().skip(1) {
                let address = w.address_in(zone, slot.wrapping_add(gap * n as u64));
                w.add(Who::Peer(n), None, Some((address, 0)));
                w.party(Who::Peer(n)).listed.extend(Ring::ALL);
            }
        });
    }

    /// Adds a peer that answers, but that the others do not list.
    pub fn extra(&self, seat: Option<(IpAddr, u8)>) -> Who {
        self.with(|w| {
            let extras = w.parties.keys().filter(|who| matches!(who, Who::Extra(_))).count();
            let who = Who::Extra(extras + 1);
            w.add(who, None, seat);
            who
        })
    }

    /// Adds a client with this domain.
    pub fn client_at(&self, domain: &str) -> Who {
        let who = self.extra(None);
        self.with(|w| w.add(who, Some(parsed(domain)), None));
        who
    }

    /// Adds such a peer halfway between two others.
    pub fn between(&self, from: Who, to: Who) -> Who {
        let half = (self.id(from).distance_to(self.id(to)) - Id::ONE).slot() / 2;
        let slot = self.id(from).slot().wrapping_add(half);
        let who = self.extra(Some((self.with(|w| w.address_at(slot)), 0)));
        self.note(format!("{who:?} sits between {from:?} and {to:?}"));
        who
    }

    /// Starts the node on `rings`; with none, it is a client.
    pub fn start(&self, rings: &[Ring], seeds: &[Who]) -> Check {
        [STARTS, SIGNS, ACCEPTS].iter().try_for_each(|prerequisite| self.after(prerequisite))?;
        self.launch(Who::Node, self.settings(Who::Node, rings, seeds), &self.bench.subject)
    }

    /// The node as a client of a ring of `peers`, with the first as its seed.
    pub fn client(&self, peers: usize) -> Check {
        self.lay_out(peers);
        self.start(&[], &[Who::Peer(1)])
    }

    /// The node as a settled member among `peers`, with the one opposite as its seed.
    pub fn member(&self, peers: usize) -> Check {
        self.lay_out(peers);
        self.join(&[Who::Peer(peers / 2 + 1)])
    }

    pub fn join(&self, seeds: &[Who]) -> Check {
        self.after(JOINS)?;
        self.start(&self.rings, seeds)?;
        self.joined()
    }

    /// Waits until the node has its true successor, and has been notified by its predecessor.
    pub fn joined(&self) -> Check {
        // A node with a capacity has two more rounds, to ask for loads.
        let bound = if self.with(|w| w.capacity.is_some()) { 5 } else { 3 };
        for &ring in &self.rings {
            let expected = self.with(|w| w.live_peers(ring).first().copied());
            self.within(bound, "the first successor", expected, || self.successor_on(ring))
                .citing("RING-7")?;
        }
        self.be_notified()?;
        // What it has looked up before it was listed is stale after one more round.
        self.round()
    }

    pub fn restart(&self) -> Check {
        self.restart_with(|_| ())
    }

    pub fn restart_as_member(&self) -> Check {
        self.restart()?;
        self.joined()
    }

    /// Waits until the node knows its true neighbours again after a change.
    pub fn settle(&self) -> Check {
        for &ring in &self.rings {
            let ideal = self.ideal_view(ring);
            let first = ideal.successors.first().copied();
            self.within(10, "the first successor", first, || self.successor_on(ring))
                .citing("RING-11")?;
            let predecessor = || Ok(self.view_on(ring)?.predecessor);
            self.within(4, "the predecessor", ideal.predecessor, predecessor).citing("RING-13")?;
        }
        // RING-9 allows two rounds for the rest of the list.
        self.rounds(2)
    }

    pub fn ideal_view(&self, ring: Ring) -> View {
        self.named(&self.with(|w| w.neighbourhood(ring, &w.peer(Who::Node))))
    }

    /// Stops the predecessor from notifying the node after each round.
    pub fn no_notifies(&self) {
        self.notifies.set(false);
    }

    pub fn peer(&self, who: Who) -> Peer {
        self.with(|w| w.peer(who))
    }

    pub fn id(&self, who: Who) -> Id {
        self.peer(who).id
    }

    pub fn who(&self, peer: &Peer) -> Who {
        self.with(|w| w.who(peer))
    }

    pub fn addresses(&self, hosts: &[Who]) -> Vec<IpAddr> {
        hosts.iter().map(|&who| self.peer(who).address).collect()
    }

    /// These peers fail from now on, although the others still list them.
    pub fn down(&self, peers: &[Who]) {
        self.note(format!("{peers:?} fail every request"));
        self.with(|w| peers.iter().for_each(|&who| w.party(who).down = true));
    }

    pub fn up(&self, peers: &[Who]) {
        self.note(format!("{peers:?} answer again"));
        self.with(|w| peers.iter().for_each(|&who| w.party(who).down = false));
    }

    /// These peers fail, and the others close the ring without them.
    pub fn gone(&self, peers: &[Who]) {
        self.down(peers);
        self.note(format!("the other peers stop listing {peers:?}"));
        self.with(|w| peers.iter().for_each(|&who| w.party(who).listed.clear()));
    }

    pub fn list(&self, who: Who) {
        self.note(format!("the peers list {who:?}"));
        self.with(|w| w.party(who).listed.extend(Ring::ALL));
    }

    /// Has these peers, or all if there is none, act otherwise on these operations.
    pub fn on(&self, peers: &[Who], operations: &[Operation], how: &str, act: Act) {
        let mut names: Vec<_> = operations.iter().map(|operation| operation.name()).collect();
        if operations == Operation::ALL {
            names = vec!["every operation"];
        }
        let subject = if peers.is_empty() { "all peers".to_owned() } else { format!("{peers:?}") };
        let (peers, operations) = (peers.to_vec(), operations.to_vec());
        self.rule(
            &format!("on {}, {subject} {how}", names.join(" and ")),
            act,
            move |who, request| {
                (peers.is_empty() || peers.contains(&who))
                    && operations.contains(&request.operation())
            },
        );
    }

    pub fn rule(
        &self,
        step: &str,
        act: Act,
        applies: impl Fn(Who, &Request) -> bool + Send + 'static,
    ) {
        self.note(step);
        self.with(|w| w.rules.push(Rule { applies: Box::new(applies), act }));
    }

    /// Ends every rule.
    pub fn behave(&self) {
        self.note("all peers answer as they should again");
        self.with(|w| w.rules.clear());
    }

    /// Picks from the requests that the node has sent since [`Rig::forget`].
    pub fn seen<T>(&self, pick: impl FnMut(&Seen) -> Option<T>) -> Vec<T> {
        self.with(|w| w.seen.iter().filter_map(pick).collect())
    }

    /// The peers that have been sent such a request, each once and in order of name.
    pub fn asked(&self, picked: impl Fn(&Request) -> bool) -> Vec<Who> {
        let mut peers = self.seen(|seen| picked(&seen.request).then_some(seen.to));
        peers.retain(|&who| who != Who::Node);
        peers.sort();
        peers.dedup();
        peers
    }

    /// The peers that have been sent this very record by this operation.
    pub fn recipients(&self, operation: Operation, record: &Record) -> Vec<Who> {
        self.asked(|request| request.operation() == operation && request.records().contains(record))
    }

    pub fn forget(&self) {
        self.with(|w| w.seen.clear());
    }

    /// A tag's holders on the ideal ring, in order of `q`.
    pub fn holders(&self, ring: Ring, tag: &Tag) -> Vec<Who> {
        self.holders_without(ring, tag, &[])
    }

    pub fn holders_without(&self, ring: Ring, tag: &Tag, without: &[Who]) -> Vec<Who> {
        let without = self.addresses(without);
        self.with(|w| w.holders(ring, ring.key(tag), &without))
    }

    /// A tag's scripted holders, in order of name.
    pub fn other_holders(&self, ring: Ring, tag: &Tag) -> Vec<Who> {
        let mut holders = self.holders(ring, tag);
        holders.retain(|&who| who != Who::Node);
        holders.sort();
        holders
    }

    /// A new tag in normal form.
    pub fn tag(&self) -> Tag {
        parsed(&format!("tag{}", self.fresh()))
    }

    /// A new tag with a property that one in a few thousand has, at least.
    pub fn tag_where(&self, fits: impl Fn(&Tag) -> bool) -> Tag {
        (0..200_000).map(|_| self.tag()).find(fits).expect("the layout admits such a tag")
    }

    /// A new tag of which the node is a holder on the case's ring.
    pub fn held_tag(&self) -> Tag {
        self.tag_where(|tag| self.holders(self.ring(), tag).contains(&Who::Node))
    }

    pub fn foreign_tag(&self) -> Tag {
        self.tag_where(|tag| !self.holders(self.ring(), tag).contains(&Who::Node))
    }

    /// A new URI on the domain of `origin`.
    pub fn uri(&self, origin: Who) -> PostUri {
        let domain = self.with(|w| w.party(origin).node.domain.clone());
        parsed(&format!("https://{domain}/posts/{}", self.fresh()))
    }

    pub fn sign(&self, origin: Who, statement: Statement, tag: &Tag, version: Millis) -> Record {
        self.with(|w| {
            let (party, network) = (&w.parties[&origin], &w.network.name);
            let record = Record::sign(
                statement,
                tag.clone(),
                version,
                party.node.clone(),
                network,
                &party.secret,
            );
            w.genuine.insert(record.clone());
            record
        })
    }

    /// A new post by the author.
    pub fn post(&self, tag: &Tag, version: Millis) -> Record {
        self.sign(Who::Author, Statement::Post { uri: self.uri(Who::Author) }, tag, version)
    }

    /// A new record for the case's ring: a post by the author, or a new client's subscription.
    pub fn record(&self, tag: &Tag, version: Millis) -> Record {
        match self.ring() {
            Ring::Storage => self.post(tag, version),
            Ring::Relay => self.sign(self.extra(None), Statement::Subscription, tag, version),
        }
    }

    pub fn origin(&self, record: &Record) -> Who {
        let found = |w: &mut crate::world::World| {
            w.parties.iter().find(|(_, party)| party.node == record.origin).map(|(&who, _)| who)
        };
        self.with(found).unwrap_or(Who::Unknown)
    }

    /// The same statement at another version.
    pub fn reissue(&self, record: &Record, version: Millis) -> Record {
        self.sign(self.origin(record), record.statement.clone(), &record.tag, version)
    }

    /// The retraction or unsubscription with the same record ID.
    pub fn revoke(&self, record: &Record, version: Millis) -> Record {
        let statement = match record.statement.uri_hash() {
            Some(uri_hash) => Statement::Retraction { uri_hash },
            None => Statement::Unsubscription,
        };
        self.sign(self.origin(record), statement, &record.tag, version)
    }

    /// Puts records straight into the stores of scripted peers.
    pub fn plant(&self, peers: &[Who], records: &[Record]) {
        match records {
            [record] => self.note(format!("{peers:?} have {record:?}")),
            _ => self.note(format!("{peers:?} have {} records", records.len())),
        }
        self.with(|w| {
            for &who in peers {
                records.iter().for_each(|record| w.party(who).store.merge(record));
            }
        });
    }

    /// Each scripted holder that lacks some of these records, with how many.
    pub fn lacking(&self, records: &[Record], without: &[Who]) -> Vec<(Who, usize)> {
        let mut counts = std::collections::BTreeMap::new();
        let without = self.addresses(without);
        for record in records {
            for who in self.with(|w| w.holders_of(record, &without)) {
                if who != Who::Node && !self.with(|w| w.party(who).store.has(&record.entry())) {
                    *counts.entry(who).or_default() += 1;
                }
            }
        }
        counts.into_iter().collect()
    }
}
