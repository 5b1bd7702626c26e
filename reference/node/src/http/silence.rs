//! Tells a peer that is frozen from one that is slow, so that a request need not wait out its timeout.
//!
//! A reply may take long because the peer asks others first. Its node document needs nobody else.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tagring_spec::{Endpoint, Parameters};
use tokio::time::{sleep, timeout};

use super::Client;
use crate::Clock;
use crate::cache::Cache;

/// A peer that was found silent gets one such part of a timeout. Another is asked after two.
const PARTS: u64 = 10;

pub(crate) struct Silences {
    parameters: Parameters,
    client: Client,
    /// Whether each peer left the last request for its document unanswered.
    peers: Cache<Endpoint, bool>,
}

impl Silences {
    pub(crate) fn new(parameters: Parameters, clock: Clock, client: Client) -> Arc<Self> {
        Arc::new(Self { parameters, client, peers: Cache::new(clock) })
    }

    pub(crate) fn on_answer(&self, peer: &Endpoint) {
        self.peers.forget_if(peer, |&is_silent| is_silent);
    }

    /// Returns once the peer has proved silent, and so never if it is alive. Each request for its
    /// document holds what `hold` gives.
    pub(crate) async fn wait_for<H: Send + 'static>(
        self: &Arc<Self>,
        peer: &Endpoint,
        hold: impl Fn() -> H,
    ) {
        let part = Duration::from_millis(self.parameters.timeout_ms / PARTS);
        loop {
            sleep(part).await;
            if self.peers.peek(peer, self.parameters.timeout_ms) == Some(true) {
                return;
            }
            sleep(part).await;
            // In a task of its own, since the finding serves other requests after this one has ended.
            let (is_silent, held) = (self.clone().is_silent(peer.clone()), hold());
            if tokio::spawn(is_silent.inspect(|_| drop(held))).await.unwrap_or(false) {
                return;
            }
        }
    }

    /// All requests to a peer share one finding for a timeout, or until it answers one.
    async fn is_silent(self: Arc<Self>, peer: Endpoint) -> bool {
        let patience = Duration::from_millis(self.parameters.document_timeout_ms());
        // A refusal is no silence. The peer may only have no room for another connection.
        let read = async {
            Ok(timeout(patience, self.client.document(&peer, true, 2 * patience)).await.is_err())
        };
        let keeps = |_: &bool| self.parameters.timeout_ms;
        self.peers.get(peer.clone(), keeps, async { Ok(()) }, 2 * patience, read).await == Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use tagring_outbound::Outbound;
    use tagring_spec::Network;
    use tokio::net::TcpListener;

    use super::*;

    /// The listener takes connections, and reads nothing.
    async fn frozen_peer(timeout_ms: u64) -> (Arc<Silences>, Endpoint, TcpListener) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap()).parse().unwrap();
        let client = Client::new(Outbound::local(), Network::local("test"));
        let parameters = Parameters { timeout_ms, ..Parameters::default() };
        (Silences::new(parameters, Clock::Real, client), Endpoint { url, address: None }, listener)
    }

    #[tokio::test]
    async fn a_peer_that_answers_nothing_is_silent() {
        let (silences, peer, _listener) = frozen_peer(200).await;
        assert!(timeout(Duration::from_secs(60), silences.wait_for(&peer, || ())).await.is_ok());
    }

    #[tokio::test]
    async fn a_silence_ends_with_the_next_answer() {
        let (silences, peer, listener) = frozen_peer(60_000).await;
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        let silent = async { Ok(true) };
        let _ =
            silences.peers.get(peer.clone(), |_| 0, async { Ok(()) }, Duration::MAX, silent).await;
        assert!(silences.clone().is_silent(peer.clone()).await);
        assert_eq!([60_000, 0].map(|keeps| silences.peers.peek(&peer, keeps)), [Some(true), None]);
        silences.on_answer(&peer);
        assert_eq!(silences.peers.peek(&peer, 60_000), None);
        assert!(!silences.is_silent(peer).await);
    }

    #[tokio::test]
    async fn a_peer_that_answers_or_hangs_up_is_not() {
        let (silences, peer, listener) = frozen_peer(60_000).await;
        tokio::spawn(axum::serve(listener, axum::Router::new()).into_future());
        assert!(!silences.is_silent(peer).await);

        let (silences, peer, listener) = frozen_peer(60_000).await;
        tokio::spawn(async move { drop(listener.accept().await) });
        assert!(!silences.is_silent(peer).await);
    }
}
