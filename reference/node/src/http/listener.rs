//! Accepts connections, and ends those that dawdle.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::Router;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use prometheus_client::metrics::counter::Counter;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::core::Engine;
use crate::quotas::Quotas;
use crate::{Certificate, Error, lock};

/// For the TLS handshake and the first request's headers.
const OPENING_TIME: Duration = Duration::from_secs(10);
/// From the start of one reply to the end of the next request's headers.
const IDLE_TIME: Duration = Duration::from_secs(60);
const MAX_HEADER_BYTES: usize = 32 << 10;

pub(crate) struct Listener {
    socket: TcpListener,
    pub(crate) address: SocketAddr,
}

/// How callers reach a listener, which decides whose quotas a request counts against.
pub(crate) enum Entrance {
    /// Only from this machine, so they cannot be told apart.
    Loopback,
    Tls(Certificate),
    /// Through a reverse proxy, which names them in `X-Forwarded-For`.
    Proxy,
}

/// Each request carries its caller's address, if that is known.
#[derive(Clone, Copy)]
pub(crate) struct Source(pub(crate) Option<IpAddr>);

struct Site {
    entrance: Entrance,
    router: TowerToHyperService<Router>,
    quotas: Quotas,
    engine: Engine,
}

impl Listener {
    pub(crate) async fn bind(address: SocketAddr) -> Result<Self, Error> {
        let failed = |cause| Error::Listen { address, cause };
        let socket = TcpListener::bind(address).await.map_err(failed)?;
        Ok(Self { address: socket.local_addr().map_err(failed)?, socket })
    }

    /// Serves until the machine has stopped and the open connections have finished.
    pub(crate) async fn serve(
        self,
        entrance: Entrance,
        router: Router,
        engine: Engine,
        refused: Counter,
    ) {
        let (router, quotas) = (TowerToHyperService::new(router), Quotas::new());
        let site = Arc::new(Site { entrance, router, quotas, engine });
        let mut connections = JoinSet::new();
        loop {
            let accepted = tokio::select! {
                accepted = self.socket.accept() => accepted,
                Some(_) = connections.join_next() => continue,
                () = site.engine.stopped() => break,
            };
            let Ok((stream, from)) = accepted else {
                // Out of file descriptors, most likely, and only time frees them.
                sleep(Duration::from_millis(50)).await;
                continue;
            };
            let from = matches!(site.entrance, Entrance::Tls(_)).then_some(from.ip());
            let Ok(hold) = site.quotas.connection(from) else {
                refused.inc();
                continue;
            };
            let site = site.clone();
            connections.spawn(async move {
                site.open(stream, from).await;
                drop(hold);
            });
        }
        drop(self.socket);
        while connections.join_next().await.is_some() {}
    }
}

impl Site {
    async fn open(&self, stream: TcpStream, from: Option<IpAddr>) {
        // Without it, small replies wait some 40 ms for an acknowledgement.
        let _ = stream.set_nodelay(true);
        let deadline = Instant::now() + OPENING_TIME;
        let Entrance::Tls(certificate) = &self.entrance else {
            return self.converse(stream, from, deadline).await;
        };
        if let Ok(Ok(stream)) = timeout_at(deadline, certificate.acceptor().accept(stream)).await {
            self.converse(stream, from, deadline).await;
        }
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        from: Option<IpAddr>,
        opened_by: Instant,
    ) {
        // There is none while a request is being answered; that has time limits of its own.
        let deadline = &Mutex::new(Some(opened_by));
        let service = service_fn(|mut request: hyper::Request<Incoming>| {
            let source = match self.entrance {
                Entrance::Proxy => forwarded_for(request.headers()),
                _ => from,
            };
            request.extensions_mut().insert(Source(source));
            *lock(deadline) = None;
            let response = self.router.call(request);
            async move {
                let response = response.await;
                *lock(deadline) = Some(Instant::now() + IDLE_TIME);
                response
            }
        });
        let connection = http1::Builder::new()
            .max_buf_size(MAX_HEADER_BYTES)
            .keep_alive(!self.quotas.is_crowded())
            // A caller that hangs up must not free its share while its request is still worked on.
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        // A deadline only ever moves on, so it is looked at only when an earlier one has come.
        let overdue = async {
            loop {
                let due = lock(deadline).unwrap_or_else(|| Instant::now() + IDLE_TIME);
                if due <= Instant::now() {
                    return;
                }
                sleep_until(due).await;
            }
        };
        let (mut connection, mut overdue) = (pin!(connection), pin!(overdue));
        tokio::select! {
            biased;
            _ = &mut connection => return,
            () = self.engine.stopped() => connection.as_mut().graceful_shutdown(),
            () = &mut overdue => return,
        }
        tokio::select! {
            _ = connection => {}
            () = overdue => {}
        }
    }
}

/// The last entry is the proxy's own word; a caller can write those before it.
fn forwarded_for(headers: &hyper::HeaderMap) -> Option<IpAddr> {
    let line = headers.get_all("x-forwarded-for").iter().next_back()?.as_bytes();
    str::from_utf8(line.rsplit(|&byte| byte == b',').next()?).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use hyper::header::HeaderValue;

    #[test]
    fn a_caller_cannot_choose_or_hide_its_address_behind_a_proxy() {
        let mut headers = hyper::HeaderMap::new();
        for line in [&b"192.0.2.1"[..], b"\xff, 192.0.2.2, 2001:db8::3"] {
            headers.append("x-forwarded-for", HeaderValue::from_bytes(line).unwrap());
        }
        assert_eq!(super::forwarded_for(&headers), "2001:db8::3".parse().ok());
    }
}
