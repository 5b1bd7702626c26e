use std::path::Path;

use rusqlite::Connection;
use tagring_folder::database;
use tagring_machine::Disk;
use tagring_machine::disk::{Retry, Shelf};
use tagring_spec::digest::Range;
use tagring_spec::{Id, Network, Ring};

use super::*;
use crate::folder::LAYOUT;

/// A file of format 1, which `more` is then run on.
fn old_file(path: &Path, more: &str) {
    let fill = |old: &Connection| {
        old.execute_batch(include_str!("format-1.sql"))?;
        old.execute_batch(include_str!("format-1-rows.sql"))?;
        old.execute_batch("UPDATE node SET identity = 'a'; PRAGMA user_version = 1")?;
        old.execute_batch(more)
    };
    database::create(path, LAYOUT.identity, fill).unwrap();
}

#[test]
fn a_database_of_format_1_opens_whole() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    old_file(&path, "");
    drop(Database::open(&path, "a").unwrap());
    let mut disk = Database::open(&path, "a").unwrap();

    let records = disk.query("SELECT * FROM records", [], super::super::rows::record);
    let events = disk.events(0, 9).into_iter().map(|(_, event)| event);
    assert!(records.len() == 10 && events.clone().all(|event| event.uri.is_some()));
    for record in records.into_iter().chain(events.map(|event| event.record)) {
        record.verify(&Network::local("local")).unwrap();
    }
    let posts = disk.in_range(Ring::Storage, Range::ALL, 0, 9);
    assert_eq!((posts.len(), disk.count(Ring::Relay), disk.own_after(0).len()), (3, 1, 4));
    assert_eq!(disk.events(0, 9).iter().map(|(number, _)| *number).collect::<Vec<_>>(), [1, 2, 3]);
    assert_eq!((disk.last_event(), disk.follows(None, 9)[0].cursors.len()), (3, 1));
    let waiting = disk.due(5, &[], 9)[0].id();
    assert_eq!(disk.retry(waiting), Some(Retry { due: 5, failures: 2, ..Retry::default() }));
    assert_eq!(disk.unknown(Id::ZERO, 9).len(), 3);
    assert_eq!(
        (disk.share(Ring::Storage, UNKNOWN), disk.share(Ring::Relay, "node1.example")),
        (4800, 1570)
    );
    let received = 3 * 1616 + 2 * 1570;
    assert_eq!(disk.received("node1.example"), (received, received));

    // The shares add up, so none is left once everything has expired.
    let expire = |disk: &mut Database| {
        disk.set_known(posts[0].id(), true);
        Ring::ALL.into_iter().for_each(|ring| disk.expire(ring, u64::MAX));
        disk.expire_events(u64::MAX);
    };
    disk.transaction(expire).unwrap();
    assert_eq!(disk.integer("SELECT count(*) FROM shares", []), 0);
}

#[test]
fn an_upgraded_database_has_the_columns_and_indexes_of_a_new_one() {
    let shape = |more: Option<&str>| {
        let dir = tempfile::tempdir().unwrap();
        more.into_iter().for_each(|more| old_file(&dir.path().join("db"), more));
        let sql = "SELECT concat_ws(' ', s.name, c.name, c.type, c.\"notnull\", c.pk, i.name)
                   FROM sqlite_schema s LEFT JOIN pragma_table_info(s.name) c
                   LEFT JOIN pragma_index_info(s.name) i
                   WHERE s.name != 'sqlite_sequence' ORDER BY s.name, c.cid, i.seqno";
        let disk = Database::open(&dir.path().join("db"), "a").unwrap();
        disk.query(sql, [], |row| row.get::<_, String>(0))
    };
    assert!(shape(None).len() > 100);
    assert_eq!(shape(Some("")), shape(None));
    assert_eq!(shape(Some(&format!("{} PRAGMA user_version = 2", STEPS[0]))), shape(None));
}

#[test]
fn an_upgrade_keeps_the_payers_the_order_and_the_last_event_of_format_3() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let more = format!(
        "{} {} UPDATE records SET payer = 'node1.example' WHERE shelf != 2;
         WITH RECURSIVE n(i) AS (SELECT 4 UNION ALL SELECT i + 1 FROM n WHERE i < 2500)
         INSERT INTO events SELECT i, time, body, uri, NULL FROM n, events WHERE number = 1;
         DELETE FROM events WHERE number = 2500; PRAGMA user_version = 3",
        STEPS[0], STEPS[1]
    );
    old_file(&path, &more);
    let order = "SELECT shelf || hex(id) || arrival FROM records ORDER BY rowid";
    let before: Vec<String> = {
        let old = Connection::open(&path).unwrap();
        let mut rows = old.prepare(order).unwrap();
        rows.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let disk = Database::open(&path, "a").unwrap();
    assert_eq!(disk.query(order, [], |row| row.get::<_, String>(0)), before);
    assert_eq!(disk.integer("PRAGMA secure_delete", []), 1);
    assert_eq!((disk.events(0, 9999).len(), disk.last_event()), (2499, 2500));
    assert_eq!((disk.unknown(Id::ZERO, 9).len(), disk.usage(Shelf::STORED).len()), (0, 1));
}
