//! `tagring test`, `replay` and `explain`, run as a user runs them.
//!
//! Faulty nodes are the reference node behind a filter that changes what it is told, and faulty
//! adapters are shell scripts.

mod adapters;
mod messages;
#[cfg(target_os = "linux")]
mod public;
mod scenarios;
mod verdicts;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

const TAGRING: &str = env!("CARGO_BIN_EXE_tagring");

/// A folder to run in, which is also the run's temporary folder.
struct Desk(TempDir);

struct Run {
    code: i32,
    stdout: String,
    stderr: String,
}

impl Desk {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> &Path {
        self.0.path()
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// Writes the script of the adapter `sh adapter`.
    fn with_adapter(script: &str) -> Self {
        let desk = Self::new();
        desk.write("adapter", script);
        desk
    }

    /// The reference adapter, with a `sed` script applied to each line that it reads and writes.
    fn with_edits(input: &str, output: &str) -> Self {
        Self::with_adapter(&format!(
            r#"edit() {{ while IFS= read -r line; do
                case $line in *'"start"'*|*'"eval"'*|*'"profiles"'*) printf '%s\n' "$line" | sed "$1";; *) printf '%s\n' "$line";; esac
            done; }}
            edit '{input}' | "$TAGRING" adapter 2>/dev/null | edit '{output}'"#
        ))
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(TAGRING);
        command.args(shlex::split(line).unwrap()).current_dir(self.path());
        command.env("TAGRING", TAGRING).env("TMPDIR", self.path());
        command
    }

    fn run(&self, line: &str) -> Run {
        let output = self.command(line).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap().replace(TAGRING, "tagring");
        Run {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Runs `tagring test` on the desk's adapter.
    fn test(&self, flags: &str) -> Run {
        self.run(&format!("test --adapter 'sh adapter' {flags}"))
    }
}

impl Run {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "no {text:?} in:\n{}", self.stdout);
        self
    }

    #[track_caller]
    fn complains(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "no {text:?} in:\n{}", self.stderr);
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// The `verdict` of each case.
    fn verdicts(&self) -> Vec<String> {
        let cases = self.json()["cases"].as_array().unwrap().clone();
        cases.iter().map(|case| case["verdict"].as_str().unwrap().to_owned()).collect()
    }
}
