//! Sizes, and the messages about load and room (chapter "Balance").
//!
//! Only a node with `balance` sends or answers `load`, so those cases cite no wider requirement.

use serde_json::{Value, json};
use tagring_spec::Code::{Malformed, TooLarge};
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::{replies, requests};

pub(super) fn record_size() -> Vec<Vector> {
    let of = |record: Value| json!({ "record": record });
    let largest = draft("post")
        .with("/tag", "\u{20000}".repeat(128))
        .with("/origin/domain", long_domain(253))
        .with("/uri", padded(&format!("https://{}/", long_domain(253)), 2048));
    cases! {
        ["BAL-1 FAIR-1"]
        "post" "1536, and twice the 4, 9 and 25 bytes of its tag, domain and URI."
            of(record("post")) => 1612;
        "retraction" "The hash does not count, so a retraction is smaller than its post."
            of(record("retraction")) => 1562;
        "subscription" "It has no URI." of(record("subscription")) => 1562;
        "unsubscription" "It is as large as its subscription." of(record("unsubscription")) => 1562;
        "tag-in-bytes" "This tag has 4 code points, 5 units of UTF-16 and 8 bytes."
            of(post_with("/tag", "caé\u{20000}")) => 1620;
        "uri-in-bytes" "This URI has 19 characters and 20 bytes."
            of(post_with("/uri", "https://a.example/é")) => 1602;
        "url-does-not-count" "Of the origin, only the domain counts."
            of(post_with("/origin/url", padded("http://127.0.0.1/", 256))) => 1612;
        "unknown-fields-do-not-count" "A size is not the length of the JSON."
            of(record("post").with("/language", "en")) => 1612;
        "largest" "The longest tag, domain and URI." of(signed(&largest)) => 7162;
    }
}

pub(super) fn requests() -> Vec<Vector> {
    use requests::{lacking, plain, with};
    let ids = |count: u64| with("load", "/ids", (0..count).map(n).collect::<Vec<_>>());
    cases! {
        ["BAL-1"]
        "load" "A valid load." plain("load") => true;
        "load-of-no-ids" "A node may ask for the load alone." ids(0) => true;
        "load-without-ids" "The list is there even when it is empty."
            lacking("load", "/ids") => Malformed;
        "load-without-ring" "Each ring has its own load." lacking("load", "/ring") => Malformed;
        "load-16-ids" "One for each candidate ID." ids(16) => true;
        "load-17-ids" "One ID over." ids(17) => TooLarge;
    }
}

pub(super) fn replies() -> Vec<Vector> {
    use replies::check;
    let load = json!({ "capacity": 500_000, "load": 400_000, "arcs": [0, 1612], "settled": true });
    let of = |body: Value| check("load", &body);
    let refusal = |code: &str| json!({ "results": [code], "retry_ms": 60_000 });
    let page =
        |full: Value| check("history", &json!({ "records": [], "more": false, "full": full }));
    cases! {
        ["BAL-1"]
        "load" "One arc for each of two IDs." of(load.clone()) => true;
        "load-above-capacity" "Load may exceed capacity." of(load.with("/capacity", 1)) => true;
        "load-capacity-0" "Utilisation divides by the capacity."
            of(load.with("/capacity", 0)) => Malformed;
        "load-with-fraction" "A load is an integer." of(load.with("/load", 0.5)) => Malformed;
        "load-one-arc-for-two" "Each ID has an arc." of(load.with("/arcs", [0])) => Malformed;
        "load-extra-arc" "Three arcs for two IDs." of(load.with("/arcs", [0, 0, 0])) => Malformed;
        "load-arc-over-the-limit" "The limit on integers holds inside lists too."
            of(load.with("/arcs", [0, MAX_INTEGER + 1])) => Malformed;
        "load-without-settled" "settled has no default." of(load.lacking("/settled")) => Malformed;

        ["MSG-6 FAIR-5"]
        "store-full" "A holder without room says when to try again."
            check("store", &refusal("full")) => true;
        "publish-busy" "So does a relay during a spike." check("publish", &refusal("busy")) => true;
        "store-retry-null" "retry_ms is optional."
            check("store", &refusal("ok").with("/retry_ms", ())) => true;
        "store-negative-retry" "An integer has no sign."
            check("store", &refusal("full").with("/retry_ms", -1)) => Malformed;

        ["FAIR-6 HIST-7"]
        "history-full" "A holder may have refused every record of the tag." page(json!(true)) => true;
        "history-not-full" "It may say so when it has not." page(json!(false)) => true;
        "history-full-null" "full is optional." page(Value::Null) => true;
        "history-full-as-number" "In some languages 1 is true." page(json!(1)) => Malformed;
        "history-full-as-text" "In some languages any text is true." page(json!("false")) => Malformed;
    }
}
