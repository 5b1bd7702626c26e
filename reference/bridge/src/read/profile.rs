//! An actor's document: its inboxes, its keys, and whether its posts may be listed.

use serde_json::Value;

use super::consent::objection;
use super::json::{each, first, id, is};
use crate::urls::same_origin;

pub(super) const KINDS: &[&str] = &["Person", "Service", "Application", "Group", "Organization"];
const MAX_KEYS: usize = 8;
const MAX_PEM: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Profile {
    pub(crate) id: String,
    /// The address that people see and copy.
    pub(crate) page: Option<String>,
    pub(crate) inbox: Option<String>,
    pub(crate) shared_inbox: Option<String>,
    /// Each key's ID and PEM.
    pub(crate) keys: Vec<(String, String)>,
    /// Why the actor's posts may not be listed.
    pub(crate) objection: Option<String>,
}

impl Profile {
    pub(crate) fn read(actor: &Value) -> Result<Self, String> {
        let own = id(actor).filter(|_| is(actor, KINDS)).ok_or("it is not an actor")?;
        // An inbox elsewhere would let an actor aim deliveries at a third party.
        let local = |value| id(value).filter(|url| same_origin(url, &own));
        let key = |key| {
            let (id, pem) = (local(key)?, first(&key["publicKeyPem"]).as_str()?);
            (pem.len() <= MAX_PEM).then(|| (id, pem.to_owned()))
        };
        let page = first(&actor["url"]);
        Ok(Self {
            id: own.clone(),
            page: id(page).or(id(&page["href"])),
            inbox: local(&actor["inbox"]),
            shared_inbox: local(&first(&actor["endpoints"])["sharedInbox"]),
            keys: each(&actor["publicKey"]).iter().filter_map(key).take(MAX_KEYS).collect(),
            objection: objection(actor).map(str::to_owned),
        })
    }
}

/// Whom the document at a key's ID names as the owner. It is a key, an actor or a stub of one.
pub(crate) fn key_owner(document: &Value) -> Option<String> {
    id(&document["owner"]).or(id(document))
}
