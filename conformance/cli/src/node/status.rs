//! `tagring status`.

use anyhow::Result;
use bytesize::ByteSize;
use serde_json::json;
use tagring_spec::Peer;
use tagring_spec::local::{LoadStatus, SplitStatus, Status, Subscriptions};

use super::api::{Api, Target};
use crate::output::line;

pub(super) async fn run(target: Target) -> Result<()> {
    let api = Api::of(&target.dir)?;
    let status: Status = api.get("status", &()).await?;
    let Subscriptions { subscriptions } = api.get("subscriptions", &()).await?;
    if target.json {
        let mut all = json!(status);
        all["subscriptions"] = json!(subscriptions);
        return line(all);
    }
    line(format_args!("{} at {}", status.domain, status.url))?;
    for position in &status.positions {
        let state = if position.joined { "joined" } else { "not joined yet" };
        line(format_args!("{} ring, position {:.12}: {state}", position.ring, position.id))?;
        line(format_args!("  predecessor  {}", names(position.predecessor.as_slice())))?;
        line(format_args!("  successors   {}", names(&position.successors)))?;
    }
    for LoadStatus { ring, load, capacity } in status.loads {
        let (share, per) =
            (100.0 * load as f64 / capacity as f64, ["a day", "in all"][ring as usize]);
        let (load, capacity) = (ByteSize(load), ByteSize(capacity));
        line(format_args!("{ring} load: {load} of {capacity} {per} ({share:.0}%)"))?;
    }
    for SplitStatus { ring, key, split } in status.splits {
        line(format_args!("{ring} ring, tag with key {key:.12}: level {}", split.level))?;
    }
    let held = status.held;
    line(format_args!("records held: {} as a relay, {} in storage", held.relay, held.storage))?;
    line(format_args!("records in the outbox: {}", status.outbox))?;
    if let Some(copies) = status.copies {
        line(format_args!("fewest copies of a post in the outbox: {copies}"))?;
    }
    subscriptions.iter().try_for_each(|subscription| {
        let state = if subscription.in_force { "in force" } else { "not in force yet" };
        line(format_args!("subscription to #{}: {state}", subscription.tag))
    })
}

fn names(peers: &[Peer]) -> String {
    let names: Vec<&str> = peers.iter().map(|peer| peer.domain.as_str()).collect();
    if names.is_empty() { "none".to_owned() } else { names.join(", ") }
}
