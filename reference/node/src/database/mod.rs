//! The node's SQLite file: opening it, and making each batch of steps one transaction.

mod digests;
mod disk;
mod roster;
mod rows;
mod sums;
#[cfg(test)]
mod tests;
mod totals;
mod upgrade;

use std::cell::{Cell, OnceCell, RefCell};
use std::fs::File;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use lru::LruCache;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Params, Row};
use tagring_folder::database::{self, Fault, Log};
use tagring_machine::disk::{Kept, Roster};
use tagring_spec::{Id, Millis, Record, Ring};

pub(crate) use self::roster::Entries;
use crate::Error;
use crate::folder::LAYOUT;

const FORMAT_VERSION: i32 = 4;
const SCHEMA: &str = include_str!("schema.sql");
/// SQLite walks through its whole cache at most commits, so a larger one is slower.
const CACHE_KIB: i32 = 8 << 10;
const LOG_PAGES: i64 = 10_000;
/// How many entries each cache has.
const MAX_CACHED: NonZeroUsize = NonZeroUsize::new(8192).unwrap();
const IN_USE: &str = "another node is using it";

pub(crate) struct Database {
    path: PathBuf,
    connection: Connection,
    log: Log,
    last_arrival: u64,
    last_event: u64,
    sums: sums::Cache,
    totals: totals::Changes,
    /// How many of the last rows of `records` are yet to be added to the kept digests.
    unsummed: Cell<u64>,
    /// By a tag's key. Each record that passes asks for its tag's, and most tags have none.
    splits: RefCell<LruCache<(Ring, Id), Option<Kept>>>,
    /// By shelf and ID, the records that were last signed, or read for repair. An attempt or a
    /// hand-over asks for each of its records again at every step.
    recent: RefCell<LruCache<(u8, Id), Record>>,
    /// The steady time, once it has been read. A young node asks for it with each record.
    steady: OnceCell<Option<Millis>>,
    roster: Roster,
    entries: Entries,
    /// Whether the files may still have a record that was replaced, until the log is emptied.
    has_remains: bool,
    /// Whether the open transaction has a round in it.
    is_round: bool,
    /// Whether the next statement has to begin the transaction. Many steps need none.
    has_to_begin: Cell<bool>,
    /// The first error of the open transaction. The machine cannot see one, so it fails the commit.
    fault: RefCell<Option<rusqlite::Error>>,
    /// Keeps a second node out. SQLite's own lock would keep a backup out too.
    _lock: File,
}

impl Database {
    /// Opens or creates the file, and locks it. `identity` ties it to one node of one network.
    pub(crate) fn open(path: &Path, identity: &str) -> Result<Self, Error> {
        let lock = lock(path)?;
        let refuse = |fault| Error::Database { path: path.to_owned(), fault };
        let (connection, log, last_arrival, format) = match prepare(path, identity) {
            Ok(prepared) => prepared.map_err(refuse)?,
            Err(Fault::Sqlite(error)) => return Err(refuse(describe(&error))),
            Err(fault) => return Err(refuse(fault.to_string())),
        };
        let (sums, roster, entries, is_round, has_to_begin, fault) = Default::default();
        // A node that was killed may have left some.
        let has_remains = last_arrival > 0;
        let mut database = Self {
            path: path.to_owned(),
            connection,
            log,
            last_arrival,
            last_event: 0,
            sums,
            totals: totals::Changes::default(),
            unsummed: Cell::new(0),
            splits: RefCell::new(LruCache::sparse(MAX_CACHED)),
            recent: RefCell::new(LruCache::sparse(MAX_CACHED)),
            steady: OnceCell::new(),
            roster,
            entries,
            has_remains,
            is_round,
            has_to_begin,
            fault,
            _lock: lock,
        };
        if format < FORMAT_VERSION {
            tracing::info!("upgrading {} to format {FORMAT_VERSION}", path.display());
            database.transaction(|database| database.upgrade(format))?;
        }
        database.unsummed.set(database.integer("SELECT unsummed FROM node", []));
        database.last_event = database.integer("SELECT last_event FROM node", []);
        Ok(database)
    }

    /// The error to give if another node has the file open.
    pub(crate) fn in_use(path: &Path) -> Option<Error> {
        lock(path).err()
    }

