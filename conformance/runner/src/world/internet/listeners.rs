//! Takes the node's connections to any address, and passes their requests to the site there.

use std::convert::Infallible;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::response::Response;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tagring_spec::Code;
use tagring_spec::address::may_dial;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream, UdpSocket};
use tokio_rustls::LazyConfigAcceptor;

use super::{Dial, HTTP, HTTPS, NAME_SERVER, OTHER_PORT, Site, dns};
use crate::adapter::lock;
use crate::world::server::{Shared, handle, respond};
use crate::world::{Http, World};
use crate::{Exchange, Failure};

/// Starts the DNS server and the listeners. They take every address, so only in the namespaces.
pub async fn open(shared: Shared) -> io::Result<()> {
    tokio::spawn(dns::serve(UdpSocket::bind((NAME_SERVER, 53)).await?, Arc::clone(&shared.0)));
    for port in [HTTP, HTTPS, OTHER_PORT] {
        // In a new namespace, this takes IPv4 too.
        let listener = TcpListener::bind((Ipv6Addr::UNSPECIFIED, port)).await?;
        let shared = shared.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(connect(stream, shared.clone()));
            }
        });
    }
    Ok(())
}

/// A connection that has reached a site.
struct Connection {
    shared: Shared,
    at: SocketAddr,
    /// The host whose certificate was presented.
    host: String,
    /// Its place among the dials.
    dial: usize,
}

async fn connect(stream: TcpStream, shared: Shared) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let dialled = stream.local_addr()?;
    let at = SocketAddr::new(dialled.ip().to_canonical(), dialled.port());
    let dial = lock(&shared.0).note_dial(at);
    let failed = |outcome: String| {
        let what = format!("connects to {at}");
        lock(&shared.0).log_visit(&at.ip().to_string(), what, outcome, true);
        Ok(())
    };
    let site = |host: &str| lock(&shared.0).internet().site_at(at, host).cloned();
    let Some(default) = site("") else { return failed("nobody is there".to_owned()) };
    if at.port() == HTTP {
        return Connection { shared, at, host: default.host, dial }.converse(stream).await;
    }
    let hello = match LazyConfigAcceptor::new(Acceptor::default(), stream).await {
        Ok(hello) => hello,
        Err(cause) => return failed(format!("no TLS handshake begins: {}", cause.kind())),
    };
    let named = site(hello.client_hello().server_name().unwrap_or_default());
    let Site { host, certificate, .. } = named.unwrap_or(default);
    let server = lock(&shared.0).internet().authority.server(&host, certificate);
    match hello.into_stream(server).await {
        Ok(stream) => Connection { shared, at, host, dial }.converse(stream).await,
        Err(_) => failed(format!("the TLS handshake with {host} fails")),
    }
}

impl Connection {
    async fn converse(self, stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
        let keeps_alive = lock(&self.shared.0).internet().keeps_alive;
        let service = service_fn(|request: hyper::Request<_>| {
            let answer = self.answer(request.map(Body::new));
            async { Ok::<_, Infallible>(answer.await) }
        });
        let mut server = http1::Builder::new();
        let served = server.keep_alive(keeps_alive).serve_connection(TokioIo::new(stream), service);
        served.await.map_err(io::Error::other)
    }

    async fn answer(&self, mut request: Request) -> Response {
        let target = request.uri().path_and_query().map(ToString::to_string).unwrap_or_default();
        let what = format!("{} {target:.100}", request.method());
        let site = {
            let mut world = lock(&self.shared.0);
            let internet = world.internet();
            if request.method() == "POST" {
                internet.dials[self.dial].posts.push(target.clone());
            }
            internet.site_at(self.at, &self.host).cloned()
        };
        let named = request.headers().get("host").and_then(|host| host.to_str().ok());
        let named = named.unwrap_or_default().split(':').next().unwrap_or_default();
        let page = match site {
            Some(site) if site.hangs => {
                lock(&self.shared.0).log_visit(&self.host, what, "no answer".to_owned(), true);
                return std::future::pending().await;
            }
            // A real server would not know whom the request is for.
            Some(site) if !named.eq_ignore_ascii_case(&site.host) => {
                Http { status: 421, ..Http::json(&format!("the Host header is not {}", site.host)) }
            }
            Some(site) if site.pages.contains_key(&target) => site.pages[&target].clone(),
            Some(Site { party: Some(who), .. }) if target.contains("/v1/") => {
                request.extensions_mut().insert(who);
                return handle(State(self.shared.clone()), request).await;
            }
            Some(_) => Http::refusal(Code::NotFound),
            None => Http::refusal(Code::Unavailable),
        };
        let outcome = match &page.location {
            Some(location) => format!("{} to {location}", page.status),
            None => page.to_string(),
        };
        lock(&self.shared.0).log_visit(&self.host, what, outcome, page.status != 200);
        respond(page, Body::from)
    }
}

impl World {
    /// The address guard holds in every case, whatever that is about.
    fn note_dial(&mut self, at: SocketAddr) -> usize {
        if !may_dial(at.ip(), &self.internet().allowed) {
            let expected = "connections only to global addresses, and to the ranges in `allow`";
            let failure = Failure::new("PUBLIC-4", expected, format!("a connection to {at}"));
            self.violation.get_or_insert(failure);
        }
        self.burst += 1;
        let dials = &mut self.internet().dials;
        dials.push(Dial { to: at.ip(), time: Instant::now(), posts: Vec::new() });
        dials.len() - 1
    }

    fn log_visit(&mut self, to: &str, what: String, outcome: String, failed: bool) {
        let (round, from, to) = (self.round, "node".to_owned(), to.to_owned());
        self.log.push(Exchange { round, from, to, what, outcome, failed, ..Exchange::default() });
    }
}
