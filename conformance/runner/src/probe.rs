//! A read-only look at a running node: its document, and requests that it has to refuse.
//!
//! Nothing here is signed with a key that the node could confirm, so nothing can have an effect.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;
use tagring_spec::adapter::{CONTRACT_VERSION, Hello};
use tagring_spec::signature::Headers;
use tagring_spec::{BaseUrl, Code, Id, NodeDocument, Profile, SPEC_VERSION, SecretKey};

use crate::error::{Check, Stop, expect, fail};
use crate::rig::{answer, client, client_from, no_response, refused, runtime};
use crate::wording::plain;
use crate::world::Http;
use crate::{CaseResult, Error, Kind, Report};

type Look = fn(&Probe) -> Check;

const LOOKS: [(&str, &str, Look); 8] = [
    ("document", "ID-4", |probe| probe.check_document()),
    ("unknown-operation", "MSG-2", |probe| {
        refused(
            &probe.post("no-such-operation", &Headers::default())?,
            &[Code::NotFound, Code::BadSignature],
        )
        .map(drop)
    }),
    ("unsigned", "SIG-2", |probe| probe.refuses(&Headers::default(), Code::BadSignature)),
    ("wrong-digest", "SIG-2", |probe| {
        let content_digest = tagring_spec::signature::content_digest(b"another body");
        probe.refuses(&Headers { content_digest, ..probe.sign(None, 0) }, Code::BadSignature)
    }),
    ("wrong-signature", "SIG-2", |probe| {
        let signature = probe.sign(None, 1).signature;
        probe.refuses(&Headers { signature, ..probe.sign(None, 0) }, Code::BadSignature)
    }),
    ("other-network", "SIG-3", |probe| {
        probe.refuses(&probe.sign(Some("probe.invalid"), 0), Code::WrongNetwork)
    }),
    ("stale", "SIG-4", |probe| probe.refuses(&probe.sign(None, 86_400), Code::Stale)),
    ("no-local-api", "API-1", |probe| {
        let http = probe.fetch(probe.client.get(probe.url.operation("status")))?;
        if http.status == 200 {
            fail("no answer to GET /v1/status", http.to_string())
        } else {
            Ok(())
        }
    }),
];

/// Probes the node at `url`. It gives no verdict on a profile.
pub fn probe(url: &BaseUrl, watchdog: Duration, rerun: &str) -> Result<Report, Error> {
    let began = Instant::now();
    let runtime = runtime()?;
    let client = if url.is_https() {
        // It trusts the system's certificate authorities.
        client_from(reqwest::Client::builder(), watchdog)?
    } else {
        client(watchdog)?
    };
    let http = runtime.block_on(async { Http::fetch(client.get(url.operation("node"))).await });
    let http =
        http.map_err(|cause| Error::Usage(format!("{url}/v1/node gave {}", no_response(&cause))))?;
    let probe = answer(&http).map(|document| Probe {
        url: url.clone(),
        document,
        runtime,
        client,
        last: Cell::new(format!("GET {url}/v1/node")),
    });
    let node = Hello {
        name: url.to_string(),
        version: String::new(),
        contract: CONTRACT_VERSION,
        spec_versions: probe.as_ref().map(|p| p.document.versions.clone()).unwrap_or_default(),
        profiles: probe.as_ref().map(|p| p.document.profiles.clone()).unwrap_or_default(),
        clocks: Vec::new(),
    };
    let (probe, mut unread) =
        probe.map_or_else(|stop| (None, Some(stop)), |probe| (Some(probe), None));
    let results = LOOKS.map(|(name, requirement, look)| {
        let (id, requirements) = (format!("probe/{name}"), vec![requirement.to_owned()]);
        let mut result = CaseResult::new(id, Kind::Case, requirements, rerun.to_owned());
        let outcome = match &probe {
            Some(probe) => look(probe),
            None => {
                Err(unread.take().unwrap_or_else(|| Stop::Blocked("probe/document".to_owned())))
            }
        };
        result.conclude(outcome);
        if let Some(failure) = &mut result.failure {
            (failure.expected, failure.came) = (plain(&failure.expected), plain(&failure.came));
            failure.sent = vec![
                probe
                    .as_ref()
                    .map_or_else(|| format!("GET {url}/v1/node"), |probe| probe.last.take()),
            ];
        }
        result
    });
    let seconds = began.elapsed().as_secs_f64();
    Ok(Report {
        node,
        seed: 0,
        seconds,
        profiles: BTreeMap::new(),
        results: results.into(),
        transcript: false,
    })
}

struct Probe {
    url: BaseUrl,
    document: NodeDocument,
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    /// The last request, for the report of a failure.
    last: Cell<String>,
}

impl Probe {
    fn check_document(&self) -> Check {
        let NodeDocument { url, network, versions, .. } = &self.document;
        expect("the document's url", &self.url, url)?;
        network.validate().or_else(|problem| fail("a network's constants", problem.detail))?;
        let speaks = versions.iter().any(|version| version == SPEC_VERSION);
        expect(&format!("{SPEC_VERSION} is among the versions {versions:?}"), true, speaks)
    }

    /// The sender is the node itself, so that it dials nobody else to learn that the key is unknown.
    fn refuses(&self, headers: &Headers, code: Code) -> Check {
        let http = self.post(self.operation(), headers)?;
        refused(&http, &[code, Code::UnknownKey, Code::Unconfirmed]).map(drop)
    }

    fn operation(&self) -> &'static str {
        let member = self.document.profiles.iter().any(|name| name == Profile::Ring.as_str());
        if member { "lookup" } else { "deliver" }
    }

    fn body(&self) -> Vec<u8> {
        let from = json!({ "domain": self.document.domain, "url": self.document.url });
        json!({ "from": from, "ring": "storage", "key": Id::ZERO, "records": [] })
            .to_string()
            .into()
    }

    fn sign(&self, network: Option<&str>, age: u64) -> Headers {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        Headers::sign(
            &self.document.url.operation(self.operation()),
            &self.body(),
            network.unwrap_or(&self.document.network.name),
            now.as_secs().saturating_sub(age),
            &format!("probe-{:020}", now.as_nanos()),
            &SecretKey::from_seed(Id::hash(&[b"tagring probe"]).to_bytes()),
        )
    }

    fn post(&self, operation: &str, headers: &Headers) -> Check<Http> {
        let request = self
            .client
            .post(self.url.operation(operation))
            .header("content-type", "application/json");
        let present = headers.pairs().into_iter().filter(|(_, value)| !value.is_empty());
        self.fetch(
            present
                .fold(request, |request, (name, value)| request.header(name, value))
                .body(self.body()),
        )
    }

    fn fetch(&self, request: reqwest::RequestBuilder) -> Check<Http> {
        if let Some(Ok(sent)) = request.try_clone().map(reqwest::RequestBuilder::build) {
            let headers = sent.headers().iter().map(|(name, value)| {
                format!("\n{name}: {}", String::from_utf8_lossy(value.as_bytes()))
            });
            let headers: String = headers.collect();
            self.last.set(format!("{} {}{headers}", sent.method(), sent.url()));
        }
        self.runtime
            .block_on(Http::fetch(request))
            .or_else(|cause| fail("a response", no_response(&cause)))
    }
}
