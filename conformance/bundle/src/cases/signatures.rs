//! Signed requests (chapter "Requests").

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tagring_spec::Code::{BadSignature, Stale, WrongNetwork};
use tagring_spec::vector::Vector;

use super::fixtures::{Edit, NETWORK, NOW, hash, node, peer, secret, text};

pub(super) fn sign_request() -> Vec<Vector> {
    let example = example();
    let spaced = example.with("/body", "{ \"tag\": \"caf\\u00e9 \u{20000}\" }\r\n");
    let empty = example.with("/body", "");
    let path = example.with("/target", "http://[::1]:80/Nodes/b/v1/lookup");
    let other = example.with("/network", "test-2.example").with("/secret_key", secret(2));
    let nonce = example.with("/nonce", "Az09-_xY".repeat(8));
    let late = example.with("/created", 1_u64 << 32);
    cases! {
        ["SIG-1"]
        "example" "The signed request of the chapter Examples."
            example.clone() => sign(&example).with("/headers/signature", concat!(
                "tagring=:xVR5gKDYhdACqNmE89lqGc10G2+cgHPHbFzcd9ri3hLTVtrFB/Yb76oRyblEX1DY",
                "5ao9V41RH53+isM0tkUdCA==:",
            ));
        "body-as-it-is" "The digest is of the body's UTF-8 bytes, not of JSON written anew."
            spaced.clone() => sign(&spaced);
        "empty-body" "An empty body has a digest too." empty.clone() => sign(&empty);
        "target-as-it-is" "The target keeps its brackets, default port, path and capitals."
            path.clone() => sign(&path);
        "other-network-and-key" "The network's name and the public key are signed."
            other.clone() => sign(&other);
        "longest-nonce" "A nonce of 64 characters, of every kind." nonce.clone() => sign(&nonce);
        "created-past-32-bits" "The time does not fit 32 bits." late.clone() => sign(&late);
    }
}

