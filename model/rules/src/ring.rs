//! What a position's neighbours may become, and what it says of them (chapter "Ring").

use std::collections::BTreeSet;

use tagring_spec::message::{Neighbours, Notify, Reply, Request};
use tagring_spec::placement::successor_list;
use tagring_spec::{Id, Peer, Ring};

use crate::step::{Seen, Served};
use crate::{Position, Rule};

/// How many former neighbours a node has to remember on each ring.
const REMEMBERED: usize = 8;

pub(crate) fn judge(seen: &Seen) {
    seen.served.iter().for_each(|served| judge_reply(seen, served));
    if seen.moved() {
        for after in seen.after.positions.iter() {
            let is_same = |before: &&Position| before.ring == after.ring && before.own == after.own;
            let new = Position {
                joined: false,
                predecessor: None,
                successors: Vec::new(),
                ..after.clone()
            };
            let before = seen.before.positions.iter().find(is_same).unwrap_or(&new);
            judge_list(seen, before, after);
            judge_predecessor(seen, before, after);
            judge_founding(seen, before, after);
        }
        for ring in Ring::ALL {
            if seen.before.is_member(ring) && !seen.after.is_member(ring) && !seen.leaves {
                seen.breach(Rule::LastPosition, format!("has no position left on the {ring} ring"));
            }
        }
    }
    if seen.wrote() && seen.before.disk.contacts != seen.after.disk.contacts {
        judge_contacts(seen);
    }
}

fn judge_reply(seen: &Seen, served: &Served) {
    let (ring, to) = match served.got.request {
        Request::Neighbours(Neighbours { ring, to }) => (ring, to),
        Request::Notify(Notify { ring, to, .. }) => (ring, to),
        _ => return,
    };
    let position = seen.after.position(ring, to);
    let is_true = match (served.reply, position) {
        (Ok(Reply::Neighbourhood(view)), Some(position)) => {
            view.predecessor == position.predecessor && view.successors == position.successors
        }
        (reply, position) => reply.is_err() && position.is_none(),
    };
    if !is_true {
        seen.breach(Rule::TrueNeighbours, "gives other neighbours than its position has");
    }
    if let (Request::Notify(notify), Some(before), Some(after)) =
        (&served.got.request, seen.before.position(ring, to), position)
        && after.predecessor.as_ref() != rectified(before, &notify.peer)
    {
        let how = format!(
            "has {:?} as predecessor after a notify from {:?}",
            after.predecessor, notify.peer
        );
        seen.breach(Rule::Rectifying, how);
    }
}

/// The predecessor that a position has once `notifier` has notified it.
fn rectified<'a>(position: &'a Position, notifier: &'a Peer) -> Option<&'a Peer> {
    match &position.predecessor {
        _ if notifier.id == position.own.id => position.predecessor.as_ref(),
        Some(known)
            if known.id != notifier.id && !notifier.id.between(known.id, position.own.id) =>
        {
            Some(known)
        }
        _ => Some(notifier),
    }
}

fn judge_predecessor(seen: &Seen, before: &Position, after: &Position) {
    if before.predecessor == after.predecessor {
        return;
    }
    judge_remembered(seen, after.ring, after.predecessor.as_ref());
    let is_notified = seen.served.iter().any(|served| {
        matches!(&served.got.request, Request::Notify(n) if n.ring == after.ring && n.to == after.own.id)
    });
    let has_failed = before.predecessor.as_ref().is_some_and(|peer| has_failed(seen, peer));
    if !(is_notified || has_failed && after.predecessor.is_none()) {
        seen.breach(Rule::Rectifying, "changes its predecessor, with no notify and no failure");
    }
}

fn judge_list(seen: &Seen, before: &Position, after: &Position) {
    if before.successors == after.successors {
        return;
    }
    let survivors = before.successors.iter().filter(|peer| !has_failed(seen, peer));
    let lost_only_failed = after.successors.iter().filter(|p| !has_failed(seen, p)).eq(survivors)
        && after.successors.iter().all(|peer| before.successors.contains(peer));
    if lost_only_failed {
        return;
    }
    let first = after.successors.first();
    let Some((adopted, theirs)) = first.and_then(|p| Some((p, list_of(seen, after.ring, p.id)?)))
    else {
        let how =
            format!("has the list {:?}, whose first entry has not just given it", after.successors);
        return seen.breach(Rule::ListFromReply, how);
    };
    let candidates = std::iter::once(adopted).chain(theirs);
    let due = successor_list(
        &after.own,
        candidates,
        seen.setup.successors,
        seen.setup.network.prefix_bits,
    );
    if after.successors != due {
        let how = format!("has the list {:?}, where the steps give {due:?}", after.successors);
        seen.breach(Rule::ListBySteps, how);
    }
    let former = before.successors.first();
    if let Some(former) = former.filter(|former| former.id.between(after.own.id, adopted.id)) {
        seen.breach(Rule::AdoptCloser, format!("adopts {adopted:?}, and so skips {former:?}"));
    }
    if former != first {
        judge_remembered(seen, after.ring, first);
    }
}

fn judge_founding(seen: &Seen, before: &Position, after: &Position) {
    let founds = after.joined && !before.joined && after.successors.is_empty();
    let has_seeds = seen.setup.seeds.iter().any(|seed| *seed != seen.setup.node.url);
    let remembers = seen.before.disk.contacts.iter().any(|(ring, _)| *ring == after.ring);
    if founds && has_seeds && !remembers {
        seen.breach(Rule::Founding, format!("founds a {} ring, although it has seeds", after.ring));
    }
}

fn judge_remembered(seen: &Seen, ring: Ring, neighbour: Option<&Peer>) {
    if let Some(peer) = neighbour.filter(|peer| peer.url != seen.setup.node.url)
        && !seen.after.disk.contacts.contains(&(ring, peer.url.clone()))
    {
        seen.breach(Rule::Remembering, format!("does not remember its new neighbour {peer:?}"));
    }
}

/// A contact entitles a node to stand alone, so none may come from nowhere.
fn judge_contacts(seen: &Seen) {
    for ring in Ring::ALL {
        let [before, after] = [seen.before, seen.after]
            .map(|node| BTreeSet::from_iter(node.disk.contacts.iter().filter(|it| it.0 == ring)));
        if after.len() < REMEMBERED && !before.is_subset(&after) {
            seen.breach(Rule::Remembering, format!("forgets a peer of the {ring} ring"));
        }
    }
    let contacts = seen.after.disk.contacts.iter();
    for (ring, url) in contacts.filter(|contact| !seen.before.disk.contacts.contains(contact)) {
        let mut neighbours =
            seen.after.joined(*ring).flat_map(|p| p.predecessor.iter().chain(p.successors.first()));
        if !neighbours.any(|peer| peer.url == *url) {
            seen.breach(Rule::Remembering, format!("remembers {url}, which is no neighbour"));
        }
    }
}

/// Whether a request to this peer has just failed.
fn has_failed(seen: &Seen, peer: &Peer) -> bool {
    matches!(&seen.heard, Some((asked, None)) if asked.to.url == peer.url)
}

/// The list that the position with this ID has just given.
pub(crate) fn list_of<'a>(seen: &'a Seen, on: Ring, id: Id) -> Option<&'a [Peer]> {
    let (asked, Some(Reply::Neighbourhood(view))) = seen.heard.as_ref()? else { return None };
    match asked.request {
        Request::Neighbours(Neighbours { ring, to }) | Request::Notify(Notify { ring, to, .. })
            if ring == on && to == id =>
        {
            Some(&view.successors)
        }
        _ => None,
    }
}
