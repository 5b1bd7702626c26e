//! The result of checking a model: for people, as JSON and as JUnit.

use std::fmt;
use std::time::Duration;

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use serde::Serialize;

use crate::pinned::pinned_count;
use crate::{Bounds, Model};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    Fail,
    /// The run stopped at its limit of states, so it shows nothing.
    Capped,
}

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    pub name: &'static str,
    pub variant: Option<&'static str>,
    pub about: &'static str,
    pub verdict: Verdict,
    pub states: usize,
    pub exhausted: bool,
    /// Whether stateright came to the same result.
    pub recounted: bool,
    pub seconds: f64,
    /// The part of `seconds` that the exact search took, without convergence and the recount.
    pub search_seconds: f64,
    pub store_bytes: usize,
    pub bounds: Bounds,
    #[serde(skip)]
    pub bounds_in_words: String,
    pub assumptions: Vec<String>,
    pub hides: Vec<&'static str>,
    pub properties: Vec<String>,
    /// The property that does not hold.
    pub failure: Option<String>,
    /// A shortest run that shows the failure.
    pub trace: Vec<String>,
}

impl Report {
    /// Fails a pass whose count is not the pinned one: a model that shrinks may check less.
    pub fn hold_to_pinned_count(&mut self) {
        let standard = self.variant.is_none()
            && Model::named(self.name).is_some_and(|model| model.bounds == self.bounds);
        let pinned = pinned_count(self.name);
        if standard && self.verdict == Verdict::Pass && pinned != Some(self.states) {
            self.verdict = Verdict::Fail;
            let pinned = pinned.map_or("missing".to_owned(), |count| count.to_string());
            self.failure = Some(format!("the pinned number of states is {pinned}"));
            self.trace = vec![
                "The machine or the model behaves differently now.".to_owned(),
                "No property failed, but that does not show that the change is right:".to_owned(),
                "a fault that no property covers also changes only this number, and so does one that hides states.".to_owned(),
                "Find the cause first. `cargo test -p tagring-machine` shows the transcripts that changed.".to_owned(),
                format!(
                    "Only if the change is meant, run `tagring check {} --pin model/check/counts.txt`.",
                    self.name
                ),
            ];
        }
    }

    fn title(&self) -> String {
        self.variant.map_or(self.name.to_owned(), |variant| {
            format!("{} with the variant {variant}", self.name)
        })
    }
}

/// A pass is one line. The alternate form, `{:#}`, adds what the model assumes and hides.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (verdict, extent) = match (self.verdict, self.exhausted) {
            (Verdict::Pass, _) if self.recounted => ("pass", "exhausted"),
            (Verdict::Pass, _) => ("pass", "exhausted but not recounted"),
            (Verdict::Fail, true) => ("FAIL", "exhausted"),
            (Verdict::Fail, false) => ("FAIL", "stopped at the first failure"),
            (Verdict::Capped, _) => {
                ("CAPPED", "not exhausted, so nothing is shown; raise --max-states")
            }
        };
        let (title, Self { about, states, seconds, .. }) = (self.title(), self);
        if self.verdict == Verdict::Pass {
            write!(
                f,
                "{verdict} {title:<16} {states:>9} states, {extent}, {seconds:>5.1} s: {about}"
            )?;
        } else {
            writeln!(f, "{verdict} {title}: {about}")?;
            write!(f, "  states   {states}, {extent}, in {seconds:.1} s")?;
        }
        if f.alternate() || self.verdict != Verdict::Pass {
            write!(f, "\n  bounds   {}", self.bounds_in_words)?;
        }
        if f.alternate() {
            write!(f, "\n  assumes  {}", self.assumptions.join("\n           "))?;
            write!(f, "\n  hides    {}", self.hides.join("\n           "))?;
        }
        if let Some(failure) = &self.failure {
            write!(f, "\n  failed   {failure}")?;
        }
        self.trace.iter().try_for_each(|line| write!(f, "\n    {line}"))
    }
}

/// The reports as a JUnit document, one test case for each model.
pub fn junit(reports: &[Report]) -> String {
    let mut suite = TestSuite::new("tagring check");
    for report in reports {
        let mut status = match report.verdict {
            Verdict::Pass => TestCaseStatus::success(),
            Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Verdict::Capped => TestCaseStatus::non_success(NonSuccessKind::Error),
        };
        status
            .set_message(report.failure.as_deref().unwrap_or("capped"))
            .set_description(report.trace.join("\n"));
        let mut case = TestCase::new(report.title(), status);
        case.set_classname("model")
            .set_time(Duration::from_secs_f64(report.seconds))
            .set_system_out(format!("{report:#}"));
        suite.add_test_case(case);
    }
    let mut document = quick_junit::Report::new("tagring check");
    document.add_test_suite(suite).to_string().expect("writing to memory does not fail")
}
