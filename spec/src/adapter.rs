//! The JSON lines between the conformance runner and an adapter (chapter "Adapter").

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::address::AddressRange;
use crate::text::or_empty;
use crate::{BaseUrl, Blocks, Domain, Millis, Network, Parameters, PublicKey, Ring, SecretKey};

/// The version of the adapter contract.
pub const CONTRACT_VERSION: u32 = 1;
/// The longest line, in bytes, in either direction.
pub const MAX_LINE: usize = 4 << 20;
/// The error of an operation or function that an adapter does not have.
pub const UNSUPPORTED: &str = "unsupported";
/// The error of an operation that went wrong.
pub const FAILED: &str = "failed";

/// One line from the runner.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Command {
    /// Repeated in the response.
    pub id: u64,
    #[serde(flatten)]
    pub op: Op,
}

/// What the runner asks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Op {
    /// Answered with a `Hello`.
    Hello,
    /// Runs a pure function; answered with its value or its error code.
    Eval { function: String, input: Value },
    /// Starts a node; answered with a `Started`.
    Start(Box<Start>),
    /// Sets the clock, runs one round if `round` is true, and waits for the node to be idle;
    /// answered with a `Ticked`.
    Tick { now: Millis, round: bool },
    /// Makes the node leave; answered with `{}` once it has stopped.
    Stop,
}

/// One line from the adapter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Response {
    Error {
        id: u64,
        /// An error code of the protocol, `unsupported` or `failed`.
        error: String,
        #[serde(default)]
        detail: String,
    },
    Ok {
        id: u64,
        #[serde(deserialize_with = "Value::deserialize")]
        ok: Value,
    },
}

/// What an adapter says of itself.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Hello {
    /// The implementation's name.
    pub name: String,
    /// The implementation's version.
    pub version: String,
    /// The version of the adapter contract.
    pub contract: u32,
    /// The versions of the specification that the node speaks.
    pub spec_versions: Vec<String>,
    /// The profiles that the node implements; empty if the adapter has only `eval`.
    pub profiles: Vec<String>,
    /// The clocks that `start` takes.
    pub clocks: Vec<Clock>,
}

/// What moves a node's time and starts its rounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", rename_all = "snake_case")]
#[schemars(rename = "Clock")]
pub enum Clock {
    /// The system's clock, and a round every `round_ms`.
    Real,
    /// `tick` alone.
    Tick,
}

crate::text::json_names!(Clock);

/// Everything that a node under test starts from.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Start {
    pub domain: Domain,
    /// Absent when `rings` is empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
    /// The rings to join, each at index 0 unless there is a `capacity`. Empty for a client.
    pub rings: Vec<Ring>,
    pub secret_key: SecretKey,
    #[serde(default)]
    pub former_keys: Vec<PublicKey>,
    /// The local API's bearer token.
    pub token: String,
    pub seeds: Vec<BaseUrl>,
    pub network: Network,
    pub parameters: Parameters,
    /// With this the node runs the `balance` profile.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub capacity: Option<Capacity>,
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Blocks::is_empty")]
    #[schemars(with = "Option<Blocks>")]
    pub blocks: Blocks,
    pub clock: Clock,
    /// With the `tick` clock: the time to start at.
    pub now: Millis,
    /// A folder that exists, for all that the node keeps across restarts.
    pub dir: PathBuf,
    /// Where to listen for peers. Port 0 means any free one.
    pub listen: SocketAddr,
    /// The base URL to advertise, if it is not the listener's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<BaseUrl>,
    /// On a public network: a PEM file with the certificate authority to trust.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub authorities: Option<PathBuf>,
    /// On a public network: the ranges that the operator lists for the address guard.
    #[serde(default, deserialize_with = "or_empty", skip_serializing_if = "Vec::is_empty")]
    #[schemars(with = "Option<Vec<AddressRange>>")]
    pub allow: Vec<AddressRange>,
}

/// What a node with the `balance` profile offers, in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Capacity {
    /// For a day.
    pub relay: u64,
    pub storage: u64,
    pub disk_limit: u64,
}

/// Where a started node listens.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Started {
    /// The listener for peers: `{listen_url}/v1/node` answers.
    pub listen_url: BaseUrl,
    /// The listener of the local API: `{local_url}/v1/status` answers.
    pub local_url: BaseUrl,
}

/// The answer to `tick`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Ticked {
    /// Whether the node has sent a request since it last answered `start` or `tick`.
    pub worked: bool,
}
