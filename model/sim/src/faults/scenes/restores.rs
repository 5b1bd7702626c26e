//! A host goes back to a backup.

use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{Disk, Trust};
use tagring_spec::local::{Answer, Call, Events, EventsQuery};
use tagring_spec::{Code, Problem, Record, Ring};

use crate::faults::scene::{Scene, ensure};

/// Of three posts, the holders have a later word than the backup on the first two.
pub(crate) fn repeated_calls(scene: &mut Scene) -> Result<(), String> {
    (0..3).for_each(|number| scene.publish(number));
    scene.retract(1);
    scene.run_rounds(1);
    let backup = scene.network.hosts[scene.origin].disk.clone();
    scene.retract(0);
    scene.publish(1);
    scene.run_rounds(1);
    ensure(scene.listed()? == [scene.uri(1), scene.uri(2)], "calls have no effect")?;

    restore(scene, scene.origin, backup.clone());
    scene.publish(0);
    scene.retract(1);
    scene.publish(2);
    scene.run_rounds(2);
    let disk = &scene.network.hosts[scene.origin].disk;
    ensure(disk.outbox_len() == 0, "after a restore, a record is not stored")?;
    let is_kept = |record: &&Record| disk.get(Shelf::Own, record.id()).as_ref() == Some(record);
    let own = backup.records(Shelf::Own).filter(|record| record.ring() == Ring::Storage);
    let kept = own.filter(is_kept).count();
    ensure(
        scene.listed()? == [scene.uri(0), scene.uri(2)],
        "after a restore, a record is called stored while the holders say the opposite",
    )?;
    ensure(kept == 1, "after a restore, a record that nothing supersedes is signed again")
}

pub(crate) fn kept_cursor(scene: &mut Scene) -> Result<(), String> {
    let posts = scene.posts(scene.stranger, 0..7, scene.network.now());
    scene.deliver(posts[..2].to_vec(), Trust::Confirmed);
    let backup = scene.network.hosts[scene.subscriber].disk.clone();
    scene.run_rounds(1);
    scene.deliver(posts[2..4].to_vec(), Trust::Confirmed);
    let cursor = read(scene, None).map_err(|problem| problem.detail)?.cursor;
    scene.run_rounds(1);

    restore(scene, scene.subscriber, backup);
    scene.deliver(posts[4..].to_vec(), Trust::Confirmed);
    let has_all = match read(scene, Some(cursor)) {
        Ok(Events { events, .. }) => posts[4..].iter().all(|post| {
            events.iter().any(|event| Some(event.uri_hash) == post.statement.uri_hash())
        }),
        Err(problem) => problem.code == Code::BadCursor,
    };
    ensure(has_all, "a cursor from before a restore skips an event from after it")
}

fn restore(scene: &mut Scene, host: usize, backup: MemoryDisk) {
    scene.network.hosts[host].disk = backup;
    scene.network.start(host, 0);
    scene.run_rounds(2);
}

fn read(scene: &mut Scene, after: Option<String>) -> Result<Events, Problem> {
    let call = Call::Events(EventsQuery { after, ..EventsQuery::default() });
    match scene.network.ask(scene.subscriber, call) {
        Some(Ok(Answer::Events(events))) => Ok(events),
        Some(Err(problem)) => Err(problem),
        _ => Err(Code::Unavailable.because("a node gives no events")),
    }
}
