use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tagring_machine::Disk;
use tagring_machine::disk::{
    Event, Follow, Kept, Listed, MemoryDisk, Note, Retry, Return, Shelf, UNKNOWN,
};
use tagring_spec::digest::{Place, Range};
use tagring_spec::message::Mark;
use tagring_spec::record::RecordFields;
use tagring_spec::{Grain, Id, NodeRef, Record, Ring, RosterEntry, SecretKey, Split, Statement};

use super::*;

fn record(kind: u8, subject: u8, version: u64) -> Record {
    let uri: tagring_spec::PostUri = format!("https://a.example/{}", subject / 3).parse().unwrap();
    let statement = match kind {
        0 => Statement::Subscription,
        1 => Statement::Retraction { uri_hash: uri.uri_hash() },
        _ => Statement::Post { uri },
    };
    let origin = NodeRef {
        domain: "a.example".parse().unwrap(),
        url: "http://127.0.0.1:1".parse().unwrap(),
    };
    let tag = ["a", "b", "é"][usize::from(subject % 3)].parse().unwrap();
    Record::sign(statement, tag, version, origin, "test", &SecretKey::from_seed([1; 32]))
}

fn event(record: &Record) -> Event {
    let uri = match &record.statement {
        Statement::Post { uri } => Some(uri.clone()),
        Statement::Retraction { .. } if record.version > 5 => "https://a.example/1".parse().ok(),
        _ => None,
    };
    Event { time: record.version, record: record.clone(), uri }
}

fn change(disk: &mut dyn Disk, action: u8, record: &Record) {
    let (id, version, held) = (record.id(), record.version, Shelf::Held(record.ring()));
    let arrival = disk.last_arrival() + 1;
    match action {
        0 => disk.remove(held, id),
        1 => disk.expire(record.ring(), version / 2),
        2 => {
            let (copies, is_relayed, is_doubted) = (version as u8, version > 4, version > 8);
            let retry = Retry {
                due: version,
                failures: version as u32 % 3,
                copies,
                is_relayed,
                is_doubted,
            };
            disk.hasten(version + 5);
            disk.put(Shelf::Own, record.clone(), arrival);
            disk.schedule(id, version.is_multiple_of(2).then_some(retry));
        }
        3 => {
            disk.put(Shelf::Inbox, record.clone(), arrival);
            disk.add_event(disk.last_event() + version, event(record));
            disk.expire_events(version / 2);
        }
        4 => {
            let cursors = [(record.origin.url.clone(), "'\"".to_owned())].into();
            let again = Return { cursor: Some("7".to_owned()), due: Some(version), wait: 2 };
            let (tag, returns) = (record.tag.clone(), [(record.origin.url.clone(), again)].into());
            let follow = Follow { tag, since: 1, acknowledged: Some(version), cursors, returns };
            disk.set_follow(&record.tag, Some(follow).filter(|_| version > 3));
            let split = Split { level: 1, version, load: 9, reach: 2 };
            let kept = (version > 3).then_some(Kept { split, heard: 7 });
            disk.set_split(record.ring(), record.place().key, kept);
            disk.set_indices(record.ring(), vec![0, version as u8]);
            disk.set_contacts(record.ring(), vec![record.origin.url.clone().into()]);
        }
        10 | 11 => {
            disk.put(held, record.clone(), arrival);
            disk.set_known(id, false);
            disk.set_known(id, action == 11);
        }
        12 => {
            disk.set_note(Note::Known, id, Some(version).filter(|_| version > 2));
            disk.set_note(Note::Full, id, Some(version));
            disk.set_note(Note::Steady, Id::ZERO, Some(version));
            let expired = disk.expire_notes(Note::Known, version / 2, 2);
            disk.set_indices(Ring::Relay, expired.iter().map(|id| id.to_bytes()[9]).collect());
        }
        13 => disk.forget(&[record.place().key]),
        14 => {
            let (address, indices) = ([192, 0, 2, version as u8].into(), [vec![0], vec![1, 2]]);
            let secret = SecretKey::from_seed([1; 32]);
            let entry = RosterEntry::sign(
                record.origin.clone(),
                address,
                indices,
                version,
                "test",
                &secret,
            );
            let listed =
                Listed { entry: entry.into(), arrival: version, grain: Grain::of_nets(48) };
            disk.set_entry(&record.origin.domain, Some(listed).filter(|_| version > 3));
        }
        _ => disk.put(held, record.clone(), arrival),
    }
}

