//! RFC 9421, with the Content-Digest of RFC 9530.

use aws_lc_rs::digest::{SHA256, SHA512, digest};
use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PSS_2048_8192_SHA512};
use sfv::{Dictionary, FieldType, ListEntry, Parser};

use super::claim::{Claim, MAX_COVERED, Request, Spelling, check_time};
use crate::time::Millis;
use crate::urls::canonical;

/// Each may cost the reading of a key.
const MAX_CLAIMS: usize = 8;

/// The request's signatures that are fit to be checked, or what is wrong with the last.
pub(super) fn claims(request: &Request, now: Millis) -> Result<Vec<Claim>, String> {
    let inputs = dictionary(request, "signature-input")?;
    let signatures = dictionary(request, "signature")?;
    check_digest(request)?;
    let (mut claims, mut fault) = (Vec::new(), "Signature-Input names no signature".to_owned());
    for (label, input) in inputs.iter().take(MAX_CLAIMS) {
        let signature = signatures.get(label).and_then(bytes);
        let signature = signature.ok_or("Signature lacks a label of Signature-Input".to_owned());
        match signature.and_then(|signature| one(request, input, signature, now)) {
            Ok(claim) => claims.push(claim),
            Err(why) => fault = why,
        }
    }
    if claims.is_empty() { Err(fault) } else { Ok(claims) }
}

fn one(
    request: &Request,
    input: &ListEntry,
    signature: &[u8],
    now: Millis,
) -> Result<Claim, String> {
    let ListEntry::InnerList(list) = input else {
        return Err("Signature-Input has no list of components".into());
    };
    let names = list.items.iter().map(|item| {
        item.bare_item.as_string().filter(|_| item.params.is_empty()).map(|name| name.as_str())
    });
    let covered: Vec<&str> =
        names.collect::<Option<_>>().ok_or("a covered component is not a plain name")?;
    if covered.len() > MAX_COVERED {
        return Err(format!("the signature covers over {MAX_COVERED} components"));
    }
    if (1..covered.len()).any(|place| covered[..place].contains(&covered[place])) {
        return Err("the signature covers a component twice".into());
    }
    let covers = |name| covered.contains(&name);
    let covers_url = covers("@target-uri")
        || (covers("@authority") && (covers("@path") || covers("@request-target")));
    if !(covers("@method") && covers_url && covers("content-digest")) {
        return Err("the signature does not cover @method, @target-uri and content-digest".into());
    }
    let number = |name: &str| list.params.get(name)?.as_integer().map(i64::from);
    let string = |name: &str| list.params.get(name)?.as_string().map(|text| text.as_str());
    check_time(
        number("created").ok_or("the signature has no created time")?,
        number("expires"),
        now,
    )?;

    let parameters = vec![input.clone()].serialize().unwrap_or_default();
    let mut texts = Vec::new();
    for url in request.spellings() {
        let mut text = String::new();
        for name in &covered {
            text += &format!("\"{name}\": {}\n", component(request, &url, name)?);
        }
        texts.push(format!("{text}\"@signature-params\": {parameters}"));
    }
    Ok(Claim {
        key_id: canonical(string("keyid").ok_or("the signature has no keyid")?),
        texts,
        signature: signature.to_vec(),
        algorithms: match string("alg") {
            Some("rsa-v1_5-sha256") => vec![&RSA_PKCS1_2048_8192_SHA256],
            Some("rsa-pss-sha512") => vec![&RSA_PSS_2048_8192_SHA512],
            None => vec![&RSA_PKCS1_2048_8192_SHA256, &RSA_PSS_2048_8192_SHA512],
            Some(other) => return Err(format!("the algorithm {other:.40} is not one of RSA")),
        },
    })
}

fn component(request: &Request, url: &Spelling, name: &str) -> Result<String, String> {
    let (scheme, Spelling { authority, target }) = (request.base.scheme(), url);
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    Ok(match name {
        "@method" => "POST".to_owned(),
        "@target-uri" => format!("{scheme}://{authority}{target}"),
        "@authority" | "host" => (*authority).to_owned(),
        "@scheme" => scheme.to_owned(),
        "@request-target" => target.clone(),
        "@path" => path.to_owned(),
        "@query" => format!("?{query}"),
        name => request.header(name)?,
    })
}

fn check_digest(request: &Request) -> Result<(), String> {
    let digests = dictionary(request, "content-digest")?;
    let known = [("sha-256", &SHA256), ("sha-512", &SHA512)].into_iter();
    let checks = known.filter_map(|(name, algorithm)| {
        Some(bytes(digests.get(name)?) == Some(digest(algorithm, request.body).as_ref()))
    });
    match checks.reduce(|a, b| a && b) {
        Some(true) => Ok(()),
        Some(false) => Err("the Content-Digest header does not match the body".into()),
        None => Err("the Content-Digest header has neither sha-256 nor sha-512".into()),
    }
}

fn dictionary(request: &Request, name: &str) -> Result<Dictionary, String> {
    let header = request.header(name)?;
    Parser::new(&header)
        .parse()
        .map_err(|error| format!("the {name} header is ill-formed: {error}"))
}

fn bytes(entry: &ListEntry) -> Option<&[u8]> {
    match entry {
        ListEntry::Item(item) => item.bare_item.as_byte_sequence(),
        ListEntry::InnerList(_) => None,
    }
}
