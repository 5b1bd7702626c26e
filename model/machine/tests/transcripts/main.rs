//! Narrated transcripts of the machine, to be read beside the chapters of the spec.
//!
//! Each file in `chapters/` is both a script and its snapshot. A line that starts with `>` is a
//! command, the indented lines below it are what came of it, and the rest is prose. The test runs
//! the commands again, and must arrive at the same file. `script.rs` lists the commands, and
//! `notation.rs` says how hosts, keys and records are written.

mod facts;
mod network;
mod notation;
mod script;

use std::fs;
use std::path::Path;

const INDENT: &str = "    ";

#[test]
fn the_machine_does_what_the_transcripts_say() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/transcripts/chapters");
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> = files.filter(|path| path.extension() == Some("snap".as_ref())).collect();
    assert!(!files.is_empty());
    // A thread for each, so that one run shows all that differ.
    std::thread::scope(|scope| {
        for path in &files {
            let name = path.file_stem().unwrap().to_str().unwrap();
            let thread = std::thread::Builder::new().name(name.to_owned());
            thread.spawn_scoped(scope, move || check(name, path)).unwrap();
        }
    });
}

fn check(name: &str, path: &Path) {
    let file = fs::read_to_string(path).unwrap();
    let mut network = network::Network::default();
    let mut transcript = String::new();
    let after_header = file.lines().skip(1).skip_while(|line| *line != "---").skip(1);
    for line in after_header.filter(|line| !line.starts_with(INDENT)) {
        transcript += &format!("{line}\n");
        if let Some(command) = line.strip_prefix('>') {
            for output in script::run(command, &mut network) {
                transcript += &format!("{INDENT}{output}\n");
            }
        }
    }
    insta::with_settings!(
        { snapshot_path => "chapters", prepend_module_to_snapshot => false, omit_expression => true },
        { insta::assert_snapshot!(name, transcript) }
    );
}