/// Everything that a disk says when asked about two records.
fn readings(disk: &dyn Disk, a: &Record, b: &Record) -> String {
    let (ring, key, since) = (a.ring(), a.place().key, b.version / 2);
    let (first, last) = (a.place().min(b.place()), a.place().max(b.place()));
    let ranges = [
        Range::ALL,
        Range { first, last },
        Range::of_keys(first.key, last.key),
        Range { first, last: Place { id: Id::MAX, ..last } },
        Range { first: Place::FIRST, last },
    ];
    let by_place = ranges.map(|range| {
        (
            disk.in_range(ring, range, since, 4),
            disk.nth_place(ring, range, since, 1),
            disk.digest(ring, range, since),
            (disk.size(ring, range), disk.largest(ring, range)),
        )
    });
    let by_tag = (
        disk.newest(key, since, None, 3),
        disk.newest(key, 0, Some(Mark::from(a)), 9),
        disk.arrivals(key, since, 5, 3),
        [Shelf::STORED, Shelf::Inbox].map(|on| disk.versions(on, key, (since, a.version + 1), 3)),
    );
    let own = (
        disk.own_about(a.statement.uri_hash().unwrap_or_default()),
        disk.retry(a.id()),
        disk.due(a.version, &[b.place().key], 2),
        [Shelf::Held(ring), Shelf::Own].map(|shelf| disk.usage(shelf)),
        disk.outbox_len(),
    );
    let rest = (
        disk.follow(&a.tag),
        disk.follows(Some(&b.tag), 1),
        disk.follows(None, 9),
        disk.events(1, 3),
        (disk.contacts(ring), disk.roster(), disk.size_before(ring, since)),
        (
            disk.next_split(ring, key),
            disk.kept(ring, key),
            disk.indices(ring),
            disk.splits(ring),
            disk.splits_len(ring),
        ),
    );
    let shares = (
        [UNKNOWN, "a.example"].map(|payer| (disk.share(ring, payer), disk.received(payer))),
        (
            disk.unknown(a.id(), 2),
            disk.is_known(b.id()),
            disk.own_after(b.version),
            disk.fewest_copies(),
        ),
        [Note::Known, Note::Full].map(|kind| disk.note(kind, b.id())),
        disk.note(Note::Steady, Id::ZERO),
    );
    let counts = (Ring::ALL.map(|ring| disk.count(ring)), disk.last_arrival(), disk.last_event());
    format!(
        "{:#?}",
        (
            Shelf::ALL.map(|shelf| disk.get(shelf, a.id())),
            by_place,
            by_tag,
            own,
            rest,
            shares,
            counts
        )
    )
}

#[test]
fn no_file_has_the_uri_a_round_after_its_retraction() {
    let dir = tempfile::tempdir().unwrap();
    let mut sqlite = Database::open(&dir.path().join("db"), "a").unwrap();
    let mut has_uri_after = |action, record: Record| {
        sqlite.transaction(|sqlite| change(sqlite, action, &record)).unwrap();
        let files = ["db", "db-wal"].map(|name| std::fs::read(dir.path().join(name)).unwrap());
        String::from_utf8_lossy(&files.concat()).contains("https://a.example/0")
    };
    assert!(has_uri_after(5, record(2, 0, 5)) && has_uri_after(5, record(1, 0, 6)));
    assert!(!has_uri_after(1, record(1, 0, 0)));
}

