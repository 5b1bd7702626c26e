//! Keeping a tag's holders agreed on its level, and lowering it (SPLIT-2 to SPLIT-4, BAL-10).

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::limits::DAY;
use tagring_spec::message::{Holding, Reply, Share, Wish};
use tagring_spec::{BaseUrl, Id, Peer, Ring, Shard, Split};

use super::{decider, levels};
use crate::balance;
use crate::context::Context;
use crate::disk::Kept;
use crate::job::Event;
use crate::lookup::Survey;

/// A pass over the tags that are split on one ring, at one of them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sharing {
    ring: Ring,
    tag: Id,
    /// The split that is being sent.
    sent: Option<Split>,
    stage: Stage,
    /// Whether the stage's lookups all succeeded.
    found_all: bool,
    awaited: BTreeSet<BaseUrl>,
    /// From each host that was asked: its reply, unless the request failed.
    replies: BTreeMap<BaseUrl, Option<Holding>>,
    /// Whether the tag was cool just now. Posts that move can slip past one poll, but not two.
    was_cool: bool,
    /// Hosts that have failed in this pass. It does not wait for them again.
    silent: BTreeSet<BaseUrl>,
}

/// The deciders hear first, so that no other holder obeys a level that would die with this node.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Stage {
    FindingDeciders,
    AskingDeciders {
        is_decider: bool,
    },
    FindingHolders,
    /// `retired` has the hosts that hold a shard at `reach`, but none at `level`.
    TellingHolders {
        retired: BTreeSet<BaseUrl>,
    },
}

impl Sharing {
    pub(crate) fn start(ring: Ring, cx: &mut Context) -> Option<Self> {
        cx.shared.resplit[ring as usize] = false;
        cx.shared.positions.serve(ring).ok()?;
        Self::from(ring, Id::ZERO, cx)
    }

    /// Goes on at the first tag from `first` that has a split, a wish, or records and hearsay.
    fn from(ring: Ring, first: Id, cx: &mut Context) -> Option<Self> {
        let wished =
            balance::wish(ring, cx).map(|(_, shard)| shard.tag).filter(|&tag| tag >= first);
        let heard = cx.shared.hearsay.range((ring, first)..=(ring, Id::MAX));
        let doubted = heard.map(|(&(_, tag), _)| tag).find(|&tag| decider::held(ring, tag, cx) > 0);
        let split = cx.disk.next_split(ring, first).map(|(tag, _)| tag);
        Some(Self::at(ring, [wished, doubted, split].into_iter().flatten().min()?, false, cx))
    }

    fn at(ring: Ring, tag: Id, was_cool: bool, cx: &mut Context) -> Self {
        cx.survey(ring, [tag]);
        let (found_all, awaited, replies, silent) = Default::default();
        Self {
            ring,
            tag,
            sent: None,
            stage: Stage::FindingDeciders,
            found_all,
            awaited,
            replies,
            was_cool,
            silent,
        }
    }

    pub(crate) fn resume(mut self, event: Event, cx: &mut Context) -> Option<Self> {
        match (event, &self.stage) {
            (Event::Surveyed(survey), Stage::FindingDeciders) => self.ask_deciders(&survey, cx),
            (Event::Surveyed(survey), _) => self.tell_holders(&survey, cx),
            (Event::Reply(from, reply), _) => {
                self.awaited.remove(&from);
                let holding = match reply.map(|reply| reply.message) {
                    Some(Reply::Holding(holding)) => Some(holding),
                    _ => None,
                };
                self.silent.extend(holding.is_none().then(|| from.clone()));
                self.replies.insert(from, holding);
            }
            (Event::Found(_), _) => unreachable!("sharing looks up no single key"),
        }
        if !self.awaited.is_empty() {
            return Some(self);
        }
        match &self.stage {
            &Stage::AskingDeciders { is_decider } => {
                self.adopt(is_decider, cx);
                if let Some(split) = self.own(cx).filter(|split| is_decider && split.reach > 0) {
                    cx.survey(self.ring, Shard::all(self.tag, split.reach).map(Shard::key));
                    return Some(Self { sent: Some(split), stage: Stage::FindingHolders, ..self });
                }
            }
            Stage::TellingHolders { retired } if self.found_all && self.lower(retired, cx) => {
                return Some(Self {
                    silent: self.silent,
                    ..Self::at(self.ring, self.tag, true, cx)
                });
            }
            _ => {}
        }
        let next =
            (self.tag != Id::MAX).then(|| Self::from(self.ring, self.tag + Id::ONE, cx))??;
        Some(Self { silent: self.silent, ..next })
    }