pub(super) fn verify_request() -> Vec<Vector> {
    let example = example();
    let received = |signed: Value| {
        json!({
            "target": example["target"], "body": example["body"], "headers": signed["headers"],
            "network": NETWORK, "now": NOW,
        })
    };
    let good = received(sign(&example));
    let signed_with = |pointer: &str, value: &str| received(sign(&example.with(pointer, value)));
    // The signature is right for the changed base, so the form is the only fault.
    let reworded = |old: &str, new: &str| received(sign_as(&example, |s| s.replace(old, new)));
    let tampered = |name: &str, old: &str, new: &str| {
        good.with(&format!("/headers/{name}"), text(&good["headers"][name]).replace(old, new))
    };
    let when = |now: u64| good.with("/now", now);
    let key = secret(1).public().to_string();
    let other_key = secret(2).public().to_string();
    let other_digest = &sign(&example.with("/body", "{}"))["headers"]["content-digest"];
    let spaced = "{ \"tag\": \"é\" }\n";
    let (created, nonce) = (";created=1800000000", ";nonce=\"0123456789abcdef\"");
    let vectors = cases! {
        ["SIG-2"]
        "example" "The signed request of the chapter Examples." good.clone() => key.clone();
        "other-key" "The result is the key that signed."
            received(sign(&example.with("/secret_key", secret(2)))) => other_key.clone();
        "body-as-it-is" "The digest is of the bytes that came."
            signed_with("/body", spaced).with("/body", spaced) => key.clone();
        "changed-body" "One more space changes the digest."
            good.with("/body", text(&example["body"]) + " ") => BadSignature;
        "changed-body-and-digest" "The digest fits the body, but is not the one that was signed."
            good.with("/body", "{}").with("/headers/content-digest", other_digest) => BadSignature;
        "other-receiver" "A request for one node is no good at another."
            good.with("/target", "http://127.0.0.1:7003/v1/neighbours") => BadSignature;
        "other-operation" "A request for one operation is no good for another."
            good.with("/target", "http://127.0.0.1:7002/v1/notify") => BadSignature;
        "other-method" "The method is signed." reworded("POST", "GET") => BadSignature;
        "changed-created" "The time is signed."
            tampered("signature-input", "=1800000000", "=1800000001") => BadSignature;
        "changed-nonce" "The nonce is signed."
            tampered("signature-input", "abcdef\"", "abcdeg\"") => BadSignature;
        "changed-key" "The signature is checked under keyid."
            tampered("signature-input", &key, &other_key) => BadSignature;
        "changed-network" "A request for another network cannot be relabelled."
            signed_with("/network", "other").with("/headers/tagring-network", NETWORK)
            => BadSignature;
        "changed-signature" "One character of the signature differs."
            tampered("signature", ":xVR5", ":yVR5") => BadSignature;
        "no-digest" "The digest's header is needed, though it could be worked out."
            good.lacking("/headers/content-digest") => BadSignature;
        "no-network" "A missing header is a bad signature, not another network."
            good.lacking("/headers/tagring-network") => BadSignature;
        "no-signature-input" "The parameters are needed."
            good.lacking("/headers/signature-input") => BadSignature;
        "no-signature" "The signature is needed." good.lacking("/headers/signature") => BadSignature;
        "signature-without-padding" "Base64 has its padding."
            tampered("signature", "==:", ":") => BadSignature;
        "signature-in-url-alphabet" "Base64 has the standard alphabet."
            tampered("signature", "+", "-") => BadSignature;
        "short-signature" "A signature has 64 bytes."
            tampered("signature", "CA==", "") => BadSignature;
        "other-label" "The label is tagring." reworded("tagring=", "sig1=") => BadSignature;
        "other-digest-name" "The digest is named sha-256."
            reworded("sha-256=", "SHA-256=") => BadSignature;
        "parameters-reordered" "RFC 9421 would allow another order; this profile does not."
            reworded(&format!("{created}{nonce}"), &format!("{nonce}{created}")) => BadSignature;
        "extra-parameter" "The parameters have exactly the stated text."
            reworded(&format!("{key}\""), &format!("{key}\";alg=\"ed25519\"")) => BadSignature;
        "component-not-listed" "The list of components is fixed."
            reworded(" \"tagring-network\")", ")") => BadSignature;
        "created-with-leading-zero" "created has no leading zero."
            reworded("created=", "created=0") => BadSignature;
        "upper-case-keyid" "A key is in lower case."
            reworded(&key, &key.to_uppercase()) => BadSignature;
        "nonce-of-15" "A nonce has at least 16 characters."
            signed_with("/nonce", &"a".repeat(15)) => BadSignature;
        "nonce-of-64" "The longest nonce, with every kind of character."
            signed_with("/nonce", &"Az09-_xY".repeat(8)) => key.clone();
        "nonce-of-65" "A nonce has at most 64 characters."
            signed_with("/nonce", &"a".repeat(65)) => BadSignature;
        "nonce-with-plus" "A nonce is not standard base64."
            signed_with("/nonce", "0123456789abcde+") => BadSignature;

        ["SIG-3"]
        "other-network" "The signature is good, but for another network."
            signed_with("/network", "other") => WrongNetwork;

        ["SIG-4"]
        "300-old" "The clock counts in whole seconds, so 300.999 seconds are 300."
            when(NOW + 300_999) => key.clone();
        "301-old" "301 seconds are too old." when(NOW + 301_000) => Stale;
        "300-ahead" "A request may be 300 seconds ahead." when(NOW - 300_000) => key.clone();
        "301-ahead" "In whole seconds, this clock is 301 behind." when(NOW - 300_001) => Stale;
        "created-in-milliseconds" "created is in seconds."
            signed_with("/created", &NOW.to_string()) => Stale;
    };
    [vectors, super::ed25519::requests(&good)].concat()
}

/// The input of `sign_request` for the chapter "Examples".
fn example() -> Value {
    let body = json!({ "from": node(1), "ring": "relay", "to": peer(2, 0)["id"] });
    json!({
        "target": "http://127.0.0.1:7002/v1/neighbours", "body": body.to_string(),
        "network": NETWORK, "created": NOW / 1000, "nonce": "0123456789abcdef",
        "secret_key": secret(1),
    })
}

/// The signature base and headers of SIG-1.
pub(super) fn sign(input: &Value) -> Value {
    sign_as(input, |text| text)
}

/// As [`sign`], for a sender that words the base and the headers in its own way.
fn sign_as(input: &Value, reword: impl Fn(String) -> String) -> Value {
    let [target, body, network, created, nonce, secret] =
        ["target", "body", "network", "created", "nonce", "secret_key"].map(|f| text(&input[f]));
    let secret: tagring_spec::SecretKey = secret.parse().expect("a private key");
    let digest = format!("sha-256=:{}:", BASE64_STANDARD.encode(hash(&body).to_bytes()));
    let parameters = format!(
        "(\"@method\" \"@target-uri\" \"content-digest\" \"tagring-network\")\
         ;created={created};nonce=\"{nonce}\";keyid=\"{}\"",
        secret.public()
    );
    let base = reword(format!(
        "\"@method\": POST\n\
         \"@target-uri\": {target}\n\
         \"content-digest\": {digest}\n\
         \"tagring-network\": {network}\n\
         \"@signature-params\": {parameters}"
    ));
    let signature = BASE64_STANDARD.encode(secret.sign(base.as_bytes()).0);
    json!({
        "base": base,
        "headers": {
            "content-digest": reword(digest),
            "tagring-network": network,
            "signature-input": reword(format!("tagring={parameters}")),
            "signature": reword(format!("tagring=:{signature}:")),
        },
    })
}
