//! Clocks that are wrong for one round, after five right ones.

use tagring_machine::disk::{MemoryDisk, Shelf};
use tagring_machine::{Disk, Trust};
use tagring_spec::Ring;
use tagring_spec::limits::{CLOCK_SKEW, DAY};
use tagring_spec::message::Outcome;

use crate::faults::scene::{Scene, ensure};

/// In days. Either is more than the lifetime of a post.
const AHEAD: i64 = 366;
const BEHIND: i64 = -400;

pub(crate) fn nothing_lost(scene: &mut Scene) -> Result<(), String> {
    let host = scene.post_holders()[0];
    (scene.origin, scene.subscriber) = (host, host);
    scene.subscribe(host);
    scene.run_rounds(1);
    scene.publish(0);
    scene.plant_splits(host, 1)?;
    scene.run_rounds(5);
    let before = scene.network.hosts[host].disk.clone();
    let has_each = before.count(Ring::Storage) > 0
        && before.records(Shelf::Own).count() == 2
        && !before.events.is_empty()
        && !before.splits.is_empty();
    ensure(has_each, "a host lacks a record, an event or a split while its clock is right")?;
    for (days, restarts) in [(AHEAD, false), (AHEAD, true), (BEHIND, true)] {
        set_clock(scene, host, days);
        if restarts {
            scene.network.start(host, 0);
        }
        scene.run_rounds(1);
        set_clock(scene, host, 0);
        scene.run_rounds(5);
        if let Some(what) = lost(&before, &scene.network.hosts[host].disk) {
            return Err(format!("a host loses {what} to a clock that is off by {days} days"));
        }
    }
    Ok(())
}

pub(crate) fn calls_take_effect(scene: &mut Scene) -> Result<(), String> {
    scene.publish(0);
    for (number, days) in [(1, AHEAD), (2, BEHIND)] {
        scene.unsubscribe(scene.subscriber);
        scene.run_rounds(5);
        let (hosts, then) = ([scene.origin, scene.subscriber], scene.network.now());
        hosts.into_iter().for_each(|host| set_clock(scene, host, days));
        scene.retract(number - 1);
        scene.publish(number);
        scene.subscribe(scene.subscriber);
        scene.run_rounds(1);
        hosts.into_iter().for_each(|host| set_clock(scene, host, 0));
        scene.run_rounds(8);

        let is_stored = hosts.iter().all(|&host| scene.network.hosts[host].disk.outbox_len() == 0);
        if !is_stored || scene.listed()? != [scene.uri(number)] {
            return Err(format!("calls under a clock that is off by {days} days have no effect"));
        }
        let margin = CLOCK_SKEW + CLOCK_SKEW.max(4 * scene.round());
        let old = scene.posts(scene.stranger, number..number + 1, then - margin - 1);
        let new = scene.posts(scene.stranger, number + 10..number + 11, then);
        scene.deliver([&old[..], &new[..]].concat(), Trust::Confirmed);
        if scene.events().contains(&old[0]) || !scene.events().contains(&new[0]) {
            return Err(format!("a subscription keeps a time that is off by {days} days"));
        }
    }
    Ok(())
}

/// All hosts share the clock, or no holder would take the post.
pub(crate) fn misdated_copy(scene: &mut Scene) -> Result<(), String> {
    scene.run_rounds(5);
    let (holder, end) = (scene.post_holders()[0], scene.network.now() + scene.round());
    scene.network.up().into_iter().for_each(|host| set_clock(scene, host, AHEAD));
    let misdated = scene.posts(scene.stranger, 0..1, scene.network.clock(holder));
    scene.store(holder, &misdated, Trust::Confirmed);
    ensure(scene.holds(holder, &misdated[0]), "a holder refuses a post that suits its clock")?;
    scene.network.run_for(end.saturating_sub(scene.network.now()));
    scene.network.up().into_iter().for_each(|host| set_clock(scene, host, 0));

    let right = scene.posts(scene.stranger, 0..1, scene.network.now());
    ensure(
        scene.offer(holder, &right[0]) == [Outcome::Missing],
        "a holder acknowledges an offer on the strength of a misdated copy",
    )?;
    scene.store(holder, &right, Trust::Confirmed);
    ensure(scene.holds(holder, &right[0]), "a misdated copy keeps the right version out")
}

fn set_clock(scene: &mut Scene, host: usize, days: i64) {
    scene.network.hosts[host].jump = days * DAY as i64;
}

fn lost(before: &MemoryDisk, after: &MemoryDisk) -> Option<&'static str> {
    if before.records.keys().any(|key| !after.records.contains_key(key)) {
        Some("a record")
    } else if before.events.keys().any(|key| !after.events.contains_key(key)) {
        Some("an event")
    } else if before.splits.keys().any(|key| !after.splits.contains_key(key)) {
        Some("a split")
    } else if before.follows.keys().any(|key| !after.follows.contains_key(key)) {
        Some("a subscription")
    } else {
        None
    }
}
