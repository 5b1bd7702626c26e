//! Real `tagring` processes. Time here is only a watchdog.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

const WATCHDOG: Duration = Duration::from_secs(120);

pub(crate) fn tagring(command: &str, dir: &Path, args: &[&str]) -> Command {
    let mut tagring = Command::new(env!("CARGO_BIN_EXE_tagring"));
    tagring.args([command, "--dir"]).arg(dir).args(args);
    tagring
}

/// A command that runs until it is dropped.
pub(crate) struct Running {
    child: Child,
    pub(crate) stdout: Lines,
    pub(crate) stderr: Lines,
}

pub(crate) struct Lines(Receiver<String>);

impl Running {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self {
            stdout: Lines::of(child.stdout.take().unwrap()),
            stderr: Lines::of(child.stderr.take().unwrap()),
            child,
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.child), Signal::TERM).unwrap();
        let status = self.child.wait().unwrap();
        assert!(status.success() || std::thread::panicking(), "{status}");
    }
}

impl Lines {
    fn of(pipe: impl Read + Send + 'static) -> Self {
        let (lines, receiver) = channel();
        std::thread::spawn(move || {
            BufReader::new(pipe).lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
        });
        Self(receiver)
    }

    pub(crate) fn next(&self) -> String {
        self.0.recv_timeout(WATCHDOG).expect("no further line came")
    }

    pub(crate) fn next_json(&self) -> Value {
        serde_json::from_str(&self.next()).unwrap()
    }
}

pub(crate) struct Cluster {
    pub(crate) nodes: Vec<Node>,
    _process: Running,
    _dir: tempfile::TempDir,
}

#[derive(Clone)]
pub(crate) struct Node(Value);

impl Cluster {
    pub(crate) fn start(nodes: usize) -> Self {
        Self::with(nodes, &[])
    }

    pub(crate) fn with(nodes: usize, options: &[&str]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let process = Running::start(tagring(
            "cluster",
            dir.path(),
            &[&["--nodes", &nodes.to_string(), "--json"], options].concat(),
        ));
        let nodes = process.stdout.next_json()["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .cloned()
            .map(Node)
            .collect();
        Self { nodes, _process: process, _dir: dir }
    }
}

impl Node {
    pub(crate) fn dir(&self) -> &Path {
        Path::new(self.0["dir"].as_str().unwrap())
    }

    pub(crate) fn command(&self, command: &str, args: &[&str]) -> Command {
        tagring(command, self.dir(), args)
    }

    pub(crate) fn output(&self, command: &str, args: &[&str]) -> Output {
        self.command(command, args).output().unwrap()
    }

    pub(crate) fn json(&self, command: &str, args: &[&str]) -> Value {
        let output = self.output(command, &[args, &["--json"]].concat());
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub(crate) fn uri(&self, post: impl std::fmt::Display) -> String {
        format!("https://{}/posts/{post}", self.0["domain"].as_str().unwrap())
    }

    pub(crate) fn history(&self, tag: &str) -> Vec<String> {
        let history = self.json("history", &[tag]);
        history["posts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|post| post["uri"].as_str().unwrap().to_owned())
            .collect()
    }

    pub(crate) fn held(&self) -> u64 {
        self.json("status", &[])["held"]["storage"].as_u64().unwrap()
    }

    pub(crate) fn is_up(&self) -> bool {
        self.output("status", &[]).status.success()
    }

    pub(crate) fn kill(&self) {
        kill_process(Pid::from_raw(self.0["pid"].as_i64().unwrap() as i32).unwrap(), Signal::KILL)
            .unwrap();
        eventually("the node is gone", || !self.is_up());
    }

    pub(crate) fn restart(&self) -> Running {
        let running = Running::start(self.command("node", &[]));
        eventually("the node is back", || self.is_up());
        running
    }
}

pub(crate) fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < WATCHDOG, "it never came about that {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}
