//! What is wrong with a bridge, and what became of one post or follower. It reads the database
//! beside the running bridge.

use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use serde::Serialize;
use tagring_spec::PostUri;
use tagring_spec::local::{Kind, Listings, PostQuery, State, Status, Subscriptions};

use crate::bridge::Bridge;
use crate::error::{Error, Fault, printable};
use crate::follows;
use crate::names::Local;
use crate::queue::Job;
use crate::store::{Access, Db, Json, Sql};
use crate::time::{Millis, SECOND};
use crate::urls::canonical;

/// The most lines of one kind.
const SHOWN: i64 = 20;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub level: Level,
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    Ok,
    /// A fact that may explain something.
    Note,
    /// Something does not work until it is mended.
    Problem,
}

impl Report {
    pub fn is_well(&self) -> bool {
        self.findings.iter().all(|finding| finding.level != Level::Problem)
    }

    fn add(&mut self, level: Level, text: impl AsRef<str>) {
        self.findings.push(Finding { level, text: printable(text.as_ref()) });
    }
}

/// Looks at the whole bridge.
pub async fn examine(dir: &Path) -> Result<Report, Error> {
    let (bridge, mut report) = (Bridge::open(dir, Access::Read)?, Report::default());
    reachable(&bridge, &mut report).await;
    node(&bridge, &mut report).await?;
    bridge.store.with(|db| {
        servers(db, &mut report)?;
        pending_follows(db, None, &mut report)?;
        queue(db, &mut report)?;
        let sql =
            "SELECT subject, time, text FROM journal WHERE NOT verified ORDER BY time DESC LIMIT ?";
        for (subject, time, text) in db.all::<(String, Millis, String)>(sql, [SHOWN])? {
            report.add(Level::Note, format!("{subject}, {}: {text}", ago(db, time)));
        }
        Ok(())
    })?;
    Ok(report)
}

/// Tells what became of the post or actor with this ID.
pub async fn trace(dir: &Path, id: &str) -> Result<Report, Error> {
    let (bridge, mut report) = (Bridge::open(dir, Access::Read)?, Report::default());
    let id = canonical(id.trim()).parse::<PostUri>();
    let id = id.map_err(|problem| Error::Settings(problem.detail))?.to_string();
    bridge.store.with(|db| {
        let sql = "SELECT time, text FROM journal WHERE subject = ? ORDER BY time";
        for (time, text) in db.all::<(Millis, String)>(sql, [&id])? {
            report.add(Level::Note, format!("{}: {text}", ago(db, time)));
        }
        pending_follows(db, Some(&id), &mut report)?;
        let sql = "SELECT job, max(jobs.due, resume), coalesce(jobs.fault, lanes.fault) FROM jobs
            JOIN lanes ON name = lane WHERE instr(key, ?)";
        let jobs: Vec<(Json<Job>, Millis, Option<String>)> = db.all(sql, [&id])?;
        for (Json(job), due, fault) in jobs.iter().filter(|row| row.0.0.subject() == id) {
            let next = format!("next in {} s: {}", (due - db.now).max(0) / SECOND, job.purpose());
            match fault {
                Some(fault) => {
                    report.add(Level::Problem, format!("{next}, which has failed: {fault}"))
                }
                None => report.add(Level::Note, next),
            }
        }
        Ok(())
    })?;
    if let Ok(Listings { records }) = bridge.node.get("posts", &PostQuery { uri: id.clone() }).await
    {
        for record in records {
            let kind = if record.kind == Kind::Post { "post" } else { "retraction" };
            let state = if record.state == State::Stored { "stored" } else { "not stored yet" };
            report.add(Level::Note, format!("the node's {kind} under #{} is {state}", record.tag));
        }
    }
    if report.findings.is_empty() {
        report.add(
            Level::Problem,
            format!("the bridge has heard nothing of {id} in the last week. Is that its ActivityPub id, and not its page?"),
        );
    }
    Ok(report)
}

async fn reachable(bridge: &Bridge, report: &mut Report) {
    let (url, listen) = (&bridge.settings().url, bridge.settings().listen.0);
    if TcpStream::connect_timeout(&listen, Duration::from_secs(5)).is_err() {
        return report.add(
            Level::Problem,
            format!("nothing listens on {listen}: start `tagring bridge run`"),
        );
    }
    match bridge.remote.get_now(&Local::Relay.id(url)).await {
        Ok(actor) if actor["publicKey"]["publicKeyPem"] == bridge.remote.public_pem.as_str() => {
            report.add(Level::Ok, format!("the bridge answers at {url}"));
        }
        Ok(_) => report
            .add(Level::Problem, format!("{url} leads to something else: send it to {listen}")),
        // The bridge need not be allowed to dial itself.
        Err(fault @ Fault::Unfit(_)) => {
            report.add(Level::Note, format!("cannot tell whether {url} leads here: {fault}"))
        }
        Err(fault) => {
            report.add(Level::Problem, format!("{fault}. A proxy has to send {url} to {listen}"))
        }
    }
}

