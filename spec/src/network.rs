//! What all nodes of a network share, and what each may choose (chapter "Limits and parameters").

use std::collections::BTreeMap;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{or_empty, quoted};
use crate::{BaseUrl, Code, Domain, Endpoint, Grain, Id, Millis, Net, NodeRef, PostUri, Problem};

/// How nodes reach and trust one another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[schemars(rename = "NetworkKind")]
pub enum NetworkKind {
    /// HTTPS on each node's own domain.
    Public,
    /// Plain HTTP on loopback; addresses are labels.
    Local,
}

crate::text::json_names!(NetworkKind);

/// The constants of a network.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Network {
    /// Signed into every request and record.
    #[schemars(regex(pattern = "^[a-z0-9.-]{1,64}$"))]
    pub name: String,
    pub kind: NetworkKind,
    /// 48 or 64: how much of an IPv6 address makes a net.
    pub prefix_bits: u8,
    /// How much of an IPv6 address makes a zone. By default 28, and on a local network `prefix_bits`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 20, max = 64))]
    pub zone_bits: Option<u8>,
    /// How many candidate IDs a node has.
    #[schemars(range(min = 1, max = 16))]
    pub kappa: u8,
    /// How many hosts hold each record.
    #[schemars(range(min = 1, max = 4))]
    pub copies: u8,
    /// On a local network: for the host of a post URI, the nodes that may speak for it.
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "Option<BTreeMap<Domain, Vec<Domain>>>")]
    pub delegations: BTreeMap<Domain, Vec<Domain>>,
}

