//! From earlier formats of the database to the current one, in the transaction that starts the bridge.

use tagring_spec::PostUri;

use crate::queue::Job;
use crate::store::{Db, FORMAT_2, FORMAT_3, Json, Sql, Text};
use crate::urls::canonical;
use crate::usernames;

pub(crate) fn run(db: &Db) -> Sql {
    let format = db.count("PRAGMA user_version", [])?;
    if format < 2 {
        to_format_2(db)?;
    }
    if format < 3 {
        db.run_all(FORMAT_3)?;
    }
    Ok(())
}

fn to_format_2(db: &Db) -> Sql {
    db.run_all(FORMAT_2)?;
    respell_hosts(db)?;
    for (Json(actor),) in db.all("SELECT DISTINCT local FROM follows", [])? {
        usernames::remember(db, &actor)?;
    }
    read_all_again(db)?;
    tracing::info!("the database is upgraded; posts and their authors are being read again");
    Ok(())
}

/// Where two spellings of one ID had a row each, one row stays.
fn respell_hosts(db: &Db) -> Sql {
    db.run_all("PRAGMA defer_foreign_keys = ON")?;
    for (table, column) in [
        ("actors", "id"),
        ("actors", "inbox"),
        ("actors", "shared_inbox"),
        ("keys", "owner"),
        ("keys", "id"),
        ("follows", "actor"),
        ("posts", "author"),
        ("findings", "author"),
        ("announces", "inbox"),
    ] {
        let rows = format!("SELECT rowid, {column} FROM {table} WHERE {column} NOT NULL");
        let update = format!("UPDATE OR REPLACE {table} SET {column} = ? WHERE rowid = ?");
        for (row, old) in db.all::<(i64, String)>(&rows, [])? {
            let new = canonical(&old);
            if new != old {
                db.run(&update, (new, row))?;
                if table == "follows" {
                    db.run("UPDATE follows SET spelt = ? WHERE rowid = ?", (old, row))?;
                }
            }
        }
    }
    // A job's key has IDs in it, and an Undo has to find the Announce that is still waiting.
    let deliveries = "SELECT key, job FROM jobs WHERE lane GLOB 'deliver *'";
    for (old, Json::<Job>(job)) in db.all::<(String, _)>(deliveries, [])? {
        if job.key(&db.settings.url) != old {
            db.run("DELETE FROM jobs WHERE key = ?", [old])?;
            db.enqueue(job)?;
        }
    }
    Ok(())
}

/// Format 1 was written by a bridge that misread consent and did not know of rules on boosts.
/// Profiles go first, since one reading retracts all of an author's posts.
fn read_all_again(db: &Db) -> Sql {
    for (author,) in
        db.all::<(String,)>("SELECT DISTINCT author FROM posts WHERE tags != '[]'", [])?
    {
        db.run("UPDATE actors SET fetched = 0 WHERE id = ?", [&author])?;
        db.enqueue(Job::Profile(author))?;
    }
    for (Text(uri),) in
        db.all("SELECT uri FROM posts WHERE tags != '[]' ORDER BY changed DESC", [])?
    {
        db.enqueue(Job::Recheck(uri))?;
    }
    db.run("UPDATE findings SET checked = 0", [])?;
    let announced = "SELECT uri FROM announces GROUP BY uri ORDER BY max(version) DESC";
    for (Text::<PostUri>(uri),) in db.all(announced, [])? {
        db.enqueue(Job::Check { uri, backfill: true })?;
    }
    Ok(())
}
