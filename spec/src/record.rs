//! Signed records and how they merge (chapter "Records").

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::digest::{Entry, Place};
use crate::limits::{CLOCK_SKEW, LEASE, MAX_INTEGER, POST_LIFETIME};
use crate::text::{read_from_objects, wire_integer};
use crate::{
    Code, Domain, Id, Millis, Network, NetworkKind, NodeRef, PostUri, Problem, PublicKey, Ring,
    SecretKey, Signature, Tag,
};

/// What a record says about its tag.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Statement {
    /// The post at `uri` has the tag.
    Post { uri: PostUri },
    /// The post whose URI has this hash no longer has the tag.
    Retraction { uri_hash: Id },
    /// The origin wants the tag's posts for one lease.
    Subscription,
    /// The origin no longer wants them.
    Unsubscription,
}

impl Statement {
    /// The `kind` on the wire.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Post { .. } => "post",
            Self::Retraction { .. } => "retraction",
            Self::Subscription => "subscription",
            Self::Unsubscription => "unsubscription",
        }
    }

    /// The ring that holds records of this kind.
    pub fn ring(&self) -> Ring {
        match self {
            Self::Post { .. } | Self::Retraction { .. } => Ring::Storage,
            Self::Subscription | Self::Unsubscription => Ring::Relay,
        }
    }

    /// `H(uri)`, for a post or a retraction.
    pub fn uri_hash(&self) -> Option<Id> {
        match self {
            Self::Post { uri } => Some(uri.uri_hash()),
            Self::Retraction { uri_hash } => Some(*uri_hash),
            Self::Subscription | Self::Unsubscription => None,
        }
    }

    /// The ID shared by all versions of what `origin` says on this subject (REC-2).
    pub fn record_id(&self, tag: &Tag, origin: &Domain) -> Id {
        let (tag, origin) = (tag.as_str().as_bytes(), origin.as_str().as_bytes());
        match self.uri_hash() {
            Some(hash) => {
                let hash = hash.to_bytes();
                let mut id = Id::hash(&[b"post\0", tag, b"\0", origin, b"\0", &hash]).to_bytes();
                id[0] = hash[0];
                Id::from_bytes(id)
            }
            None => Id::hash(&[b"subscription\0", tag, b"\0", origin]),
        }
    }
}

/// How long a record on `ring` lives after its version.
pub fn lifetime(ring: Ring) -> Millis {
    match ring {
        Ring::Relay => LEASE,
        Ring::Storage => POST_LIFETIME,
    }
}

/// A statement about a tag, signed by its origin.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct RecordFields {
    #[serde(flatten)]
    pub statement: Statement,
    pub tag: Tag,
    /// When the origin signed, in milliseconds since 1970. The higher version wins.
    #[schemars(range(max = MAX_INTEGER))]
    pub version: Millis,
    pub origin: NodeRef,
    pub key: PublicKey,
    pub signature: Signature,
}

impl RecordFields {
    /// The text that the signature covers (REC-1).
    pub fn signed_text(&self, network: &str) -> String {
        let Self { statement, tag, version, origin: NodeRef { domain, url }, key, .. } = self;
        let subject = match statement {
            Statement::Post { uri } => uri.as_str(),
            Statement::Retraction { uri_hash } => &uri_hash.to_string(),
            Statement::Subscription | Statement::Unsubscription => "",
        };
        let (kind, tag, domain, url) =
            (statement.kind(), tag.as_str(), domain.as_str(), url.as_str());
        let (version, key) = (&version.to_string(), &key.to_string());
        ["tagring-record-1", network, kind, tag, version, domain, url, key, subject].join("\n")
    }
}

/// A record as it is read. With `flatten`, serde would copy each field once more, and would take a
/// number as `kind`.
#[derive(Deserialize)]
#[serde(remote = "Self")]
struct Written {
    kind: String,
    /// A record of another kind does not know this field, whatever its type (MSG-3).
    #[serde(default)]
    uri: serde_json::Value,
    #[serde(default)]
    uri_hash: serde_json::Value,
    tag: Tag,
    #[serde(deserialize_with = "wire_integer")]
    version: Millis,
    origin: NodeRef,
    key: PublicKey,
    signature: Signature,
}

read_from_objects!(Written);

impl<'de> Deserialize<'de> for RecordFields {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Written { kind, uri, uri_hash, tag, version, origin, key, signature } =
            Deserialize::deserialize(from)?;
        let fault = |name, error| serde::de::Error::custom(format!("{name}: {error}"));
        let statement = match kind.as_str() {
            "post" => {
                Statement::Post { uri: PostUri::deserialize(uri).map_err(|e| fault("uri", e))? }
            }
            "retraction" => Statement::Retraction {
                uri_hash: Id::deserialize(uri_hash).map_err(|e| fault("uri_hash", e))?,
            },
            "subscription" => Statement::Subscription,
            "unsubscription" => Statement::Unsubscription,
            _ => {
                let kinds = &["post", "retraction", "subscription", "unsubscription"];
                return Err(serde::de::Error::unknown_variant(&kind, kinds));
            }
        };
        Ok(Self { statement, tag, version, origin, key, signature })
    }
}

