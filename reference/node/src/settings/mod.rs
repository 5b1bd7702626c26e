//! `tagring.toml`: what an operator sets, read as people type it.

mod blocks;
mod capacity;
mod file;
mod typed;

use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::Serialize;
use tagring_machine::Config;
use tagring_outbound::{Outbound, Policy};
use tagring_spec::address::{AddressRange, is_global, may_dial};
use tagring_spec::{
    BaseUrl, Blocks, Domain, Network, NetworkKind, NodeRef, Parameters, Peer, Problem, Ring,
    SecretKey,
};
pub use typed::FromTyped;

pub use self::capacity::{Capacity, parse_bytes};
use crate::Error;

const MAX_SEEDS: usize = 16;

/// Everything about a node but its secrets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Settings {
    pub domain: Domain,
    /// Needed unless `rings` is empty.
    pub address: Option<IpAddr>,
    /// The base URL to advertise, if it is not the usual one.
    pub url: Option<BaseUrl>,
    pub listen: SocketAddr,
    pub local_listen: SocketAddr,
    /// The rings to join; none for a client.
    pub rings: Vec<Ring>,
    pub seeds: Vec<BaseUrl>,
    /// Whether to run the `roster` profile.
    pub roster: bool,
    /// Whether to run the `forward` profile.
    pub forward: bool,
    /// Absent behind a reverse proxy, and on a local network.
    pub tls: Option<Tls>,
    pub outbound: Dialling,
    pub network: Network,
    pub parameters: Parameters,
    /// Absent only for an adapter's node that is not to balance.
    pub capacity: Option<Capacity>,
    pub blocks: Blocks,
}

/// PEM files. Here as in [`Dialling`], a relative path starts at the node's folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// What a node on a public network dials and trusts, beyond global addresses and the system's
/// certificate authorities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Dialling {
    pub allow: Vec<AddressRange>,
    pub authorities: Option<PathBuf>,
}

impl Settings {
    /// Reads the text of a settings file. An error names its line.
    pub fn parse(text: &str) -> Result<Self, String> {
        let settings = Self::from(toml::from_str::<file::File>(text).map_err(|e| e.to_string())?);
        let Err(error) = settings.validate() else { return Ok(settings) };
        let line = match &error {
            Error::Settings { key, .. } => file::line_of(key, text),
            _ => None,
        };
        Err(line.map_or(error.to_string(), |line| format!("line {line}: {error}")))
    }

    pub fn to_toml(&self) -> String {
        toml::to_string(self).expect("settings are tables, text and small numbers")
    }

    /// Checks that a node can start from these settings.
    pub fn validate(&self) -> Result<(), Error> {
        self.config(self.listen, SecretKey::from_seed([0; 32])).map(drop)
    }

    /// The node's name, if its listener for peers is bound to `bound`.
    pub fn node(&self, bound: SocketAddr) -> Result<NodeRef, Error> {
        let url = match (&self.url, self.network.kind) {
            (Some(url), _) => url.clone(),
            (None, NetworkKind::Local) => http_url(bound)?,
            (None, NetworkKind::Public) => {
                // A proxy's port is not the listener's.
                let port = self.tls.as_ref().map(|_| bound.port()).filter(|&port| port != 443);
                let port = port.map(|port| format!(":{port}")).unwrap_or_default();
                format!("https://{}{port}", self.domain).parse().map_err(about("listen"))?
            }
        };
        Ok(NodeRef { domain: self.domain.clone(), url })
    }

    /// The client that the node in `dir` sends every request through.
    pub fn outbound(&self, dir: &Path) -> Result<Outbound, Error> {
        if self.network.kind == NetworkKind::Local {
            return Ok(Outbound::local());
        }
        let authorities = self.outbound.authorities.as_ref().map(|path| dir.join(path));
        Outbound::new(Policy {
            allowed: self.outbound.allow.clone(),
            plain_http: false,
            authorities,
        })
        .map_err(|error| fault("outbound.authorities", error))
    }

