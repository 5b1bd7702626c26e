//! Builds the chapter of worked examples, and checks each one as a node would.

use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tagring_spec::digest::{Digest, Range};
use tagring_spec::message::{Mark, Operation};
use tagring_spec::signature::Headers;
use tagring_spec::*;

const NOW: Millis = 1_800_000_000_000;
const URI: &str = "https://a.example/posts/1";

fn peer(name: char) -> Peer {
    let number = name as u8 - b'a' + 1;
    let node = NodeRef {
        domain: format!("{name}.example").parse().unwrap(),
        url: format!("http://127.0.0.1:700{number}").parse().unwrap(),
    };
    Peer::derive(&node, format!("2001:db8:{number}::1").parse().unwrap(), 0, &network()).unwrap()
}

fn network() -> Network {
    Network::local("example")
}

fn secret() -> SecretKey {
    SecretKey::from_seed([1; 32])
}

fn secret_of_b() -> SecretKey {
    SecretKey::from_seed([2; 32])
}

fn record(statement: Statement, version: Millis) -> Record {
    let tag = "cafe".parse().unwrap();
    let record = Record::sign(statement, tag, version, peer('a').node(), "example", &secret());
    record.verify(&network()).unwrap();
    record.check(&network(), NOW).unwrap();
    record
}

fn post() -> Record {
    record(Statement::Post { uri: URI.parse().unwrap() }, NOW)
}

fn retraction() -> Record {
    record(Statement::Retraction { uri_hash: post().statement.uri_hash().unwrap() }, NOW + 60_000)
}

/// What `b.example` acknowledges of the post.
fn receipt() -> Receipt {
    let (b, entries) = (peer('b'), vec![Mark::from(&post())]);
    let (holder, place) = ((b.node(), b.address), (Ring::Storage, 0));
    let receipt = Receipt::sign(holder, place, nonce(), entries, "example", &secret_of_b());
    assert!(receipt.is_signed("example"));
    receipt
}

/// What `a.example` signs as the relay of the retraction.
fn batch() -> Batch {
    let feed = (peer('a').node(), retraction().tag.clone());
    let batch = Batch::sign(feed, NOW * 1000, 600_000, &[retraction()], "example", &secret());
    assert!(batch.is_signed("example"));
    batch
}

fn nonce() -> Id {
    Id::hash(&[b"nonce"])
}

fn entry(name: char, secret: &SecretKey) -> RosterEntry {
    let (at, indices) = (peer(name), [vec![0], vec![0, 3, 12]]);
    let entry = RosterEntry::sign(at.node(), at.address, indices, NOW, "example", secret);
    assert!(entry.is_signed("example") && entry.is_live(NOW));
    entry
}

fn block(value: &Value) -> String {
    format!("```json\n{value:#}\n```\n")
}

/// `value`, once it has survived a round trip through `T`.
fn typed<T: DeserializeOwned + serde::Serialize>(value: Value) -> Value {
    assert_eq!(json!(T::deserialize(&value).unwrap()), value);
    value
}

pub(crate) fn chapter() -> String {
    let introduction = format!(
        "# Examples\n\nA test builds this chapter and checks each message. The network is the local \
         network `example`, with\nthe default constants. Node `a.example` signs with the private \
         key\n`{}`, and `b.example` with\n`{}`.\n",
        secret(),
        secret_of_b()
    );
    [introduction, node_document(), signatures(), signed_words(), peer_exchanges(), local_calls()]
        .join("\n")
}

fn node_document() -> String {
    let a = peer('a');
    let profiles: Vec<_> = Profile::ALL.into_iter().filter(|&p| p != Profile::Public).collect();
    let document = typed::<NodeDocument>(json!({
        "domain": a.domain, "url": a.url, "address": a.address, "key": secret().public(),
        "former_keys": [], "network": network(), "versions": [SPEC_VERSION], "profiles": profiles,
    }));
    let refusal = json!(Code::NotMember.because("this node has not joined the storage ring"));
    format!("## A node document\n\n{}\n## A refusal\n\n{}", block(&document), block(&refusal))
}

