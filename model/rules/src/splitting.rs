//! Whose split a node takes, whose wish it grants, and when it lowers `reach` (chapter "Splitting").

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::{Operation, Reply, Request, SplitRequest};
use tagring_spec::{BaseUrl, Id, Ring, Shard, Split};

use crate::step::{Got, Seen};
use crate::walks::{Awaits, Walks};
use crate::{Node, Rule};

pub(crate) fn judge(seen: &Seen, walks: &Walks) {
    for served in seen.served.iter().filter(|served| served.reply.is_ok()) {
        if let Request::Split(request) = &served.got.request {
            judge_word(seen, walks, &served.got.from.url, request);
        }
    }
    if !seen.wrote() {
        return;
    }
    judge_wishes(seen, walks);
    for (&(ring, tag), split) in &seen.after.disk.splits {
        let before = seen.before.split(ring, tag);
        if before.is_some_and(|before| before.age() == split.age()) {
            continue;
        }
        let brought_it = |got: &&Got| {
            matches!(&got.request, Request::Split(SplitRequest { ring: on, key, split: Some(offered), .. })
                if (*on, *key, offered.age()) == (ring, tag, split.age()))
        };
        let served = seen.served.iter().map(|served| &served.got);
        let senders: Vec<&Got> = served.filter(brought_it).collect();
        if senders.is_empty() {
            continue;
        }
        // The second kind is a decider that the node has just displaced.
        let own: Vec<_> = seen.after.joined(ring).take(1).map(|p| p.own.address).collect();
        let decides = |got: &&Got| {
            walks.may_hold(seen, ring, tag, &[], &got.from.url)
                || walks.may_hold(seen, ring, tag, &own, &got.from.url)
        };
        if before.is_some_and(|before| split.reach < before.reach)
            && ring == Ring::Storage
            && walks.must_hold(seen, ring, tag, &[], &seen.setup.node.url)
        {
            seen.breach(Rule::Reach, "takes a lower `reach` from another decider");
        }
        if !split.is_newer_than(before) {
            seen.breach(Rule::OnlyDeciders, "takes an older split from a request");
        } else if !senders.iter().any(decides) {
            let how = format!(
                "takes a split from {}, which no lookup makes a decider",
                senders[0].from.domain
            );
            seen.breach(Rule::OnlyDeciders, how);
        }
    }
}

fn judge_word(seen: &Seen, walks: &Walks, from: &BaseUrl, request: &SplitRequest) {
    let &SplitRequest { ring, key, split: Some(offered), .. } = request else { return };
    let is_newer = |node: &Node| offered.is_newer_than(node.split(ring, key));
    if offered.is_from_future(seen.now) || !is_newer(seen.before) || !is_newer(seen.after) {
        return;
    }
    let own: Vec<_> = seen.after.joined(ring).take(1).map(|p| p.own.address).collect();
    let is_displaced = walks.must_hold(seen, ring, key, &[], &seen.setup.node.url)
        && walks.must_hold(seen, ring, key, &own, from);
    if is_displaced || walks.must_hold(seen, ring, key, &[], from) {
        seen.breach(Rule::DecidersWord, format!("does not take the newer split of {from}"));
    }
}

fn judge_wishes(seen: &Seen, walks: &Walks) {
    let wishes = seen.served.iter().filter_map(|served| match &served.got.request {
        Request::Split(request) => Some((&served.got.from.url, request, request.wish?)),
        _ => None,
    });
    for (_, &SplitRequest { ring, key, .. }, _) in wishes.clone() {
        let Some(new) = seen.after.split(ring, key) else { continue };
        let mut of_tag =
            wishes.clone().filter(|(_, other, _)| (other.ring, other.key) == (ring, key));
        let is_brought = seen.served.iter().any(|served| {
            matches!(&served.got.request, Request::Split(other) if other.split.is_some_and(|split| split.age() == new.age()))
        });
        let (old, level) = (seen.before.split(ring, key), seen.before.level(ring, key));
        if is_brought || new.level < level || new.level == level && !new.is_newer_than(old) {
            continue;
        }
        // The node may first have taken the split on which the wish is made.
        let is_current = |split: Option<Split>| {
            let stamp = |split: Split| (split.version, split.level);
            split.map(stamp) == old.map(stamp) || split.is_some_and(|it| it.is_newer_than(old))
        };
        let is_granted = of_tag.any(|(from, request, wish)| {
            let shard = Shard {
                tag: key,
                level: request.split.map_or(0, |split| split.level),
                number: wish.shard,
            };
            (new.level, new.load) == (shard.level + 1, wish.load)
                && is_current(request.split)
                && walks.may_hold(seen, ring, shard.key(), &[], from)
        });
        if !walks.may_hold(seen, ring, key, &[], &seen.setup.node.url) {
            seen.breach(Rule::Wishes, "raises the level, although no lookup makes it a decider");
        } else if !is_granted {
            seen.breach(
                Rule::Wishes,
                format!(
                    "sets the level to {}, for which no holder has wished on its split",
                    new.level
                ),
            );
        }
    }
}

/// By the tag's key, on the storage ring: the split that the node is sharing, and the hosts that
/// hold a shard only at its `reach` and have yet to say that they are empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Retired(BTreeMap<Id, (Split, BTreeSet<BaseUrl>)>);

impl Retired {
    pub(crate) fn judge(&mut self, seen: &Seen, walks: &Walks) {
        if let Some((asked, Some(Reply::Holding(reply)))) = &seen.heard
            && let Request::Split(SplitRequest { ring: Ring::Storage, key, .. }) = &asked.request
            && let Some((split, hosts)) = self.0.get_mut(key)
            && reply.held == 0
            && reply.split.is_some_and(|theirs| theirs.age() == split.age())
        {
            hosts.remove(&asked.to.url);
        }
        self.0.retain(|&tag, (split, hosts)| {
            let own = seen.after.split(Ring::Storage, tag);
            if let Some(host) = hosts.first()
                && own.is_some_and(|own| own.age() == split.age() && own.reach < split.reach)
            {
                seen.breach(
                    Rule::Reach,
                    format!("lowers `reach`, although {host} may still have posts"),
                );
            }
            own == Some(*split) && !hosts.is_empty()
        });
        let mut asked = BTreeMap::new();
        for (to, request) in &seen.sent {
            let &&Request::Split(SplitRequest {
                ring: ring @ Ring::Storage,
                key,
                split: Some(split),
                ..
            }) = request
            else {
                continue;
            };
            // The hosts of an earlier exchange may have gone since.
            self.0.remove(&key);
            let keys = |level| Shard::all(key, level).map(Shard::key);
            if split.reach > split.level
                && keys(split.level).all(|key| {
                    walks.looked_up(seen, ring, key) == usize::from(seen.copies())
                        && !walks.may_hold(seen, ring, key, &[], &to.url)
                })
                && keys(split.reach).any(|key| walks.must_hold(seen, ring, key, &[], &to.url))
            {
                asked.entry(key).or_insert((split, BTreeSet::new())).1.insert(to.url.clone());
            }
        }
        self.0.append(&mut asked);
    }

    pub(crate) fn settle(&mut self, awaits: Awaits) {
        if !self.0.is_empty() && !awaits(&[Operation::Split], None) {
            self.0.clear();
        }
    }
}
