//! Keeps the fingers, which shorten routes (LOOK-3).

use std::collections::BTreeMap;

use tagring_spec::message::Neighbours;
use tagring_spec::{Id, Peer, Ring};

use crate::context::Context;
use crate::job::Job;
use crate::owners::Holders;

/// Enough for a ring of 2^31 positions, and few enough that each is refreshed in time (LOOK-4).
const MAX_FINGERS: u8 = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fingers {
    /// By their number in `offset`.
    table: BTreeMap<u8, Peer>,
    /// The number that is being refreshed, and what its lookup found.
    refreshing: Option<(u8, Option<Peer>)>,
}

impl Fingers {
    pub(super) fn iter(&self) -> impl Iterator<Item = &Peer> {
        self.table.values()
    }

    /// Drops the fingers whose request has failed (LOOK-4).
    pub(crate) fn forget(&mut self, has_failed: impl Fn(&Peer) -> bool) {
        self.table.retain(|_, finger| !has_failed(finger));
    }

    /// Looks up the finger whose turn it is, of those that lie past the `last` successor.
    pub(crate) fn refresh(
        &mut self,
        ring: Ring,
        own: &Peer,
        last: Option<&Peer>,
        turn: u64,
        cx: &mut Context,
    ) {
        let reach = last.map_or(Id::MAX, |last| own.id.distance_to(last.id));
        let needed = (0..MAX_FINGERS).take_while(|&number| offset(number) > reach).count();
        self.table.retain(|&number, _| usize::from(number) < needed);
        if let Some(number) = turn.checked_rem(needed as u64) {
            self.refreshing = Some((number as u8, None));
            let key = own.id + offset(number as u8);
            cx.owners.find_owners(&Job::Fingers(ring, own.index), ring, &[key]);
        }
    }

    /// A finger that answers gives way only to a nearer one. Otherwise each lookup that liars
    /// capture would plant one of them, and so help them capture the next.
    pub(crate) fn on_owner(&mut self, ring: Ring, own: &Peer, owners: &Holders, cx: &mut Context) {
        let Some((number, found)) = &mut self.refreshing else { return };
        let key = own.id + offset(*number);
        *found = owners.owner(key).cloned();
        let distance = |peer: &Peer| key.distance_to(peer.id);
        match self.table.get(number) {
            Some(old) if found.as_ref().is_none_or(|new| distance(old) < distance(new)) => {
                let job = Job::Fingers(ring, own.index);
                cx.lanes.put(&job, old.endpoint(), Neighbours { ring, to: old.id });
            }
            _ => self.on_checked(false),
        }
    }

    pub(crate) fn on_checked(&mut self, old_answers: bool) {
        match self.refreshing.take().filter(|_| !old_answers) {
            Some((number, Some(owner))) => drop(self.table.insert(number, owner)),
            Some((number, None)) => drop(self.table.remove(&number)),
            None => {}
        }
    }
}

/// Three quarters of the ring, then a half, a quarter, an eighth and so on.
fn offset(number: u8) -> Id {
    match number {
        0 => Id::shifted(3, 254),
        _ => Id::shifted(1, 255 - (number - 1)),
    }
}
