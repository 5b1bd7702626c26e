//! Keeping a tag's holders agreed on its level, and lowering it (SPLIT-2 to SPLIT-4, BAL-10).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::limits::DAY;
use tagring_spec::message::{Holding, Reply, SplitRequest, Wish};
use tagring_spec::{BaseUrl, Id, Peer, Ring, Shard, Split};

use super::levels::{self, held};
use crate::balance::{self, Balancer};
use crate::context::{Context, Progress};
use crate::job::Job;
use crate::owners::Holders;

/// A ring, and a tag's key on it.
type Name = (Ring, Id);

/// The exchanges that are under way.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Exchanges(BTreeMap<Name, Exchange>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Exchange {
    ring: Ring,
    tag: Id,
    /// The split that is being sent.
    sent: Option<Split>,
    stage: Stage,
    /// Whether the stage's lookups all succeeded.
    found_all: bool,
    /// From each host that was asked: its reply, unless the request failed.
    replies: BTreeMap<BaseUrl, Option<Holding>>,
    /// Whether the tag was cool just now. Posts that move can slip past one poll, but not two.
    was_cool: bool,
}

/// The deciders hear first, so that no other holder obeys a level that would die with this node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    Deciders {
        is_decider: bool,
    },
    /// `retired` has the hosts that hold a shard at `reach`, but none at `level`.
    Holders {
        retired: BTreeSet<BaseUrl>,
    },
}

impl Exchanges {
    /// Starts one for each of these tags that has none.
    pub(crate) fn start_all(
        &mut self,
        ring: Ring,
        tags: impl Iterator<Item = Id>,
        cx: &mut Context,
    ) {
        for tag in tags {
            if !self.0.contains_key(&(ring, tag)) {
                self.start(ring, tag, false, cx);
            } else {
                // The one under way may have begun before the change.
                cx.agenda.on(ring).shared.remove(&tag);
            }
        }
    }

    /// Starts one for each tag whose level the node has changed, once the last has ended.
    pub(crate) fn start_changed(&mut self, cx: &mut Context) {
        let idle = cx.levels.changed.extract_if(.., |name| !self.0.contains_key(name));
        for (ring, tag) in idle.collect::<Vec<_>>() {
            self.start(ring, tag, false, cx);
        }
    }

    pub(crate) fn on(
        &mut self,
        name: Name,
        news: Progress,
        balancer: &mut Balancer,
        cx: &mut Context,
    ) {
        let ((ring, tag), Some(mut exchange)) = (name, self.0.remove(&name)) else { return };
        match (news, &exchange.stage) {
            (Progress::Found(found), Stage::Deciders { .. }) => {
                exchange.ask_deciders(&found, balancer, cx)
            }
            (Progress::Found(found), Stage::Holders { .. }) => exchange.tell_holders(&found, cx),
            (Progress::Ended(ended), _) => {
                let holding = match ended.message() {
                    Some(Reply::Holding(holding)) => Some(holding.clone()),
                    _ => None,
                };
                exchange.replies.insert(ended.to.url, holding);
            }
        }
        let job = Job::Exchange(ring, tag);
        if !cx.awaits(&job) && !exchange.is_agreed() {
            cx.agenda.on(ring).shared.remove(&tag);
        }
        match &exchange.stage {
            _ if cx.awaits(&job) => drop(self.0.insert(name, exchange)),
            &Stage::Deciders { is_decider } => {
                exchange.adopt(is_decider, cx);
                let sent = cx.disk.split(ring, tag);
                if let Some(split) = sent.filter(|split| is_decider && split.reach > 0) {
                    cx.owners.find_shards(&job, ring, tag, split.reach);
                    let stage = Stage::Holders { retired: BTreeSet::new() };
                    self.0.insert(name, Exchange { sent, stage, ..exchange });
                }
            }
            Stage::Holders { retired } => {
                if exchange.found_all && exchange.lower(retired, balancer, cx) {
                    self.start(ring, tag, true, cx);
                }
            }
        }
    }

    fn start(&mut self, ring: Ring, tag: Id, was_cool: bool, cx: &mut Context) {
        cx.owners.find_shards(&Job::Exchange(ring, tag), ring, tag, 0);
        let (stage, replies) = (Stage::Deciders { is_decider: false }, BTreeMap::new());
        let new = Exchange { ring, tag, sent: None, stage, found_all: false, replies, was_cool };
        self.0.insert((ring, tag), new);
    }
}

