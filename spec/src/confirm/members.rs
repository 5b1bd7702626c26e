//! Whether a roster's entry, a receipt or a batch is from the member that it names.

use std::net::IpAddr;
use std::sync::Arc;

use futures_util::future::join_all;

use super::{Purpose, Reading, Sources, Trust, document, reuse_for};
use crate::{Batch, Code, Millis, NodeRef, Problem, Profile, PublicKey, Receipt, RosterEntry};

/// Verifies an entry, and checks it unless the roster has its like (ROSTER-2).
pub(super) async fn entry(sources: &impl Sources, entry: &RosterEntry) -> Trust {
    // A member sends its entry with each request, and it seldom changes.
    if sources.entry(&entry.domain).is_none_or(|held| *held != *entry) && !sources.is_signed(entry)
    {
        return Trust::Refused(Code::BadSignature);
    }
    // An older copy could bring back a key that its member has given up.
    match has_key(sources, &entry.node(), entry.address, entry.key, |_| sources.round_ms()).await {
        Ok(()) => Trust::Confirmed,
        Err(problem) => Trust::Refused(problem.code),
    }
}

/// Leaves out the receipts that their holders have not signed (PUB-3).
pub(super) async fn receipts(sources: &impl Sources, receipts: &mut Vec<Receipt>) {
    receipts.retain(|receipt| receipt.is_signed(&sources.own().network.name));
    let keeps = |is_confirmed| reuse_for(is_confirmed, sources.round_ms());
    let mut checks = Vec::new();
    for Receipt { holder, address, key, .. } in receipts.iter() {
        checks.push(has_key(sources, holder, *address, *key, keeps));
    }
    let mut outcomes = join_all(checks).await.into_iter();
    receipts.retain(|_| outcomes.next().is_some_and(|outcome| outcome.is_ok()));
}

/// Leaves out the batches that their relays have not signed, and all for a node that is a leaf.
pub(super) async fn batches(sources: &impl Sources, batches: &mut Vec<Arc<Batch>>) {
    let is_follower = sources.own().profiles.iter().any(|name| name == Profile::Forward.as_str());
    batches.retain(|batch| is_follower && sources.is_batch_signed(batch));
    let mut checks = Vec::new();
    for batch in batches.iter() {
        checks.push(document::key(sources, &batch.relay, batch.key, Purpose::RecordInRequest));
    }
    let mut outcomes = join_all(checks).await.into_iter();
    batches.retain(|_| outcomes.next().is_some_and(|outcome| outcome.is_ok()));
}

/// Whether the node at an address has this key. `keeps` is told whether a copy says so.
async fn has_key(
    sources: &impl Sources,
    node: &NodeRef,
    address: IpAddr,
    key: PublicKey,
    keeps: impl Fn(bool) -> Millis,
) -> Result<(), Problem> {
    let (own, network) = (sources.own(), &sources.own().network);
    let judge = |reading: &Reading| {
        if !document::of_sender(reading, node, key, network)?.is_at(address) {
            return Err(Code::BadIdentity.because("its node document has another address"));
        }
        Ok(())
    };
    document::check_pin(sources, node)?;
    if node.url == own.url {
        return judge(&Reading::of(own, node, network));
    } else if sources.entry(&node.domain).is_some_and(|e| e.places(node, address) && e.key == key) {
        return Ok(());
    }
    let at = network.is_public().then_some(address);
    let keeps = |reading: &Reading| keeps(judge(reading).is_ok());
    judge(&sources.document(node, at, Purpose::RecordWanted, keeps).await?)
}
