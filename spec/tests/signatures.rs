//! The signature code against the RFCs' own examples.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use tagring_spec::signature::{ReplayGuard, SignatureParameters, content_digest, signature_base};
use tagring_spec::{Code, SecretKey};

/// RFC 9421, appendix B.2.6, with the key of B.1.4.
#[test]
fn reproduces_the_ed25519_example_of_rfc_9421() {
    let seed =
        BASE64_URL_SAFE_NO_PAD.decode("n4Ni-HpISpVObnQMW0wOhCKROaIKqKtW_2ZYb2p9KcU").unwrap();
    let secret = SecretKey::from_seed(seed.try_into().unwrap());
    let base = signature_base(
        &[
            ("date", "Tue, 20 Apr 2021 02:07:55 GMT"),
            ("@method", "POST"),
            ("@path", "/foo"),
            ("@authority", "example.com"),
            ("content-type", "application/json"),
            ("content-length", "18"),
        ],
        r#"("date" "@method" "@path" "@authority" "content-type" "content-length");created=1618884473;keyid="test-key-ed25519""#,
    );
    let signature = secret.sign(base.as_bytes());
    assert_eq!(
        BASE64_STANDARD.encode(signature.0),
        "wqcAqbmYJ2ji2glfAMaRy4gruYYnx2nEFN2HN6jrnDnQCK1u02Gb04v9EDgwUPiu4A0w6vuQv5lIp5WPpBKRCw=="
    );
    assert!(secret.public().verifies(base.as_bytes(), &signature));
    assert!(!secret.public().verifies(base.replace("/foo", "/bar").as_bytes(), &signature));
}

#[test]
fn reproduces_the_content_digest_of_rfc_9421() {
    let digest = content_digest(br#"{"hello": "world"}"#);
    assert_eq!(digest, "sha-256=:X48E9qOokqqrvdts8nOJRJN3OWDUoyWxBf7kbu9DBPE=:");
}

#[test]
fn the_replay_guard_is_bounded_and_forgets_only_stale_nonces() {
    let key = SecretKey::from_seed([1; 32]).public();
    let mut guard = ReplayGuard::new(2);
    let mut admit = |created, nonce: &str, now| {
        guard
            .accept(&SignatureParameters { created, nonce: nonce.to_owned(), key }, now)
            .map_err(|p| p.code)
    };
    assert_eq!(admit(1_000, "a", 1_000_000), Ok(()));
    assert_eq!(admit(1_000, "a", 1_300_999), Err(Code::Replayed));
    assert_eq!(admit(1_300, "b", 1_300_999), Ok(()));
    assert_eq!(admit(1_300, "c", 1_300_999), Err(Code::Busy));
    assert_eq!(admit(1_300, "c", 1_301_000), Ok(()));
}
