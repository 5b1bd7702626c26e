//! Who a node is, and where that puts it on a ring (chapter "Identity").

use std::fmt;
use std::net::IpAddr;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::{json_objects, json_string, quoted, string_views};
use crate::{BaseUrl, Code, Id, Network, Problem, PublicKey, Ring, SPEC_VERSION};

/// A domain in its wire form: lower-case A-labels, no trailing dot, no port.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Domain(Arc<str>);

impl Domain {
    /// Converts a typed domain by non-transitional UTS 46.
    pub fn from_typed(text: &str) -> Result<Self, Problem> {
        let ascii = idna::domain_to_ascii(text.trim()).map_err(|_| {
            Code::Malformed.because(format!("{} is no valid domain name", quoted(text)))
        })?;
        ascii.strip_suffix('.').unwrap_or(&ascii).parse()
    }
}

impl FromStr for Domain {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let is_label = |label: &str| {
            (1..=63).contains(&label.len())
                && !label.starts_with('-')
                && !label.ends_with('-')
                && label.bytes().all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
        };
        let last = text.rsplit('.').next().unwrap_or_default();
        if text.len() <= 253
            && text.split('.').all(is_label)
            && last.starts_with(|c: char| c.is_ascii_lowercase())
        {
            return Ok(Self(text.into()));
        }
        Err(Code::Malformed.because(format!(
            "{} is no domain: write lower-case labels such as tags.example.org, \
             with no scheme, port or final dot",
            quoted(text)
        )))
    }
}

impl std::borrow::Borrow<str> for Domain {
    fn borrow(&self) -> &str {
        &self.0
    }
}

string_views!(Domain);
json_string!(Domain, "Lower-case A-labels, with no final dot", {
    "maxLength": 253,
    "pattern": "^([a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?\\.)*[a-z]([a-z0-9-]{0,61}[a-z0-9])?$"
});

/// The part of an address that is costly to change. Wherever hosts must be distinct, nets are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Net([u8; 8]);

impl Net {
    /// The net of an address, which must be IPv4 or in 2000::/3.
    pub fn of(address: IpAddr, prefix_bits: u8) -> Result<Self, Problem> {
        match address {
            IpAddr::V6(v6) if v6.to_ipv4_mapped().is_none() && v6.segments()[0] >> 13 != 1 => {
                Err(Code::BadAddress.because(format!("{address} is neither IPv4 nor in 2000::/3")))
            }
            _ => Ok(Self::masked(address, prefix_bits)),
        }
    }

    /// As [`Net::of`], for an address that has been checked.
    pub fn masked(address: IpAddr, prefix_bits: u8) -> Self {
        Self(
            match address.to_canonical() {
                IpAddr::V4(v4) => u64::from(v4.to_bits() & !0xff),
                IpAddr::V6(v6) => {
                    let host_bits = u64::MAX.checked_shr(prefix_bits.into()).unwrap_or(0);
                    (v6.to_bits() >> 64) as u64 & !host_bits
                }
            }
            .to_be_bytes(),
        )
    }

    /// The ID of the position with this net, `domain` and `index`.
    pub fn id(self, domain: &Domain, index: u8) -> Id {
        let by_net = Id::hash(&[&self.0, &[index]]).to_bytes();
        let by_domain = Id::hash(&[domain.as_str().as_bytes(), &[index]]).to_bytes();
        let mut id = [0; 32];
        id[..8].copy_from_slice(&by_net[..8]);
        id[8..24].copy_from_slice(&by_domain[..16]);
        id[24..].copy_from_slice(&by_net[8..16]);
        Id::from_bytes(id)
    }
}

/// How much of an address makes a net, and how much a zone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Grain {
    pub prefix_bits: u8,
    pub zone_bits: u8,
}

impl Grain {
    /// Each net is its own zone.
    pub fn of_nets(prefix_bits: u8) -> Self {
        Self { prefix_bits, zone_bits: prefix_bits }
    }

    pub fn net(self, address: IpAddr) -> Net {
        Net::masked(address, self.prefix_bits)
    }

    /// A zone is named by its first net.
    pub fn zone(self, address: IpAddr) -> Net {
        match address.to_canonical() {
            IpAddr::V4(v4) => {
                let rest = u32::MAX.checked_shr(self.zone_bits.saturating_sub(12).into());
                self.net(IpAddr::V4((v4.to_bits() & !rest.unwrap_or(0)).into()))
            }
            v6 => Net::masked(v6, self.zone_bits),
        }
    }
}

impl fmt::Display for Net {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

/// Names a node: the sender of a request, or the origin of a record.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(remote = "Self")]
#[schemars(rename = "NodeRef")]
pub struct NodeRef {
    pub domain: Domain,
    pub url: BaseUrl,
}

/// Where to send a request: a URL, and the address to dial if the node claims one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub url: BaseUrl,
    pub address: Option<IpAddr>,
}

impl From<BaseUrl> for Endpoint {
    fn from(url: BaseUrl) -> Self {
        Self { url, address: None }
    }
}

