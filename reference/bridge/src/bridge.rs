//! A running bridge: its listener, its queue, and its reader of events.

use std::fs::File;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpListener;

use crate::node::{self, Node};
use crate::pace::Pace;
use crate::remote::Remote;
use crate::store::{Access, Store};
use crate::{Error, Settings, events, folder, http, queue, upkeep};

/// What may happen at once before its rate applies.
const BURST: crate::Millis = 60;

/// What all parts of the bridge share.
pub(crate) struct Bridge {
    pub(crate) store: Store,
    pub(crate) node: Node,
    pub(crate) remote: Remote,
    /// Reads of unknown keys, for each server, and for all strangers together.
    pub(crate) key_reads: Pace,
    /// Work that a request causes without being signed.
    pub(crate) unsigned: Pace,
}

impl Bridge {
    pub(crate) fn open(dir: &Path, access: Access) -> Result<Self, Error> {
        let settings = folder::settings(dir)?;
        Ok(Self {
            node: node::client(dir, &settings)?,
            remote: Remote::new(dir, &settings)?,
            store: Store::open(dir, settings, access)?,
            key_reads: Pace::new(BURST),
            unsigned: Pace::new(BURST),
        })
    }

    pub(crate) fn settings(&self) -> &Settings {
        &self.store.settings
    }
}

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
        bridge.store.with(upkeep::start)?;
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
            error = queue::run(bridge.clone()) => Err(error),
            Err(error) = events::run(&bridge) => Err(error),
            Err(error) = upkeep::run(&bridge) => Err(error),
        }
    }
}
