//! Finding all the holders that may have some of a tag's posts (SPLIT-10).

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_spec::message::Reply;
use tagring_spec::{Id, Peer, Ring, Shard, Tag};

use crate::context::Context;
use crate::job::Job;
use crate::owners::Holders;

/// The deciders at first, and then the holders at the highest `reach` that any holder has given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Reach {
    tag: Id,
    /// The level that has been looked up, and its holders once they are found.
    level: u8,
    pub(crate) holders: Holders,
    reach: u8,
    /// Whether a holder has said that posts may be on their way between shards.
    pub(crate) is_moving: bool,
    /// Whether one has said that some have yet to leave the shards of a higher level.
    pub(crate) is_unsettled: bool,
}

impl Reach {
    pub(crate) fn find(job: &Job, tag: &Tag, cx: &mut Context) -> Self {
        let tag = Ring::Storage.key(tag);
        cx.owners.find_shards(job, Ring::Storage, tag, 0);
        Self { tag, ..Self::default() }
    }

    pub(crate) fn on_reply(&mut self, reply: &Reply, cx: &Context) {
        if let Some(split) = reply.split().filter(|split| !split.is_from_future(cx.now)) {
            self.reach = self.reach.max(split.reach);
            self.is_moving |= split.is_moving(cx.now);
            self.is_unsettled |= split.reach > split.level;
        }
    }

    /// Looks for more holders, if replies have shown that there are.
    pub(crate) fn widen(&mut self, job: &Job, cx: &mut Context) {
        if self.reach > self.level && !cx.owners.awaits(job) {
            self.level = self.reach;
            cx.owners.find_shards(job, Ring::Storage, self.tag, self.level);
        }
    }

    /// Those to ask, each once.
    pub(crate) fn holders(&self, without: &[IpAddr]) -> Vec<Peer> {
        let (shards, mut seen) = (Shard::all(self.tag, self.level), BTreeSet::new());
        let all = shards.flat_map(|shard| self.holders.with_listed(shard.key(), without));
        all.map(|(_, peer)| peer).filter(|peer| seen.insert(peer.url.clone())).collect()
    }

    pub(crate) fn are_known(&self) -> bool {
        Shard::all(self.tag, self.level).all(|shard| self.holders.are_known(shard.key()))
    }

    /// The holders of each shard.
    pub(crate) fn shards(&self) -> impl Iterator<Item = Vec<Peer>> {
        Shard::all(self.tag, self.level).map(|shard| self.holders.of(shard.key(), &[]))
    }
}
