//! `tagring sim`.

mod attacks;
mod balance;
mod fan_out;
mod faults;
mod overlays;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result};
use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use indicatif::ProgressBar;
use serde_json::json;
use tagring_sim::paper::{self, Lookups, Setting};
use tagring_sim::population::MAX_HOSTS;
use tagring_sim::traffic::{self, Cost, Following, Traffic};

use crate::output::line;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Run a workload through faults, and check that nothing is lost and all converges
    #[command(after_help = "Example:\n  tagring sim faults --hosts 50 --seed 1 --seeds 100")]
    Faults(faults::Args),
    /// Look keys up after a share of the hosts has failed at once
    #[command(
        after_help = "Example:\n  tagring sim lookups --hosts 1000 --successors 20 --failed 0.5"
    )]
    Lookups {
        #[command(flatten)]
        ring: Ring,
        /// The share that fails, from 0 to below 1
        #[arg(long, default_value_t = 0.0, value_parser = |text: &str| number(text, 1.0))]
        failed: f64,
    },
    /// Look keys up while hosts join and leave
    #[command(after_help = "Example:\n  tagring sim churn --hosts 1000 --successors 20 --rate 0.4")]
    Churn {
        #[command(flatten)]
        ring: Ring,
        /// Joins a second, and as many leaves; below 10
        #[arg(long, default_value_t = 0.1, value_parser = |text: &str| number(text, 10.0))]
        rate: f64,
    },
    /// Balance the load of popular tags over hosts of unequal capacity
    #[command(
        after_help = "Example:\n  tagring sim balance --hosts 1000 --utilisation 0.8 --plot load.svg"
    )]
    Balance(balance::Balance),
    /// Flood a holder that has a disk limit, beside origins that ask for little
    #[command(after_help = "Example:\n  tagring sim flood --origins 9 --flood 100")]
    Flood(balance::Flood),
    /// Publish and read posts among members that collude to hide them
    #[command(after_help = "Example:\n  tagring sim liars --hosts 1000 --liars 0.1 --seeds 4")]
    Liars(attacks::Liars),
    /// Count the tags whose holders the owner of a /64, a /48 or a /32 can become
    #[command(after_help = "Example:\n  tagring sim capture --ids 10000")]
    Capture(attacks::Capture),
    /// Compare other overlays with ours, on the same hosts, lookups and failures
    #[command(
        after_help = "Example:\n  tagring sim overlays --overlay pastry --hosts 5000 --failed 0.1"
    )]
    Overlays(overlays::Args),
    /// Count the requests and bytes of a post, a subscription, a round and a day in a large network
    #[command(after_help = "Example:\n  tagring sim traffic --hosts 30000")]
    Traffic {
        #[arg(long, default_value_t = 1000, value_parser = hosts(200))]
        hosts: usize,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Print `post`, `subscription`, `catch_up` and `round`, each with `requests` and `bytes`;
        /// `following`; and `day`, with `small_host_bytes` and `large_host_bytes`
        #[arg(long)]
        json: bool,
    },
    /// Run one day of a tag with many subscribers, and count bytes, missed events and delays
    #[command(after_help = "Example:\n  tagring sim fan-out --subscribers 10000 --posts 1000")]
    FanOut(fan_out::Args),
    /// Count the bytes of a small run that real nodes can repeat
    #[command(after_help = "Example:\n  tagring sim wire --hosts 12")]
    Wire {
        #[arg(long, default_value_t = 12, value_parser = RangedU64ValueParser::<usize>::new().range(2..=60))]
        hosts: usize,
        #[arg(long, default_value_t = 1)]
        seed: u64,
        /// Print `bytes` and `connections`
        #[arg(long)]
        json: bool,
    },
    /// Run all of the Chord paper's experiments, and write tables and plots
    #[command(after_help = "Example:\n  tagring sim figures docs/chord-paper")]
    Figures {
        dir: PathBuf,
        #[arg(long, default_value_t = 1)]
        seed: u64,
    },
}