fn signatures() -> String {
    let target = peer('b').url.operation("neighbours");
    let body = json!({ "from": peer('a').node(), "ring": "relay", "to": peer('b').id }).to_string();
    let headers = Headers::sign(
        &target,
        body.as_bytes(),
        "example",
        NOW / 1000,
        "0123456789abcdef",
        &secret(),
    );
    headers.verify(&target, body.as_bytes(), "example", NOW).unwrap();
    let lines: String = headers.pairs().map(|(name, value)| format!("{name}: {value}\n")).concat();
    format!(
        "## A signed request\n\n```text\nPOST {target}\ncontent-type: application/json\n{lines}\n\
         {body}\n```\n\nIts signature base:\n\n```text\n{}\n```\n\n\
         ## A signed record\n\n{}\nIts signed text:\n\n```text\n{}\n```\n\nIts place:\n\n{}",
        headers.base(&target),
        block(&json!(post())),
        post().signed_text("example"),
        block(&json!(post().place())),
    )
}

fn signed_words() -> String {
    let (receipt, entry) = (receipt(), entry('a', &secret()));
    let section = |title: &str, value: Value, text: String| {
        format!("## {title}\n\n{}\nIts signed text:\n\n```text\n{text}\n```\n", block(&value))
    };
    [
        section("A signed receipt", json!(receipt), receipt.signed_text("example")),
        section("A signed batch", json!(batch()), batch().signed_text("example")),
        section("A signed entry", json!(entry), entry.signed_text("example")),
    ]
    .join("\n")
}

/// The fields of the request from `a.example`, and the reply.
fn exchange(operation: Operation) -> (Value, Value) {
    let mut ring = ['a', 'b', 'c', 'd'].map(peer);
    ring.sort_by_key(|p| peer('a').id.distance_to(p.id));
    let [a, second, third, fourth] = ring;
    let view = json!({ "predecessor": a, "successors": [third, fourth, a] });
    let selection = json!({ "tag": "cafe", "since": 0, "limit": 100 });
    match operation {
        Operation::Lookup => (
            json!({ "ring": "storage", "key": fourth.id }),
            json!({ "at": second, "closer": [third], "beyond": [fourth, a] }),
        ),
        Operation::Neighbours => (json!({ "ring": "storage", "to": second.id }), view),
        Operation::Notify => (json!({ "ring": "storage", "to": second.id, "peer": a }), view),
        Operation::Publish => (
            json!({ "level": 0, "records": [post()], "nonce": nonce() }),
            json!({ "results": ["ok"], "receipts": [receipt()] }),
        ),
        Operation::Deliver => (
            json!({ "records": [retraction()], "batches": [batch()] }),
            json!({ "results": ["ok"], "forwards": true }),
        ),
        Operation::Forward => {
            let (tag, node) = (post().tag.clone(), peer('b').node());
            let lease =
                Record::sign(Statement::Subscription, tag, NOW, node, "example", &secret_of_b());
            (
                json!({ "tag": "cafe", "depth": 1, "subscriptions": [lease] }),
                json!({ "results": ["ok"] }),
            )
        }
        Operation::Missed => (json!({ "tag": "cafe", "after": NOW * 1000 }), json!({})),
        Operation::Store => (
            json!({ "ring": "storage", "level": 0, "records": [post()], "nonces": [nonce()] }),
            json!({ "results": ["ok"], "receipts": [receipt()] }),
        ),
        Operation::Offer => (
            json!({
                "ring": "storage", "level": 0, "without": [third.address],
                "entries": [post().entry()],
            }),
            json!({ "results": ["missing"] }),
        ),
        Operation::Compare => (
            json!({ "ring": "storage", "since": 0, "ranges": [Range::ALL] }),
            json!({ "digests": [Digest::of(post().id(), NOW)] }),
        ),
        Operation::Alert => (json!({ "ring": "storage" }), json!({})),
        Operation::Roster => (
            json!({ "since": 0, "entry": entry('a', &secret()) }),
            json!({ "entries": [entry('b', &secret_of_b())], "next": NOW + 1, "more": false }),
        ),
        Operation::History => (selection, json!({ "records": [post()], "more": false })),
        Operation::Changes => {
            (selection, json!({ "records": [post()], "cursor": "17", "more": false }))
        }
        Operation::Fetch => (json!({ "ids": [post().id()] }), json!({ "records": [retraction()] })),
        Operation::Split => {
            let split = |level: u8, version: Millis| json!({ "level": level, "version": version, "load": 90_000_000, "reach": level });
            (
                json!({
                    "ring": "storage", "key": post().place().key, "split": split(1, NOW - 3_600_000),
                    "wish": { "shard": 1, "load": 90_000_000 },
                }),
                json!({ "split": split(2, NOW), "held": 56_000, "load": 45_100_000 }),
            )
        }
        Operation::Load => (
            json!({ "ring": "storage", "ids": [third.id] }),
            json!({ "capacity": 268_435_456, "load": 301_000_000, "arcs": [74_000_000], "settled": true }),
        ),
    }
}

