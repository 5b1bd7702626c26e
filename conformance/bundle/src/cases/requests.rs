//! Valid and invalid requests.

use serde::Serialize;
use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, Malformed, TooLarge};
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::{alerts, balance, feeds, public, receipts, roster, splitting};

pub(super) fn check_request() -> Vec<Vector> {
    [
        bodies(),
        senders(),
        ring(),
        batches(),
        reading(),
        splitting::requests(),
        balance::requests(),
        public::requests(),
        receipts::requests(),
        alerts::requests(),
        roster::requests(),
        feeds::requests(),
    ]
    .concat()
}

/// `body` is JSON, or a string with the body's exact text.
pub(super) fn check(operation: &str, body: &Value) -> Value {
    json!({ "operation": operation, "body": text(body), "network": network() })
}

pub(super) fn plain(operation: &str) -> Value {
    check(operation, &request(operation))
}

pub(super) fn with(operation: &str, pointer: &str, value: impl Serialize) -> Value {
    check(operation, &request(operation).with(pointer, value))
}

pub(super) fn lacking(operation: &str, pointer: &str) -> Value {
    check(operation, &request(operation).lacking(pointer))
}

fn bodies() -> Vec<Vector> {
    let lookup = request("lookup");
    let raw = |body: String| check("lookup", &json!(body));
    let since = |number: &str| {
        let body = request("history").with("/since", "?").to_string();
        check("history", &json!(body.replace("\"?\"", number)))
    };
    let nested = (1..32).fold(json!(0), |inner, _| json!([inner]));
    let unknown = request("notify").with("/hops", 1.5).with("/from/x", ()).with("/peer/x", [-1]);
    cases! {
        ["MSG-2"]
        "white-space-and-escapes" "Any JSON text of the same value is the same request."
            raw(format!(" {lookup:#}\r\n").replace("storage", "st\\u006frage").replace('/', "\\/"))
            => true;
        "empty-body" "Nothing is not JSON." raw(String::new()) => Malformed;
        "cut-short" "The last brace is missing."
            raw(lookup.to_string().replace("}}", "}")) => Malformed;
        "text-after-the-object" "A body is one JSON value." raw(format!("{lookup}{{}}")) => Malformed;
        "not-a-number" "NaN is not JSON, even in an unknown field."
            raw(lookup.with("/x", "?").to_string().replace("\"?\"", "NaN")) => Malformed;
        "array-body" "A body is an object." check("lookup", &json!([lookup])) => Malformed;
        "null-body" "null is JSON, but no object." check("lookup", &Value::Null) => Malformed;
        "greatest-integer" "2^53 - 1 is an integer." since("9007199254740991") => true;
        "integer-over-the-limit" "2^53 is not." since("9007199254740992") => Malformed;
        "negative-integer" "An integer has no sign." since("-1") => Malformed;
        "integer-with-fraction" "An integer has no fraction, not even .0." since("1.0") => Malformed;
        "integer-with-exponent" "An integer has no exponent." since("1e3") => Malformed;
        "integer-as-text" "A string of digits is no integer." since("\"1\"") => Malformed;
        "integer-as-boolean" "In some languages true is an integer." since("true") => Malformed;
        "required-field-null" "Only an optional field may be null." since("null") => Malformed;

        ["MSG-3"]
        "unknown-fields" "Unknown fields are ignored at every depth."
            check("notify", &unknown) => true;
        "unknown-field-in-record" "Unknown fields of a record are ignored."
            with("deliver", "/records/0/language", "en") => true;
        "field-of-another-operation" "lookup knows no limit, so it does not check one."
            with("lookup", "/limit", "none") => true;
        "history-with-a-level" "history knows no level or shard, so it checks neither."
            check("history", &request("history").with("/level", 7).with("/shard", 200)) => true;
        "nesting-of-32" "32 levels are always read." with("lookup", "/x", nested) => true;
    }
}

