//! Finding all the holders that may have some of a tag's posts (SPLIT-10).

use std::net::IpAddr;

use tagring_spec::message::Reply;
use tagring_spec::{Id, Peer, Ring, Shard, Tag};

use crate::context::Context;
use crate::lookup::Survey;

/// The deciders at first, and then the holders at the highest `reach` that any holder has given.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Sources {
    tag: Id,
    /// The level that has been looked up, and its holders once they are found.
    level: u8,
    survey: Option<Survey>,
    reach: u8,
    /// Whether a holder has said that posts may be on their way between shards.
    pub(super) moving: bool,
}

impl Sources {
    pub(super) fn find(tag: &Tag, cx: &mut Context) -> Self {
        let tag = Ring::Storage.key(tag);
        cx.survey(Ring::Storage, [tag]);
        Self { tag, level: 0, survey: None, reach: 0, moving: false }
    }

    pub(super) fn on_surveyed(&mut self, survey: Survey) {
        self.survey = Some(survey);
    }

    pub(super) fn on_reply(&mut self, reply: &Reply, cx: &Context) {
        if let Some(split) = reply.split().filter(|split| !split.is_from_future(cx.now)) {
            self.reach = self.reach.max(split.reach);
            self.moving |= split.is_moving(cx.now);
        }
    }

    /// Looks for more holders, if replies have shown that there are. No request may be in flight.
    pub(super) fn widen(&mut self, cx: &mut Context) -> bool {
        let widens = self.reach > self.level;
        if widens {
            self.level = self.reach;
            cx.survey(Ring::Storage, Shard::all(self.tag, self.level).map(Shard::key));
        }
        widens
    }

    pub(super) fn holders(&self, without: &[IpAddr]) -> Vec<Peer> {
        let holders = |survey: &Survey| survey.all_holders(self.tag, self.level, without);
        self.survey.as_ref().map(holders).unwrap_or_default()
    }

    /// The fewest holders that any shard has.
    pub(super) fn fewest(&self) -> usize {
        let count = |shard: Shard| Some(self.survey.as_ref()?.holders(shard.key(), &[]).len());
        Shard::all(self.tag, self.level).filter_map(count).min().unwrap_or(0)
    }
}