/// One position on a ring, and the node that fills it. Cheap to clone; ordered by ID.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Peer(Arc<PeerFields>);

/// One position on a ring, and the node that fills it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
#[serde(remote = "Self")]
#[schemars(rename = "PeerFields")]
pub struct PeerFields {
    pub id: Id,
    /// Which of the node's candidate IDs this is; below the network's `kappa`.
    pub index: u8,
    pub domain: Domain,
    pub address: IpAddr,
    pub url: BaseUrl,
}

impl Peer {
    /// The position that `node` has at `address` and `index`.
    pub fn derive(
        node: &NodeRef,
        address: IpAddr,
        index: u8,
        network: &Network,
    ) -> Result<Self, Problem> {
        let id = network.id(&node.domain, address, index)?;
        let NodeRef { domain, url } = node.clone();
        Ok(PeerFields { id, index, domain, address, url }.into())
    }

    /// Checks what a peer claims of a position (ID-2, ID-3, NET-1).
    pub fn validate(&self, network: &Network) -> Result<(), Problem> {
        network.check_node(&self.node())?;
        network.check_address(self.address)?;
        let derived = network.id(&self.domain, self.address, self.index)?;
        if derived != self.id {
            return Err(Code::BadIdentity.because(format!(
                "{} at {} with index {} has ID {derived}, not {}",
                self.domain, self.address, self.index, self.id
            )));
        }
        Ok(())
    }

    pub fn node(&self) -> NodeRef {
        NodeRef { domain: self.domain.clone(), url: self.url.clone() }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint { url: self.url.clone(), address: Some(self.address) }
    }
}

impl From<PeerFields> for Peer {
    fn from(fields: PeerFields) -> Self {
        Self(Arc::new(fields))
    }
}

impl Deref for Peer {
    type Target = PeerFields;

    fn deref(&self) -> &PeerFields {
        &self.0
    }
}

impl std::hash::Hash for Peer {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.domain, self.index)
    }
}

/// A part of the protocol that a node can implement and be tested on.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[schemars(rename = "Profile")]
pub enum Profile {
    Client,
    Ring,
    Relay,
    Storage,
    Balance,
    Roster,
    Forward,
    /// Only an adapter lists this. In a node document, the network's kind says as much.
    Public,
}

crate::text::json_names!(Profile);

impl Profile {
    pub const ALL: [Self; 8] = [
        Self::Client,
        Self::Ring,
        Self::Relay,
        Self::Storage,
        Self::Balance,
        Self::Roster,
        Self::Forward,
        Self::Public,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Client => "client",
            Self::Ring => "ring",
            Self::Relay => "relay",
            Self::Storage => "storage",
            Self::Balance => "balance",
            Self::Roster => "roster",
            Self::Forward => "forward",
            Self::Public => "public",
        }
    }
}

impl From<Ring> for Profile {
    fn from(ring: Ring) -> Self {
        match ring {
            Ring::Relay => Self::Relay,
            Ring::Storage => Self::Storage,
        }
    }
}

/// What a node says of itself at `GET {url}/v1/node`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeDocument {
    pub domain: Domain,
    pub url: BaseUrl,
    /// Absent on a node that holds no position.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The key that signs requests and new records.
    pub key: PublicKey,
    /// Keys that signed records which may still be live.
    #[serde(default)]
    pub former_keys: Vec<PublicKey>,
    pub network: Network,
    /// The versions of the specification that the node speaks.
    pub versions: Vec<String>,
    /// The profiles that the node runs. Unknown names are ignored.
    pub profiles: Vec<String>,
}

impl NodeDocument {
    /// The document of a node that has positions at `address` on `rings`, and runs these `optional`
    /// profiles (ID-4). It lists no former keys yet.
    pub fn new(
        node: NodeRef,
        key: PublicKey,
        network: Network,
        address: Option<IpAddr>,
        rings: &[Ring],
        optional: &[Profile],
    ) -> Self {
        let mut profiles = vec![Profile::Client];
        if !rings.is_empty() {
            profiles.push(Profile::Ring);
            profiles.extend(rings.iter().map(|&ring| Profile::from(ring)));
        }
        profiles.extend(optional);
        Self {
            domain: node.domain,
            url: node.url,
            address,
            key,
            former_keys: Vec::new(),
            network,
            versions: vec![SPEC_VERSION.to_owned()],
            profiles: profiles.into_iter().map(|profile| profile.as_str().to_owned()).collect(),
        }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint { url: self.url.clone(), address: self.address }
    }

    /// Whether the document has this address. Addresses are compared as numbers.
    pub fn is_at(&self, address: IpAddr) -> bool {
        self.address.map(|own| own.to_canonical()) == Some(address.to_canonical())
    }

    /// Whether this is the document of `node` on the network called `network`.
    pub fn describes(&self, node: &NodeRef, network: &str) -> bool {
        self.domain == node.domain && self.url == node.url && self.network.name == network
    }

    /// Whether records under `key` are this node's.
    pub fn lists(&self, key: &PublicKey) -> bool {
        self.key == *key || self.former_keys.contains(key)
    }
}

json_objects!(NodeRef, PeerFields);
