//! `tagring backup`, of a node that is at work.

use std::fs;
use std::path::Path;
use std::sync::Mutex;

use crate::rig::{Cluster, eventually, tagring};

fn refusal(dir: &Path) -> String {
    let output = tagring("node", dir, &[]).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_backup_under_load_restores_all_that_was_acknowledged_before_it() {
    let (cluster, backups) = (Cluster::start(1), tempfile::tempdir().unwrap());
    let (node, acknowledged) = (&cluster.nodes[0], Mutex::new(Vec::new()));
    node.json("publish", &[&node.uri("gone"), "a"]);
    node.json("retract", &[&node.uri("gone")]);
    let write = |writer: u32| {
        for uri in (0..).map(|post| node.uri(format!("{writer}-{post}"))) {
            if !node.output("publish", &[&uri, "a", "b", "c"]).status.success() {
                break;
            }
            acknowledged.lock().unwrap().push(uri);
        }
    };
    let taken = std::thread::scope(|scope| {
        let _writers = [1, 2, 3].map(|writer| scope.spawn(move || write(writer)));
        let taken = [20, 40, 60].map(|posts| {
            eventually("the node is busy", || acknowledged.lock().unwrap().len() > posts);
            let before = acknowledged.lock().unwrap().clone();
            let dest = backups.path().join(posts.to_string());
            let output = node.output("backup", &[dest.to_str().unwrap()]);
            (dest, before, output)
        });
        node.kill();
        taken
    });

    fs::remove_file(node.dir().join("tagring.db-wal")).unwrap();
    assert!(refusal(node.dir()).contains("without its log"));
    fs::write(node.dir().join("tagring.db"), "").unwrap();
    assert!(refusal(node.dir()).contains("lost its identity"));

    for (dest, before, output) in taken {
        assert!(output.status.success(), "{output:?}");
        assert_eq!(node.output("backup", &[dest.to_str().unwrap()]).status.code(), Some(1));
        fs::remove_dir_all(node.dir()).unwrap();
        fs::rename(dest, node.dir()).unwrap();
        let _restored = node.restart();
        eventually("the outbox is empty", || node.json("status", &[])["outbox"] == 0);
        let [a, b, c] = ["a", "b", "c"].map(|tag| {
            let mut history = node.history(tag);
            history.sort();
            history
        });
        assert!(a == b && b == c, "a post's tags are one transaction");
        assert!(before.iter().all(|uri| a.contains(uri)));
    }
}
