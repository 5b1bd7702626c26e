//! The ActivityPub sidecar (chapter "ActivityPub"). It reaches the rings only through a node's
//! local API, so it runs beside any conforming node.
//!
//! An activity or an event changes the database and leaves jobs there in one transaction, and
//! `worker` carries the jobs out. The modules are in layers. None imports from a layer below it in
//! this file, and their imports have no circle.

// 1. Plain values.
mod error;
mod pace;
mod time;
mod urls;

// 2. What documents and settings mean. These touch no disk and no network.
mod documents;
pub mod inspect;
mod names;
mod policy;
mod read;
pub mod settings;
mod signature;

// 3. The disk, the node and other servers.
mod bridge;
pub mod folder;
mod node;
mod queue;
mod remote;
mod store;

// 4. What the bridge remembers, and how that changes.
mod actors;
mod follows;
mod posts;
mod usernames;

// 5. The jobs.
mod announce;
mod events;
mod publish;
mod subscriptions;

// 6. What sets the jobs going.
pub mod doctor;
mod http;
mod running;
mod upgrade;
mod upkeep;
mod worker;

pub use error::Error;
pub use running::Running;
pub use settings::Settings;
