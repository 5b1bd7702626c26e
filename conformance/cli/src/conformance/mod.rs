//! `test`, `replay` and `explain`.

#[cfg(feature = "full")]
mod explain;
mod session;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use serde_json::json;
use tagring_runner::report::printable;
use tagring_runner::{Case, Selection, Suite, known};
use tagring_spec::{BaseUrl, Profile};

use session::Session;

/// How many random scenarios a run has by default.
const RANDOM: u16 = 2;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Test a node against the specification
    #[command(after_help = "Examples:
  tagring test
  tagring test --adapter 'python3 my-node/adapter.py' --html report.html
  tagring test --adapter ./my-adapter --filter 'ring/*' --filter SIG-4
  tagring test --filter ring/found/alone --transcript
  tagring test --url https://tags.example.org")]
    Test(Box<Test>),
    /// Run a saved scenario, with the node under test as every host
    #[command(after_help = "Example:\n  tagring replay failure.json --adapter ./my-adapter")]
    Replay {
        /// A scenario file
        file: PathBuf,
        #[command(flatten)]
        session: Session,
    },
    /// Show a requirement and what covers it, or what a case does
    #[cfg(feature = "full")]
    #[command(
        after_help = "Examples:\n  tagring explain ring-10\n  tagring explain ring/found/alone"
    )]
    Explain {
        /// A requirement's ID, such as RING-10, or a case's
        id: String,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// What `test` runs for each case on a public network
    #[command(name = tagring_runner::CONFINED, hide = true)]
    Confined,
}

#[derive(clap::Args)]
pub(crate) struct Test {
    #[command(flatten)]
    session: Session,
    /// Probe the running node at this base URL instead, changing nothing
    #[arg(long, value_parser = BaseUrl::from_typed, conflicts_with_all = [
        "adapter", "profile", "filter", "vectors", "list", "known_failures", "write_known_failures",
        "transcript",
    ])]
    url: Option<BaseUrl>,
    /// Only the checks of this profile: client, ring, relay, storage, balance, roster, forward or public; may be repeated
    #[arg(long, value_delimiter = ',', value_parser = profile)]
    profile: Vec<Profile>,
    /// Only the checks whose ID, or one of whose requirement IDs, matches; may be repeated
    #[arg(long, value_name = "GLOB", value_delimiter = ',', num_args = 1..)]
    filter: Vec<String>,
    /// Take vectors and scenarios from this bundle or folder, not the embedded ones
    #[arg(long, value_name = "DIR")]
    vectors: Option<PathBuf>,
    /// How many random scenarios to run
    #[arg(long, value_name = "N", default_value_t = RANDOM)]
    random: u16,
    /// Where to save a random scenario that fails [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// List the checks and run none
    #[arg(long)]
    list: bool,
    /// How many checks to run at a time [default: four for each core, at most 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=64))]
    jobs: Option<u8>,
    /// Start no more checks once one has failed
    #[arg(long)]
    fail_fast: bool,
    /// Expect the cases in this file to fail; one that passes fails the run
    #[arg(long, value_name = "FILE")]
    known_failures: Option<PathBuf>,
    /// Write the cases that fail to this file
    #[arg(long, value_name = "FILE")]
    write_known_failures: Option<PathBuf>,
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Test(test) => test.run(),
        Command::Replay { file, session } => {
            let options = session.options(&["replay", &file.to_string_lossy()])?;
            session.conclude(&session.run(&Suite::of_scenario(&file)?, &options)?)
        }
        #[cfg(feature = "full")]
        Command::Explain { id, json } => explain::run(&id, json),
        Command::Confined => {
            Ok(tagring_runner::run_confined(tagring_cases::all()).map(|()| ExitCode::SUCCESS)?)
        }
    }
}

impl Test {
    fn run(self) -> anyhow::Result<ExitCode> {
        let session = &self.session;
        if let Some(url) = &self.url {
            let options = session.options(&["test", "--url", url.as_str()])?;
            let rerun = shlex::try_join(options.command.iter().map(String::as_str))?;
            return session.conclude(&tagring_runner::probe(url, options.watchdog, &rerun)?);
        }
        let suite = Suite::load(tagring_cases::all(), self.vectors.as_deref(), self.random.into())?;
        let selection = Selection { profiles: self.profile, filters: self.filter };
        if self.list {
            print(&list(&suite.select(&selection)?, session.json))?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut options = session.options(&["test"])?;
        if let Some(folder) = &self.vectors {
            options.command.extend(["--vectors".into(), folder.to_string_lossy().into()]);
        }
        if self.random != RANDOM {
            options.command.extend(["--random".into(), self.random.to_string()]);
        }
        if let Some(path) = &self.known_failures {
            options.known_failures = known::read(path, &suite)?;
        }
        options.selection = selection;
        options.fail_fast = self.fail_fast;
        options.jobs = self.jobs.map_or(options.jobs, usize::from);
        options.save = self.save.unwrap_or(options.save);
        let report = session.run(&suite, &options)?;
        let code = session.conclude(&report)?;
        if let Some(path) = &self.write_known_failures {
            session::write(path, &known::render(&report, &options.known_failures))?;
        }
        Ok(code)
    }
}

fn list(cases: &[&Case], as_json: bool) -> String {
    if as_json {
        let entry = |case: &&Case| {
            let clocks = if case.needs_tick { &["tick"][..] } else { &["tick", "real"] };
            json!({
                "id": case.id,
                "kind": case.kind(),
                "requirements": case.requirements,
                "needs": case.needs,
                "clocks": clocks,
            })
        };
        return format!("{:#}\n", json!({ "cases": cases.iter().map(entry).collect::<Vec<_>>() }));
    }
    let line = |case: &&Case| {
        let clock = if case.needs_tick { " (tick)" } else { "" };
        printable(&format!("{:<64} {}{clock}\n", case.id, case.requirements.join(" ")))
    };
    cases.iter().map(line).collect()
}

fn profile(text: &str) -> Result<Profile, &'static str> {
    let named = |profile: &Profile| profile.as_str().eq_ignore_ascii_case(text.trim());
    Profile::ALL
        .into_iter()
        .find(named)
        .ok_or("the profiles are client, ring, relay, storage, balance, roster, forward and public")
}

/// Prints to standard output, whose reader may have had enough.
fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}
