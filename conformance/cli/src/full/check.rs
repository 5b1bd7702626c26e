//! `tagring check`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use indicatif::{HumanCount, ProgressBar};
use serde_json::json;
use tagring_check::{MODELS, Model, Options, Report, Tier, Variant, Verdict};
use tagring_sim::faults;

use crate::output::{line, note, verdict};

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tagring check\n  tagring check --variant original-chord\n  \
                        tagring check joins --members 4 --joins 1 --timeouts 1\n  \
                        tagring check --tier deep --shard 1/4")]
pub(crate) struct Args {
    /// One model [default: every model of the tier]
    model: Option<String>,
    /// `deep` has the `ci` models, and larger ones
    #[arg(long, value_parser = ["ci", "deep"], ignore_case = true, default_value = "ci")]
    tier: String,
    /// Check a known-bad variant of the machine, by default in a small model that shows it up
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// List the models and the variants
    #[arg(long)]
    list: bool,
    /// Open the model in stateright's Explorer, on a loopback port
    #[arg(long, value_name = "PORT", num_args = 0..=1, require_equals = true, default_missing_value = "3000")]
    explore: Option<u16>,
    /// Give up on a model beyond this many states, with exit status 2; at most 250 million
    #[arg(long, value_name = "N", default_value_t = Options::default().max_states)]
    max_states: usize,
    /// Search on this many threads, at most 8 [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Check only the Ith of N parts of the tier, which have about as many states each
    #[arg(long, value_name = "I/N", value_parser = shard, conflicts_with_all = ["model", "variant"])]
    shard: Option<(usize, usize)>,
    /// Leave out the rules for single steps, and the pinned count that depends on them
    #[arg(long, requires = "model", conflicts_with_all = ["pin", "explore"])]
    no_rules: bool,
    /// Also print each model's bounds, what it assumes and what it hides
    #[arg(long)]
    assumptions: bool,
    /// Print `models` as JSON
    #[arg(long)]
    json: bool,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write the numbers of states to this file, where they are pinned, and do not compare them
    #[arg(long, value_name = "FILE", conflicts_with_all = ["variant", "Custom"])]
    pin: Option<PathBuf>,
    #[command(flatten)]
    custom: Custom,
}

#[derive(clap::Args, Default, PartialEq)]
#[command(next_help_heading = "Bounds, in place of the model's own")]
struct Custom {
    /// Hosts that start in an ideal ring
    #[arg(long, value_name = "N")]
    members: Option<u8>,
    /// Hosts that join
    #[arg(long, value_name = "N")]
    joins: Option<u8>,
    /// The length of a successor list
    #[arg(long, value_name = "N")]
    successors: Option<u8>,
    /// Hosts that go for good
    #[arg(long, value_name = "N")]
    crashes: Option<u8>,
    /// Hosts that crash and come back with their disks
    #[arg(long, value_name = "N")]
    restarts: Option<u8>,
    /// Hosts that leave
    #[arg(long, value_name = "N")]
    leaves: Option<u8>,
    /// Requests to live hosts that are lost or late
    #[arg(long, value_name = "N")]
    timeouts: Option<u8>,
    /// Requests that arrive twice
    #[arg(long, value_name = "N")]
    duplicates: Option<u8>,
    /// Partitions, each of which heals
    #[arg(long, value_name = "N")]
    partitions: Option<u8>,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    if args.list {
        return list(args.json).map(|()| ExitCode::SUCCESS);
    }
    let variant = args.variant.as_deref().map(variant).transpose()?;
    let models = select(&args, variant)?;
    if let Some(port) = args.explore {
        let ready = |address| {
            note(format_args!("Exploring {} at http://{address}; Ctrl-C ends it.", models[0].name))
        };
        tagring_check::explore(models[0], variant, port, ready)?;
        return Ok(ExitCode::SUCCESS);
    }

    let mut reports = Vec::new();
    for model in models {
        let spinner = ProgressBar::new_spinner();
        let progress = |states: usize| {
            spinner.set_message(format!("{}: {} states", model.name, HumanCount(states as u64)))
        };
        let report = tagring_check::check(
            model,
            Options {
                variant,
                rules: !args.no_rules,
                max_states: args.max_states,
                threads: args.threads,
                progress: &progress,
            },
        );
        spinner.finish_and_clear();
        let mut report = report?;
        if args.pin.is_none() && !args.no_rules {
            report.hold_to_pinned_count();
        }
        if !args.json {
            let text = if args.assumptions { format!("{report:#}") } else { report.to_string() };
            let gap = if text.contains('\n') { "\n" } else { "" };
            verdict(format_args!("{text}{gap}"))?;
        }
        reports.push(report);
    }
    conclude(&args, &reports)
}

/// The variant with this name, or an error that lists them.
fn variant(name: &str) -> Result<&'static Variant> {
    if let Some(faults::Variant { name, .. }) = faults::Variant::named(name) {
        anyhow::bail!("no model reaches that mistake; run `tagring sim faults --variant {name}`");
    }
    let known: Vec<&str> = Variant::all().map(|variant| variant.name).collect();
    Variant::named(name)
        .with_context(|| format!("there is no variant {name:?}; there are {}", known.join(", ")))
}

