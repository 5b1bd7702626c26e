//! Batches, the messages of a feed, and `have` (chapters "Feeds" and "History").
//!
//! A node without `forward` may ignore all of these, so the cases cite no wider requirement.

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, Malformed, TooLarge};
use tagring_spec::Id;
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::{replies, requests};

const DAY: u64 = 86_400_000;

/// The first batch of a feed of `b.example`, without its key, hashes and signature.
fn draft_batch() -> Value {
    json!({ "relay": node(2), "tag": "cafe", "number": NOW * 1000, "within_ms": 600_000 })
}

/// For a record under the key of `a.example`.
fn record_hash(record: &Value, network: &str) -> Id {
    let signature = hex::decode(text(&record["signature"])).expect("a signature is in hex");
    Id::hash(&[signed_text(record, network, &secret(1)).as_bytes(), &signature])
}

/// A batch's text, and its signature with the key of `b.example`.
fn sign(batch: &Value, records: &[Value], network: &str) -> Value {
    let mut lines = vec![
        "tagring-batch-1".to_owned(),
        network.to_owned(),
        text(&batch["relay"]["domain"]),
        text(&batch["relay"]["url"]),
        secret(2).public().to_string(),
        text(&batch["tag"]),
        text(&batch["number"]),
        text(&batch["within_ms"]),
    ];
    lines.extend(records.iter().map(|record| record_hash(record, network).to_string()));
    let text = lines.join("\n");
    json!({ "text": text, "signature": secret(2).sign(text.as_bytes()) })
}

fn signed_batch(records: &[Value]) -> Value {
    let hashes: Vec<Id> = records.iter().map(|record| record_hash(record, NETWORK)).collect();
    let signature = &sign(&draft_batch(), records, NETWORK)["signature"];
    let batch = draft_batch().with("/key", secret(2).public());
    batch.with("/hashes", hashes).with("/signature", signature)
}

fn deliver() -> Value {
    request("deliver").with("/batches", [signed_batch(&[record("post")])])
}

pub(super) fn sign_batch() -> Vec<Vector> {
    let of = |batch: &Value, records: &[Value]| json!({ "batch": batch, "records": records, "network": NETWORK, "secret_key": secret(2) });
    let (plain, post) = (draft_batch(), [record("post")]);
    let mut two = [record("post"), record("retraction")];
    two.sort_by_key(|record| std::cmp::Reverse(record_hash(record, NETWORK)));
    let forged = [post[0].with("/signature", "00".repeat(64))];
    let extended = [post[0].with("/later", 1)];
    let last = plain.with("/within_ms", 0);
    let greatest = plain.with("/number", MAX_INTEGER).with("/within_ms", DAY);
    let (accented, its_post) = (plain.with("/tag", "茶é"), [post_with("/tag", "茶é")]);
    cases! {
        ["FEED-1"]
        "one-post" "The first batch of a feed." of(&plain, &post) => sign(&plain, &post, NETWORK);
        "heartbeat" "The text then ends with within_ms." of(&plain, &[]) => sign(&plain, &[], NETWORK);
        "hashes-in-their-order" "Hashes are not sorted, and a retraction has one like a post."
            of(&plain, &two) => sign(&plain, &two, NETWORK);
        "end-of-the-feed" "A within_ms of 0 is written out." of(&last, &[]) => sign(&last, &[], NETWORK);
        "greatest-numbers" "Both are in plain decimal."
            of(&greatest, &post) => sign(&greatest, &post, NETWORK);
        "tag-in-utf-8" "The tag is signed as it is."
            of(&accented, &its_post) => sign(&accented, &its_post, NETWORK);
        "other-network" "The network's name is in the batch's text, and in that of each record."
            of(&plain, &post).with("/network", "other") => sign(&plain, &post, "other");
        "record-with-another-signature" "A hash covers the signature's bytes, valid or not."
            of(&plain, &forged) => sign(&plain, &forged, NETWORK);
        "record-with-an-unknown-field" "A hash does not cover the JSON."
            of(&plain, &extended) => sign(&plain, &post, NETWORK);
        "without-number" "A batch has every field." of(&plain.lacking("/number"), &post) => Malformed;
    }
}

pub(super) fn requests() -> Vec<Vector> {
    [batches(), groups(), haves()].concat()
}

