//! Entries, and the messages that carry them (chapter "Roster").
//!
//! Only a node with `roster` sends or answers them, so these cases cite no wider requirement.

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, Malformed, TooLarge};
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::{replies, requests};

/// A host's unsigned entry, as in the chapter "Examples".
fn draft_entry(host: u8) -> Value {
    let node = node(host);
    json!({
        "domain": node["domain"], "url": node["url"], "address": address(host), "version": NOW,
        "relay": [0], "storage": [0, 3, 12],
    })
}

/// The nine lines of an entry, and their signature with the key of `host`.
fn sign(entry: &Value, network: &str, address: &str, host: u8) -> Value {
    let indices = |ring: &str| {
        entry[ring].as_array().into_iter().flatten().map(text).collect::<Vec<_>>().join(",")
    };
    let lines = [
        "tagring-entry-1".to_owned(),
        network.to_owned(),
        text(&entry["domain"]),
        text(&entry["url"]),
        address.to_owned(),
        secret(host).public().to_string(),
        text(&entry["version"]),
        indices("relay"),
        indices("storage"),
    ];
    let text = lines.join("\n");
    json!({ "text": text, "signature": secret(host).sign(text.as_bytes()) })
}

fn entry(host: u8) -> Value {
    let signature = &sign(&draft_entry(host), NETWORK, &address_in_hex(host), host)["signature"];
    draft_entry(host).with("/key", secret(host).public()).with("/signature", signature)
}

pub(super) fn sign_entry() -> Vec<Vector> {
    let of = |entry: &Value| json!({ "entry": entry, "network": NETWORK, "secret_key": secret(1) });
    let (plain, home) = (draft_entry(1), address_in_hex(1));
    let signs = |entry: &Value| sign(entry, NETWORK, &home, 1);
    let (no_relay, no_storage) = (plain.with("/relay", [0; 0]), plain.with("/storage", [0; 0]));
    let full = plain.with("/relay", (0..16).collect::<Vec<_>>()).with("/version", MAX_INTEGER);
    cases! {
        ["ROSTER-1"]
        "example" "The entry of the chapter Examples." of(&plain) => signs(&plain);
        "not-on-the-relay-ring" "Its line is empty." of(&no_relay) => signs(&no_relay);
        "not-on-the-storage-ring" "The last line is empty, so the text ends with a line feed."
            of(&no_storage) => signs(&no_storage);
        "greatest-numbers" "Indices and the version are in plain decimal." of(&full) => signs(&full);
        "other-network" "The network's name is signed."
            of(&plain).with("/network", "other") => sign(&plain, "other", &home, 1);
        "address-in-another-spelling" "An address has one form in the text."
            of(&plain.with("/address", "2001:0DB8:1:0:0:0:0:0001")) => signs(&plain);
        "ipv4-address" "An IPv4 address is signed in its mapped form."
            of(&plain.with("/address", "192.0.2.77"))
            => sign(&plain, NETWORK, "00000000000000000000ffffc000024d", 1);
        "without-storage" "The list is there even when it is empty."
            of(&plain.lacking("/storage")) => Malformed;
    }
}

pub(super) fn requests() -> Vec<Vector> {
    use requests::{lacking, plain, with};
    let own = |pointer: &str, value: Value| with("roster", "/entry", entry(1).with(pointer, value));
    cases! {
        ["ROSTER-4"]
        "roster" "A client has no entry." plain("roster") => true;
        "roster-with-an-entry" "A member sends its own." with("roster", "/entry", entry(1)) => true;
        "roster-entry-null" "An optional field may be null." with("roster", "/entry", ()) => true;
        "roster-without-since" "since has no default." lacking("roster", "/since") => Malformed;
        "roster-negative-since" "An integer has no sign." with("roster", "/since", -1) => Malformed;
        "roster-forged-entry" "An entry that is not taken is no reason to refuse the request."
            own("/version", json!(NOW + 1)) => true;
        "roster-entry-without-positions" "Both lists may be empty."
            with("roster", "/entry", entry(1).with("/relay", [0; 0]).with("/storage", [0; 0])) => true;
        "roster-entry-without-key" "An entry has every field."
            with("roster", "/entry", entry(1).lacking("/key")) => Malformed;
        "roster-entry-of-another-domain" "A node sends only its own entry."
            own("/domain", json!("b.example")) => BadIdentity;
        "roster-entry-of-another-url" "It has the sender's URL too."
            own("/url", node(2)["url"].clone()) => BadIdentity;
        "roster-entry-foreign-address" "The address is outside 2001:db8::/32."
            own("/address", json!("2001:db9::1")) => BadIdentity;
        "roster-indices-falling" "Indices rise." own("/storage", json!([3, 0])) => Malformed;
        "roster-index-repeated" "They rise strictly." own("/relay", json!([1, 1])) => Malformed;
        "roster-last-index" "Index 15 is below kappa." own("/relay", json!([15])) => true;
        "roster-index-at-kappa" "Index 16 is not." own("/relay", json!([0, 16])) => BadIdentity;
        "roster-smaller-kappa" "The bound is the network's kappa."
            with("roster", "/entry", entry(1)).with("/network/kappa", 12) => BadIdentity;
        "roster-index-256" "An index is one byte." own("/relay", json!([256])) => Malformed;
    }
}

pub(super) fn replies() -> Vec<Vector> {
    let page = json!({ "entries": [entry(2)], "next": NOW + 1, "more": false });
    let of =
        |body: Value| replies::answering("roster", &request("roster").with("/since", NOW), &body);
    let (empty, more) = (page.with("/entries", [0; 0]), page.with("/more", true));
    let with =
        |pointer: &str, value: Value| of(page.with("/entries", [entry(2).with(pointer, value)]));
    let many = |count: u16| {
        let other = |i| entry(2).with("/domain", format!("n{i}.example"));
        of(page.with("/entries", (0..count).map(other).collect::<Vec<_>>()))
    };
    cases! {
        ["ROSTER-6"]
        "roster" "A last page." of(page.clone()) => true;
        "roster-nothing-new" "next may stay where it was." of(empty.with("/next", NOW)) => true;
        "roster-with-more" "A page may be short, and have more to come." of(more.clone()) => true;
        "roster-next-before-since" "A cursor does not go back."
            of(page.with("/next", NOW - 1)) => Malformed;
        "roster-more-without-progress" "The same page would be asked for for ever."
            of(more.with("/next", NOW)) => Malformed;
        "roster-empty-with-more" "more needs at least one entry."
            of(empty.with("/more", true)) => Malformed;
        "roster-without-next" "next has no default." of(page.lacking("/next")) => Malformed;
        "roster-without-more" "more has no default." of(page.lacking("/more")) => Malformed;
        "roster-forged-entry" "A bad signature concerns that entry alone."
            with("/version", json!(0)) => true;
        "roster-indices-falling" "One entry of the wrong form spoils the page."
            with("/storage", json!([3, 0])) => Malformed;
        "roster-index-at-kappa" "So does one that could be no peer's."
            with("/storage", json!([16])) => BadIdentity;
        "roster-entry-off-loopback" "An entry cannot make a node dial beyond loopback."
            with("/url", json!("http://192.0.2.1:7002")) => BadIdentity;
        "roster-256-entries" "A full page." many(256) => true;
        "roster-257-entries" "One entry over." many(257) => TooLarge;
    }
}
