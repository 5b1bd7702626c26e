//! The roster: a table that is read once, and kept in memory from then on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use rusqlite::params;
use tagring_machine::disk::Listed;
use tagring_spec::{Domain, Grain, RosterEntry};

use super::Database;
use super::disk::{int, json, text, unsigned};

/// The roster's entries, for the threads that confirm keys.
#[derive(Clone, Default)]
pub(crate) struct Entries(Arc<Mutex<HashMap<Domain, Arc<RosterEntry>>>>);

impl Entries {
    pub(crate) fn get(&self, domain: &Domain) -> Option<Arc<RosterEntry>> {
        crate::lock(&self.0).get(domain).cloned()
    }
}

impl Database {
    pub(crate) fn load_roster(&mut self, grain: Grain) -> Entries {
        let rows = self.query("SELECT arrival, body FROM roster", [], |row| {
            Ok(Listed { arrival: unsigned(row, 0)?, entry: Arc::new(json(row, 1)?), grain })
        });
        for listed in rows {
            self.keep_entry(&listed.entry.domain.clone(), Some(listed));
        }
        self.entries.clone()
    }

    pub(super) fn write_entry(&mut self, domain: &Domain, listed: Option<Listed>) {
        match &listed {
            Some(Listed { entry, arrival, .. }) => self.execute(
                "INSERT OR REPLACE INTO roster VALUES (?, ?, ?)",
                params![domain.as_str(), int(*arrival), text(entry)],
            ),
            None => self.execute("DELETE FROM roster WHERE domain = ?", [domain.as_str()]),
        }
        self.keep_entry(domain, listed);
    }

    fn keep_entry(&mut self, domain: &Domain, listed: Option<Listed>) {
        let mut entries = crate::lock(&self.entries.0);
        match &listed {
            Some(listed) => entries.insert(domain.clone(), listed.entry.clone()),
            None => entries.remove(domain),
        };
        self.roster.set(domain, listed);
    }
}
