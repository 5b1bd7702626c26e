//! The node's two listeners and its client.

mod certificate;
mod client;
mod limits;
mod listener;
pub(crate) mod local_api;
pub(crate) mod peer_api;

use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
pub use certificate::Certificate;
pub(crate) use client::Client;
pub use client::check_delegation;
use futures_util::StreamExt;
use limits::{Hold, Limits};
pub(crate) use listener::{Entrance, Listener};
use serde::Serialize;
use tagring_spec::limits::MAX_BODY;
use tagring_spec::{Code, Problem, problem};

/// How long a sender may take over its body.
const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// Reading past the limit lets a sender that is a little over it finish, and see the refusal.
const MAX_DISCARDED: usize = 4 * MAX_BODY;

/// MSG-4.
async fn read_body(body: Body, hold: &mut Hold) -> Result<Vec<u8>, Problem> {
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
fn reply(body: &impl Serialize, mut hold: Hold) -> Result<Response, Problem> {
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

fn not_found() -> Problem {
    Code::NotFound.because("there is no such operation for this method")
}
