//! `tagring`: the workspace's only binary.

mod conformance;
mod derive;
#[cfg_attr(not(feature = "full"), path = "left_out.rs")]
mod full;
mod node;
mod output;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// With the system's allocator, a busy node spends a sixth of its time there.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
#[command(name = "tagring", version, about)]
#[command(after_help = "Examples:\n  tagring test --adapter ./my-adapter\n  tagring check\n\n\
                        Exit status: 0 all is well; 1 the subject failed, or input was refused; \
                        2 wrong usage, or the run could not be made.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    #[command(flatten)]
    Conformance(conformance::Command),
    #[command(flatten)]
    Derive(derive::Command),
    #[command(flatten)]
    Node(node::Command),
    #[command(flatten)]
    Full(full::Command),
    /// Print a script with which a shell completes tagring's commands
    #[command(after_help = "Example:\n  source <(tagring completions bash)")]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Conformance(command) => conformance::run(command),
        Command::Derive(command) => derive::run(command),
        Command::Node(command) => node::run(command),
        Command::Full(command) => full::run(command),
        Command::Completions { shell } => completions(shell),
    };
    outcome.unwrap_or_else(|error| {
        // Whoever reads our output, such as `head`, has had enough.
        if error.is::<output::Closed>() {
            return ExitCode::SUCCESS;
        }
        output::note(format_args!("error: {error:#}"));
        ExitCode::from(if is_refusal(&error) { 1 } else { 2 })
    })
}

fn completions(shell: clap_complete::Shell) -> anyhow::Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tagring", &mut script);
    output::line(String::from_utf8(script)?.trim_end()).map(|()| ExitCode::SUCCESS)
}

/// Whether the input was at fault, and not the circumstances.
fn is_refusal(error: &anyhow::Error) -> bool {
    use tagring_folder::Error::Content;
    use tagring_node::Error::{Folder, Settings};
    use tagring_spec::{Code, Problem};
    full::is_refusal(error)
        || matches!(error.downcast_ref(), Some(Content { .. }))
        || matches!(error.downcast_ref(), Some(Folder(Content { .. }) | Settings { .. }))
        || error
            .downcast_ref::<Problem>()
            .is_some_and(|p| !matches!(p.code, Code::Busy | Code::Unavailable))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_command_has_an_example_that_parses() {
        let mut commands = vec![Cli::command()];
        while let Some(command) = commands.pop() {
            if command.is_hide_set() {
                continue;
            }
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains("Example"), "{} has no example", command.get_name());
            let help = help.replace("\\\n", "").replace("YOUR_IP", "192.0.2.1");
            for example in help.lines().filter(|line| line.starts_with("  tagring ")) {
                let words = shlex::split(example).unwrap();
                let words = words.iter().take_while(|word| !["|", ">"].contains(&word.as_str()));
                assert_eq!(Cli::try_parse_from(words).err().map(|e| e.to_string()), None);
            }
            commands.extend(command.get_subcommands().cloned());
        }
    }
}
