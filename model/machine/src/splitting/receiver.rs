//! Answering `split`: taking a decider's word, and granting wishes (SPLIT-1, BAL-9).

use std::collections::BTreeMap;

use tagring_spec::limits::DAY;
use tagring_spec::message::{Holding, Reply, SplitRequest};
use tagring_spec::{BaseUrl, Code, Id, Shard, Split};

use super::levels::{Levels, held};
use crate::balance::Balancer;
use crate::context::Context;
use crate::disk::Kept;
use crate::job::{Caller, Job};
use crate::owners::Holders;

/// How stale the time of a decider's last word may get on disk, to spare a write each round.
const HEARD_WITHIN: u64 = DAY / 24;

/// The requests for which the node is finding out who the tag's deciders are, with their senders.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Receiver(BTreeMap<Caller, (BaseUrl, SplitRequest)>);

impl Receiver {
    pub(crate) fn on_split(
        &mut self,
        caller: Caller,
        from: BaseUrl,
        mut request: SplitRequest,
        balancer: &Balancer,
        cx: &mut Context,
    ) {
        if request.split.is_some_and(|split| split.is_from_future(cx.now)) {
            (request.split, request.wish) = (None, None);
        }
        let is_news = |offered: Split| match cx.disk.kept(request.ring, request.key) {
            Some(Kept { split, heard }) => {
                offered.is_newer_than(Some(split)) || heard + HEARD_WITHIN <= cx.now
            }
            None => true,
        };
        if request.wish.is_none() && !request.split.is_some_and(is_news) {
            return reply(caller, &request, balancer, cx);
        }
        cx.owners.find_holders(&Job::Split(caller), request.ring, keys(&request));
        self.0.insert(caller, (from, request));
    }

    pub(crate) fn on_holders(
        &mut self,
        caller: Caller,
        holders: &Holders,
        balancer: &Balancer,
        levels: &mut Levels,
        cx: &mut Context,
    ) {
        let Some((from, request)) = self.0.remove(&caller) else { return };
        let SplitRequest { ring, key, split, wish } = request;
        if !keys(&request).all(|key| holders.are_known(key)) {
            let problem = Code::Unavailable.because("the tag's deciders could not be found");
            return cx.reply(caller, Err(problem));
        }
        let deciders = holders.of(key, &[]);
        let own = deciders.iter().find(|peer| cx.is_own(peer));
        let displaced = holders.of(key, own.map(|own| own.address).as_slice());
        if let Some(offered) = split
            && deciders.iter().chain(&displaced).any(|peer| peer.url == from)
        {
            levels.take(ring, key, offered, own.is_some(), cx);
        }
        // A wish counts only from a holder of its shard, and only on the decider's own split.
        let (in_force, stamp) = (cx.disk.split(ring, key), |s: Split| (s.version, s.level));
        if let (Some(_), Some(wish), Some(shard)) = (own, wish, wished(&request))
            && cx.config.balance.is_some_and(|balance| shard.level < balance.pace.max_level)
            && in_force.map(stamp) == split.map(stamp)
            && holders.of(shard.key(), &[]).iter().any(|peer| peer.url == from)
        {
            let raised =
                Split { level: shard.level + 1, load: wish.load, ..in_force.unwrap_or_default() };
            levels.change(ring, key, raised, cx);
        }
        reply(caller, &request, balancer, cx);
    }
}

fn keys(request: &SplitRequest) -> impl Iterator<Item = Id> + use<> {
    [request.key].into_iter().chain(wished(request).map(Shard::key))
}

fn wished(&SplitRequest { key, split, wish, .. }: &SplitRequest) -> Option<Shard> {
    Some(Shard { tag: key, level: split.map_or(0, |split| split.level), number: wish?.shard })
}

fn reply(
    caller: Caller,
    &SplitRequest { ring, key, .. }: &SplitRequest,
    balancer: &Balancer,
    cx: &mut Context,
) {
    let load = cx.config.balance.map(|_| balancer.largest_shard(ring, key, cx));
    let holding = Holding { split: cx.disk.split(ring, key), held: held(ring, key, cx), load };
    cx.reply(caller, Ok(Reply::Holding(holding)));
}
