//! Valid and invalid replies.

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, Malformed, TooLarge};
use tagring_spec::Id;
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::{alerts, balance, feeds, public, receipts, roster, splitting};

pub(super) fn check_reply() -> Vec<Vector> {
    [
        ring(),
        results(),
        pages(),
        splitting::replies(),
        balance::replies(),
        public::replies(),
        receipts::replies(),
        alerts::replies(),
        roster::replies(),
        feeds::replies(),
    ]
    .concat()
}

/// `body` is JSON, or a string with the body's exact text.
pub(super) fn answering(operation: &str, request: &Value, body: &Value) -> Value {
    json!({
        "operation": operation, "request": text(request), "body": text(body), "network": network(),
    })
}

pub(super) fn check(operation: &str, body: &Value) -> Value {
    answering(operation, &request(operation), body)
}

/// The first `count` of many genuine positions, clockwise from `d.example`.
fn following(count: usize) -> Vec<Value> {
    let id = |peer: &Value| text(&peer["id"]).parse::<Id>().expect("an ID");
    let start = id(&peer(4, 0));
    let positions = (4..=36).flat_map(|host| (0..16).map(move |index| peer(host, index)));
    let mut peers: Vec<Value> = positions.skip(1).take(count).collect();
    peers.sort_by_key(|peer| id(peer) - start);
    peers
}

fn ring() -> Vec<Vector> {
    let [a, b, c, d] = [1, 2, 3, 4].map(|host| peer(host, 0));
    let referral = json!({ "at": d, "closer": [c], "beyond": [b, a] });
    let view = json!({ "predecessor": a, "successors": [c, b, a] });
    let lookup = |body: Value| check("lookup", &body);
    let neighbours = |body: Value| check("neighbours", &body);
    let alone = json!({ "at": d, "closer": [], "beyond": [] });
    let for_key = |key: Id, body| answering("lookup", &request("lookup").with("/key", key), &body);
    let own: Id = text(&d["id"]).parse().expect("an ID");
    let closer = |count| {
        for_key(own, alone.with("/closer", following(count).iter().rev().collect::<Vec<_>>()))
    };
    let beyond = |count| for_key(own + Id::ONE, alone.with("/beyond", following(count)));
    let foreign = peer_in(3, 0, "2001:db9::1", "20010db900000000");
    cases! {
        ["MSG-6"]
        "lookup" "The referral of the chapter Examples." lookup(referral.clone()) => true;
        "lookup-alone" "A position that is alone names nobody." lookup(alone.clone()) => true;
        "lookup-without-at" "A referral has at." lookup(referral.lacking("/at")) => Malformed;
        "lookup-closer-null" "An empty list is not null."
            lookup(referral.with("/closer", ())) => Malformed;
        "lookup-32-closer" "A full closer." closer(32) => true;
        "lookup-33-closer" "One position over." closer(33) => TooLarge;
        "lookup-33-beyond" "beyond does not share the limit of closer." beyond(33) => true;
        "lookup-513-beyond" "One position over." beyond(513) => TooLarge;
        "neighbours" "The reply of the chapter Examples." neighbours(view.clone()) => true;
        "neighbours-alone" "No predecessor, and an empty list."
            neighbours(json!({ "predecessor": null, "successors": [] })) => true;
        "neighbours-without-successors" "The list is there even when it is empty."
            neighbours(view.lacking("/successors")) => Malformed;
        "neighbours-null-in-list" "A list holds only peers."
            neighbours(view.with("/successors", json!([c, null]))) => Malformed;
        "neighbours-512-successors" "The longest list."
            neighbours(view.with("/successors", following(512))) => true;
        "neighbours-513-successors" "One position over."
            neighbours(view.with("/successors", following(513))) => TooLarge;
        "notify" "notify is answered as neighbours is." check("notify", &view) => true;
        "notify-empty-object" "A bare acknowledgement is no reply to notify."
            check("notify", &json!({})) => Malformed;
        "not-json" "An error page with status 200." lookup(json!("<html></html>")) => Malformed;
        "array-body" "A body is an object." neighbours(json!([null, []])) => Malformed;

        ["MSG-6 LOOK-8"]
        "lookup-closer-without-progress" "A lookup ignores such an entry; the reply stays valid."
            lookup(referral.with("/closer", [&a, &c])) => true;

        ["MSG-3"]
        "unknown-fields" "Unknown fields are ignored, in a reply and in its peers."
            lookup(referral.with("/load", 0.5).with("/at/since", "May")) => true;

        ["MSG-6 ID-2"]
        "lookup-false-at" "The ID of at is derived."
            lookup(referral.with("/at/index", 1)) => BadIdentity;
        "lookup-false-closer" "The IDs in closer are derived."
            lookup(referral.with("/closer/0/domain", "e.example")) => BadIdentity;
        "lookup-false-beyond" "Every ID in beyond is derived, not only the first."
            lookup(referral.with("/beyond/1/address", address(9))) => BadIdentity;
        "neighbours-false-predecessor" "The predecessor's ID is derived."
            neighbours(view.with("/predecessor/id", at(0x90))) => BadIdentity;
        "notify-false-successor" "One false successor spoils the whole reply."
            check("notify", &view.with("/successors/2/id", at(0x90))) => BadIdentity;
        "neighbours-index-at-kappa" "The ID fits the index, but the index is not below kappa."
            neighbours(view.with("/predecessor", peer(1, 16))) => BadIdentity;

        ["MSG-6 NET-1"]
        "lookup-peer-off-loopback" "A referral cannot make a node dial beyond loopback."
            lookup(referral.with("/closer/0/url", "http://192.0.2.1:7003")) => BadIdentity;
        "neighbours-foreign-address" "The ID is right, but the address is outside 2001:db8::/32."
            neighbours(view.with("/successors", [foreign])) => BadIdentity;
    }
}

