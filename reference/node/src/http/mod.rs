//! HTTP: listeners, bodies, refusals, and the client.

mod client;
mod listener;
mod silence;

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
pub(crate) use client::Client;
pub use client::check_delegation;
use futures_util::StreamExt;
pub(crate) use listener::{Entrance, Listener, Source};
use serde::Serialize;
pub(crate) use silence::Silences;
use tagring_spec::limits::MAX_BODY;
use tagring_spec::{Code, Id, Problem, problem};

use crate::quotas::Hold;

/// How long a sender may take over its body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Reading past the limit lets a sender that is a little over it finish, and see the refusal.
const MAX_DISCARDED: usize = 4 * MAX_BODY;

/// MSG-4.
pub(crate) async fn read_body(body: Body, hold: &mut Hold) -> Result<Vec<u8>, Problem> {
    let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let (mut chunks, mut kept, mut length) = (body.into_data_stream(), Vec::new(), 0);
    let read = async {
        while length.max(declared) <= MAX_DISCARDED
            && let Some(chunk) = chunks.next().await
        {
            let chunk = chunk.map_err(|_| Code::Malformed.because("the body is cut short"))?;
            length += chunk.len();
            hold.add_bytes(chunk.len())?;
            if length.max(declared) <= MAX_BODY {
                kept.extend_from_slice(&chunk);
            }
        }
        Ok(())
    };
    let late = |_| Err(Code::Malformed.because("the body did not arrive within 30 seconds"));
    let outcome = tokio::time::timeout(BODY_TIMEOUT, read).await.unwrap_or_else(late);
    if length.max(declared) > MAX_BODY {
        return Err(Code::TooLarge.because(format!("the body is over {MAX_BODY} bytes")));
    }
    outcome.map(|()| kept)
}

/// A reply's body, which counts against its caller until it has been written.
pub(crate) fn reply(body: &impl Serialize, mut hold: Hold) -> Result<Response, Problem> {
    struct Held(Vec<u8>, #[expect(dead_code, reason = "it is only dropped")] Hold);
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let body = serde_json::to_vec(body).expect("replies have string keys only");
    hold.start_reply();
    hold.add_bytes(body.len())?;
    let body = Bytes::from_owner(Held(body, hold));
    Ok(([(header::CONTENT_TYPE, "application/json")], body).into_response())
}

/// MSG-5.
pub(crate) fn refuse(problem: Problem) -> Response {
    tracing::debug!(code = %problem.code, detail = ?problem.detail, "refused");
    let status = StatusCode::from_u16(problem.status).unwrap_or(StatusCode::BAD_REQUEST);
    let challenge =
        (problem.code == Code::BadToken).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    (status, challenge, [(header::CONTENT_TYPE, problem::MEDIA_TYPE)], axum::Json(problem))
        .into_response()
}

pub(crate) fn not_found() -> Problem {
    Code::NotFound.because("there is no such operation for this method")
}

/// API-1.
pub(crate) fn authorise(headers: &HeaderMap, token: &str) -> Result<(), Problem> {
    match headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '))
    {
        Some((scheme, given))
            if scheme.eq_ignore_ascii_case("bearer") && is_secret(given.trim_start(), token) =>
        {
            Ok(())
        }
        _ => Err(Code::BadToken.because("send the node's token as Authorization: Bearer")),
    }
}

/// Hashes are compared, so that the time taken says nothing of the secret.
pub(crate) fn is_secret(given: &str, secret: &str) -> bool {
    Id::hash(&[given.as_bytes()]) == Id::hash(&[secret.as_bytes()])
}
