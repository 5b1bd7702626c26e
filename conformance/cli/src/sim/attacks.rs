//! `tagring sim capture` and `tagring sim liars`.

use anyhow::Result;
use clap::builder::RangedU64ValueParser;
use clap::value_parser;
use serde_json::json;
use tagring_sim::attacks::capture;
use tagring_sim::attacks::liars::{self, USUAL_POSITIONS};
use tagring_spec::Parameters;

use super::{hosts, number, run_seeds};
use crate::output::line;

#[derive(clap::Args)]
pub(crate) struct Capture {
    /// Honest positions on the ring
    #[arg(long, default_value_t = 10_000, value_parser = count(10_000_000))]
    ids: usize,
    #[arg(long, default_value_t = 10_000, value_parser = count(1_000_000))]
    tags: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Print `captures`, each with `block`, `prefix_bits`, `one_holder` and `all_holders`, as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct Liars {
    #[arg(long, default_value_t = 1000, value_parser = hosts(10))]
    hosts: usize,
    /// The share of hosts that lie, from 0 to below 0.9
    #[arg(long, default_value_t = 0.1, value_parser = |text: &str| number(text, 0.9))]
    liars: f64,
    /// How many of its IDs each liar uses
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u8).range(1..=16))]
    ids: u8,
    /// Give honest hosts no roster and one ID, in place of the default settings
    #[arg(long)]
    no_roster: bool,
    /// The routes of an honest host's lookup
    #[arg(long, default_value_t = Parameters::default().routes, value_parser = value_parser!(u8).range(1..=4))]
    routes: u8,
    /// For how many rounds the lies spread before the posts are published
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u64).range(0..=100_000))]
    rounds: u64,
    /// Tags for each seed, with one post each
    #[arg(long, default_value_t = 2000, value_parser = count(100_000))]
    tags: usize,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run, from --seed on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=10_000))]
    seeds: u64,
    /// Print `posts`, `found` and `found_rate` as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run_capture(args: &Capture) -> Result<()> {
    let captures = capture::run(args.ids, args.tags, args.seed);
    if args.json {
        return line(json!({ "ids": args.ids, "tags": args.tags, "captures": captures }));
    }
    line("prefix_bits  block        nets  one holder  all four")?;
    captures.into_iter().try_for_each(|found| {
        let capture::Capture { block, prefix_bits, nets, nets_tried, .. } = found;
        let (one, all) = (100.0 * found.one_holder, 100.0 * found.all_holders);
        let cut = (u64::from(nets_tried) < nets).then(|| format!("  with {nets_tried} of them"));
        let cut = cut.unwrap_or_default();
        line(format_args!("{prefix_bits:>11}    /{block} {nets:>11} {one:>10.2}% {all:>8.2}%{cut}"))
    })
}

pub(crate) fn run_liars(args: &Liars) -> Result<()> {
    let &Liars { hosts, liars, ids, no_roster, routes, rounds, tags, seed, seeds, json } = args;
    let setting = liars::Setting { hosts, liars, ids, roster: !no_roster, routes, rounds, tags };
    let found: usize = run_seeds(seed, seeds, |seed| liars::run(setting, seed)).into_iter().sum();
    let posts = tags * seeds as usize;
    let (rate, theirs) = (found as f64 / posts as f64, liars * f64::from(ids));
    let usual = if no_roster { 1.0 } else { USUAL_POSITIONS as f64 };
    let positions = theirs / (theirs + (1.0 - liars) * usual);
    if json {
        return line(json!({
            "setting": setting, "lying_positions": positions,
            "posts": posts, "found": found, "found_rate": rate,
        }));
    }
    line(format_args!(
        "With liars on {:.0}% of the storage positions, {found} of {posts} posts were found: {:.3}%.",
        100.0 * positions,
        100.0 * rate
    ))
}

fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}
