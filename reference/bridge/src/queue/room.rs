//! How much work strangers may queue. What is over is dropped, so that events never wait for room.

use super::job::Job;
use super::lanes::own_lanes;
use crate::store::{Db, Json, Sql};
use crate::time::Millis;

/// The most checks or Announces that wait for one server.
const MAX_LANE: i64 = 100_000;
/// With this many jobs waiting for strangers, only their small lanes take more.
const MAX_WAITING: i64 = 1_000_000;
const SMALL_LANE: i64 = 100;
/// How many servers checks may wait for, and how many Announces may.
const MAX_LANES: i64 = 10_000;

impl Db<'_> {
    /// As [`Self::enqueue_at`], for work that strangers can cause. False if there is no room.
    pub(crate) fn offer(&self, job: Job, due: Millis) -> Sql<bool> {
        match make_room(self, &job)? {
            Ok(()) => self.enqueue_at(job, due).map(|()| true),
            Err(why) => {
                let text = format!("dropped: {why} before {}", job.purpose());
                self.note(&job.subject(), &text).map(|()| false)
            }
        }
    }
}

fn make_room(db: &Db, job: &Job) -> Sql<Result<(), String>> {
    let (lane, own) = (job.lane(), own_lanes(db.settings));
    let size = db.count("SELECT size FROM lanes WHERE name = ?", [&lane])?;
    if size >= MAX_LANE {
        return Ok(Err(format!("{MAX_LANE} jobs wait already")));
    }
    if own.contains(&lane) {
        return Ok(Ok(()));
    }
    let waiting = "SELECT (SELECT size FROM totals) - coalesce(sum(size), 0) FROM lanes
        WHERE name IN (SELECT value FROM json_each(?))";
    if size >= SMALL_LANE && db.count(waiting, [Json(&own)])? >= MAX_WAITING {
        return Ok(Err(format!("{MAX_WAITING} jobs for other servers wait already")));
    }
    let is_check = matches!(job, Job::Check { .. });
    let lanes =
        if is_check { "SELECT fetching FROM totals" } else { "SELECT delivering FROM totals" };
    if size > 0 || db.count(lanes, [])? < MAX_LANES {
        return Ok(Ok(()));
    }
    if !is_check {
        return Ok(Err(format!("deliveries to {MAX_LANES} servers wait already")));
    }
    // A sound origin's lane is mostly empty. If new lanes were refused, dead hosts could shut it out.
    let worst = "DELETE FROM jobs WHERE lane = (SELECT name FROM lanes
        WHERE name GLOB 'fetch *' AND name NOT IN (SELECT value FROM json_each(?))
        ORDER BY failures DESC, due DESC LIMIT 1) RETURNING job";
    for (Json(job),) in db.all::<(Json<Job>,)>(worst, [Json(&own)])? {
        let text = format!("gave up {}: checks wait for {MAX_LANES} servers", job.purpose());
        db.note(&job.subject(), &text)?;
    }
    Ok(Ok(()))
}
