//! A copy of a folder that is in use, from which its program can start.

use std::ffi::OsStr;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink};
use std::path::Path;
use std::{fs, io};

use rusqlite::ErrorCode;

use crate::database::{self, Fault};
use crate::files::{Error, at, create_dir, new_file, refuse, sync};

/// What a backup has to know of a program's folder.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The file without which the program does not start.
    pub settings: &'static str,
    pub database: &'static str,
    /// The database's `application_id`.
    pub identity: i32,
}

/// Copies `dir`, which has one of these layouts, to the new or empty folder `dest`.
pub fn backup(dir: &Path, dest: &Path, layouts: &[Layout]) -> Result<(), Error> {
    let source = dir.canonicalize().map_err(at(dir))?;
    if !layouts.iter().any(|layout| dir.join(layout.settings).exists()) {
        let names: Vec<_> = layouts.iter().map(|layout| layout.settings).collect();
        return Err(refuse(dir, format!("there is no {} in it", names.join(" or "))));
    }
    let is_new = !dest.exists();
    if !is_new && !fs::read_dir(dest).is_ok_and(|mut entries| entries.next().is_none()) {
        return Err(refuse(dest, "exists already; a backup needs a new or empty folder"));
    }
    create_dir(dest)?;
    let copied = if dest.canonicalize().map_err(at(dest))?.starts_with(&source) {
        Err(refuse(dest, "it is inside the folder that is to be copied"))
    } else {
        let original = fs::metadata(dir).map_err(at(dir))?;
        finish(dest, &original, 0o700)?;
        copy_dir(dir, dest, layouts)
    };
    if copied.is_err() {
        for entry in fs::read_dir(dest).into_iter().flatten().flatten() {
            let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
        }
        if is_new {
            let _ = fs::remove_dir(dest);
        }
    }
    copied?;
    sync(dest).and_then(|()| sync(&dest.join(".."))).map_err(at(dest))
}

/// Settings may name any file in the folder, so all are copied.
fn copy_dir(dir: &Path, dest: &Path, layouts: &[Layout]) -> Result<(), Error> {
    let entries = fs::read_dir(dir).and_then(Iterator::collect::<io::Result<Vec<_>>>);
    let mut names: Vec<_> = entries.map_err(at(dir))?.iter().map(fs::DirEntry::file_name).collect();
    names.retain(|name| !is_left_out(name, layouts));
    // With the settings last, nothing starts from a backup that was cut short.
    names.sort_by_key(|name| layouts.iter().any(|layout| name == layout.settings));
    for name in names {
        let (from, to) = (dir.join(&name), dest.join(&name));
        // What a link leads to may be lost with the folder. A folder behind one may be anything.
        let kind = match fs::metadata(&from) {
            Ok(kind) if kind.is_file() || !from.is_symlink() => kind,
            _ => {
                symlink(fs::read_link(&from).map_err(at(&from))?, &to).map_err(at(&to))?;
                continue;
            }
        };
        if kind.is_dir() {
            create_dir(&to)?;
            copy_dir(&from, &to, layouts)?;
        } else if let Some(layout) = layouts.iter().find(|layout| name == layout.database) {
            database::copy(&from, layout.identity, &to)
                .map_err(|fault| blame(&from, &to, fault))?;
        } else if kind.is_file() {
            let mut file = fs::File::open(&from).map_err(at(&from))?;
            new_file(&to).and_then(|mut copy| io::copy(&mut file, &mut copy)).map_err(at(&to))?;
        } else {
            continue;
        }
        finish(&to, &kind, kind.mode() & 0o777)?;
    }
    Ok(())
}

/// The files that SQLite keeps beside a database, and what only root can read on a volume.
fn is_left_out(name: &OsStr, layouts: &[Layout]) -> bool {
    let name = name.to_string_lossy();
    let mut endings = layouts.iter().filter_map(|layout| name.strip_prefix(layout.database));
    name == "lost+found" || endings.any(|end| matches!(end, "-wal" | "-shm" | "-journal" | ".new"))
}

fn finish(to: &Path, original: &fs::Metadata, mode: u32) -> Result<(), Error> {
    // Only root can give a file away, and only root's copy would be closed to the program's user.
    let _ = lchown(to, Some(original.uid()), Some(original.gid()));
    fs::set_permissions(to, fs::Permissions::from_mode(mode))
        .and_then(|()| sync(to))
        .map_err(at(to))
}

fn blame(from: &Path, to: &Path, fault: Fault) -> Error {
    let code = match &fault {
        Fault::Sqlite(error) => error.sqlite_error_code(),
        Fault::File(_) => None,
        _ => return refuse(from, fault),
    };
    match code {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            refuse(from, format!("it is damaged ({fault})"))
        }
        Some(ErrorCode::DatabaseBusy) => at(from)(io::Error::other(
            "a program has locked it, as a node of tagring 0.1 does; stop that first",
        )),
        _ => at(from)(io::Error::other(format!("cannot copy it to {}: {fault}", to.display()))),
    }
}