fn senders() -> Vec<Vector> {
    let url = |url: &str| with("lookup", "/from/url", url);
    cases! {
        ["MSG-2"]
        "no-sender" "Every body has from." lacking("lookup", "/from") => Malformed;
        "sender-without-url" "A sender has a URL." lacking("lookup", "/from/url") => Malformed;
        "sender-as-array" "Some readers take a list of the fields in order for an object."
            with("lookup", "/from", ["a.example", "http://127.0.0.1:7001"]) => Malformed;
        "sender-in-upper-case" "The wire carries only lower-case domains."
            with("lookup", "/from/domain", "A.example") => Malformed;
        "url-without-port" "The port is optional." url("http://127.0.0.1") => true;
        "url-with-path" "The highest port, and every kind of character in a path."
            url("http://127.0.0.1:65535/Az09/-._~/...") => true;
        "url-of-256-bytes" "The longest base URL." url(&padded("http://127.0.0.1/", 256)) => true;
        "url-of-257-bytes" "One byte over." url(&padded("http://127.0.0.1/", 257)) => Malformed;
        "url-with-final-slash" "There is no final /." url("http://127.0.0.1:7001/") => Malformed;
        "url-with-dot-segment" "No segment is two dots." url("http://127.0.0.1/a/../b") => Malformed;
        "url-with-escape" "A path has no percent escapes." url("http://127.0.0.1/%61") => Malformed;
        "url-with-query" "A base URL has no query." url("http://127.0.0.1/a?b") => Malformed;
        "url-with-user" "Nothing stands before the host." url("http://a@127.0.0.1") => Malformed;
        "url-with-octet-256" "The host is no IPv4 address." url("http://127.0.0.256") => Malformed;
        "url-with-two-gaps" "The host is no IPv6 address." url("http://[::1::1]") => Malformed;
        "url-port-0" "A port is at least 1." url("http://127.0.0.1:0") => Malformed;
        "url-port-65536" "A port is at most 65535." url("http://127.0.0.1:65536") => Malformed;
        "url-port-with-leading-zero" "URLs are compared as strings, so a port has one spelling."
            url("http://127.0.0.1:07001") => Malformed;

        ["NET-1"]
        "sender-on-ipv6-loopback" "[::1] is loopback." url("http://[::1]:7001") => true;
        "sender-at-end-of-loopback" "All of 127.0.0.0/8 is loopback."
            url("http://127.255.255.254:7001") => true;
        "sender-past-loopback" "The first address past 127.0.0.0/8."
            url("http://128.0.0.0:7001") => BadIdentity;
        "sender-on-other-ipv6" "Of IPv6, only [::1] is dialled."
            url("http://[2001:db8:1::1]:7001") => BadIdentity;
        "sender-on-localhost" "A name is no loopback address."
            url("http://localhost:7001") => BadIdentity;
        "sender-on-look-alike-name" "This host only starts like a loopback address."
            url("http://127.0.0.1.example:7001") => BadIdentity;
        "sender-on-https" "A local network uses plain HTTP."
            url("https://127.0.0.1:7001") => BadIdentity;
    }
}

fn ring() -> Vec<Vector> {
    let notify = |peer: Value| with("notify", "/peer", peer);
    let subnet = peer_in(1, 0, "2001:db8:1:2::1", "20010db800010002");
    cases! {
        ["MSG-2"]
        "lookup" "A valid lookup." plain("lookup") => true;
        "lookup-without-key" "A lookup has a key." lacking("lookup", "/key") => Malformed;
        "lookup-short-key" "A key has its leading zeros." with("lookup", "/key", "1f") => Malformed;
        "lookup-unknown-ring" "A ring's name is in lower case."
            with("lookup", "/ring", "Storage") => Malformed;
        "lookup-ring-as-object" "Some readers take an object with one field for that field's name."
            with("lookup", "/ring", json!({ "relay": null })) => Malformed;
        "lookup-ring-as-number" "A ring is a string." with("lookup", "/ring", 0) => Malformed;
        "neighbours" "A valid neighbours." plain("neighbours") => true;
        "neighbours-without-to" "It names a position." lacking("neighbours", "/to") => Malformed;
        "notify-without-peer" "It names the sender's position."
            lacking("notify", "/peer") => Malformed;
        "notify-index-256" "An index is one byte." with("notify", "/peer/index", 256) => Malformed;
        "notify-without-index" "A peer's index has no default."
            lacking("notify", "/peer/index") => Malformed;

        ["ID-2"]
        "notify" "A valid notify." plain("notify") => true;
        "notify-last-index" "Index 15 is below kappa." notify(peer(1, 15)) => true;
        "notify-index-at-kappa" "The ID fits the index, but the index is not below kappa."
            notify(peer(1, 16)) => BadIdentity;
        "notify-smaller-kappa" "The bound is the network's kappa."
            notify(peer(1, 2)).with("/network/kappa", 2) => BadIdentity;
        "notify-index-255" "The highest index that is well-formed."
            notify(peer(1, 255)) => BadIdentity;
        "notify-kappa-1" "The least kappa." plain("notify").with("/network/kappa", 1) => true;
        "notify-chosen-id" "A node cannot choose its ID."
            with("notify", "/peer/id", at(0x80)) => BadIdentity;
        "notify-id-of-another-domain" "The slot is right, but the rest of the ID is checked too."
            with("notify", "/peer/id", derive_id("20010db800010000", "b.example", 0))
            => BadIdentity;
        "notify-prefix-64" "The ID follows the network's prefix_bits."
            notify(subnet.clone()).with("/network/prefix_bits", 64) => true;
        "notify-id-of-prefix-64" "The same peer does not hold with prefix_bits 48."
            notify(subnet) => BadIdentity;
        "notify-address-in-full" "An address may be in any standard form."
            with("notify", "/peer/address", "2001:0DB8:0001:0:0:0:0:0001") => true;

        ["ID-3"]
        "notify-of-another-domain" "The peer is genuine, but not of the sender's domain."
            with("notify", "/from/domain", "b.example") => BadIdentity;
        "notify-of-another-url" "The peer is genuine, but not at the sender's URL."
            with("notify", "/peer/url", &node(2)["url"]) => BadIdentity;

        ["NET-1"]
        "notify-last-local-address" "The last net of 2001:db8::/32."
            notify(peer_in(1, 0, "2001:db8:ffff::1", "20010db8ffff0000")) => true;
        "notify-past-local-addresses" "The ID is right, but the net is past 2001:db8::/32."
            notify(peer_in(1, 0, "2001:db9::1", "20010db900000000")) => BadIdentity;
        "notify-ipv4-address" "The ID is right, but a local network has no IPv4 addresses."
            notify(peer_in(1, 0, "192.0.2.77", "00000000c0000200")) => BadIdentity;
    }
}

