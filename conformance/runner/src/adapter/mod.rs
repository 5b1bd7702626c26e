//! The runner's side of the adapter contract, and the processes behind it.

mod pipes;

use std::collections::{BTreeSet, VecDeque};
use std::fmt;
use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::str::FromStr;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tagring_spec::adapter::{CONTRACT_VERSION, Command, Hello, MAX_LINE, Op, Response};
use tokio::signal::unix::{SignalKind, signal};

use self::pipes::Pipes;
use crate::error::excerpt;
use crate::report::printable;
use crate::wording::plain;
use crate::{Error, diagnosis};

/// How much of an adapter's standard error is kept, in bytes.
const STDERR_TAIL: usize = 2000;

/// The program and arguments that start an adapter. No shell is involved.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdapterCommand(Vec<String>);

impl AdapterCommand {
    /// The reference node's adapter: this executable with the argument `adapter`.
    pub fn reference() -> Result<Self, Error> {
        Ok(Self(vec![std::env::current_exe()?.to_string_lossy().into_owned(), "adapter".into()]))
    }

    /// A line on what is wrong with the command, or nothing.
    fn hint(&self) -> String {
        diagnosis::of_command(&self.0).map(|hint| format!("\n{hint}")).unwrap_or_default()
    }
}

impl FromStr for AdapterCommand {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self, Error> {
        match shlex::split(line.trim()) {
            Some(words) if !words.is_empty() => Ok(Self(words)),
            Some(_) => Err(Error::Usage("the adapter's command is empty".into())),
            None => Err(Error::Usage("the adapter's command has an unclosed quote".into())),
        }
    }
}

impl fmt::Display for AdapterCommand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&shlex::try_join(self.0.iter().map(String::as_str)).unwrap_or_default())
    }
}

/// Adapters of one command that run no node, kept for the next case.
pub struct Pool {
    command: AdapterCommand,
    watchdog: Duration,
    idle: Mutex<Vec<Adapter>>,
}

impl Pool {
    pub(crate) fn new(command: AdapterCommand, watchdog: Duration) -> Self {
        Self { command, watchdog, idle: Mutex::default() }
    }

    pub(crate) async fn take(&self) -> Result<Adapter, Error> {
        let idle = lock(&self.idle).pop();
        match idle {
            Some(adapter) => Ok(adapter),
            None => self.fresh().await,
        }
    }

    /// An adapter that has run no node, and so remembers nothing.
    pub(crate) async fn fresh(&self) -> Result<Adapter, Error> {
        let mut adapter = Adapter::spawn(&self.command, self.watchdog)?;
        let hello: Hello = adapter.call(Op::Hello).await?;
        let version = tagring_spec::SPEC_VERSION;
        let is_known = |theirs: &String| crate::vectors::READS.contains(&theirs.as_str());
        if hello.contract != CONTRACT_VERSION || !hello.spec_versions.iter().any(is_known) {
            return Err(adapter.broken(format!(
                "speaks contract {} and specifications {:?}; this runner needs contract \
                 {CONTRACT_VERSION} and specification {version}",
                hello.contract, hello.spec_versions
            )));
        }
        adapter.hello = Some(hello);
        Ok(adapter)
    }

    pub(crate) fn give_back(&self, adapter: Adapter) {
        if adapter.pipes.is_open() && adapter.awaited.is_none() {
            lock(&self.idle).push(adapter);
        }
    }
}

impl Drop for Pool {
    /// Lets the adapters exit by themselves, so that they can write coverage data and the like.
    fn drop(&mut self) {
        let mut idle = lock(&self.idle);
        idle.iter_mut().for_each(|adapter| adapter.pipes.close());
        let deadline = Instant::now() + Duration::from_secs(2);
        idle.iter().for_each(|adapter| adapter.await_exit(deadline));
    }
}

/// One adapter process, in a process group of its own. Dropping it kills the group.
pub(crate) struct Adapter {
    pub(crate) hello: Option<Hello>,
    command: AdapterCommand,
    watchdog: Duration,
    child: Child,
    pipes: Pipes,
    stderr: Arc<Mutex<VecDeque<u8>>>,
    stderr_reader: JoinHandle<()>,
    last_id: u64,
    /// The operation whose response has not come.
    awaited: Option<&'static str>,
}

