//! What stops the bridge, and what only stops one piece of work.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::time::Millis;

/// Why the bridge cannot start or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file of the bridge's folder cannot be used.
    #[error(transparent)]
    Folder(#[from] tagring_folder::Error),
    /// The settings cannot work.
    #[error("{0}")]
    Settings(String),
    /// The database cannot be opened, read or written.
    #[error("{}: {fault}", path.display())]
    Database { path: PathBuf, fault: String },
    /// The address is taken or not this machine's.
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
}

/// Why a request or a job did not succeed.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// The other side as a whole is down or overloaded. It may have said for how long.
    #[error("{why}")]
    Down { why: String, wait: Millis },
    /// This request failed, and may succeed later.
    #[error("{0}")]
    Failed(String),
    /// The other side says that there is no such thing, or none for us: 403, 404 or 410.
    #[error("{url} answers {status}")]
    Absent { url: String, status: u16 },
    /// The URL may not be dialled, or its answer is no ActivityStreams document.
    #[error("{0}")]
    Unfit(String),
    /// Asking again would change nothing.
    #[error("{0}")]
    Refused(String),
    #[error(transparent)]
    Fatal(#[from] Error),
}

impl Fault {
    pub(crate) fn down(why: impl Into<String>) -> Self {
        Self::Down { why: why.into(), wait: 0 }
    }
}

/// Makes text from others fit for one line of a log or a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.chars().take(2500).map(|c| if c.is_control() { '\u{fffd}' } else { c }).collect()
}
