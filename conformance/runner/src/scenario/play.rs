//! Takes a scenario's steps, and then checks the promises.

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::Onlooker;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::local::{Kind, State};
use tagring_spec::message::{Fetch, Found};
use tagring_spec::placement::successor_list;
use tagring_spec::scenario::{Exchange, Scenario, Step};
use tagring_spec::{Id, Parameters, Peer, Profile, Ring, Statement, Tag};

use super::Cast;
use crate::error::{Check, Citing, expect};
use crate::prerequisites::PREREQUISITES;
use crate::rig::{Rig, View};
use crate::world::{Mishap, Who, parsed};

/// Enough for a self-lookup through every contact, and for the longest back-off.
const SETTLE_ROUNDS: u64 = 40 + 64 + 16;
/// The same where a roster lengthens the time between self-lookups.
const SETTLE_ROUNDS_WITH_ROSTERS: u64 = 512 + 64 + 16;
/// What each side of a partition gets: enough to repair after a change, and then to catch up.
const PARTED_ROUNDS: u64 = 4 + 10;
/// A partition or a crash can cost an alert or a delivery, so only the long bounds are promised.
const REPAIR_ROUNDS: u64 = 68;
const CATCH_UP_ROUNDS: u64 = REPAIR_ROUNDS + 138;
/// With the real clock, several nodes need a longer round than one does.
const REAL_ROUND: u64 = 250;

pub(crate) fn play(rig: &Rig, scenario: &Scenario, cast: Cast) -> Check {
    PREREQUISITES.iter().try_for_each(|prerequisite| rig.after(prerequisite))?;
    rig.with(|w| {
        w.network.copies = scenario.copies;
        w.parameters.round_ms =
            if w.clock.is_some() { Parameters::default().round_ms } else { REAL_ROUND };
        for (n, host) in scenario.hosts.iter().enumerate() {
            w.add(Who::Host(n), Some(host.domain.clone()), Some((host.address, 0)));
        }
        w.add(Who::Visitor, None, None);
    });
    let mut play = Play {
        rig,
        scenario,
        cast,
        posts: BTreeMap::new(),
        followers: BTreeSet::new(),
        lost: BTreeSet::new(),
        calm: false,
    };
    scenario.steps.iter().try_for_each(|step| play.take(step))?;
    rig.with(|w| w.mishaps.awaited.clear());
    [Step::Heal, Step::Release, Step::Settle].iter().try_for_each(|step| play.take(step))?;
    play.check_promises()
}

struct Play<'a> {
    rig: &'a Rig<'a>,
    scenario: &'a Scenario,
    cast: Cast,
    /// By URI and tag.
    posts: BTreeMap<(String, Tag), Post>,
    followers: BTreeSet<(Who, Tag)>,
    /// The hosts whose disk is out of reach, and may hold what no other has.
    lost: BTreeSet<Who>,
    /// Whether the last step was `settle`.
    calm: bool,
}

struct Post {
    id: Id,
    origin: Who,
    retracted: bool,
    /// Whether its origin has called its newest record stored.
    stored: bool,
    /// Those that followed the tag when it was published.
    audience: Vec<Who>,
    /// How often it has been published anew.
    versions: usize,
}

