//! Signed requests to other servers, all through the address guard.

use std::path::Path;

use serde_json::Value;
use tagring_outbound::header::{
    ACCEPT, CONTENT_TYPE, DATE, HeaderName, HeaderValue, LOCATION, RETRY_AFTER,
};
use tagring_outbound::{Method, Outbound, Request, Response, Url};

use crate::documents::MEDIA_TYPE;
use crate::error::{Error, Fault};
use crate::names::Local;
use crate::pace::Pace;
use crate::queue::BATCH;
use crate::settings::Settings;
use crate::signature::{SecretKey, sign};
use crate::time::{Millis, SECOND, http_date, wall};
use crate::urls::{origin, same_origin};
use crate::{folder, read};

/// ActivityPub binds a server only to the second.
const ACCEPTED: &str = "application/activity+json, \
                        application/ld+json; profile=\"https://www.w3.org/ns/activitystreams\"";
/// From here on, some servers refuse a signature for its date.
const MAX_SKEW: Millis = 300 * SECOND;
const MAX_REDIRECTS: usize = 3;
/// How many times as fast the operator's own servers may be read.
const OWN_SPEED: Millis = 10;

pub(crate) struct Remote {
    outbound: Outbound,
    key: SecretKey,
    pub(crate) public_pem: String,
    settings: Settings,
    fetches: Pace,
}

impl Remote {
    pub(crate) fn new(dir: &Path, settings: &Settings) -> Result<Self, Error> {
        let key = folder::key(dir)?;
        Ok(Self {
            outbound: folder::outbound(dir, settings)?,
            public_pem: key.public_pem(),
            key,
            settings: settings.clone(),
            fetches: Pace::new(BATCH as Millis),
        })
    }

    /// The time between two reads of this URL's server.
    pub(crate) fn gap(&self, url: &str) -> Millis {
        let gap = self.settings.timing.fetch_gap_ms;
        if self.settings.is_own(url) { gap / OWN_SPEED } else { gap }
    }

    /// Reads an ActivityStreams document when its server's turn has come.
    pub(crate) async fn get(&self, url: &str) -> Result<Value, Fault> {
        self.fetches.wait(&origin(url).unwrap_or_default(), self.gap(url)).await;
        self.get_now(url).await
    }

    /// As [`Self::get`], for a caller that has a rate of its own.
    pub(crate) async fn get_now(&self, url: &str) -> Result<Value, Fault> {
        let mut at = parse(url)?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&at, &Local::Relay, None).await?;
            let location = header(&response, LOCATION).filter(|_| response.status.is_redirection());
            let Some(next) = location.and_then(|location| at.join(location).ok()) else {
                return document(url, &succeeded(url, response)?);
            };
            // Only its own server can vouch for a document.
            if !same_origin(url, next.as_str()) {
                return Err(Fault::Unfit(format!("{url} redirects to another server")));
            }
            at = next;
        }
        Err(Fault::Unfit(format!("{url} redirects over {MAX_REDIRECTS} times")))
    }

    pub(crate) async fn post(
        &self,
        inbox: &str,
        from: &Local,
        activity: &Value,
    ) -> Result<(), Fault> {
        let response = self.send(&parse(inbox)?, from, Some(activity.to_string().into())).await?;
        succeeded(inbox, response).map(drop)
    }

    async fn send(
        &self,
        url: &Url,
        from: &Local,
        body: Option<Vec<u8>>,
    ) -> Result<Response, Fault> {
        let (method, kind, types) = match body {
            Some(_) => (Method::POST, CONTENT_TYPE, MEDIA_TYPE),
            None => (Method::GET, ACCEPT, ACCEPTED),
        };
        let exchange = async {
            let mut request = Request::new(method, url.as_str())?;
            for (name, value) in
                sign(&self.key, &from.key_id(&self.settings.url), url, body.as_deref())
            {
                request
                    .headers
                    .insert(name, value.parse().expect("URLs, dates and base64 are ASCII"));
            }
            request.headers.insert(kind, HeaderValue::from_static(types));
            request.body = body.unwrap_or_default();
            self.outbound.send(request).await
        };
        let server = url.origin().ascii_serialization();
        exchange.await.map_err(|error| match error {
            tagring_outbound::Error::Refused(why) => Fault::Unfit(format!(
                "{server} is not dialled: {why} (see `allow` under [outbound])"
            )),
            tagring_outbound::Error::TooLarge(_) => Fault::Unfit(format!("{url}: {error}")),
            _ => Fault::down(format!("{server} cannot be reached: {error}")),
        })
    }
}

fn parse(url: &str) -> Result<Url, Fault> {
    url.parse().map_err(|error| Fault::Unfit(format!("{url} is no URL: {error}")))
}

fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers.get(name)?.to_str().ok()
}

fn succeeded(url: &str, response: Response) -> Result<Response, Fault> {
    let status = response.status.as_u16();
    let why = format!("{url} answers {status}");
    let apart = header(&response, DATE).and_then(http_date).map_or(0, |date| (date - wall()).abs());
    match status {
        200..300 => Ok(response),
        // It may be the signature's date that is refused, which says nothing of the document.
        400 | 401 | 403 | 404 if apart > MAX_SKEW => {
            Err(Fault::down(format!("{why}, and its clock is {} s from ours", apart / SECOND)))
        }
        403 | 404 | 410 => Err(Fault::Absent { url: url.into(), status }),
        // A CDN has statuses of its own for an origin that it cannot reach, such as 520 to 530.
        408 | 429 | 500.. => Err(Fault::Down { why, wait: retry_after(&response).unwrap_or(0) }),
        _ => Err(Fault::Failed(why)),
    }
}

/// `Retry-After` is a number of seconds, or a date by the server's own clock.
fn retry_after(response: &Response) -> Option<Millis> {
    let date = |name| http_date(header(response, name)?);
    match header(response, RETRY_AFTER)?.parse::<Millis>() {
        Ok(seconds) => Some(seconds.saturating_mul(SECOND)),
        Err(_) => Some(date(RETRY_AFTER)? - date(DATE).unwrap_or_else(wall)),
    }
}

/// Servers host their users' uploads too, but not under these media types.
fn document(url: &str, response: &Response) -> Result<Value, Fault> {
    let media_type = header(response, CONTENT_TYPE).unwrap_or("no media type").to_ascii_lowercase();
    let (name, parameters) = media_type.split_once(';').unwrap_or((&media_type, ""));
    let is_ld =
        name.trim() == "application/ld+json" && parameters.contains(crate::documents::CONTEXT);
    if name.trim() != MEDIA_TYPE && !is_ld {
        return Err(Fault::Unfit(format!(
            "{url} answers with {name:.60}, and not with ActivityStreams"
        )));
    }
    read::parse(&response.body).map_err(|fault| Fault::Unfit(format!("{url} is {fault}")))
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;

    #[test]
    fn a_refusal_from_a_server_with_another_time_says_nothing_of_the_post() {
        let fault = |seconds| {
            let date = httpdate::fmt_http_date(SystemTime::now() - Duration::from_secs(seconds));
            let headers = [(DATE, date.parse().unwrap())].into_iter().collect();
            let status = tagring_outbound::StatusCode::FORBIDDEN;
            succeeded("url", Response { status, headers, body: Vec::new() }).err()
        };
        assert!(matches!(fault(0), Some(Fault::Absent { .. })));
        assert!(matches!(fault(3600), Some(Fault::Down { .. })));
    }
}
