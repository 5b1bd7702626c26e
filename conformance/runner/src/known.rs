//! The known-failures file: one case ID a line, and `#` before a comment.

use std::collections::BTreeSet;
use std::path::Path;

use crate::error::excerpt;
use crate::vectors::read_file;
use crate::{CaseResult, Error, Report, Suite, Verdict};

/// The IDs that a file lists. One that the suite does not have is an error.
pub fn read(path: &Path, suite: &Suite) -> Result<BTreeSet<String>, Error> {
    let text = read_file(path)?;
    let find = |(index, id): (usize, &str)| {
        let found = suite.cases.iter().find(|case| case.id.eq_ignore_ascii_case(id));
        let unknown = || {
            Error::file(
                path,
                format!("line {}: there is no case {:?}", index + 1, excerpt(id.as_bytes())),
            )
        };
        found.map(|case| case.id.clone()).ok_or_else(unknown)
    };
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let ids = lines.map(|line| line.split('#').next().unwrap_or_default().trim());
    ids.enumerate().filter(|(_, id)| !id.is_empty()).map(find).collect()
}

/// The file that lists a run's failures, and those of `before` about which the run says nothing.
pub fn render(report: &Report, before: &BTreeSet<String>) -> String {
    let broke = |result: &CaseResult| match result.verdict {
        Verdict::Fail | Verdict::ExpectedFailure => Some(true),
        Verdict::Pass | Verdict::UnexpectedPass | Verdict::Warn => Some(false),
        Verdict::Unsupported | Verdict::Skipped | Verdict::AdapterError => None,
    };
    let mut ids = before.clone();
    for result in &report.results {
        match broke(result) {
            Some(true) => ids.insert(result.id.clone()),
            Some(false) => ids.remove(&result.id),
            None => false,
        };
    }
    let lines: String = ids.into_iter().map(|id| id + "\n").collect();
    format!("# Cases that are known to fail. One that passes fails the run.\n{lines}")
}
