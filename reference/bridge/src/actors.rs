//! Other servers' actors and keys: reading them, remembering them, and telling who signed.

use crate::bridge::Bridge;
use crate::error::Fault;
use crate::posts;
use crate::read::{Profile, key_owner};
use crate::settings::Settings;
use crate::signature::Claim;
use crate::store::{Db, Sql};
use crate::time::{DAY, Millis};
use crate::urls::{canonical, origin, same_origin};

/// How long a key is trusted before its owner is asked again.
pub(crate) const KEY_LIFE: Millis = DAY;
/// How many times as fast as one stranger's keys those of all strangers may be read.
const STRANGERS_SPEED: Millis = 4;

/// Reads an actor at its ID, and remembers it.
pub(crate) async fn fetch(bridge: &Bridge, id: &str) -> Result<Profile, Fault> {
    remember(bridge, id, &bridge.remote.get(id).await?)
}

fn remember(bridge: &Bridge, id: &str, document: &serde_json::Value) -> Result<Profile, Fault> {
    let profile = Profile::read(document).map_err(|why| Fault::Failed(format!("{id}: {why}")))?;
    if profile.id != canonical(id) {
        return Err(Fault::Failed(format!("{id} answers with another actor, {}", profile.id)));
    }
    bridge.store.with(|db| save(db, &profile))?;
    Ok(profile)
}

fn save(db: &Db, profile: &Profile) -> Sql {
    let Profile { id, page, inbox, shared_inbox, keys, objection } = profile;
    db.run("DELETE FROM actors WHERE id = ?", [id])?;
    db.run(
        "INSERT INTO actors VALUES (?, ?, ?, ?, ?, ?)",
        (id, page, inbox, shared_inbox, objection, db.now),
    )?;
    for (key, pem) in keys {
        db.run("REPLACE INTO keys VALUES (?, ?, ?)", (key, id, pem))?;
    }
    match bar(db.settings, page.as_deref(), objection.clone()) {
        Some(why) => posts::withdraw_author(db, id, &why),
        None => Ok(()),
    }
}

/// Why an actor's posts may not be listed: its own objection, or a block on its page.
pub(crate) fn bar(
    settings: &Settings,
    page: Option<&str>,
    objection: Option<String>,
) -> Option<String> {
    page.and_then(|page| settings.block.url(page)).or(objection)
}

/// The actor whose key made the signature. `leaving` is an actor that the request says is deleted:
/// its key is gone, so the one remembered counts, however old.
pub(crate) async fn signer(
    bridge: &Bridge,
    claim: &Claim,
    leaving: Option<&str>,
) -> Result<String, Fault> {
    let sql =
        "SELECT owner, pem, fetched FROM keys JOIN actors ON actors.id = owner WHERE keys.id = ?";
    let known: Vec<(String, String, Millis)> =
        bridge.store.with(|db| db.all(sql, [&claim.key_id]))?;
    let known = known.into_iter().find(|(_, pem, _)| claim.is_by(pem));
    match known {
        Some((owner, _, fetched))
            if bridge.store.now() - fetched < KEY_LIFE || leaving == Some(&owner) =>
        {
            Ok(owner)
        }
        // Only the key's holder gets here, so the rate that anybody can use up does not apply.
        Some((owner, _, fetched)) => match signer_at_origin(bridge, claim).await {
            Err(Fault::Down { .. }) => Ok(owner),
            outcome => {
                // A key that its owner has not just confirmed must not count in the next outage.
                let sql = "DELETE FROM keys WHERE id = ?1 AND owner = ?2
                    AND (SELECT fetched FROM actors WHERE actors.id = ?2) <= ?3";
                bridge.store.with(|db| db.run(sql, (&claim.key_id, &owner, fetched)))?;
                outcome
            }
        },
        None if may_read_key(bridge, &claim.key_id) => signer_at_origin(bridge, claim).await,
        None => Err(Fault::down(format!("too many unknown keys to read {} now", claim.key_id))),
    }
}

/// Anybody can send a request that names a key, and a stranger can have any number of servers.
fn may_read_key(bridge: &Bridge, key_id: &str) -> bool {
    let gap = bridge.remote.gap(key_id);
    bridge.key_reads.allows(&origin(key_id).unwrap_or_default(), gap)
        && (bridge.settings().is_own(key_id)
            || bridge.key_reads.allows("strangers", gap / STRANGERS_SPEED))
}

async fn signer_at_origin(bridge: &Bridge, claim: &Claim) -> Result<String, Fault> {
    let key_id = &claim.key_id;
    let url = key_id.split('#').next().unwrap_or_default();
    let document = bridge.remote.get_now(url).await?;
    let owner = key_owner(&document).filter(|owner| same_origin(owner, url));
    let owner =
        owner.ok_or_else(|| Fault::Refused(format!("{key_id} has no owner on its server")))?;
    // Only the owner's own document says which keys it has.
    let profile = if owner == url {
        remember(bridge, url, &document)?
    } else {
        remember(bridge, &owner, &bridge.remote.get_now(&owner).await?)?
    };
    match profile.keys.iter().find(|(id, _)| id == key_id) {
        Some((_, pem)) if claim.is_by(pem) => Ok(profile.id),
        Some(_) => Err(Fault::Refused(format!(
            "the signature does not verify under {key_id}, for a request to {}",
            bridge.settings().url
        ))),
        None => Err(Fault::Refused(format!("{owner} does not list the key {key_id}"))),
    }
}
