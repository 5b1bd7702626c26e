//! The bridge's SQLite file. Each decision is one transaction, with the jobs that follow from it.

mod file;
mod values;

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rusqlite::{Connection, OptionalExtension, Params, Row};
use tagring_folder::database::Log;
use tokio::sync::Notify;

pub(crate) use file::{Access, FORMAT_2, FORMAT_3};
pub(crate) use values::{Json, Text};

use crate::error::{Error, printable};
use crate::folder;
use crate::settings::Settings;
use crate::time::{Millis, steady, wall};

pub(crate) type Sql<T = ()> = rusqlite::Result<T>;

pub(crate) struct Store {
    path: PathBuf,
    /// Only the running bridge tends the log.
    connection: Mutex<(Connection, Option<Log>)>,
    pub(crate) settings: Settings,
    /// Wakes the queue.
    pub(crate) changed: Notify,
    /// What [`Self::now`] adds to the steady clock.
    offset: Millis,
}

/// An open transaction, and what its decisions depend on.
pub(crate) struct Db<'a> {
    connection: &'a Connection,
    pub(crate) settings: &'a Settings,
    pub(crate) now: Millis,
}

impl Store {
    pub(crate) fn open(dir: &Path, settings: Settings, access: Access) -> Result<Self, Error> {
        let (connection, path) =
            (Mutex::new(file::open(dir, &settings, access)?), dir.join(folder::DATABASE));
        let mut store = Self { path, connection, settings, changed: Notify::new(), offset: 0 };
        let kept = store.with(|db| {
            if db.count("SELECT count(*) FROM sqlite_schema WHERE name = 'clock'", [])? == 0 {
                return Ok(None);
            }
            db.one("SELECT now FROM clock", [])
        })?;
        // A database without a clock is new, or has its times from the wall clock.
        store.offset = kept.map_or_else(wall, |(time,)| time) - steady();
        if access == Access::Write && kept.is_none() {
            store.with(|db| {
                db.run_all("CREATE TABLE IF NOT EXISTS clock (now INTEGER NOT NULL) STRICT")?;
                db.run("INSERT INTO clock VALUES (?)", [db.now])
            })?;
        }
        Ok(store)
    }

    /// The time of all that is stored. It goes on from the last change before the bridge started.
    pub(crate) fn now(&self) -> Millis {
        self.offset + steady()
    }

    /// Runs `work` and commits. After an error nothing of it is on disk.
    pub(crate) fn with<T>(&self, work: impl FnOnce(&Db) -> Sql<T>) -> Result<T, Error> {
        let (connection, log) =
            &mut *self.connection.lock().expect("no holder of this lock panics");
        let before = connection.total_changes();
        let mut result = connection.transaction().and_then(|transaction| {
            let db = Db { connection: &transaction, settings: &self.settings, now: self.now() };
            let value = work(&db)?;
            if transaction.total_changes() != before {
                db.run("UPDATE clock SET now = ?", [db.now])?;
            }
            transaction.commit().map(|()| value)
        });
        if connection.total_changes() != before {
            self.changed.notify_one();
            if let Some(log) = log {
                result = result.and_then(|value| log.trim(connection).map(|()| value));
            }
        }
        result
            .map_err(|error| Error::Database { path: self.path.clone(), fault: error.to_string() })
    }
}

impl Db<'_> {
    /// Returns the number of rows changed.
    pub(crate) fn run(&self, sql: &str, params: impl Params) -> Sql<usize> {
        self.connection.prepare_cached(sql)?.execute(params)
    }

    /// Several statements, with no parameters.
    pub(crate) fn run_all(&self, sql: &str) -> Sql {
        self.connection.execute_batch(sql)
    }

    /// The first row, as a tuple.
    pub(crate) fn one<T>(&self, sql: &str, params: impl Params) -> Sql<Option<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        self.connection.prepare_cached(sql)?.query_row(params, |row| row.try_into()).optional()
    }

    pub(crate) fn all<T>(&self, sql: &str, params: impl Params) -> Sql<Vec<T>>
    where
        T: for<'r> TryFrom<&'r Row<'r>, Error = rusqlite::Error>,
    {
        self.connection.prepare_cached(sql)?.query_map(params, |row| row.try_into())?.collect()
    }

    pub(crate) fn count(&self, sql: &str, params: impl Params) -> Sql<i64> {
        Ok(self.one(sql, params)?.map_or(0, |(count,)| count))
    }

    /// Keeps what was decided about a post or an actor.
    pub(crate) fn note(&self, subject: &str, text: &str) -> Sql {
        self.write_note(subject, true, text)
    }

    /// As [`Self::note`], for a request that anybody may have sent. It replaces no real decision.
    pub(crate) fn note_unverified(&self, subject: &str, text: &str) -> Sql {
        self.write_note(subject, false, text)
    }

    fn write_note(&self, subject: &str, verified: bool, text: &str) -> Sql {
        let (subject, text) = (printable(subject), printable(text));
        tracing::debug!("{subject}: {text}");
        self.run("REPLACE INTO journal VALUES (?, ?, ?, ?)", (subject, verified, self.now, text))?;
        Ok(())
    }
}