/// An adapter's `error` and `detail`.
pub(crate) type Refusal = (String, String);

impl Adapter {
    fn spawn(command: &AdapterCommand, watchdog: Duration) -> Result<Self, Error> {
        watch_signals()?;
        let mut leftovers = lock(&LEFTOVERS);
        let mut child = std::process::Command::new(&command.0[0])
            .args(&command.0[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()
            .map_err(|cause| {
                Error::Adapter(format!(
                    "cannot start the adapter `{command}`: {cause}{}",
                    command.hint()
                ))
            })?;
        leftovers.groups.insert(child.id());
        drop(leftovers);

        let (stdin, stdout, mut stderr) =
            match (child.stdin.take(), child.stdout.take(), child.stderr.take()) {
                (Some(stdin), Some(stdout), Some(stderr)) => (stdin, stdout, stderr),
                _ => unreachable!("all three are piped"),
            };
        let pipes = Pipes::new(stdin, stdout)?;
        let tail = Arc::<Mutex<VecDeque<u8>>>::default();
        let kept = Arc::clone(&tail);
        let stderr_reader = thread::spawn(move || {
            let mut chunk = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut chunk) {
                let mut kept = lock(&kept);
                kept.extend(&chunk[..length]);
                let excess = kept.len().saturating_sub(STDERR_TAIL);
                kept.drain(..excess);
            }
        });
        Ok(Self {
            hello: None,
            command: command.clone(),
            watchdog,
            child,
            pipes,
            stderr: tail,
            stderr_reader,
            last_id: 0,
            awaited: None,
        })
    }

    /// Runs an operation that must succeed.
    pub(crate) async fn call<T: DeserializeOwned>(&mut self, op: Op) -> Result<T, Error> {
        self.send(op);
        self.answer().await
    }

    pub(crate) fn send(&mut self, op: Op) {
        self.awaited = Some(match op {
            Op::Hello => "hello",
            Op::Eval { .. } => "eval",
            Op::Start(_) => "start",
            Op::Tick { .. } => "tick",
            Op::Stop => "stop",
        });
        self.last_id += 1;
        let mut line = serde_json::to_vec(&Command { id: self.last_id, op }).unwrap_or_default();
        line.push(b'\n');
        self.pipes.send(&line);
    }

    /// The `ok` of the operation last sent. It is safe to cancel, and to call again.
    pub(crate) async fn answer<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let op = self.awaited.unwrap_or_default();
        match self.response().await? {
            Ok(value) => T::deserialize(&value).map_err(|cause| {
                let (value, cause) =
                    (excerpt(value.to_string().as_bytes()), plain(&cause.to_string()));
                self.broken(format!("answered `{op}` with {value}, which does not fit: {cause}"))
            }),
            Err((error, detail)) => {
                let refusal = excerpt(format!("{error}: {detail}").as_bytes());
                Err(self.broken(format!("refused `{op}` with {refusal}")))
            }
        }
    }

    pub(crate) async fn response(&mut self) -> Result<Result<Value, Refusal>, Error> {
        let op = self.awaited.unwrap_or_default();
        let line = match tokio::time::timeout(self.watchdog, self.pipes.line()).await {
            Ok(Ok(line)) if line.is_empty() => {
                self.await_exit(Instant::now() + Duration::from_secs(1));
                let status = self.kill();
                let hint = if op == "hello" { self.command.hint() } else { String::new() };
                return Err(
                    self.broken(format!("ended ({status}) before it answered `{op}`{hint}"))
                );
            }
            Ok(line) => line?,
            Err(_) => {
                return Err(self.broken(format!(
                    "did not answer `{op}` within {} s. Each response must end in a line feed and \
                     be flushed; --timeout allows more time",
                    self.watchdog.as_secs()
                )));
            }
        };
        if line.len() > MAX_LINE + 1 {
            return Err(self.broken(format!("answered `{op}` with a line of over 4 MiB")));
        }
        let (id, result) = match serde_json::from_slice(&line) {
            Ok(Response::Ok { id, ok }) => (id, Ok(ok)),
            Ok(Response::Error { id, error, detail }) => (id, Err((error, detail))),
            Err(_) => {
                return Err(self.broken(format!(
                    "printed a line that is no response to `{op}`: {}:\n  {}",
                    diagnosis::of_line(&line),
                    excerpt(line.trim_ascii_end())
                )));
            }
        };
        if id != self.last_id {
            let sent = self.last_id;
            return Err(self.broken(format!("answered `{op}` with id {id}, not {sent}")));
        }
        if self.awaited.take() == Some("stop") && result.is_ok() {
            // The log of this node would only mislead in the report of the next.
            lock(&self.stderr).clear();
        }
        Ok(result)
    }

