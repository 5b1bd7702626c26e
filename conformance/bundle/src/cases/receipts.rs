//! Nonces and receipts (chapters "Placement" and "Publishing").
//!
//! A node may neither ask for receipts nor give them, so these cases cite no wider requirement.

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, Malformed, TooLarge};
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::{replies, requests};

/// The unsigned receipt of the chapter "Examples".
fn draft_receipt() -> Value {
    let entry = json!({ "id": place(&record("post"))["id"], "version": NOW });
    json!({
        "holder": node(2), "address": address(2), "ring": "storage", "level": 0,
        "nonce": hash("nonce"), "entries": [entry],
    })
}

/// The text and signature of STORE-7, with the key of `b.example`.
fn sign(receipt: &Value, network: &str, address: &str) -> Value {
    let field = |pointer| receipt.pointer(pointer).map(text).unwrap_or_default();
    let mut lines = vec![
        "tagring-receipt-1".to_owned(),
        network.to_owned(),
        field("/holder/domain"),
        field("/holder/url"),
        address.to_owned(),
        secret(2).public().to_string(),
        field("/ring"),
        field("/level"),
        field("/nonce"),
    ];
    let entries = receipt["entries"].as_array().into_iter().flatten();
    lines.extend(entries.map(|entry| format!("{} {}", text(&entry["id"]), entry["version"])));
    let text = lines.join("\n");
    json!({ "text": text, "signature": secret(2).sign(text.as_bytes()) })
}

fn signed_receipt(receipt: &Value) -> Value {
    let signature = &sign(receipt, NETWORK, &address_in_hex(2))["signature"];
    receipt.with("/key", secret(2).public()).with("/signature", signature)
}

fn marks(count: u64) -> Vec<Value> {
    (0..count).map(|i| json!({ "id": n(i), "version": 0 })).collect()
}

pub(super) fn sign_receipt() -> Vec<Vector> {
    let of = |receipt: &Value| json!({ "receipt": receipt, "network": NETWORK, "secret_key": secret(2) });
    let (plain, home) = (draft_receipt(), address_in_hex(2));
    let entries = json!([{ "id": n(9), "version": MAX_INTEGER }, { "id": n(1), "version": 0 }]);
    let (several, none) = (plain.with("/entries", entries), plain.with("/entries", marks(0)));
    let split = plain.with("/level", 6).with("/ring", "relay");
    let mapped = sign(&plain, NETWORK, "00000000000000000000ffffc000024d");
    cases! {
        ["STORE-7"]
        "example" "The receipt of the chapter Examples." of(&plain) => sign(&plain, NETWORK, &home);
        "entries-in-their-order" "Entries are not sorted, and a version is in plain decimal."
            of(&several) => sign(&several, NETWORK, &home);
        "no-entries" "The text then ends with the nonce." of(&none) => sign(&none, NETWORK, &home);
        "ring-and-level" "Both are signed." of(&split) => sign(&split, NETWORK, &home);
        "other-network" "The network's name is signed."
            of(&plain).with("/network", "other") => sign(&plain, "other", &home);
        "address-in-another-spelling" "An address has one form in the text."
            of(&plain.with("/address", "2001:0DB8:2:0:0:0:0:0001")) => sign(&plain, NETWORK, &home);
        "ipv4-address" "An IPv4 address is signed in its mapped form."
            of(&plain.with("/address", "192.0.2.77")) => mapped.clone();
        "mapped-address" "So both spellings give one signature."
            of(&plain.with("/address", "::ffff:192.0.2.77")) => mapped;
        "short-nonce" "A nonce has 64 digits." of(&plain.with("/nonce", "1f")) => Malformed;
    }
}

