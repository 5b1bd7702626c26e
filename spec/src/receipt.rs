//! A holder's acknowledgement, in a form that a relay can pass on (chapter "Placement").

use std::fmt::Write;
use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{MAX_BATCH, MAX_LEVEL};
use crate::message::Mark;
use crate::text::{address_in_hex, bodies, json_objects};
use crate::{Id, NodeRef, PublicKey, Ring, SecretKey, Signature};

bodies! {
    /// A holder's signed word that it has these records on disk.
    #[serde(remote = "Self")]
    #[schemars(rename = "Receipt")]
    pub struct Receipt {
        pub holder: NodeRef,
        pub address: IpAddr,
        pub key: PublicKey,
        pub ring: Ring,
        #[schemars(range(max = MAX_LEVEL))]
        pub level: u8,
        /// That of the origin's `publish`.
        pub nonce: Id,
        #[schemars(length(max = MAX_BATCH))]
        pub entries: Vec<Mark>,
        pub signature: Signature,
    }
}

json_objects!(Receipt);

impl Receipt {
    pub fn sign(
        (holder, address): (NodeRef, IpAddr),
        (ring, level): (Ring, u8),
        nonce: Id,
        entries: Vec<Mark>,
        network: &str,
        secret: &SecretKey,
    ) -> Self {
        let (key, signature) = (secret.public(), Signature([0; 64]));
        let mut receipt = Self { holder, address, key, ring, level, nonce, entries, signature };
        receipt.signature = secret.sign(receipt.signed_text(network).as_bytes());
        receipt
    }

    pub fn signed_text(&self, network: &str) -> String {
        let Self { holder: NodeRef { domain, url }, key, ring, level, nonce, .. } = self;
        let address = address_in_hex(self.address);
        let mut text = format!(
            "tagring-receipt-1\n{network}\n{domain}\n{url}\n{address}\n{key}\n{ring}\n{level}\n{nonce}"
        );
        for Mark { id, version } in &self.entries {
            write!(text, "\n{id} {version}").expect("a string takes all that is written");
        }
        text
    }

    pub fn is_signed(&self, network: &str) -> bool {
        self.key.verifies(self.signed_text(network).as_bytes(), &self.signature)
    }
}
