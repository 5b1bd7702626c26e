//! Documents and refusals, as every route gives them.

use axum::http::StatusCode;
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_ORIGIN, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tagring_spec::Tag;

use crate::bridge::Bridge;
use crate::documents::MEDIA_TYPE;
use crate::error::Error;
use crate::names::Local;

/// A status and its cause.
pub(super) struct Refusal(pub(super) StatusCode, pub(super) String);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        tracing::error!("{error}");
        Self(StatusCode::SERVICE_UNAVAILABLE, "the bridge cannot use its database".into())
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let Self(status, why) = self;
        let passing =
            matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE);
        let retry = passing.then_some([(RETRY_AFTER, "10")]);
        let challenge =
            (status == StatusCode::UNAUTHORIZED).then_some([(WWW_AUTHENTICATE, "Signature")]);
        let body = typed_as("application/json", &json!({ "error": why }));
        (status, retry, challenge, body).into_response()
    }
}

pub(super) fn not_found() -> Refusal {
    Refusal(StatusCode::NOT_FOUND, "there is no such actor or document".into())
}

pub(super) fn document(document: Value) -> Response {
    typed_as(MEDIA_TYPE, &document)
}

pub(super) fn typed_as(media_type: &'static str, document: &Value) -> Response {
    let headers = [
        (CONTENT_TYPE, media_type),
        (ACCESS_CONTROL_ALLOW_ORIGIN, "*"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    (headers, document.to_string()).into_response()
}

pub(super) fn unblocked(bridge: &Bridge, actor: Option<Local>) -> Result<Local, Refusal> {
    let is_blocked =
        |actor: &Local| actor.tag().is_some_and(|tag| bridge.settings().block.has_tag(tag));
    actor.filter(|actor| !is_blocked(actor)).ok_or_else(not_found)
}

pub(super) fn tag_actor(bridge: &Bridge, name: &str) -> Result<(Local, Tag), Refusal> {
    let actor = unblocked(bridge, Local::spelt(name))?;
    let tag = actor.tag().ok_or_else(not_found)?.clone();
    Ok((actor, tag))
}
