//! The form of the settings file, and its defaults.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use serde::Deserialize;
use tagring_spec::address::AddressRange;
use tagring_spec::{BaseUrl, Blocks, Domain, Millis, Network, NetworkKind, Parameters, Ring};
use toml::de::{DeTable, DeValue};

use super::typed::Typed;
use super::{Capacity, Dialling, Settings, Tls};

/// The line that sets `key`, such as `network.copies`, or else the line of its table.
pub(super) fn line_of(key: &str, text: &str) -> Option<usize> {
    let root = DeValue::Table(DeTable::parse(text).ok()?.into_inner());
    let found = key.split('.').scan(&root, |table, name| {
        let value = table.get(name)?;
        *table = value.get_ref();
        Some(value.span().start)
    });
    Some(1 + text.bytes().take(found.last()?).filter(|&byte| byte == b'\n').count())
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct File {
    domain: Typed<Domain>,
    address: Option<Typed<IpAddr>>,
    url: Option<Typed<BaseUrl>>,
    listen: Typed<SocketAddr>,
    local_listen: Typed<SocketAddr>,
    rings: Option<Vec<Typed<Ring>>>,
    #[serde(default)]
    seeds: Vec<Typed<BaseUrl>>,
    roster: Option<bool>,
    forward: Option<bool>,
    tls: Option<TlsTable>,
    #[serde(default)]
    outbound: OutboundTable,
    network: NetworkTable,
    #[serde(default)]
    parameters: ParametersTable,
    #[serde(default, deserialize_with = "super::capacity::read")]
    capacity: Capacity,
    #[serde(default, deserialize_with = "super::blocks::read")]
    blocks: Blocks,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct TlsTable {
    certificate: Typed<PathBuf>,
    key: Typed<PathBuf>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct OutboundTable {
    allow: Vec<Typed<AddressRange>>,
    authorities: Option<Typed<PathBuf>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NetworkTable {
    name: Typed<String>,
    kind: Option<Typed<NetworkKind>>,
    prefix_bits: Option<u8>,
    zone_bits: Option<u8>,
    kappa: Option<u8>,
    copies: Option<u8>,
    #[serde(default)]
    delegations: BTreeMap<Typed<Domain>, Vec<Typed<Domain>>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct ParametersTable {
    round_ms: Option<Millis>,
    timeout_ms: Option<Millis>,
    successors: Option<u8>,
    routes: Option<u8>,
}

impl From<File> for Settings {
    fn from(file: File) -> Self {
        let (network, usual) = (Network::local(&file.network.name.0), Parameters::default());
        let delegations = file.network.delegations.into_iter().map(|(host, to)| (host.0, set(to)));
        Self {
            domain: file.domain.0,
            address: file.address.map(|address| address.0),
            url: file.url.map(|url| url.0),
            listen: file.listen.0,
            local_listen: file.local_listen.0,
            rings: file.rings.map_or(Ring::ALL.to_vec(), set),
            seeds: set(file.seeds),
            roster: file.roster.unwrap_or(true),
            forward: file.forward.unwrap_or(true),
            tls: file.tls.map(|tls| Tls { certificate: tls.certificate.0, key: tls.key.0 }),
            outbound: Dialling {
                allow: set(file.outbound.allow),
                authorities: file.outbound.authorities.map(|path| path.0),
            },
            network: Network {
                kind: file.network.kind.map_or(NetworkKind::Public, |kind| kind.0),
                prefix_bits: file.network.prefix_bits.unwrap_or(network.prefix_bits),
                zone_bits: file.network.zone_bits,
                kappa: file.network.kappa.unwrap_or(network.kappa),
                copies: file.network.copies.unwrap_or(network.copies),
                delegations: delegations.collect(),
                name: network.name,
            },
            parameters: Parameters {
                round_ms: file.parameters.round_ms.unwrap_or(usual.round_ms),
                timeout_ms: file.parameters.timeout_ms.unwrap_or(usual.timeout_ms),
                successors: file.parameters.successors.unwrap_or(usual.successors),
                routes: file.parameters.routes.unwrap_or(usual.routes),
            },
            capacity: Some(file.capacity),
            blocks: file.blocks,
        }
    }
}

/// The values in their order, each once.
fn set<T: PartialEq>(typed: Vec<Typed<T>>) -> Vec<T> {
    let mut values = Vec::new();
    for Typed(value) in typed {
        if !values.contains(&value) {
            values.push(value);
        }
    }
    values
}