fn batches() -> Vec<Vector> {
    let [post, retraction, subscription, unsubscription] =
        ["post", "retraction", "subscription", "unsubscription"].map(record);
    let relay = |records: Vec<Value>| {
        check("store", &request("store").with("/ring", "relay").with("/records", records))
    };
    let subscriptions = |count: u64| {
        relay((0..count).map(|i| signed(&subscription.with("/tag", i.to_string()))).collect())
    };
    let entries = |count: u64| {
        let entry = |i| json!({ "key": n(0), "id": n(i), "version": 0 });
        with("offer", "/entries", (0..count).map(entry).collect::<Vec<_>>())
    };
    let without = |operation, count| {
        with(operation, "/without", (1..=count).map(address).collect::<Vec<_>>())
    };
    cases! {
        ["MSG-2"]
        "publish" "A valid publish." plain("publish") => true;
        "publish-subscription" "publish takes only posts and retractions."
            with("publish", "/records", [&subscription]) => Malformed;
        "publish-without-level" "The level has no default." lacking("publish", "/level") => Malformed;
        "publish-level-6" "Level 6 is well-formed." with("publish", "/level", 6) => true;
        "publish-level-7" "Level 7 is not." with("publish", "/level", 7) => Malformed;
        "deliver" "A valid deliver, of both kinds."
            with("deliver", "/records", [&post, &retraction]) => true;
        "deliver-unsubscription" "One record of the wrong kind spoils the whole message."
            with("deliver", "/records", [&post, &unsubscription]) => Malformed;
        "deliver-ill-formed-record" "One record of the wrong form spoils the whole message."
            with("deliver", "/records", [&post, &retraction.lacking("/version")]) => Malformed;
        "deliver-kind-as-number" "A record's kind is a string."
            with("deliver", "/records/0/kind", 0) => Malformed;
        "deliver-forged-record" "A bad signature concerns that record alone, not the message."
            with("deliver", "/records/0/tag", "tea") => true;
        "deliver-record-not-in-a-list" "records is a list."
            with("deliver", "/records", &post) => Malformed;
        "store" "A valid store on the storage ring." plain("store") => true;
        "store-on-relay-ring" "A valid store on the relay ring, of both kinds."
            relay(vec![subscription.clone(), signed(&unsubscription.with("/tag", "tea"))]) => true;
        "store-post-on-relay-ring" "A post is not of the relay ring."
            with("store", "/ring", "relay") => Malformed;
        "store-subscription-on-storage-ring" "A subscription is not of the storage ring."
            with("store", "/records", [&subscription]) => Malformed;
        "store-level-7" "The highest level is 6." with("store", "/level", 7) => Malformed;
        "store-without-null" "An optional list may be null." with("store", "/without", ()) => true;
        "store-without-a-name" "without holds addresses."
            with("store", "/without", ["b.example"]) => Malformed;
        "offer" "A valid offer." plain("offer") => true;
        "offer-entry-without-version" "An entry names one version."
            lacking("offer", "/entries/0/version") => Malformed;
        "offer-version-over-the-limit" "The limit on integers holds inside lists too."
            with("offer", "/entries/0/version", MAX_INTEGER + 1) => Malformed;

        ["NET-1"]
        "offer-without-a-foreign-address" "An address in without is in 2001:db8::/32."
            with("offer", "/without", ["2001:db9::1"]) => BadIdentity;
        "deliver-origin-off-loopback" "A record's origin concerns that record alone."
            with("deliver", "/records", [post_with("/origin/url", "http://192.0.2.1")]) => true;

        ["MSG-4"]
        "store-256-records" "A full batch." subscriptions(256) => true;
        "store-257-records" "One record over." subscriptions(257) => TooLarge;
        "store-without-3" "Three hosts may be passed over." without("store", 3) => true;
        "store-without-4" "Four may not." without("store", 4) => TooLarge;
        "offer-without-4" "An offer has the same limit." without("offer", 4) => TooLarge;
        "offer-256-entries" "A full batch." entries(256) => true;
        "offer-257-entries" "One entry over." entries(257) => TooLarge;
    }
}

