//! `tagring publish`, `retract` and `history`.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use serde_json::json;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::local::{
    Deferred, HistoryPage, HistoryQuery, Kind, Listings, PostQuery, PublishCall, RetractCall, State,
};
use tagring_spec::{Millis, PostUri};

use super::api::{Api, POLL, Target};
use crate::output::{line, note};

#[derive(clap::Args)]
pub(crate) struct Publish {
    #[command(flatten)]
    post: Post,
    /// Hashtags, as people write them
    #[arg(value_name = "TAG", required = true)]
    tags: Vec<String>,
}

#[derive(clap::Args)]
pub(crate) struct Retract {
    #[command(flatten)]
    post: Post,
    /// Only these hashtags [default: all that the post is listed under]
    #[arg(value_name = "TAG")]
    tags: Vec<String>,
}

#[derive(clap::Args)]
struct Post {
    #[command(flatten)]
    target: Target,
    /// Return only once the network has stored it
    #[arg(long)]
    wait: bool,
    /// How long --wait waits. The node keeps trying afterwards
    #[arg(long, value_name = "SECONDS", default_value_t = 120, requires = "wait")]
    timeout: u64,
    /// The post's URI, on the node's own domain or on one that delegates to it
    uri: String,
}

#[derive(clap::Args)]
pub(crate) struct History {
    #[command(flatten)]
    target: Target,
    tag: String,
    /// Only posts from this time on, in milliseconds since 1970
    #[arg(long, value_name = "MS")]
    since: Option<Millis>,
    /// Only posts before this time
    #[arg(long, value_name = "MS")]
    until: Option<Millis>,
    /// Read on from this cursor, which an earlier run has printed
    #[arg(long)]
    cursor: Option<String>,
}

pub(super) async fn publish(Publish { post, tags }: Publish) -> Result<()> {
    let (uri, api) = (PostUri::from_typed(&post.uri)?.to_string(), Api::of(&post.target.dir)?);
    let listings = api.post("posts", &PublishCall { uri: uri.clone(), tags }).await?;
    post.report(&api, PostQuery { uri }, listings).await
}

pub(super) async fn retract(Retract { post, tags }: Retract) -> Result<()> {
    let (uri, api) = (PostUri::from_typed(&post.uri)?.to_string(), Api::of(&post.target.dir)?);
    let tags = Some(tags).filter(|tags| !tags.is_empty());
    let listings = api.post("retract", &RetractCall { uri: uri.clone(), tags }).await?;
    post.report(&api, PostQuery { uri }, listings).await
}

impl Post {
    async fn report(&self, api: &Api, query: PostQuery, mut listings: Listings) -> Result<()> {
        let started = Instant::now();
        while self.wait && listings.records.iter().any(|record| record.state != State::Stored) {
            if started.elapsed() > Duration::from_secs(self.timeout) {
                bail!(
                    "not stored after {} seconds (copies so far: {}): the network has too few hosts, \
                     is full, or refuses this node, which its log would say. The post stays in the node's outbox",
                    self.timeout,
                    listings.records.iter().map(|record| record.copies).min().unwrap_or(0),
                );
            }
            tokio::time::sleep((started.elapsed() / 4).clamp(POLL / 10, POLL)).await;
            listings = api.get("posts", &query).await?;
        }
        if self.target.json {
            return line(json!(listings));
        }
        listings.records.iter().try_for_each(|record| {
            let kind = if record.kind == Kind::Post { "post" } else { "retraction" };
            let state = if record.state == State::Stored { "stored" } else { "accepted" };
            line(format_args!("#{}: {kind} {state}", record.tag))
        })
    }
}

pub(super) async fn history(History { target, tag, since, until, cursor }: History) -> Result<()> {
    let api = Api::of(&target.dir)?;
    let mut query = HistoryQuery { tag, cursor, limit: Some(MAX_BATCH), since, until };
    let (mut posts, mut complete) = (Vec::new(), true);
    // A host and its delegate can each list the same post.
    let mut seen = HashSet::new();
    let mut deferred: Vec<Deferred> = Vec::new();
    let tag = loop {
        let page: HistoryPage = api.get("history", &query).await?;
        complete &= page.complete;
        for holder in page.deferred {
            // Its first cursor reads all the rest.
            if deferred.iter().all(|known| known.domain != holder.domain) {
                deferred.push(holder);
            }
        }
        for post in page.posts.into_iter().filter(|post| seen.insert(post.uri.clone())) {
            if target.json { posts.push(post) } else { line(post.uri)? }
        }
        match page.next {
            Some(next) => query.cursor = Some(next),
            None => break page.tag,
        }
    };
    if target.json {
        return line(
            json!({ "tag": tag, "posts": posts, "complete": complete, "deferred": deferred }),
        );
    }
    for Deferred { domain, cursor } in &deferred {
        note(format_args!(
            "Left out: a flood of posts that only {domain} has. To read them, add --cursor {cursor}"
        ));
    }
    if !complete && deferred.is_empty() {
        note(format_args!(
            "This may be incomplete: some holders of #{tag} are missing, silent or full."
        ));
    } else if complete && seen.is_empty() {
        note(format_args!("#{tag} has no posts."));
    }
    Ok(())
}
