//! Feeds: a relay's numbered batches, and the followers that pass them on.
//!
//! A relay need not run a feed, and a forwarder may drop its group. A case then checks what is left,
//! and passes. Two cases warn of such a node, so that the passes are not taken for more than they are.

mod audience;
mod broken;
mod counting;
mod forwarding;
mod group;
mod handing_over;
mod have;
mod limits;
mod numbering;
mod overlapping;
mod remembered;
mod replacing;
mod resending;
mod scripted;
mod seldom;
mod taking;
mod watching;

use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Forward, Profile::Relay]);
    numbering::cases(s);
    handing_over::cases(s);
    resending::cases(s);
    replacing::cases(s);
    s.needs(&[Profile::Forward]);
    counting::cases(s);
    watching::cases(s);
    broken::cases(s);
    seldom::cases(s);
    taking::cases(s);
    forwarding::cases(s);
    s.needs(&[Profile::Storage]);
    have::cases(s);
    overlapping::cases(s);
    remembered::cases(s);
    limits::cases(s);
}

/// A `forward` of the author, whose feed of this tag the node then watches.
pub(super) fn valid_forward(t: &Rig, tag: Tag) -> Check<Request> {
    let feed = scripted::Feed::of(t, Author, &tag);
    feed.send(&feed.next(DAY, &[]))?;
    Ok(feed.forward(1, &[]).into())
}

/// A `missed` of the author, who is then a subscriber, for a batch before any feed's first.
pub(super) fn valid_missed(t: &Rig, tag: Tag) -> Check<Request> {
    t.give(&[t.sign(Author, Statement::Subscription, &tag, t.now())])?;
    Ok(wire::Missed { tag, after: 0 }.into())
}
