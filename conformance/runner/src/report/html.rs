//! One self-contained page: the verdicts, each failure with its diagrams, and the coverage.

use std::f64::consts::TAU;

use minijinja::Environment;
use serde_json::{Value, json};
use tagring_spec::requirement;

use crate::{CaseResult, Kind, Report, Verdict};

/// How many of a failure's last exchanges its sequence diagram shows.
const DRAWN_EXCHANGES: usize = 24;
/// The width of a sequence diagram, and the space around its lanes, in pixels.
const WIDTH: usize = 820;
const MARGIN: usize = 60;

pub fn html(report: &Report) -> Result<String, minijinja::Error> {
    let tally = |kind| -> Vec<_> {
        report.tally(kind).into_iter().map(|(v, n)| (v, v.label(), n)).collect()
    };
    let notable = report.results.iter().filter(|result| result.verdict.needs_attention());
    let untested = report.untested();
    let page = json!({
        "node": report.node,
        "seed": report.seed,
        "seconds": format!("{:.1}", report.seconds),
        "profiles": report.profiles.iter().collect::<Vec<_>>(),
        "local_only": report.is_for_local_networks_only().then_some(super::LOCAL_ONLY),
        "tallies": [("Vectors", tally(Kind::Vector)), ("Cases", tally(Kind::Case)), ("Scenarios", tally(Kind::Scenario))],
        "notable": notable.map(|result| json!({
            "result": result,
            "label": result.verdict.label(),
            "sequence": sequence(result),
            "seats": seats(result),
        })).collect::<Vec<_>>(),
        "coverage": requirement::all().iter().map(|r| coverage(r, report, untested.get(r.id))).collect::<Vec<_>>(),
    });
    // The name's extension turns escaping on.
    Environment::new().render_named_str("report.html", include_str!("report.html"), page)
}

fn sequence(result: &CaseResult) -> Value {
    let shown = &result.log[result.log.len().saturating_sub(DRAWN_EXCHANGES)..];
    let mut lanes: Vec<&str> = Vec::new();
    for exchange in shown.iter().filter(|exchange| !exchange.to.is_empty()) {
        for name in [&exchange.from, &exchange.to] {
            if !lanes.contains(&name.as_str()) {
                lanes.push(name);
            }
        }
    }
    // Those that call the node are on its left, and those that it calls are on its right.
    let callers = ["app", "visitor", "author", "node"];
    lanes.sort_by_key(|name| {
        (callers.iter().position(|c| c == name).unwrap_or(callers.len()), name.len(), *name)
    });
    let gap = (WIDTH - 2 * MARGIN) / (lanes.len().max(2) - 1);
    let x = |name: &str| MARGIN + gap * lanes.iter().position(|lane| *lane == name).unwrap_or(0);
    let mut y = 26;
    let rows: Vec<Value> = (shown.iter())
        .map(|exchange| {
            let top = y;
            y += if exchange.to.is_empty() { 26 } else { 42 };
            let (from, to) = (x(&exchange.from), x(&exchange.to));
            let (what, outcome) = (format!("{:.110}", exchange.what), format!("{:.110}", exchange.outcome));
            // A label starts at the arrow's left end, unless it would then run off the edge.
            let length = 7 * what.chars().count().max(outcome.chars().count());
            let label = (from.min(to) + 8).min(WIDTH.saturating_sub(length)).max(30);
            json!({ "exchange": exchange, "y": top, "from": from, "to": to, "label": label, "what": what, "outcome": outcome })
        })
        .collect();
    let lanes: Vec<_> = lanes.iter().map(|name| (name, x(name))).collect();
    json!({ "lanes": lanes, "rows": rows, "width": WIDTH, "height": y + 8 })
}

/// Each seat's direction from the centre, with zero at the top.
fn seats(result: &CaseResult) -> Vec<Value> {
    let mut named: Vec<u64> =
        result.ring.iter().filter(|seat| seat.real).map(|seat| seat.id.slot()).collect();
    let seat = |seat: &crate::Seat| {
        // A name that would cover another is left to the tooltip.
        let slot = seat.id.slot();
        let apart =
            |&other: &u64| slot.wrapping_sub(other).cast_signed().unsigned_abs() > u64::MAX / 28;
        let has_room = seat.real || named.iter().all(apart);
        named.extend(has_room.then_some(slot));
        let (sin, cos) = (seat.id.slot() as f64 / u64::MAX as f64 * TAU).sin_cos();
        let at = |radius: f64| [(sin * radius).round(), (-cos * radius).round()];
        json!({ "seat": seat, "dot": at(88.0), "name": has_room.then(|| at(112.0)) })
    };
    result.ring.iter().map(seat).collect()
}

fn coverage(
    requirement: &requirement::Requirement,
    report: &Report,
    untested: Option<&&str>,
) -> Value {
    let broke = |result: &CaseResult| {
        result.failure.as_ref().is_some_and(|f| f.requirement == requirement.id)
    };
    let cites = |result: &&CaseResult| result.requirements.iter().any(|id| id == requirement.id);
    let citing = || report.results.iter().filter(cites);
    let passed =
        citing().filter(|r| matches!(r.verdict, Verdict::Pass | Verdict::UnexpectedPass)).count();
    let broken: Vec<_> = report.results.iter().filter(|result| broke(result)).collect();
    let verdict = match (broken.first(), citing().count()) {
        (Some(result), _) if result.verdict == Verdict::Warn => "warn",
        (Some(_), _) => "fail",
        (None, _) if untested.is_some() => "untested",
        (None, total) if total > 0 && passed == total => "pass",
        (None, _) => "incomplete",
    };
    let broken: Vec<_> = broken.iter().map(|result| &result.id).collect();
    json!({ "requirement": requirement, "verdict": verdict, "passed": passed, "total": citing().count(), "broken": broken, "untested": untested })
}
