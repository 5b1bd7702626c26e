//! A client of a node's local API (chapter "Local API"). The operator names the node, so this is
//! the one client with no address guard.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tagring_spec::{BaseUrl, Problem};

/// Longer than a held call for events, or a history page through several peers' timeouts.
const TIMEOUT: Duration = Duration::from_secs(120);

pub struct Client {
    http: reqwest::Client,
    url: BaseUrl,
    token: String,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refusal(Problem),
    #[error("the node does not answer at {url}: {why}")]
    Silent { url: BaseUrl, why: &'static str },
    #[error("what answers at {0} is no node's local API")]
    Unreadable(BaseUrl),
}

impl Client {
    pub fn new(url: BaseUrl, token: String) -> Self {
        // Neither a proxy from the environment nor the target of a redirect may see the token.
        let http = reqwest::Client::builder()
            .no_proxy()
            .redirect(reqwest::redirect::Policy::none())
            .tls_certs_only([])
            .timeout(TIMEOUT);
        Self { http: http.build().expect("these settings read nothing that can fail"), url, token }
    }

    pub async fn get<T: DeserializeOwned>(
        &self,
        call: &str,
        query: &impl Serialize,
    ) -> Result<T, Error> {
        self.send(self.http.get(self.url.operation(call)).query(query)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        call: &str,
        body: &impl Serialize,
    ) -> Result<T, Error> {
        self.send(self.http.post(self.url.operation(call)).json(body)).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: reqwest::RequestBuilder,
    ) -> Result<T, Error> {
        let response = request.bearer_auth(&self.token).send().await.map_err(|error| {
            let why = if error.is_timeout() { "it took too long" } else { "is it running?" };
            Error::Silent { url: self.url.clone(), why }
        })?;
        let unreadable = |_| Error::Unreadable(self.url.clone());
        if response.status().is_success() {
            return response.json().await.map_err(unreadable);
        }
        Err(Error::Refusal(response.json().await.map_err(unreadable)?))
    }
}
