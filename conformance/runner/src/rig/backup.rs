//! Copying the node's folder while it is stopped, putting the copy back, and emptying it.

use std::path::{Path, PathBuf};
use std::{fs, io};

use super::Rig;
use crate::error::Check;
use crate::world::Who;

impl Rig<'_> {
    /// Stops the node, copies its folder, and starts it again a round later.
    pub fn back_up(&self) -> Check {
        let (folder, backup) = self.stop_for("its folder is backed up")?;
        copy(&folder, &backup)?;
        self.restart()
    }

    /// Stops the node, and starts it from the backup a round later.
    pub fn restore(&self) -> Check {
        let (folder, backup) = self.stop_for("its folder is replaced by the backup")?;
        fs::remove_dir_all(&folder)?;
        copy(&backup, &folder)?;
        self.restart()
    }

    /// Stops the node, and starts it on an empty folder a round later.
    pub fn lose_disk(&self) -> Check {
        fs::remove_dir_all(self.stop_for("its folder is emptied")?.0)?;
        self.restart()
    }

    /// Gives the node's folder, and that of its backup.
    fn stop_for(&self, step: &str) -> Check<(PathBuf, PathBuf)> {
        self.idle()?;
        self.crash(Who::Node);
        // The ticked clock would stand still, which no real one does between two starts.
        self.round()?;
        self.note(step);
        Ok((self.settings.borrow()[&Who::Node].dir.clone(), self.folder.path().join("backup")))
    }
}

/// Leaves out sockets and pipes, as a backup does.
fn copy(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    fs::set_permissions(to, fs::metadata(from)?.permissions())?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (kind, source, target) = (entry.file_type()?, entry.path(), to.join(entry.file_name()));
        if kind.is_dir() {
            copy(&source, &target)?;
        } else if kind.is_symlink() {
            std::os::unix::fs::symlink(fs::read_link(source)?, target)?;
        } else if kind.is_file() {
            fs::copy(source, target)?;
        }
    }
    Ok(())
}
