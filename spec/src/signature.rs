//! The one profile of RFC 9421 that signs requests between nodes (chapter "Requests").

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::CLOCK_SKEW;
use crate::text::quoted;
use crate::{Code, Id, Millis, Problem, PublicKey, SecretKey, Signature};

const LABEL: &str = "tagring=";
const COMPONENTS: &str = r#"("@method" "@target-uri" "content-digest" "tagring-network")"#;

/// RFC 9421's signature base, for components that are already in their canonical form.
pub fn signature_base(components: &[(&str, &str)], parameters: &str) -> String {
    let lines = components.iter().flat_map(|&(name, value)| ["\"", name, "\": ", value, "\n"]);
    lines.chain(["\"@signature-params\": ", parameters]).collect::<Vec<_>>().concat()
}

/// The `Content-Digest` of a body (RFC 9530).
pub fn content_digest(body: &[u8]) -> String {
    format!("sha-256=:{}:", BASE64_STANDARD.encode(Id::hash(&[body]).to_bytes()))
}

/// The four headers that sign a request. A missing one is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "kebab-case")]
pub struct Headers {
    pub content_digest: String,
    pub tagring_network: String,
    pub signature_input: String,
    pub signature: String,
}

/// What a signature says besides the request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SignatureParameters {
    /// Seconds since 1970.
    pub created: u64,
    /// 16 to 64 of `A-Z`, `a-z`, `0-9`, `-` and `_`; new for each request.
    pub nonce: String,
    pub key: PublicKey,
}

impl Headers {
    /// Signs a POST of `body` to `target` (SIG-1).
    pub fn sign(
        target: &str,
        body: &[u8],
        network: &str,
        created: u64,
        nonce: &str,
        secret: &SecretKey,
    ) -> Self {
        let signed = SignatureParameters { created, nonce: nonce.to_owned(), key: secret.public() };
        let mut headers = Self {
            content_digest: content_digest(body),
            tagring_network: network.to_owned(),
            signature_input: signed.to_header(),
            signature: String::new(),
        };
        let signature = secret.sign(headers.base(target).as_bytes());
        headers.signature = format!("{LABEL}:{}:", BASE64_STANDARD.encode(signature.0));
        headers
    }

    /// Collects the headers through `get`, which takes a lower-case name.
    pub fn read<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Self {
        let value = |name| get(name).unwrap_or_default().to_owned();
        Self {
            content_digest: value("content-digest"),
            tagring_network: value("tagring-network"),
            signature_input: value("signature-input"),
            signature: value("signature"),
        }
    }

    /// Each header's name and value.
    pub fn pairs(&self) -> [(&'static str, &str); 4] {
        [
            ("content-digest", &self.content_digest),
            ("tagring-network", &self.tagring_network),
            ("signature-input", &self.signature_input),
            ("signature", &self.signature),
        ]
    }

    /// The signature base of a POST to `target` with these headers.
    pub fn base(&self, target: &str) -> String {
        let components = [
            ("@method", "POST"),
            ("@target-uri", target),
            ("content-digest", &self.content_digest),
            ("tagring-network", &self.tagring_network),
        ];
        signature_base(&components, self.signature_input.strip_prefix(LABEL).unwrap_or_default())
    }

    /// Verifies a POST of `body` to `target` (SIG-2 to SIG-4). It remains to confirm the key, and
    /// to check the nonce.
    pub fn verify(
        &self,
        target: &str,
        body: &[u8],
        network: &str,
        now: Millis,
    ) -> Result<SignatureParameters, Problem> {
        let refuse = |why: String| Code::BadSignature.because(why);
        if let Some((name, _)) = self.pairs().iter().find(|(_, value)| value.is_empty()) {
            return Err(refuse(format!("the {name} header is missing")));
        }
        let signed = SignatureParameters::from_header(&self.signature_input).ok_or_else(|| {
            refuse(format!(
                "signature-input must be {LABEL}{COMPONENTS};created=N;nonce=\"...\";keyid=\"...\""
            ))
        })?;
        let digest = content_digest(body);
        if self.content_digest != digest {
            return Err(refuse(format!("the content-digest of this body is {digest}")));
        }
        let base = self.base(target);
        if !self.signature().is_some_and(|s| signed.key.verifies(base.as_bytes(), &s)) {
            return Err(refuse(format!("the signature does not verify over this base:\n{base}")));
        }
        if self.tagring_network != network {
            let theirs = quoted(&self.tagring_network);
            return Err(Code::WrongNetwork.because(format!("this is {network:?}, not {theirs}")));
        }
        if signed.created.abs_diff(now / 1000) > CLOCK_SKEW / 1000 {
            return Err(Code::Stale.because(format!(
                "the request was signed at {}, and the time here is {}",
                signed.created,
                now / 1000
            )));
        }
        Ok(signed)
    }

    fn signature(&self) -> Option<Signature> {
        let encoded = self.signature.strip_prefix(LABEL)?.strip_prefix(':')?.strip_suffix(':')?;
        BASE64_STANDARD.decode(encoded).ok()?.try_into().ok().map(Signature)
    }
}

impl SignatureParameters {
    fn to_header(&self) -> String {
        let Self { created, nonce, key } = self;
        format!("{LABEL}{COMPONENTS};created={created};nonce=\"{nonce}\";keyid=\"{key}\"")
    }

    fn from_header(header: &str) -> Option<Self> {
        let (created, rest) = header.split_once(";created=")?.1.split_once(";nonce=\"")?;
        let (nonce, key) = rest.strip_suffix('"')?.split_once("\";keyid=\"")?;
        let plain = nonce.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        let signed = Self {
            created: created.parse().ok()?,
            nonce: nonce.to_owned(),
            key: key.parse().ok()?,
        };
        (plain && (16..=64).contains(&nonce.len()) && signed.to_header() == header)
            .then_some(signed)
    }
}

/// Remembers nonces for as long as their signatures are fresh (SIG-5).
#[derive(Debug)]
pub struct ReplayGuard {
    seen: BTreeSet<(u64, u64)>,
    capacity: usize,
}

impl ReplayGuard {
    /// A guard that answers `busy` while it holds `capacity` fresh nonces.
    pub fn new(capacity: usize) -> Self {
        Self { seen: BTreeSet::new(), capacity }
    }

    /// Accepts each key, `created` and nonce once.
    pub fn accept(&mut self, signed: &SignatureParameters, now: Millis) -> Result<(), Problem> {
        let oldest_fresh = now.saturating_sub(CLOCK_SKEW) / 1000;
        while self.seen.first().is_some_and(|&(created, _)| created < oldest_fresh) {
            self.seen.pop_first();
        }
        if self.seen.len() >= self.capacity {
            return Err(Code::Busy.because("too many requests in the last five minutes"));
        }
        let fingerprint = Id::hash(&[&signed.key.0, signed.nonce.as_bytes()]).slot();
        if !self.seen.insert((signed.created, fingerprint)) {
            return Err(Code::Replayed.because("this request has been received before"));
        }
        Ok(())
    }
}