pub(super) fn requests() -> Vec<Vector> {
    use requests::{check, with};
    let two = request("store").with("/records", [record("post"), post_with("/tag", "tea")]);
    let nonces = |nonces: Value| check("store", &two.with("/nonces", nonces));
    let nonce = hash("nonce");
    cases! {
        ["RELAY-6"]
        "publish-with-a-nonce" "It asks for receipts." with("publish", "/nonce", nonce) => true;
        "publish-nonce-null" "An optional field may be null." with("publish", "/nonce", ()) => true;
        "publish-short-nonce" "A nonce has 64 digits, unlike that of a signature."
            with("publish", "/nonce", "0123456789abcdef") => Malformed;

        ["STORE-7"]
        "store-with-nonces" "Records may share a nonce." nonces(json!([nonce, nonce])) => true;
        "store-with-a-null-nonce" "The first record needs no receipt."
            nonces(json!([null, nonce])) => true;
        "store-nonces-empty" "An empty list asks for nothing." nonces(json!([])) => true;
        "store-nonces-null" "An optional list may be null." nonces(Value::Null) => true;
        "store-one-nonce-for-two" "One nonce does not cover a batch."
            nonces(json!([nonce])) => Malformed;
        "store-extra-nonce" "Three nonces for two records."
            nonces(json!([nonce, nonce, null])) => Malformed;
        "store-short-nonce" "A nonce has 64 digits." nonces(json!([nonce, "1f"])) => Malformed;
    }
}

pub(super) fn replies() -> Vec<Vector> {
    let good = signed_receipt(&draft_receipt());
    let reply = |receipts: Value| json!({ "results": ["ok"], "receipts": receipts });
    let store = |receipts: Value| {
        let asked = request("store").with("/nonces", [hash("nonce")]);
        replies::answering("store", &asked, &reply(receipts))
    };
    let publish = |receipts: Value| {
        let asked = request("publish").with("/nonce", hash("nonce"));
        replies::answering("publish", &asked, &reply(receipts))
    };
    let with = |pointer: &str, value: Value| publish(json!([good.with(pointer, value)]));
    let sized = |sizes: &[u64]| {
        publish(sizes.iter().map(|&size| good.with("/entries", marks(size))).collect())
    };
    cases! {
        ["RELAY-6"]
        "store-with-a-receipt" "A holder's reply to a relay." store(json!([good])) => true;
        "store-receipts-null" "receipts is optional." store(Value::Null) => true;
        "store-receipt-without-signature" "A receipt has every field."
            store(json!([good.lacking("/signature")])) => Malformed;
        "store-receipt-off-loopback" "A relay passes on no receipt that spoils its own reply."
            store(json!([good.with("/holder/url", "http://192.0.2.1:7002")])) => BadIdentity;

        ["PUB-12"]
        "publish-with-a-receipt" "The reply of the chapter Examples." publish(json!([good])) => true;
        "publish-forged-receipt" "It is not good, but the reply stays valid."
            with("/entries", json!(marks(1))) => true;
        "publish-receipt-for-another-nonce" "Nor does a replay spoil the reply."
            publish(json!([signed_receipt(&draft_receipt().with("/nonce", n(1)))])) => true;
        "publish-receipt-as-array" "A receipt is an object."
            publish(json!([good.as_object().into_iter().flatten().map(|(_, v)| v).collect::<Vec<_>>()]))
            => Malformed;
        "publish-receipt-level-7" "The highest level is 6." with("/level", json!(7)) => Malformed;
        "publish-receipt-entry-without-version" "An entry names one version."
            with("/entries", json!([{ "id": n(1) }])) => Malformed;
        "publish-receipt-off-loopback" "A receipt cannot make a node dial beyond loopback."
            with("/holder/url", json!("http://192.0.2.1:7002")) => BadIdentity;
        "publish-receipt-foreign-address" "The address is outside 2001:db8::/32."
            with("/address", json!("2001:db9::1")) => BadIdentity;
        "publish-256-receipts" "The most receipts." sized(&[0; 256]) => true;
        "publish-257-receipts" "One receipt over." sized(&[0; 257]) => TooLarge;
        "publish-1024-receipted" "Four holders name a full batch." sized(&[256; 4]) => true;
        "publish-1025-receipted" "One entry over." sized(&[256, 256, 256, 256, 1]) => TooLarge;
    }
}
