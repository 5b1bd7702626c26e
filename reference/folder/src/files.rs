//! Files that only their owner can read.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// A file does not hold what it should.
    #[error("{}: {fault}", path.display())]
    Content { path: PathBuf, fault: String },
}

/// Names the file that an error is about.
pub fn at(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| Error::File { path: path.to_owned(), cause }
}

/// Says what is wrong with a file's content.
pub fn refuse(path: &Path, fault: impl ToString) -> Error {
    Error::Content { path: path.to_owned(), fault: fault.to_string() }
}

/// Makes the folder if need be, and writes each name and content. It replaces nothing.
pub fn init(dir: &Path, files: &[(&str, String)]) -> Result<(), Error> {
    create_dir(dir)?;
    if let Some(path) = files.iter().map(|(name, _)| dir.join(name)).find(|path| path.exists()) {
        return Err(refuse(&path, "exists already; choose another folder"));
    }
    files.iter().try_for_each(|(name, content)| create(&dir.join(name), content))
}

/// Writes a new file, and syncs it.
pub fn create(path: &Path, content: &str) -> Result<(), Error> {
    let write = |mut file: File| file.write_all(content.as_bytes()).and_then(|()| file.sync_all());
    new_file(path).and_then(write).map_err(at(path))
}

/// Reads a text file, which an editor may have started with a byte order mark.
pub fn read<T>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Error> {
    let text = fs::read_to_string(path).map_err(at(path))?;
    parse(text.trim_start_matches('\u{feff}')).map_err(|fault| refuse(path, fault))
}

/// Locks a file or a folder for as long as the result is open. None if it is locked already.
pub fn lock(path: &Path) -> Result<Option<File>, Error> {
    let file = File::open(path).map_err(at(path))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(at(path)(cause)),
    }
}

pub(crate) fn create_dir(dir: &Path) -> Result<(), Error> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(at(dir))
}

pub(crate) fn new_file(path: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

/// Puts a file's content, or a folder's names, on disk.
pub(crate) fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}