#[test]
fn sums_of_many_tags_follow_each_change() {
    let dir = tempfile::tempdir().unwrap();
    let mut sqlite = Database::open(&dir.path().join("db"), "a").unwrap();
    let (mut memory, model) = (MemoryDisk::default(), record(2, 0, 5));
    let tagged = |n: usize| {
        let tag = format!("tag{}", n * n % 3001).parse().unwrap();
        let statement = record(2, n as u8, 5).statement.clone();
        Record::from(RecordFields { tag, statement, ..RecordFields::clone(&model) })
    };
    let records: Vec<Record> = (0..2500).map(tagged).collect();
    let steps = records.iter().map(|r| (5, r)).chain(records.iter().step_by(3).map(|r| (0, r)));
    let work = |sqlite: &mut Database| {
        for (number, (action, a)) in steps.enumerate() {
            change(sqlite, action, a);
            change(&mut memory, action, a);
            if number % 97 == 0 {
                let b = &records[number / 2];
                assert_eq!(readings(sqlite, a, b), readings(&memory, a, b));
            }
        }
    };
    sqlite.transaction(work).unwrap();
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn sqlite_answers_as_the_memory_disk_does(steps in prop::collection::vec((0..15u8, 0..5u8, 0..15u8, 1..12u64), 2..80)) {
        let dir = tempfile::tempdir().unwrap();
        let open = || {
            let mut database = Database::open(&dir.path().join("db"), "a").unwrap();
            database.load_roster(Grain::of_nets(48));
            database
        };
        let (mut sqlite, mut memory) = (open(), MemoryDisk::default());
        let records: Vec<Record> = steps.iter().map(|&(_, kind, subject, version)| record(kind, subject, version)).collect();
        sqlite.transaction(|sqlite| {
            for (step, pair) in steps.iter().zip(records.windows(2)) {
                change(sqlite, step.0, &pair[0]);
                change(&mut memory, step.0, &pair[0]);
                assert_eq!(readings(sqlite, &pair[0], &pair[1]), readings(&memory, &pair[0], &pair[1]));
            }
        }).unwrap();
        drop(sqlite);
        prop_assert_eq!(readings(&open(), &records[0], &records[1]), readings(&memory, &records[0], &records[1]));
    }
}

#[test]
fn a_file_that_is_not_this_nodes_is_refused_and_left_alone() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let refusal = |identity| Database::open(&path, identity).err().unwrap().to_string();

    let first = Database::open(&path, "a").unwrap();
    assert!(refusal("a").contains("another node is using it"));
    drop(first);
    assert!(refusal("b").contains("belongs to a, not b"));
    Connection::open(&path).unwrap().execute("DELETE FROM node", []).unwrap();
    assert!(refusal("a").contains("lost its identity"));
    Connection::open(&path).unwrap().pragma_update(None, "user_version", 5).unwrap();
    assert!(refusal("a").contains("format 5"));
    Connection::open(&path).unwrap().pragma_update(None, "application_id", 7).unwrap();
    assert!(refusal("a").contains("another program"));
    std::fs::write(&path, "").unwrap();
    assert!(refusal("a").contains("lost its identity"));
    std::fs::write(&path, "shopping list ".repeat(100)).unwrap();
    assert!(refusal("a").contains("not a database"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "shopping list ".repeat(100));
}

#[test]
fn a_full_disk_fails_the_whole_transaction_and_keeps_earlier_ones() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("db");
    let mut database = Database::open(&path, "a").unwrap();
    database.transaction(|disk| change(disk, 9, &record(2, 0, 1))).unwrap();
    database.connection.pragma_update(None, "max_page_count", 1).unwrap();
    let filled = database
        .transaction(|disk| (1..=255).for_each(|subject| change(disk, 9, &record(2, subject, 1))));
    assert!(filled.unwrap_err().to_string().contains("full"));
    drop(database);
    assert_eq!(Database::open(&path, "a").unwrap().count(Ring::Storage), 1);
}

