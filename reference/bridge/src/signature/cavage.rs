//! draft-cavage-http-signatures-12, as the Fediverse uses it.

use std::collections::BTreeMap;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_2048_8192_SHA512};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use url::{Position, Url};

use super::claim::{Claim, MAX_COVERED, Request, Spelling, check_time};
use super::key::SecretKey;
use crate::time::{Millis, SECOND, http_date};
use crate::urls::canonical;

/// The headers that sign a POST with this body, or a GET without one.
pub(crate) fn sign(
    key: &SecretKey,
    key_id: &str,
    url: &Url,
    body: Option<&[u8]>,
) -> Vec<(&'static str, String)> {
    let mut headers = vec![
        ("host", url[Position::BeforeHost..Position::AfterPort].to_owned()),
        ("date", httpdate::fmt_http_date(SystemTime::now())),
    ];
    headers.extend(body.map(|body| ("digest", format!("SHA-256={}", sha256(body)))));
    let method = if body.is_some() { "post" } else { "get" };
    let mut names = "(request-target)".to_owned();
    let mut text =
        format!("{names}: {method} {}", &url[Position::BeforePath..Position::AfterQuery]);
    for (name, value) in &headers {
        names.extend([" ", name]);
        text.extend(["\n", name, ": ", value]);
    }
    // snac splits this header on commas. A key's ID has none, as `names` escapes them.
    let signature = format!(
        r#"keyId="{key_id}",algorithm="rsa-sha256",headers="{names}",signature="{}""#,
        key.sign(&text)
    );
    headers.push(("signature", signature));
    headers
}

pub(super) fn claim(request: &Request, now: Millis) -> Result<Claim, String> {
    let header = request.header("signature")?;
    let parameters = parameters(&header).ok_or("the Signature header is ill-formed")?;
    let parameter =
        |name| parameters.get(name).copied().ok_or(format!("the Signature header has no {name}"));
    let seconds = |name| parameter(name)?.parse().map_err(|_| format!("{name} is not a number"));

    let names = parameter("headers")?.to_ascii_lowercase();
    let covered: Vec<&str> = names.split_whitespace().collect();
    if covered.len() > MAX_COVERED {
        return Err(format!("the signature covers over {MAX_COVERED} headers"));
    }
    if let Some(name) = ["(request-target)", "host", "digest"].iter().find(|n| !covered.contains(n))
    {
        return Err(format!("the signature does not cover {name}"));
    }
    let created = if covered.contains(&"(created)") {
        seconds("created")?
    } else if covered.contains(&"date") {
        http_date(&request.header("date")?).ok_or("the Date header is ill-formed")? / SECOND
    } else {
        return Err("the signature covers neither date nor (created)".into());
    };
    check_time(
        created,
        covered.contains(&"(expires)").then(|| seconds("expires")).transpose()?,
        now,
    )?;
    check_digest(request)?;

    let line = |name: &str, url: &Spelling| {
        let value = match name {
            "(request-target)" => format!("post {}", url.target),
            "host" => url.authority.to_owned(),
            "(created)" => parameter("created")?.to_owned(),
            "(expires)" => parameter("expires")?.to_owned(),
            name => request.header(name)?,
        };
        Ok(format!("{name}: {value}"))
    };
    let text = |url: &Spelling| {
        let lines: Result<Vec<_>, String> = covered.iter().map(|name| line(name, url)).collect();
        lines.map(|lines| lines.join("\n"))
    };
    Ok(Claim {
        key_id: canonical(parameter("keyId")?),
        texts: request.spellings().iter().map(text).collect::<Result<_, _>>()?,
        signature: (BASE64_STANDARD.decode(parameter("signature")?))
            .map_err(|_| "the signature is not base64")?,
        algorithms: match parameter("algorithm").unwrap_or("hs2019").to_ascii_lowercase().as_str() {
            "rsa-sha256" => vec![&RSA_PKCS1_2048_8192_SHA256],
            "rsa-sha512" => vec![&RSA_PKCS1_2048_8192_SHA512],
            // This leaves the choice to the key. GoToSocial means RSA-SHA256 by it.
            "hs2019" => vec![&RSA_PKCS1_2048_8192_SHA256, &RSA_PKCS1_2048_8192_SHA512],
            other => return Err(format!("the algorithm {other:.40} is not one of RSA")),
        },
    })
}

/// Reads `name="text",name=123`. A name may stand only once.
pub(super) fn parameters(header: &str) -> Option<BTreeMap<&str, &str>> {
    let mut parameters = BTreeMap::new();
    let mut rest = header.trim();
    while !rest.is_empty() {
        let (name, after) = rest.split_once('=')?;
        let (value, after) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => after.split_at(after.find(',').unwrap_or(after.len())),
        };
        if parameters.insert(name.trim(), value).is_some() {
            return None;
        }
        rest = if after.is_empty() { after } else { after.trim_start().strip_prefix(',')? };
    }
    Some(parameters)
}

fn check_digest(request: &Request) -> Result<(), String> {
    let header = request.header("digest")?;
    let mut digests = header.split(',').filter_map(|one| one.trim().split_once('='));
    match digests.find(|(name, _)| name.eq_ignore_ascii_case("sha-256")) {
        Some((_, value)) if value == sha256(request.body) => Ok(()),
        Some(_) => Err("the Digest header does not match the body".into()),
        None => Err("the Digest header has no SHA-256".into()),
    }
}

fn sha256(body: &[u8]) -> String {
    BASE64_STANDARD.encode(digest(&SHA256, body))
}
