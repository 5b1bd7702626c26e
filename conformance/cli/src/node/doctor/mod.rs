//! `tagring doctor`.

mod network;
mod rings;

use std::fmt::Display;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;
use serde_json::json;
use tagring_node::{Certificate, folder};
use tagring_spec::local::Status;

use super::api::{Api, Target};
use crate::output::verdict;

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    verdict: Verdict,
    detail: String,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Pass,
    /// Could not be checked, or may be as intended.
    Warn,
    Fail,
}

impl Verdict {
    fn of(self, check: &'static str, detail: impl Display) -> Finding {
        Finding { check, verdict: self, detail: detail.to_string() }
    }
}

pub(super) async fn run(target: Target) -> Result<ExitCode> {
    let findings = examine(&target.dir)
        .await
        .unwrap_or_else(|error| vec![Verdict::Fail.of("settings", error)]);
    if target.json {
        verdict(json!({ "checks": findings }))?;
    } else {
        for finding in &findings {
            let word = ["ok", "warn", "FAIL"][finding.verdict as usize];
            // Peers have a part in the text, and must not steer the terminal.
            let detail = finding.detail.replace(|c: char| c.is_control() && c != '\n', " ");
            verdict(format_args!(
                "{word:5} {:12} {}",
                finding.check,
                detail.trim_end().replace('\n', "\n      ")
            ))?;
        }
    }
    Ok(ExitCode::from(u8::from(findings.iter().any(|finding| finding.verdict == Verdict::Fail))))
}

/// An error is one in the folder, which leaves nothing else to check.
async fn examine(dir: &Path) -> Result<Vec<Finding>> {
    let setup = folder::load(dir)?;
    let outside = network::Outside::new(&setup)?;
    let mut findings =
        vec![Verdict::Pass.of("settings", "they are valid, and the secrets are private")];
    if let Some(Err(error)) = setup.settings.tls.as_ref().map(|tls| Certificate::load(tls, dir)) {
        findings.push(Verdict::Fail.of("certificate", error));
    }
    let status = Api::of(dir)?.get::<Status>("status", &()).await;
    if let Err(error) = &status {
        findings.push(Verdict::Fail.of("node", error));
    }
    findings.extend(outside.examine(status.as_ref().ok()).await);
    Ok(findings)
}