impl Network {
    /// A local network with the default constants.
    pub fn local(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind: NetworkKind::Local,
            prefix_bits: 48,
            zone_bits: None,
            kappa: 16,
            copies: 4,
            delegations: BTreeMap::new(),
        }
    }

    pub fn is_public(&self) -> bool {
        self.kind == NetworkKind::Public
    }

    /// Checks that each constant is in its range.
    pub fn validate(&self) -> Result<(), Problem> {
        let in_name = |b: u8| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-');
        let fault = if !(1..=64).contains(&self.name.len()) || !self.name.bytes().all(in_name) {
            format!("the network name {} is not 1 to 64 of a-z, 0-9, . and -", quoted(&self.name))
        } else if !matches!(self.prefix_bits, 48 | 64) {
            format!("prefix_bits is {}; it must be 48 or 64", self.prefix_bits)
        } else if !(20..=self.prefix_bits).contains(&self.grain().zone_bits) {
            format!(
                "zone_bits is {}; it must be 20 to {}",
                self.grain().zone_bits,
                self.prefix_bits
            )
        } else if !(1..=16).contains(&self.kappa) {
            format!("kappa is {}; it must be 1 to 16", self.kappa)
        } else if !(1..=4).contains(&self.copies) {
            format!("copies is {}; it must be 1 to 4", self.copies)
        } else {
            return Ok(());
        };
        Err(Code::Malformed.because(fault))
    }

    /// The ID of a position (ID-1).
    pub fn id(&self, domain: &Domain, address: IpAddr, index: u8) -> Result<Id, Problem> {
        let net = Net::of(address, self.prefix_bits)?;
        if index >= self.kappa {
            return Err(Code::BadIdentity
                .because(format!("index {index} is not below kappa, which is {}", self.kappa)));
        }
        Ok(net.id(domain, index))
    }

    /// The net of an address that has been checked.
    pub fn net(&self, address: IpAddr) -> Net {
        Net::masked(address, self.prefix_bits)
    }

    pub fn grain(&self) -> Grain {
        let usual = if self.is_public() { 28 } else { self.prefix_bits };
        Grain { prefix_bits: self.prefix_bits, zone_bits: self.zone_bits.unwrap_or(usual) }
    }

    /// Checks that a node's URL is one that this kind of network dials (NET-1).
    pub fn check_node(&self, node: &NodeRef) -> Result<(), Problem> {
        self.check_url(&node.url)?;
        if self.kind == NetworkKind::Public && node.url.host() != node.domain.as_str() {
            return Err(Code::BadIdentity
                .because(format!("{} is not on the node's domain, {}", node.url, node.domain)));
        }
        Ok(())
    }

    /// As [`Network::check_node`], for a seed, whose domain is not known.
    pub fn check_url(&self, url: &BaseUrl) -> Result<(), Problem> {
        let rule = match self.kind {
            NetworkKind::Local
                if url.is_https() || !url.ip().is_some_and(|ip| ip.is_loopback()) =>
            {
                "a local network dials only http:// on a loopback address such as 127.0.0.1"
            }
            NetworkKind::Public if !url.is_https() || url.ip().is_some() => {
                "a public network dials only https:// on a domain"
            }
            NetworkKind::Public if !url.path().is_empty() => {
                "on a public network a URL has no path"
            }
            _ => return Ok(()),
        };
        Err(Code::BadIdentity.because(format!("{url} is refused: {rule}")))
    }

    /// The address at which to dial `to`, or `None` for the host in its URL (NET-1, PUBLIC-2). On a
    /// local network an address is only a label.
    pub fn address_to_dial(&self, to: &Endpoint) -> Result<Option<IpAddr>, Problem> {
        self.check_url(&to.url)?;
        Ok(to.address.filter(|_| self.is_public()))
    }

    /// Checks that a position may claim this address (NET-1).
    pub fn check_address(&self, address: IpAddr) -> Result<(), Problem> {
        let admitted = match (self.kind, address) {
            (NetworkKind::Local, IpAddr::V6(v6)) => v6.segments()[..2] == [0x2001, 0xdb8],
            (NetworkKind::Local, IpAddr::V4(_)) => false,
            (NetworkKind::Public, _) => Net::of(address, self.prefix_bits).is_ok(),
        };
        if admitted {
            return Ok(());
        }
        Err(Code::BadIdentity.because(match self.kind {
            NetworkKind::Local => format!("{address} is not in 2001:db8::/32, as a local one is"),
            NetworkKind::Public => format!("{address} belongs to no net"),
        }))
    }

    /// Checks that the node with this domain may publish `uri` (REC-4).
    pub fn check_origin(&self, origin: &Domain, uri: &PostUri) -> Result<(), Problem> {
        let host = uri.host();
        let delegated =
            |(from, to): (&Domain, &Vec<Domain>)| from.as_str() == host && to.contains(origin);
        if host == origin.as_str() || self.delegations.iter().any(delegated) {
            return Ok(());
        }
        Err(Code::WrongOrigin.because(format!(
            "{origin} may publish only URIs on its own domain, or on one that delegates to it; \
             {host} does not"
        )))
    }
}

/// What each node chooses for itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Parameters {
    /// The length of a round.
    pub round_ms: Millis,
    /// How long to wait for a peer's answer.
    pub timeout_ms: Millis,
    /// `r`: how many other hosts a successor list reaches.
    #[schemars(range(min = 4, max = 31))]
    pub successors: u8,
    /// How many routes a lookup takes.
    #[schemars(range(min = 1, max = 4))]
    pub routes: u8,
}

impl Default for Parameters {
    fn default() -> Self {
        Self { round_ms: 300_000, timeout_ms: 5_000, successors: 8, routes: 3 }
    }
}

impl Parameters {
    /// How long to wait for a document: half a timeout, so that whoever waits for this node still
    /// gets an answer.
    pub fn document_timeout_ms(&self) -> Millis {
        self.timeout_ms / 2
    }

    /// Checks that each parameter is in its range.
    pub fn validate(&self) -> Result<(), Problem> {
        let ranges = [
            ("round_ms", self.round_ms, 10..=3_600_000),
            ("timeout_ms", self.timeout_ms, 10..=60_000),
            ("successors", self.successors.into(), 4..=31),
            ("routes", self.routes.into(), 1..=4),
        ];
        match ranges.into_iter().find(|(_, value, range)| !range.contains(value)) {
            Some((name, value, range)) => Err(Code::Malformed.because(format!(
                "{name} is {value}; it must be {} to {}",
                range.start(),
                range.end()
            ))),
            None => Ok(()),
        }
    }
}