#[test]
fn the_file_is_no_larger_than_the_sizes_of_its_records() {
    let origin = record(2, 0, 1).origin.clone();
    // The worst cases: every tag used once, with short URIs and with those that just fill a page.
    for padding in [0, 900, 1600, 2000] {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("db");
        let mut database = Database::open(&path, "a").unwrap();
        let posts = (0..1000).map(|number| {
            let uri = format!("https://a.example/{number}{}", "x".repeat(padding)).parse().unwrap();
            let (tag, key) = (format!("t{number}").parse().unwrap(), SecretKey::from_seed([1; 32]));
            Record::sign(Statement::Post { uri }, tag, 1 << 40, origin.clone(), "test", &key)
        });
        let size = database.transaction(|disk| {
            posts.for_each(|post| change(disk, 9, &post));
            disk.size(Ring::Storage, Range::ALL)
        });
        drop(database);
        let (file, size) = (std::fs::metadata(&path).unwrap().len(), size.unwrap());
        assert!(file <= size, "{file} bytes on disk for a size of {size}, padding {padding}");
    }
}

#[test]
fn rows_that_no_digest_has_yet_count_after_a_restart_and_a_backup() {
    let dir = tempfile::tempdir().unwrap();
    let (path, mut memory) = (dir.path().join("db"), MemoryDisk::default());
    let (a, b) = (record(2, 0, 5), record(0, 1, 5));
    let mut sqlite = Database::open(&path, "a").unwrap();
    for number in 0..60 {
        // Held, own and received rows lie among one another. The first replace others, and leave gaps.
        let next =
            if number < 30 { record(number % 5, number % 7, 5) } else { record(2, number, 5) };
        let action = [5, 5, 2, 3][usize::from(number % 4)];
        sqlite.transaction(|sqlite| change(sqlite, action, &next)).unwrap();
        change(&mut memory, action, &next);
    }
    assert!(sqlite.unsummed.get() > 5);
    drop(sqlite);
    Connection::open(&path).unwrap().execute_batch("VACUUM").unwrap();
    let read = || Database::open(&path, "a")?.transaction(|sqlite| readings(sqlite, &a, &b));
    assert_eq!(read().unwrap(), readings(&memory, &a, &b));
    assert_eq!(read().unwrap(), readings(&memory, &a, &b));
}

#[test]
fn each_kind_of_record_and_event_comes_back_as_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let open = || Database::open(&dir.path().join("db"), "a").unwrap();
    let ended = RecordFields {
        statement: Statement::Unsubscription,
        ..RecordFields::clone(&record(0, 1, 5))
    };
    let records =
        [record(0, 0, 5), ended.into(), record(1, 2, 5), record(1, 3, 6), record(2, 8, 5)];
    let shelves = |record: &Record| [Shelf::Held(record.ring()), Shelf::Own, Shelf::Inbox];
    let events: Vec<_> = (1..).zip(records[2..].iter().map(event)).collect();
    let write = |disk: &mut Database| {
        for record in &records {
            shelves(record).into_iter().for_each(|shelf| disk.put(shelf, record.clone(), 1));
        }
        events.iter().for_each(|(number, event)| disk.add_event(*number, event.clone()));
    };
    open().transaction(write).unwrap();
    let mut disk = open();
    for record in &records {
        assert_eq!(
            shelves(record).map(|shelf| disk.get(shelf, record.id()).unwrap()),
            [0; 3].map(|_| record.clone())
        );
    }
    assert_eq!(disk.events(0, 9), events);
    disk.transaction(|disk| disk.expire_events(u64::MAX)).unwrap();
    drop(disk);
    let disk = open();
    assert_eq!((disk.events(0, 9).len(), disk.last_event()), (0, 3));
}
