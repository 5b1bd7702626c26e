//! Opening the database, and refusing one that is not this bridge's whole.

use std::path::Path;

use rusqlite::{Connection, OptionalExtension, TransactionBehavior};
use tagring_folder::database::{self, Fault, Log};

use crate::error::Error;
use crate::folder::{DATABASE, LAYOUT, STARTED};
use crate::settings::Settings;

/// Earlier formats open too, and the running bridge upgrades them.
const FORMAT: i32 = 3;
const FORMAT_1: &str = include_str!("format-1.sql");
pub(crate) const FORMAT_2: &str = include_str!("format-2.sql");
pub(crate) const FORMAT_3: &str = include_str!("format-3.sql");
const LOG_PAGES: i64 = 1000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Access {
    /// For the one bridge that has locked the folder.
    Write,
    /// Beside that one. It makes and changes nothing.
    Read,
}

type Opened = (Connection, Option<Log>);

pub(super) fn open(dir: &Path, settings: &Settings, access: Access) -> Result<Opened, Error> {
    let opened = prepare(dir, settings, access).unwrap_or_else(|fault| Err(fault.to_string()));
    let opened = opened.map_err(|fault| Error::Database { path: dir.join(DATABASE), fault })?;
    if access == Access::Write && !dir.join(STARTED).exists() {
        tagring_folder::create(&dir.join(STARTED), "")?;
    }
    Ok(opened)
}

/// The inner error says why the file is not for this bridge.
fn prepare(
    dir: &Path,
    settings: &Settings,
    access: Access,
) -> Result<Result<Opened, String>, Fault> {
    let (path, url) = (dir.join(DATABASE), &settings.url.0);
    if !path.try_exists()? {
        if dir.join(STARTED).try_exists()? {
            return Ok(Err(format!(
                "it is missing, so the bridge has lost its identity, with its follows and posts. \
                 Restore a backup, or delete {STARTED} to start with nothing"
            )));
        }
        if access == Access::Read {
            let empty = Connection::open_in_memory()?;
            fill(&empty, url)?;
            return Ok(Ok((empty, None)));
        }
        database::create(&path, LAYOUT.identity, |new| fill(new, url))?;
    }
    let mut connection = database::open(&path, LAYOUT.identity)?;
    connection.set_prepared_statement_cache_capacity(128);
    let format: i32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if !(1..=FORMAT).contains(&format) {
        return Ok(Err(format!("its format is {format}, and this program reads up to {FORMAT}")));
    }
    let sql = "SELECT url, EXISTS (SELECT 1 FROM follows) FROM bridge";
    let known = connection.query_row(sql, [], |row| row.try_into()).optional()?;
    let (known, is_followed): (String, bool) = known.ok_or(Fault::Empty)?;
    if known != *url && is_followed {
        return Ok(Err(format!(
            "its followers know the bridge as {known}, so `url` cannot change to {url}"
        )));
    }
    if access == Access::Read {
        return Ok(Ok((connection, None)));
    }
    let log = Log::start(&connection, LAYOUT.identity, LOG_PAGES)?;
    // A transaction that has begun by reading fails at once if a reader has the lock for a moment.
    connection.set_transaction_behavior(TransactionBehavior::Immediate);
    connection.pragma_update(None, "foreign_keys", true)?;
    connection.execute("UPDATE bridge SET url = ?", [url])?;
    Ok(Ok((connection, Some(log))))
}

fn fill(new: &Connection, url: &str) -> rusqlite::Result<()> {
    new.execute_batch(FORMAT_1)?;
    new.execute("INSERT INTO bridge (url) VALUES (?)", [url])?;
    new.execute_batch(FORMAT_2)?;
    new.execute_batch(FORMAT_3)
}
