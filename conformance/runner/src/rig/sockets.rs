//! Connections that no HTTP client would make: a body without an end, and one that breaks off.

use std::io;
use std::time::Duration;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tagring_spec::BaseUrl;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::Rig;
use crate::error::Check;

const PIECE: usize = 64 << 10;
/// Several times what the buffers of two sockets take, so the node has read far past its limit.
const ENDLESS_MIB: usize = 48;
/// How long the node then has to answer.
const LAST_WAIT: Duration = Duration::from_secs(5);
/// Enough for several cases with a connection for each of hundreds of peers.
const OPEN_FILES: u64 = 8192;

impl Rig<'_> {
    /// Sends a body that does not end. Gives how many MiB the node took, unless it answered or
    /// closed the connection.
    pub fn send_without_end(
        &self,
        listener: &BaseUrl,
        head: &str,
        is_chunked: bool,
    ) -> Check<Option<usize>> {
        let spaces = " ".repeat(PIECE);
        let (framing, piece) = if is_chunked {
            ("transfer-encoding: chunked".to_owned(), format!("{PIECE:x}\r\n{spaces}\r\n"))
        } else {
            (format!("content-length: {}", 1_u64 << 30), spaces)
        };
        self.note(format!("a body without an end is sent to {listener}, with `{framing}`"));
        let exchange = async {
            let mut stream = open(listener, &format!("{head}\r\n{framing}")).await?;
            let ((mut reader, mut writer), mut byte) = (stream.split(), [0]);
            let write = async {
                for _ in 0..(ENDLESS_MIB << 20) / PIECE {
                    let write = timeout(self.bench.watchdog, writer.write_all(piece.as_bytes()));
                    if !matches!(write.await, Ok(Ok(()))) {
                        return None;
                    }
                }
                tokio::time::sleep(LAST_WAIT).await;
                Some(ENDLESS_MIB)
            };
            io::Result::Ok(tokio::select! {
                _ = reader.read(&mut byte) => None,
                taken = write => taken,
            })
        };
        Ok(self.wait(exchange)??)
    }

    /// Opens a connection, sends half of a body, and closes it.
    pub fn break_off(&self, listener: &BaseUrl, head: &str, bytes: usize) -> Check {
        let exchange = async {
            let head = format!("{head}\r\ncontent-length: {}", 2 * bytes);
            let mut stream = open(listener, &head).await?;
            stream.write_all(&vec![b' '; bytes]).await?;
            stream.shutdown().await?;
            // The node's end of it, or else connections would pile up on a busy machine.
            stream.read(&mut [0]).await
        };
        // A node may refuse and hang up at any point. The case then asks whether it still works.
        self.wait(async { timeout(LAST_WAIT, exchange).await }).map(drop)
    }

    /// Raises the runner's limit on open files, which is often 1,024, as far as the system allows.
    pub fn allow_many_connections(&self) -> Check {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let wanted = maximum.map_or(OPEN_FILES, |maximum| maximum.min(OPEN_FILES));
        if current.is_some_and(|current| current < wanted) {
            let limit = Rlimit { current: Some(wanted), maximum };
            setrlimit(Resource::Nofile, limit).map_err(io::Error::from)?;
        }
        Ok(())
    }
}

/// `head` is a request line and headers, without the last line break.
async fn open(listener: &BaseUrl, head: &str) -> io::Result<TcpStream> {
    let host = listener.as_str().trim_start_matches("http://");
    let mut stream = TcpStream::connect(host).await?;
    stream.set_nodelay(true)?;
    let head = format!("{head}\r\nhost: {host}\r\ncontent-type: application/json\r\n\r\n");
    stream.write_all(head.as_bytes()).await?;
    Ok(stream)
}
