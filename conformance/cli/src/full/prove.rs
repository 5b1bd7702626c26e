//! `tagring prove`.

use std::process::ExitCode;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde_json::json;
use tagring_proof::{Outcome, PROOFS, Proof, Solver, Variant, Verdict};

use crate::output::verdict;

#[derive(clap::Args)]
#[command(after_help = "Examples:\n  tagring prove\n  tagring prove --solver cvc5\n  \
                        tagring prove --variant drop-before-ack")]
pub(crate) struct Args {
    /// Try to prove a known-bad variant, and show the step that the solver finds against it
    #[arg(long, value_name = "NAME")]
    variant: Option<String>,
    /// The solver to run [default: the first of these that is on the PATH]
    #[arg(long, value_parser = Solver::ALL.map(Solver::name), ignore_case = true)]
    solver: Option<String>,
    /// List the proofs, what they assume, and their variants
    #[arg(long, conflicts_with_all = ["variant", "solver"])]
    list: bool,
    /// Print `proofs` as JSON
    #[arg(long)]
    json: bool,
}

pub(crate) fn run(args: Args) -> Result<ExitCode> {
    if args.list {
        return list(args.json).map(|()| ExitCode::SUCCESS);
    }
    let selected = select(args.variant.as_deref())?;
    let is_named = |solver: &Solver| {
        args.solver.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(solver.name()))
    };
    let solver = Solver::ALL.into_iter().find(is_named).map_or_else(Solver::find, Ok)?;

    let (mut verdicts, mut reports) = (Vec::new(), Vec::new());
    for (proof, variant) in selected {
        let bar = ProgressBar::no_length();
        let outcome = tagring_proof::prove(proof, variant, solver, |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        });
        bar.finish_and_clear();
        let outcome = outcome?;
        if !args.json {
            verdict(describe(proof, variant, solver, &outcome))?;
        }
        verdicts.push(outcome.verdict);
        reports.push(json!({
            "name": proof.name,
            "verdict": word(outcome.verdict),
            "variant": variant.map(|variant| variant.name),
            "solver": solver.name(),
            "claim": proof.claim,
            "assumptions": proof.assumptions,
            "obligations": outcome.obligations,
            "failure": outcome.failure,
            "counterexample": outcome.counterexample,
        }));
    }
    if args.json {
        verdict(json!({ "proofs": reports }))?;
    }
    Ok(ExitCode::from(if verdicts.contains(&Verdict::Failed) {
        1
    } else if verdicts.contains(&Verdict::Unknown) {
        2
    } else {
        0
    }))
}

fn select(variant: Option<&str>) -> Result<Vec<(&'static Proof, Option<&'static Variant>)>> {
    let Some(name) = variant else { return Ok(PROOFS.map(|proof| (proof, None)).into()) };
    let mut selected = PROOFS.map(|proof| (proof, proof.variant(name))).to_vec();
    selected.retain(|(_, variant)| variant.is_some());
    let known = PROOFS.map(variants).concat().join(", ");
    ensure!(!selected.is_empty(), "no proof has a variant {name:?}; there are {known}");
    Ok(selected)
}

fn variants(proof: &Proof) -> Vec<&'static str> {
    proof.variants.iter().map(|variant| variant.name).collect()
}

fn word(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Proved => "proved",
        Verdict::Failed => "failed",
        Verdict::Unknown => "unknown",
    }
}

fn describe(proof: &Proof, variant: Option<&Variant>, solver: Solver, outcome: &Outcome) -> String {
    let Outcome { verdict, obligations, failure, counterexample } = outcome;
    let solver = solver.name();
    let mut lines = vec![format!("{:8} {}: {}", word(*verdict), proof.name, proof.claim)];
    if let Some(known) = variant.and_then(|variant| tagring_check::Variant::named(variant.name)) {
        lines.push(format!("variant  {}: {}", known.name, known.about));
    }
    match failure {
        None => {
            lines.push(format!("{solver} decided {obligations} obligations"));
            lines.extend(proof.assumptions.iter().map(|text| format!("assumes: {text}")));
        }
        Some(text) if *verdict == Verdict::Unknown => {
            lines.push(format!("{solver} cannot decide whether {text}"));
        }
        Some(text) => lines.push(format!("{solver} refutes that {text}")),
    }
    if !counterexample.is_empty() {
        lines.push("Counterexample (+ is after the step; a relation not listed is empty):".into());
        lines.extend(counterexample.iter().map(|line| format!("  {line}")));
    }
    lines.extend(variant.map(|v| format!("`tagring check --variant {}` shows a run.", v.name)));
    lines.join("\n  ")
}

fn list(as_json: bool) -> Result<()> {
    if as_json {
        let entry = |proof: &Proof| {
            let Proof { name, claim, assumptions, .. } = proof;
            json!({ "name": name, "claim": claim, "assumptions": assumptions, "variants": variants(proof) })
        };
        return verdict(json!({ "proofs": PROOFS.map(entry) }));
    }
    PROOFS.into_iter().try_for_each(|proof| {
        let (assumed, variants) = (proof.assumptions.join("\n  assumes: "), variants(proof));
        let Proof { name, claim, .. } = proof;
        verdict(format!(
            "{name}: {claim}\n  assumes: {assumed}\n  variants: {}",
            variants.join(", ")
        ))
    })
}
