//! The pure functions that vectors exercise, from JSON to JSON (chapter "Vectors").

mod confirm;

use std::net::IpAddr;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::address::{self, AddressRange};
use crate::digest::{Digest, Entry, Range};
use crate::limits::MAX_LEVEL;
use crate::message::{Operation, Request};
use crate::placement::{self, Position};
use crate::signature::Headers;
use crate::{
    Batch, Blocks, Code, Domain, Grain, Id, Net, Network, NodeRef, PostUri, Problem, Receipt,
    Record, Ring, RosterEntry, Shard, Split, Statement, Tag,
};

type Function = fn(&Value) -> Result<Value, Problem>;

/// Every function, by its name in `eval`.
pub const FUNCTIONS: &[(&str, Function)] = &[
    ("net", net),
    ("node_id", node_id),
    ("add", add),
    ("in_interval", in_interval),
    ("normalise_tag", normalise_tag),
    ("replica_keys", replica_keys),
    ("holders", holders),
    ("successor_list", successor_list),
    ("sign_record", sign_record),
    ("check_record", check_record),
    ("supersedes", supersedes),
    ("digest", digest),
    ("record_size", record_size),
    ("newer_split", newer_split),
    ("shard_range", shard_range),
    ("blocked", blocked),
    ("sign_request", sign_request),
    ("verify_request", verify_request),
    ("check_request", check_request),
    ("check_reply", check_reply),
    ("sign_receipt", sign_receipt),
    ("sign_batch", sign_batch),
    ("sign_entry", sign_entry),
    ("may_dial", may_dial),
    ("receive", confirm::receive),
    ("confirm_record", confirm::confirm_record),
    ("verify_successors", confirm::verify_successors),
    ("is_receiver", confirm::is_receiver),
    ("may_reuse", confirm::may_reuse),
];

/// The functions that an adapter may lack and still earn a profile.
pub const OPTIONAL: &[&str] = &[
    "sign_receipt",
    "sign_batch",
    "sign_entry",
    "receive",
    "confirm_record",
    "verify_successors",
    "is_receiver",
    "may_reuse",
];

/// Runs a function, if there is one of that name.
pub fn eval(function: &str, input: &Value) -> Option<Result<Value, Problem>> {
    FUNCTIONS.iter().find(|(name, _)| *name == function).map(|(_, run)| run(input))
}

fn net(input: &Value) -> Result<Value, Problem> {
    Ok(json!(Net::of(field(input, "address")?, field(input, "prefix_bits")?)?.to_string()))
}

fn node_id(input: &Value) -> Result<Value, Problem> {
    let (prefix_bits, kappa) = (field(input, "prefix_bits")?, field(input, "kappa")?);
    let network = Network { prefix_bits, kappa, ..Network::local("eval") };
    let domain: Domain = field(input, "domain")?;
    Ok(json!(network.id(&domain, field(input, "address")?, field(input, "index")?)?))
}

fn add(input: &Value) -> Result<Value, Problem> {
    Ok(json!(field::<Id>(input, "a")? + field(input, "b")?))
}

fn in_interval(input: &Value) -> Result<Value, Problem> {
    let key: Id = field(input, "key")?;
    let test = if field(input, "closed")? { Id::within } else { Id::between };
    Ok(json!(test(key, field(input, "from")?, field(input, "to")?)))
}

fn normalise_tag(input: &Value) -> Result<Value, Problem> {
    Ok(json!(Tag::normalise(&field::<String>(input, "text")?)?))
}

fn replica_keys(input: &Value) -> Result<Value, Problem> {
    let (ring, level): (Ring, u8) = (field(input, "ring")?, field(input, "level")?);
    if level > MAX_LEVEL {
        return Err(Code::Malformed.because("level must be 0 to 6"));
    }
    let uri_hash = if level == 0 { Id::ZERO } else { field::<PostUri>(input, "uri")?.uri_hash() };
    Ok(json!(placement::replica_keys(ring.shard_key(&field(input, "tag")?, level, uri_hash))))
}

fn holders(input: &Value) -> Result<Value, Problem> {
    let (prefix_bits, zone_bits): (u8, Option<u8>) =
        (field(input, "prefix_bits")?, field(input, "zone_bits")?);
    Ok(ids(placement::holders(
        field(input, "key")?,
        &field::<Vec<Point>>(input, "positions")?,
        &field::<Vec<IpAddr>>(input, "without")?,
        field(input, "copies")?,
        Grain { prefix_bits, zone_bits: zone_bits.unwrap_or(prefix_bits) },
    )))
}

fn successor_list(input: &Value) -> Result<Value, Problem> {
    Ok(ids(placement::successor_list(
        &field(input, "own")?,
        &field::<Vec<Point>>(input, "candidates")?,
        field(input, "successors")?,
        field(input, "prefix_bits")?,
    )))
}

fn sign_record(input: &Value) -> Result<Value, Problem> {
    let (unsigned, network) = (&input["record"], field::<String>(input, "network")?);
    let record = Record::sign(
        Statement::deserialize(unsigned)?,
        field(unsigned, "tag")?,
        field(unsigned, "version")?,
        field(unsigned, "origin")?,
        &network,
        &field(input, "secret_key")?,
    );
    Ok(json!({ "text": record.signed_text(&network), "signature": record.signature }))
}

fn sign_batch(input: &Value) -> Result<Value, Problem> {
    let (unsigned, network) = (&input["batch"], field::<String>(input, "network")?);
    let batch = Batch::sign(
        (field(unsigned, "relay")?, field(unsigned, "tag")?),
        field(unsigned, "number")?,
        field(unsigned, "within_ms")?,
        &field::<Vec<Record>>(input, "records")?,
        &network,
        &field(input, "secret_key")?,
    );
    Ok(json!({ "text": batch.signed_text(&network), "signature": batch.signature }))
}

