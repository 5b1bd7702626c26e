//! What a calm network must come to.

use std::collections::{BTreeMap, BTreeSet};

use tagring_machine::Disk;
use tagring_machine::disk::{Note, Shelf};
use tagring_spec::limits::{CLOCK_SKEW, LEASE, SHELTERING_CAPACITY};
use tagring_spec::local::{Answer, Call, HistoryQuery};
use tagring_spec::message::Mark;
use tagring_spec::placement::replica_keys;
use tagring_spec::{Id, PostUri, Record, Ring, Shard, Statement, Tag};

use super::Ledger;
use super::applications::is_listed;
use super::ledger::covers;
use crate::network::{Host, Network};
use crate::population::Truth;

/// Small, so that paging is exercised.
const PAGE: usize = 7;

/// Says what is not yet right, if anything is.
pub fn audit(network: &mut Network, ledger: &Ledger) -> Result<(), String> {
    let truths = Ring::ALL.map(|ring| Truth::of(network, ring, |_| true));
    for (ring, truth) in Ring::ALL.into_iter().zip(&truths) {
        if let Some(peer) = truth.misplaced(network) {
            return Err(format!("{peer:?} does not know its neighbours on the {ring} ring"));
        }
    }
    let has_no_place = |host: &usize| {
        let machine = network.hosts[*host].machine.iter();
        machine
            .flat_map(|m| Ring::ALL.map(|ring| m.positions(ring).count()))
            .any(|count| count == 0)
    };
    if let Some(host) = network.up().into_iter().find(has_no_place) {
        return Err(format!("host {host} has no position on a ring"));
    }
    if let Some(record) = ledger.waiting().next() {
        return Err(format!("the accepted {record:?} is not stored"));
    }
    on_exactly_its_holders(network, Ring::Relay, &truths[0])?;
    let records = on_exactly_its_holders(network, Ring::Storage, &truths[1])?;
    if let Some(record) = ledger.stored().find(|r| !covers(records.get(&r.id()), r)) {
        return Err(format!("the stored {record:?} is not held"));
    }
    network.up().into_iter().try_for_each(|host| events_are_right(network, host, &records))?;
    network
        .up()
        .into_iter()
        .try_for_each(|host| ledger.applications.have_read_all(network, host))?;
    if let Some(post) = ledger.repeated.iter().find(|post| !is_listed(post, &records)) {
        return Err(format!("{} was published again after a restore, and is not listed", post.uri));
    }
    let tags: BTreeSet<&Tag> = records.values().map(|record| &record.tag).collect();
    tags.into_iter().try_for_each(|tag| history_is_right(network, tag, &records))
}

/// Returns the newest version of each record.
fn on_exactly_its_holders(
    network: &Network,
    ring: Ring,
    truth: &Truth,
) -> Result<BTreeMap<Id, Record>, String> {
    let mut copies: BTreeMap<Id, Vec<(usize, &Record)>> = BTreeMap::new();
    // Such a copy counts as absent (CLOCK-3).
    let is_misdated = |record: &Record| record.version > network.now() + 3 * CLOCK_SKEW;
    for host in network.up() {
        // Repair leaves a record alone when some clock may already take it for expired.
        let held = network.hosts[host].disk.records(Shelf::Held(ring));
        // A former relay hears of no mended subscription.
        let is_absent = |record: &Record| ring == Ring::Relay && is_misdated(record);
        for record in held.filter(|r| !r.expired(network.now() + 2 * CLOCK_SKEW) && !is_absent(r)) {
            copies.entry(record.id()).or_default().push((host, record));
        }
    }
    // Nothing replaces it if its origin was lost before it could mend the date.
    copies.retain(|_, copies| copies.iter().any(|(_, record)| !is_misdated(record)));
    let levels = agreed_levels(network, ring, truth)?;
    let mut holders: BTreeMap<Vec<Id>, Vec<usize>> = BTreeMap::new();
    let check = |(id, copies): (Id, Vec<(usize, &Record)>)| {
        let (record, tag) = (copies[0].1, copies[0].1.place().key);
        let level = levels.get(&tag).copied().unwrap_or(0);
        let keys = match ring {
            Ring::Relay => Shard::all(tag, level).map(Shard::key).collect(),
            Ring::Storage => vec![Shard::of(tag, level, id).key()],
        };
        let holders =
            holders.entry(keys).or_insert_with_key(|keys| holders_of(network, truth, keys));
        let may_keep = |host: usize| match ring {
            // A former relay of a split tag keeps its subscriptions until they expire (SPLIT-8).
            Ring::Relay => true,
            Ring::Storage => may_shelter(network, truth, host, tag),
        };
        let counts = |host: &usize| level == 0 || holders.contains(host) || !may_keep(*host);
        let counted = || copies.iter().filter(|(host, _)| counts(host));
        let newest = copies.iter().map(|(_, other)| *other).max_by_key(|other| other.version);
        if counted().map(|(host, _)| host).ne(holders.iter())
            || counted().any(|(_, other)| Some(*other) != newest)
        {
            return Err(format!(
                "a record's holders are {holders:?}, and its copies are {copies:?}"
            ));
        }
        Ok((id, newest.unwrap_or(record).clone()))
    };
    copies.into_iter().map(check).collect()
}

