//! Entering user, network and mount namespaces, and furnishing them. None of it needs root.

use std::path::Path;
use std::{fs, io};

use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind, mount_change};
use rustix::process::{Signal, getegid, geteuid, set_parent_process_death_signal};
use rustix::thread::UnshareFlags;

use super::netlink;
use crate::world::internet::NAME_SERVER;

/// Afterwards every address leads to this process, and every name to its DNS server. The error
/// says, as the end of a sentence, what the system refused.
pub(super) fn enter(folder: &Path) -> Result<(), String> {
    let refused = |what: &'static str| move |cause| format!("the system refused {what}: {cause}");
    unshare().map_err(|cause| {
        format!(
            "the system refused to make them: {cause}. Unprivileged user namespaces may be \
             switched off, or forbidden in this container"
        )
    })?;
    netlink::route_everything_here().map_err(refused("to set up IPv4 and IPv6 in them"))?;
    replace_resolver(folder).map_err(refused("to replace the resolver's files in them"))?;
    // However the runner ends, this process then kills its adapters.
    set_parent_process_death_signal(Some(Signal::TERM))
        .map_err(io::Error::from)
        .map_err(refused("to tie them to the runner"))
}

fn unshare() -> io::Result<()> {
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    #[allow(deprecated, reason = "it is unsound only with the flag for file descriptors")]
    rustix::thread::unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET | UnshareFlags::NEWNS)?;
    // The user stays who it is, so an adapter inherits none of this process's new privileges.
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

fn replace_resolver(folder: &Path) -> io::Result<()> {
    mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let files = [
        ("/etc/resolv.conf", format!("nameserver {NAME_SERVER}\n")),
        ("/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n".to_owned()),
        // Other sources of names ask daemons outside, through sockets in the file system.
        ("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n".to_owned()),
    ];
    // Where a file is missing, resolvers assume just what it would say.
    for (path, text) in files.into_iter().filter(|(path, _)| Path::new(path).exists()) {
        let copy = tempfile::NamedTempFile::new_in(folder)?;
        fs::write(&copy, text)?;
        mount_bind(copy.path(), path)?;
    }
    // The C library asks this daemon first, whatever the files say.
    if Path::new("/var/run/nscd").exists() {
        mount("tmpfs", "/var/run/nscd", "tmpfs", MountFlags::empty(), None)?;
    }
    Ok(())
}
