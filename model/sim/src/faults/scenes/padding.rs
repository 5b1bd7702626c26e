//! One holder answers each `history` with new posts, just below `before`.

use std::cell::Cell;
use std::rc::Rc;

use tagring_machine::{Config, Disk};
use tagring_spec::digest::Range;
use tagring_spec::message::{Operation, Page, Reply, Request};
use tagring_spec::{Domain, Ring};

use crate::faults::scene::{Scene, ensure, post, tag};

const HONEST: usize = 5;

struct Padder {
    domain: Domain,
    /// How many requests it has had.
    asked: Rc<Cell<usize>>,
}

pub(crate) fn refused_records(scene: &mut Scene) -> Result<(), String> {
    let padder = pad(scene, 1, Some(scene.config(scene.stranger).clone()))?;
    let page = scene.history(None)?;
    ensure(padder.asked.get() <= 16, "a reader asks one holder over 16 times for a page")?;
    ensure(page.posts.len() == HONEST, "records that a reader refuses keep others off its page")
}

pub(crate) fn flood(scene: &mut Scene) -> Result<(), String> {
    let padder = pad(scene, usize::MAX, None)?;
    let (mut cursor, mut lone, mut honest) = (None, 0, 0);
    // Even pages of one lone post each would pass the bound by then.
    for _ in 0..=1024 + HONEST {
        let page = scene.history(cursor)?;
        let padding = page.posts.iter().filter(|post| post.origin == padder.domain).count();
        honest += page.posts.len() - padding;
        if 2 * padding > page.posts.len() {
            lone += padding;
        }
        ensure(lone <= 1024, "a reader returns over 1,024 of one holder's lone posts")?;
        cursor = page.next;
        if cursor.is_none() {
            return ensure(honest == HONEST, "one holder's flood hides the others' posts");
        }
    }
    Err("a reader that follows `next` does not come to the last page".to_owned())
}

pub(crate) fn trickle(scene: &mut Scene) -> Result<(), String> {
    let padder = pad(scene, 1, None)?;
    let page = scene.history(None)?;
    if page.posts.len() != HONEST {
        return Err(format!("a holder that pads its pages holds a reader back: {page:?}"));
    }
    let cursor = match &page.deferred[..] {
        [deferred] if deferred.domain == padder.domain => deferred.cursor.clone(),
        other => return Err(format!("a page leaves {} out, and defers {other:?}", padder.domain)),
    };
    let page = scene.history(Some(cursor))?;
    ensure(
        page.deferred.is_empty() && page.posts.iter().any(|post| post.origin == padder.domain),
        "the cursor of a deferred holder does not read its posts",
    )
}

/// Publishes the honest posts. One holder then gives up to `most` of its own a page, under the key of
/// `signer` if there is one.
fn pad(scene: &mut Scene, most: usize, signer: Option<Config>) -> Result<Padder, String> {
    (0..HONEST).for_each(|number| scene.publish(number));
    scene.network.run_for(20_000);
    // A host that is just moving in is not yet a holder to a reader.
    let (key, mut holders) = (Ring::Storage.key(&tag()), scene.post_holders());
    holders.retain(|&host| {
        scene.network.hosts[host].disk.size(Ring::Storage, Range::of_keys(key, key)) > 0
    });
    let liar =
        holders.into_iter().rfind(|&host| host != scene.origin).ok_or("the tag has one holder")?;
    let (now, asked) = (scene.network.now(), Rc::new(Cell::new(0)));
    let padder = Padder { domain: scene.config(liar).node.domain.clone(), asked: asked.clone() };
    scene.network.hosts[liar].lies = true;
    scene.network.lies_about = Some(Operation::History);
    scene.network.lie = Some(Box::new(move |config, _, request| {
        let Request::History(history) = request else { return None };
        asked.set(asked.get() + 1);
        let below = history.before.map_or(now, |before| now.min(before.version));
        let versions = (0..below).rev().take(most.min(history.selection.limit));
        let signer = signer.as_ref().unwrap_or(config);
        let records = versions.map(|version| post(config, signer, version as usize, version));
        Some(Reply::Page(Page { records: records.collect(), more: true, ..Page::default() }))
    }));
    Ok(padder)
}
