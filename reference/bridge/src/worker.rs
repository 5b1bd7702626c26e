//! Carrying out the queue's jobs. Lanes run side by side, and a server that is down holds up only
//! its own.

use std::collections::HashSet;
use std::sync::Arc;

use tokio::task::JoinSet;

use crate::bridge::Bridge;
use crate::error::{Error, Fault, printable};
use crate::queue::{BATCH, Job, NODE, Next, own_lanes};
use crate::store::{Db, Json, Sql};
use crate::time::{HOUR, Millis, SECOND, sleep};
use crate::{announce, events, follows, publish, subscriptions};

/// Lanes at work at once, besides those of the node and the operator's servers.
const MAX_WORKERS: usize = 64;
struct Taken {
    key: String,
    job: Job,
    generation: i64,
    failures: u32,
    expires: Option<Millis>,
}

/// Works until the database fails.
pub(crate) async fn run(bridge: Arc<Bridge>) -> Error {
    let (mut workers, mut busy) = (JoinSet::new(), HashSet::new());
    let own = Json(own_lanes(bridge.settings()));
    loop {
        let lanes = "SELECT name, max(due, resume) AS start FROM lanes WHERE name IN (
            SELECT name FROM (SELECT name FROM lanes ORDER BY max(due, resume) LIMIT ?)
            UNION ALL SELECT value FROM json_each(?)) ORDER BY start";
        // The busy ones may all come first. With no worker free, only own lanes can start.
        let enough = if busy.len() < MAX_WORKERS { MAX_WORKERS as i64 + 1 } else { 0 };
        let lanes: Vec<(String, Millis)> =
            match bridge.store.with(|db| db.all(lanes, (enough, &own))) {
                Ok(lanes) => lanes,
                Err(error) => return error,
            };
        let (now, mut wait) = (bridge.store.now(), SECOND);
        for (lane, start) in lanes {
            if start > now {
                wait = wait.min(start - now);
                break;
            }
            if !busy.contains(&lane) && (busy.len() < MAX_WORKERS || own.0.contains(&lane)) {
                busy.insert(lane.clone());
                let bridge = bridge.clone();
                workers.spawn(async move { work(&bridge, &lane).await.map(|()| lane) });
            }
        }
        tokio::select! {
            Some(ended) = workers.join_next() => match ended.expect("no job panics") {
                Ok(lane) => drop(busy.remove(&lane)),
                Err(error) => return error,
            },
            () = bridge.store.changed.notified() => {}
            () = sleep(wait) => {}
        }
    }
}

async fn work(bridge: &Bridge, lane: &str) -> Result<(), Error> {
    for _ in 0..BATCH {
        let Some(taken) = bridge.store.with(|db| take(db, lane))? else { break };
        let outcome = match perform(bridge, &taken.job, taken.failures).await {
            Err(Fault::Fatal(error)) => return Err(error),
            outcome => outcome,
        };
        let is_down = matches!(outcome, Err(Fault::Down { .. }));
        bridge.store.with(|db| settle(db, lane, &taken, outcome))?;
        if is_down {
            break;
        }
    }
    // With `resume` at now, it goes behind the lanes that have been waiting.
    let earliest = "UPDATE lanes SET resume = max(resume, ?2), due = (SELECT min(due) FROM (
        SELECT min(due) AS due FROM jobs WHERE lane = ?1 AND background = 0 UNION ALL
        SELECT min(due) FROM jobs WHERE lane = ?1 AND background = 1)) WHERE name = ?1";
    bridge.store.with(|db| db.run(earliest, (lane, db.now)).map(drop))
}

fn take(db: &Db, lane: &str) -> Sql<Option<Taken>> {
    let sql = "SELECT key, job, generation, failures, expires FROM jobs
        WHERE lane = ? AND background IN (0, 1) AND due <= ? ORDER BY background, due, rowid LIMIT 1";
    Ok(db.one(sql, (lane, db.now))?.map(|(key, Json(job), generation, failures, expires)| Taken {
        key,
        job,
        generation,
        failures,
        expires,
    }))
}

async fn perform(bridge: &Bridge, job: &Job, failures: u32) -> Result<Next, Fault> {
    match job {
        Job::Recheck(uri) => return publish::recheck(bridge, uri).await,
        Job::Subscriptions => return subscriptions::subscribe(bridge).await,
        Job::Fetch(uri) => publish::fetch(bridge, uri, failures).await?,
        Job::Consent(uri) => publish::consent(bridge, uri).await?,
        Job::Profile(actor) => drop(publish::objection(bridge, actor, 0).await?),
        Job::List(uri) => publish::list(bridge, uri).await?,
        Job::Backfill { tag, cursor, left } => {
            events::backfill(bridge, tag, cursor.clone(), *left, failures).await?;
        }
        Job::Check { uri, .. } => announce::check(bridge, uri).await?,
        Job::Deliver { inbox, from, message } => {
            follows::deliver(bridge, inbox, from, message).await?;
        }
    }
    Ok(Next::Done)
}

fn settle(db: &Db, lane: &str, taken: &Taken, outcome: Result<Next, Fault>) -> Sql {
    let Taken { key, job, generation, failures, expires } = taken;
    // The node is next door and holds everything up, so it is asked again soon.
    let (lane_steps, job_steps) = if lane == NODE { (2, 4) } else { (6, 11) };
    let back_off = |failures: u32, steps| db.settings.timing.retry_ms << failures.min(steps);

    if let Err(Fault::Down { why, wait }) = &outcome {
        let failed = db.count("SELECT failures FROM lanes WHERE name = ?", [lane])? as u32;
        if failed == 0 {
            tracing::warn!("{}", printable(why));
        }
        db.run(
            "UPDATE lanes SET failures = failures + 1, fault = ?, resume = ? WHERE name = ?",
            (why, db.now + back_off(failed, lane_steps).max(HOUR.min(*wait)), lane),
        )?;
    } else {
        db.run(
            "UPDATE lanes SET failures = 0, fault = NULL WHERE name = ? AND failures > 0",
            [lane],
        )?;
    }
    let remove = || db.run("DELETE FROM jobs WHERE key = ? AND generation = ?", (key, generation));
    let postpone = |wait: Millis, failures: u32, fault: Option<String>| {
        db.run(
            "UPDATE jobs SET due = ?, failures = ?, fault = ? WHERE key = ? AND generation = ?",
            (db.now + wait, failures, fault, key, generation),
        )
    };
    match outcome {
        Ok(Next::Done) => remove()?,
        Ok(Next::Again(wait)) => postpone(wait, 0, None)?,
        Err(fault)
            if matches!(fault, Fault::Refused(_)) || expires.is_some_and(|at| at < db.now) =>
        {
            db.note(&job.subject(), &format!("gave up {}: {fault}", job.purpose()))?;
            remove()?
        }
        Err(fault) => {
            postpone(back_off(*failures, job_steps), failures + 1, Some(fault.to_string()))?
        }
    };
    Ok(())
}
