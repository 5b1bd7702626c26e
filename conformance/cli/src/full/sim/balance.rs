//! `tagring sim balance` and `tagring sim flood`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::value_parser;
use serde_json::json;
use tagring_machine::PRODUCTION;
use tagring_sim::balance::{self, Outcome, Scheme, Workload, flood};
use tagring_spec::Code;

use super::hosts;
use crate::output::line;

#[derive(clap::Args)]
pub(crate) struct Balance {
    #[arg(long, default_value_t = 1000, value_parser = hosts(4), conflicts_with = "capacities")]
    hosts: usize,
    /// All load over all capacity, from 0.01 to 10 [default: 0.8, or as the two files have it]
    #[arg(long, value_parser = utilisation)]
    utilisation: Option<f64>,
    /// A CSV file with a tag and its number of posts on each line
    #[arg(long, value_name = "FILE")]
    tags: Option<PathBuf>,
    /// A CSV file with a host and its capacity, in posts, on each line
    #[arg(long, value_name = "FILE")]
    capacities: Option<PathBuf>,
    /// Write a plot of the hosts' utilisation under each scheme, as SVG
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print `excess_load`, `overloaded_hosts`, `p99_utilisation` and more as JSON, with all schemes in `schemes`
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Flood {
    /// Origins that ask for nine tenths of a fair share
    #[arg(long, default_value_t = 9, value_parser = value_parser!(u64).range(1..=1000))]
    origins: u64,
    /// How many fair shares the flooding origin asks for
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u64).range(0..=400))]
    flood: u64,
    #[arg(long, default_value_t = 730, value_parser = value_parser!(u64).range(1..=3650))]
    days: u64,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print `least_accepted`, `peak_disk` and the counts as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: &Balance) -> Result<()> {
    let tags = args.tags.as_deref().map(|path| read(path, balance::read_tags)).transpose()?;
    let capacities = args.capacities.as_deref().map(|path| read(path, balance::read_capacities));
    let are_given = tags.is_some() && capacities.is_some();
    let mut workload = Workload {
        tags: tags.unwrap_or_else(|| balance::popular_tags(args.seed)),
        capacities: capacities
            .unwrap_or_else(|| Ok(balance::unequal_capacities(args.hosts, args.seed)))?,
    };
    if let Some(utilisation) = args.utilisation.or((!are_given).then_some(0.8)) {
        workload.fill(utilisation);
    }
    let outcomes = std::thread::scope(|scope| {
        let workload = &workload;
        let runs = Scheme::ALL.map(|s| scope.spawn(move || balance::run(workload, s, args.seed)));
        runs.map(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    if let Some(path) = &args.plot {
        std::fs::write(path, balance::plot_utilisation(&outcomes))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let (hosts, utilisation) = (workload.capacities.len(), workload.utilisation());
    if args.json {
        let mut report = json!(outcomes[Scheme::Convex as usize]);
        (report["hosts"], report["utilisation"]) = (json!(hosts), json!(utilisation));
        report["schemes"] = json!(outcomes);
        return line(report);
    }
    let tags = workload.tags.len();
    line(format_args!(
        "{hosts} hosts and {tags} tags, at {:.0}% of capacity",
        100.0 * utilisation
    ))?;
    line("scheme             excess  overloaded    p99  data moved   moves  split tags  rounds")?;
    outcomes.iter().map(row).try_for_each(line)
}

pub(crate) fn run_flood(&Flood { origins, flood, days, seed, json }: &Flood) -> Result<()> {
    let outcome = flood::run(flood::Setting { origins, flood, days, seed }, PRODUCTION);
    if json {
        return line(json!(outcome));
    }
    line(format_args!(
        "modest origins  {} posts; the worst served had {:.2}% accepted at the first try\n\
         flooder         {} posts; {} accepted\n\
         disk            at most {:.1}% of its limit",
        outcome.modest_posts,
        100.0 * outcome.least_accepted,
        outcome.flood_posts,
        outcome.flood_accepted,
        100.0 * outcome.peak_disk,
    ))
}

fn row(outcome: &Outcome) -> String {
    let Outcome { p99_utilisation, data_moved, moves, split_tags, rounds, .. } = outcome;
    format!(
        "{:<16} {:>7.2}% {:>10.1}% {p99_utilisation:>6.2} {data_moved:>10.2}x {moves:>7} {split_tags:>11} {rounds:>7}{}",
        outcome.scheme.name(),
        100.0 * outcome.excess_load,
        100.0 * outcome.overloaded_hosts,
        if outcome.at_rest { "" } else { ", and still moving" },
    )
}

fn read<T>(path: &Path, parse: fn(&[u8]) -> Result<T, String>) -> Result<T> {
    let csv = std::fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse(&csv).map_err(|fault| Code::Malformed.because(fault)).context(path.display().to_string())
}

fn utilisation(text: &str) -> Result<f64, String> {
    let parsed = text.trim().parse().ok().filter(|share| (0.01..=10.0).contains(share));
    parsed.ok_or("expected a share from 0.01 to 10, such as 0.8".to_owned())
}
