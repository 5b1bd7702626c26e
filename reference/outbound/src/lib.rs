//! The one way out of the node and the bridge. Others supply the URLs and addresses, so every
//! request passes the address guard (PUBLIC-4) and has limits on its size and time.

pub mod local;

mod guard;
mod ration;

use std::net::IpAddr;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use lru::LruCache;
pub use reqwest::{Method, StatusCode, Url, header};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
pub use tagring_spec::address::AddressRange;

use crate::header::HeaderMap;
use crate::ration::Ration;

/// How many destinations keep idle connections, how many each, and for how long.
const MAX_POOLS: NonZeroUsize = NonZeroUsize::new(256).unwrap();
const MAX_IDLE: usize = 16;
const IDLE_TIME: Duration = Duration::from_secs(45);
/// A connection that is being made can outlive its request. A name's addresses share this time.
const CONNECT_TIME: Duration = Duration::from_secs(8);

/// What the operator permits. The default is HTTPS to global addresses.
#[derive(Clone, Debug, Default)]
pub struct Policy {
    /// Ranges that may be dialled although they are not global.
    pub allowed: Vec<AddressRange>,
    pub plain_http: bool,
    /// A PEM file of certificate authorities to trust besides the system's.
    pub authorities: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Dial this address instead of asking DNS. The certificate must still fit the URL (PUBLIC-2).
    pub at: Option<IpAddr>,
    /// Whether a stranger chose where it goes. Such requests share a ration of dials for each address.
    pub is_rationed: bool,
    /// How many redirects to follow, each as a bare GET. The next one is returned as the answer.
    pub redirects: u8,
    /// The most bytes that the answer's body may have.
    pub max_body: usize,
    /// For the whole exchange, redirects included.
    pub timeout: Duration,
}

impl Request {
    /// A request that follows no redirect, and takes 1 MiB within 10 seconds.
    pub fn new(method: Method, url: &str) -> Result<Self, Error> {
        Ok(Self {
            method,
            url: url.parse().map_err(|error| Error::Refused(format!("not a URL: {error}")))?,
            headers: HeaderMap::new(),
            body: Vec::new(),
            at: None,
            is_rationed: false,
            redirects: 0,
            max_body: 1 << 20,
            timeout: Duration::from_secs(10),
        })
    }
}

/// An answer of any status.
#[derive(Clone, Debug)]
pub struct Response {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The policy forbids the URL or address. Nothing was sent there.
    #[error("{0}")]
    Refused(String),
    #[error("the answer is over {0} bytes")]
    TooLarge(usize),
    /// The server did not prove that it is the URL's host.
    #[error("TLS failed: {0}")]
    Tls(String),
    /// Resolution or the connection failed, or time ran out.
    #[error("{0}")]
    Unreachable(String),
    /// There was no room to ask, which says nothing of the host.
    #[error("too many names are being resolved, or the address was dialled too often")]
    Busy,
    #[error("{} is no PEM file of certificate authorities: {why}", path.display())]
    Authorities { path: PathBuf, why: String },
}

/// A client. Clones share their connections.
#[derive(Clone)]
pub struct Outbound(Arc<Shared>);

struct Shared {
    policy: Policy,
    tls: ClientConfig,
    ration: Arc<Ration>,
    pools: Mutex<LruCache<Destination, reqwest::Client>>,
}

/// A URL's origin, the claimed address, and whether dials are rationed. reqwest pools by origin
/// alone, so with one client a connection to one address would vouch for any other.
type Destination = (String, Option<IpAddr>, bool);

