//! Confirming a key by a node document (chapter "Identity").

use std::net::IpAddr;
use std::sync::Arc;

use super::{Failure, Fault, Purpose, Sources};
use crate::limits::{DOCUMENT_REUSE, MAX_FORMER_KEYS};
use crate::message::parse_object;
use crate::{Code, Millis, Network, NodeDocument, NodeRef, Problem, PublicKey};

/// What came of asking for one node's document. This is what a driver keeps.
#[derive(Clone, Debug)]
pub enum Reading {
    Document(Arc<NodeDocument>),
    /// The document has another domain, URL or network name.
    OfAnother,
    /// The request failed. `is_down` if the node may be one that has gone.
    Failed {
        detail: String,
        is_down: bool,
    },
}

impl Reading {
    /// From a document that is at hand.
    pub fn of(document: &Arc<NodeDocument>, node: &NodeRef, network: &Network) -> Self {
        if document.describes(node, &network.name) {
            Self::Document(document.clone())
        } else {
            Self::OfAnother
        }
    }

    /// From the end of a request, to the address `at` if one was claimed. A lack of room is no
    /// reading, or a flood could make a live origin look gone (PUBLIC-6).
    pub fn of_answer(
        answer: Result<Vec<u8>, Failure>,
        node: &NodeRef,
        at: Option<IpAddr>,
        network: &Network,
    ) -> Result<Self, Problem> {
        let (cause, is_down) = match answer.map(|body| parse_object::<NodeDocument>(&body)) {
            Ok(Ok(document)) => return Ok(Self::of(&Arc::new(trimmed(document)), node, network)),
            Ok(Err(problem)) => (problem.detail, false),
            Err(Failure { fault: Fault::NoRoom, cause }) => return Err(Code::Busy.because(cause)),
            Err(Failure { fault, cause }) => (cause, fault.is_down() || fault == Fault::Guarded),
        };
        let url = node.url.operation("node");
        let detail = if at.is_none() && network.is_public() {
            // The cause would show what this node's DNS says of a name that the sender chose.
            format!("cannot read {url}")
        } else {
            // The host that was read has a part in the cause, and could make it long.
            format!("cannot read {url}: {cause:.300}")
        };
        Ok(Self::Failed { detail, is_down })
    }

    pub(super) fn document(&self, node: &NodeRef) -> Result<&Arc<NodeDocument>, Problem> {
        match self {
            Self::Document(document) => Ok(document),
            Self::OfAnother => Err(Code::BadIdentity.because(format!(
                "the node at {} is not {} of this network",
                node.url, node.domain
            ))),
            Self::Failed { detail, .. } => Err(Code::Unconfirmed.because(detail)),
        }
    }
}

/// Leaves out what no check reads, since a document's author could make it long.
fn trimmed(document: NodeDocument) -> NodeDocument {
    NodeDocument {
        former_keys: document.former_keys.iter().take(MAX_FORMER_KEYS).copied().collect(),
        network: Network { delegations: Default::default(), ..document.network },
        versions: Vec::new(),
        profiles: Vec::new(),
        ..document
    }
}

/// For how long a copy may be used to reach this outcome again (ID-5, PUBLIC-3, PUBLIC-5).
pub fn reuse_for(is_confirmed: bool, round_ms: Millis) -> Millis {
    if is_confirmed { DOCUMENT_REUSE } else { round_ms }
}