/// Whether a host owns a key of level 0, and is large enough to keep the tag at any level (SPLIT-14).
fn may_shelter(network: &Network, truth: &Truth, host: usize, tag: Id) -> bool {
    let config = &network.hosts[host].config;
    let capacity = config.balance.and_then(|balance| balance.storage);
    let mut keys = replica_keys(tag).into_iter().take(config.network.copies.into());
    capacity >= Some(SHELTERING_CAPACITY)
        && keys.any(|key| truth.owner(key).is_some_and(|owner| owner.url == config.node.url))
}

/// The level of each split tag, if all of its holders, and all who have heard of it, agree.
fn agreed_levels(network: &Network, ring: Ring, truth: &Truth) -> Result<BTreeMap<Id, u8>, String> {
    let up = network.up();
    let all = up.iter().flat_map(|&host| network.hosts[host].disk.splits(ring));
    let levels: BTreeMap<Id, u8> = all.map(|(tag, split)| (tag, split.level)).collect();
    for (&tag, &level) in &levels {
        let keys: Vec<Id> = Shard::all(tag, level).map(Shard::key).collect();
        let holders = holders_of(network, truth, &keys);
        for host in &up {
            let own = network.hosts[*host].disk.next_split(ring, tag).filter(|(at, _)| *at == tag);
            let own = own.map(|(_, kept)| kept.split.level).or(holders.contains(host).then_some(0));
            if own.is_some_and(|own| own != level) {
                return Err(format!("host {host} has tag {tag:.8} at level {own:?}, not {level}"));
            }
        }
    }
    Ok(levels)
}

fn holders_of(network: &Network, truth: &Truth, keys: &[Id]) -> Vec<usize> {
    let all = keys.iter().flat_map(|&key| truth.holders(key, &network.hosts[0].config.network));
    all.collect::<BTreeSet<_>>().into_iter().collect()
}

fn events_are_right(
    network: &Network,
    host: usize,
    records: &BTreeMap<Id, Record>,
) -> Result<(), String> {
    let (disk, domain) = (&network.hosts[host].disk, &network.hosts[host].config.node.domain);
    let mut seen: BTreeMap<Id, u64> = BTreeMap::new();
    for (_, event) in disk.events(0, usize::MAX) {
        let record = event.record;
        // Its own post may have reached it at the version of a wrong clock, and then at the right one.
        let was_misdated = network.hosts[host].excused_until > 0 && record.origin.domain == *domain;
        if seen.insert(record.id(), record.version) >= Some(record.version) && !was_misdated {
            return Err(format!(
                "host {host} announced the {record:?} again, or after a later version"
            ));
        }
    }
    for follow in disk.follows(None, usize::MAX) {
        let lease = disk.get(Shelf::Own, Statement::Subscription.record_id(&follow.tag, domain));
        // A round that begins at this very moment may have signed a renewal.
        let is_renewing = |lease: &Record| {
            lease.version == network.clock(host)
                && follow.acknowledged.is_some_and(|last| last + LEASE > lease.version)
        };
        if lease.is_none_or(|lease| {
            follow.acknowledged != Some(lease.version) && !is_renewing(&lease)
                || lease.expired(network.now())
        }) {
            return Err(format!(
                "the subscription of host {host} to #{} is not in force",
                follow.tag
            ));
        }
        if follow.since > network.now() + CLOCK_SKEW {
            return Err(format!("host {host} follows #{} from a time in the future", follow.tag));
        }
        let mut due = records
            .values()
            .filter(|record| record.tag == follow.tag && record.version >= follow.since);
        if let Some(record) = due.find(|record| seen.get(&record.id()) < Some(&record.version)) {
            return Err(format!("host {host} has missed the {record:?}"));
        }
    }
    Ok(())
}

fn history_is_right(
    network: &mut Network,
    tag: &Tag,
    records: &BTreeMap<Id, Record>,
) -> Result<(), String> {
    let posts = records.values().filter(|record| record.tag == *tag).filter_map(|record| {
        match &record.statement {
            Statement::Post { uri } => Some((Mark::from(record), uri)),
            _ => None,
        }
    });
    let expected: Vec<&PostUri> = posts.collect::<BTreeMap<_, _>>().into_values().rev().collect();
    let reader = network.up()[0];
    let mut query =
        HistoryQuery { tag: tag.to_string(), limit: Some(PAGE), ..HistoryQuery::default() };
    // Holders say for a while that they have been full. The posts have to be there all the same.
    let was_full = |host: &&Host| {
        host.disk.notes.keys().any(|&(kind, id)| {
            kind == Note::Full && id.slot() >> 48 == Ring::Storage.key(tag).slot() >> 48
        })
    };
    let may_be_incomplete = network.hosts.iter().filter(was_full).count() > 2;
    let mut shown = Vec::new();
    loop {
        match network.ask(reader, Call::History(query.clone())) {
            Some(Ok(Answer::History(page))) if page.complete || may_be_incomplete => {
                shown.extend(page.posts.into_iter().map(|post| post.uri));
                query.cursor = page.next;
            }
            other => return Err(format!("the history of #{tag} is not complete: {other:?}")),
        }
        if query.cursor.is_none() || shown.len() > expected.len() {
            break;
        }
    }
    if shown.iter().eq(expected.iter().copied()) {
        return Ok(());
    }
    Err(format!(
        "the history of #{tag} shows {} posts, which are not its {}",
        shown.len(),
        expected.len()
    ))
}