fn shard(text: &str) -> Result<(usize, usize)> {
    let number = |text: &str| text.trim().parse::<usize>().ok();
    text.split_once('/')
        .and_then(|(part, parts)| number(part).zip(number(parts)))
        .filter(|(part, parts)| (1..=*parts).contains(part))
        .context("give a part and the number of parts, from 1/4 to 4/4 for four")
}

fn select(args: &Args, variant: Option<&Variant>) -> Result<Vec<Model>> {
    let mut model = match (&args.model, variant) {
        (Some(name), _) => Model::named(name)
            .with_context(|| format!("there is no model {name:?}; --list shows them"))?,
        (None, Some(variant)) => variant.model(),
        (None, None) => {
            ensure!(
                args.custom == Custom::default(),
                "bounds apply to one model: name it, as in `tagring check joins --joins 1`"
            );
            let deep = args.tier.eq_ignore_ascii_case("deep");
            let tier = MODELS.iter().copied().filter(|model| deep || model.tier == Tier::Ci);
            let (tier, (part, parts)) = (tier.collect::<Vec<_>>(), args.shard.unwrap_or((1, 1)));
            ensure!(parts <= tier.len(), "--shard: the tier has only {} models", tier.len());
            return Ok(tagring_check::shard(tier, part - 1, parts));
        }
    };
    let (custom, bounds) = (&args.custom, &mut model.bounds);
    for (given, bound) in [
        (custom.members, &mut bounds.members),
        (custom.joins, &mut bounds.joins),
        (custom.successors, &mut bounds.successors),
        (custom.crashes, &mut bounds.faults.crashes),
        (custom.restarts, &mut bounds.faults.restarts),
        (custom.leaves, &mut bounds.faults.leaves),
        (custom.timeouts, &mut bounds.faults.timeouts),
        (custom.duplicates, &mut bounds.faults.duplicates),
        (custom.partitions, &mut bounds.faults.partitions),
    ] {
        *bound = given.unwrap_or(*bound);
    }
    if args.custom != Custom::default() {
        model.about = "with bounds of your own";
    }
    Ok(vec![model])
}

fn conclude(args: &Args, reports: &[Report]) -> Result<ExitCode> {
    let count = |wanted: Verdict| reports.iter().filter(|report| report.verdict == wanted).count();
    let (passed, failed, capped) =
        (count(Verdict::Pass), count(Verdict::Fail), count(Verdict::Capped));
    if args.json {
        verdict(json!({ "models": reports }))?;
    } else {
        let states = HumanCount(reports.iter().map(|report| report.states as u64).sum());
        verdict(format_args!(
            "{passed} passed, {failed} failed, {capped} capped; {states} states. \
             A bounded check is not a proof; --assumptions says what it leaves out."
        ))?;
    }
    let write = |path: &PathBuf, text| {
        std::fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
    };
    if let Some(path) = &args.junit {
        write(path, tagring_check::junit(reports))?;
    }
    if let Some(path) = args.pin.as_ref().filter(|_| passed == reports.len()) {
        let before = path.exists().then(|| std::fs::read_to_string(path)).transpose();
        let before = before.with_context(|| format!("cannot read {}", path.display()))?;
        write(path, tagring_check::pinned_counts(&before.unwrap_or_default(), reports))?;
    }
    Ok(ExitCode::from(if failed > 0 {
        1
    } else if capped > 0 {
        2
    } else {
        0
    }))
}

fn list(json: bool) -> Result<()> {
    let tier = |model: &Model| if model.tier == Tier::Ci { "ci" } else { "deep" };
    if json {
        let models = MODELS.iter().map(
            |m| json!({ "name": m.name, "tier": tier(m), "about": m.about, "bounds": m.bounds }),
        );
        let variants = Variant::all()
            .map(|v| json!({ "name": v.name, "about": v.about, "model": v.model().name }));
        let simulated =
            faults::VARIANTS.iter().map(|v| json!({ "name": v.name, "about": v.about }));
        return line(json!({
            "models": models.collect::<Vec<_>>(), "variants": variants.collect::<Vec<_>>(),
            "simulated_variants": simulated.collect::<Vec<_>>(),
        }));
    }
    line("Models:")?;
    for model in MODELS {
        line(format_args!(
            "  {:18} {:5}{}\n{:26}{}",
            model.name,
            tier(model),
            model.about,
            "",
            model.describe_bounds()
        ))?;
    }
    line("\nKnown-bad variants:")?;
    let entry = |name, about| line(format_args!("  {name:22} {about}"));
    Variant::all().try_for_each(|variant| entry(variant.name, variant.about))?;
    line("\nKnown-bad variants for `sim faults` alone:")?;
    faults::VARIANTS.iter().try_for_each(|variant| entry(variant.name, variant.about))
}