fn batches() -> Vec<Vector> {
    let (good, heartbeat) = (signed_batch(&[record("post")]), signed_batch(&[]));
    let all = |batches: Value| requests::with("deliver", "/batches", batches);
    let with = |pointer: &str, value: Value| all(json!([good.with(pointer, value)]));
    let sized = |sizes: &[u64]| {
        let batch = |&size: &u64| good.with("/hashes", (0..size).map(n).collect::<Vec<_>>());
        all(sizes.iter().map(batch).collect())
    };
    let only_a_heartbeat = deliver().with("/records", [0; 0]).with("/batches", [heartbeat]);
    cases! {
        ["FEED-7"]
        "deliver-with-a-batch" "The sender need not be the batch's relay." all(json!([good])) => true;
        "deliver-heartbeat" "It has no records." requests::check("deliver", &only_a_heartbeat) => true;
        "deliver-heartbeat-without-records" "The list is there even when it is empty."
            requests::check("deliver", &only_a_heartbeat.lacking("/records")) => Malformed;
        "deliver-batches-empty" "An empty list is no batch." all(json!([])) => true;
        "deliver-batches-null" "An optional list may be null." all(Value::Null) => true;
        "deliver-batches-as-object" "One batch is in a list too." all(good.clone()) => Malformed;
        "deliver-forged-batch" "It does not count, but the request stays valid."
            with("/number", json!(1)) => true;
        "deliver-batch-with-an-unknown-field" "Unknown fields are ignored."
            with("/later", json!(1)) => true;
        "deliver-batch-without-signature" "A batch has every field."
            all(json!([good.lacking("/signature")])) => Malformed;
        "deliver-batch-without-hashes" "A heartbeat has an empty list."
            all(json!([good.lacking("/hashes")])) => Malformed;
        "deliver-batch-short-hash" "A hash has 64 digits." with("/hashes", json!(["1f"])) => Malformed;
        "deliver-batch-off-loopback" "A batch cannot make a node dial beyond loopback."
            with("/relay/url", json!("http://192.0.2.1:7002")) => BadIdentity;
        "deliver-batch-greatest-number" "The greatest integer." with("/number", json!(MAX_INTEGER)) => true;
        "deliver-batch-number-too-great" "One over." with("/number", json!(MAX_INTEGER + 1)) => Malformed;
        "deliver-batch-within-0" "It ends the feed." with("/within_ms", json!(0)) => true;
        "deliver-batch-within-a-day" "The longest promise." with("/within_ms", json!(DAY)) => true;
        "deliver-batch-within-over-a-day" "One millisecond over."
            with("/within_ms", json!(DAY + 1)) => Malformed;
        "deliver-32-batches" "The most batches." sized(&[0; 32]) => true;
        "deliver-33-batches" "One batch over." sized(&[0; 33]) => TooLarge;
        "deliver-256-hashes" "The most hashes." sized(&[256]) => true;
        "deliver-257-hashes" "The limit is on all batches together." sized(&[128, 129]) => TooLarge;
    }
}

fn groups() -> Vec<Vector> {
    use requests::{lacking, plain, with};
    let group = |records: Vec<Value>| with("forward", "/subscriptions", records);
    let elsewhere = signed(&draft("subscription").with("/tag", "tea"));
    cases! {
        ["FEED-10"]
        "forward" "A group of one." plain("forward") => true;
        "forward-empty-group" "It releases the forwarder." group(Vec::new()) => true;
        "forward-without-subscriptions" "The list is there even when it is empty."
            lacking("forward", "/subscriptions") => Malformed;
        "forward-without-depth" "depth has no default." lacking("forward", "/depth") => Malformed;
        "forward-depth-0" "The least depth is 1." with("forward", "/depth", 0) => Malformed;
        "forward-depth-7" "The greatest depth." with("forward", "/depth", 7) => true;
        "forward-depth-8" "That is the depth of a follower with no group."
            with("forward", "/depth", 8) => Malformed;
        "forward-128-subscriptions" "The largest group." group(vec![record("subscription"); 128]) => true;
        "forward-129-subscriptions" "One over." group(vec![record("subscription"); 129]) => TooLarge;
        "forward-other-tag" "Each subscription is to the request's tag."
            group(vec![record("subscription"), elsewhere]) => Malformed;
        "forward-unsubscription" "A group lists only those that are to be served."
            group(vec![record("unsubscription")]) => Malformed;
        "forward-post" "A post is no subscription." group(vec![record("post")]) => Malformed;
        "forward-forged-subscription" "It gets a result of its own."
            group(vec![record("subscription").with("/version", NOW + 1)]) => true;

        ["FEED-5"]
        "missed" "A valid request." plain("missed") => true;
        "missed-without-tag" "It concerns one feed." lacking("missed", "/tag") => Malformed;
        "missed-without-after" "after has no default." lacking("missed", "/after") => Malformed;
        "missed-after-0" "The least number." with("missed", "/after", 0) => true;
        "missed-negative-after" "An integer has no sign." with("missed", "/after", -1) => Malformed;
        "missed-greatest-after" "The greatest integer." with("missed", "/after", MAX_INTEGER) => true;
        "missed-after-too-great" "One over." with("missed", "/after", MAX_INTEGER + 1) => Malformed;
    }
}

