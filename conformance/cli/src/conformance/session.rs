//! What `test` and `replay` share: the adapter, the progress bar and the reports.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use indicatif::{ProgressBar, ProgressStyle};
use tagring_runner::report::{self, printable};
use tagring_runner::{AdapterCommand, CaseResult, Options, Report, Selection, Suite, Verdict};
use tagring_spec::adapter::Clock;

const SEED: u64 = 1;
const TIMEOUT: u64 = 30;

#[derive(clap::Args)]
pub(crate) struct Session {
    /// The command that starts the node's adapter [default: the reference node's]
    #[arg(long, value_name = "CMD")]
    adapter: Option<AdapterCommand>,
    /// Picks ring layouts, keys and random scenarios
    #[arg(long, value_name = "N", default_value_t = SEED)]
    seed: u64,
    /// The clock to use [default: tick, if the adapter has it]
    #[arg(long, ignore_case = true, value_parser = ["tick", "real"])]
    clock: Option<String>,
    /// The longest wait for one response of the adapter or the node
    #[arg(long, value_name = "SECONDS", default_value_t = TIMEOUT, value_parser = clap::value_parser!(u64).range(1..=86_400))]
    timeout: u64,
    /// Print every step and exchange of each check, also of one that passes
    #[arg(long)]
    transcript: bool,
    /// Print JSON
    #[arg(long)]
    pub(super) json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also write a report as one HTML page
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

impl Session {
    /// The reference node, with a transcript, and otherwise as by default.
    #[cfg(feature = "full")]
    pub(super) fn for_a_transcript() -> Self {
        Self {
            adapter: None,
            seed: SEED,
            clock: None,
            timeout: TIMEOUT,
            transcript: true,
            json: false,
            junit: None,
            html: None,
        }
    }

    /// The options of a run that `words` and this session's flags repeat.
    pub(super) fn options(&self, words: &[&str]) -> anyhow::Result<Options> {
        let program = std::env::args_os().next().unwrap_or_default();
        let mut command = vec![program.to_string_lossy().into_owned()];
        command.extend(words.iter().map(|&word| word.to_owned()));
        let flags = [
            ("--adapter", self.adapter.as_ref().map(ToString::to_string)),
            ("--seed", (self.seed != SEED).then(|| self.seed.to_string())),
            ("--clock", self.clock.clone()),
            ("--timeout", (self.timeout != TIMEOUT).then(|| self.timeout.to_string())),
        ];
        for (flag, value) in flags {
            command.extend(value.into_iter().flat_map(|value| [flag.to_owned(), value]));
        }
        let reference = AdapterCommand::reference()?;
        let clock = |name: &String| {
            if name.eq_ignore_ascii_case("real") { Clock::Real } else { Clock::Tick }
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Options {
            adapter: self.adapter.clone().unwrap_or_else(|| reference.clone()),
            partner: reference,
            selection: Selection::default(),
            seed: self.seed,
            clock: self.clock.as_ref().map(clock),
            jobs: (4 * cores).min(8),
            fail_fast: false,
            transcript: self.transcript,
            watchdog: Duration::from_secs(self.timeout),
            known_failures: BTreeSet::new(),
            save: std::env::temp_dir(),
            command,
        })
    }

    pub(super) fn run(&self, suite: &Suite, options: &Options) -> anyhow::Result<Report> {
        let bar = if self.json { ProgressBar::hidden() } else { ProgressBar::no_length() };
        bar.set_style(ProgressStyle::with_template("{bar:30} {pos}/{len} {elapsed} {wide_msg}")?);
        let report = tagring_runner::run(suite, options, &|result, total| {
            bar.set_length(total as u64);
            bar.set_message(printable(&result.id));
            bar.inc(1);
        });
        bar.finish_and_clear();
        Ok(report?)
    }

    /// Prints the report, and writes its files.
    pub(super) fn conclude(&self, outcome: &Report) -> anyhow::Result<ExitCode> {
        let text = if self.json {
            format!("{:#}\n", report::json(outcome))
        } else {
            report::summary(outcome)
        };
        super::print(&text)?;
        if let Some(path) = &self.junit {
            write(path, &report::junit(outcome)?)?;
        }
        if let Some(path) = &self.html {
            write(path, &report::html(outcome)?)?;
        }
        let broken = outcome.results.iter().find(|result| result.verdict == Verdict::AdapterError);
        if let Some(CaseResult { id, reason: Some(reason), .. }) = broken {
            eprintln!("error: in {}, {reason}", printable(id));
        }
        Ok(outcome.exit_code().into())
    }
}

pub(super) fn write(path: &Path, text: &str) -> anyhow::Result<()> {
    std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