    /// The machine's configuration, for a node whose listener for peers is bound to `bound`.
    pub(crate) fn config(&self, bound: SocketAddr, secret: SecretKey) -> Result<Config, Error> {
        self.network.validate().map_err(in_table("network"))?;
        self.parameters.validate().map_err(in_table("parameters"))?;
        self.check_listeners()?;
        if self.seeds.len() > MAX_SEEDS {
            let count = self.seeds.len();
            return Err(fault("seeds", format!("there are {count}; the limit is {MAX_SEEDS}")));
        }
        if self.rings.is_empty() && self.seeds.is_empty() {
            return Err(fault(
                "rings",
                "a node that joins no ring needs seeds to reach the network",
            ));
        }
        self.seeds
            .iter()
            .try_for_each(|seed| self.network.check_url(seed))
            .map_err(about("seeds"))?;
        let node = self.node(bound)?;
        self.network.check_node(&node).map_err(about("url"))?;
        let position = |&ring| Ok((ring, self.first_position(&node)?));
        Ok(Config {
            positions: self.rings.iter().map(position).collect::<Result<_, Error>>()?,
            node,
            secret,
            network: self.network.clone(),
            parameters: self.parameters,
            seeds: self.seeds.clone(),
            balance: self.capacity.map(Into::into),
            roster: self.roster,
            forward: self.forward.then(Default::default),
            blocks: self.blocks.clone(),
        })
    }

    fn check_listeners(&self) -> Result<(), Error> {
        let (local, listen) = (self.network.kind == NetworkKind::Local, self.listen.ip());
        let (key, why) = if !self.local_listen.ip().is_loopback() {
            ("local_listen", "it must be a loopback address, such as 127.0.0.1")
        } else if self.listen == self.local_listen && self.listen.port() != 0 {
            ("local_listen", "it must differ from listen")
        } else if local && !listen.is_loopback() {
            ("listen", "on a local network it must be a loopback address, such as 127.0.0.1")
        } else if local && self.tls.is_some() {
            ("tls", "a local network has no TLS")
        } else if local && self.outbound != Dialling::default() {
            ("outbound", "a local network dials loopback only")
        } else if self.tls.is_none() && (listen.is_unspecified() || is_global(listen)) {
            // Anyone who could reach it could also name any address in X-Forwarded-For.
            let why = "without a certificate it is for a reverse proxy, \
                       and must be a loopback or private address";
            ("listen", why)
        } else {
            return Ok(());
        };
        Err(fault(key, why))
    }

    fn first_position(&self, node: &NodeRef) -> Result<Peer, Error> {
        let needed = || fault("rings", "a node that joins a ring needs an address");
        let address = self.address.ok_or_else(needed)?.to_canonical();
        if self.network.kind == NetworkKind::Public && !may_dial(address, &self.outbound.allow) {
            let why = "is not a global address, so peers will not dial it. Give the one that the \
                       internet sees; or, for a test, make the network local or allow the range";
            return Err(fault("address", format!("{address} {why}")));
        }
        self.network.check_address(address).map_err(about("address"))?;
        Peer::derive(node, address, 0, &self.network).map_err(about("address"))
    }
}

/// The URL of a listener.
pub fn http_url(address: SocketAddr) -> Result<BaseUrl, Error> {
    format!("http://{address}").parse().map_err(|_| {
        fault("listen", format!("{address} gives no URL: name a port from 1 to 65535"))
    })
}

fn fault(key: &str, fault: impl ToString) -> Error {
    Error::Settings { key: key.to_owned(), fault: fault.to_string() }
}

fn about(key: &str) -> impl Fn(Problem) -> Error {
    move |problem| fault(key, problem.detail)
}

/// For the spec's checks of constants and parameters, which say "{name} is {value}".
fn in_table(table: &str) -> impl Fn(Problem) -> Error {
    move |Problem { detail, .. }| {
        let name = detail.split_once(" is ").map(|(name, _)| name).filter(|n| !n.contains(' '));
        fault(&format!("{table}.{}", name.unwrap_or("name")), &detail)
    }
}
