//! Runs z3 or cvc5 on one query.

use std::io::{self, Write};
use std::process::{Command, Stdio};

/// A query takes a fraction of a second, so one that takes this long will not end.
const SECONDS: u32 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Solver {
    Z3,
    Cvc5,
}

/// Why a proof could not be tried.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not on the PATH; Debian has the packages `z3` and `cvc5`, and PyPI has `z3-solver`"
    )]
    Missing(&'static str),
    #[error("cannot run {0}: {1}")]
    Run(&'static str, io::Error),
    #[error("{0} gave no answer that can be read: {1}")]
    Unreadable(&'static str, String),
}

pub(crate) enum Answer {
    /// With what the solver printed after it.
    Sat(String),
    Unsat,
    Unknown,
}

impl Solver {
    pub const ALL: [Self; 2] = [Self::Z3, Self::Cvc5];

    pub fn name(self) -> &'static str {
        match self {
            Self::Z3 => "z3",
            Self::Cvc5 => "cvc5",
        }
    }

    /// The first that is on the PATH.
    pub fn find() -> Result<Self, Error> {
        let runs = |solver: &Self| Command::new(solver.name()).arg("--version").output().is_ok();
        Self::ALL.into_iter().find(runs).ok_or(Error::Missing("z3 or cvc5"))
    }

    pub(crate) fn ask(self, script: &str) -> Result<Answer, Error> {
        let (name, limit) = (self.name(), SECONDS * 1000);
        let mut command = Command::new(name);
        match self {
            Self::Z3 => command.args(["-in", &format!("-t:{limit}")]),
            Self::Cvc5 => command.args([
                "--lang=smt2",
                "--finite-model-find",
                &format!("--tlimit-per={limit}"),
            ]),
        };
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Error::Missing(name),
            _ => Error::Run(name, cause),
        })?;
        // If the solver ends before it has read all, its output says why.
        let written = child.stdin.take().map(|mut input| input.write_all(script.as_bytes()));
        let output = child.wait_with_output().map_err(|cause| Error::Run(name, cause))?;
        let printed = String::from_utf8_lossy(&output.stdout);
        // z3 goes on after a command that it refuses, so the answer has to be the first line.
        let (first, rest) = printed.split_once('\n').unwrap_or((&printed, ""));
        match (first.trim(), written) {
            ("sat", Some(Ok(()))) => Ok(Answer::Sat(rest.to_owned())),
            ("unsat", Some(Ok(()))) => Ok(Answer::Unsat),
            ("unknown", _) => Ok(Answer::Unknown),
            _ => {
                let complaint = String::from_utf8_lossy(&output.stderr);
                let said = format!("{first} {} ({})", complaint.trim(), output.status);
                Err(Error::Unreadable(name, said.trim().to_owned()))
            }
        }
    }
}
