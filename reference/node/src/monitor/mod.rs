//! What an operator watches on the local listener: health, metrics and the status page.

mod metrics;
mod page;

use std::time::Duration;

use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
pub(crate) use metrics::Counters;
use tagring_spec::local::{Answer, Call, Status};
use tagring_spec::{Code, Id, Millis, Problem, Ring};

use crate::Clock;
use crate::core::Engine;
use crate::http::{authorise, is_secret};

/// How long a link to the status page works.
pub const PAGE_KEY_LIFE: Millis = 3_600_000;
/// A machine that takes longer than this over its status is stuck.
const PATIENCE: Duration = Duration::from_secs(5);

pub(crate) struct Monitor {
    pub(crate) engine: Engine,
    /// Those that the node is to join.
    pub(crate) rings: Vec<Ring>,
    pub(crate) counters: Counters,
}

impl Monitor {
    /// `None` if the request is for something else. `token` is the local API's.
    pub(crate) async fn answer(
        &self,
        head: &Parts,
        token: &str,
    ) -> Result<Option<Response>, Problem> {
        Ok(Some(match (head.method.as_str(), head.uri.path()) {
            ("GET", "/health") => health(&self.engine, &self.rings).await,
            ("GET", "/metrics") => {
                authorise(&head.headers, &metrics_token(token))
                    .or_else(|_| authorise(&head.headers, token))?;
                metrics(&self.engine, &self.counters).await?
            }
            ("GET", "/page") => {
                check_page_key(head.uri.query().unwrap_or_default(), token)?;
                page(&self.engine).await?
            }
            _ => return Ok(None),
        }))
    }
}

fn check_page_key(key: &str, token: &str) -> Result<(), Problem> {
    let until = key.split_once('-').and_then(|(until, _)| until.parse().ok()).unwrap_or(0);
    // A link that ends later than a new one would was made by a wrong clock.
    let now = Clock::Real.now();
    if until > now && until <= now + PAGE_KEY_LIFE && is_secret(key, &page_key(token, until)) {
        return Ok(());
    }
    Err(Code::BadToken.because("this link is wrong or has expired; `tagring monitor` gives one"))
}

/// The key for a link to the status page. A browser sends no token, a URL ends up in its history,
/// and a cookie would go to every port of the machine. So the link has a key that opens nothing
/// else, and only until `until`.
pub fn page_key(token: &str, until: Millis) -> String {
    format!("{until}-{}", Id::hash(&[b"page\0", &until.to_be_bytes(), token.as_bytes()]))
}

/// A bearer token that opens the metrics alone.
pub fn metrics_token(token: &str) -> String {
    Id::hash(&[b"metrics\0", token.as_bytes()]).to_string()
}

/// It needs no token, so it says no more than this.
async fn health(engine: &Engine, rings: &[Ring]) -> Response {
    let joined =
        |status: &Status, ring| status.positions.iter().any(|p| p.ring == ring && p.joined);
    match status(engine).await {
        Ok(status) if rings.iter().all(|&ring| joined(&status, ring)) => (StatusCode::OK, "ok\n"),
        Ok(_) => (StatusCode::SERVICE_UNAVAILABLE, "joining\n"),
        Err(_) => (StatusCode::SERVICE_UNAVAILABLE, "stalled\n"),
    }
    .into_response()
}

async fn metrics(engine: &Engine, counters: &Counters) -> Result<Response, Problem> {
    let kind = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(([(header::CONTENT_TYPE, kind)], counters.encode(&status(engine).await?)).into_response())
}

async fn page(engine: &Engine) -> Result<Response, Problem> {
    let policy = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'";
    let headers = [
        (header::CONTENT_TYPE, "text/html; charset=utf-8"),
        (header::CONTENT_SECURITY_POLICY, policy),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    Ok((headers, page::render(&status(engine).await?)).into_response())
}

async fn status(engine: &Engine) -> Result<Status, Problem> {
    match tokio::time::timeout(PATIENCE, engine.call(Call::Status)).await {
        Ok(Ok(Answer::Status(status))) => Ok(status),
        _ => Err(Code::Unavailable.because("the node is stalled or stopping")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_made_by_a_clock_that_was_ahead_opens_nothing() {
        let opens = |life| check_page_key(&page_key("t", Clock::Real.now() + life), "t").is_ok();
        assert_eq!([opens(PAGE_KEY_LIFE), opens(2 * PAGE_KEY_LIFE)], [true, false]);
    }
}
