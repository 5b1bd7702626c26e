//! Records whose origins do not answer.

use tagring_machine::Trust;
use tagring_spec::message::Outcome;
use tagring_spec::{Code, Record};

use crate::faults::scene::{Scene, ensure, post};

const UNCONFIRMED: Outcome = Outcome::Refused(Code::Unconfirmed);

pub(crate) fn unknown_posts(scene: &mut Scene) -> Result<(), String> {
    let records = plant(scene, 0);
    let results = scene.deliver(records.into(), Trust::Unconfirmed);
    ensure(scene.events().is_empty(), "a subscriber has made an event of a forged post")?;
    ensure(results == [UNCONFIRMED; 2], "an unknown post is not refused as `unconfirmed`")?;
    ensure(scene.listed()?.is_empty(), "history has a post that the reader does not know")?;

    let known = scene.posts(scene.stranger, 0..2, scene.network.clock(scene.subscriber));
    scene.deliver(known[..1].to_vec(), Trust::Confirmed);
    scene.network.start(scene.subscriber, 0);
    scene.deliver(known[1..].to_vec(), Trust::Unconfirmed);
    ensure(scene.events() == known, "after a restart, a subscriber refuses a key that it knew")
}

pub(crate) fn disowned_posts(scene: &mut Scene) -> Result<(), String> {
    let [forged, orphan] = plant(scene, 1);
    let copies = |scene: &Scene, record| {
        scene.network.up().into_iter().filter(|&host| scene.holds(host, record)).count()
    };
    // A listed holder may take a further copy, and hand it over.
    let taken = copies(scene, &orphan).min(scene.post_holders().len());
    ensure(taken > 0, "no holder takes a post whose origin does not answer")?;
    scene.run_rounds(8);
    ensure(
        copies(scene, &forged) == 0,
        "a holder keeps a forged post that its origin has disowned",
    )?;
    ensure(copies(scene, &orphan) >= taken, "a holder drops a post whose origin does not answer")
}

pub(crate) fn stand_in(scene: &mut Scene) -> Result<(), String> {
    let (victim, holder, now) = (scene.absent(0), scene.post_holders()[0], scene.network.now());
    let forged = [post(&victim, scene.config(scene.stranger), 0, now)];
    let real = [post(&victim, &victim, 0, now - 1)];
    for _ in 0..2 {
        let results = scene.store(holder, &forged, Trust::Unconfirmed);
        ensure(results == [Outcome::Ok], "a holder refuses an unknown post, or its repeat")?;
    }
    ensure(
        scene.offer(holder, &real[0]) == [Outcome::Missing],
        "a holder acknowledges an offer on the strength of a forgery",
    )?;
    ensure(
        scene.store(holder, &real, Trust::Unconfirmed) == [UNCONFIRMED],
        "a holder does not refuse an unknown post in place of one under another key",
    )?;
    scene.store(holder, &real, Trust::Confirmed);
    ensure(scene.holds(holder, &real[0]), "a confirmed post does not replace a forgery")
}

/// Stores two posts while their origins do not answer. The stranger has signed the first in the origin's
/// name. The origin of the second never answers.
fn plant(scene: &mut Scene, number: usize) -> [Record; 2] {
    let (absent, now) = (scene.absent(0), scene.network.clock(scene.subscriber));
    let forged = post(scene.config(scene.origin), scene.config(scene.stranger), number, now);
    let records = [forged, post(&absent, &absent, number, now)];
    for holder in scene.post_holders() {
        scene.store(holder, &records, Trust::Unconfirmed);
    }
    records
}
