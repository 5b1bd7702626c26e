//! A database opens only if it is whole, and a backup is whole or absent.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use tagring_folder::database::{Fault, Log, create, open};
use tagring_folder::{Layout, backup};

const LAYOUT: Layout = Layout { settings: "settings", database: "db", identity: 7 };

struct Writer {
    dir: PathBuf,
    connection: Connection,
    log: Log,
    root: tempfile::TempDir,
}

impl Writer {
    fn start() -> Self {
        let root = tempfile::tempdir().unwrap();
        let dir = root.path().join("live");
        tagring_folder::init(&dir, &[("settings", "a".into())]).unwrap();
        create(&dir.join("db"), 7, |new| new.execute_batch("CREATE TABLE rows (n)")).unwrap();
        let connection = open(&dir.join("db"), 7).unwrap();
        let log = Log::start(&connection, 7, 10).unwrap();
        Self { dir, connection, log, root }
    }

    fn write(&mut self) {
        self.connection.execute("INSERT INTO rows VALUES (1)", []).unwrap();
        self.log.trim(&self.connection).unwrap();
    }

    /// Copies these files as `cp` would, and returns the copy's database.
    fn cp(&self, names: &[&str]) -> PathBuf {
        let copy = tempfile::tempdir_in(&self.root).unwrap().keep();
        names.iter().for_each(|name| _ = fs::copy(self.dir.join(name), copy.join(name)).unwrap());
        copy.join("db")
    }
}

fn rows(path: &Path) -> Result<u32, Fault> {
    Ok(open(path, 7)?.query_row("SELECT count(*) FROM rows", [], |row| row.get(0))?)
}

#[test]
fn a_copy_without_the_log_is_refused_however_often_the_log_was_folded() {
    let mut writer = Writer::start();
    for written in 1..=45 {
        writer.write();
        if written == 30 {
            assert!(writer.log.erase(&writer.connection).unwrap());
        }
        let copy = writer.cp(&["db"]);
        for _ in 0..2 {
            assert!(matches!(rows(&copy), Err(Fault::WithoutLog { .. })), "after {written}");
        }
        // This is also what a crash leaves. The second opening finds the log gone.
        let copy = writer.cp(&["db", "db-wal"]);
        assert_eq!((rows(&copy).unwrap(), rows(&copy).unwrap()), (written, written));
    }
    assert!(writer.dir.join("db-wal").metadata().unwrap().len() < 15 * 4096);

    let copy = writer.cp(&["db"]);
    fs::write(copy.with_file_name("db-wal"), "").unwrap();
    for _ in 0..2 {
        assert!((30..=45).contains(&rows(&copy).unwrap()), "an empty log accepts the loss");
    }
    drop(writer.connection);
    assert!(!writer.dir.join("db-wal").exists());
    assert_eq!(rows(&writer.dir.join("db")).unwrap(), 45);
}

#[test]
fn a_log_of_many_small_commits_is_folded_before_it_is_full() {
    let mut writer = Writer::start();
    writer.log = Log::start(&writer.connection, 7, 10_000).unwrap();
    writer.connection.pragma_update(None, "synchronous", "OFF").unwrap();
    (0..3000).for_each(|_| writer.write());
    let pages = writer.dir.join("db-wal").metadata().unwrap().len() / 4096;
    assert!((1000..1100).contains(&pages), "{pages}");
}

#[test]
fn what_is_left_of_a_database_is_refused_and_kept() {
    let mut writer = Writer::start();
    writer.write();
    let copy = writer.cp(&["db-wal"]);
    assert!(matches!(create(&copy, 7, |_| Ok(())), Err(Fault::OnlyLog { .. })));
    fs::write(&copy, "").unwrap();
    assert!(matches!(rows(&copy), Err(Fault::Empty)));
    assert!(copy.with_file_name("db-wal").exists());

    let blank = writer.cp(&[]);
    Connection::open(&blank).unwrap().execute_batch("PRAGMA journal_mode = WAL").unwrap();
    assert!(matches!(rows(&blank), Err(Fault::Empty)));
    assert!(matches!(open(&writer.dir.join("db"), 8), Err(Fault::Foreign)));
}

#[test]
fn a_reader_does_not_hold_up_the_writer() {
    let mut writer = Writer::start();
    let reader = open(&writer.dir.join("db"), 7).unwrap();
    reader.execute_batch("BEGIN; SELECT count(*) FROM rows").unwrap();
    (0..30).for_each(|_| writer.write());
    assert!(!writer.log.erase(&writer.connection).unwrap());
    drop(reader);
    assert!(writer.log.erase(&writer.connection).unwrap());
}

#[test]
fn a_backup_has_every_file_and_is_private() {
    let mut writer = Writer::start();
    writer.write();
    let (outside, dest) = (writer.root.path().join("key"), writer.root.path().join("a b/it's"));
    tagring_folder::init(&writer.dir.join("tls"), &[("chain", "b".into())]).unwrap();
    fs::write(&outside, "c").unwrap();
    fs::set_permissions(&outside, fs::Permissions::from_mode(0o640)).unwrap();
    symlink(&outside, writer.dir.join("key")).unwrap();
    symlink(&writer.dir, writer.dir.join("loop")).unwrap();
    backup(&writer.dir, &dest, &[LAYOUT]).unwrap();
    fs::remove_file(outside).unwrap();

    assert_eq!(fs::read_dir(&dest).unwrap().count(), 5);
    assert_eq!(rows(&dest.join("db")).unwrap(), 1);
    let texts = ["settings", "tls/chain", "key"].map(|name| fs::read_to_string(dest.join(name)));
    assert_eq!(texts.map(Result::unwrap), ["a", "b", "c"]);
    for (name, mode) in [("", 0o700), ("db", 0o600), ("key", 0o640), ("tls", 0o700)] {
        assert_eq!(dest.join(name).metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

#[test]
fn a_backup_that_cannot_be_made_replaces_nothing_and_leaves_nothing() {
    let writer = Writer::start();
    let (root, dest) = (writer.root.path(), writer.root.path().join("backup"));
    let fault = |dir: &Path, dest: &Path| backup(dir, dest, &[LAYOUT]).unwrap_err().to_string();
    assert!(fault(root, &dest).contains("there is no settings in it"));
    assert!(fault(&writer.dir, root).contains("new or empty folder"));
    assert!(fault(&writer.dir, &writer.dir).contains("new or empty folder"));
    assert!(fault(&writer.dir, &writer.dir.join("inner")).contains("inside the folder"));
    let copy = writer.cp(&["db", "settings"]);
    assert!(fault(copy.parent().unwrap(), &dest).contains("lost its identity"));
    fs::write(&copy, "shopping list ".repeat(100)).unwrap();
    assert!(fault(copy.parent().unwrap(), &dest).contains("it is damaged"));
    assert!(!dest.exists() && !writer.dir.join("inner").exists());
    assert_eq!(rows(&writer.dir.join("db")).unwrap(), 0);
}
