//! An adapter's standard input and output, as lines.
//!
//! Neither pipe blocks, since an adapter that does not read must not stop the runner. They belong
//! to no runtime, since an adapter goes from case to case, and each case has its own.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{ChildStdin, ChildStdout};

use rustix::io::ioctl_fionbio;
use tagring_spec::adapter::MAX_LINE;
use tokio::net::unix::pipe::{Receiver, Sender};

pub(super) struct Pipes {
    input: Option<ChildStdin>,
    output: ChildStdout,
    unsent: Vec<u8>,
    unread: Vec<u8>,
}

impl Pipes {
    pub(super) fn new(input: ChildStdin, output: ChildStdout) -> io::Result<Self> {
        ioctl_fionbio(&input, true)?;
        ioctl_fionbio(&output, true)?;
        Ok(Self { input: Some(input), output, unsent: Vec::new(), unread: Vec::new() })
    }

    pub(super) fn is_open(&self) -> bool {
        self.input.is_some()
    }

    pub(super) fn close(&mut self) {
        self.input = None;
    }

    /// What the pipe has no room for goes while the next line is awaited.
    pub(super) fn send(&mut self, bytes: &[u8]) {
        self.unsent.extend_from_slice(bytes);
        let Some(input) = self.input.as_mut().filter(|_| !self.unsent.is_empty()) else { return };
        match input.write(&self.unsent) {
            Ok(length) => drop(self.unsent.drain(..length)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => {}
            // If the adapter has gone, the end of its output says so.
            Err(_) => self.unsent.clear(),
        }
    }

    /// The next line, or the start of one that is over the limit. It is empty at the end of the
    /// output. It is safe to cancel.
    pub(super) async fn line(&mut self) -> io::Result<Vec<u8>> {
        loop {
            let room = (MAX_LINE + 2).saturating_sub(self.unread.len());
            let read = (&mut self.output).take(room as u64).read_to_end(&mut self.unread);
            if let Some(end) = self.unread.iter().position(|&byte| byte == b'\n') {
                return Ok(self.unread.drain(..=end).collect());
            }
            match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.ready().await?,
                ended => return ended.map(|_| std::mem::take(&mut self.unread)),
            }
            self.send(&[]);
        }
    }

    /// Waits until there is more to read, or room for what is unsent.
    async fn ready(&self) -> io::Result<()> {
        let output = Receiver::from_owned_fd_unchecked(self.output.as_fd().try_clone_to_owned()?)?;
        let Some(input) = self.input.as_ref().filter(|_| !self.unsent.is_empty()) else {
            return output.readable().await;
        };
        let input = Sender::from_owned_fd_unchecked(input.as_fd().try_clone_to_owned()?)?;
        tokio::select! {
            ready = output.readable() => ready,
            ready = input.writable() => ready,
        }
    }
}
