//! Exporting and verifying, in folders that hold other things.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tagring_bundle::{Error, export, verify};
use tagring_spec::Id;
use tempfile::{TempDir, tempdir};

fn bundle() -> TempDir {
    let dir = tempdir().unwrap();
    export(dir.path()).unwrap();
    dir
}

fn snapshot(dir: &Path) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(dir).into_iter().map(|entry| entry.unwrap().into_path());
    let read = |path: PathBuf| {
        Some((path.strip_prefix(dir).unwrap().to_owned(), fs::read_to_string(&path).ok()?))
    };
    entries.filter_map(read).collect()
}

fn manifest(dir: &Path) -> Value {
    serde_json::from_slice(&fs::read(dir.join("manifest.json")).unwrap()).unwrap()
}

/// Makes the bundle one that was exported with `text` at `path`.
fn pretend_exported(dir: &Path, path: &str, text: &str) {
    let mut manifest = manifest(dir);
    manifest["files"][path] = json!(Id::hash(&[text.as_bytes()]));
    fs::write(dir.join("manifest.json"), manifest.to_string()).unwrap();
    fs::write(dir.join(path), text).unwrap();
}

fn assert_in_the_way(dir: &Path, path: &str) {
    let before = snapshot(dir);
    let refusal = export(dir).unwrap_err();
    assert!(matches!(&refusal, Error::InTheWay(at) if *at == dir.join(path)), "{refusal}");
    assert!(snapshot(dir) == before, "a refused export changed the folder");
}

#[test]
fn exports_are_identical_and_intact() {
    let (first, second) = (bundle(), bundle());
    export(second.path()).unwrap();
    let files = snapshot(first.path());
    assert!(files == snapshot(second.path()));
    let report = verify(first.path()).unwrap();
    assert!(report.is_intact(), "{report}");
    assert_eq!(report.files, files.len() - 1);
    assert!(files[Path::new("LICENSE-MIT")].starts_with("MIT License"));
    assert!(files[Path::new("LICENSE-APACHE")].contains("Apache License"));
    assert!(files[Path::new("LICENSE-UNICODE")].starts_with("UNICODE LICENSE V3"));
}

#[test]
fn links_stay_within_the_bundle() {
    let dir = bundle();
    let mut links = 0;
    for (page, text) in snapshot(dir.path()) {
        if page.extension().is_some_and(|extension| extension == "md") {
            for link in text.split("](").skip(1).filter(|link| !link.starts_with("http")) {
                let target = link.split([')', '#']).next().unwrap();
                let folder = dir.path().join(page.parent().unwrap());
                assert!(folder.join(target).exists(), "{page:?} links to {target}");
                links += 1;
            }
        }
    }
    assert!(links > 20);
}

#[test]
fn export_updates_an_earlier_bundle_and_keeps_what_is_not_its_own() {
    let dir = bundle();
    let dir = dir.path();
    pretend_exported(dir, "vectors/add.json", "older");
    pretend_exported(dir, "vectors/dropped.json", "older");
    pretend_exported(dir, "vectors/edited.json", "older");
    fs::write(dir.join("vectors/edited.json"), "mine").unwrap();
    fs::write(dir.join("notes.txt"), "mine").unwrap();
    export(dir).unwrap();
    let report = verify(dir).unwrap();
    assert!(report.changed.is_empty() && report.missing.is_empty(), "{report}");
    assert_eq!(report.extra, ["notes.txt", "vectors/edited.json"]);
}

#[test]
fn export_finishes_one_that_was_cut_short() {
    let dir = bundle();
    fs::remove_file(dir.path().join("manifest.json")).unwrap();
    fs::remove_file(dir.path().join("vectors/net.json")).unwrap();
    export(dir.path()).unwrap();
    assert!(verify(dir.path()).unwrap().is_intact());
}

#[test]
fn export_refuses_a_folder_that_is_no_bundle() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("notes.txt"), "mine").unwrap();
    assert_in_the_way(dir.path(), "notes.txt");

    fs::write(dir.path().join("manifest.json"), r#"{"name": "my-app"}"#).unwrap();
    let before = snapshot(dir.path());
    assert!(matches!(export(dir.path()), Err(Error::Manifest { .. })));
    assert_eq!(snapshot(dir.path()), before);
}

#[test]
fn export_refuses_to_replace_an_edited_file_or_a_folder() {
    let dir = bundle();
    let guide = dir.path().join("README.md");
    fs::write(&guide, "mine").unwrap();
    assert_in_the_way(dir.path(), "README.md");
    fs::remove_file(&guide).unwrap();
    fs::create_dir(&guide).unwrap();
    assert_in_the_way(dir.path(), "README.md");
}

#[test]
fn links_are_not_followed() {
    let (dir, elsewhere) = (bundle(), tempdir().unwrap());
    for name in ["LICENSE-MIT", "vectors"] {
        fs::rename(dir.path().join(name), elsewhere.path().join(name)).unwrap();
        symlink(elsewhere.path().join(name), dir.path().join(name)).unwrap();
    }
    let report = verify(dir.path()).unwrap();
    assert_eq!(report.changed, ["LICENSE-MIT"]);
    assert_eq!(report.extra, ["vectors"]);
    assert_eq!(report.missing.len(), tagring_vectors::FILES.len());

    assert_in_the_way(dir.path(), "LICENSE-MIT");
    fs::remove_file(dir.path().join("LICENSE-MIT")).unwrap();
    assert_in_the_way(dir.path(), "vectors");
}

#[test]
fn a_damaged_manifest_is_refused_with_its_fault() {
    let dir = bundle();
    let good = manifest(dir.path());
    let with = |field: &str, value: Value| {
        let mut manifest = good.clone();
        manifest[field] = value;
        manifest.to_string()
    };
    let listing = |path: &str| with("files", json!({ path: Id::ZERO }));
    for (text, fault) in [
        (good.to_string()[..200].to_owned(), "EOF"),
        ("[".repeat(100_000), "invalid type"),
        ("{}".to_owned(), "missing field"),
        (with("schema", json!("tagring-bundle/2")), "not \"tagring-bundle/2\""),
        (with("files", json!({})), "lists no files"),
        (with("files", json!({ "README.md": "abc" })), "64 lower-case hex digits"),
        (with("files", json!("\u{1b}[2J".repeat(10_000))), "invalid type"),
        (listing("../outside"), "cannot list"),
        (listing("/outside"), "cannot list"),
        (listing("manifest.json"), "cannot list"),
    ] {
        fs::write(dir.path().join("manifest.json"), text).unwrap();
        for refusal in [verify(dir.path()).unwrap_err(), export(dir.path()).unwrap_err()] {
            let message = refusal.to_string();
            assert!(matches!(refusal, Error::Manifest { .. }), "{message}");
            assert!(message.contains(fault), "{message}");
            assert!(message.len() < 600 && !message.contains('\u{1b}'), "{message}");
        }
    }
}

#[test]
fn files_over_the_limit_are_not_read() {
    let dir = bundle();
    let grow = |name| fs::File::create(dir.path().join(name)).unwrap().set_len(1 << 33).unwrap();
    grow("README.md");
    assert_eq!(verify(dir.path()).unwrap().changed, ["README.md"]);
    grow("manifest.json");
    assert!(verify(dir.path()).unwrap_err().to_string().contains("at most 64 MiB"));
}
