//! What an operator keeps off a node (chapter "Security").

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::or_empty;
use crate::{Domain, Record, Statement, Tag};

/// The domains and tags that a node refuses. A domain stands for its subdomains too.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Blocks {
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Option<Vec<Domain>>")]
    pub domains: BTreeSet<Domain>,
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Option<Vec<Tag>>")]
    pub tags: BTreeSet<Tag>,
    /// If there are any, the only origins whose records are taken.
    #[serde(deserialize_with = "or_empty", skip_serializing_if = "BTreeSet::is_empty")]
    #[schemars(with = "Option<Vec<Domain>>")]
    pub allow: BTreeSet<Domain>,
}

impl Blocks {
    pub fn is_empty(&self) -> bool {
        self.domains.is_empty() && self.tags.is_empty() && self.allow.is_empty()
    }

    /// Whether the node with the domain `own` blocks this record (SEC-2).
    pub fn is_blocked(&self, record: &Record, own: &Domain) -> bool {
        self.would_block(&record.statement, &record.tag, &record.origin.domain, own)
    }

    /// As [`Blocks::is_blocked`], for a record that has yet to be signed.
    pub fn would_block(
        &self,
        statement: &Statement,
        tag: &Tag,
        origin: &Domain,
        own: &Domain,
    ) -> bool {
        let allowed = self.allow.is_empty() || origin == own || lists(&self.allow, origin.as_str());
        !allowed
            || self.tags.contains(tag)
            || lists(&self.domains, origin.as_str())
            || matches!(statement, Statement::Post { uri } if lists(&self.domains, uri.host()))
    }
}

fn lists(domains: &BTreeSet<Domain>, host: &str) -> bool {
    let mut parents = std::iter::successors(Some(host), |name| Some(name.split_once('.')?.1));
    parents.any(|name| domains.contains(name))
}
