//! What every fair run must end in.
//!
//! It follows from what the applications asked for, and lists and holders are worked out here
//! afresh. So a fault that the machine shares with the specification's crate does not hide itself.

use tagring_machine::Position;
use tagring_spec::{Id, Peer, Ring, Shard};

use crate::models::{COPIES, Change};
use crate::script::{Act, Subject, Word};
use crate::words;
use crate::world::cast::name;
use crate::world::facts::View;
use crate::world::reading::posts_where;
use crate::world::tables::Stage;
use crate::world::{HostId, HostSet, State, World, members_of};

/// How a state differs from the ideal.
pub(crate) struct Imperfection {
    pub(crate) why: &'static str,
    pub(crate) expected: String,
}

type Outcome<T = ()> = Result<T, Imperfection>;

fn expect(holds: bool, why: &'static str, expected: impl FnOnce() -> String) -> Outcome {
    if holds { Ok(()) } else { Err(Imperfection { why, expected: expected() }) }
}

/// The predecessor and the list of `own`, on a ring of these positions.
pub(crate) fn neighbours(own: &Peer, ring: &[&Peer], other_hosts: u8) -> (Option<Peer>, Vec<Peer>) {
    let mut others: Vec<&Peer> = ring.iter().copied().filter(|peer| *peer != own).collect();
    others.sort_by_key(|peer| own.id.distance_to(peer.id));
    let (mut list, mut hosts) = (Vec::new(), vec![&own.url]);
    for peer in &others {
        if hosts.len() > other_hosts.into() {
            break;
        }
        if !hosts.contains(&&peer.url) {
            hosts.push(&peer.url);
        }
        list.push(Peer::clone(peer));
    }
    (others.last().copied().cloned(), list)
}

impl World {
    pub(crate) fn check_ideal(&mut self, state: &State) -> Outcome {
        if self.tables.model.moves() {
            self.check_positions(state)?;
        } else {
            self.check_rings(state)?;
        }
        let Some(data) = self.tables.model.data else { return Ok(()) };
        let is_stuck = self.tables.model.story.is_some() && self.next_act(state, 0).is_some();
        expect(!is_stuck, "messages never stop", || "the hosts come to rest".into())?;
        self.check_answered(state)?;
        self.check_rosters(state)?;
        let level = self.agreed_level(state)?;
        for subject in data.subjects() {
            self.check_placed(state, subject, level)?;
        }
        let doubting = self.hosts_where(state, |facts| facts.up && facts.has_unknown);
        expect(doubting == 0, "a holder does not know a record", || {
            "each holder has confirmed all that it holds".into()
        })?;
        let waiting = self.hosts_where(state, |facts| facts.outbox);
        let may_wait =
            !self.has_enough_hosts(state) || data.listings().any(|of| self.is_refused(state, of));
        expect(waiting == 0 || may_wait, "a record is still in its outbox", || {
            "every outbox is empty".into()
        })?;
        members_of(self.tables.cast.subscribers)
            .try_for_each(|host| self.check_subscriber(state, host))?;
        data.tags().try_for_each(|tag| self.check_history(state, tag))?;
        self.check_lookups(state)
    }

    /// Every position of the hosts that balance and are up, in order of ID.
    pub(crate) fn positions(&self, state: &State) -> Vec<&Position> {
        let hosts = members_of(self.up(state));
        let mut positions: Vec<&Position> =
            hosts.flat_map(|host| &self.facts(state, host).positions).collect();
        positions.sort_by_key(|member| member.own().id);
        positions
    }

    /// Whether every host that is up has its ideal neighbours.
    pub(crate) fn has_healed(&self, state: &State) -> bool {
        self.check_rings(state).is_ok()
    }

    fn check_rings(&self, state: &State) -> Outcome {
        let cast = &self.tables.cast;
        for ring in Ring::ALL {
            let members = self.up(state) & cast.on(ring);
            let ideal = |host| {
                let (predecessor, successors) = cast.ideal_neighbours(host, members);
                View::new(predecessor.as_ref(), &successors, cast)
            };
            let is_right = |host| self.facts(state, host).view(ring) == Some(&ideal(host));
            expect(members_of(members).all(is_right), "the ring is not ideal", || {
                let each = |host| format!("{} {}", name(host), words::neighbours(&ideal(host)));
                members_of(members).map(each).collect::<Vec<_>>().join("; ")
            })?;
        }
        Ok(())
    }

