//! A run's result for people and for programs. Text from a node stays text in each.

mod html;
mod terminal;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde_json::{Value, json};

pub use html::html;
pub use terminal::{explain_result, summary};

use crate::{CaseResult, Kind, Report, Verdict};

/// So that a pass is not read as covering TLS, DNS and the address guard.
const LOCAL_ONLY: &str = "not claimed, so this node has passed for local networks only";

/// The report of `--json`. Without a transcript, only a check that needs attention keeps its ring
/// and its log.
pub fn json(report: &Report) -> Value {
    let list = |vectors: bool| -> Vec<CaseResult> {
        let chosen = report.results.iter().filter(|r| (r.kind == Kind::Vector) == vectors);
        let brief =
            |result: &CaseResult| match report.transcript || result.verdict.needs_attention() {
                true => result.clone(),
                false => CaseResult { ring: Vec::new(), log: Vec::new(), ..result.clone() },
            };
        chosen.map(brief).collect()
    };
    let tally = report.tally(Kind::Vector);
    let count = |verdicts: &[Verdict]| verdicts.iter().filter_map(|v| tally.get(v)).sum::<usize>();
    json!({
        "node": report.node,
        "seed": report.seed,
        "seconds": report.seconds,
        "profiles": report.profiles,
        "untested": report.untested(),
        "cases": list(false),
        "vectors": {
            "passed": count(&[Verdict::Pass, Verdict::UnexpectedPass]),
            "failed": count(&[Verdict::Fail, Verdict::ExpectedFailure, Verdict::AdapterError]),
            "unsupported": count(&[Verdict::Unsupported]),
            "results": list(true),
        },
    })
}

/// JUnit XML, with a suite for each first part of an ID.
pub fn junit(report: &Report) -> Result<String, quick_junit::SerializeError> {
    let area = |result: &CaseResult| result.id.split('/').next().unwrap_or_default().to_owned();
    let mut xml = quick_junit::Report::new("tagring");
    let mut results: Vec<&CaseResult> = report.results.iter().collect();
    results.sort_by_key(|result| area(result));
    for results in results.chunk_by(|a, b| area(a) == area(b)) {
        let mut suite = TestSuite::new(area(results[0]));
        for result in results {
            let mut status = match result.verdict {
                Verdict::Pass | Verdict::Warn => TestCaseStatus::success(),
                Verdict::Fail | Verdict::UnexpectedPass => {
                    TestCaseStatus::non_success(NonSuccessKind::Failure)
                }
                Verdict::AdapterError => TestCaseStatus::non_success(NonSuccessKind::Error),
                Verdict::Unsupported | Verdict::Skipped | Verdict::ExpectedFailure => {
                    TestCaseStatus::skipped()
                }
            };
            status.set_message(result.verdict.label()).set_description(explain_result(result));
            let mut case = TestCase::new(printable(&result.id), status);
            case.set_classname(area(result))
                .set_time(std::time::Duration::from_secs_f64(result.seconds));
            if result.verdict == Verdict::Warn {
                case.set_system_out(explain_result(result));
            }
            suite.add_test_case(case);
        }
        xml.add_test_suite(suite);
    }
    xml.to_string()
}

/// Escapes what a terminal would obey, and what XML cannot hold. Line feeds stay.
pub fn printable(text: &str) -> String {
    let obeyed = |c: char| {
        (c.is_control() && c != '\n')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    text.chars()
        .map(|c| if obeyed(c) { c.escape_default().to_string() } else { c.into() })
        .collect()
}
