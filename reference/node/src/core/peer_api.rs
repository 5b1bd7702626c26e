//! The listener for peers.

use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::Method;
use axum::response::Response;
use tagring_spec::Problem;
use tagring_spec::message::Operation;
use tagring_spec::signature::Headers;

use super::peers::Peers;
use crate::http::{Source, not_found, read_body, refuse, reply};
use crate::quotas::Quotas;

pub(crate) fn router(peers: Arc<Peers>) -> Router {
    let quotas = Quotas::new();
    Router::new().fallback(async move |request: Request| {
        // A proxy in front may or may not have taken the base URL's path off.
        let path = request.uri().path();
        let paths = [path.strip_prefix(peers.document.url.path()), Some(path)];
        let name = paths.into_iter().find_map(|path| path?.strip_prefix("/v1/"));
        let name = match (request.method(), name.and_then(Operation::named)) {
            (&Method::GET, None) if name == Some("node") => "node",
            (&Method::POST, Some(operation)) => operation.name(),
            _ => "unknown",
        };
        let outcome = answer(&peers, &quotas, name, request).await;
        peers.counters.received(name, outcome.as_ref().err().map(|problem| problem.code));
        outcome.unwrap_or_else(refuse)
    })
}

async fn answer(
    peers: &Peers,
    quotas: &Quotas,
    name: &str,
    request: Request,
) -> Result<Response, Problem> {
    let (head, body) = request.into_parts();
    let mut hold = quotas.request(head.extensions.get().and_then(|&Source(from)| from))?;
    if name == "node" {
        return reply(&peers.document, hold);
    }
    let operation = Operation::named(name).ok_or_else(not_found)?;
    // RFC 9421 joins repeated lines, and no joined value has the form that the signature needs.
    let headers = Headers::read(|name| match head.headers.get_all(name).iter().count() {
        1 => head.headers[name].to_str().ok(),
        _ => None,
    });
    let body = read_body(body, &mut hold).await?;
    reply(&peers.receive(operation, &headers, &body).await?, hold)
}
