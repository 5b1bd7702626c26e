//! The nodes, records and points that cases are made of. They match the chapter "Examples".

use serde::Serialize;
use serde_json::{Value, json};
use tagring_spec::{Id, SecretKey};

pub(super) const NETWORK: &str = "example";
pub(super) const NOW: u64 = 1_800_000_000_000;
pub(super) const MAX_INTEGER: u64 = 9_007_199_254_740_991;
pub(super) const URI: &str = "https://a.example/posts/1";

/// Changes to one field of a JSON value, named by a JSON pointer.
pub(super) trait Edit {
    fn with(&self, pointer: &str, value: impl Serialize) -> Value;
    fn lacking(&self, pointer: &str) -> Value;
}

impl Edit for Value {
    fn with(&self, pointer: &str, value: impl Serialize) -> Value {
        edit(self, pointer, |fields, name| drop(fields.insert(name.to_owned(), json!(value))))
    }

    fn lacking(&self, pointer: &str) -> Value {
        edit(self, pointer, |fields, name| drop(fields.shift_remove(name).expect(pointer)))
    }
}

fn edit(
    value: &Value,
    pointer: &str,
    change: impl FnOnce(&mut serde_json::Map<String, Value>, &str),
) -> Value {
    let (parent, name) = pointer.rsplit_once('/').expect(pointer);
    let mut edited = value.clone();
    change(edited.pointer_mut(parent).and_then(Value::as_object_mut).expect(pointer), name);
    edited
}

/// A string's content, or any other value as JSON.
pub(super) fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub(super) fn hash(text: &str) -> Id {
    Id::hash(&[text.as_bytes()])
}

/// The ID whose first byte is `byte`, and whose others are zero.
pub(super) fn at(byte: u8) -> Id {
    Id::shifted(byte.into(), 248)
}

/// A small number as an ID.
pub(super) fn n(number: u64) -> Id {
    Id::shifted(number, 0)
}

/// An address in the host's own /48.
pub(super) fn address(host: u8) -> String {
    format!("2001:db8:{host:x}::1")
}

/// The same address as it stands in a signed text.
pub(super) fn address_in_hex(host: u8) -> String {
    format!("20010db8{host:04x}{:020x}", 1)
}

pub(super) fn point(id: Id, address: &str) -> Value {
    json!({ "id": id, "address": address })
}

/// Points, each given as the first byte of its ID and its host.
pub(super) fn points(list: &[(u8, u8)]) -> Vec<Value> {
    list.iter().map(|&(byte, host)| point(at(byte), &address(host))).collect()
}

/// IDs, each given as its first byte.
pub(super) fn ids(bytes: &[u8]) -> Vec<Id> {
    bytes.iter().copied().map(at).collect()
}

/// A valid domain of 193 to 255 bytes, but for its length.
pub(super) fn long_domain(bytes: usize) -> String {
    format!("{0}.{0}.{0}.{1}", "a".repeat(63), "b".repeat(bytes - 192))
}

/// `start`, filled up to `bytes`.
pub(super) fn padded(start: &str, bytes: usize) -> String {
    start.to_owned() + &"x".repeat(bytes - start.len())
}

pub(super) fn network() -> Value {
    json!({ "name": NETWORK, "kind": "local", "prefix_bits": 48, "kappa": 16, "copies": 4 })
}

/// The private key that is 32 times this byte.
pub(super) fn secret(byte: u8) -> SecretKey {
    SecretKey::from_seed([byte; 32])
}

/// The domain and URL of a host. Hosts 1 to 4 are `a.example` to `d.example`.
pub(super) fn node(host: u8) -> Value {
    let label = if host <= 4 { char::from(b'a' + host - 1).into() } else { format!("n{host}") };
    let port = 7000 + u16::from(host);
    json!({ "domain": format!("{label}.example"), "url": format!("http://127.0.0.1:{port}") })
}

/// ID-1, from a net in hex.
pub(super) fn derive_id(net: &str, domain: &str, index: u8) -> Id {
    let a = Id::hash(&[&hex::decode(net).expect(net), &[index]]).to_bytes();
    let d = Id::hash(&[domain.as_bytes(), &[index]]).to_bytes();
    Id::from_bytes([&a[0..8], &d[0..16], &a[8..16]].concat().try_into().expect("32 bytes"))
}

/// A host's position at `index`.
pub(super) fn peer(host: u8, index: u8) -> Value {
    peer_in(host, index, &address(host), &format!("20010db8{host:04x}0000"))
}

/// A host's position at another address, whose net is `net`.
pub(super) fn peer_in(host: u8, index: u8, address: &str, net: &str) -> Value {
    let node = node(host);
    let id = derive_id(net, &text(&node["domain"]), index);
    json!({
        "id": id, "index": index, "domain": node["domain"], "address": address, "url": node["url"],
    })
}

