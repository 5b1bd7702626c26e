//! The listener for the application.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::{Query, Request};
use axum::http::Uri;
use axum::response::Response;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::local::{Answer, Call, EventsQuery, PublishCall};
use tagring_spec::message::parse_object;
use tagring_spec::{Code, Problem};

use super::engine::Engine;
use crate::http::{authorise, not_found, read_body, refuse, reply};
use crate::monitor::Monitor;
use crate::quotas::Quotas;

struct Api {
    engine: Engine,
    token: String,
    monitor: Monitor,
    quotas: Quotas,
}

/// The body of `POST /v1/batch`, which is this node's own and not in the specification.
#[derive(Deserialize)]
struct Batch {
    posts: Vec<PublishCall>,
}

#[derive(Serialize)]
struct Results {
    results: Vec<Either>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Either {
    Answer(Answer),
    Refusal(Problem),
}

pub(crate) fn router(engine: Engine, token: String, monitor: Monitor) -> Router {
    let api = Arc::new(Api { engine, token, monitor, quotas: Quotas::new() });
    Router::new()
        .fallback(async move |request: Request| api.answer(request).await.unwrap_or_else(refuse))
}

impl Api {
    async fn answer(&self, request: Request) -> Result<Response, Problem> {
        let (head, body) = request.into_parts();
        if let Some(page) = self.monitor.answer(&head, &self.token).await? {
            return Ok(page);
        }
        authorise(&head.headers, &self.token)?;
        let mut hold = self.quotas.request(None)?;
        let body = read_body(body, &mut hold).await?;
        let call = match (head.method.as_str(), head.uri.path()) {
            ("POST", "/v1/posts") => Call::Publish(parse_object(&body)?),
            ("POST", "/v1/batch") => return reply(&self.batch(parse_object(&body)?).await?, hold),
            ("POST", "/v1/retract") => Call::Retract(parse_object(&body)?),
            ("GET", "/v1/posts") => Call::Post(query(&head.uri)?),
            ("POST", "/v1/subscribe") => Call::Subscribe(parse_object(&body)?),
            ("POST", "/v1/unsubscribe") => Call::Unsubscribe(parse_object(&body)?),
            ("GET", "/v1/subscriptions") => Call::Subscriptions,
            ("GET", "/v1/events") => return reply(&self.events(query(&head.uri)?).await?, hold),
            ("GET", "/v1/history") => Call::History(query(&head.uri)?),
            ("GET", "/v1/lookup") => Call::Lookup(query(&head.uri)?),
            ("GET", "/v1/status") => Call::Status,
            _ => return Err(not_found()),
        };
        reply(&self.engine.call(call).await?, hold)
    }

    /// Each post is a call of its own to the machine. They only share the request and the commit.
    async fn batch(&self, Batch { posts }: Batch) -> Result<Results, Problem> {
        if posts.len() > MAX_BATCH {
            let count = posts.len();
            return Err(Code::TooLarge.because(format!("{count} posts; the limit is {MAX_BATCH}")));
        }
        let answers = join_all(posts.into_iter().map(|post| self.engine.call(Call::Publish(post))));
        let result = |answer: Result<_, _>| answer.map_or_else(Either::Refusal, Either::Answer);
        Ok(Results { results: answers.await.into_iter().map(result).collect() })
    }

    /// Holds the call while there is no event, for as long as it allows.
    async fn events(&self, query: EventsQuery) -> Result<Answer, Problem> {
        let mut last_event = self.engine.last_event.clone();
        last_event.mark_unchanged();
        match (self.engine.call(Call::Events(query.clone())).await?, query.wait_ms) {
            (Answer::Events(none), Some(wait)) if none.events.is_empty() => {
                let _ =
                    tokio::time::timeout(Duration::from_millis(wait), last_event.changed()).await;
                self.engine
                    .call(Call::Events(EventsQuery { after: Some(none.cursor), ..query }))
                    .await
            }
            (answer, _) => Ok(answer),
        }
    }
}

fn query<T: DeserializeOwned>(uri: &Uri) -> Result<T, Problem> {
    Query::try_from_uri(uri)
        .map(|Query(query)| query)
        .map_err(|refusal| Code::Malformed.because(refusal.body_text()))
}
