//! An SQLite file that opens only if it is whole.
//!
//! A database's **identity** is its `application_id`. A new file has it before it gets its name.
//! While a program runs, its newest changes are in the log beside the file, and so is the identity:
//! the file itself says [`IN_LOG`]. So a copy without the log is refused, and not taken for the whole.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use rusqlite::config::DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE as KEEP_LOG;
use rusqlite::{Connection, OpenFlags};

use crate::files::{new_file, sync};

/// "tgr-".
const IN_LOG: i32 = 0x7467_722d;
/// Readers hold up a writer, and each other, only for a moment as they open or close the file.
const LOCK_WAIT: Duration = Duration::from_secs(5);

/// A long log spares writes, but all waits while it is folded. Small commits would feel that, so a
/// log of this many commits is folded early, unless it has fewer than `FEWEST_PAGES`.
const COMMITS: u32 = 64;
const FEWEST_PAGES: i64 = 1000;

/// Why a database cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error(transparent)]
    File(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
    #[error("it belongs to another program")]
    Foreign,
    #[error(
        "it has lost its identity: it is empty, or was copied without its log. Restore a backup, \
         or move it aside to start with nothing"
    )]
    Empty,
    #[error(
        "it has lost its identity: it was copied while in use, without its log. Bring {0} too, or \
         restore a backup. To go on without the newest changes, create {0} as an empty file",
        log.display()
    )]
    WithoutLog { log: PathBuf },
    #[error(
        "it has lost its identity: only its log is left. Restore a backup, or move {} aside to \
         start with nothing",
        log.display()
    )]
    OnlyLog { log: PathBuf },
}

/// Makes a database with what `fill` writes. After a crash it is there whole, or not at all.
pub fn create(
    path: &Path,
    identity: i32,
    fill: impl FnOnce(&Connection) -> rusqlite::Result<()>,
) -> Result<(), Fault> {
    let (log, new) = (beside(path, "-wal"), beside(path, ".new"));
    if log.metadata().is_ok_and(|log| log.len() > 0) {
        return Err(Fault::OnlyLog { log });
    }
    let _ = fs::remove_file(&new);
    // Who follows which tag is nobody else's business, and SQLite's own files take this mode.
    new_file(&new)?;
    let connection = connect(&new)?;
    connection.execute_batch("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")?;
    fill(&connection)?;
    set_identity(&connection, identity)?;
    // Later, this change would take four syncs of its own.
    connection.execute_batch("PRAGMA journal_mode = WAL")?;
    drop(connection);
    sync(&new)?;
    fs::rename(&new, path)?;
    Ok(sync(&path.with_file_name("."))?)
}

/// Opens a database, which another process may be writing.
pub fn open(path: &Path, identity: i32) -> Result<Connection, Fault> {
    // SQLite would delete the log of an empty file, and makes a log where there is none.
    if path.metadata()?.len() == 0 {
        return Err(Fault::Empty);
    }
    let log = beside(&path.canonicalize()?, "-wal");
    let has_log = log.try_exists()?;
    let connection = connect(path)?;
    let number = |sql| connection.query_row(sql, [], |row| row.get::<_, i32>(0));
    if number("SELECT count(*) FROM sqlite_schema")? == 0 {
        return Err(Fault::Empty);
    }
    match number("PRAGMA application_id")? {
        found if found == identity => {}
        // The writer is folding its log, or died as it did.
        IN_LOG if has_log => drop(connection.set_db_config(KEEP_LOG, true)?),
        IN_LOG => return Err(Fault::WithoutLog { log }),
        _ => return Err(Fault::Foreign),
    }
    Ok(connection)
}

/// The log of a database's one writer. It folds the log into the file, in place of SQLite.
pub struct Log {
    identity: i32,
    max_pages: i64,
    /// Its pages after the last fold. A reader may keep it from starting over.
    folded: i64,
    commits: u32,
}

impl Log {
    /// Makes the connection a writer whose every commit is on disk.
    pub fn start(connection: &Connection, identity: i32, max_pages: i64) -> rusqlite::Result<Self> {
        // macOS needs fullfsync for that.
        connection.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
             PRAGMA wal_autocheckpoint = 0",
        )?;
        let mut log = Self { identity, max_pages, folded: 0, commits: 0 };
        log.fold(connection, "PASSIVE")?;
        Ok(log)
    }

    /// To be called after each commit.
    pub fn trim(&mut self, connection: &Connection) -> rusqlite::Result<()> {
        self.commits = self.commits.saturating_add(1);
        let pages = pages(connection)? - self.folded;
        if pages >= self.max_pages || pages >= FEWEST_PAGES && self.commits >= COMMITS {
            self.fold(connection, "PASSIVE")?;
        }
        Ok(())
    }

    /// Leaves nothing in the log of what has been overwritten. False if a reader is in the way.
    pub fn erase(&mut self, connection: &Connection) -> rusqlite::Result<bool> {
        self.fold(connection, "TRUNCATE")
    }

    fn fold(&mut self, connection: &Connection, mode: &str) -> rusqlite::Result<bool> {
        // After a failure half-way, only the log's presence says that the file is whole.
        connection.set_db_config(KEEP_LOG, true)?;
        set_identity(connection, IN_LOG)?;
        // A backup may read for minutes, and is not waited for.
        connection.busy_timeout(Duration::ZERO)?;
        let sql = format!("PRAGMA wal_checkpoint({mode})");
        let is_blocked: bool = connection.query_row(&sql, [], |row| row.get(0))?;
        connection.busy_timeout(LOCK_WAIT)?;
        set_identity(connection, self.identity)?;
        connection.set_db_config(KEEP_LOG, false)?;
        (self.folded, self.commits) = (pages(connection)?, 0);
        Ok(!is_blocked)
    }
}

/// Writes the database as it is at one moment to a new file, which needs no log.
pub(crate) fn copy(from: &Path, identity: i32, to: &Path) -> Result<(), Fault> {
    let source = open(from, identity)?;
    new_file(to)?;
    let name = std::path::absolute(to)?.into_os_string().into_encoded_bytes();
    source.execute("VACUUM INTO CAST(? AS TEXT)", [name])?;
    Ok(set_identity(&connect(to)?, identity)?)
}

fn connect(path: &Path) -> Result<Connection, Fault> {
    // A relative path could start with `file:`, and be read as a URI.
    let flags = OpenFlags::default() - OpenFlags::SQLITE_OPEN_CREATE;
    let connection = Connection::open_with_flags(std::path::absolute(path)?, flags)?;
    connection.busy_timeout(LOCK_WAIT)?;
    Ok(connection)
}

fn set_identity(connection: &Connection, identity: i32) -> rusqlite::Result<()> {
    connection.pragma_update(None, "application_id", identity)
}

fn pages(connection: &Connection) -> rusqlite::Result<i64> {
    connection.query_row("PRAGMA wal_checkpoint(NOOP)", [], |row| row.get(1))
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}