fn results() -> Vec<Vector> {
    let of = |operation, results: &[&str]| check(operation, &json!({ "results": results }));
    let two = request("store").with("/records", [record("post"), post_with("/tag", "tea")]);
    let store = |results: &[&str]| answering("store", &two, &json!({ "results": results }));
    let digest = json!({ "count": 1, "sum": at(0x92) });
    let compare = |digests: &[&Value]| check("compare", &json!({ "digests": digests }));
    cases! {
        ["MSG-6"]
        "publish" "One result for one record." of("publish", &["ok"]) => true;
        "publish-no-result" "An empty list acknowledges nothing." of("publish", &[]) => Malformed;
        "deliver" "A code is a valid result." of("deliver", &["not_subscribed"]) => true;
        "deliver-extra-result" "Two results for one record."
            of("deliver", &["ok", "ok"]) => Malformed;
        "store" "Each record has its own result." store(&["not_holder", "ok"]) => true;
        "store-one-result-for-two" "One ok does not cover a batch." store(&["ok"]) => Malformed;
        "store-result-as-boolean" "A result is a string."
            check("store", &json!({ "results": [true] })) => Malformed;
        "store-result-as-object" "An object with the one field ok acknowledges nothing."
            check("store", &json!({ "results": [{ "ok": null }] })) => Malformed;
        "store-code-as-object" "A code is a string too."
            check("store", &json!({ "results": [{ "full": null }] })) => Malformed;
        "store-unknown-result" "The list of codes is closed." store(&["ok", "later"]) => Malformed;
        "store-blocked" "blocked is a result." store(&["ok", "blocked"]) => true;
        "offer" "A holder may lack an entry." of("offer", &["missing"]) => true;
        "offer-extra-result" "Two results for one entry."
            of("offer", &["ok", "missing"]) => Malformed;
        "compare" "One digest for one range." compare(&[&digest]) => true;
        "compare-no-digest" "Each range has a digest." compare(&[]) => Malformed;
        "compare-extra-digest" "Two digests for one range."
            compare(&[&digest, &digest]) => Malformed;
        "compare-short-sum" "A sum of zero has 64 digits too."
            compare(&[&json!({ "count": 0, "sum": "0" })]) => Malformed;
        "compare-count-over-the-limit" "A count is an integer, and so at most 2^53 - 1."
            compare(&[&digest.with("/count", MAX_INTEGER + 1)]) => Malformed;
        "compare-negative-count" "An integer has no sign."
            compare(&[&digest.with("/count", -1)]) => Malformed;
    }
}

