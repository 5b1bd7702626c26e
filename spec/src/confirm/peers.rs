//! Whether senders and peers are who and where they say.

use std::net::IpAddr;

use futures_util::future::join_all;

use super::{Purpose, Reading, Sources, document, reuse_for};
use crate::limits::MAX_HEARSAY;
use crate::{Code, Endpoint, Millis, NodeRef, Peer, Problem, PublicKey};

/// Confirms the key that signed a request (SIG-6), and returns the sender's address, if it has one.
pub async fn sender(
    sources: &impl Sources,
    from: &NodeRef,
    key: PublicKey,
) -> Result<Option<IpAddr>, Problem> {
    document::key(sources, from, key, Purpose::Peer).await
}

/// Checks the address of the peer in a `notify`, whose sender is known at this one (ID-3, PUBLIC-3).
pub(super) async fn notifier(
    sources: &impl Sources,
    peer: &Peer,
    sender: Option<IpAddr>,
) -> Result<(), Problem> {
    let is_there = sender.map(|at| at.to_canonical()) == Some(peer.address.to_canonical());
    if is_there && !sources.own().network.is_public() {
        return Ok(());
    }
    // It is up, and may just have moved, so no copy that speaks against it counts (ID-5).
    match at_address(sources, &peer.node(), peer.address, 0).await {
        Err(problem) if problem.code != Code::Busy => Err(Code::BadIdentity
            .because(format!("{} is not at {}: {}", peer.domain, peer.address, problem.detail))),
        outcome => outcome,
    }
}

/// Leaves out of a successor list those who do not answer at the addresses that they claim
/// (PUBLIC-3). On a local network an address is only a label, and the list stays whole.
pub async fn successors(sources: &impl Sources, list: &mut Vec<Peer>) {
    if !sources.own().network.is_public() {
        return;
    }
    let mut claims = Vec::new();
    for claim in list.iter().map(|peer| (peer.node(), peer.address)) {
        if claims.len() < MAX_HEARSAY && !claims.contains(&claim) {
            claims.push(claim);
        }
    }
    let mut checks = Vec::new();
    for (node, address) in &claims {
        checks.push(at_address(sources, node, *address, sources.round_ms()));
    }
    let outcomes = join_all(checks).await;
    list.retain(|peer| {
        let place = claims.iter().position(|claim| *claim == (peer.node(), peer.address));
        place.is_some_and(|place| outcomes[place].is_ok())
    });
}

/// Whether the document at an address is that node's, and has that address.
async fn at_address(
    sources: &impl Sources,
    node: &NodeRef,
    address: IpAddr,
    failure_keeps: Millis,
) -> Result<(), Problem> {
    let judge = |reading: &Reading| {
        if !reading.document(node)?.is_at(address) {
            return Err(Code::BadIdentity.because("its node document has another address"));
        }
        Ok(())
    };
    let own = sources.own();
    if node.url == own.url {
        return judge(&Reading::of(own, node, &own.network));
    } else if sources.entry(&node.domain).is_some_and(|entry| entry.places(node, address)) {
        return Ok(());
    }
    let keeps = |reading: &Reading| reuse_for(judge(reading).is_ok(), failure_keeps);
    // On a local network an address is only a label, and the URL is dialled.
    let at = own.network.is_public().then_some(address);
    judge(&sources.document(node, at, Purpose::Peer, keeps).await?)
}

/// Whether a node is itself the receiver of its request to `to`.
///
/// It is not if `to` has its URL and another address. Otherwise a liar could list the node in other
/// nets, and have it count as several holders.
pub fn is_receiver(own: &Endpoint, to: &Endpoint) -> bool {
    let canonical = |endpoint: &Endpoint| endpoint.address.map(|address| address.to_canonical());
    to.url == own.url && (to.address.is_none() || canonical(to) == canonical(own))
}