fn reading() -> Vec<Vector> {
    let between = |first, last| with("compare", "/ranges", [range(first, last)]);
    let ranges = |count: u8| {
        let part = |i| range((at(i), n(0)), (at(i), n(1)));
        with("compare", "/ranges", (0..count).map(part).collect::<Vec<_>>())
    };
    let tag = |tag: &str| with("history", "/tag", tag);
    let fetch = |count: u64| with("fetch", "/ids", (0..count).map(n).collect::<Vec<_>>());
    let escaped = request("history").with("/tag", "?").to_string();
    let escaped = json!(escaped.replace('?', &"\\ud840\\udc00".repeat(128)));
    cases! {
        ["MSG-2"]
        "compare" "A valid compare, of every place." plain("compare") => true;
        "compare-one-place" "A range may have equal ends."
            between((n(1), n(1)), (n(1), n(1))) => true;
        "compare-key-decides" "The first ID may be above the last if the first key is below."
            between((n(1), n(9)), (n(2), n(0))) => true;
        "compare-wrapping-keys" "A range never wraps."
            between((at(0xf0), n(0)), (at(0x10), n(9))) => Malformed;
        "compare-wrapping-ids" "Within one key, the IDs decide."
            between((n(1), n(2)), (n(1), n(1))) => Malformed;
        "compare-without-since" "since has no default." lacking("compare", "/since") => Malformed;
        "history" "A valid history." plain("history") => true;
        "history-before" "A later page starts below a mark."
            with("history", "/before", json!({ "version": NOW, "id": n(1) })) => true;
        "history-before-null" "An optional field may be null." with("history", "/before", ()) => true;
        "history-before-without-id" "A mark has a version and an ID."
            with("history", "/before", json!({ "version": NOW })) => Malformed;
        "history-limit-0" "limit is at least 1." with("history", "/limit", 0) => Malformed;
        "history-limit-1" "The smallest limit." with("history", "/limit", 1) => true;
        "history-limit-256" "The greatest limit." with("history", "/limit", 256) => true;
        "history-limit-257" "A number out of range is malformed; only lists are too large."
            with("history", "/limit", 257) => Malformed;
        "changes" "A valid changes." plain("changes") => true;
        "changes-cursor-null" "An optional field may be null." with("changes", "/cursor", ()) => true;
        "changes-cursor-as-number" "A cursor is text." with("changes", "/cursor", 17) => Malformed;
        "changes-limit-0" "limit is at least 1." with("changes", "/limit", 0) => Malformed;
        "fetch" "A valid fetch." plain("fetch") => true;
        "fetch-upper-case-id" "An ID is in lower case."
            with("fetch", "/ids", ["A".repeat(64)]) => Malformed;

        ["MSG-2 TAG-3"]
        "tag-not-in-normal-form" "Any text is a tag, also the neighbours of the control characters."
            tag("#Café ~\u{a0}\u{200b}") => true;
        "tag-of-128-escaped-astral" "A pair of surrogate escapes is one code point."
            check("history", &escaped) => true;
        "tag-of-129" "A tag is at most 128 code points." tag(&"a".repeat(129)) => Malformed;
        "tag-empty" "A tag is at least one code point." tag("") => Malformed;
        "tag-with-u001f" "The last of the first control characters." tag("a\u{1f}") => Malformed;
        "tag-with-u007f" "The first of the later control characters." tag("a\u{7f}") => Malformed;
        "tag-with-u009f" "The last control character." tag("a\u{9f}") => Malformed;

        ["MSG-4"]
        "compare-16-ranges" "The most ranges." ranges(16) => true;
        "compare-17-ranges" "One range over." ranges(17) => TooLarge;
        "changes-cursor-of-256-bytes" "The longest cursor."
            with("changes", "/cursor", padded("", 256)) => true;
        "changes-cursor-of-257-bytes" "The limit counts bytes; this cursor has 256 characters."
            with("changes", "/cursor", padded("é", 257)) => TooLarge;
        "fetch-256-ids" "A full batch." fetch(256) => true;
        "fetch-257-ids" "One ID over." fetch(257) => TooLarge;
    }
}
