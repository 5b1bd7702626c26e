//! Backups of a bridge at work, and copies that are none.

use std::fs;

use tagring_bridge::folder::{DATABASE, LAYOUT, STARTED};
use tagring_bridge::{Running, doctor};

use crate::rig::{Rig, id};

#[tokio::test]
async fn a_backup_under_load_restores_all_that_was_acknowledged_before_it() {
    let (mut rig, backups) = (Rig::new().await, tempfile::tempdir().unwrap());
    rig.follow("fan", &rig.tag("cats")).await;
    let (dir, dest) = (rig.dir.path().to_owned(), backups.path().join("monday"));
    let (mut posts, mut backup) = (Vec::new(), None::<std::thread::JoinHandle<_>>);
    while posts.len() < 60 || !backup.as_ref().unwrap().is_finished() {
        posts.push(rig.home.post("ann", &posts.len().to_string(), &["cats"]));
        rig.send("ann", "Create", posts.last().unwrap().clone()).await;
        if posts.len() == 40 {
            let (dir, dest) = (dir.clone(), dest.clone());
            backup =
                Some(std::thread::spawn(move || tagring_folder::backup(&dir, &dest, &[LAYOUT])));
        }
    }
    backup.unwrap().join().unwrap().unwrap();
    rig.kill();
    fs::remove_dir_all(&dir).unwrap();
    fs::rename(dest, &dir).unwrap();
    assert_eq!(rig.rows("pragma_integrity_check WHERE integrity_check = 'ok'"), 1);
    rig.start().await;

    // Only a bridge that has the post, the follow and the Announce can undo it.
    for post in &posts[..40] {
        rig.listed(post, &["cats"]).await;
    }
    rig.idle().await;
    for post in &posts[..40] {
        rig.send("ann", "Delete", id(post)).await;
        rig.listed(post, &[]).await;
    }
    rig.idle().await;
    assert_eq!(rig.home.received("Undo").len(), 40);
}

#[tokio::test]
async fn a_folder_whose_database_has_lost_its_identity_is_refused() {
    let mut rig = Rig::new().await;
    rig.follow("fan", &rig.tag("cats")).await;
    let (dir, path) = (rig.dir.path().to_owned(), rig.dir.path().join(DATABASE));
    // By another process, since closing the file would drop the locks of this one.
    let without_log = std::process::Command::new("cat").arg(&path).output().unwrap().stdout;
    rig.kill();
    let refuses = async |cause: &str| {
        let start = Running::start(&dir).await.err().unwrap();
        for fault in [start, doctor::examine(&dir).await.unwrap_err()].map(|e| e.to_string()) {
            assert!(fault.contains("lost its identity") && fault.contains(cause), "{fault}");
        }
    };
    fs::write(&path, without_log).unwrap();
    refuses("bridge.db-wal").await;
    fs::write(&path, "").unwrap();
    refuses("it is empty").await;
    // This is all that a copy of a young bridge.db of 0.1 has.
    rig.sql("PRAGMA journal_mode = WAL");
    refuses("it is empty").await;
    fs::remove_file(&path).unwrap();
    refuses("it is missing").await;
    fs::remove_file(dir.join(STARTED)).unwrap();
    rig.start().await;
    assert_eq!(rig.rows("follows"), 0);
}
