//! Carrying out the queue's jobs. Lanes run side by side, and a server that is down holds up only
//! its own.

use std::collections::HashSet;
use std::convert::Infallible;
use std::iter;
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
    lane: String,
    /// How many jobs the lane has done in this turn.
    done: usize,
    key: String,
    job: Job,
    generation: i64,
    failures: u32,
    expires: Option<Millis>,
}

type Ended = (Taken, Result<Next, Fault>);

/// The lanes that have a job under way, and those of the jobs that have no worker yet.
#[derive(Default)]
struct Turns {
    busy: HashSet<String>,
    taken: Vec<Taken>,
}

/// Works until the database fails.
pub(crate) async fn run(bridge: Arc<Bridge>) -> Result<Infallible, Error> {
    let (mut workers, mut turns) = (JoinSet::new(), Turns::default());
    let mut first: Option<Result<Result<Ended, Error>, _>> = None;
    loop {
        // Jobs that end at about the same time share one commit.
        let ended = first.take().into_iter().chain(iter::from_fn(|| workers.try_join_next()));
        let outcomes: Vec<Ended> =
            ended.map(|worker| worker.expect("no job panics")).collect::<Result<_, Error>>()?;
        let wait = bridge.store.with(|db| {
            outcomes.into_iter().try_for_each(|outcome| turns.go_on(db, outcome))?;
            turns.begin_due(db)
        })?;
        for taken in turns.taken.drain(..) {
            workers.spawn(work(bridge.clone(), taken));
        }
        // A commit makes `changed` ready at once, and the listener shares this task.
        tokio::task::yield_now().await;
        tokio::select! {
            Some(worker) = workers.join_next() => first = Some(worker),
            () = bridge.store.changed.notified() => {}
            () = sleep(wait) => {}
        }
    }
}

impl Turns {
    /// Gives a turn to the lanes that are due. Returns how long it is until the next one is.
    fn begin_due(&mut self, db: &Db) -> Sql<Millis> {
        let own = Json(own_lanes(db.settings));
        let sql = "SELECT name, max(due, resume) AS start FROM lanes WHERE name IN (
            SELECT name FROM (SELECT name FROM lanes ORDER BY max(due, resume) LIMIT ?)
            UNION ALL SELECT value FROM json_each(?)) ORDER BY start";
        // The busy ones may all come first. With no worker free, only own lanes can start.
        let enough = if self.busy.len() < MAX_WORKERS { MAX_WORKERS as i64 + 1 } else { 0 };
        for (lane, start) in db.all::<(String, Millis)>(sql, (enough, &own))? {
            if start > db.now {
                return Ok(SECOND.min(start - db.now));
            }
            let has_worker = self.busy.len() < MAX_WORKERS || own.0.contains(&lane);
            if has_worker && self.busy.insert(lane.clone()) {
                self.take(db, lane, 0)?;
            }
        }
        Ok(SECOND)
    }

    fn go_on(&mut self, db: &Db, (taken, outcome): Ended) -> Sql {
        let is_down = matches!(outcome, Err(Fault::Down { .. }));
        settle(db, &taken, outcome)?;
        let (lane, done) = (taken.lane, taken.done + 1);
        if is_down || done == BATCH { self.end(db, &lane) } else { self.take(db, lane, done) }
    }

    /// Takes the lane's next job, or ends its turn if none is due.
    fn take(&mut self, db: &Db, lane: String, done: usize) -> Sql {
        let sql = "SELECT key, job, generation, failures, expires FROM jobs
            WHERE lane = ? AND background IN (0, 1) AND due <= ? ORDER BY background, due, rowid LIMIT 1";
        let Some((key, Json(job), generation, failures, expires)) = db.one(sql, (&lane, db.now))?
        else {
            return self.end(db, &lane);
        };
        self.taken.push(Taken { lane, done, key, job, generation, failures, expires });
        Ok(())
    }

    fn end(&mut self, db: &Db, lane: &str) -> Sql {
        self.busy.remove(lane);
        // With `resume` at now, it goes behind the lanes that have been waiting.
        let earliest = "UPDATE lanes SET resume = max(resume, ?2), due = (SELECT min(due) FROM (
            SELECT min(due) AS due FROM jobs WHERE lane = ?1 AND background = 0 UNION ALL
            SELECT min(due) FROM jobs WHERE lane = ?1 AND background = 1)) WHERE name = ?1";
        db.run(earliest, (lane, db.now)).map(drop)
    }
}

async fn work(bridge: Arc<Bridge>, taken: Taken) -> Result<Ended, Error> {
    match perform(&bridge, &taken.job, taken.failures).await {
        Err(Fault::Fatal(error)) => Err(error),
        outcome => Ok((taken, outcome)),
    }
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

fn settle(db: &Db, taken: &Taken, outcome: Result<Next, Fault>) -> Sql {
    let Taken { lane, key, job, generation, failures, expires, .. } = taken;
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
