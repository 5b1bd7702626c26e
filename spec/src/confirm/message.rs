//! The checks of a whole message, in their order.

use super::{Purpose, Sources, Trust, Vetted, members, peers, records};
use crate::message::{Operation, Reply, Request, RosterRequest};
use crate::signature::{Headers, SignatureParameters};
use crate::{Code, Endpoint, Millis, NodeRef, Problem, PublicKey};

/// Checks a request as it comes off the wire: its signature, its form, and then as [`request`].
/// `accept` refuses a replay, as [`ReplayGuard`](crate::signature::ReplayGuard) does.
pub async fn receive(
    sources: &impl Sources,
    operation: Operation,
    headers: &Headers,
    body: &[u8],
    now: Millis,
    accept: impl FnOnce(&SignatureParameters) -> Result<(), Problem>,
) -> Result<(NodeRef, Vetted<Request>), Problem> {
    let own = sources.own();
    let signed =
        headers.verify(&own.url.operation(operation.name()), body, &own.network.name, now)?;
    let (from, message) = operation.parse_request(body)?;
    message.validate(&from, &own.network)?;
    let vetted = request(sources, &from, signed.key, message, || accept(&signed)).await?;
    Ok((from, vetted))
}

/// Checks a valid request that `key` has signed.
pub async fn request(
    sources: &impl Sources,
    from: &NodeRef,
    key: PublicKey,
    mut message: Request,
    accept: impl FnOnce() -> Result<(), Problem>,
) -> Result<Vetted<Request>, Problem> {
    let address = peers::sender(sources, from, key).await?;
    // Only now, so that a stranger cannot fill the memory of nonces (SIG-5).
    accept()?;
    // Only now, so that no stranger and no replay has this node dial an address or ask an origin.
    if let Request::Notify(notify) = &message {
        peers::notifier(sources, &notify.peer, address).await?;
    }
    if let Request::Deliver(deliver) = &mut message {
        members::batches(sources, &mut deliver.batches).await;
    }
    let trust = trust(sources, &message, Purpose::RecordInRequest).await?;
    Ok(Vetted { message, trust })
}

/// Checks a request that the node sends to its own URL. It needs no signature, but its records are
/// others', and the address may be a liar's.
pub async fn own_request(
    sources: &impl Sources,
    to: &Endpoint,
    message: Request,
) -> Result<Vetted<Request>, Problem> {
    let (own, network) = (sources.own(), &sources.own().network);
    // A new address in the same net keeps the IDs. On a local network the old one still answers, so
    // peers go on listing it.
    let is_relabelled = !network.is_public()
        && to.url == own.url
        && to.address.map(|at| network.net(at)) == own.address.map(|at| network.net(at));
    if !is_relabelled && !peers::is_receiver(&own.endpoint(), to) {
        return Err(Code::BadIdentity.because("this node is not at that address"));
    }
    let trust = trust(sources, &message, Purpose::RecordWanted).await?;
    Ok(Vetted { message, trust })
}

async fn trust(
    sources: &impl Sources,
    request: &Request,
    purpose: Purpose,
) -> Result<Vec<Trust>, Problem> {
    match request {
        Request::Roster(RosterRequest { entry: Some(entry), .. }) => {
            Ok(vec![members::entry(sources, entry).await])
        }
        _ => records(sources, request.records(), purpose).await,
    }
}

/// Checks a valid reply to `operation`. After an error, the request has failed.
pub async fn reply(
    sources: &impl Sources,
    operation: Operation,
    mut message: Reply,
) -> Result<Vetted<Reply>, Problem> {
    // Only this list is adopted. Any other peer is asked before it enters a table.
    if let (Operation::Notify, Reply::Neighbourhood(view)) = (operation, &mut message) {
        peers::successors(sources, &mut view.successors).await;
    }
    // A relay only passes receipts on.
    if let (Operation::Publish, Reply::Results(results)) = (operation, &mut message) {
        members::receipts(sources, &mut results.receipts).await;
    }
    let trust = records(sources, message.records(), Purpose::RecordWanted).await?;
    Ok(Vetted { message, trust })
}
