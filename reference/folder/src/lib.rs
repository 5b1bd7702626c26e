//! What the folders of the node and the bridge have in common: private files, one SQLite database,
//! and backups of both.

pub mod database;

mod backup;
mod files;

pub use backup::{Layout, backup};
pub use files::{Error, at, create, init, lock, read, refuse};