impl Exchange {
    fn ask_deciders(&mut self, holders: &Holders, balancer: &mut Balancer, cx: &mut Context) {
        self.found_all = holders.are_known(self.tag);
        self.sent = cx.disk.split(self.ring, self.tag);
        let wish =
            balancer.take_wish(self.ring, self.tag, self.sent.map_or(0, |split| split.level));
        let mut deciders = holders.of(self.tag, &[]);
        self.stage = Stage::Deciders { is_decider: deciders.iter().any(|peer| cx.is_own(peer)) };
        // A decider grants its own wish as it would another's.
        deciders.retain(|peer| wish.is_some() || !cx.is_own(peer));
        self.send(deciders, wish, cx);
    }

    fn tell_holders(&mut self, holders: &Holders, cx: &mut Context) {
        let Split { level, reach, .. } = self.sent.unwrap_or_default();
        self.found_all = Shard::all(self.tag, reach).all(|shard| holders.are_known(shard.key()));
        let staying = holders.of_shards(self.tag, level);
        let mut others = holders.of_shards(self.tag, reach);
        others.retain(|peer| !cx.is_own(peer));
        let retired =
            others.iter().filter(|peer| staying.iter().all(|other| other.url != peer.url));
        self.stage = Stage::Holders { retired: retired.map(|peer| peer.url.clone()).collect() };
        others.retain(|peer| !self.replies.contains_key(&peer.url));
        self.send(others, None, cx);
    }

    /// Whether all whom the node had to ask have answered with its own split.
    fn is_agreed(&self) -> bool {
        let age = |split: Option<Split>| split.map(|split| split.age());
        let agrees = |reply: &Option<Holding>| {
            reply.as_ref().is_some_and(|h| age(h.split) == age(self.sent))
        };
        self.found_all && self.replies.values().all(agrees)
    }

    fn send(&self, to: Vec<Peer>, wish: Option<Wish>, cx: &mut Context) {
        for peer in to {
            let request = SplitRequest { ring: self.ring, key: self.tag, split: self.sent, wish };
            cx.lanes.put(&Job::Exchange(self.ring, self.tag), peer.endpoint(), request);
        }
    }

    /// A decider takes only a newer split. Any other node takes the deciders' word, if all answer.
    fn adopt(&self, is_decider: bool, cx: &mut Context) {
        let (ring, tag, own) = (self.ring, self.tag, cx.disk.kept(self.ring, self.tag));
        let given = self.replies.values().flatten().filter_map(|holding| holding.split);
        let newest = given
            .filter(|split| !split.is_from_future(cx.stamp()))
            .max_by_key(|s| (s.age(), s.reach));
        let all_answered = self.found_all && self.replies.values().all(Option::is_some);
        if !is_decider && all_answered && own.map(|own| own.split) == self.sent {
            let heard = own.map_or(cx.now, |own| own.heard);
            let has_posts = ring == Ring::Storage && held(ring, tag, cx) > 0;
            let wanted = newest.filter(|_| has_posts || cx.passed() < heard + DAY);
            if wanted != self.sent || wanted.is_none() {
                levels::keep(ring, tag, wanted, heard, cx);
            }
        } else if let Some(newer) = newest.filter(|new| new.is_newer_than(own.map(|own| own.split)))
        {
            levels::take(ring, tag, newer, is_decider, cx);
        }
        let is_over = |split: Split| split.reach == 0 && !split.is_moving(cx.passed());
        if cx.disk.split(ring, tag).is_some_and(is_over) {
            levels::keep(ring, tag, None, cx.now, cx);
        }
    }

    /// Lowers `reach` or the level, if the replies allow it. Returns whether to poll once more.
    fn lower(&self, retired: &BTreeSet<BaseUrl>, balancer: &Balancer, cx: &mut Context) -> bool {
        let (ring, tag) = (self.ring, self.tag);
        let Some(split) = self.sent.filter(|_| cx.disk.split(ring, tag) == self.sent) else {
            return false;
        };
        let agreed = |url: &BaseUrl| {
            let holding = self.replies.get(url)?.as_ref()?;
            if holding.split?.age() == split.age() { Some(holding) } else { None }
        };
        if split.reach > split.level {
            let is_empty = |holding: &Holding| ring == Ring::Relay || holding.held == 0;
            if retired.iter().all(|url| agreed(url).is_some_and(is_empty)) {
                levels::keep(ring, tag, Some(Split { reach: split.level, ..split }), cx.now, cx);
            }
            return false;
        }
        let is_cool = |load: u64| load <= split.load / 4;
        let says_cool = |url| agreed(url).is_some_and(|holding| holding.load.is_none_or(is_cool));
        let cool = cx.config.balance.is_some()
            && balance::has_shown(ring, split, cx)
            && self.replies.keys().all(says_cool)
            && is_cool(balancer.largest_shard(ring, tag, cx));
        if cool && self.was_cool {
            levels::change(ring, tag, Split { level: split.level - 1, ..split }, cx);
        }
        cool && !self.was_cool
    }
}
