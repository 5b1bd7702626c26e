//! The bridge's folder: its settings, its key and its database.

use std::fs::File;
use std::num::NonZeroUsize;
use std::path::Path;

use rustix::process::{Resource, getrlimit};
use tagring_folder::{Layout, read};
use tagring_outbound::{Outbound, Policy};

use crate::error::Error;
use crate::settings::Settings;
use crate::signature::SecretKey;

pub const SETTINGS: &str = "bridge.toml";
pub const KEY: &str = "bridge.key";
pub const DATABASE: &str = "bridge.db";
/// Says that the bridge has had a database, so that a missing one is not taken for a first start.
pub const STARTED: &str = "bridge.started";
/// The identity is "tgrb".
pub const LAYOUT: Layout = Layout { settings: SETTINGS, database: DATABASE, identity: 0x7467_7262 };
const MAX_IDLE_SERVERS: u64 = 2048;

/// Writes settings and a new key. It replaces nothing.
pub fn init(dir: &Path, settings: &Settings) -> Result<(), Error> {
    settings.validate()?;
    outbound(dir, settings)?;
    let text = toml::to_string(settings).map_err(|error| Error::Settings(error.to_string()))?;
    Ok(tagring_folder::init(dir, &[(KEY, SecretKey::generate().to_pem()), (SETTINGS, text)])?)
}

pub fn settings(dir: &Path) -> Result<Settings, Error> {
    Ok(read(&dir.join(SETTINGS), Settings::parse)?)
}

pub(crate) fn key(dir: &Path) -> Result<SecretKey, Error> {
    Ok(read(&dir.join(KEY), SecretKey::from_pem)?)
}

pub(crate) fn token(dir: &Path, settings: &Settings) -> Result<String, Error> {
    let token = read(&dir.join(&settings.node_token_file), |text| match text.trim() {
        token if !token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic()) => {
            Ok(token.into())
        }
        _ => Err("expected the node's token: ASCII characters with no space among them".into()),
    });
    Ok(token?)
}

/// A bridge that is itself on plain HTTP is a trial, and may use it too.
pub(crate) fn outbound(dir: &Path, settings: &Settings) -> Result<Outbound, Error> {
    let policy = Policy {
        allowed: settings.outbound.allow.iter().map(|range| range.0).collect(),
        plain_http: settings.url.scheme() == "http",
        authorities: settings.outbound.ca_file.as_ref().map(|file| dir.join(file)),
    };
    let outbound = Outbound::new(policy).map_err(|error| Error::Settings(error.to_string()))?;
    // A post goes to all followers in turn, so with room for fewer, no connection is used twice.
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let servers = (files / 4).min(MAX_IDLE_SERVERS) as usize;
    outbound.keep_idle_to(NonZeroUsize::new(servers).unwrap_or(NonZeroUsize::MIN));
    Ok(outbound)
}

/// Keeps a second bridge out of the folder while the file is open. SQLite's own lock would keep
/// `doctor` and backups out too.
pub(crate) fn lock(dir: &Path) -> Result<File, Error> {
    tagring_folder::lock(&dir.join(KEY))?.ok_or_else(|| Error::Database {
        path: dir.join(DATABASE),
        fault: "another bridge is running in this folder".into(),
    })
}
