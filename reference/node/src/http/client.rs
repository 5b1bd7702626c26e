//! Requests to peers, and to the hosts of posts.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tagring_outbound::header::{CONTENT_TYPE, HeaderValue};
use tagring_outbound::{Error, Method, Outbound, Request, Response, StatusCode};
use tagring_spec::confirm::{Failure, Fault, delegation};
use tagring_spec::limits::{MAX_BODY, MAX_DOCUMENT, MAX_REDIRECTS};
use tagring_spec::signature::Headers;
use tagring_spec::{Code, Domain, Endpoint, Network, Problem};

const MAX_WARNINGS: usize = 256;

#[derive(Clone)]
pub(crate) struct Client {
    outbound: Outbound,
    network: Arc<Network>,
    used: Arc<AtomicBool>,
    warned: Arc<Mutex<HashSet<(String, Code)>>>,
}

impl Client {
    pub(crate) fn new(outbound: Outbound, network: Network) -> Self {
        Self { outbound, network: Arc::new(network), used: Arc::default(), warned: Arc::default() }
    }

    pub(crate) fn outbound(&self) -> &Outbound {
        &self.outbound
    }

    /// The body of a node's document, or why there was none.
    pub(crate) async fn document(
        &self,
        to: &Endpoint,
        is_rationed: bool,
        timeout: Duration,
    ) -> Result<Vec<u8>, Failure> {
        // Anybody can have documents read, and they count against no net's limits.
        let max_body = if self.network.is_public() { MAX_DOCUMENT } else { MAX_BODY };
        let request = self.request(Method::GET, to, "node")?;
        self.send(Request { timeout, max_body, is_rationed, ..request }).await
    }

    /// The body of a 200 response to a signed request, or why there was none.
    pub(crate) async fn post(
        &self,
        to: &Endpoint,
        name: &str,
        signed: &Headers,
        body: Vec<u8>,
        timeout: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let mut request = Request { body, timeout, ..self.request(Method::POST, to, name)? };
        request.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, value) in signed.pairs() {
            request.headers.insert(name, value.parse().expect("a signature's headers are ASCII"));
        }
        self.send(request).await
    }

    /// Whether a request has been sent since the last call.
    pub(crate) fn take_used(&self) -> bool {
        self.used.swap(false, Ordering::SeqCst)
    }

    /// A redirect from a peer is a failure (NET-3).
    fn request(&self, method: Method, to: &Endpoint, name: &str) -> Result<Request, Failure> {
        let forbidden = |problem: Problem| Failure { fault: Fault::Guarded, cause: problem.detail };
        let at = self.network.address_to_dial(to).map_err(forbidden)?;
        let request = Request::new(method, &to.url.operation(name)).map_err(failure)?;
        Ok(Request { at, redirects: 0, max_body: MAX_BODY, ..request })
    }

    async fn send(&self, request: Request) -> Result<Vec<u8>, Failure> {
        self.used.store(true, Ordering::SeqCst);
        let peer = request.url.authority().to_owned();
        let response = self.outbound.send(request).await.map_err(failure)?;
        let status = response.status;
        if status == StatusCode::OK {
            return Ok(response.body);
        }
        let cause = match serde_json::from_slice::<Problem>(&response.body) {
            Ok(problem) => {
                self.warn_once(&peer, &problem);
                format!("status {status}, {}", problem.code)
            }
            Err(_) => format!("status {status}"),
        };
        Err(Failure { cause, fault: Fault::Status(status.as_u16()) })
    }

    /// These refusals last until an operator mends a setting or a clock, so they are worth telling.
    fn warn_once(&self, peer: &str, Problem { code, detail, .. }: &Problem) {
        use Code::{BadIdentity, BadSignature, Stale, Unconfirmed, UnknownKey, WrongNetwork};
        let mut warned = crate::lock(&self.warned);
        if matches!(
            code,
            BadIdentity | BadSignature | Stale | Unconfirmed | UnknownKey | WrongNetwork
        ) && warned.len() < MAX_WARNINGS
            && warned.insert((peer.to_owned(), *code))
        {
            let detail: String = detail.chars().take(400).collect();
            tracing::warn!("{peer} refuses this node ({code}): {detail:?}");
        }
    }
}

/// Asks `host` whether it delegates to `origin`. [`delegation::judge`] has the outcomes.
pub async fn check_delegation(
    outbound: &Outbound,
    host: &str,
    origin: &Domain,
    timeout: Duration,
) -> Result<(), Problem> {
    let read = async {
        let request = Request::new(Method::GET, &delegation::url(host)).map_err(failure)?;
        let request =
            Request { redirects: MAX_REDIRECTS, max_body: MAX_DOCUMENT, timeout, ..request };
        let Response { status, body, .. } = outbound.send(request).await.map_err(failure)?;
        if status != StatusCode::OK {
            let cause = format!("status {status}");
            return Err(Failure { fault: Fault::Status(status.as_u16()), cause });
        }
        Ok(body)
    };
    delegation::judge(read.await, host, origin)
}

fn failure(error: Error) -> Failure {
    let fault = match error {
        Error::Refused(_) => Fault::Guarded,
        Error::TooLarge(_) => Fault::TooLarge,
        Error::Busy => Fault::NoRoom,
        Error::Tls(_) | Error::Unreachable(_) | Error::Authorities { .. } => Fault::NoAnswer,
    };
    Failure { fault, cause: error.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_request_is_even_built_for_a_url_off_loopback() {
        let client = Client::new(Outbound::local(), Network::local("test"));
        let host = |url: &str| Endpoint { url: url.parse().unwrap(), address: None };
        let built = |url: &str| client.request(Method::GET, &host(url), "node").is_ok();
        assert!(built("http://127.0.0.9:7400") && built("http://[::1]:7400/a"));
        for url in [
            "http://192.0.2.1",
            "http://[2001:db8::1]",
            "http://localhost",
            "https://127.0.0.1",
            "http://0.0.0.0",
        ] {
            assert!(!built(url), "{url}");
        }
    }
}