    /// Any move in a loop passes through a state that fails here.
    fn check_positions(&self, state: &State) -> Outcome {
        for host in (0..self.tables.model.hosts()).filter(|&host| self.facts(state, host).up) {
            let facts = self.facts(state, host);
            let indices = facts.positions.iter().map(|position| &position.own().index);
            expect(
                !facts.indices.is_empty() && indices.eq(&facts.indices),
                "a host is moving",
                || format!("{} rests at the positions that it has chosen", name(host)),
            )?;
        }
        let (positions, ring) = (self.positions(state), self.ring(state, Ring::Storage));
        let ideal = |own| neighbours(own, &ring, self.tables.model.bounds.successors);
        let is_right = |position: &&Position| {
            let (predecessor, successors) =
                neighbours(position.own(), &ring, self.tables.model.bounds.successors);
            position.is_joined()
                && position.predecessor() == predecessor.as_ref()
                && position.successors() == successors
        };
        expect(positions.iter().all(is_right), "the ring is not ideal", || {
            let each = |own| {
                let (predecessor, successors) = ideal(own);
                words::placed(self, own, predecessor.as_ref(), &successors)
            };
            ring.iter().copied().map(each).collect::<Vec<_>>().join("; ")
        })
    }

    fn check_rosters(&self, state: &State) -> Outcome {
        let (up, members) = (self.up(state), self.members(state, Ring::Storage));
        let lists_all = |host| self.facts(state, host).listed & members == members;
        expect(
            !self.tables.model.exchanges_entries() || members_of(up).all(lists_all),
            "a roster lacks a member's position",
            || format!("every roster lists {}", words::names(members)),
        )
    }

    /// With nothing else in flight, a request or call that waits does so for ever.
    fn check_answered(&self, state: &State) -> Outcome {
        let is_served = |&id| matches!(self.tables.message(id).stage, Stage::Serving(_));
        let waits = state.past.calling.is_some() || !state.messages.is_empty();
        expect(
            !waits || !state.messages.iter().all(is_served),
            "a request or call is never answered",
            || "every request and call has its answer".into(),
        )
    }

    /// The first tag's level, if all of its holders and all who keep a split for it have the same.
    fn agreed_level(&self, state: &State) -> Outcome<u8> {
        let informed = self.hosts_where(state, |facts| facts.up && facts.split.is_some());
        let level_at = |host| self.facts(state, host).split.map_or(0, |split| split.level);
        let level = members_of(informed).next().map_or(0, level_at);
        let bound = informed | self.holders_of_shards(state, self.split_ring(), level);
        expect(
            members_of(bound).all(|host| level_at(host) == level),
            "the holders do not agree on the level",
            || format!("{} have one level", words::names(bound)),
        )?;
        Ok(level)
    }

    /// The ring on which the first tag may be split.
    fn split_ring(&self) -> Ring {
        if self.tables.model.change.is_some() { self.tables.model.rings[0] } else { Ring::Storage }
    }

    fn holders_of_shards(&self, state: &State, ring: Ring, level: u8) -> HostSet {
        let shards = Shard::all(ring.key(self.tables.cast.tag(0)), level);
        shards.fold(0, |set, shard| set | self.holders(state, ring, shard.key()))
    }

    fn check_placed(&self, state: &State, subject: Subject, level: u8) -> Outcome {
        let level_on = |ring| if ring == self.split_ring() { level } else { 0 };
        let (word, cast) = (self.settled(state, subject), &self.tables.cast);
        let mut holders = match subject {
            _ if word == Word::None => return Ok(()),
            Subject::Lease => self.holders_of_shards(state, Ring::Relay, level_on(Ring::Relay)),
            Subject::Listing { post, tag } => {
                let uri = cast.uris[usize::from(post)].uri_hash();
                self.holders(
                    state,
                    Ring::Storage,
                    Ring::Storage.shard_key(cast.tag(tag), level_on(Ring::Storage), uri),
                )
            }
        };
        let mut having = self.hosts_where(state, |facts| facts.held[subject] != Word::None);
        // Others keep what they cannot hand over to a full host.
        if self.is_refused(state, subject) {
            holders &= !1;
            having &= holders;
        }
        if self.tables.model.change == Some(Change::Shelter) {
            having &= holders | !self.holders(state, Ring::Storage, Ring::Storage.key(cast.tag(0)));
        }
        let is_right = having == holders
            && members_of(holders).all(|host| self.facts(state, host).held[subject] == word);
        expect(is_right, "a record is not on exactly its holders", || {
            format!("exactly {} hold {}", words::names(holders), words::record(self, subject, word))
        })
    }