#[derive(clap::Args)]
pub(crate) struct Ring {
    /// Hosts, with one ID each
    #[arg(long, default_value_t = 1000, value_parser = hosts(1))]
    hosts: usize,
    /// The length of a successor list
    #[arg(long, default_value_t = 20, value_parser = value_parser!(u8).range(1..=31))]
    successors: u8,
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..=10_000_000))]
    lookups: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print `mean_hops`, `mean_timeouts` and `success_rate` as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Faults(args) => return faults::run(&args),
        Command::Lookups { ring, failed } => {
            ring.report(paper::after_failures(ring.setting(), failed))?
        }
        Command::Churn { ring, rate } => ring.report(paper::under_churn(ring.setting(), rate))?,
        Command::Balance(args) => balance::run(&args)?,
        Command::Flood(args) => balance::run_flood(&args)?,
        Command::Liars(args) => attacks::run_liars(&args)?,
        Command::Capture(args) => attacks::run_capture(&args)?,
        Command::Overlays(args) => overlays::run(&args)?,
        Command::Traffic { hosts, seed, json } => report(&traffic::measure(hosts, seed), json)?,
        Command::FanOut(args) => fan_out::run(&args)?,
        Command::Wire { hosts, seed, json } => match traffic::wire::run(hosts, seed) {
            wire if json => line(json!(wire))?,
            wire => {
                line(format_args!("{} bytes on {} new connections.", wire.bytes, wire.connections))?
            }
        },
        Command::Figures { dir, seed } => write_files(&dir, || paper::figures(seed))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn report(traffic: &Traffic, json: bool) -> Result<()> {
    if json {
        return line(json!(traffic));
    }
    let kinds = [
        ("a post", traffic.post),
        ("a subscription", traffic.subscription),
        ("catching up on a tag", traffic.catch_up),
        ("a host's round", traffic.round),
    ];
    kinds.into_iter().try_for_each(|(kind, Cost { requests, bytes })| {
        line(format_args!("{kind:21}{requests:6.1} requests, {bytes:8.0} bytes in bodies"))
    })?;
    let (Following { tags, requests }, day) = (traffic.following, &traffic.day);
    line(format_args!("Following {tags} quiet tags takes {requests:.0} requests a round."))?;
    line("\nMB in a day, with TLS  small host  large host")?;
    let row = |name: &str, small: u64, large: u64| {
        line(format_args!("{name:21}{:12.1}{:12.1}", small as f64 / 1e6, large as f64 / 1e6))
    };
    for (kind, &large) in &day.large_host {
        let name = json!(kind).as_str().unwrap_or_default().replace('_', " ");
        row(&name, day.small_host.get(kind).copied().unwrap_or(0), large)?;
    }
    row("all", day.small_host_bytes, day.large_host_bytes)
}

/// Makes the folder first, since the files take long to measure.
fn write_files<F: IntoIterator<Item = (impl AsRef<Path>, String)>>(
    dir: &Path,
    files: impl FnOnce() -> F,
) -> Result<()> {
    std::fs::create_dir_all(dir).with_context(|| format!("cannot make {}", dir.display()))?;
    files().into_iter().try_for_each(|(name, text)| {
        let path = dir.join(name);
        std::fs::write(&path, text).with_context(|| format!("cannot write {}", path.display()))?;
        line(format_args!("Wrote {}.", path.display()))
    })
}

impl Ring {
    fn setting(&self) -> Setting {
        Setting {
            hosts: self.hosts,
            successors: self.successors,
            lookups: self.lookups,
            seed: self.seed,
        }
    }

    fn report(&self, result: Lookups) -> Result<()> {
        if self.json {
            return line(json!(result));
        }
        let Lookups { mean_hops, mean_timeouts, failed_lookups, .. } = result;
        line(format_args!(
            "{} lookups: {mean_hops:.2} hops and {mean_timeouts:.2} timeouts on average; {failed_lookups} missed the owner.",
            self.lookups
        ))
    }
}

/// Runs the seeds on every core, and returns their outcomes in order.
fn run_seeds<T: Send>(first: u64, count: u64, run: impl Fn(u64) -> T + Sync) -> Vec<T> {
    let (next, bar) = (AtomicU64::new(0), ProgressBar::new(count));
    let work = || -> Vec<(u64, T)> {
        let turns = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|&turn| turn < count);
        turns.map(|turn| (turn, run(first.wrapping_add(turn)))).inspect(|_| bar.inc(1)).collect()
    };
    let mut outcomes: Vec<(u64, T)> = std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let workers: Vec<_> = (0..cores).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .flat_map(|worker| {
                worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            })
            .collect()
    });
    bar.finish_and_clear();
    outcomes.sort_by_key(|(turn, _)| *turn);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}

fn hosts(least: usize) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least as u64..=MAX_HOSTS as u64)
}

fn number(text: &str, below: f64) -> Result<f64, String> {
    let parsed = text.trim().parse().ok().filter(|number| (0.0..below).contains(number));
    parsed.ok_or(format!("expected a number from 0 to below {below}, such as 0.3"))
}
