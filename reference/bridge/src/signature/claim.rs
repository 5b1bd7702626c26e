//! What both schemes have: the request, and what a signature says of it.

use aws_lc_rs::signature::{RsaParameters, UnparsedPublicKey};
use axum::http::HeaderMap;
use percent_encoding::percent_decode_str;

use super::key;
use crate::settings::Origin;
use crate::time::{HOUR, Millis, SECOND};

/// How far a signature's time may be from the clock. Servers sign each retry anew.
const WINDOW: Millis = HOUR;
/// Bounds the signed text, which repeats a header as often as it is named.
pub(super) const MAX_COVERED: usize = 32;

/// A POST as it arrived.
pub(crate) struct Request<'a> {
    /// The bridge's public URL. It stands in for the Host header, which a proxy may have changed,
    /// so a request that was signed for another host fails.
    pub(crate) base: &'a Origin,
    /// The path and query.
    pub(crate) target: &'a str,
    pub(crate) headers: &'a HeaderMap,
    pub(crate) body: &'a [u8],
}

/// A signature that is recent and covers the method, URL and body. Only its key is still unchecked.
pub(crate) struct Claim {
    pub(crate) key_id: String,
    /// What may have been signed: one text for each way of writing the URL.
    pub(super) texts: Vec<String>,
    pub(super) signature: Vec<u8>,
    pub(super) algorithms: Vec<&'static RsaParameters>,
}

impl Claim {
    pub(crate) fn is_by(&self, public_pem: &str) -> bool {
        let Some(der) = key::der(public_pem) else { return false };
        self.algorithms.iter().any(|&algorithm| {
            let key = UnparsedPublicKey::new(algorithm, &der);
            self.texts.iter().any(|text| key.verify(text.as_bytes(), &self.signature).is_ok())
        })
    }
}

/// The request's URL, as a sender may have written it.
pub(super) struct Spelling<'a> {
    pub(super) authority: &'a str,
    /// The path and query.
    pub(super) target: String,
}

impl Request<'_> {
    /// The sender may have spelt our host in another way, and GoToSocial signs the path decoded.
    pub(super) fn spellings(&self) -> Vec<Spelling<'_>> {
        let own = self.base.authority();
        let sent = self.headers.get("host").and_then(|host| host.to_str().ok());
        let sent = sent.filter(|host| *host != own && self.base.has_authority(host));
        let (path, query) =
            self.target.split_at(self.target.find('?').unwrap_or(self.target.len()));
        let mut targets = vec![self.target.to_owned()];
        // A line end would let the path pass for further lines of the signed text.
        if let Ok(decoded) = percent_decode_str(path).decode_utf8()
            && decoded != path
            && !decoded.contains(char::is_control)
        {
            targets.push(format!("{decoded}{query}"));
        }
        let with =
            |authority| targets.iter().cloned().map(move |target| Spelling { authority, target });
        [own].into_iter().chain(sent).flat_map(with).collect()
    }

    /// A header's lines as one value, which is how both schemes sign them.
    pub(super) fn header(&self, name: &str) -> Result<String, String> {
        let lines = self.headers.get_all(name).iter();
        let lines = lines.map(|line| str::from_utf8(line.as_bytes()).map(str::trim));
        match lines.collect::<Result<Vec<_>, _>>() {
            Ok(lines) if lines.is_empty() => Err(format!("the request has no {name:.40} header")),
            Ok(lines) => Ok(lines.join(", ")),
            Err(_) => Err(format!("the {name:.40} header is not UTF-8")),
        }
    }
}

/// Both times are in seconds.
pub(super) fn check_time(created: i64, expires: Option<i64>, now: Millis) -> Result<(), String> {
    let apart = created.abs_diff(now / SECOND);
    if apart > (WINDOW / SECOND) as u64 {
        return Err(format!("the signature's time is {apart} s from the bridge's clock"));
    }
    match expires {
        Some(expires) if expires < now / SECOND => Err("the signature has expired".into()),
        _ => Ok(()),
    }
}
