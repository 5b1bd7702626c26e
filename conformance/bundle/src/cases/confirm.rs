//! What a node makes of documents (chapters "Identity", "Public networks" and "Requests").
//!
//! The node that judges is `d.example`.

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, BadSignature, Unconfirmed, UnknownKey, WrongOrigin};
use tagring_spec::vector::Vector;

use super::fixtures::*;
use super::signatures::sign;

const LOCAL: &str = "local";
const PUBLIC: &str = "public";
const DELEGATION: &str = "https://social.example/.well-known/tagring";

/// A node or a peer, with the URL that this kind of network demands.
fn on(kind: &str, node: Value) -> Value {
    match kind {
        PUBLIC => node.with("/url", format!("https://{}", text(&node["domain"]))),
        _ => node,
    }
}

fn document(kind: &str, host: u8) -> Value {
    let node = on(kind, node(host));
    json!({
        "domain": node["domain"], "url": node["url"], "address": address(host),
        "key": secret(host).public(), "former_keys": [], "network": network().with("/kind", kind),
        "versions": ["0.2"], "profiles": ["client", "ring", "storage"],
    })
}

/// A document, as the answer at its own URL.
fn served(document: &Value) -> Value {
    let url = format!("{}/v1/node", text(&document["url"]));
    json!({ "url": url, "status": 200, "body": document.to_string() })
}

/// A host's document, at the address that it has.
fn served_at_home(host: u8) -> Value {
    served(&document(PUBLIC, host)).with("/address", address(host))
}

/// The answer of `a.example`, with one field of its document changed.
fn served_with(kind: &str, pointer: &str, value: impl serde::Serialize) -> Value {
    served(&document(kind, 1)).with("/body", document(kind, 1).with(pointer, value).to_string())
}

/// The answer of `a.example` after it has changed its key.
fn rekeyed(kind: &str) -> Value {
    let former = [secret(8).public(), secret(1).public()];
    served(&document(kind, 1).with("/key", secret(9).public()).with("/former_keys", former))
}

/// A request to `d.example`, signed with the key of `a.example`.
fn arriving(kind: &str, operation: &str, body: &Value, nonce: u8, answers: &[Value]) -> Value {
    let signed = sign(&json!({
        "target": format!("{}/v1/{operation}", text(&document(kind, 4)["url"])),
        "body": body.to_string(), "network": NETWORK, "created": NOW / 1000,
        "nonce": format!("{nonce:016}"), "secret_key": secret(1),
    }));
    json!({
        "operation": operation, "body": body.to_string(), "headers": signed["headers"],
        "answers": answers,
    })
}

