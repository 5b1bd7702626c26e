//! The cases, each with the result that the chapters demand.
//!
//! They take only SHA-256, Ed25519 and 256-bit addition from the spec crate. Every formula is
//! written out again from its chapter, so that the crate and the vectors check each other.

/// A list of vectors. `["ID ID"]` cites requirements for the rows that follow it, and a row is
/// `"name" "reason" input => result;`.
macro_rules! cases {
    ($([$ids:literal] $($name:literal $reason:literal $input:expr => $result:expr;)+)+) => {
        vec![$($(tagring_spec::vector::Vector {
            name: $name.to_owned(),
            requirements: $ids.split(' ').map(str::to_owned).collect(),
            reason: $reason.to_owned(),
            input: $input,
            expected: $crate::cases::Outcome::expected($result),
        }),+),+]
    };
}

mod alerts;
mod balance;
mod blocks;
mod confirm;
mod ed25519;
mod feeds;
mod fixtures;
mod identity;
mod placement;
mod public;
mod receipts;
mod records;
mod replies;
mod requests;
mod ring;
mod roster;
mod signatures;
mod splitting;
mod tags;

use serde_json::{Value, json};
use tagring_spec::vector::{Expected, Vector};
use tagring_spec::{Code, Id};

/// Each function's name and cases.
pub(crate) fn all() -> [(&'static str, Vec<Vector>); 29] {
    [
        ("net", identity::net()),
        ("node_id", identity::node_id()),
        ("add", ring::add()),
        ("in_interval", ring::in_interval()),
        ("normalise_tag", tags::normalise_tag()),
        ("replica_keys", placement::replica_keys()),
        ("holders", placement::holders()),
        ("successor_list", ring::successor_list()),
        ("sign_record", records::sign_record()),
        ("check_record", records::check_record()),
        ("supersedes", records::supersedes()),
        ("digest", records::digest()),
        ("record_size", balance::record_size()),
        ("newer_split", splitting::newer_split()),
        ("shard_range", splitting::shard_range()),
        ("blocked", blocks::blocked()),
        ("sign_request", signatures::sign_request()),
        ("verify_request", signatures::verify_request()),
        ("check_request", requests::check_request()),
        ("check_reply", replies::check_reply()),
        ("sign_receipt", receipts::sign_receipt()),
        ("sign_batch", feeds::sign_batch()),
        ("sign_entry", roster::sign_entry()),
        ("may_dial", public::may_dial()),
        ("receive", confirm::receive()),
        ("confirm_record", confirm::confirm_record()),
        ("verify_successors", confirm::verify_successors()),
        ("is_receiver", confirm::is_receiver()),
        ("may_reuse", confirm::may_reuse()),
    ]
}

/// What a row may state as its result: an error code, or a value.
trait Outcome {
    fn expected(self) -> Expected;
}

impl Outcome for Code {
    fn expected(self) -> Expected {
        Expected::Error(self)
    }
}

macro_rules! values {
    ($($kind:ty),*) => {
        $(impl Outcome for $kind {
            fn expected(self) -> Expected {
                Expected::Value(json!(self))
            }
        })*
    };
}

values!(bool, u32, &str, String, Id, Vec<Id>, Value);
