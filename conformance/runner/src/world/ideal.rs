//! What a scripted peer answers when the case overrides nothing.

use std::net::IpAddr;

use tagring_spec::limits::{CLOCK_SKEW, MAX_CLOSER};
use tagring_spec::message::{
    Alerted, Arrivals, Digests, Found, Neighbourhood, Outcome, Page, Referral, Reply, Request,
    Selection,
};
use tagring_spec::placement::{holders, successor_list};
use tagring_spec::{Code, Id, Peer, Ring};

use super::{Who, World};

impl World {
    /// The positions that the scripted peers list, clockwise from `key`.
    pub fn clockwise(&self, ring: Ring, key: Id) -> Vec<Peer> {
        let listed = self.parties.values().filter(|party| party.listed.contains(&ring));
        let mut peers: Vec<Peer> = listed.filter_map(|party| party.position.clone()).collect();
        peers.extend(self.chosen.iter().filter_map(|chosen| chosen.get(&ring)).flatten().cloned());
        peers.sort_by_cached_key(|peer| key.distance_to(peer.id));
        peers
    }

    /// The true neighbours of a position, whether or not the others list it.
    pub fn neighbourhood(&self, ring: Ring, own: &Peer) -> Neighbourhood {
        let mut others = self.clockwise(ring, own.id);
        others.retain(|peer| peer.id != own.id);
        let successors =
            successor_list(own, &others, self.parameters.successors, self.network.prefix_bits);
        Neighbourhood { predecessor: others.pop(), successors }
    }

    /// The holders of a `key(0)`, in order of `q`.
    pub fn holders(&self, ring: Ring, key: Id, without: &[IpAddr]) -> Vec<Who> {
        let (peers, network) = (self.clockwise(ring, key), &self.network);
        let chosen = holders(key, &peers, without, network.copies, network.grain());
        chosen.iter().map(|peer| self.who(peer)).collect()
    }

    /// The listed scripted peers that answer, clockwise from the node.
    pub fn live_peers(&self, ring: Ring) -> Vec<Who> {
        let all = self.clockwise(ring, self.peer(Who::Node).id);
        let names = all.iter().map(|peer| self.who(peer));
        names.filter(|who| *who != Who::Node && !self.parties[who].down).collect()
    }

    pub(super) fn answer(&mut self, who: Who, request: &Request) -> Result<Reply, Code> {
        if let Request::Deliver(deliver) = request {
            return Ok(Reply::Results(vec![Outcome::Ok; deliver.records.len()].into()));
        }
        let own = self.parties[&who].position.clone().ok_or(Code::NotMember)?;
        let (now, page_size) = (self.true_time(), self.page_size);
        // A holder's clock may be behind, so the node has to leave out expired records itself.
        self.party(who).store.expire(now - CLOCK_SKEW);
        let store = &self.parties[&who].store;
        let split = |asked: &Selection| self.split(Ring::Storage, Ring::Storage.key(&asked.tag));
        match request {
            Request::Lookup(lookup) => {
                let successors = self.neighbourhood(lookup.ring, &own).successors.into_iter();
                let (mut closer, beyond): (Vec<_>, _) =
                    successors.partition(|peer| peer.id.between(own.id, lookup.key));
                closer.reverse();
                closer.truncate(MAX_CLOSER);
                Ok(Reply::Referral(Referral { at: own, closer, beyond }))
            }
            Request::Neighbours(asked) if asked.to == own.id => {
                Ok(Reply::Neighbourhood(self.neighbourhood(asked.ring, &own)))
            }
            Request::Notify(notify) if notify.to == own.id => {
                // The ring takes the node in once it has found its true successor.
                if let Some(chosen) = &mut self.chosen {
                    let positions = chosen.entry(notify.ring).or_default();
                    if !positions.contains(&notify.peer) {
                        positions.push(notify.peer.clone());
                    }
                } else if self.live_peers(notify.ring).first() == Some(&who) {
                    self.party(Who::Node).listed.insert(notify.ring);
                }
                Ok(Reply::Neighbourhood(self.neighbourhood(notify.ring, &own)))
            }
            Request::Publish(publish) => Ok(Reply::Results(self.relay(who, publish))),
            Request::Store(stored) => Ok(Reply::Results(self.keep(who, stored))),
            Request::Offer(offer) => Ok(Reply::Results(self.acknowledge(who, offer))),
            Request::Compare(compare) => {
                let digest = |range| store.digest(compare.ring, range, compare.since);
                Ok(Reply::Digests(Digests { digests: compare.ranges.iter().map(digest).collect() }))
            }
            Request::History(query) => Ok(Reply::Page(Page {
                split: split(&query.selection),
                ..store.history(query, page_size)
            })),
            Request::Changes(query) => Ok(Reply::Arrivals(Arrivals {
                split: split(&query.selection),
                ..store.changes(query, page_size)
            })),
            Request::Fetch(fetch) => Ok(Reply::Found(Found { records: store.fetch(&fetch.ids) })),
            Request::Split(share) => Ok(Reply::Holding(self.share(who, share))),
            Request::Load(probe) => Ok(Reply::Load(self.load(who, probe))),
            Request::Alert(_) => Ok(Reply::Alerted(Alerted {})),
            Request::Roster(asked) => self.page(who, asked).map(Reply::RosterPage),
            Request::Forward(_) | Request::Missed(_) => Err(Code::NotFound),
            Request::Neighbours(_) | Request::Notify(_) | Request::Deliver(_) => {
                Err(Code::NotMember)
            }
        }
    }
}