pub(super) fn receive() -> Vec<Vector> {
    let all = |kind, requests: &[Value]| json!({ "own": document(kind, 4), "now": NOW, "requests": requests });
    let lookup = |kind, from: Value, nonce, answers: &[Value]| {
        arriving(kind, "lookup", &request("lookup").with("/from", on(kind, from)), nonce, answers)
    };
    let one = |kind, answers: &[Value]| all(kind, &[lookup(kind, node(1), 0, answers)]);
    let notify = |kind, answers: &[Value]| {
        let body = request("notify").with("/from", on(kind, node(1)));
        arriving(kind, "notify", &body.with("/peer", on(kind, peer(1, 0))), 0, answers)
    };
    let notified = |kind, answers: &[Value]| all(kind, &[notify(kind, answers)]);
    let [local, public] = [LOCAL, PUBLIC].map(|kind| served(&document(kind, 1)));
    // A request that names another domain or URL, with a document that agrees.
    let claiming = |kind, from: Value, nonce| {
        let named = document(kind, 1).with("/domain", &from["domain"]).with("/url", &from["url"]);
        let body = request("lookup").with("/from", from);
        arriving(kind, "lookup", &body, nonce, &[served(&named)])
    };
    let first = claiming(LOCAL, node(1), 0);
    let moved = claiming(LOCAL, node(1).with("/url", "http://127.0.0.1:7009"), 1);
    let wrong_address = |kind| served_with(kind, "/address", address(2));
    let at_home = |answer: Value| answer.with("/address", address(1));
    let ported = claiming(PUBLIC, node(1).with("/url", "https://a.example:8443"), 1);
    cases! {
        ["SIG-6"]
        "confirmed" "The sender's document has the key." all(LOCAL, std::slice::from_ref(&first)) => json!(["ok"]);
        "no-answer" "The document cannot be read." one(LOCAL, &[]) => json!(["unconfirmed"]);
        "status-404" "Only an answer with status 200 is a document."
            one(LOCAL, &[local.with("/status", 404)]) => json!(["unconfirmed"]);
        "no-document" "The answer is no node document."
            one(LOCAL, &[local.with("/body", "{}")]) => json!(["unconfirmed"]);
        "kind-as-object" "A network's kind is a string, so this is no node document."
            one(LOCAL, &[served_with(LOCAL, "/network/kind", json!({ "local": null }))])
            => json!(["unconfirmed"]);
        "another-domain" "The document is another node's."
            one(LOCAL, &[served_with(LOCAL, "/domain", "b.example")]) => json!(["bad_identity"]);
        "another-url" "The document was copied from elsewhere."
            one(LOCAL, &[served_with(LOCAL, "/url", "http://127.0.0.1:7009")])
            => json!(["bad_identity"]);
        "another-network" "The node is not of this network."
            one(LOCAL, &[served_with(LOCAL, "/network/name", "other")]) => json!(["bad_identity"]);
        "another-key" "The document does not list the key."
            one(LOCAL, &[served_with(LOCAL, "/key", secret(9).public())]) => json!(["unknown_key"]);
        "former-key" "A former key signs no request."
            one(LOCAL, &[rekeyed(LOCAL)]) => json!(["unknown_key"]);
        "public-status-404" "PUBLIC-6 is about records, not senders."
            one(PUBLIC, &[public.with("/status", 404)]) => json!(["unconfirmed"]);
        ["SIG-5"]
        "replay" "The same request comes twice."
            all(LOCAL, &[first.clone(), first.clone()]) => json!(["ok", "replayed"]);
        "new-nonce" "The same body with another nonce is no replay."
            all(LOCAL, &[first.clone(), claiming(LOCAL, node(1), 1)]) => json!(["ok", "ok"]);
        "unconfirmed-is-not-accepted" "A request is accepted only once its key is confirmed."
            all(LOCAL, &[lookup(LOCAL, node(1), 0, &[]), first.clone()])
            => json!(["unconfirmed", "ok"]);
        "refused-is-accepted" "It is accepted then, whatever its answer."
            all(PUBLIC, &[
                notify(PUBLIC, std::slice::from_ref(&public)),
                notify(PUBLIC, &[public.clone(), served_at_home(1)]),
            ]) => json!(["bad_identity", "replayed"]);
        ["NET-2"]
        "pinned" "The domain is pinned to the first URL that was confirmed."
            all(LOCAL, &[first.clone(), moved.clone()]) => json!(["ok", "bad_identity"]);
        "not-pinned-by-a-failure" "A URL that did not answer pins nothing."
            all(LOCAL, &[lookup(LOCAL, node(1), 0, &[]), moved]) => json!(["unconfirmed", "ok"]);
        "own-domain" "A node's own domain is pinned to its own URL."
            all(LOCAL, &[claiming(LOCAL, node(1).with("/domain", "d.example"), 0)])
            => json!(["bad_identity"]);
        "public-is-not-pinned" "TLS proves the domain at any port."
            all(PUBLIC, &[claiming(PUBLIC, on(PUBLIC, node(1)), 0), ported]) => json!(["ok", "ok"]);
        ["ID-3"]
        "notifier" "The peer has the address in the sender's document."
            notified(LOCAL, &[local]) => json!(["ok"]);
        "notifier-in-another-spelling" "Addresses are compared as numbers."
            notified(LOCAL, &[served_with(LOCAL, "/address", "2001:DB8:1:0:0:0:0:1")])
            => json!(["ok"]);
        "notifier-of-another-address" "The document has another address."
            notified(LOCAL, &[wrong_address(LOCAL)]) => json!(["bad_identity"]);
        "notifier-that-is-a-client" "The document has no address."
            notified(LOCAL, &[served(&document(LOCAL, 1).lacking("/address"))])
            => json!(["bad_identity"]);
        ["PUBLIC-3 ID-3"]
        "public-notifier" "The peer answers at the address that it claims."
            notified(PUBLIC, &[public.clone(), served_at_home(1)]) => json!(["ok"]);
        "public-notifier-not-there" "Its document claims the address, but nothing answers there."
            notified(PUBLIC, std::slice::from_ref(&public)) => json!(["bad_identity"]);
        "public-notifier-disowned" "The document at that address has another."
            notified(PUBLIC, &[public, at_home(wrong_address(PUBLIC))]) => json!(["bad_identity"]);
        "public-notifier-by-its-address" "The document at the address decides, not the one by DNS."
            notified(PUBLIC, &[wrong_address(PUBLIC), served_at_home(1)]) => json!(["ok"]);
    }
}

