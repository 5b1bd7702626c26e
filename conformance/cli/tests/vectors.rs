//! `tagring vectors`, as a user runs it.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::tempdir;

/// Runs a subcommand in `dir`, expects this exit code, and gives its stdout and stderr.
fn vectors(dir: &Path, arguments: &[&str], code: i32) -> (String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tagring"));
    let output = command.current_dir(dir).arg("vectors").args(arguments).output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|b| String::from_utf8(b).unwrap());
    assert_eq!(output.status.code(), Some(code), "{stdout}{stderr}");
    (stdout, stderr)
}

#[test]
fn generate_writes_only_where_it_is_expected() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    assert!(vectors(dir, &["generate"], 2).1.contains("no folder \"vectors\""));
    assert_eq!(fs::read_dir(dir).unwrap().count(), 0);

    fs::create_dir(dir.join("vectors")).unwrap();
    vectors(dir, &["generate"], 0);
    vectors(dir, &["generate", "new/folder"], 0);
    for (path, text) in tagring_bundle::generate() {
        for folder in ["vectors", "new/folder"] {
            assert!(fs::read_to_string(dir.join(folder).join(&path)).unwrap() == text, "{path}");
        }
    }
}

#[test]
fn verify_names_each_file_that_differs() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    vectors(dir, &["export", "."], 0);
    assert!(vectors(dir, &["verify", "."], 0).0.contains("intact"));

    fs::write(dir.join("vectors/add.json"), "{}").unwrap();
    fs::remove_file(dir.join("spec/unicode.json")).unwrap();
    fs::write(dir.join("vectors/\u{1b}[2J"), "").unwrap();
    assert_eq!(
        vectors(dir, &["verify", "."], 1).0,
        "changed: vectors/add.json\n\
         missing: spec/unicode.json\n\
         extra: vectors/\\u{1b}[2J\n\
         The bundle is damaged: 1 changed, 1 missing, 1 extra.\n"
    );
    let report: Value =
        serde_json::from_str(&vectors(dir, &["verify", ".", "--json"], 1).0).unwrap();
    assert_eq!(report["missing"], json!(["spec/unicode.json"]));
}

#[test]
fn diff_names_what_differs_and_fails_only_within_one_version() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    let edit = |path: &str, edit: &dyn Fn(&mut Value)| {
        let mut value = serde_json::from_slice(&fs::read(dir.join(path)).unwrap()).unwrap();
        edit(&mut value);
        fs::write(dir.join(path), value.to_string()).unwrap();
    };
    vectors(dir, &["export", "old"], 0);
    vectors(dir, &["export", "new"], 0);
    assert_eq!(vectors(dir, &["diff", "old", "new"], 0).0, "0 added, 0 changed, 0 removed.\n");

    edit("old/requirements.json", &|all| all[0]["id"] = json!("GONE-1"));
    edit("old/vectors/add.json", &|file| {
        file["cases"][0]["value"] = json!("0");
        file["cases"][1]["name"] = json!("gone");
    });
    let report: Value =
        serde_json::from_str(&vectors(dir, &["diff", "old", "new", "--json"], 1).0).unwrap();
    assert_eq!(report["added"][1], "vector/add/past-2-53");
    assert_eq!(report["changed"], json!(["vector/add/small"]));
    assert_eq!(report["removed"], json!(["GONE-1", "vector/add/gone"]));

    edit("old/vectors/add.json", &|file| file["spec_version"] = json!("0.1"));
    assert!(
        vectors(dir, &["diff", "old", "new"], 0).0.ends_with("2 added, 1 changed, 2 removed.\n")
    );
    edit("old/vectors/add.json", &|file| *file = json!([]));
    assert!(vectors(dir, &["diff", "old", "new"], 1).1.contains("add.json"));
    assert!(vectors(dir, &["diff", "nowhere", "new"], 2).1.contains("nowhere"));
}

#[test]
fn refused_input_exits_1_and_a_run_that_cannot_be_made_exits_2() {
    let dir = tempdir().unwrap();
    let dir = dir.path();
    fs::write(dir.join("notes.txt"), "mine").unwrap();
    assert!(vectors(dir, &["export", "."], 1).1.contains("notes.txt"));
    assert!(vectors(dir, &["verify", "."], 1).1.contains("it is missing"));
    assert!(vectors(dir, &["verify", "nowhere"], 2).1.contains("nowhere"));
    assert!(vectors(dir, &["export", "notes.txt"], 2).1.contains("notes.txt"));
}