/// A record with its place worked out. Cheap to clone. Parsing one does not verify it.
#[derive(Clone, PartialEq, Eq)]
pub struct Record(Arc<(Place, RecordFields)>);

impl Record {
    /// Signs a statement as `origin` on the network called `network`.
    pub fn sign(
        statement: Statement,
        tag: Tag,
        version: Millis,
        origin: NodeRef,
        network: &str,
        secret: &SecretKey,
    ) -> Self {
        let (key, signature) = (secret.public(), Signature([0; 64]));
        let mut fields = RecordFields { statement, tag, version, origin, key, signature };
        fields.signature = secret.sign(fields.signed_text(network).as_bytes());
        fields.into()
    }

    pub fn id(&self) -> Id {
        self.place().id
    }

    /// Where the record sorts for repair: its tag's key, then its ID.
    pub fn place(&self) -> Place {
        self.0.0
    }

    /// The record's place and version.
    pub fn entry(&self) -> Entry {
        let Place { key, id } = self.place();
        Entry { key, id, version: self.version }
    }

    pub fn ring(&self) -> Ring {
        self.statement.ring()
    }

    /// What the record stands for in a node's load, in bytes.
    pub fn size(&self) -> u64 {
        let uri = match &self.statement {
            Statement::Post { uri } => uri.as_str().len(),
            _ => 0,
        };
        1536 + 2 * (self.tag.as_str().len() + self.origin.domain.as_str().len() + uri) as u64
    }

    /// Whether the record has expired at `now` (REC-5).
    pub fn expired(&self, now: Millis) -> bool {
        self.version + lifetime(self.ring()) <= now
    }

    /// Checks the signature, and that the origin's URL may be dialled (REC-3, NET-1).
    pub fn verify(&self, network: &Network) -> Result<(), Problem> {
        Self::verify_each(&[self], network).remove(0)
    }

    /// The same for several.
    pub fn verify_each(records: &[&Self], network: &Network) -> Vec<Result<(), Problem>> {
        let texts: Vec<_> =
            records.iter().map(|record| record.signed_text(&network.name)).collect();
        let claims = records.iter().zip(&texts);
        let claims: Vec<_> =
            claims.map(|(it, text)| (&it.key, text.as_bytes(), &it.signature)).collect();
        let judge = |(record, is_signed): (&&Self, bool)| {
            network.check_node(&record.origin)?;
            if !is_signed {
                return Err(Code::BadSignature.because("the record's signature does not verify"));
            }
            Ok(())
        };
        records.iter().zip(PublicKey::verify_each(&claims)).map(judge).collect()
    }

    /// Checks the record's time, and that its origin may say this (REC-4, REC-5, REC-6).
    /// On a public network the post's host has to be asked instead (PUBLIC-5).
    pub fn check(&self, network: &Network, now: Millis) -> Result<(), Problem> {
        if let (Statement::Post { uri }, NetworkKind::Local) = (&self.statement, network.kind) {
            network.check_origin(&self.origin.domain, uri)?;
        }
        if self.expired(now) {
            return Err(Code::Expired.because("the record has expired"));
        }
        if self.version > now.saturating_add(CLOCK_SKEW) {
            return Err(Code::FromFuture.because("the record's version lies in the future"));
        }
        Ok(())
    }

    /// Whether this record replaces `held` (REC-8). `confirmed` is about this record's key.
    pub fn supersedes(&self, held: &Self, confirmed: bool) -> bool {
        self.id() == held.id() && self.version > held.version && (confirmed || self.key == held.key)
    }
}

impl From<RecordFields> for Record {
    fn from(fields: RecordFields) -> Self {
        let key = fields.statement.ring().key(&fields.tag);
        let id = fields.statement.record_id(&fields.tag, &fields.origin.domain);
        Self(Arc::new((Place { key, id }, fields)))
    }
}

impl Deref for Record {
    type Target = RecordFields;

    fn deref(&self) -> &RecordFields {
        &self.0.1
    }
}

impl std::hash::Hash for Record {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.id(), self.version).hash(state);
    }
}

impl fmt::Debug for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, id) = (self.statement.kind(), self.id());
        write!(f, "{kind} {id:.8} of #{} v{} by {}", self.tag, self.version, self.origin.domain)
    }
}

impl Serialize for Record {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        RecordFields::serialize(self, serializer)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        RecordFields::deserialize(from).map(Self::from)
    }
}

impl JsonSchema for Record {
    fn schema_name() -> Cow<'static, str> {
        "Record".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        RecordFields::json_schema(generator)
    }
}