/// An unsigned record of `a.example` under `cafe`.
pub(super) fn draft(kind: &str) -> Value {
    let record = json!({ "kind": kind, "tag": "cafe", "version": NOW, "origin": node(1) });
    match kind {
        "post" => record.with("/uri", URI),
        "retraction" => record.with("/uri_hash", hash(URI)),
        _ => record,
    }
}

/// The nine lines of REC-1.
pub(super) fn signed_text(record: &Value, network: &str, secret: &SecretKey) -> String {
    let field = |pointer| record.pointer(pointer).map(text).unwrap_or_default();
    let lines = [
        "tagring-record-1".to_owned(),
        network.to_owned(),
        field("/kind"),
        field("/tag"),
        field("/version"),
        field("/origin/domain"),
        field("/origin/url"),
        secret.public().to_string(),
        field("/uri") + &field("/uri_hash"),
    ];
    lines.join("\n")
}

pub(super) fn signed_by(record: &Value, network: &str, secret: &SecretKey) -> Value {
    let signature = secret.sign(signed_text(record, network, secret).as_bytes());
    record.with("/key", secret.public()).with("/signature", signature)
}

/// A record signed with the key of `a.example`.
pub(super) fn signed(record: &Value) -> Value {
    signed_by(record, NETWORK, &secret(1))
}

/// A signed record of this kind.
pub(super) fn record(kind: &str) -> Value {
    signed(&draft(kind))
}

/// A post that was signed with one field changed.
pub(super) fn post_with(pointer: &str, value: impl Serialize) -> Value {
    signed(&draft("post").with(pointer, value))
}

/// A record's tag key `K` and its ID (PLACE-1, REC-2).
pub(super) fn place(record: &Value) -> Value {
    let (tag, domain) = (text(&record["tag"]), text(&record["origin"]["domain"]));
    let uri_hash: Option<Id> = match record["kind"].as_str() {
        Some("post") => Some(hash(&text(&record["uri"]))),
        Some("retraction") => Some(text(&record["uri_hash"]).parse().expect("a hash")),
        _ => None,
    };
    let (ring, id) = match uri_hash {
        Some(uri_hash) => {
            let subject = format!("post\0{tag}\0{domain}\0");
            let mut id = Id::hash(&[subject.as_bytes(), &uri_hash.to_bytes()]).to_bytes();
            id[0] = uri_hash.to_bytes()[0];
            ("storage", Id::from_bytes(id))
        }
        None => ("relay", hash(&format!("subscription\0{tag}\0{domain}"))),
    };
    json!({ "key": hash(&format!("{ring}\0{tag}")), "id": id })
}

/// The range between two places, each given as its key and ID.
pub(super) fn range(first: (Id, Id), last: (Id, Id)) -> Value {
    json!({ "first": { "key": first.0, "id": first.1 }, "last": { "key": last.0, "id": last.1 } })
}

/// A split whose posts all lie at this level.
pub(super) fn split(level: u8) -> Value {
    json!({ "level": level, "version": NOW, "load": 500_000, "reach": level })
}

/// A valid request of `a.example`.
pub(super) fn request(operation: &str) -> Value {
    let (post, to) = (record("post"), &peer(4, 0)["id"]);
    let fields = match operation {
        "lookup" => json!({ "ring": "storage", "key": peer(2, 0)["id"] }),
        "neighbours" => json!({ "ring": "storage", "to": to }),
        "notify" => json!({ "ring": "storage", "to": to, "peer": peer(1, 0) }),
        "publish" => json!({ "level": 0, "records": [post] }),
        "deliver" => json!({ "records": [post] }),
        "store" => json!({ "ring": "storage", "level": 0, "records": [post] }),
        "offer" => {
            let entry = place(&post).with("/version", NOW);
            json!({ "ring": "storage", "level": 0, "entries": [entry] })
        }
        "compare" => {
            let all = range((Id::ZERO, Id::ZERO), (Id::MAX, Id::MAX));
            json!({ "ring": "storage", "since": 0, "ranges": [all] })
        }
        "history" | "changes" => json!({ "tag": "cafe", "since": 0, "limit": 100 }),
        "split" => json!({ "ring": "storage", "key": place(&post)["key"], "split": split(1) }),
        "load" => json!({ "ring": "storage", "ids": [peer(1, 1)["id"], peer(1, 2)["id"]] }),
        "alert" => json!({ "ring": "storage" }),
        "roster" => json!({ "since": 0 }),
        "forward" => {
            json!({ "tag": "cafe", "depth": 1, "subscriptions": [record("subscription")] })
        }
        "missed" => json!({ "tag": "cafe", "after": NOW * 1000 }),
        "fetch" => json!({ "ids": [place(&post)["id"]] }),
        _ => panic!("{operation} is no operation"),
    };
    fields.with("/from", node(1))
}