fn pages() -> Vec<Vector> {
    let numbered = |number: u8, version: u64| {
        let uri = format!("https://a.example/posts/{number}");
        signed(&draft("post").with("/uri", uri).with("/version", version))
    };
    let id = |record: &Value| text(&place(record)["id"]);
    let (old, new) = (numbered(2, NOW - 1), numbered(3, NOW + 1));
    let mut tied = [numbered(4, NOW), numbered(5, NOW)];
    tied.sort_by_key(id);
    let [low, high] = tied;
    let (post, retraction) = (record("post"), record("retraction"));
    let page = |records: &[&Value]| json!({ "records": records, "more": false });
    let arrivals = |records: &[&Value]| page(records).with("/cursor", "17");
    let history = |records: &[&Value]| check("history", &page(records));
    let asked = |operation, pointer, value: Value, body: Value| {
        answering(operation, &request(operation).with(pointer, value), &body)
    };
    let below_high = |record: &Value| {
        asked("history", "/before", json!({ "version": NOW, "id": id(&high) }), page(&[record]))
    };
    let cursor = |cursor: String| check("changes", &arrivals(&[]).with("/cursor", cursor));
    let fetch = |records: &[&Value]| check("fetch", &json!({ "records": records }));
    cases! {
        ["MSG-6"]
        "history" "Newest first, with a retraction among the posts."
            history(&[&new, &retraction, &old]) => true;
        "history-empty" "A tag may have no records." history(&[]) => true;
        "history-short-page-with-more" "A page may have fewer than limit, and more to come."
            check("history", &page(&[&post]).with("/more", true)) => true;
        "history-empty-with-more" "An empty page with more would be asked for for ever."
            check("history", &page(&[]).with("/more", true)) => Malformed;
        "history-without-more" "more has no default."
            check("history", &page(&[]).lacking("/more")) => Malformed;
        "history-oldest-first" "Marks fall." history(&[&old, &new]) => Malformed;
        "history-tie-by-falling-id" "Equal versions are ordered by record ID."
            history(&[&high, &low]) => true;
        "history-tie-by-rising-id" "The IDs fall too." history(&[&low, &high]) => Malformed;
        "history-repeated-record" "Marks fall strictly." history(&[&post, &post]) => Malformed;
        "history-below-before" "The same version with a lower ID is below the mark."
            below_high(&low) => true;
        "history-at-before" "The record at the mark was on the last page."
            below_high(&high) => Malformed;
        "history-above-before" "A holder that ignores before repeats one page for ever."
            below_high(&new) => Malformed;
        "history-at-limit" "A page may be full."
            asked("history", "/limit", json!(2), page(&[&new, &old])) => true;
        "history-over-limit" "A page has at most limit records."
            asked("history", "/limit", json!(1), page(&[&new, &old])) => Malformed;
        "history-at-since" "A version equal to since matches."
            asked("history", "/since", json!(NOW), page(&[&post])) => true;
        "history-before-since" "The version before since does not."
            asked("history", "/since", json!(NOW), page(&[&post, &old])) => Malformed;
        "history-subscription" "History has only posts and retractions."
            history(&[&record("subscription")]) => Malformed;
        "history-forged-record" "A bad signature concerns that record alone, not the reply."
            history(&[&post.with("/version", NOW + 1)]) => true;
        "changes" "The order of arrival need not follow versions."
            check("changes", &arrivals(&[&post, &new, &old])) => true;
        "changes-without-cursor" "A reply has a cursor even when it has no record."
            check("changes", &page(&[])) => Malformed;
        "changes-empty-with-more" "more needs at least one record."
            check("changes", &arrivals(&[]).with("/more", true)) => Malformed;
        "changes-over-limit" "A reply has at most limit records."
            asked("changes", "/limit", json!(1), arrivals(&[&old, &new])) => Malformed;
        "changes-before-since" "No version is before since."
            asked("changes", "/since", json!(NOW), arrivals(&[&old])) => Malformed;
        "changes-other-tag" "Every record has the tag that was asked for."
            check("changes", &arrivals(&[&post_with("/tag", "tea")])) => Malformed;
        "changes-cursor-of-256-bytes" "The longest cursor." cursor(padded("", 256)) => true;
        "changes-cursor-of-257-bytes" "The limit counts bytes; this cursor has 256 characters."
            cursor(padded("é", 257)) => TooLarge;
        "fetch" "A retraction answers for the ID of its post." fetch(&[&retraction]) => true;
        "fetch-nothing" "A holder may have none of the records." fetch(&[]) => true;
        "fetch-not-asked-for" "The record has another ID." fetch(&[&old]) => Malformed;
        "fetch-more-than-asked-for" "Two records for one ID." fetch(&[&post, &post]) => Malformed;

        ["MSG-6 TAG-3"]
        "history-other-spelling" "Tags are compared as they are, not by their normal form."
            history(&[&post_with("/tag", "Café")]) => Malformed;
    }
}
