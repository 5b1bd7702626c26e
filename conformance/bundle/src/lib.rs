//! Generates, exports, verifies and compares the tagring test vectors.

mod cases;
mod diff;
mod export;
mod folder;
mod generate;
mod manifest;
mod verify;

use std::io;
use std::path::{Path, PathBuf};

pub use diff::{Diff, diff};
pub use export::export;
pub use generate::generate;
pub use verify::{Report, verify};

/// Why a bundle could not be written or checked. Paths are quoted, since a stranger may choose them.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The folder has no manifest that can be trusted to describe a bundle.
    #[error("{path:?} is no manifest of a bundle: {fault}")]
    Manifest { path: PathBuf, fault: String },
    /// Exporting would overwrite, or mix with, something that no export wrote.
    #[error(
        "{0:?} is not an unchanged file of an earlier bundle, so nothing was written; \
         move it away, or export to a new folder"
    )]
    InTheWay(PathBuf),
    /// A file of cases or requirements cannot be read as one.
    #[error("{path:?} is not a bundle's file: {fault}")]
    Content { path: PathBuf, fault: String },
    /// The file system refused.
    #[error("cannot use {path:?}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

impl Error {
    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }
}
