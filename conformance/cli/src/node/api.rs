//! The node that a command talks to.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tagring_node::folder;
use tagring_node::settings::http_url;
use tagring_outbound::local;

/// How often a command asks again while it waits for something.
pub(super) const POLL: Duration = Duration::from_millis(50);

/// The node that a command talks to, and how it prints.
#[derive(clap::Args)]
pub(crate) struct Target {
    /// The node's folder
    #[arg(long)]
    pub(super) dir: PathBuf,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
}

/// The local API of the node in a folder.
pub(super) struct Api(local::Client);

impl Api {
    pub(super) fn of(dir: &Path) -> Result<Self> {
        let url = http_url(folder::settings(dir)?.local_listen)?;
        Ok(Self(local::Client::new(url, folder::token(dir)?)))
    }

    pub(super) async fn get<T: DeserializeOwned>(
        &self,
        name: &str,
        query: &impl Serialize,
    ) -> Result<T> {
        self.0.get(name, query).await.map_err(cause)
    }

    pub(super) async fn post<T: DeserializeOwned>(
        &self,
        name: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        self.0.post(name, body).await.map_err(cause)
    }
}

/// A refusal's code decides the exit status.
fn cause(error: local::Error) -> anyhow::Error {
    match error {
        local::Error::Refusal(problem) => problem.into(),
        other => other.into(),
    }
}