fn sign_receipt(input: &Value) -> Result<Value, Problem> {
    let (unsigned, network) = (&input["receipt"], field::<String>(input, "network")?);
    let receipt = Receipt::sign(
        (field(unsigned, "holder")?, field(unsigned, "address")?),
        (field(unsigned, "ring")?, field(unsigned, "level")?),
        field(unsigned, "nonce")?,
        field(unsigned, "entries")?,
        &network,
        &field(input, "secret_key")?,
    );
    Ok(json!({ "text": receipt.signed_text(&network), "signature": receipt.signature }))
}

fn sign_entry(input: &Value) -> Result<Value, Problem> {
    let (unsigned, network) = (&input["entry"], field::<String>(input, "network")?);
    let entry = RosterEntry::sign(
        field(input, "entry")?,
        field(unsigned, "address")?,
        [field(unsigned, "relay")?, field(unsigned, "storage")?],
        field(unsigned, "version")?,
        &network,
        &field(input, "secret_key")?,
    );
    Ok(json!({ "text": entry.signed_text(&network), "signature": entry.signature }))
}

fn check_record(input: &Value) -> Result<Value, Problem> {
    let (record, network): (Record, Network) = (field(input, "record")?, field(input, "network")?);
    record.verify(&network)?;
    record.check(&network, field(input, "now")?)?;
    Ok(json!(record.place()))
}

fn supersedes(input: &Value) -> Result<Value, Problem> {
    let offered: Record = field(input, "offered")?;
    Ok(json!(offered.supersedes(&field(input, "held")?, field(input, "confirmed")?)))
}

fn digest(input: &Value) -> Result<Value, Problem> {
    let (range, since): (Range, u64) = (field(input, "range")?, field(input, "since")?);
    let entries: Vec<Entry> = field(input, "entries")?;
    let counted = entries.iter().filter(|e| range.contains(e.place()) && e.version >= since);
    Ok(json!(counted.map(|entry| Digest::of(entry.id, entry.version)).sum::<Digest>()))
}

fn record_size(input: &Value) -> Result<Value, Problem> {
    Ok(json!(field::<Record>(input, "record")?.size()))
}

fn newer_split(input: &Value) -> Result<Value, Problem> {
    Ok(json!(field::<Split>(input, "offered")?.is_newer_than(field(input, "held")?)))
}

fn shard_range(input: &Value) -> Result<Value, Problem> {
    let (tag, level, number) =
        (field(input, "key")?, field(input, "level")?, field(input, "shard")?);
    let shard = Shard { tag, level, number };
    if level > MAX_LEVEL || shard.number >> level != 0 {
        return Err(Code::Malformed.because("level must be 0 to 6, and shard below 2^level"));
    }
    Ok(json!({ "key": shard.key(), "range": shard.range() }))
}

fn blocked(input: &Value) -> Result<Value, Problem> {
    let blocks: Blocks = field(input, "blocks")?;
    Ok(json!(blocks.is_blocked(&field(input, "record")?, &field(input, "own")?)))
}

fn sign_request(input: &Value) -> Result<Value, Problem> {
    let target: String = field(input, "target")?;
    let headers = Headers::sign(
        &target,
        field::<String>(input, "body")?.as_bytes(),
        &field::<String>(input, "network")?,
        field(input, "created")?,
        &field::<String>(input, "nonce")?,
        &field(input, "secret_key")?,
    );
    Ok(json!({ "base": headers.base(&target), "headers": headers }))
}

fn verify_request(input: &Value) -> Result<Value, Problem> {
    let signed = field::<Headers>(input, "headers")?.verify(
        &field::<String>(input, "target")?,
        field::<String>(input, "body")?.as_bytes(),
        &field::<String>(input, "network")?,
        field(input, "now")?,
    )?;
    Ok(json!(signed.key))
}

fn check_request(input: &Value) -> Result<Value, Problem> {
    let (from, request) = parse_request(input, "body")?;
    request.validate(&from, &field(input, "network")?)?;
    Ok(json!(true))
}

fn check_reply(input: &Value) -> Result<Value, Problem> {
    let (_, request) = parse_request(input, "request")?;
    let reply = request.operation().parse_reply(field::<String>(input, "body")?.as_bytes())?;
    reply.validate(&request, &field(input, "network")?)?;
    Ok(json!(true))
}

fn may_dial(input: &Value) -> Result<Value, Problem> {
    let allowed: Vec<AddressRange> = field(input, "allowed")?;
    Ok(json!(address::may_dial(field(input, "address")?, &allowed)))
}

fn parse_request(input: &Value, name: &str) -> Result<(NodeRef, Request), Problem> {
    field::<Operation>(input, "operation")?.parse_request(field::<String>(input, name)?.as_bytes())
}

fn field<T: DeserializeOwned>(input: &Value, name: &str) -> Result<T, Problem> {
    T::deserialize(&input[name])
        .map_err(|error| Code::Malformed.because(format!("{name}: {error}")))
}

/// A position with any ID, so that vectors can hit exact boundaries.
#[derive(Clone, Deserialize)]
struct Point {
    id: Id,
    address: IpAddr,
}

impl Position for Point {
    fn id(&self) -> Id {
        self.id
    }

    fn address(&self) -> IpAddr {
        self.address
    }
}

fn ids(points: Vec<Point>) -> Value {
    points.iter().map(|point| json!(point.id)).collect()
}