    /// Runs `work` and commits. After an error nothing of it is on disk, and the node must stop.
    pub(crate) fn transaction<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> Result<T, Error> {
        let counters =
            |database: &Self| [database.last_arrival, database.unsummed.get(), database.last_event];
        let (before, changes) = (counters(self), self.connection.total_changes());
        self.has_to_begin.set(true);
        let result = work(self);
        self.write_totals();
        if counters(self) != before {
            let sql = "UPDATE node SET last_arrival = ?, unsummed = ?, last_event = ?";
            self.execute(sql, counters(self).map(disk::int));
        }
        if !self.has_to_begin.take() {
            self.execute("COMMIT", []);
        }
        let has_written = self.connection.total_changes() != changes;
        if self.fault.get_mut().is_none() && (has_written || self.is_round) {
            *self.fault.get_mut() = self.tend_log().err();
        }
        match &*self.fault.borrow() {
            None => Ok(result),
            Some(error) => Err(Error::Database { path: self.path.clone(), fault: describe(error) }),
        }
    }

    fn tend_log(&mut self) -> rusqlite::Result<()> {
        if std::mem::take(&mut self.is_round) && self.has_remains {
            self.has_remains = !self.log.erase(&self.connection)?;
        }
        self.log.trim(&self.connection)
    }

    fn execute(&self, sql: &str, params: impl Params) {
        self.change(sql, params);
    }

    /// Returns how many rows it has changed.
    fn change(&self, sql: &str, params: impl Params) -> usize {
        self.attempt(|| self.connection.prepare_cached(sql)?.execute(params))
    }

    fn query<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl Fn(&Row) -> rusqlite::Result<T>,
    ) -> Vec<T> {
        self.attempt(|| self.connection.prepare_cached(sql)?.query_map(params, read)?.collect())
    }

    /// After a first error no statement runs, so that nothing is written on a false reading.
    fn attempt<T: Default>(&self, statement: impl FnOnce() -> rusqlite::Result<T>) -> T {
        if self.has_to_begin.take() {
            self.execute("BEGIN IMMEDIATE", []);
        }
        if self.fault.borrow().is_some() {
            return T::default();
        }
        statement().unwrap_or_else(|error| {
            self.fault.replace(Some(error));
            T::default()
        })
    }
}

fn lock(path: &Path) -> Result<File, Error> {
    tagring_folder::lock(&path.with_file_name("."))?
        .ok_or_else(|| Error::Database { path: path.to_owned(), fault: IN_USE.to_owned() })
}

/// The connection, its log, the last arrival and the format.
type Prepared = (Connection, Log, u64, i32);

/// The inner error says why the file is not for this node.
fn prepare(path: &Path, identity: &str) -> Result<Result<Prepared, String>, Fault> {
    if !path.try_exists()? {
        database::create(path, LAYOUT.identity, |new| {
            // A record dirties a page in each of several indexes, and each is written whole, twice.
            new.pragma_update(None, "page_size", 2048)?;
            new.execute_batch(&format!("BEGIN; {SCHEMA} COMMIT"))?;
            new.execute("INSERT INTO node (identity, last_arrival) VALUES (?, 0)", [identity])?;
            new.pragma_update(None, "user_version", FORMAT_VERSION)
        })?;
        tracing::info!("made a new database, {}", path.display());
    }
    let connection = database::open(path, LAYOUT.identity)?;
    connection.set_prepared_statement_cache_capacity(128);
    // Otherwise a statement that could use a partial index is compiled again for each set of values.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
    let version: i32 = connection.query_row("PRAGMA user_version", [], |row| row.get(0))?;
    if !(1..=FORMAT_VERSION).contains(&version) {
        return Ok(Err(format!(
            "it has format {version}, and this tagring reads up to {FORMAT_VERSION}; upgrade tagring"
        )));
    }
    let sql = "SELECT identity, last_arrival FROM node";
    let node = connection.query_row(sql, [], |row| row.try_into()).optional()?;
    let (owner, last_arrival): (String, i64) = node.ok_or(Fault::Empty)?;
    if owner != identity {
        return Ok(Err(format!(
            "it belongs to {owner}, not {identity}; records are signed with all three, \
             so restore those settings or start in a new folder"
        )));
    }
    // secure_delete overwrites the URI of a retracted post.
    connection.execute_batch("PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY")?;
    // This syncs each commit (STORE-3).
    let log = Log::start(&connection, LAYOUT.identity, LOG_PAGES)?;
    Ok(Ok((connection, log, last_arrival as u64, version)))
}

fn describe(error: &rusqlite::Error) -> String {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy) => IN_USE.to_owned(),
        Some(ErrorCode::DiskFull) => "the disk is full; free some space and start the node again, \
            which still has all that it acknowledged"
            .to_owned(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => format!(
            "it is damaged ({error}); restore a backup, or move it aside and the other holders \
             will refill a new one"
        ),
        _ => error.to_string(),
    }
}
