//! What all parts of the bridge share.

use std::path::Path;

use crate::error::Error;
use crate::folder;
use crate::node::{self, Node};
use crate::pace::Pace;
use crate::remote::Remote;
use crate::settings::Settings;
use crate::store::{Access, Store};
use crate::time::Millis;

/// What may happen at once before its rate applies.
const BURST: Millis = 60;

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
