//! What a node takes and acknowledges (chapters "Placement", "Records" and "Balance").

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_onlooker::{named, results, unearned_receipt};
use tagring_spec::digest::Entry;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Id, Record, Ring, Shard, Statement};

use crate::step::{Seen, Served};
use crate::walks::Walks;
use crate::{Node, Rule};

/// One item of a `store` or an `offer`, with its result.
struct Item<'a> {
    ring: Ring,
    level: u8,
    without: &'a [IpAddr],
    entry: Entry,
    /// In a `store`.
    record: Option<&'a Record>,
    outcome: Outcome,
    /// The level that the reply gives for its tag.
    given: Option<u8>,
}

pub(crate) fn judge(seen: &Seen, walks: &Walks) {
    let mut acknowledged = BTreeSet::new();
    for item in seen.served.iter().flat_map(items) {
        judge_level(seen, &item);
        if item.outcome == Outcome::Ok {
            acknowledged.insert(item.entry.id);
            judge_acknowledgement(seen, walks, &item);
        } else {
            judge_refusal(seen, walks, &item);
        }
    }
    for Served { got, reply, .. } in &seen.served {
        let breach = reply.as_ref().ok().and_then(|reply| unearned_receipt(&got.request, reply));
        seen.breaches.borrow_mut().extend(breach);
        if let Ok(Reply::Results(reply)) = reply
            && reply.retry_ms.is_none()
            && reply.results.contains(&Outcome::Refused(Code::Full))
        {
            seen.breach(Rule::DiskLimit, "says `full` without `retry_ms`");
        }
    }
    if seen.wrote() {
        judge_held(seen, &acknowledged);
    }
}

fn items<'a>(served: &'a Served) -> Vec<Item<'a>> {
    let request = &served.got.request;
    let (ring, level, without) = match request {
        Request::Store(store) => (store.ring, store.level, &store.without),
        Request::Offer(offer) => (offer.ring, offer.level, &offer.without),
        _ => return Vec::new(),
    };
    let Ok(reply @ Reply::Results(given)) = served.reply else { return Vec::new() };
    // Subscriptions lie at the deciders, whatever the request's level.
    let level = if ring == Ring::Relay { 0 } else { level };
    let item = |(place, (entry, outcome)): (usize, (Entry, Outcome))| {
        let (record, given) = (request.records().get(place), given.levels.get(&entry.key).copied());
        Item { ring, level, without, entry, record, outcome, given }
    };
    results(request, Some(reply)).into_iter().enumerate().map(item).collect()
}

impl Item<'_> {
    fn key(&self) -> Id {
        Shard::of(self.entry.key, self.level, self.entry.id).key()
    }

    /// What the node has under the item's ID, if that is this version or a higher one.
    fn is_among<'a>(&self, held: Option<&'a Record>) -> Option<&'a Record> {
        held.filter(|held| held.place() == self.entry.place() && held.version >= self.entry.version)
    }
}

fn judge_level(seen: &Seen, item: &Item) {
    if item.ring == Ring::Relay {
        return;
    }
    // One lookup can end several waits, so a step may have judged the item between two changes.
    let [before, after] =
        [seen.before, seen.after].map(|node| node.level(item.ring, item.entry.key));
    let levels = before.min(after)..=before.max(after);
    // Without a declared capacity, a node works out its own.
    let shelters = |node: &Node, undeclared| {
        let capacity = seen.setup.capacity.unwrap_or(undeclared);
        item.level == 0
            && seen.setup.balances
            && node.shelters(item.entry.key, capacity, seen.copies())
    };
    match item.outcome {
        Outcome::Ok | Outcome::Missing if shelters(seen.before, u64::MAX) => {}
        Outcome::Refused(Code::WrongLevel) if shelters(seen.after, 0) && is_owner(seen, item) => {
            seen.breach(
                Rule::Sheltering,
                "says `wrong_level` at level 0 to a tag that it shelters",
            );
        }
        Outcome::Ok | Outcome::Missing if !levels.contains(&item.level) => {
            let how = format!("serves a write at level {}, with {} in force", item.level, after);
            seen.breach(Rule::LevelInForce, how);
        }
        Outcome::Refused(Code::WrongLevel)
            if !item.given.is_some_and(|given| given != item.level && levels.contains(&given)) =>
        {
            seen.breach(Rule::LevelInForce, "says `wrong_level` without another level in force");
        }
        _ => {}
    }
}