    fn check_subscriber(&self, state: &State, host: HostId) -> Outcome {
        let facts = self.facts(state, host);
        let has_script = host == self.tables.cast.subscriber;
        if !facts.up || has_script && !self.wanted(state, Subject::Lease).is_said() {
            return Ok(());
        }
        expect(facts.in_force, "the subscription is not in force", || {
            format!("{} calls its subscription in force", name(host))
        })?;
        for subject in self.subjects() {
            if let Subject::Listing { post, tag: 0 } = subject
                && !self.tables.model.performs(Act::PublishEarlier(post))
            {
                let word = self.settled(state, subject);
                expect(
                    facts.events_of(subject).last().unwrap_or_default() >= word,
                    "the subscriber has missed an event",
                    || {
                        format!(
                            "{} has announced {}",
                            name(host),
                            words::record(self, subject, word)
                        )
                    },
                )?;
            }
        }
        Ok(())
    }

    fn check_history(&mut self, state: &State, tag: u8) -> Outcome {
        let Some(reader) = members_of(self.up(state)).next() else { return Ok(()) };
        let is_listed = |listing| self.subjects().any(|subject| subject == listing);
        let due = posts_where(tag, |of| is_listed(of) && self.settled(state, of).is_said());
        let (pass, _) = self.read(state, reader, tag);
        let is_right = pass.shown == due && pass.is_complete == self.has_enough_hosts(state);
        expect(is_right, "history does not show what is stored", || {
            let (tag, posts) = (self.tables.cast.tag(tag), due.count_ones());
            format!("{} finds {posts} posts under #{tag}, on pages that are complete", name(reader))
        })
    }

    fn check_lookups(&mut self, state: &State) -> Outcome {
        let (model, ring) = (self.tables.model, self.tables.model.rings[0]);
        let members = self.up(state) & self.tables.cast.on(ring);
        for host in members_of(self.up(state)).filter(|_| !model.moves()) {
            for owner in members_of(members) {
                let found = self.look_up(state, host, ring, owner);
                expect(found == Some(owner), "a lookup finds the wrong owner", || {
                    format!("{} finds {} as the owner of that host's ID", name(host), name(owner))
                })?;
            }
        }
        Ok(())
    }

    /// What the network owes on a subject: the application's last word. Only once that may have
    /// been lost is it what some disk still has.
    fn settled(&self, state: &State, subject: Subject) -> Word {
        let faults = state.past.faults;
        let author = self.facts(state, self.tables.cast.author(subject));
        if author.up && faults.crashes + faults.leaves < COPIES {
            return self.wanted(state, subject);
        }
        let held = members_of(self.up(state)).map(|host| self.facts(state, host).held[subject]);
        held.max().unwrap_or_default()
    }

    /// Whether the record has been asked for, and the first host has no room for it.
    fn is_refused(&self, state: &State, subject: Subject) -> bool {
        self.tables.model.data.is_some_and(|data| data.fills_disk)
            && self.facts(state, 0).up
            && matches!(subject, Subject::Listing { post: 1.., .. })
            && self.wanted(state, subject) != Word::None
    }

    fn holders(&self, state: &State, ring: Ring, first: Id) -> HostSet {
        let (peers, mut holders) = (self.ring(state, ring), 0);
        for q in 0..COPIES {
            let key = first + Id::shifted(q.into(), 254);
            let bit = |peer: &Peer| 1 << self.tables.cast.host_at(&peer.url);
            let free = peers.iter().filter(|peer| holders & bit(peer) == 0);
            let is_taken = |peer: &Peer| holders & self.zone(bit(peer)) != 0;
            let first = free.min_by_key(|peer| (is_taken(peer), key.distance_to(peer.id)));
            holders |= first.map_or(0, |peer| bit(peer));
        }
        holders
    }

    /// The hosts in the zone of this one.
    fn zone(&self, host: HostSet) -> HostSet {
        let apart = 1 << (self.tables.model.hosts() - 1);
        if self.tables.model.zones.is_some() && host != apart { !apart } else { host }
    }

    /// The positions of the hosts that are up.
    fn ring(&self, state: &State, ring: Ring) -> Vec<&Peer> {
        if self.tables.model.moves() && ring == Ring::Storage {
            return self.positions(state).into_iter().map(Position::own).collect();
        }
        let cast = &self.tables.cast;
        members_of(self.up(state) & cast.on(ring)).map(|host| cast.peer(host)).collect()
    }

    fn has_enough_hosts(&self, state: &State) -> bool {
        (self.up(state) & self.tables.cast.on(Ring::Storage)).count_ones() >= COPIES.into()
    }

    fn up(&self, state: &State) -> HostSet {
        self.hosts_where(state, |facts| facts.up)
    }
}
