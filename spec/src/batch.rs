//! One numbered piece of a relay's feed (chapter "Feeds").

use std::fmt::Write;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{DAY, MAX_BATCH, MAX_INTEGER};
use crate::text::{bodies, json_objects, wire_integer};
use crate::{Id, Millis, NodeRef, PublicKey, Record, SecretKey, Signature, Tag};

bodies! {
    /// A relay's signed word on which records of a tag come next.
    #[serde(remote = "Self")]
    #[schemars(rename = "Batch")]
    pub struct Batch {
        pub relay: NodeRef,
        pub key: PublicKey,
        pub tag: Tag,
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub number: u64,
        /// The next batch follows within this time. 0 ends the feed.
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = DAY))]
        pub within_ms: Millis,
        #[schemars(length(max = MAX_BATCH))]
        pub hashes: Vec<Id>,
        pub signature: Signature,
    }
}

json_objects!(Batch);

impl Batch {
    pub fn sign(
        (relay, tag): (NodeRef, Tag),
        number: u64,
        within_ms: Millis,
        records: &[Record],
        network: &str,
        secret: &SecretKey,
    ) -> Self {
        let hashes = records.iter().map(|record| Self::hash(record, network)).collect();
        let (key, signature) = (secret.public(), Signature([0; 64]));
        let mut batch = Self { relay, key, tag, number, within_ms, hashes, signature };
        batch.signature = secret.sign(batch.signed_text(network).as_bytes());
        batch
    }

    /// Covers all of a record, so whether a batch is whole does not depend on who can confirm it.
    pub fn hash(record: &Record, network: &str) -> Id {
        Id::hash(&[record.signed_text(network).as_bytes(), &record.signature.0])
    }

    pub fn signed_text(&self, network: &str) -> String {
        let Self { relay: NodeRef { domain, url }, key, tag, number, within_ms, .. } = self;
        let mut text = format!(
            "tagring-batch-1\n{network}\n{domain}\n{url}\n{key}\n{tag}\n{number}\n{within_ms}"
        );
        for hash in &self.hashes {
            write!(text, "\n{hash}").expect("a string takes all that is written");
        }
        text
    }

    pub fn is_signed(&self, network: &str) -> bool {
        self.key.verifies(self.signed_text(network).as_bytes(), &self.signature)
    }
}