pub(super) fn confirm_record() -> Vec<Vector> {
    let judge = |kind, record: &Value, answers: &[Value]| json!({ "own": document(kind, 4), "record": record, "answers": answers });
    let local = |answers: &[Value]| judge(LOCAL, &record("post"), answers);
    let post = post_with("/origin/url", "https://a.example");
    let origin = served(&document(PUBLIC, 1));
    let public = |answers: &[Value]| judge(PUBLIC, &post, answers);
    let status = |status: u16| public(&[origin.with("/status", status)]);
    let ported = post_with("/origin/url", "https://a.example:8443");
    let foreign = signed(&post.with("/uri", "https://social.example/posts/1"));
    let retraction = signed(
        &draft("retraction")
            .with("/origin/url", "https://a.example")
            .with("/uri_hash", hash("https://social.example/posts/1")),
    );
    let host =
        |status: u16, body: &str| json!({ "url": DELEGATION, "status": status, "body": body });
    let delegated = |status, body| judge(PUBLIC, &foreign, &[origin.clone(), host(status, body)]);
    let listing = r#"{"nodes": ["b.example", "a.example"]}"#;
    let own = draft("subscription").with("/origin", node(4));
    cases! {
        ["REC-7"]
        "current-key" "The origin's document has the key." local(&[served(&document(LOCAL, 1))]) => true;
        "former-key" "A record outlives a change of key." local(&[rekeyed(LOCAL)]) => true;
        "unknown-key" "The document lists the key nowhere."
            local(&[served_with(LOCAL, "/key", secret(9).public())]) => UnknownKey;
        "another-nodes-document" "Something else answers at the origin's URL."
            local(&[served_with(LOCAL, "/domain", "b.example")]) => BadIdentity;
        "no-answer" "The origin may have gone." local(&[]) => Unconfirmed;
        "status-404" "On a local network any failure is the same."
            local(&[served(&document(LOCAL, 1)).with("/status", 404)]) => Unconfirmed;
        "own-record" "A node has its own document at hand."
            judge(LOCAL, &signed_by(&own, NETWORK, &secret(4)), &[]) => true;
        "own-name-under-another-key" "Its own name does not make a record its own."
            judge(LOCAL, &signed(&own), &[]) => UnknownKey;
        ["REC-3"]
        "altered" "A confirmed key does not make up for the signature."
            judge(LOCAL, &record("post").with("/tag", "tea"), &[served(&document(LOCAL, 1))])
            => BadSignature;
        ["PUBLIC-6"]
        "public-origin" "The origin answers." public(std::slice::from_ref(&origin)) => true;
        "public-no-answer" "The origin may have gone." public(&[]) => Unconfirmed;
        "public-status-429" "The origin is busy." status(429) => Unconfirmed;
        "public-status-500" "The origin is down." status(500) => Unconfirmed;
        "public-status-599" "The last status that means down." status(599) => Unconfirmed;
        "public-status-499" "The domain is live, and has no node." status(499) => BadIdentity;
        "public-status-404" "Any web site answers so." status(404) => BadIdentity;
        "public-redirect" "A redirect is an answer, and is not followed." status(301) => BadIdentity;
        "public-no-document" "A site that answers every path is not gone."
            public(&[origin.with("/body", "<html>")]) => BadIdentity;
        "public-closed-port" "A forger could name any closed port of a live domain."
            judge(PUBLIC, &ported, &[]) => BadIdentity;
        ["PUBLIC-5"]
        "delegated" "The post's host lists the origin." delegated(200, listing) => true;
        "delegated-as-typed" "Names are read as typed, and one that is none is ignored."
            delegated(200, r#"{"nodes": ["no name", "A.Example"]}"#) => true;
        "not-delegated" "The host lists others." delegated(200, r#"{"nodes": ["b.example"]}"#) => WrongOrigin;
        "delegated-to-the-parent" "A name does not stand for its subdomains."
            delegated(200, r#"{"nodes": ["example"]}"#) => WrongOrigin;
        "delegation-is-no-json" "The answer lists nobody." delegated(200, "a.example") => WrongOrigin;
        "delegation-status-404" "Only an answer with status 200 lists anyone."
            delegated(404, listing) => WrongOrigin;
        "delegation-status-429" "The host is busy." delegated(429, listing) => Unconfirmed;
        "delegation-status-503" "The host is down." delegated(503, listing) => Unconfirmed;
        "host-has-gone" "The post is still repaired."
            judge(PUBLIC, &foreign, std::slice::from_ref(&origin)) => Unconfirmed;
        "delegated-to-one-that-has-gone" "A delegation confirms no key."
            judge(PUBLIC, &foreign, &[host(200, listing)]) => Unconfirmed;
        "not-delegated-to-one-that-has-gone" "The host's word outweighs the origin's silence."
            judge(PUBLIC, &foreign, &[host(404, "")]) => WrongOrigin;
        "unknown-key-and-host-has-gone" "The origin's word outweighs the host's silence."
            judge(PUBLIC, &foreign, &[served_with(PUBLIC, "/key", secret(9).public())]) => UnknownKey;
        "retraction" "A retraction needs no delegation."
            judge(PUBLIC, &retraction, std::slice::from_ref(&origin)) => true;
    }
}

pub(super) fn verify_successors() -> Vec<Vector> {
    let list = |kind, peers: &[Value], answers: &[Value]| {
        let peers: Vec<_> = peers.iter().map(|peer| on(kind, peer.clone())).collect();
        json!({ "own": document(kind, 4), "successors": peers, "answers": answers })
    };
    let kept = |peers: &[Value]| peers.iter().map(|peer| peer["id"].clone()).collect::<Value>();
    let [a, b, c, d] = [1, 2, 3, 4].map(|host| peer(host, 0));
    let (three, outer) = ([a.clone(), b, c.clone()], [a.clone(), c]);
    // The list a, b, c, with this answer from b.
    let middle = |b: Value| list(PUBLIC, &three, &[served_at_home(1), b, served_at_home(3)]);
    let elsewhere = |host| peer_in(host, 0, &address(9), "20010db800090000");
    let twice = [a.clone(), peer(1, 1)];
    cases! {
        ["PUBLIC-3"]
        "all-answer" "Each is at its address." middle(served_at_home(2)) => kept(&three);
        "only-by-dns" "An answer through DNS proves nothing of an address."
            middle(served(&document(PUBLIC, 2))) => kept(&outer);
        "down" "A failure is no document." middle(served_at_home(2).with("/status", 503)) => kept(&outer);
        "another-nodes-document" "Another node answers there."
            middle(served_at_home(2).with("/body", document(PUBLIC, 3).to_string())) => kept(&outer);
        "another-address" "The document there has another address."
            middle(served_at_home(2).with("/body", document(PUBLIC, 2).with("/address", address(9)).to_string()))
            => kept(&outer);
        "none-answers" "The list may become empty." list(PUBLIC, &three, &[]) => kept(&[]);
        "two-positions" "One answer serves all of a node's positions."
            list(PUBLIC, &twice, &[served_at_home(1)]) => kept(&twice);
        "one-node-in-two-nets" "An answer at one address proves nothing of another."
            list(PUBLIC, &[elsewhere(1), a.clone()], &[served_at_home(1)]) => kept(&[a]);
        "itself-in-another-net" "A node knows its own address."
            list(PUBLIC, &[elsewhere(4), d.clone()], &[]) => kept(&[d]);
        "local" "On a local network nobody is asked." list(LOCAL, &three, &[]) => kept(&three);
    }
}

pub(super) fn is_receiver() -> Vec<Vector> {
    let own = document(PUBLIC, 4);
    let by_url = json!({ "own": own, "url": "https://d.example" });
    let at = |address: &str| by_url.with("/address", address);
    cases! {
        ["PUBLIC-2"]
        "own-position" "The URL and the address are the node's." at(&address(4)) => true;
        "no-address" "A subscriber claims no address." by_url.clone() => true;
        "another-net" "A liar must not make one node count as two hosts." at(&address(9)) => false;
        "same-net" "It is the address that is claimed, not the net." at("2001:db8:4::2") => false;
        "another-url" "Another node may share the address."
            at(&address(4)).with("/url", "https://d.example:8443") => false;
        "mapped" "Addresses are compared as numbers."
            at("::ffff:192.0.2.77").with("/own/address", "192.0.2.77") => true;
        "client" "A client is at no address." at(&address(4)).lacking("/own/address") => false;
    }
}

pub(super) fn may_reuse() -> Vec<Vector> {
    let copy = |confirmed: bool, age: u64| json!({ "confirmed": confirmed, "age": age, "round_ms": 30_000 });
    cases! {
        ["ID-5"]
        "confirms-at-an-hour" "A document may be reused for an hour." copy(true, 3_600_000) => true;
        "confirms-after-a-day" "The key may have been stolen since." copy(true, 86_400_001) => false;
        "confirms-after-a-day-of-long-rounds" "The day does not depend on the round."
            copy(true, 86_400_001).with("/round_ms", 3_600_000) => false;
        "refuses-at-a-round" "A refusal may be reused for a round." copy(false, 30_000) => true;
        "refuses-after-a-round" "The node may have a new key, or be back." copy(false, 30_001) => false;
        "refuses-within-a-longer-round" "The round is the node's own."
            copy(false, 30_001).with("/round_ms", 60_000) => true;
    }
}
