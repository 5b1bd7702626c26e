//! `tagring subscribe` and `unsubscribe`.

use anyhow::Result;
use serde_json::json;
use tagring_spec::limits::{MAX_BATCH, MAX_WAIT};
use tagring_spec::local::{Event, Events, EventsQuery, Kind, Subscriptions, TagsCall};
use tagring_spec::{Code, Problem, Tag};

use super::api::{Api, POLL, Target};
use super::interrupt;
use crate::output::{line, note};

#[derive(clap::Args)]
pub(crate) struct Subscribe {
    #[command(flatten)]
    tags: Tags,
    /// Continue after the event with this `cursor`; 0 is the oldest that the node has kept
    #[arg(long, value_name = "CURSOR", default_value = "now")]
    after: String,
}

#[derive(clap::Args)]
pub(crate) struct Tags {
    #[command(flatten)]
    target: Target,
    /// Hashtags, as people write them
    #[arg(value_name = "TAG", required = true)]
    tags: Vec<String>,
}

pub(super) async fn subscribe(args: Subscribe) -> Result<()> {
    let interrupt = interrupt()?;
    tokio::select! {
        failure = follow(args) => failure,
        () = interrupt => Ok(()),
    }
}

pub(super) async fn unsubscribe(Tags { target, tags }: Tags) -> Result<()> {
    let left: Subscriptions =
        Api::of(&target.dir)?.post("unsubscribe", &TagsCall::of(tags)).await?;
    if target.json {
        return line(json!(left));
    }
    line(format_args!("Unsubscribed. Tags still followed: {}.", left.subscriptions.len()))
}

async fn follow(Subscribe { tags: Tags { target, tags }, after }: Subscribe) -> Result<()> {
    let api = Api::of(&target.dir)?;
    let wanted: Vec<Tag> = tags.iter().map(|tag| Tag::normalise(tag)).collect::<Result<_, _>>()?;
    let mut query = EventsQuery { after: Some(after), limit: Some(MAX_BATCH), wait_ms: None };
    // Before subscribing, so that no event falls between the two.
    let mut page: Events = api.get("events", &query).await?;

    let call = TagsCall { tags, only_named: Some(true) };
    let mut state: Subscriptions = api.post("subscribe", &call).await?;
    while state.subscriptions.iter().any(|s| wanted.contains(&s.tag) && !s.in_force) {
        tokio::time::sleep(POLL).await;
        state = api.post("subscribe", &call).await?;
    }
    let names: Vec<String> = wanted.iter().map(|tag| format!("#{tag}")).collect();
    note(format_args!("subscribed to {}", names.join(" ")));

    query.wait_ms = Some(MAX_WAIT);
    loop {
        for event in page.events.iter().filter(|event| wanted.contains(&event.tag)) {
            line(if target.json { json!(event).to_string() } else { describe(event) })?;
        }
        query.after = Some(page.cursor);
        page = next_page(&api, &query).await?;
    }
}

/// Outlasts a restart of the node, which then catches up.
async fn next_page(api: &Api, query: &EventsQuery) -> Result<Events> {
    let mut told = false;
    loop {
        match api.get("events", query).await {
            Err(error)
                if error.downcast_ref::<Problem>().is_none_or(|p| p.code == Code::Unavailable) =>
            {
                if !std::mem::replace(&mut told, true) {
                    note(format_args!("{error}; waiting for it"));
                }
                tokio::time::sleep(4 * POLL).await;
            }
            outcome => return outcome,
        }
    }
}

fn describe(Event { event, tag, uri, uri_hash, .. }: &Event) -> String {
    let kind = if *event == Kind::Post { "post" } else { "retraction" };
    match uri {
        Some(uri) => format!("{kind} #{tag} {uri}"),
        None => format!("{kind} #{tag} of the URI with SHA-256 {uri_hash}"),
    }
}
