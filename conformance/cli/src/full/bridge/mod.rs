//! `tagring bridge`: the ActivityPub sidecar.

mod init;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use tagring_bridge::{Error, Running, doctor, folder, inspect};

use crate::node::{Logging, interrupt, raise_file_limit};
use crate::output::{line, verdict};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write a new bridge's settings and key
    #[command(
        after_help = "Example:\n  tagring bridge init --dir bridge --url https://tags.example.org \
                            --node-dir node --server social.example.org"
    )]
    Init(Box<init::Args>),
    /// Run a bridge until it is interrupted
    #[command(after_help = "Example:\n  tagring bridge run --dir bridge")]
    Run {
        /// The folder that `bridge init` wrote
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        logging: Logging,
    },
    /// Say what the bridge would do with an activity or object, taking signature and consent as given
    #[command(after_help = "Example:\n  tagring bridge inspect create.json")]
    Inspect {
        /// A JSON file
        file: PathBuf,
        /// Apply this bridge's servers, blocks and cap on tags
        #[arg(long)]
        dir: Option<PathBuf>,
        /// Print JSON: `action`, `tags`, `reason` and `audience`
        #[arg(long)]
        json: bool,
    },
    /// Say what is wrong with a bridge, or what became of one post or follower
    #[command(after_help = "Examples:\n  tagring bridge doctor --dir bridge\n  \
                            tagring bridge doctor --dir bridge https://social.example.org/users/ann/statuses/1")]
    Doctor {
        /// The bridge's folder
        #[arg(long)]
        dir: PathBuf,
        /// The ActivityPub id of a post or an actor
        id: Option<String>,
        /// Print JSON: `findings`, each with `level` and `text`
        #[arg(long)]
        json: bool,
    },
}

#[tokio::main]
pub(crate) async fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Init(args) => init::run(*args)?,
        Command::Run { dir, logging } => {
            logging.start();
            raise_file_limit();
            let interrupt = interrupt()?;
            Running::start(&dir).await?.run_until(interrupt).await?;
        }
        Command::Inspect { file, dir, json } => {
            let settings = dir.as_deref().map(folder::settings).transpose()?;
            let text = std::fs::read(&file).with_context(|| file.display().to_string())?;
            let inspection = inspect::inspect(&text, settings.as_ref())
                .map_err(|fault| tagring_folder::refuse(&file, fault))?;
            if json {
                line(serde_json::to_string(&inspection)?)?;
            } else {
                let tags: String = inspection.tags.iter().map(|tag| format!(" #{tag}")).collect();
                line(format_args!("{}{tags}: {}", word(inspection.action), inspection.reason))?;
            }
        }
        Command::Doctor { dir, id, json } => {
            let report = match id {
                Some(id) => doctor::trace(&dir, &id).await?,
                None => doctor::examine(&dir).await?,
            };
            if json {
                verdict(serde_json::to_string(&report)?)?;
            } else {
                for finding in &report.findings {
                    verdict(format_args!("{:8}{}", word(finding.level), finding.text))?;
                }
            }
            return Ok(ExitCode::from(u8::from(!report.is_well())));
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whether the input was at fault, and not the circumstances.
pub(crate) fn is_refusal(error: &anyhow::Error) -> bool {
    use tagring_folder::Error::Content;
    matches!(error.downcast_ref(), Some(Error::Folder(Content { .. }) | Error::Settings(_)))
}

fn word(variant: impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}
