use std::sync::LazyLock;

use aws_lc_rs::digest::{SHA512, digest};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use proptest::prelude::*;

use super::*;
use crate::time::{HOUR, SECOND, wall};

static KEY: LazyLock<SecretKey> = LazyLock::new(SecretKey::generate);
const BODY: &[u8] = br#"{"type":"Create"}"#;

type Headers = Vec<(&'static str, String)>;

fn cavage() -> Headers {
    sign(
        &KEY,
        "https://a.example/k#1",
        &"https://tags.example/inbox?a=1".parse().unwrap(),
        Some(BODY),
    )
}

/// The signature base is written out here, as in section 2.5 of the RFC.
fn rfc9421(covered: &[&str]) -> Headers {
    let sum = format!("sha-512=:{}:", BASE64_STANDARD.encode(digest(&SHA512, BODY)));
    let values = [
        ("@method", "POST"),
        ("@target-uri", "https://tags.example/inbox?a=1"),
        ("@authority", "tags.example"),
        ("@path", "/inbox"),
        ("@query", "?a=1"),
        ("content-digest", &sum),
    ];
    let values = values.iter().filter(|(name, _)| covered.contains(name));
    let names: Vec<_> = values.clone().map(|(name, _)| format!("\"{name}\"")).collect();
    let input = format!(
        r#"({});created={};keyid="https://a.example/k#1""#,
        names.join(" "),
        wall() / SECOND
    );
    let lines: String = values.map(|(name, value)| format!("\"{name}\": {value}\n")).collect();
    let signature = KEY.sign(&format!("{lines}\"@signature-params\": {input}"));
    vec![
        ("content-digest", sum),
        ("signature-input", format!("proxy=();created=1, sig1={input}")),
        ("signature", format!("proxy=::, sig1=:{signature}:")),
    ]
}

fn both() -> [Headers; 2] {
    [cavage(), rfc9421(&["@method", "@target-uri", "content-digest"])]
}

fn verify(
    headers: &Headers,
    url: (&str, &str),
    body: &[u8],
    now: Millis,
) -> Result<String, String> {
    let pairs = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let (base, headers) = (&url.0.parse().unwrap(), &pairs.collect());
    let claims = claims(&Request { base, target: url.1, headers, body }, now)?;
    let claim = claims.into_iter().find(|claim| claim.is_by(&KEY.public_pem()));
    claim.map(|claim| claim.key_id).ok_or("wrong key".into())
}

const URL: (&str, &str) = ("tags.example", "/inbox?a=1");

#[test]
fn a_signature_holds_for_its_host_path_body_and_hour_only() {
    for headers in both() {
        let fault = |url, body, now| verify(&headers, url, body, now).unwrap_err();
        assert_eq!(verify(&headers, URL, BODY, wall()).unwrap(), "https://a.example/k#1");
        assert_eq!(fault(("other.example", URL.1), BODY, wall()), "wrong key");
        assert_eq!(fault((URL.0, "/inbox"), BODY, wall()), "wrong key");
        assert!(fault(URL, b"{}", wall()).contains("does not match the body"));
        assert!(fault(URL, BODY, wall() + 2 * HOUR).contains("clock"));
        assert!(fault(URL, BODY, wall() - 2 * HOUR).contains("clock"));
    }
}

#[test]
fn a_signature_has_to_cover_the_method_the_url_and_the_body() {
    let outcome = |covered: &[&str]| verify(&rfc9421(covered), URL, BODY, wall());
    assert!(outcome(&["@method", "@authority", "@path", "@query", "content-digest"]).is_ok());
    for covered in [
        &["@method", "@target-uri"][..],
        &["@target-uri", "content-digest"],
        &["@method", "@path", "content-digest"],
    ] {
        assert!(outcome(covered).unwrap_err().contains("does not cover"));
    }
    for name in ["(request-target) ", " host", " date", " digest"] {
        let mut headers = cavage();
        headers[3].1 = headers[3].1.replace(name, "");
        assert!(verify(&headers, URL, BODY, wall()).unwrap_err().contains("cover"), "{name}");
    }
}

#[test]
fn another_spelling_of_our_host_is_taken_and_another_host_is_not() {
    for (host, holds) in [("TAGS.example:443", true), ("tags.example.", true), ("b.example", false)]
    {
        let mut headers = cavage();
        let text = format!(
            "(request-target): post {}\nhost: {host}\ndate: {}\ndigest: {}",
            URL.1, headers[1].1, headers[2].1
        );
        let (start, _) = headers[3].1.split_once("signature=").unwrap();
        headers[3].1 = format!("{start}signature=\"{}\"", KEY.sign(&text));
        headers[0].1 = host.into();
        assert_eq!(verify(&headers, URL, BODY, wall()).is_ok(), holds, "{host}");
    }
}

#[test]
fn hs2019_means_rsa_and_other_algorithms_are_refused() {
    let with = |algorithm| {
        let mut headers = cavage();
        headers[3].1 = headers[3].1.replace("rsa-sha256", algorithm).replace("\",", "\", ");
        verify(&headers, URL, BODY, wall())
    };
    assert!(with("hs2019").is_ok());
    assert!(with("hmac-sha256").unwrap_err().contains("algorithm"));
}

#[test]
fn a_key_survives_its_file() {
    let read = SecretKey::from_pem(&KEY.to_pem().replace('\n', "\r\n")).unwrap();
    assert_eq!(read.public_pem(), KEY.public_pem());
    assert!(SecretKey::from_pem(&KEY.public_pem()).is_err());
}

proptest! {
    #![proptest_config(crate::read::seeded())]

    #[test]
    fn no_damage_to_a_header_signs_another_body(
        scheme in 0..2usize,
        edits in prop::collection::vec((any::<prop::sample::Index>(), any::<prop::sample::Index>(), 0..9usize, "[ -~]{0,3}|[\",=;:() ]"), 1..4),
    ) {
        static BOTH: LazyLock<[Headers; 2]> = LazyLock::new(both);
        let mut headers = BOTH[scheme].clone();
        for (which, at, length, text) in edits {
            let value = &mut which.get_mut(&mut headers).1;
            let start = at.index(value.len() + 1);
            value.replace_range(start..value.len().min(start + length), &text);
        }
        let _ = verify(&headers, URL, BODY, wall());
        prop_assert!(verify(&headers, URL, b"[]", wall()).is_err());
    }

    #[test]
    fn parameters_are_read_back(pairs in prop::collection::btree_map("[a-zA-Z]{1,9}", "[^\"]*", 0..5)) {
        let header: Vec<_> = pairs.iter().map(|(name, value)| format!("{name}=\"{value}\"")).collect();
        let header = header.join(",");
        let expected = pairs.iter().map(|(name, value)| (name.as_str(), value.as_str())).collect();
        prop_assert_eq!(super::cavage::parameters(&header), Some(expected));
    }
}
