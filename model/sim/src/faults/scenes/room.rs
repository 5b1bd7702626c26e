//! Floods that fill a holder's disk.

use tagring_machine::Trust;
use tagring_spec::limits::DAY;
use tagring_spec::message::{History, Outcome, Reply, Selection};
use tagring_spec::{Code, Record, Ring};

use crate::faults::scene::{Scene, ensure, post, tag};
use crate::population::Truth;

/// More posts than half of a scene's disk limit has room for.
const FLOOD: usize = 96;

pub(crate) fn full_holder(scene: &mut Scene) -> Result<(), String> {
    // No more rounds, since repair would bring the holder further posts to refuse.
    scene.network.links.rounds = None;
    let holder = scene.post_holders()[0];
    ensure(!says_full(scene, holder)?, "a holder that has refused nothing says `full`")?;
    let start = scene.network.now();
    let posts = scene.posts(scene.stranger, 0..FLOOD, start);
    flood(scene, holder, &posts, Trust::Confirmed)?;
    ensure(says_full(scene, holder)?, "a holder has refused posts, and does not say `full`")?;

    let ring = Truth::of(scene.network, Ring::Storage, |_| true);
    scene.network.start(holder, 0);
    ring.impose(scene.network);
    scene.network.run_for(start + 128 * scene.round() - scene.network.now());
    ensure(says_full(scene, holder)?, "a holder forgets too soon that it has refused posts")?;
    scene.network.run_for(DAY);
    ensure(!says_full(scene, holder)?, "a holder still says `full` after a day")
}

pub(crate) fn unknown_flood(scene: &mut Scene) -> Result<(), String> {
    // No more rounds, since the holders would drop the forgeries or pass the floods on.
    scene.network.links.rounds = None;
    let (holders, now) = (scene.post_holders(), scene.network.now());
    let by = |origin, number| {
        let origin = scene.absent(origin);
        post(&origin, &origin, number, now)
    };
    let of_one: Vec<Record> = (0..FLOOD).map(|number| by(0, number)).collect();
    let of_many: Vec<Record> = (0..FLOOD).map(|number| by(number, number)).collect();
    let share = flood(scene, holders[0], &of_one, Trust::Confirmed)?;
    ensure(
        flood(scene, holders[1], &of_many, Trust::Unconfirmed)? <= share,
        "unknown posts that name many origins get more room than one origin's",
    )?;

    let (victim, forger) = (scene.config(scene.origin), scene.config(scene.stranger));
    let forged: Vec<Record> = (0..FLOOD).map(|number| post(victim, forger, number, now)).collect();
    flood(scene, holders[2], &forged, Trust::Unconfirmed)?;
    let real = scene.posts(scene.origin, FLOOD..FLOOD + 1, now);
    ensure(
        scene.store(holders[2], &real, Trust::Confirmed) == [Outcome::Ok],
        "forgeries use up the share of the origin that they name",
    )
}

/// Returns how many posts were taken.
fn flood(scene: &mut Scene, to: usize, posts: &[Record], trust: Trust) -> Result<usize, String> {
    let results: Vec<Outcome> = posts.chunks(8).flat_map(|p| scene.store(to, p, trust)).collect();
    ensure(results.contains(&Outcome::Refused(Code::Full)), "a flood gets over half of a disk")?;
    Ok(results.iter().filter(|&&result| result == Outcome::Ok).count())
}

fn says_full(scene: &mut Scene, holder: usize) -> Result<bool, String> {
    let history = History { selection: Selection { tag: tag(), since: 0, limit: 1 }, before: None };
    match scene.network.inject(scene.stranger, holder, history.into(), Trust::Confirmed) {
        Some(Reply::Page(page)) => Ok(page.full),
        other => Err(format!("a holder gives no page: {other:?}")),
    }
}
