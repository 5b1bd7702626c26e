//! `tagring sim fan-out`.

use anyhow::{Result, ensure};
use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use serde_json::json;
use tagring_sim::traffic::fan_out::{self, Delays, Outcome, Setting};

use super::number;
use crate::output::line;

/// Each subscriber keeps each post, at some 150 bytes.
const MAX_EVENTS: usize = 100_000_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 1000, value_parser = RangedU64ValueParser::<usize>::new().range(1..=50_000))]
    subscribers: usize,
    /// In the day
    #[arg(long, default_value_t = 1000, value_parser = RangedU64ValueParser::<usize>::new().range(1..=1_000_000))]
    posts: usize,
    /// The share of subscribers without the profile `forward`, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_parser = share)]
    leaves: f64,
    /// The share of subscribers that pass nothing on or alter batches, from 0 to 1
    #[arg(long, default_value_t = 0.0, value_parser = share)]
    faulty: f64,
    /// Crash the tag's first relay at noon
    #[arg(long)]
    crash: bool,
    /// Split the tag into 2^LEVEL shards on the relay ring
    #[arg(long, default_value_t = 0, value_parser = value_parser!(u8).range(0..=6))]
    level: u8,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print `missed`, `repeated`, `busiest_host_bytes`, `delays` and more as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let &Args { subscribers, posts, leaves, faulty, crash, level, seed, json } = args;
    ensure!(
        subscribers * posts <= MAX_EVENTS,
        "--subscribers times --posts is at most {MAX_EVENTS}, which takes some 15 GB"
    );
    let outcome = fan_out::run(Setting { subscribers, posts, leaves, faulty, crash, level }, seed);
    if json { line(json!(outcome)) } else { report(&outcome, subscribers * posts) }
}

fn report(outcome: &Outcome, events: usize) -> Result<()> {
    let Outcome { missed, repeated, stripes, most_stripes_of_a_forwarder: most, .. } = outcome;
    line(format_args!("Of {events} events, {missed} were missed and {repeated} repeated."))?;
    let Delays { median_ms, p99_ms, longest_ms, within_a_minute } = outcome.delays;
    let [median, p99, longest] = [median_ms, p99_ms, longest_ms].map(|ms| ms as f64 / 1000.0);
    line(format_args!(
        "{:.2}% came within a minute. Median {median:.1} s, 99th percentile {p99:.1} s, longest {longest:.1} s.",
        100.0 * within_a_minute
    ))?;
    line(format_args!(
        "Feeds that were passed on: {stripes}. The most by one follower at a time: {most}."
    ))?;
    line("\nMB in the day, with TLS")?;
    let row = |name: &str, bytes: u64| line(format_args!("{name:24}{:8.1}", bytes as f64 / 1e6));
    row("busiest host", outcome.busiest_host_bytes)?;
    for (kind, &bytes) in &outcome.busiest_host {
        row(&format!("  {}", json!(kind).as_str().unwrap_or_default().replace('_', " ")), bytes)?;
    }
    row("busiest holder", outcome.busiest_holder_bytes)?;
    row("busiest subscriber", outcome.busiest_subscriber_bytes)?;
    row("median subscriber", outcome.median_subscriber_bytes)
}

fn share(text: &str) -> Result<f64, String> {
    number(text, 1.0_f64.next_up()).map_err(|_| "expected a number from 0 to 1, such as 0.2".into())
}
