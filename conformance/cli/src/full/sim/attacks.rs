//! `tagring sim capture` and `tagring sim liars`.

use anyhow::Result;
use clap::builder::{PossibleValuesParser, RangedU64ValueParser, TypedValueParser};
use clap::value_parser;
use serde_json::json;
use tagring_sim::attacks::liars::{self, Outcome, Setting};
use tagring_sim::attacks::{Gang, Strategy, Variant, capture};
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
    /// Print `captures` and `coalitions` as JSON, each with `zones`, `block`, `prefix_bits`,
    /// `one_holder`, `all_holders` and `most_holders`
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
    /// In place of such liars, a /32 puts its best nets in front of each tag's keys
    #[arg(long, group = "blocks", conflicts_with_all = ["liars", "ids"])]
    block: bool,
    /// In place of such liars, this many nets under one domain join with all of their IDs
    #[arg(long, value_name = "NETS", value_parser = count(65_536), group = "blocks", conflicts_with_all = ["liars", "ids"])]
    flood: Option<usize>,
    /// In how many zones those nets lie
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u16).range(1..=4), requires = "blocks")]
    zones: u16,
    /// How the liars lie; docs/security.md has each. Default: all but `lure` and `pester`, which are slow
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = named(&Strategy::ALL, Strategy::name))]
    strategy: Vec<Strategy>,
    /// Take one defence away from the honest hosts
    #[arg(long, ignore_case = true, value_parser = named(&Variant::ALL, Variant::name))]
    variant: Option<Variant>,
    /// Give honest hosts no roster and one ID, in place of the default settings
    #[arg(long)]
    no_roster: bool,
    /// The routes of an honest host's lookup
    #[arg(long, default_value_t = Parameters::default().routes, value_parser = value_parser!(u8).range(1..=4))]
    routes: u8,
    /// The rounds of each phase: before the posts, while they are published, and after them
    #[arg(long, default_value_t = 32, value_parser = value_parser!(u64).range(0..=100_000))]
    rounds: u64,
    /// Tags for each seed, with one post each. Default: 2000, or 100 with --block, or in a flood
    /// as many as the hosts publish in two phases
    #[arg(long, value_parser = count(100_000))]
    tags: Option<usize>,
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run, from --seed on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=10_000))]
    seeds: u64,
    /// Print `posts`, `found` and `found_rate` of the worst strategy, and `strategies`, as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run_capture(args: &Capture) -> Result<()> {
    let capture::Captures { captures, coalitions } = capture::run(args.ids, args.tags, args.seed);
    if args.json {
        let (ids, tags) = (args.ids, args.tags);
        return line(
            json!({ "ids": ids, "tags": tags, "captures": captures, "coalitions": coalitions }),
        );
    }
    line("zones  prefix_bits  block        nets  one holder  all four  most holders")?;
    captures.into_iter().chain(coalitions).try_for_each(|found| {
        let capture::Capture { zones, block, prefix_bits, nets, nets_tried, most_holders, .. } = found;
        let (one, all) = (100.0 * found.one_holder, 100.0 * found.all_holders);
        let cut = (u64::from(nets_tried) < nets).then(|| format!("  with {nets_tried} of the nets"));
        let cut = cut.unwrap_or_default();
        line(format_args!(
            "{zones:>5} {prefix_bits:>12}    /{block} {nets:>11} {one:>10.2}% {all:>8.2}% {most_holders:>13}{cut}"
        ))
    })
}