fn peer_exchanges() -> String {
    let sections = Operation::ALL.iter().map(|&operation| {
        let (fields, reply) = exchange(operation);
        let mut body = json!({ "from": peer('a').node() });
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let (from, request) = operation.parse_request(body.to_string().as_bytes()).unwrap();
        request.validate(&from, &network()).unwrap();
        assert_eq!(serde_json::from_slice::<Value>(&request.to_body(&from)).unwrap(), body);
        let parsed = operation.parse_reply(reply.to_string().as_bytes()).unwrap();
        parsed.validate(&request, &network()).unwrap();
        assert_eq!(json!(parsed), reply);
        format!("## `{}`\n\n{}\nReply:\n\n{}", operation.name(), block(&body), block(&reply))
    });
    sections.collect::<Vec<_>>().join("\n")
}

/// The body or query of a local call, and the answer.
fn local_call(method: &str, name: &str) -> (Value, Value) {
    use local::*;
    let listing = |kind: &str, version: Millis, state: &str| {
        let record = json!({ "tag": "cafe", "kind": kind, "version": version, "state": state, "copies": if state == "stored" { 4 } else { 0 } });
        typed::<Listings>(json!({ "records": [record] }))
    };
    let following = |in_force: bool| {
        typed::<Subscriptions>(
            json!({ "subscriptions": [{ "tag": "cafe", "in_force": in_force }] }),
        )
    };
    let tags = typed::<TagsCall>(json!({ "tags": ["CAFE"] }));
    let (a, b, key) = (peer('a'), peer('b'), peer('b').id);
    match (method, name) {
        ("post", "posts") => (
            typed::<PublishCall>(json!({ "uri": URI, "tags": ["#Café"] })),
            listing("post", NOW, "accepted"),
        ),
        (_, "posts") => {
            (json!("?uri=https%3A%2F%2Fa.example%2Fposts%2F1"), listing("post", NOW, "stored"))
        }
        (_, "retract") => (
            typed::<RetractCall>(json!({ "uri": URI })),
            listing("retraction", retraction().version, "accepted"),
        ),
        (_, "subscribe") => (tags, following(false)),
        (_, "unsubscribe") => (tags, typed::<Subscriptions>(json!({ "subscriptions": [] }))),
        (_, "subscriptions") => (json!(""), following(true)),
        (_, "events") => (
            json!("?after=41"),
            typed::<Events>(json!({ "cursor": "42", "events": [{
                "cursor": "42", "event": "post", "tag": "cafe", "uri": URI,
                "uri_hash": post().statement.uri_hash(), "version": NOW, "origin": a.domain,
            }]})),
        ),
        (_, "history") => (
            json!("?tag=%23Caf%C3%A9"),
            typed::<HistoryPage>(json!({
                "tag": "cafe", "posts": [{ "uri": URI, "version": NOW, "origin": a.domain }],
                "next": null, "complete": true,
            })),
        ),
        (_, "lookup") => {
            (json!(format!("?ring=relay&key={key}")), typed::<Owner>(json!({ "owner": b })))
        }
        (_, "status") => (
            json!(""),
            typed::<Status>(json!({
                "domain": a.domain, "url": a.url,
                "positions": [{
                    "ring": "relay", "id": a.id, "index": 0, "joined": true,
                    "predecessor": b, "successors": [b],
                }],
                "outbox": 0, "held": { "relay": 1, "storage": 0 },
            })),
        ),
        _ => panic!("{method} /v1/{name} has no example"),
    }
}

fn local_calls() -> String {
    let sections = schema::local_calls().into_iter().map(|call| {
        let (input, answer) = local_call(call.method, call.name);
        let line = format!("{} /v1/{}", call.method.to_uppercase(), call.name);
        let input = match input.as_str() {
            Some(query) => format!("```text\n{line}{query}\n```\n"),
            None => block(&input),
        };
        format!("## Local `{line}`\n\n{input}\nAnswer:\n\n{}", block(&answer))
    });
    sections.collect::<Vec<_>>().join("\n")
}