/// Confirms a key, and returns the node's address, if it has one.
pub(super) async fn key(
    sources: &impl Sources,
    node: &NodeRef,
    key: PublicKey,
    purpose: Purpose,
) -> Result<Option<IpAddr>, Problem> {
    let (own, network) = (sources.own(), &sources.own().network);
    let judge = |reading: &Reading| match purpose {
        Purpose::Peer => Ok(of_sender(reading, node, key, network)?.address),
        _ => Ok::<_, Problem>(of_origin(reading, node, key, network)?.address),
    };
    check_pin(sources, node)?;
    if node.url == own.url {
        return judge(&Reading::of(own, node, network));
    }
    let entry = sources.entry(&node.domain).filter(|entry| entry.url == node.url);
    if let Some(entry) = entry.as_ref().filter(|entry| entry.key == key) {
        return Ok(Some(entry.address));
    }
    let keeps = |reading: &Reading| match (judge(reading).map_err(|p| p.code), reading) {
        // A node that sends requests is up, and may just have had its constants mended.
        (_, Reading::Failed { .. }) | (Err(Code::BadIdentity), Reading::Document(_))
            if purpose == Purpose::Peer =>
        {
            0
        }
        // The entry shows that the key has changed since the copy was made.
        (_, Reading::Document(copy)) if entry.as_ref().is_some_and(|e| e.key != copy.key) => {
            sources.round_ms()
        }
        (outcome, _) => reuse_for(outcome.is_ok(), sources.round_ms()),
    };
    let reading = sources.document(node, None, purpose, keeps).await?;
    if matches!(reading, Reading::Document(_)) && !network.is_public() {
        sources.pin(node);
        // Another URL may have been confirmed while this one was read.
        check_pin(sources, node)?;
    }
    judge(&reading)
}

/// A request counts only under the sender's current key (SIG-6).
pub(super) fn of_sender(
    reading: &Reading,
    node: &NodeRef,
    key: PublicKey,
    network: &Network,
) -> Result<Arc<NodeDocument>, Problem> {
    let document = reading.document(node)?;
    if document.key != key {
        return Err(unknown_key(node, key));
    }
    // With another `copies`, its acknowledgements and ours would promise different things.
    let constants = [network, &document.network].map(|n| [n.copies, n.kappa, n.prefix_bits]);
    if constants[0] != constants[1] {
        let [ours, theirs] =
            constants.map(|[c, k, p]| format!("copies {c}, kappa {k} and prefix_bits {p}"));
        let fault = format!("this network has {ours}; {} has {theirs}", node.domain);
        return Err(Code::BadIdentity.because(fault));
    }
    Ok(document.clone())
}

/// A record outlives a change of key, so former keys count too (REC-7).
fn of_origin(
    reading: &Reading,
    node: &NodeRef,
    key: PublicKey,
    network: &Network,
) -> Result<Arc<NodeDocument>, Problem> {
    // A forger chooses the URL, and could name a closed port of a live domain (PUBLIC-6).
    if let Reading::Failed { detail, is_down } = reading
        && network.is_public()
        && (!is_down || node.url.has_port())
    {
        return Err(Code::BadIdentity.because(detail));
    }
    let document = reading.document(node)?;
    if !document.lists(&key) {
        return Err(unknown_key(node, key));
    }
    Ok(document.clone())
}

fn unknown_key(node: &NodeRef, key: PublicKey) -> Problem {
    Code::UnknownKey.because(format!("{} does not list the key {key}", node.domain))
}

/// On a local network nothing else ties a domain to a URL (NET-2). On a public one TLS does.
pub(super) fn check_pin(sources: &impl Sources, node: &NodeRef) -> Result<(), Problem> {
    let own = sources.own();
    let pinned = if own.network.is_public() {
        None
    } else if node.domain == own.domain {
        Some(own.url.clone())
    } else {
        sources.pinned(&node.domain)
    };
    match pinned {
        Some(url) if url != node.url => Err(Code::BadIdentity.because(format!(
            "{} is pinned to {url} for as long as this node runs; use that URL, or another domain",
            node.domain
        ))),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::NetworkKind;

    #[test]
    fn a_refusal_tells_nothing_of_what_dns_said_and_no_room_is_not_silence() {
        let network = Network { kind: NetworkKind::Public, ..Network::local("test") };
        let (domain, url) = ("inner.example".parse().unwrap(), "https://inner.example".parse());
        let node = NodeRef { domain, url: url.unwrap() };
        let read = |fault| {
            let failure = Failure { fault, cause: "it is at 10.1.2.3".to_owned() };
            Reading::of_answer(Err(failure), &node, None, &network)
        };
        for fault in [Fault::Guarded, Fault::NoAnswer] {
            let reading = read(fault).unwrap();
            let told = reading.document(&node).unwrap_err();
            assert_eq!(told.detail, "cannot read https://inner.example/v1/node");
            assert!(matches!(reading, Reading::Failed { is_down: true, .. }));
        }
        assert_eq!(read(Fault::NoRoom).unwrap_err().code, Code::Busy);
    }
}
