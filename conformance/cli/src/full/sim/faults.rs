//! `tagring sim faults`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::value_parser;
use serde_json::json;
use tagring_machine::{PRODUCTION, Step};
use tagring_sim::faults::{self, MIN_HOSTS, Outcome};

use super::{hosts, run_seeds};
use crate::output::verdict;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Hosts at the start; more join
    #[arg(long, default_value_t = 50, value_parser = hosts(MIN_HOSTS))]
    hosts: usize,
    /// Picks the workload and the faults
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many seeds to run, from --seed on
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=1_000_000))]
    seeds: u64,
    /// Run a known-bad variant of the machine; `tagring check --list` names them
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// Print `acknowledged`, `lost`, `converged` and the counts of faults as JSON
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: &Args) -> Result<ExitCode> {
    let variant = args.variant.as_deref().map(variant).transpose()?;
    let step = variant.map_or(PRODUCTION, |(_, step)| step);
    let outcomes = run_seeds(args.seed, args.seeds, |seed| faults::run(args.hosts, seed, step));
    let total = |count: fn(&Outcome) -> u64| outcomes.iter().map(count).sum::<u64>();
    let (accepted, acknowledged, lost) =
        (total(|o| o.accepted), total(|o| o.acknowledged), total(|o| o.lost));
    let (faults, messages) = (
        summed(outcomes.iter().map(|o| json!(o.faults))),
        summed(outcomes.iter().map(|o| json!(o.messages))),
    );
    let converged = outcomes.iter().filter(|outcome| outcome.converged).count();
    let calm_rounds = outcomes.iter().map(|outcome| outcome.calm_rounds).max().unwrap_or(0);
    let flag = variant.map_or(String::new(), |(name, _)| format!(" --variant {name}"));
    let failures: Vec<(u64, &String, String)> = (outcomes.iter())
        .filter_map(|Outcome { seed, hosts, failure, .. }| {
            Some((
                *seed,
                failure.as_ref()?,
                format!("tagring sim faults --hosts {hosts} --seed {seed}{flag}"),
            ))
        })
        .collect();

    if args.json {
        let failures = failures
            .iter()
            .map(|(seed, why, rerun)| json!({ "seed": seed, "failure": why, "rerun": rerun }));
        verdict(json!({
            "hosts": args.hosts, "seed": args.seed, "seeds": args.seeds,
            "accepted": accepted, "acknowledged": acknowledged, "lost": lost,
            "converged": converged == outcomes.len(), "calm_rounds": calm_rounds,
            "faults": faults, "messages": messages, "failures": failures.collect::<Vec<_>>(),
        }))?;
    } else {
        for (seed, why, rerun) in &failures {
            verdict(format_args!("FAIL seed {seed}: {why}\n  rerun: {rerun}"))?;
        }
        verdict(format_args!(
            "records    {accepted} accepted, {acknowledged} acknowledged, {lost} lost\n\
             faults     {}\nmessages   {}\n\
             converged  {converged} of {} seeds, in at most {calm_rounds} calm rounds; {} failed",
            in_words(&faults),
            in_words(&messages),
            outcomes.len(),
            failures.len(),
        ))?;
    }
    Ok(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// One of the checker's variants or of the simulator's own, or an error that lists them.
fn variant(name: &str) -> Result<(&'static str, Step)> {
    let checked = tagring_check::Variant::all().map(|variant| (variant.name, variant.step));
    let simulated = faults::VARIANTS.iter().map(|variant| (variant.name, variant.step));
    let all: Vec<_> = checked.chain(simulated).collect();
    let known: Vec<&str> = all.iter().map(|&(known, _)| known).collect();
    let found = all.into_iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    found.with_context(|| format!("there is no variant {name:?}; there are {}", known.join(", ")))
}

type Counts = serde_json::Map<String, serde_json::Value>;

/// Adds up objects of counts, field by field.
fn summed(objects: impl Iterator<Item = serde_json::Value>) -> Counts {
    let mut sums = Counts::new();
    for (name, count) in objects.flat_map(|object| object.as_object().cloned().unwrap_or_default())
    {
        let sum = sums.entry(name).or_insert(json!(0));
        *sum = json!(sum.as_u64().unwrap_or(0) + count.as_u64().unwrap_or(0));
    }
    sums
}

fn in_words(counts: &Counts) -> String {
    counts
        .iter()
        .map(|(name, count)| format!("{} {count}", name.replace('_', " ")))
        .collect::<Vec<_>>()
        .join(", ")
}
