//! Why a node could not start, or had to stop.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

/// A fault that an operator can mend. Each message names its cause.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file of the node's folder cannot be used.
    #[error(transparent)]
    Folder(#[from] tagring_folder::Error),
    /// The settings do not fit together.
    #[error("{key}: {fault}")]
    Settings { key: String, fault: String },
    /// A listener cannot be opened.
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    /// The database is in use, damaged, full, or not this node's.
    #[error("database {}: {fault}", path.display())]
    Database { path: PathBuf, fault: String },
    /// The machine's thread ended without a result.
    #[error("the node stopped on an internal error")]
    Crashed,
}
