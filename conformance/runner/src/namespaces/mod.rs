//! Running a case of the profile `public` in a process that has a network of its own.
//!
//! Only a process with one thread can enter a user namespace, and it cannot come back. So the
//! runner starts itself again for each such case, and the two exchange one JSON value each way.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
mod netlink;

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tagring_spec::adapter::{Clock, Hello};

#[cfg(target_os = "linux")]
use self::linux::enter;
use crate::adapter::{Pool, lock, scratch_folder_in};
use crate::error::{Check, Stop};
use crate::rig::{Bench, Rig, Trace};
use crate::suite::Body;
use crate::{AdapterCommand, Case, Error, Options};

/// The argument with which the runner's executable has to call [`run_confined`].
pub const CONFINED: &str = "public-case";

/// A node that obeyed these would dial a proxy that is not there.
const PROXIES: [&str; 3] = ["http_proxy", "https_proxy", "all_proxy"];

#[derive(Serialize, Deserialize)]
struct Job {
    case: String,
    adapter: AdapterCommand,
    hello: Hello,
    clock: Clock,
    seed: u64,
    watchdog: Duration,
    broken: Vec<String>,
    transcript: bool,
    folder: PathBuf,
}

/// Has a new process play the case, and waits for it.
pub(crate) fn delegate(
    case: &Case,
    bench: &Bench,
    options: &Options,
) -> Result<(Check, Trace), Error> {
    let job = Job {
        case: case.id.clone(),
        adapter: options.adapter.clone(),
        hello: bench.hello.clone(),
        clock: bench.clock,
        seed: bench.seed,
        watchdog: bench.watchdog,
        broken: lock(&bench.broken).clone(),
        transcript: bench.transcript,
        folder: bench.folder.path().to_owned(),
    };
    let mut command = Command::new(std::env::current_exe()?);
    command.arg(CONFINED).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
    for name in PROXIES {
        command.env_remove(name).env_remove(name.to_uppercase());
    }
    let mut child = command.spawn()?;
    let job = serde_json::to_vec(&job).map_err(io::Error::other)?;
    child.stdin.take().expect("it is piped").write_all(&job)?;
    let output = child.wait_with_output()?;
    let ended = |_| io::Error::other(format!("the case's process ended ({})", output.status));
    Ok(serde_json::from_slice(&output.stdout).map_err(ended)?)
}

/// Plays the case that standard input names, in new namespaces. The process must have one thread.
pub fn run_confined(cases: Vec<Case>) -> Result<(), Error> {
    let mut job = Vec::new();
    io::stdin().read_to_end(&mut job)?;
    let job: Job = serde_json::from_slice(&job)
        .map_err(|_| Error::Usage(format!("`{CONFINED}` is a part of `tagring test`")))?;
    let played = match enter(&job.folder) {
        Ok(()) => play(job, cases).unwrap_or_else(|error| (Err(error.into()), Trace::default())),
        Err(why) => {
            let reason = format!("it needs namespaces for a network of its own, and {why}");
            (Err(Stop::Unsupported(reason)), Trace::default())
        }
    };
    let played = serde_json::to_vec(&played).map_err(io::Error::other)?;
    Ok(io::stdout().write_all(&played)?)
}

fn play(job: Job, cases: Vec<Case>) -> Result<(Check, Trace), Error> {
    let case = cases.into_iter().find(|case| case.id == job.case);
    let Some(Case { id, needs, body: Body::Script(script), .. }) = case else {
        return Err(Error::Usage(format!("there is no case {}", job.case)));
    };
    let pool = Arc::new(Pool::new(job.adapter, job.watchdog));
    let bench = Bench {
        subject: Arc::clone(&pool),
        partner: pool,
        hello: job.hello,
        clock: job.clock,
        seed: job.seed,
        watchdog: job.watchdog,
        broken: Mutex::new(job.broken),
        transcript: job.transcript,
        is_confined: true,
        folder: scratch_folder_in(&job.folder)?,
    };
    let (mut outcome, trace) = Rig::play(&bench, &id, &needs, &script)?;
    if let Err(Stop::Error(Error::Adapter(fault))) = &mut outcome {
        *fault += "\nIn this case the adapter runs in namespaces with no way out, and its node has \
                   to stay in them.";
    }
    Ok((outcome, trace))
}

#[cfg(not(target_os = "linux"))]
fn enter(_folder: &std::path::Path) -> Result<(), String> {
    Err("only Linux has them".to_owned())
}