impl Outbound {
    pub fn new(policy: Policy) -> Result<Self, Error> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        if let Some(path) = &policy.authorities {
            add_authorities(&mut roots, path)
                .map_err(|why| Error::Authorities { path: path.clone(), why: why.to_string() })?;
        }
        Ok(Self::with(policy, roots))
    }

    /// A client for a local network: it allows plain HTTP and loopback, and trusts no certificate.
    pub fn local() -> Self {
        let allowed = AddressRange::LOOPBACK.to_vec();
        Self::with(Policy { allowed, plain_http: true, authorities: None }, RootCertStore::empty())
    }

    fn with(policy: Policy, roots: RootCertStore) -> Self {
        let tls = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .expect("the provider has ciphers for the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let (ration, pools) = (Ration::new().into(), Mutex::new(LruCache::sparse(MAX_POOLS)));
        Self(Arc::new(Shared { policy, tls, ration, pools }))
    }

    /// Keeps idle connections to this many destinations, in place of the usual number.
    pub fn keep_idle_to(&self, destinations: NonZeroUsize) {
        self.0.pools.lock().unwrap_or_else(PoisonError::into_inner).resize(destinations);
    }

    pub async fn send(&self, request: Request) -> Result<Response, Error> {
        let timeout = request.timeout;
        let late = |_| Error::Unreachable(format!("no answer within {} ms", timeout.as_millis()));
        tokio::time::timeout(timeout, self.follow(request)).await.map_err(late)?
    }

    async fn follow(&self, mut request: Request) -> Result<Response, Error> {
        loop {
            let Request {
                method, url, headers, body, at, is_rationed, redirects, max_body, ..
            } = request;
            self.0.policy.admit_url(&url, at)?;
            let prepared =
                self.client(&url, at, is_rationed)?.request(method, url.clone()).headers(headers);
            let mut response = if body.is_empty() { prepared } else { prepared.body(body) }
                .send()
                .await
                .map_err(cause)?;
            let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
            let location = headers.get(header::LOCATION).and_then(|to| to.to_str().ok());
            let next = location.filter(|_| status.is_redirection() && redirects > 0);
            if let Some(next) = next.and_then(|to| url.join(to).ok()) {
                let bare = Request::new(Method::GET, next.as_str())?;
                request = Request { redirects: redirects - 1, max_body, is_rationed, ..bare };
                continue;
            }
            let mut body = Vec::new();
            while let Some(chunk) = response.chunk().await.map_err(cause)? {
                if body.len() + chunk.len() > max_body {
                    return Err(Error::TooLarge(max_body));
                }
                body.extend_from_slice(&chunk);
            }
            return Ok(Response { status, headers, body });
        }
    }

    fn client(
        &self,
        url: &Url,
        at: Option<IpAddr>,
        is_rationed: bool,
    ) -> Result<reqwest::Client, Error> {
        let destination = (url.origin().ascii_serialization(), at, is_rationed);
        let ration = is_rationed.then(|| self.0.ration.clone());
        let mut pools = self.0.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let build = || {
            reqwest::Client::builder()
                // Either would carry a request past the guard.
                .redirect(reqwest::redirect::Policy::none())
                .no_proxy()
                .dns_resolver(guard::Resolver { policy: self.0.policy.clone(), at, ration })
                .tls_backend_preconfigured(self.0.tls.clone())
                .user_agent(concat!("tagring/", env!("CARGO_PKG_VERSION")))
                // Without this a server may choose any coding, and none is decoded here.
                .default_headers(HeaderMap::from_iter([(
                    header::ACCEPT_ENCODING,
                    header::HeaderValue::from_static("identity"),
                )]))
                .connect_timeout(CONNECT_TIME)
                .pool_max_idle_per_host(MAX_IDLE)
                .pool_idle_timeout(IDLE_TIME)
                .build()
        };
        pools.try_get_or_insert(destination, build).cloned().map_err(cause)
    }
}

type AnyError = dyn std::error::Error + 'static;

fn add_authorities(roots: &mut RootCertStore, path: &Path) -> Result<(), Box<AnyError>> {
    let before = roots.len();
    for certificate in CertificateDer::pem_file_iter(path)? {
        roots.add(certificate?)?;
    }
    if roots.len() == before { Err("it holds no certificate".into()) } else { Ok(()) }
}

/// The innermost cause, which is the one that says what happened.
fn cause(error: reqwest::Error) -> Error {
    let mut inner: &AnyError = &error;
    // `io::Error::source` skips the error that it wraps.
    while let Some(next) = match inner.downcast_ref::<std::io::Error>() {
        Some(io) => io.get_ref().map(|wrapped| wrapped as &AnyError),
        None => inner.source(),
    } {
        inner = next;
    }
    match inner.downcast_ref::<Error>() {
        Some(ours) => ours.clone(),
        None if inner.is::<rustls::Error>() => Error::Tls(inner.to_string()),
        None => Error::Unreachable(inner.to_string()),
    }
}