async fn node(bridge: &Bridge, report: &mut Report) -> Result<(), Error> {
    let answers = async {
        let status: Status = bridge.node.get("status", &()).await?;
        let list: Subscriptions = bridge.node.get("subscriptions", &()).await?;
        Ok::<_, Fault>((status, list.subscriptions))
    };
    match answers.await {
        Ok((status, subscriptions)) => {
            let text = format!(
                "the node of {} answers; {} records are in its outbox",
                status.domain, status.outbox
            );
            report.add(Level::Ok, text);
            let mut waiting = bridge.store.with(follows::wanted)?;
            subscriptions
                .iter()
                .filter(|one| one.in_force)
                .for_each(|one| _ = waiting.remove(&one.tag));
            for tag in waiting.iter().take(SHOWN as usize) {
                report.add(
                    Level::Problem,
                    format!("the node's subscription to #{tag} is not in force yet"),
                );
            }
        }
        Err(fault) => report.add(Level::Problem, fault.to_string()),
    }
    Ok(())
}

fn servers(db: &Db, report: &mut Report) -> Sql {
    let url = &db.settings.url;
    for server in &db.settings.servers {
        let sql = "SELECT state = 'accepted', back, actor FROM follows
            WHERE server = ? AND tag IS NULL ORDER BY since DESC";
        let (level, text) = match db.one::<(bool, Option<String>, String)>(sql, [&server.0])? {
            None => (Level::Problem, format!("has not added the relay: give it {url}/inbox (Mastodon) or {url}/actor (LitePub)")),
            Some((false, ..)) => continue,
            // FEP-ae0c gives a LitePub relay this path. No other server waits for our Follow.
            Some((_, Some(back), actor)) if back == "asked" && actor.trim_end_matches('/').ends_with("/relay") => {
                (Level::Note, "follows the relay, and has not answered its Follow in return; a LitePub server sends no posts until it accepts".into())
            }
            Some((_, Some(back), _)) if back == "rejected" => {
                (Level::Problem, "has rejected the relay's Follow in return, so it may send no posts".into())
            }
            Some(_) => (Level::Ok, "follows the relay".into()),
        };
        report.add(level, format!("{server} {text}"));
    }
    Ok(())
}

fn pending_follows(db: &Db, only: Option<&str>, report: &mut Report) -> Sql {
    let sql = "SELECT actor, local, state = 'accepting' FROM follows
        WHERE state != 'accepted' AND actor = coalesce(?, actor) ORDER BY since DESC LIMIT ?";
    for (actor, Json::<Local>(local), is_accepting) in
        db.all::<(String, _, bool)>(sql, (only, SHOWN))?
    {
        let job = if is_accepting { Job::accept(&local, &actor) } else { Job::Subscriptions };
        let sql = "SELECT job, coalesce(jobs.fault, lanes.fault) FROM jobs JOIN lanes ON name = lane WHERE key = ?";
        let why = match db.one::<(Json<Job>, Option<String>)>(sql, [job.key(&db.settings.url)])? {
            Some((Json(job), Some(fault))) => {
                format!("{} has failed, and is retried: {fault}", job.purpose())
            }
            Some((Json(job), None)) => format!("it waits for {}", job.purpose()),
            None => "its Accept could not be delivered; undo the follow, and follow again".into(),
        };
        let followed = local.id(&db.settings.url);
        report
            .add(Level::Problem, format!("the follow of {followed} by {actor} is pending: {why}"));
    }
    Ok(())
}

fn queue(db: &Db, report: &mut Report) -> Sql {
    // That some server on the Fediverse is down is no fault of this bridge.
    let own_lanes = crate::queue::own_lanes(db.settings);
    let level = |lane: &str| {
        if own_lanes.iter().any(|own| own == lane) { Level::Problem } else { Level::Note }
    };
    let sql = "SELECT name, size, fault FROM lanes WHERE failures > 0 ORDER BY size DESC LIMIT ?";
    for (lane, size, fault) in db.all::<(String, i64, String)>(sql, [SHOWN])? {
        report.add(level(&lane), format!("{fault}; jobs that wait for it: {size}"));
    }
    let sql = "SELECT lane, job, jobs.fault FROM jobs JOIN lanes ON name = lane
        WHERE jobs.failures > 0 AND lanes.failures = 0 ORDER BY jobs.due LIMIT ?";
    for (lane, Json::<Job>(job), fault) in db.all::<(String, _, String)>(sql, [SHOWN])? {
        report
            .add(level(&lane), format!("{}: {} has failed: {fault}", job.subject(), job.purpose()));
    }
    let due = db.count("SELECT count(*) FROM jobs WHERE due <= ?", [db.now])?;
    let listed = db.count("SELECT count(*) FROM posts WHERE wanted != '[]'", [])?;
    let follows = db.count("SELECT count(*) FROM follows WHERE tag NOT NULL", [])?;
    report.add(
        Level::Ok,
        format!("posts listed: {listed}; follows of tags: {follows}; jobs due: {due}"),
    );
    Ok(())
}

fn ago(db: &Db, time: Millis) -> String {
    format!("{} s ago", (db.now - time).max(0) / SECOND)
}