    pub(crate) fn is_busy(&self) -> bool {
        self.awaited.is_some()
    }

    /// The last of what the adapter has logged.
    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(lock(&self.stderr).make_contiguous()).trim_end().to_owned()
    }

    /// Kills the adapter, and says what it did wrong.
    pub(crate) fn broken(&mut self, fault: String) -> Error {
        self.kill();
        let log = match self.stderr() {
            tail if tail.is_empty() => "It wrote nothing on standard error.".to_owned(),
            tail => format!("Its standard error ends:\n  {}", tail.replace('\n', "\n  ")),
        };
        Error::Adapter(printable(&format!("the adapter `{}` {fault}\n{log}", self.command)))
    }

    /// Kills the process group, and says how its leader ended.
    fn kill(&mut self) -> String {
        let mut leftovers = lock(&LEFTOVERS);
        if leftovers.groups.remove(&self.child.id()) {
            kill_group(self.child.id());
        }
        drop(leftovers);
        self.pipes.close();
        let status = self.child.wait();
        self.await_exit(Instant::now() + Duration::from_secs(2));
        status.map_or_else(|cause| cause.to_string(), |status| status.to_string())
    }

    /// Standard error closes when the last process of the group has gone, and its locks with it.
    fn await_exit(&self, deadline: Instant) {
        while !self.stderr_reader.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        self.kill();
    }
}

/// What a signal must not leave behind.
struct Leftovers {
    groups: BTreeSet<u32>,
    folders: Vec<PathBuf>,
}

static LEFTOVERS: Mutex<Leftovers> =
    Mutex::new(Leftovers { groups: BTreeSet::new(), folders: Vec::new() });

/// A temporary folder that is also removed if a signal ends the run.
pub(crate) fn scratch_folder_in(parent: &Path) -> Result<tempfile::TempDir, Error> {
    watch_signals()?;
    let mut leftovers = lock(&LEFTOVERS);
    let folder = tempfile::Builder::new().prefix("tagring-").tempdir_in(parent)?;
    leftovers.folders.push(folder.path().to_owned());
    Ok(folder)
}

/// Adapters have their own process groups, so the terminal's signals do not reach them.
fn watch_signals() -> Result<(), Error> {
    static WATCHING: OnceLock<std::io::Result<()>> = OnceLock::new();
    let watch = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let _context = runtime.enter();
        for kind in [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()] {
            let mut signals = signal(kind)?;
            runtime.spawn(async move {
                signals.recv().await;
                // The lock is never released, so no other adapter starts.
                let leftovers = lock(&LEFTOVERS);
                leftovers.groups.iter().copied().for_each(kill_group);
                thread::sleep(Duration::from_millis(100));
                leftovers.folders.iter().for_each(|folder| drop(std::fs::remove_dir_all(folder)));
                std::process::exit(128 + kind.as_raw_value());
            });
        }
        thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
        Ok(())
    };
    match WATCHING.get_or_init(watch) {
        Ok(()) => Ok(()),
        Err(cause) => Err(std::io::Error::other(cause.to_string()).into()),
    }
}

fn kill_group(leader: u32) {
    // The group may be empty already.
    let _ = Pid::from_raw(leader.cast_signed()).map(|pid| kill_process_group(pid, Signal::KILL));
}

/// Locks, also after a panic elsewhere: cleaning up matters more than the poison.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
