//! The tagring protocol: its text and its pure definitions.
//!
//! The Markdown chapters beside this crate are the authority. Nothing here reads a clock, a file,
//! a socket or a random source.

pub mod adapter;
pub mod address;
pub mod batch;
pub mod blocks;
pub mod confirm;
pub mod digest;
pub mod eval;
pub mod id;
pub mod identity;
pub mod keys;
pub mod limits;
pub mod local;
pub mod message;
pub mod network;
pub mod placement;
pub mod problem;
pub mod receipt;
pub mod record;
pub mod requirement;
pub mod roster;
pub mod scenario;
pub mod schema;
pub mod signature;
pub mod split;
pub mod tag;
pub mod uri;
pub mod vector;

mod text;

pub use batch::Batch;
pub use blocks::Blocks;
pub use id::Id;
pub use identity::{Domain, Endpoint, Grain, Net, NodeDocument, NodeRef, Peer, Profile};
pub use keys::{PublicKey, SecretKey, Signature};
pub use network::{Network, NetworkKind, Parameters};
pub use placement::Ring;
pub use problem::{Code, Problem};
pub use receipt::Receipt;
pub use record::{Record, Statement};
pub use roster::RosterEntry;
pub use split::{Shard, Split};
pub use tag::Tag;
pub use uri::{BaseUrl, PostUri};

/// The version of the specification that this crate states.
pub const SPEC_VERSION: &str = "0.2";

/// Milliseconds since 1970-01-01T00:00:00Z.
pub type Millis = u64;
