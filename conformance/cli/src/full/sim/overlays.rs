//! `tagring sim overlays`.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use serde_json::json;
use tagring_sim::overlays::{
    CanOptions, Design, Lookups, Measures, Partitioning, Report, Setting, measure,
};

use super::number;
use crate::output::{line, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// chord (our own machine), can, pastry, tapestry, symphony, skipnet, kademlia, koorde or viceroy [default: all]
    #[arg(long, value_name = "NAME", value_parser = design)]
    overlay: Option<Design>,
    #[arg(long, default_value_t = 1000, value_parser = RangedU64ValueParser::<usize>::new().range(1..))]
    hosts: usize,
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u64).range(1..=10_000_000))]
    lookups: u64,
    /// The share that fails before the lookups, from 0 to below 1
    #[arg(long, default_value_t = 0.0, value_parser = |text: &str| number(text, 1.0))]
    failed: f64,
    /// Picks the hosts, the lookups and the failures, which are the same for every overlay
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print `mean_hops`, `success_rate` and the other measures as JSON; without --overlay, in a list `overlays`
    #[arg(long)]
    json: bool,
    /// Run the whole comparison, which takes minutes, and write its tables, JSON and plots here
    #[arg(long, value_name = "DIR", conflicts_with_all = ["overlay", "hosts", "lookups", "failed", "json", "Chord", "Can"])]
    report: Option<PathBuf>,
    #[command(flatten)]
    chord: Option<Chord>,
    #[command(flatten)]
    can: Option<Can>,
}

#[derive(Clone, Copy, clap::Args)]
#[command(next_help_heading = "Chord's options")]
struct Chord {
    /// The length of a successor list
    #[arg(long, default_value_t = 8, value_parser = value_parser!(u8).range(4..=31))]
    successors: u8,
    /// The routes that each lookup takes. A node takes several, to withstand liars
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=4))]
    routes: u8,
    /// Give each host a roster of all, as a node has by default
    #[arg(long)]
    roster: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "CAN's options")]
struct Can {
    #[arg(long, default_value_t = 2, value_parser = value_parser!(u8).range(2..=i64::from(CanOptions::MAX_DIMENSIONS)))]
    dimensions: u8,
    /// Separate spaces, in each of which every host has a zone
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=16))]
    realities: u8,
    /// The hosts that may share a zone
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=16))]
    peers: u8,
    /// The points that a key is stored at
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=16))]
    hashes: u8,
    /// Choose each hop by its progress over its latency
    #[arg(long)]
    latency_aware: bool,
    /// A joiner splits the largest of the zone at its point and the neighbouring zones
    #[arg(long)]
    uniform: bool,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    if let Some(dir) = &args.report {
        return report(dir, args.seed);
    }
    let designs = args.designs()?;
    let measured = designs.into_iter().map(|design| {
        measure(Setting { design, hosts: args.hosts, seed: args.seed }, args.lookups, args.failed)
    });
    match (args.json, args.overlay) {
        (true, Some(_)) => measured.map(|measures| json!(measures)).try_for_each(line),
        (true, None) => line(json!({ "overlays": measured.collect::<Vec<_>>() })),
        (false, _) => {
            line("overlay    success    hops  requests  stretch   links   join  key skew")?;
            measured.map(row).try_for_each(line)
        }
    }
}

impl Args {
    fn designs(&self) -> Result<Vec<Design>> {
        let mut designs = self.overlay.map_or(Design::ALL.to_vec(), |design| vec![design]);
        let mut chord = self.chord.map(|Chord { successors, routes, roster }| Design::Chord {
            successors,
            routes,
            roster,
        });
        let mut can = self.can.as_ref().map(Can::options);
        for design in &mut designs {
            match design {
                Design::Chord { .. } => *design = chord.take().unwrap_or(*design),
                Design::Can(options) => *options = can.take().unwrap_or(*options),
                _ => {}
            }
            if self.hosts > design.max_hosts() {
                bail!(
                    "--hosts is {}; {} runs on at most {}",
                    self.hosts,
                    design.name(),
                    design.max_hosts()
                );
            }
        }
        match (chord, can) {
            (Some(_), _) => bail!("Chord's options are for --overlay chord"),
            (_, Some(_)) => bail!("CAN's options are for --overlay can"),
            _ => Ok(designs),
        }
    }
}

impl Can {
    fn options(&self) -> CanOptions {
        let Self { dimensions, realities, peers, hashes, latency_aware, uniform } = *self;
        let partitioning = if uniform { Partitioning::Uniform } else { Partitioning::Random };
        CanOptions { dimensions, realities, peers, hashes, latency_aware, partitioning }
    }
}

fn row(Measures { setting, lookups, mean_links, join_requests, p99_keys, .. }: Measures) -> String {
    let Lookups { success_rate, mean_hops, mean_requests, stretch_forwarded, .. } = lookups;
    format!(
        "{:<9} {:>7.2}% {mean_hops:>7.2} {mean_requests:>9.2} {stretch_forwarded:>8.1} {mean_links:>7.1} {join_requests:>6.0} {p99_keys:>9.1}",
        setting.design.name(),
        100.0 * success_rate,
    )
}

fn report(dir: &Path, seed: u64) -> Result<()> {
    let progress = &mut |what: &str| note(format_args!("Measuring {what}."));
    super::write_files(dir, || Report::measure(seed, progress).files())
}

fn design(text: &str) -> Result<Design, String> {
    let named = |design: &Design| design.name().eq_ignore_ascii_case(text.trim());
    let names = Design::ALL.map(|design| design.name().to_lowercase());
    Design::ALL.into_iter().find(named).ok_or(format!("expected one of {}", names.join(", ")))
}
