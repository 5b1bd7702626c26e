//! `tagring backup`.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;

use crate::output::line;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of a node or a bridge
    #[arg(long)]
    dir: PathBuf,
    /// A new or empty folder
    dest: PathBuf,
}

pub(crate) fn run(Args { dir, dest }: Args) -> Result<ExitCode> {
    let layouts = [tagring_node::folder::LAYOUT, tagring_bridge::folder::LAYOUT];
    tagring_folder::backup(&dir, &dest, &layouts)?;
    let (dir, dest) = (dir.display(), dest.display());
    line(format_args!("Wrote {dest}. To restore it, put it in the place of {dir}."))?;
    Ok(ExitCode::SUCCESS)
}
