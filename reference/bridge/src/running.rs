//! A running bridge: its listener, its queue, and its reader of events.

use std::fs::File;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpListener;

use crate::bridge::Bridge;
use crate::error::Error;
use crate::store::Access;
use crate::{events, folder, http, upgrade, upkeep, worker};

/// A bridge that holds its folder and its port.
pub struct Running {
    bridge: Arc<Bridge>,
    listener: TcpListener,
    _lock: File,
}

impl Running {
    /// Opens the bridge that [`folder::init`] wrote.
    pub async fn start(dir: &Path) -> Result<Self, Error> {
        let address: SocketAddr = folder::settings(dir)?.listen.0;
        let lock = folder::lock(dir)?;
        let bridge = Bridge::open(dir, Access::Write)?;
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(|cause| Error::Listen { address, cause })?;
        bridge.store.with(|db| upgrade::run(db).and_then(|()| upkeep::start(db)))?;
        tracing::info!("the bridge at {} listens on {address}", bridge.settings().url);
        Ok(Self { bridge: Arc::new(bridge), listener, _lock: lock })
    }

    /// Works until `stop` ends or the database fails. All that it has acknowledged is on disk, so
    /// there is nothing to finish first.
    pub async fn run_until(self, stop: impl Future<Output = ()>) -> Result<(), Error> {
        let Self { bridge, listener, _lock } = self;
        tokio::select! {
            () = stop => Ok(()),
            never = http::serve(listener, bridge.clone()) => match never {},
            Err(error) = worker::run(bridge.clone()) => Err(error),
            Err(error) = events::run(&bridge) => Err(error),
            Err(error) = upkeep::run(&bridge) => Err(error),
        }
    }
}
