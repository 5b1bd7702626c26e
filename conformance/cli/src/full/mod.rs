//! The commands that only a build with the feature `full` has.

mod backup;
mod bridge;
mod check;
mod prove;
mod sim;
mod vectors;

use std::process::ExitCode;

pub(crate) use bridge::is_refusal;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Model-check the state machine, for safety and convergence
    Check(check::Args),
    /// Prove the ring and hand-over safe for any number of hosts, with z3 or cvc5
    Prove(prove::Args),
    /// Simulate many hosts in virtual time
    #[command(subcommand, after_help = "Example:\n  tagring sim faults --hosts 50 --seed 1")]
    Sim(sim::Command),
    /// Rebuild, export or verify the test vectors
    #[command(subcommand, after_help = "Example:\n  tagring vectors export bundle")]
    Vectors(vectors::Command),
    /// Connect Fediverse servers to a node, by ActivityPub
    #[command(subcommand, after_help = "Example:\n  tagring bridge inspect activity.json")]
    Bridge(bridge::Command),
    /// Copy the folder of a node or a bridge, also while it runs
    #[command(after_help = "Example:\n  tagring backup --dir node backups/monday")]
    Backup(backup::Args),
}

pub(crate) fn run(command: Command) -> anyhow::Result<ExitCode> {
    match command {
        Command::Check(args) => check::run(args),
        Command::Prove(args) => prove::run(args),
        Command::Sim(command) => sim::run(command),
        Command::Vectors(command) => vectors::run(command),
        Command::Bridge(command) => bridge::run(command),
        Command::Backup(args) => backup::run(args),
    }
}