pub(crate) fn run_liars(args: &Liars) -> Result<()> {
    let strategies = if args.strategy.is_empty() { Strategy::QUICK } else { &args.strategy };
    let setting = args.setting(strategies[0]);
    let calm = args.flood.map(|_| Setting { gang: Gang::Flood { nets: 0, zones: 1 }, ..setting });
    let settings: Vec<Setting> =
        strategies.iter().map(|&one| args.setting(one)).chain(calm).collect();
    let outcomes = run_seeds(0, settings.len() as u64 * args.seeds, |run| {
        let (setting, seed) = (settings[(run / args.seeds) as usize], run % args.seeds);
        liars::run(setting, args.seed.wrapping_add(seed))
    });
    let sums: Vec<Outcome> = outcomes.chunks(args.seeds as usize).map(Outcome::sum).collect();
    let (sums, calm) = sums.split_at(strategies.len());
    let rows: Vec<Row> =
        strategies.iter().zip(sums).map(|(&one, sum)| Row::new(one, sum, calm.first())).collect();
    let Outcome { posts, found, .. } = *sums.iter().min_by_key(|sum| sum.found).unwrap_or(&sums[0]);
    let rate = found as f64 / posts as f64;
    if args.json {
        return line(json!({
            "setting": setting, "lying_positions": sums[0].lying_positions as f64 / sums[0].positions as f64,
            "posts": posts, "found": found, "found_rate": rate, "strategies": rows,
        }));
    }
    line("strategy   honest holder    found  by a joiner  delivered  most lying holders")?;
    rows.iter().try_for_each(line)?;
    line(format_args!(
        "With liars on {:.0}% of the storage positions, at least {found} of {posts} posts were found: {:.2}%.",
        100.0 * sums[0].lying_positions as f64 / sums[0].positions as f64,
        100.0 * rate
    ))
}

impl Liars {
    fn setting(&self, strategy: Strategy) -> Setting {
        let &Self { hosts, ids, zones, variant, routes, rounds, .. } = self;
        let (gang, tags) = match self.flood {
            Some(nets) => (Gang::Flood { nets, zones }, liars::usual_posts(hosts, 2 * rounds)),
            None if self.block => (Gang::Blocks { zones }, 100),
            None => (Gang::Scattered { share: self.liars, ids }, 2000),
        };
        let (roster, tags) = (!self.no_roster, self.tags.unwrap_or(tags));
        Setting { hosts, gang, strategy, variant, roster, routes, rounds, tags }
    }
}

/// What one strategy achieves, as shares of the posts.
#[derive(serde::Serialize)]
struct Row {
    strategy: Strategy,
    honest_holder_rate: f64,
    found_rate: f64,
    joiner_rate: f64,
    delivered_rate: f64,
    most_lying_holders: usize,
    /// In a flood: an honest host's, as multiples of those with no flood.
    traffic: Option<f64>,
    memory: Option<f64>,
}

impl Row {
    fn new(strategy: Strategy, sum: &Outcome, calm: Option<&Outcome>) -> Self {
        Self {
            strategy,
            honest_holder_rate: sum.with_honest_holder as f64 / sum.posts as f64,
            found_rate: sum.found as f64 / sum.posts as f64,
            joiner_rate: sum.found_by_joiner as f64 / sum.sampled as f64,
            delivered_rate: sum.delivered as f64 / sum.sampled as f64,
            most_lying_holders: sum.most_lying_holders,
            traffic: calm.map(|calm| sum.traffic as f64 / calm.traffic as f64),
            memory: calm.map(|calm| sum.state as f64 / calm.state as f64),
        }
    }
}

impl std::fmt::Display for Row {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let rates =
            [self.honest_holder_rate, self.found_rate, self.joiner_rate, self.delivered_rate];
        let ([honest, found, joiner, delivered], name) =
            (rates.map(|rate| 100.0 * rate), self.strategy.name());
        let most = self.most_lying_holders;
        write!(f, "{name:10}{honest:13.2}%{found:8.2}%{joiner:12.2}%{delivered:10.2}%{most:20}")?;
        match self.traffic.zip(self.memory) {
            Some((traffic, memory)) => {
                write!(f, "  {traffic:.2} times the traffic, {memory:.2} times the memory")
            }
            None => Ok(()),
        }
    }
}

fn named<T: Copy + Send + Sync + 'static>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&one| name(one))).try_map(move |text| {
        all.iter().copied().find(|&one| name(one).eq_ignore_ascii_case(&text)).ok_or("unknown name")
    })
}

fn count(most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(1..=most)
}