fn haves() -> Vec<Vector> {
    let digest = json!({ "count": 0, "sum": n(0) });
    let good = json!({ "since": NOW - DAY, "until": NOW, "digests": [digest] });
    let have = |have: Value| requests::with("changes", "/have", have);
    let parts = |count: usize| have(good.with("/digests", vec![&digest; count]));
    cases! {
        ["FEED-9"]
        "changes-have" "One part." parts(1) => true;
        "changes-have-null" "An optional field may be null." have(Value::Null) => true;
        "changes-have-0-parts" "There is at least one." parts(0) => Malformed;
        "changes-have-2-parts" "A power of two." parts(2) => true;
        "changes-have-3-parts" "Top bits give no three parts." parts(3) => Malformed;
        "changes-have-64-parts" "The most parts." parts(64) => true;
        "changes-have-128-parts" "Any other number is malformed, also a greater one."
            parts(128) => Malformed;
        "changes-have-without-since" "It has every field." have(good.lacking("/since")) => Malformed;
        "changes-have-without-until" "It has every field." have(good.lacking("/until")) => Malformed;
        "changes-have-until-too-great" "One over the greatest integer."
            have(good.with("/until", MAX_INTEGER + 1)) => Malformed;
        "changes-have-digest-without-count" "A digest has a count and a sum."
            have(good.with("/digests", [digest.lacking("/count")])) => Malformed;
    }
}

pub(super) fn replies() -> Vec<Vector> {
    use replies::{answering, check};
    let forwards = |value: Value| {
        answering("deliver", &deliver(), &json!({ "results": ["ok"], "forwards": value }))
    };
    let results = |results: &[&str]| json!({ "results": results });
    let release = request("forward").with("/subscriptions", [0; 0]);
    cases! {
        ["FEED-3"]
        "deliver-forwards" "The reply of a follower." forwards(json!(true)) => true;
        "deliver-forwards-false" "The reply of a leaf may say so." forwards(json!(false)) => true;
        "deliver-forwards-null" "An optional field may be null." forwards(Value::Null) => true;
        "deliver-forwards-absent" "A leaf knows nothing of batches."
            answering("deliver", &deliver(), &results(&["ok"])) => true;
        "deliver-forwards-as-number" "It is true or false." forwards(json!(1)) => Malformed;
        "deliver-result-for-a-heartbeat" "Results are for records, not for batches."
            answering("deliver", &deliver().with("/records", [0; 0]), &results(&["ok"])) => Malformed;

        ["FEED-2"]
        "forward" "The subscription is handed over." check("forward", &results(&["ok"])) => true;
        "forward-refused-subscription" "The relay goes on serving it."
            check("forward", &results(&["blocked"])) => true;
        "forward-empty-group" "No subscription, no result."
            answering("forward", &release, &results(&[])) => true;
        "forward-too-few-results" "Each subscription needs one." check("forward", &results(&[])) => Malformed;
        "forward-too-many-results" "Two results for one subscription."
            check("forward", &results(&["ok", "ok"])) => Malformed;
        "forward-unknown-result" "The list of codes is closed."
            check("forward", &results(&["later"])) => Malformed;

        ["FEED-8"]
        "missed" "The reply is an empty object." check("missed", &json!({})) => true;
        "missed-unknown-field" "Unknown fields are ignored." check("missed", &json!({ "batches": 1 })) => true;
        "missed-empty-array" "An empty list is no object." check("missed", &json!([])) => Malformed;
    }
}
