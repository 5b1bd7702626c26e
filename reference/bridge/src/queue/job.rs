//! The kinds of work that wait in the queue. Each can be repeated without harm.

use serde::{Deserialize, Serialize};
use tagring_spec::{PostUri, Tag};

use super::lanes::{HISTORY, NODE};
use crate::documents::{Boost, Message};
use crate::names::Local;
use crate::settings::Origin;
use crate::store::{Db, Json, Sql};
use crate::time::{DAY, Millis};
use crate::urls::{canonical, origin};

/// What becomes of a job that succeeded.
pub(crate) enum Next {
    Done,
    /// It runs again after this long.
    Again(Millis),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Job {
    /// Reads a post of an own server that was only named to us.
    Fetch(PostUri),
    /// Reads a listed post again, since some servers never tell a relay of a change.
    Recheck(PostUri),
    /// Asks whether a post's author consents.
    Consent(PostUri),
    /// Reads an actor that has changed.
    Profile(String),
    /// Makes the node list a post under exactly the tags wanted.
    List(PostUri),
    /// Makes the node follow exactly the tags wanted.
    Subscriptions,
    /// Takes a page of a relay tag's history.
    Backfill {
        tag: Tag,
        cursor: Option<String>,
        left: u32,
    },
    /// Checks a post from the ring at its origin.
    Check {
        uri: PostUri,
        backfill: bool,
    },
    Deliver {
        inbox: String,
        from: Local,
        message: Message,
    },
}

impl Job {
    /// Has the key of the Accept that `from` owes this actor, whatever that holds.
    pub(crate) fn accept(from: &Local, actor: &str) -> Self {
        let message =
            Message::Accept { follow: String::new(), actor: actor.into(), object: String::new() };
        Self::Deliver { inbox: String::new(), from: from.clone(), message }
    }

    /// Jobs with one key are one job, and the later replaces the earlier. So an Undo takes the place
    /// of an Announce that is still waiting, and cannot overtake it.
    pub(crate) fn key(&self, base: &Origin) -> String {
        match self {
            Self::Fetch(uri) => format!("fetch {uri}"),
            Self::Recheck(uri) => format!("recheck {uri}"),
            Self::Consent(uri) => format!("consent {uri}"),
            Self::Profile(actor) => format!("profile {actor}"),
            Self::List(uri) => format!("list {uri}"),
            Self::Subscriptions => "subscriptions".into(),
            Self::Backfill { tag, left, cursor } => format!("backfill {tag} {left} {cursor:?}"),
            Self::Check { uri, .. } => format!("check {uri}"),
            Self::Deliver { inbox, from, message } => {
                let from = from.id(base);
                match message {
                    Message::Accept { actor, .. } => format!("accept {from} {}", canonical(actor)),
                    Message::Follow { actor, .. } | Message::Unfollow { actor, .. } => {
                        format!("follow {}", canonical(actor))
                    }
                    Message::Announce(boost) | Message::Undo(boost) => {
                        let Boost { uri, version, .. } = boost;
                        format!("announce {uri} {version} {from} {}", canonical(inbox))
                    }
                }
            }
        }
    }

    pub(crate) fn lane(&self) -> String {
        let at = |verb, url| format!("{verb} {}", origin(url).unwrap_or_default());
        match self {
            Self::Fetch(uri)
            | Self::Recheck(uri)
            | Self::Consent(uri)
            | Self::Check { uri, .. } => at("fetch", uri.as_str()),
            Self::Profile(actor) => at("fetch", actor),
            Self::List(_) | Self::Subscriptions => NODE.into(),
            Self::Backfill { .. } => HISTORY.into(),
            Self::Deliver { inbox, .. } => at("deliver", inbox),
        }
    }

