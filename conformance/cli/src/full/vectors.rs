//! `tagring vectors`: rebuilds the vectors, and writes and checks the published bundle.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tagring_bundle::Error;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Rebuild the vector files
    #[command(after_help = "Example:\n  tagring vectors generate")]
    Generate {
        /// Where to write them [default: vectors, which must exist]
        dir: Option<PathBuf>,
    },
    /// Record walks through the model checker's transitions as scenarios, for a new spec version
    #[command(after_help = "Example:\n  tagring vectors record")]
    Record {
        /// Where to write them [default: vectors, which must exist]
        dir: Option<PathBuf>,
        /// How many walks of each model to choose from
        #[arg(long, value_name = "N", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
        walks: u32,
    },
    /// Write a bundle of the vectors, schemas and specification, for use without tagring
    #[command(after_help = "Example:\n  tagring vectors export tagring-vectors")]
    Export {
        /// A new or empty folder, or an earlier bundle
        dir: PathBuf,
    },
    /// Name every changed, missing or extra file of a bundle
    #[command(after_help = "Example:\n  tagring vectors verify tagring-vectors")]
    Verify {
        /// The bundle's folder
        dir: PathBuf,
        /// Print `files`, `changed`, `missing` and `extra` as JSON
        #[arg(long)]
        json: bool,
    },
    /// Name the requirements and cases that differ between two bundles
    #[command(after_help = "Example:\n  tagring vectors diff old-vectors tagring-vectors")]
    Diff {
        /// The earlier bundle's folder
        old: PathBuf,
        /// The later one's
        new: PathBuf,
        /// Print `added`, `changed`, `removed` and `broken` as JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run(command: Command) -> Result<ExitCode> {
    let outcome = match command {
        Command::Generate { dir } => {
            let files = || [tagring_bundle::generate(), tagring_check::scenarios()].concat();
            Ok((write(dir, files)?, true))
        }
        Command::Record { dir, walks } => Ok((write(dir, || tagring_check::walks(walks))?, true)),
        Command::Export { dir } => tagring_bundle::export(&dir)
            .map(|files| (format!("Wrote {files} files and their manifest to {dir:?}."), true)),
        Command::Verify { dir, json } => {
            tagring_bundle::verify(&dir).map(|report| (shown(&report, json), report.is_intact()))
        }
        Command::Diff { old, new, json } => tagring_bundle::diff(&old, &new)
            .map(|diff| (shown(&diff, json), diff.broken.is_empty())),
    };
    match outcome {
        Ok((text, well)) => {
            writeln!(io::stdout(), "{text}")?;
            Ok(if well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
        }
        Err(error @ Error::Io { .. }) => Err(error.into()),
        Err(refusal) => {
            eprintln!("error: {refusal}");
            Ok(ExitCode::FAILURE)
        }
    }
}

fn shown(report: &(impl Serialize + Display), json: bool) -> String {
    if json { serde_json::json!(report).to_string() } else { report.to_string() }
}

fn write(dir: Option<PathBuf>, files: impl FnOnce() -> Vec<(String, String)>) -> Result<String> {
    let default = Path::new("vectors");
    ensure!(
        dir.is_some() || default.is_dir(),
        "there is no folder \"vectors\" here; run this at the top of the repository, \
         or name a folder after the command"
    );
    let dir = dir.as_deref().unwrap_or(default);
    let files = files();
    for (path, text) in &files {
        let path = dir.join(path);
        fs::create_dir_all(path.parent().unwrap_or(dir))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {path:?}"))?;
    }
    Ok(format!("Wrote {} files to {dir:?}.", files.len()))
}