impl Play<'_> {
    fn take(&mut self, step: &Step) -> Check {
        let rig = self.rig;
        match *step {
            Step::Start { host, ref seeds } => {
                let seeds: Vec<Who> = seeds.iter().copied().map(Who::Host).collect();
                let partner = matches!(self.cast, Cast::Mixed(first) if (host + first) % 2 == 1);
                let pool = if partner { &rig.bench.partner } else { &rig.bench.subject };
                rig.launch(
                    Who::Host(host),
                    rig.settings(Who::Host(host), &Ring::ALL, &seeds),
                    pool,
                )?;
                if partner {
                    rig.note(format!("host{host} is the reference node"));
                }
                self.lost.remove(&Who::Host(host));
            }
            Step::Crash { host } => {
                self.note_stored()?;
                rig.crash(Who::Host(host));
                self.lost.insert(Who::Host(host));
            }
            Step::Leave { host } => {
                self.note_stored()?;
                rig.leave(Who::Host(host))?;
                // A leave hands over only once, and to the ring as the host then sees it.
                self.lost.extend((!self.calm).then_some(Who::Host(host)));
            }
            Step::Round { host } => rig.round_of(&[Who::Host(host)])?,
            Step::Settle => self.settle()?,
            Step::Partition { ref hosts } => {
                rig.note(format!("hosts {hosts:?} are cut off"));
                rig.with(|w| w.cut = hosts.iter().copied().map(Who::Host).collect());
            }
            Step::Heal => {
                if rig.with(|w| !std::mem::take(&mut w.cut).is_empty()) {
                    rig.note("the partition ends");
                }
            }
            Step::Drop(exchange) => self.expect(exchange, Mishap::Drop, "be dropped"),
            Step::Hold(exchange) => self.expect(exchange, Mishap::Hold, "fail, and arrive late"),
            Step::Repeat(exchange) => self.expect(exchange, Mishap::Repeat, "arrive twice"),
            Step::Release => {
                for (from, to, request) in rig.with(|w| std::mem::take(&mut w.mishaps.kept)) {
                    if rig.running().contains(&to) && !rig.with(|w| w.is_cut(from, to)) {
                        rig.resend(from, to, &request)?;
                    }
                }
            }
            Step::Publish { host, ref tag, post } => {
                let (origin, uri) = (Who::Host(host), self.uri(host, post));
                rig.app_of(origin).publish(&uri, &[tag.as_str()])?;
                let key = (uri, normal(tag));
                let before = self.posts.get(&key);
                if before.is_none_or(|post| post.retracted) {
                    let following = self.followers.iter().filter(|(_, tag)| *tag == key.1);
                    let audience = following.map(|&(who, _)| who).collect();
                    let versions = before.map_or(0, |post| post.versions) + 1;
                    let statement = Statement::Post { uri: parsed(&key.0) };
                    let id = statement.record_id(&key.1, &self.scenario.hosts[host].domain);
                    self.posts.insert(
                        key,
                        Post { id, origin, retracted: false, stored: false, audience, versions },
                    );
                }
            }
            Step::Retract { host, post } => {
                let uri = self.uri(host, post);
                rig.app_of(Who::Host(host)).retract(&uri, &[])?;
                for (_, post) in self.posts.iter_mut().filter(|((other, _), _)| *other == uri) {
                    (post.retracted, post.stored) = (true, post.retracted && post.stored);
                }
            }
            Step::Subscribe { host, ref tag } => {
                rig.app_of(Who::Host(host)).subscribe(tag)?;
                self.followers.insert((Who::Host(host), normal(tag)));
            }
        }
        self.calm = *step == Step::Settle && rig.with(|w| w.cut.is_empty());
        if rig.ticks() && !matches!(step, Step::Drop(_) | Step::Hold(_) | Step::Repeat(_)) {
            // A round has left the nodes idle.
            if !matches!(step, Step::Round { .. }) {
                rig.idle()?;
            }
            self.judge_records()?;
        }
        Ok(())
    }

    fn expect(&self, Exchange { from, to, operation }: Exchange, mishap: Mishap, fate: &str) {
        let (from, to) = (Who::Host(from), Who::Host(to));
        self.rig.note(format!("{from:?}'s next `{}` to {to:?} will {fate}", operation.name()));
        self.rig.with(|w| w.mishaps.awaited.push(((from, to, operation), mishap)));
    }

    /// Holds what each idle host has, and what it calls stored, to the checker's rules.
    fn judge_records(&self) -> Check {
        let (rig, network) = (self.rig, self.rig.with(|w| w.network.clone()));
        let ids: Vec<Id> = self.posts.values().map(|post| post.id).collect();
        for who in rig.running().into_iter().filter(|_| !ids.is_empty()) {
            let status = rig.app_of(who).status()?;
            if !status.positions.iter().any(|own| own.ring == Ring::Storage && own.joined) {
                // It would refuse a `fetch` (MSG-9).
                continue;
            }
            let mut held = Vec::new();
            for ids in ids.chunks(MAX_BATCH) {
                let found = rig.observe_at::<Found>(who, &Fetch { ids: ids.to_vec() }.into());
                held.extend(found.citing("HIST-4")?.records);
            }
            let mut verdict = rig.with(|w| w.onlooker(who).holds(&network, &held));
            for ((uri, tag), post) in self.posts.iter().filter(|(_, post)| post.origin == who) {
                for own in rig.app_of(who).listings(uri)? {
                    if own.tag == *tag && own.state == State::Stored {
                        let judge = |it: &Onlooker| it.calls_stored(&network, post.id, own.version);
                        verdict = verdict.and(rig.with(|w| judge(w.onlooker(who))));
                    }
                }
            }
            rig.with(|w| w.uphold(who, verdict));
        }
        rig.no_violation()
    }

    fn settle(&mut self) -> Check {
        let rig = self.rig;
        if rig.with(|w| !w.cut.is_empty()) {
            // Nothing is promised of a side, which may have no contact of its own.
            return rig.rounds(PARTED_ROUNDS);
        }
        let what = "the positions whose neighbours are not the true ones";
        let has_rosters = rig.bench.claims(Profile::Roster) || self.cast != Cast::Alike;
        let bound = if has_rosters { SETTLE_ROUNDS_WITH_ROSTERS } else { SETTLE_ROUNDS };
        rig.within(bound, what, Vec::new(), || self.astray()).citing("RING-15")?;
        let nets: BTreeSet<_> =
            self.peers().iter().map(|p| rig.with(|w| w.network.net(p.address))).collect();
        if nets.len() >= self.scenario.copies.into() {
            let waiting = || -> Check<u64> {
                rig.running().into_iter().map(|who| Ok(rig.app_of(who).status()?.outbox)).sum()
            };
            rig.within(SETTLE_ROUNDS, "the records in outboxes", 0, waiting).citing("PUB-5")?;
        }
        self.note_stored()
    }

    /// Each position that has not the ideal view: what it has, and what it should have.
    fn astray(&self) -> Check<Vec<String>> {
        let (rig, peers) = (self.rig, self.peers());
        let mut astray = Vec::new();
        for own in &peers {
            let mut others: Vec<&Peer> = peers.iter().filter(|peer| *peer != own).collect();
            others.sort_by_key(|peer| own.id.distance_to(peer.id));
            let (reach, bits) = rig.with(|w| (w.parameters.successors, w.network.prefix_bits));
            let view = |predecessor: Option<&Peer>, successors: &[Peer]| View {
                predecessor: predecessor.map(|peer| rig.who(peer)),
                successors: successors.iter().map(|peer| rig.who(peer)).collect(),
            };
            let ideal =
                view(others.last().copied(), &successor_list(own, others.clone(), reach, bits));
            let (who, status) = (rig.who(own), rig.app_of(rig.who(own)).status()?);
            for ring in Ring::ALL {
                let joined = status.positions.iter().find(|at| at.ring == ring && at.joined);
                match joined.map(|at| view(at.predecessor.as_ref(), &at.successors)) {
                    Some(view) if view == ideal => {}
                    Some(view) => {
                        astray.push(format!("{who:?} on {ring} has {view:?}, not {ideal:?}"))
                    }
                    None => astray.push(format!("{who:?} has not joined {ring}")),
                }
            }
        }
        Ok(astray)
    }

    fn note_stored(&mut self) -> Check {
        let running = self.rig.running();
        for ((uri, tag), post) in &mut self.posts {
            if !post.stored && running.contains(&post.origin) {
                let listings = self.rig.app_of(post.origin).listings(uri)?;
                post.stored =
                    listings.iter().any(|own| own.tag == *tag && own.state == State::Stored);
            }
        }
        Ok(())
    }

    fn check_promises(&self) -> Check {
        let rig = self.rig;
        // A post is promised only to a reader that can confirm its origin's key (REC-10).
        rig.note("the documents of hosts that have gone can be read again");
        rig.with(|w| w.documents_outlast = true);
        // A subscriber may be late by as long as it has been refusing a post (SUB-7).
        let refusing =
            if rig.running().len() < self.scenario.hosts.len() { rig.with(|w| w.round) } else { 0 };
        let in_budget = self.lost.len() < self.scenario.copies.into();
        let promised = || self.posts.iter().filter(move |(_, post)| in_budget && post.stored);
        let tags: BTreeSet<&Tag> = promised().map(|((_, tag), _)| tag).collect();
        for (tag, reader) in
            tags.iter().flat_map(|&tag| rig.running().into_iter().map(move |who| (tag, who)))
        {
            let wrong = |retracted: bool| {
                let pages = rig.app_of(reader).history(tag, &[])?;
                let count = |uri: &str| {
                    pages
                        .iter()
                        .flat_map(|page| &page.posts)
                        .filter(|post| post.uri.as_str() == uri)
                        .count()
                };
                let judged = promised()
                    .filter(|((_, other), post)| other == tag && post.retracted == retracted);
                let uris = judged.map(|((uri, _), _)| uri.clone());
                Ok(uris.filter(|uri| count(uri) != usize::from(!retracted)).collect::<Vec<_>>())
            };
            let what =
                format!("the stored posts that are not once in {reader:?}'s history of {tag}");
            rig.within(REPAIR_ROUNDS, &what, Vec::new(), || wrong(false)).citing("REPAIR-2")?;
            let what = format!("the retracted posts in {reader:?}'s history of {tag}");
            rig.within(REPAIR_ROUNDS, &what, Vec::new(), || wrong(true)).citing("HIST-6")?;
        }
        for who in rig.running().into_iter().filter(|_| !self.posts.is_empty()) {
            let owed =
                || promised().filter(|(_, post)| !post.retracted && post.audience.contains(&who));
            let unseen = || {
                let seen = self.announced(who)?;
                Ok(owed()
                    .map(|(key, _)| key)
                    .filter(|key| !seen.contains_key(key))
                    .collect::<Vec<_>>())
            };
            rig.within(
                CATCH_UP_ROUNDS + refusing,
                &format!("the posts that {who:?} has not seen"),
                Vec::new(),
                unseen,
            )
            .citing("SUB-7")?;
            for (key, count) in self.announced(who)? {
                let follows = self.followers.contains(&(who, key.1.clone()));
                expect(
                    &format!("{who:?}, which has an event of {key:?}, follows the tag"),
                    true,
                    follows,
                )
                .citing("SUB-6")?;
                let most = self.posts.get(&key).map_or(0, |post| post.versions);
                expect(&format!("{who:?}'s events of {key:?}"), count.min(most), count)
                    .citing("SUB-5")?;
            }
        }
        Ok(())
    }

    /// How many events of each post a host has.
    fn announced(&self, who: Who) -> Check<BTreeMap<(String, Tag), usize>> {
        let mut counts = BTreeMap::new();
        for event in self.rig.app_of(who).events()? {
            if let (Kind::Post, Some(uri)) = (event.event, event.uri) {
                *counts.entry((uri.to_string(), event.tag)).or_default() += 1;
            }
        }
        Ok(counts)
    }

    fn peers(&self) -> Vec<Peer> {
        self.rig.running().into_iter().map(|who| self.rig.peer(who)).collect()
    }

    fn uri(&self, host: usize, post: u32) -> String {
        format!("https://{}/posts/{post}", self.scenario.hosts[host].domain)
    }
}

/// What the local API makes of a tag.
fn normal(tag: &Tag) -> Tag {
    Tag::normalise(tag.as_str()).unwrap_or_else(|_| tag.clone())
}