    /// What `doctor` files this job's fate under.
    pub(crate) fn subject(&self) -> String {
        canonical(match self {
            Self::Fetch(uri) | Self::Recheck(uri) | Self::Consent(uri) | Self::List(uri) => {
                uri.as_str()
            }
            Self::Check { uri, .. } => uri.as_str(),
            Self::Profile(actor) => actor,
            Self::Subscriptions => "subscriptions",
            Self::Backfill { tag, .. } => tag.as_str(),
            Self::Deliver { message, .. } => match message {
                Message::Accept { actor, .. }
                | Message::Follow { actor, .. }
                | Message::Unfollow { actor, .. } => actor,
                Message::Announce(boost) | Message::Undo(boost) => boost.uri.as_str(),
            },
        })
    }

    pub(crate) fn purpose(&self) -> String {
        match self {
            Self::Fetch(_) => "fetching the post".into(),
            Self::Recheck(_) => "reading the post again".into(),
            Self::Consent(_) => "reading the author's consent".into(),
            Self::Profile(_) => "reading the changed profile".into(),
            Self::List(_) => "telling the node of the post".into(),
            Self::Subscriptions => "subscribing at the node".into(),
            Self::Backfill { .. } => "reading the tag's history".into(),
            Self::Check { .. } => "checking the post at its origin".into(),
            Self::Deliver { inbox, message, .. } => {
                let kind = match message {
                    Message::Accept { .. } => "Accept",
                    Message::Follow { .. } => "Follow",
                    Message::Announce(_) => "Announce",
                    Message::Unfollow { .. } | Message::Undo(_) => "Undo",
                };
                format!("delivering the {kind} to {inbox}")
            }
        }
    }

    /// For how long it may keep failing. What the node must hear is never given up.
    fn patience(&self) -> Option<Millis> {
        match self {
            Self::List(_) | Self::Subscriptions | Self::Recheck(_) | Self::Backfill { .. } => None,
            _ => Some(7 * DAY),
        }
    }

    /// Whether new posts go first.
    fn is_background(&self) -> bool {
        matches!(self, Self::Recheck(_) | Self::Check { backfill: true, .. })
    }
}

impl Db<'_> {
    pub(crate) fn enqueue(&self, job: Job) -> Sql {
        self.enqueue_at(job, self.now)
    }

    pub(crate) fn enqueue_at(&self, job: Job, due: Millis) -> Sql {
        let expires = job.patience().map(|patience| due + patience);
        self.run(
            "INSERT INTO jobs (key, lane, job, background, due, expires) VALUES (?, ?, ?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET job = excluded.job, generation = random(),
                 background = min(background, excluded.background), due = min(due, excluded.due),
                 expires = excluded.expires",
            (
                job.key(&self.settings.url),
                job.lane(),
                Json(&job),
                job.is_background(),
                due,
                expires,
            ),
        )?;
        Ok(())
    }

    /// A restart is when operators have mended something, so nothing waits out its back-off.
    pub(crate) fn resume(&self) -> Sql {
        self.run("UPDATE lanes SET resume = 0", [])?;
        self.run("UPDATE jobs SET due = min(due, ?) WHERE failures > 0", [self.now]).map(drop)
    }

    /// Counts one more answer to this job that may not be its server's own, and returns the count.
    pub(crate) fn doubt(&self, job: &Job) -> Sql<i64> {
        let sql = "UPDATE jobs SET doubts = doubts + 1 WHERE key = ? RETURNING doubts";
        self.count(sql, [job.key(&self.settings.url)])
    }

    pub(crate) fn cancel(&self, job: &Job) -> Sql {
        self.run("DELETE FROM jobs WHERE key = ?", [job.key(&self.settings.url)]).map(drop)
    }

    /// None if the job is not queued; otherwise whether it, or its lane, has been failing.
    pub(crate) fn is_failing(&self, job: &Job) -> Sql<Option<bool>> {
        let sql = "SELECT jobs.failures + lanes.failures > 0 FROM jobs JOIN lanes ON name = lane WHERE key = ?";
        Ok(self.one(sql, [job.key(&self.settings.url)])?.map(|(failing,)| failing))
    }
}