    fn ask_deciders(&mut self, survey: &Survey, cx: &mut Context) {
        self.found_all = survey.covers(self.tag);
        self.sent = self.own(cx);
        let level = self.sent.map_or(0, |split| split.level);
        let wish = balance::wish(self.ring, cx).take_if(|(_, shard)| shard.tag == self.tag);
        let wish = wish.filter(|(_, shard)| shard.level == level);
        let wish = wish.map(|(load, shard)| Wish { shard: shard.number, load });
        let mut deciders = survey.holders(self.tag, &[]);
        self.stage = Stage::AskingDeciders { is_decider: deciders.iter().any(|p| cx.is_own(p)) };
        // A decider grants its own wish as it would another's.
        deciders.retain(|peer| wish.is_some() || !cx.is_own(peer));
        self.send(deciders, wish, cx);
    }

    fn tell_holders(&mut self, survey: &Survey, cx: &mut Context) {
        let Split { level, reach, .. } = self.sent.unwrap_or_default();
        self.found_all = Shard::all(self.tag, reach).all(|shard| survey.covers(shard.key()));
        let (staying, mut holders) =
            (survey.all_holders(self.tag, level, &[]), survey.all_holders(self.tag, reach, &[]));
        holders.retain(|peer| !cx.is_own(peer));
        let retired =
            holders.iter().filter(|peer| staying.iter().all(|other| other.url != peer.url));
        self.stage = Stage::TellingHolders { retired: retired.map(|p| p.url.clone()).collect() };
        holders.retain(|peer| !self.replies.contains_key(&peer.url));
        self.send(holders, None, cx);
    }

    fn send(&mut self, to: Vec<Peer>, wish: Option<Wish>, cx: &mut Context) {
        for peer in to {
            if self.silent.contains(&peer.url) {
                self.replies.insert(peer.url.clone(), None);
            } else if self.awaited.insert(peer.url.clone()) {
                cx.send(
                    peer.endpoint(),
                    Share { ring: self.ring, key: self.tag, split: self.sent, wish },
                );
            }
        }
    }

    /// SPLIT-2.
    fn adopt(&self, is_decider: bool, cx: &mut Context) {
        let (ring, tag, own) = (self.ring, self.tag, levels::kept(self.ring, self.tag, cx));
        let given = self.replies.values().flatten().filter_map(|holding| holding.split);
        let newest =
            given.filter(|split| !split.is_from_future(cx.now)).max_by_key(|s| (s.age(), s.reach));
        let all_answered = self.found_all && self.replies.values().all(Option::is_some);
        if !is_decider && all_answered && own.map(|own| own.split) == self.sent {
            let heard = own.map_or(cx.now, |own| own.heard);
            let has_posts = ring == Ring::Storage && decider::held(ring, tag, cx) > 0;
            let wanted = newest.filter(|_| has_posts || cx.now < heard + DAY);
            if wanted != self.sent || wanted.is_none() {
                levels::keep(ring, tag, wanted.map(|split| Kept { split, heard }), cx);
            }
        } else if let Some(newer) = newest.filter(|new| new.is_newer_than(self.own(cx))) {
            decider::take(ring, tag, newer, is_decider, cx);
        }
        if self.own(cx).is_some_and(|split| split.reach == 0 && !split.is_moving(cx.now)) {
            levels::keep(ring, tag, None, cx);
        }
    }

    /// Lowers `reach` or the level, if the replies allow it. Returns whether to poll once more.
    fn lower(&self, retired: &BTreeSet<BaseUrl>, cx: &mut Context) -> bool {
        let (ring, tag) = (self.ring, self.tag);
        let Some(split) = self.sent.filter(|_| self.own(cx) == self.sent) else { return false };
        let agreed = |url: &BaseUrl| {
            let holding = self.replies.get(url)?.as_ref()?;
            (holding.split?.age() == split.age()).then_some(holding)
        };
        if split.reach > split.level {
            let is_empty = |holding: &Holding| ring == Ring::Relay || holding.held == 0;
            if retired.iter().all(|url| agreed(url).is_some_and(is_empty)) {
                let split = Split { reach: split.level, ..split };
                levels::keep(ring, tag, Some(Kept { split, heard: cx.now }), cx);
            }
            return false;
        }
        let is_cool = |load: u64| load <= split.load / 4;
        let cool = cx.config.balance.is_some()
            && balance::has_shown(ring, split, cx)
            && self
                .replies
                .keys()
                .all(|url| agreed(url).is_some_and(|h| h.load.is_none_or(is_cool)))
            && is_cool(balance::largest_shard(ring, tag, cx));
        if cool && self.was_cool {
            decider::change(ring, tag, Split { level: split.level - 1, ..split }, cx);
        }
        cool && !self.was_cool
    }

    fn own(&self, cx: &Context) -> Option<Split> {
        levels::split(self.ring, self.tag, cx)
    }
}
