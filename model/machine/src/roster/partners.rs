//! Reading partners' rosters, and having their entries checked (ROSTER-5 to ROSTER-7).
//!
//! The node checks an entry by sending it to itself, since the driver checks that of every request.

use std::collections::BTreeMap;

use tagring_spec::limits::{DAY, ENTRY_LIFETIME, MAX_INTEGER};
use tagring_spec::message::{Reply, Request, RosterRequest};
use tagring_spec::{BaseUrl, Endpoint, Id, Millis, Ring, RosterEntry};

use super::entries::{self, is_wanted};
use crate::agenda::SWEEP;
use crate::context::Context;
use crate::disk::Note;
use crate::job::Job;
use crate::lanes::Ended;
use crate::ring::Positions;

const DRAWN: u64 = 4;
/// Rounds between two turns, unless a ring has changed within `STIRRED` rounds.
const PERIOD: u64 = 4;
const STIRRED: u8 = 16;
/// How many of one partner's entries are being checked at once.
const AT_ONCE: usize = 8;
/// A turn ends with the page on which it reaches this many checks, unless it fills the roster.
const MAX_CHECKS: u32 = 64;
/// Twice what a full roster has. A liar could have more for ever.
const MAX_PAGES: u16 = 512;
/// With more failed checks than this, and more than have passed, a partner is paused.
const MAX_FAILED: u32 = 32;
/// For how many partners the node keeps its place.
const MAX_CURSORS: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Partners {
    turns: BTreeMap<BaseUrl, Turn>,
    /// The round, and for some partners the round until which they are not asked.
    round: u64,
    resting: BTreeMap<BaseUrl, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Turn {
    to: Endpoint,
    /// Whether it reads all that the partner has.
    fills: bool,
    /// Of the last page: where it ends, whether more follow, and the entries still to check.
    next: Millis,
    more: bool,
    unchecked: Vec<RosterEntry>,
    pages: u16,
    checks: u32,
    failed: u32,
}

impl Partners {
    pub(crate) fn on_round(&mut self, round: u64, positions: &Positions, cx: &mut Context) {
        if !cx.config.roster {
            return;
        }
        self.round = round;
        self.resting.retain(|_, until| round < *until);
        self.greet(positions, cx);
        let is_stirred = Ring::ALL.into_iter().any(|ring| cx.agenda.calm(ring) < STIRRED);
        if is_stirred || round.is_multiple_of(PERIOD) {
            let (mut drawn, turn) =
                (self.drawn(cx), if is_stirred { round } else { round / PERIOD });
            if let Some(place) = turn.checked_rem(drawn.len() as u64) {
                self.start(drawn.swap_remove(place as usize), false, cx);
            }
        }
        if round.is_multiple_of(SWEEP) {
            cx.disk.expire_notes(
                Note::Cursor,
                cx.passed().saturating_sub(ENTRY_LIFETIME),
                MAX_CURSORS,
            );
        }
    }

    /// Does what should not wait for a turn: it spreads the node's new entry, and asks the seeds
    /// and neighbours that the roster has yet to hear from.
    pub(crate) fn greet(&mut self, positions: &Positions, cx: &mut Context) {
        if !cx.config.roster {
            return;
        }
        let is_renewed = entries::renew(positions, cx);
        if is_renewed {
            self.drawn(cx).into_iter().for_each(|partner| self.start(partner, false, cx));
        }
        let is_alone = !cx.disk.roster().drawn(Id::ZERO).any(|entry| self.may_ask(entry, cx));
        for seed in &cx.config.seeds {
            let is_unread =
                cx.disk.note(Note::Read, name(seed)).is_none() || last_read(cx).is_none();
            if is_unread || is_alone {
                self.start(seed.clone().into(), is_unread, cx);
            }
        }
        for ring in Ring::ALL {
            let own = positions.joined(ring);
            for peer in own.flat_map(|p| p.predecessor().into_iter().chain(p.successors().first()))
            {
                let is_listed = cx.disk.roster().get(&peer.domain).is_some();
                if !is_listed && !cx.listing().is_in_crowd(ring, peer) {
                    self.start(peer.endpoint(), false, cx);
                }
            }
        }
    }

    pub(crate) fn on(&mut self, partner: &BaseUrl, ended: Ended, cx: &mut Context) {
        let (job, Some(mut turn)) = (Job::Roster(partner.clone()), self.turns.remove(partner))
        else {
            return;
        };
        let mut count = 1;
        match (ended.request, ended.reply.map(|reply| reply.message)) {
            (Request::Roster(RosterRequest { entry: Some(entry), .. }), _)
                if ended.to.url != *partner =>
            {
                turn.failed += u32::from(is_wanted(&entry, cx));
            }
            (_, Some(Reply::RosterPage(page))) => {
                (turn.next, turn.more, turn.unchecked) = (page.next, page.more, page.entries);
                turn.unchecked.reverse();
                count = AT_ONCE;
            }
            // It may be starting too, or have no roster. So the waits grow with the node's age.
            _ => {
                self.resting.insert(turn.to.url, self.round + self.round.clamp(1, SWEEP));
                return;
            }
        }
        let is_paused = turn.failed > MAX_FAILED && 2 * turn.failed > turn.checks;
        if !is_paused {
            turn.check(count, &job, cx);
        }
        if !cx.awaits(&job) {
            // A partner's clock may be ahead, but a false time must not outlast the true ones.
            cx.disk.set_note(Note::Cursor, name(partner), Some(turn.next.min(cx.now + DAY)));
            if is_paused {
                self.resting.insert(partner.clone(), self.round + SWEEP);
            } else if !turn.more {
                note_read(partner, turn.fills, cx);
            } else if turn.pages < MAX_PAGES && (turn.fills || turn.checks < MAX_CHECKS) {
                turn.ask(cx);
            }
        }
        if cx.awaits(&job) {
            self.turns.insert(partner.clone(), turn);
        }
    }

    fn start(&mut self, to: Endpoint, is_unread_seed: bool, cx: &mut Context) {
        let url = &to.url;
        if *url == cx.config.node.url
            || self.turns.contains_key(url)
            || self.resting.contains_key(url)
        {
            return;
        }
        let first = last_read(cx).filter(|_| !is_unread_seed).map(|time| time.saturating_sub(DAY));
        let next = cx.disk.note(Note::Cursor, name(url)).max(first).unwrap_or(0);
        let (fills, unchecked) = (is_unread_seed, Vec::new());
        let mut turn =
            Turn { to, fills, next, more: true, unchecked, pages: 0, checks: 0, failed: 0 };
        turn.ask(cx);
        self.turns.insert(turn.to.url.clone(), turn);
    }

    /// The node's own key draws them, so nobody can choose to be one. One changes each week.
    fn drawn(&self, cx: &Context) -> Vec<Endpoint> {
        let mut drawn: Vec<Endpoint> = Vec::new();
        for number in 0..DRAWN {
            let month = (cx.now / (7 * DAY) + number) / DRAWN;
            let key = cx.config.secret.hash(&[b"partner", &[number as u8], &month.to_be_bytes()]);
            let is_fit = |entry: &&RosterEntry| {
                self.may_ask(entry, cx) && drawn.iter().all(|other| other.url != entry.url)
            };
            drawn.extend(cx.disk.roster().drawn(key).find(is_fit).map(RosterEntry::endpoint));
        }
        drawn
    }

    fn may_ask(&self, entry: &RosterEntry, cx: &Context) -> bool {
        entry.is_live(cx.now)
            && entry.url != cx.config.node.url
            && !self.resting.contains_key(&entry.url)
    }
}

impl Turn {
    fn ask(&mut self, cx: &mut Context) {
        self.pages += 1;
        let own = cx.disk.roster().get(&cx.config.node.domain);
        // It may be from before a restart with another URL.
        let own = own.filter(|own| own.url == cx.config.node.url);
        let entry = own.map(|own| RosterEntry::clone(own).into());
        let request = RosterRequest { since: self.next, entry };
        cx.lanes.put(&Job::Roster(self.to.url.clone()), self.to.clone(), request);
    }

    /// Has up to `count` more entries checked.
    fn check(&mut self, mut count: usize, job: &Job, cx: &mut Context) {
        while count > 0
            && let Some(entry) = self.unchecked.pop()
        {
            if is_wanted(&entry, cx) {
                let held = cx.disk.roster().get(&entry.domain);
                let is_renewal = held.is_some_and(|held| held.places(&entry.node(), entry.address));
                (self.checks, count) = (self.checks + u32::from(!is_renewal), count - 1);
                let request = RosterRequest { since: MAX_INTEGER, entry: Some(entry.into()) };
                cx.lanes.put(job, cx.config.node.url.clone().into(), request);
            }
        }
    }
}

/// When the node last read a partner to the end, unless all that it read then has expired.
fn last_read(cx: &Context) -> Option<Millis> {
    cx.disk.note(Note::Read, Id::ZERO).filter(|&time| time.abs_diff(cx.now) < ENTRY_LIFETIME)
}

fn note_read(partner: &BaseUrl, is_seed: bool, cx: &mut Context) {
    // To the hour, which spares a write for each turn.
    if last_read(cx).is_none_or(|time| time.abs_diff(cx.now) > DAY / 24) {
        cx.disk.set_note(Note::Read, Id::ZERO, Some(cx.now));
    }
    if is_seed {
        cx.disk.set_note(Note::Read, name(partner), Some(cx.now));
    }
}

fn name(partner: &BaseUrl) -> Id {
    Id::hash(&[partner.as_str().as_bytes()])
}