fn judge_acknowledgement(seen: &Seen, walks: &Walks, item: &Item) {
    let held = item.is_among(seen.after.disk.held.get(&item.entry.id));
    // Two records with one version are not the same record.
    let is_other = |held: &Record| {
        held.version == item.entry.version
            && item.record.is_some_and(|r| r.statement != held.statement)
    };
    if held.is_none_or(is_other) {
        let how = format!("acknowledges the record {:.6}, which is not on its disk", item.entry.id);
        seen.breach(Rule::OnDisk, how);
    }
    let is_unknown = |node: &Node| node.disk.unknown.contains(&item.entry.id);
    if item.record.is_none() && is_unknown(seen.before) && is_unknown(seen.after) {
        let how = format!(
            "acknowledges an offer of the record {:.6}, which it does not know",
            item.entry.id
        );
        seen.breach(Rule::UnknownIsMissing, how);
    }
    if let Some(record) = item.record.filter(|record| seen.unconfirmed.contains(record)) {
        let is_new = seen.before.disk.held.get(&item.entry.id) != held;
        if item.ring == Ring::Relay {
            seen.breach(Rule::ConfirmedLeases, format!("takes {} unconfirmed", named(record)));
        } else if is_new && seen.is_unknown(record) && !is_unknown(seen.after) {
            seen.breach(Rule::UnknownIsMissing, format!("takes {} for known", named(record)));
        }
    }
    // Every node holds the subscriptions of a split tag (SPLIT-8).
    if item.ring == Ring::Relay && seen.after.level(item.ring, item.entry.key) > 0 {
        return;
    }
    if !is_owner(seen, item)
        && !walks.may_hold(seen, item.ring, item.key(), item.without, &seen.setup.node.url)
    {
        let how = format!(
            "acknowledges the record {:.6}; it owns none of its keys, and no lookup of this round \
             makes it a holder",
            item.entry.id
        );
        seen.breach(Rule::OnlyHolders, how);
    }
}

fn judge_refusal(seen: &Seen, walks: &Walks, item: &Item) {
    let held = seen.before.disk.held.get(&item.entry.id).filter(|held| seen.may_show(held));
    let has_it = item.is_among(held).is_some();
    match (item.outcome, item.record) {
        // It may be a forgery (REC-12).
        (Outcome::Missing, None) if seen.before.disk.unknown.contains(&item.entry.id) => {}
        // Only a post or a retraction has to be taken from an origin that does not answer (REC-7).
        (Outcome::Refused(Code::Unconfirmed), Some(record))
            if item.ring == Ring::Relay && seen.unconfirmed.contains(record) => {}
        (Outcome::Missing, None) if has_it && seen.after.disk.held.contains_key(&item.entry.id) => {
            let how = format!("says that the record {:.6} is missing, and has it", item.entry.id);
            seen.breach(Rule::Offers, how);
        }
        (Outcome::Refused(Code::Full), Some(record)) => {
            let withdraws = matches!(
                (&record.statement, held.map(|held| &held.statement)),
                (Statement::Retraction { .. }, Some(Statement::Post { .. }))
                    | (Statement::Unsubscription, Some(Statement::Subscription))
            );
            if has_it || withdraws {
                seen.breach(Rule::RoomToRetract, format!("says `full` to {}", named(record)));
            }
        }
        (Outcome::Refused(Code::NotHolder | Code::WrongLevel), _)
            if item.ring == Ring::Relay
                && [seen.before, seen.after]
                    .iter()
                    .all(|it| it.level(item.ring, item.entry.key) > 0) =>
        {
            seen.breach(Rule::SplitLeases, "refuses a subscription of a tag that is split");
        }
        (Outcome::Refused(Code::WrongLevel), _) => {}
        (_, Some(record)) if seen.is_valid(record) && is_owner(seen, item) => {
            let how = format!("refuses {}, although it owns one of its keys", named(record));
            seen.breach(Rule::Merging, how);
        }
        // A node that has begun to leave no longer shows the positions that it chose among.
        (Outcome::Refused(Code::NotHolder), _)
            if seen.after.is_member(item.ring)
                && !walks.may_not_hold(seen, item.ring, item.key(), item.without) =>
        {
            let how = format!(
                "says `not_holder` to the record {:.6}, against its lookups",
                item.entry.id
            );
            seen.breach(
                if item.without.is_empty() { Rule::Merging } else { Rule::StandingIn },
                how,
            );
        }
        _ => {}
    }
}

fn is_owner(seen: &Seen, item: &Item) -> bool {
    let net = |address| seen.setup.network.net(address);
    let owner = seen.after.owner(item.ring, item.key(), seen.copies());
    owner.is_some_and(|own| item.without.iter().all(|&other| net(other) != net(own.own.address)))
}

fn judge_held(seen: &Seen, acknowledged: &BTreeSet<Id>) {
    let (before, after) = (&seen.before.disk.held, &seen.after.disk.held);
    for (id, record) in after.iter().filter(|&(id, record)| before.get(id) != Some(record)) {
        if let Some(old) = before.get(id).filter(|old| old.version >= record.version) {
            seen.breach(Rule::Superseding, format!("replaces {} by {}", named(old), named(record)));
        }
        if !acknowledged.contains(id) {
            seen.breach(Rule::OnlyHolders, format!("takes {} without saying `ok`", named(record)));
        }
    }
    let size: u64 = after.values().map(Record::size).sum();
    if let Some(limit) = seen.setup.disk_limit.filter(|&limit| size > limit) {
        seen.breach(Rule::DiskLimit, format!("holds {size} bytes, with a limit of {limit}"));
    }
}
