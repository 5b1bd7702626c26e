//! A port of its own for a scripted peer, so that a case can close the peer's connections.

use std::net::Ipv4Addr;
use std::time::Duration;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::Rig;
use crate::error::Check;
use crate::world::{Who, parsed};

/// Far longer than the end of a connection takes to reach a node on loopback.
const NOTICED: Duration = Duration::from_millis(300);

/// Passes connections on to the runner's listener.
pub struct Front<'a> {
    rig: &'a Rig<'a>,
    who: Who,
    closing: watch::Sender<()>,
}

impl Rig<'_> {
    /// Moves a peer behind a front. The node must not yet know the peer.
    pub fn front(&self, who: Who) -> Check<Front<'_>> {
        let listener = self.runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?;
        let behind = self.with(|w| {
            let url = parsed(&format!("http://{address}{}", w.party(who).node.url.path()));
            w.set_url(who, url);
            (Ipv4Addr::LOCALHOST, w.port)
        });
        let closing = watch::Sender::new(());
        let signal = closing.clone();
        self.runtime.spawn(async move {
            while let Ok((mut outer, _)) = listener.accept().await {
                let mut closed = signal.subscribe();
                tokio::spawn(async move {
                    let mut inner = TcpStream::connect(behind).await?;
                    [&outer, &inner].iter().try_for_each(|stream| stream.set_nodelay(true))?;
                    tokio::select! {
                        copied = copy_bidirectional(&mut outer, &mut inner) => copied.map(drop),
                        _ = closed.changed() => Ok(()),
                    }
                });
            }
        });
        Ok(Front { rig: self, who, closing })
    }
}

impl Front<'_> {
    /// Closes every open connection, as a server does with those that lie idle.
    pub fn close_connections(&self) -> Check {
        self.rig.note(format!("{:?} closes its idle connections", self.who));
        self.closing.send_replace(());
        self.rig.pause(NOTICED)
    }
}
