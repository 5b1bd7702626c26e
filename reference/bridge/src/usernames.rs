//! The actors whose username is a digest, which only a table can lead back from.

use crate::names::Local;
use crate::store::{Db, Json, Sql};

/// Those that nobody follows. Anybody can make the bridge remember one.
const MAX_IDLE: i64 = 10_000;

pub(crate) fn remember(db: &Db, actor: &Local) -> Sql {
    if actor.has_digest_name() {
        db.run("INSERT OR IGNORE INTO usernames VALUES (?, ?)", (actor.username(), Json(actor)))?;
    }
    Ok(())
}

pub(crate) fn find(db: &Db, name: &str) -> Sql<Option<Local>> {
    let found = db.one("SELECT local FROM usernames WHERE name = lower(?)", [name])?;
    Ok(found.map(|(Json(actor),)| actor))
}

pub(crate) fn sweep(db: &Db) -> Sql {
    let sql = "DELETE FROM usernames WHERE rowid IN (SELECT rowid FROM usernames
        WHERE local NOT IN (SELECT local FROM follows) ORDER BY rowid DESC LIMIT -1 OFFSET ?)";
    db.run(sql, [MAX_IDLE]).map(drop)
}
