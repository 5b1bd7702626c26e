//! Stands in for `full/` in a build without that feature.

use std::process::ExitCode;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    #[command(external_subcommand)]
    LeftOut(Vec<String>),
}

pub(crate) fn run(Command::LeftOut(words): Command) -> anyhow::Result<ExitCode> {
    anyhow::bail!(
        "this build has no command {:?}. It has only the suite and the node; \
         for the rest, build without --no-default-features",
        words[0]
    )
}

pub(crate) fn is_refusal(_: &anyhow::Error) -> bool {
    false
}
