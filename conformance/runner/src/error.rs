//! Why a run could not be made, and why a case stopped.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::wording::plain;
use crate::{Failure, story};

/// The run could not be made.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The adapter is missing or broke its contract.
    #[error("{0}")]
    Adapter(String),
    /// A file could not be read or written, or has the wrong form.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    /// What was asked for selects nothing, or cannot be done.
    #[error("{0}")]
    Usage(String),
    /// The system refused a thread, a socket or a folder.
    #[error("the runner could not set itself up: {0}")]
    System(#[from] std::io::Error),
}

impl Error {
    pub fn file(path: impl AsRef<Path>, cause: impl ToString) -> Self {
        Self::File { path: path.as_ref().to_owned(), cause: cause.to_string() }
    }
}

/// Only the text travels from a case's own process.
mod as_text {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Error;

    pub(super) fn serialize<S: Serializer>(error: &Error, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(error)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Error, D::Error> {
        String::deserialize(from).map(Error::Adapter)
    }
}

/// Why a case did not pass.
#[derive(Debug, Serialize, Deserialize)]
pub enum Stop {
    /// The node broke a requirement.
    Failed(Box<Failure>),
    /// The adapter broke its contract, or the runner could not go on.
    Error(#[serde(with = "as_text")] Error),
    /// This prerequisite has failed, and has been reported.
    Blocked(String),
    /// The adapter lacks something that the case needs.
    Unsupported(String),
}

/// The result of a step of a case.
pub type Check<T = ()> = Result<T, Stop>;

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

pub trait Citing {
    /// Names the requirement that a failure of this step breaks, unless a part of it has done so.
    fn citing(self, requirement: &str) -> Self;
}

impl<T> Citing for Check<T> {
    fn citing(mut self, requirement: &str) -> Self {
        if let Err(Stop::Failed(failure)) = &mut self
            && failure.requirement.is_empty()
        {
            failure.requirement = requirement.to_owned();
        }
        self
    }
}

/// A failure of the case's first requirement, unless [`Citing::citing`] names another.
pub fn fail<T>(expected: impl Into<String>, came: impl Into<String>) -> Check<T> {
    Err(Stop::Failed(Box::new(Failure::new("", expected, came))))
}

/// Fails unless `came` is `expected`.
pub fn expect<T: PartialEq + std::fmt::Debug>(what: &str, expected: T, came: T) -> Check {
    let show = |value: &T| plain(&format!("{value:?}"));
    if expected == came {
        story::checked(|| format!("{what}: {}", excerpt(show(&expected).as_bytes())));
        return Ok(());
    }
    let (expected, came) = (show(&expected), show(&came));
    // Long lists are shown from just before their first difference.
    let shared = expected.chars().zip(came.chars()).take_while(|(a, b)| a == b).count();
    let skipped = if shared > 300 { shared - 100 } else { 0 };
    let show = |text: &str| {
        let rest: String = text.chars().skip(skipped).collect();
        format!("{}{}", if skipped > 0 { "..." } else { "" }, excerpt(rest.as_bytes()))
    };
    fail(format!("{what}: {}", show(&expected)), show(&came))
}

/// The start of a body, short enough for a report.
pub fn excerpt(body: &[u8]) -> String {
    const SHOWN: usize = 700;
    let text = String::from_utf8_lossy(&body[..body.len().min(SHOWN)]);
    if body.len() > SHOWN { format!("{text}... ({} bytes)", body.len()) } else { text.into_owned() }
}
