//! What a run found.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tagring_spec::adapter::Hello;
use tagring_spec::requirement::{self, Level};
use tagring_spec::{Id, Profile};

/// The result of a whole run.
#[derive(Clone, Debug)]
pub struct Report {
    /// What the node says of itself.
    pub node: Hello,
    pub seed: u64,
    pub seconds: f64,
    /// A verdict for each profile that the node claims and the run was asked about.
    pub profiles: BTreeMap<Profile, ProfileVerdict>,
    /// Cases, scenarios and vectors, in the suite's order.
    pub results: Vec<CaseResult>,
    /// Whether each result is to be shown with all that happened.
    pub transcript: bool,
}

impl Report {
    /// 2 after an adapter error, 1 after a failure or an unexpected pass, and otherwise 0.
    pub fn exit_code(&self) -> u8 {
        let code = |result: &CaseResult| match result.verdict {
            Verdict::AdapterError => 2,
            Verdict::Fail | Verdict::UnexpectedPass => 1,
            _ => 0,
        };
        self.results.iter().map(code).max().unwrap_or(0)
    }

    /// Each requirement whose cases were all unsupported, with the reason.
    pub fn untested(&self) -> BTreeMap<&str, &str> {
        let (mut untested, mut tested) = (BTreeMap::new(), BTreeSet::new());
        for result in self.results.iter().filter(|result| result.kind == Kind::Case) {
            let Some(subject) = result.requirements.first() else { continue };
            if result.verdict == Verdict::Unsupported {
                untested.entry(subject.as_str()).or_insert(result.reason.as_deref().unwrap_or(""));
            } else {
                tested.insert(subject.as_str());
            }
        }
        untested.retain(|subject, _| !tested.contains(subject));
        untested
    }

    /// Whether the node has passed a profile, but does not claim to run on a public network.
    pub fn is_for_local_networks_only(&self) -> bool {
        self.profiles.values().any(|&verdict| verdict == ProfileVerdict::Pass)
            && !self.node.profiles.iter().any(|name| name == Profile::Public.as_str())
    }

    /// How many results of one kind have each verdict.
    pub fn tally(&self, kind: Kind) -> BTreeMap<Verdict, usize> {
        let mut counts = BTreeMap::new();
        for result in self.results.iter().filter(|result| result.kind == kind) {
            *counts.entry(result.verdict).or_default() += 1;
        }
        counts
    }
}

/// Whether a node conforms to a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ProfileVerdict {
    /// Each of its MUST cases and vectors ran and passed.
    Pass,
    /// One of them failed, expectedly or not.
    Fail,
    /// None failed, but some did not run.
    Incomplete,
}

/// What kind of check a result is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One node among scripted peers.
    Case,
    /// Several nodes.
    Scenario,
    /// A pure function.
    Vector,
}

/// The result of one case, scenario or vector.
#[derive(Clone, Debug, Serialize)]
pub struct CaseResult {
    pub id: String,
    pub kind: Kind,
    pub verdict: Verdict,
    pub requirements: Vec<String>,
    pub seconds: f64,
    /// Why it did not run, or what the adapter did wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    /// The command that runs it alone.
    pub rerun: String,
    /// The nodes that have an ID, in order of ID.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ring: Vec<Seat>,
    /// With a transcript: what the case did and checked, in order.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<String>,
    /// The last exchanges of a check that has not passed, oldest first. With a transcript, all of any check.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub log: Vec<Exchange>,
}

/// What became of one check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Pass,
    /// A MUST is broken.
    Fail,
    /// A SHOULD is broken.
    Warn,
    /// The node lacks a profile, a clock or a function that the check needs.
    Unsupported,
    /// A prerequisite failed, or the run ended early.
    Skipped,
    /// It failed, and the known failures list it.
    ExpectedFailure,
    /// It passed, although the known failures list it.
    UnexpectedPass,
    /// The adapter broke its contract.
    AdapterError,
}

impl Verdict {
    /// The verdict in words.
    pub fn label(self) -> &'static str {
        match self {
            Self::Pass => "pass",
            Self::Fail => "fail",
            Self::Warn => "warn",
            Self::Unsupported => "unsupported",
            Self::Skipped => "skipped",
            Self::ExpectedFailure => "expected failure",
            Self::UnexpectedPass => "unexpected pass",
            Self::AdapterError => "adapter error",
        }
    }

    /// Whether a report shows the check in full.
    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Fail | Self::Warn | Self::UnexpectedPass | Self::AdapterError)
    }
}

/// How a node broke a requirement.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Failure {
    /// The requirement's ID.
    pub requirement: String,
    /// The requirement's text.
    pub text: String,
    /// The runner's last steps, oldest first.
    pub sent: Vec<String>,
    pub expected: String,
    pub came: String,
    /// The tail of the adapter's standard error.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}

impl Failure {
    pub(crate) fn new(
        requirement: &str,
        expected: impl Into<String>,
        came: impl Into<String>,
    ) -> Self {
        Self {
            requirement: requirement.to_owned(),
            text: String::new(),
            sent: Vec::new(),
            expected: expected.into(),
            came: came.into(),
            stderr: String::new(),
        }
    }
}

/// Whether the requirement with this ID is only a SHOULD.
pub(crate) fn is_should(id: &str) -> bool {
    requirement::find(id).is_some_and(|found| found.level == Level::Should)
}

/// A request and its response, or a step of the runner, which has no `to`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Exchange {
    /// How many rounds had begun.
    pub round: u64,
    pub from: String,
    pub to: String,
    /// The operation and its gist, or the step.
    pub what: String,
    pub request: String,
    /// The gist of the response.
    pub outcome: String,
    pub response: String,
    /// Whether the response was anything but a plain 200.
    pub failed: bool,
}

/// One place on the ring, as it was when the case ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub name: String,
    pub id: Id,
    /// Whether this is a running node, as opposed to a scripted peer.
    pub real: bool,
    /// Whether the scripted peers list it.
    pub listed: bool,
    pub down: bool,
}
