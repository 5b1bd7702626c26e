//! The report on a terminal.

use std::collections::BTreeMap;

use super::{LOCAL_ONLY, printable};
use crate::{CaseResult, Exchange, Kind, ProfileVerdict, Report, Verdict};

/// How many of its last exchanges a failure shows.
const SHOWN_EXCHANGES: usize = 8;
/// How many lines of the adapter's standard error it shows.
const SHOWN_STDERR: usize = 8;
/// How many checks are shown in full. The rest get a line each.
const SHOWN_IN_FULL: usize = 20;

/// What went wrong, the counts, and a verdict for each profile.
pub fn summary(report: &Report) -> String {
    let mut text = String::new();
    if report.transcript {
        text.extend(report.results.iter().filter(|r| !r.steps.is_empty()).map(transcript));
    }
    let notable = report.results.iter().filter(|result| result.verdict.needs_attention());
    for (index, result) in notable.enumerate() {
        text +=
            &if index < SHOWN_IN_FULL { explain_result(result) + "\n" } else { headline(result) };
    }
    let node = printable(&format!("{:.80} {:.40}", report.node.name, report.node.version));
    text +=
        &format!("{}, seed {}, {:.1} s\n", node.replace('\n', " "), report.seed, report.seconds);
    for (kind, name) in
        [(Kind::Vector, "vectors"), (Kind::Case, "cases"), (Kind::Scenario, "scenarios")]
    {
        let counts: Vec<String> = report
            .tally(kind)
            .iter()
            .map(|(verdict, n)| format!("{n} {}", verdict.label()))
            .collect();
        if !counts.is_empty() {
            text += &field(name, &counts.join(", "));
        }
    }
    let mut reasons = BTreeMap::new();
    for result in &report.results {
        if let (Verdict::Unsupported | Verdict::Skipped, Some(reason)) =
            (result.verdict, &result.reason)
        {
            *reasons.entry(reason).or_insert(0) += 1;
        }
    }
    let reasons: Vec<_> = reasons.iter().map(|(reason, n)| format!("{n}: {reason}")).collect();
    text += &field("not run", &reasons.join("\n"));
    for (profile, verdict) in &report.profiles {
        let words = match verdict {
            ProfileVerdict::Pass => "PASS",
            ProfileVerdict::Fail => "FAIL",
            ProfileVerdict::Incomplete => "incomplete: not all of its MUST cases ran",
        };
        text += &field(profile.as_str(), words);
    }
    if report.is_for_local_networks_only() {
        text += &field("public", LOCAL_ONLY);
    }
    text
}

/// All that a check did, and every exchange with its bodies.
fn transcript(result: &CaseResult) -> String {
    let mut text = headline(result) + &field("steps", &result.steps.join("\n"));
    for Exchange { round, from, to, what, request, outcome, response, .. } in &result.log {
        if to.is_empty() {
            text += &field(&format!("round {round}"), what);
        } else {
            text += &field(&format!("round {round}"), &format!("{from} > {to} {what} : {outcome}"));
            text += &(field("  request", request) + &field("  response", response));
        }
    }
    text + "\n"
}

/// One check in full: which requirement broke, how, and how to run it again.
pub fn explain_result(result: &CaseResult) -> String {
    let mut text = headline(result);
    text += &field("reason", result.reason.as_deref().unwrap_or_default());
    if result.verdict == Verdict::UnexpectedPass {
        text += &field("reason", "it passes now; take it out of the known failures");
    }
    if let Some(failure) = &result.failure {
        text += &field(&failure.requirement, &wrap(&failure.text));
        text += &field("sent", &failure.sent.join("\n"));
        text += &field("expected", &failure.expected);
        text += &field("came", &failure.came);
        let seats = result.ring.iter().take(40).map(|seat| {
            format!("{}={:.4}{}", seat.name, seat.id, if seat.down { "(down)" } else { "" })
        });
        text += &field("ring", &wrap(&seats.collect::<Vec<_>>().join(" ")));
        let exchanges: Vec<_> = result.log.iter().filter(|e| !e.to.is_empty()).map(line).collect();
        text += &field("last", &tail(&exchanges, SHOWN_EXCHANGES).join("\n"));
        text += &field(
            "stderr",
            &tail(&failure.stderr.lines().collect::<Vec<_>>(), SHOWN_STDERR).join("\n"),
        );
    }
    text + &field("rerun", &result.rerun)
}

fn headline(result: &CaseResult) -> String {
    let id = printable(&result.id).replace('\n', " ");
    format!("{} {id}\n", result.verdict.label().to_uppercase())
}

fn line(Exchange { round, from, to, what, outcome, .. }: &Exchange) -> String {
    format!("round {round}: {from} > {to} {what:.100} : {outcome:.140}")
}

/// Indents every line of `value`, so that none can pass for a line of the report.
fn field(name: &str, value: &str) -> String {
    if value.is_empty() {
        return String::new();
    }
    format!("  {:<10} {}\n", printable(name), printable(value).replace('\n', "\n             "))
}

fn wrap(text: &str) -> String {
    textwrap::fill(text, 86)
}

fn tail<T>(items: &[T], count: usize) -> &[T] {
    &items[items.len().saturating_sub(count)..]
}
