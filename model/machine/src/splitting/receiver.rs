//! Answering `split`: taking a decider's word, and granting wishes (SPLIT-1, BAL-9).

use tagring_spec::limits::DAY;
use tagring_spec::message::{Holding, Reply, SplitRequest};
use tagring_spec::{BaseUrl, Code, Id, Problem, Shard, Split};

use super::levels::{self, held};
use crate::balance::Balancer;
use crate::context::Context;
use crate::job::Job;
use crate::owners::Holders;

/// How stale the time of a decider's last word may get on disk, to spare a write each round.
const HEARD_WITHIN: u64 = DAY / 24;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Receiving {
    from: BaseUrl,
    request: SplitRequest,
}

impl Receiving {
    /// Asks who the tag's deciders are, unless the request can change nothing.
    pub(crate) fn start(
        job: &Job,
        from: BaseUrl,
        mut request: SplitRequest,
        cx: &mut Context,
    ) -> Self {
        if request.split.is_some_and(|split| split.is_from_future(cx.now)) {
            (request.split, request.wish) = (None, None);
        }
        let kept = cx.disk.kept(request.ring, request.key);
        let fresh =
            kept.filter(|kept| cx.now.abs_diff(kept.heard) < HEARD_WITHIN).map(|kept| kept.split);
        if request.wish.is_some() || request.split.is_some_and(|split| split.is_newer_than(fresh)) {
            cx.owners.find_holders(job, request.ring, keys(&request));
        }
        Self { from, request }
    }

    pub(crate) fn take(&self, holders: &Holders, cx: &mut Context) -> Result<(), Problem> {
        let SplitRequest { ring, key, split, wish } = self.request;
        if !keys(&self.request).all(|key| holders.are_known(key)) {
            return Err(Code::Unavailable.because("the tag's deciders could not be found"));
        }
        let deciders = holders.of(key, &[]);
        let own = deciders.iter().find(|peer| cx.is_own(peer));
        let displaced = holders.of(key, own.map(|own| own.address).as_slice());
        if let Some(offered) = split
            && deciders.iter().chain(&displaced).any(|peer| peer.url == self.from)
        {
            levels::take(ring, key, offered, own.is_some(), cx);
        }
        // A wish counts only from a holder of its shard, and only on the decider's own split.
        let (in_force, stamp) = (cx.disk.split(ring, key), |s: Split| (s.version, s.level));
        if let (Some(_), Some(wish), Some(shard)) = (own, wish, wished(&self.request))
            && cx.config.balance.is_some_and(|balance| shard.level < balance.pace.max_level)
            && in_force.map(stamp) == split.map(stamp)
            && holders.of(shard.key(), &[]).iter().any(|peer| peer.url == self.from)
        {
            let (level, load) = (shard.level + 1, wish.load);
            levels::change(ring, key, Split { level, load, ..in_force.unwrap_or_default() }, cx);
        }
        Ok(())
    }

    pub(crate) fn reply(&self, balancer: &Balancer, cx: &Context) -> Reply {
        let SplitRequest { ring, key, .. } = self.request;
        let load = cx.config.balance.map(|_| balancer.largest_shard(ring, key, cx));
        Reply::Holding(Holding { split: cx.disk.split(ring, key), held: held(ring, key, cx), load })
    }
}

fn keys(request: &SplitRequest) -> impl Iterator<Item = Id> + use<> {
    [request.key].into_iter().chain(wished(request).map(Shard::key))
}

fn wished(&SplitRequest { key, split, wish, .. }: &SplitRequest) -> Option<Shard> {
    Some(Shard { tag: key, level: split.map_or(0, |split| split.level), number: wish?.shard })
}
