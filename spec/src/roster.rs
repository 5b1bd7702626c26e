//! What a member says of itself for others' rosters (chapter "Roster").

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::limits::{CLOCK_SKEW, ENTRY_LIFETIME, MAX_INTEGER, MAX_KAPPA};
use crate::text::{address_in_hex, bodies, json_objects, wire_integer};
use crate::{
    BaseUrl, Code, Domain, Endpoint, Millis, Network, NodeRef, Problem, PublicKey, Ring, SecretKey,
    Signature,
};

bodies! {
    /// A member's signed word on where it is, and which positions it has.
    #[serde(remote = "Self")]
    #[schemars(rename = "RosterEntry")]
    pub struct RosterEntry {
        pub domain: Domain,
        pub url: BaseUrl,
        pub address: IpAddr,
        pub key: PublicKey,
        #[serde(deserialize_with = "wire_integer")]
        #[schemars(range(max = MAX_INTEGER))]
        pub version: Millis,
        /// The indices of its positions on the relay ring, in rising order.
        #[schemars(length(max = MAX_KAPPA))]
        pub relay: Vec<u8>,
        /// The same for the storage ring.
        #[schemars(length(max = MAX_KAPPA))]
        pub storage: Vec<u8>,
        pub signature: Signature,
    }
}

json_objects!(RosterEntry);

impl RosterEntry {
    /// `indices` is by ring.
    pub fn sign(
        NodeRef { domain, url }: NodeRef,
        address: IpAddr,
        [relay, storage]: [Vec<u8>; 2],
        version: Millis,
        network: &str,
        secret: &SecretKey,
    ) -> Self {
        let (key, signature) = (secret.public(), Signature([0; 64]));
        let mut entry = Self { domain, url, address, key, version, relay, storage, signature };
        entry.signature = secret.sign(entry.signed_text(network).as_bytes());
        entry
    }

    pub fn signed_text(&self, network: &str) -> String {
        let Self { domain, url, key, version, .. } = self;
        let joined = |ring| self.indices(ring).iter().map(u8::to_string).collect::<Vec<_>>();
        let [relay, storage] = Ring::ALL.map(|ring| joined(ring).join(","));
        let address = address_in_hex(self.address);
        format!(
            "tagring-entry-1\n{network}\n{domain}\n{url}\n{address}\n{key}\n{version}\n{relay}\n{storage}"
        )
    }

    pub fn is_signed(&self, network: &str) -> bool {
        self.key.verifies(self.signed_text(network).as_bytes(), &self.signature)
    }

    /// Checks that it could describe a peer.
    pub fn validate(&self, network: &Network) -> Result<(), Problem> {
        network.check_node(&self.node())?;
        network.check_address(self.address)?;
        for indices in [&self.relay, &self.storage] {
            if !indices.is_sorted_by(|a, b| a < b) {
                return Err(Code::Malformed.because("an entry's indices must be in rising order"));
            }
            if let Some(&highest) = indices.last() {
                network.id(&self.domain, self.address, highest)?;
            }
        }
        Ok(())
    }

    pub fn indices(&self, ring: Ring) -> &[u8] {
        match ring {
            Ring::Relay => &self.relay,
            Ring::Storage => &self.storage,
        }
    }

    /// Whether it has neither expired nor come from the future.
    pub fn is_live(&self, now: Millis) -> bool {
        now < self.version + ENTRY_LIFETIME && self.version <= now + CLOCK_SKEW
    }

    /// Whether it takes the place of the entry that a roster has for its domain.
    pub fn replaces(&self, held: &Self) -> bool {
        self.key != held.key || self.version > held.version
    }

    /// Whether its check has shown that `node` is at `address`.
    pub fn places(&self, node: &NodeRef, address: IpAddr) -> bool {
        self.node() == *node && self.address.to_canonical() == address.to_canonical()
    }

    pub fn node(&self) -> NodeRef {
        NodeRef { domain: self.domain.clone(), url: self.url.clone() }
    }

    pub fn endpoint(&self) -> Endpoint {
        Endpoint { url: self.url.clone(), address: Some(self.address) }
    }
}
