//! The exchange of rosters: answering `roster`, and reading from partners.

use tagring_spec::RosterEntry;

use super::entries::{FIRST_READING, stranger};
use super::support::*;

/// The rounds in which a node asks a partner (ROSTER-6), and two more for its checks.
const TURN: u64 = 8 + 2;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Roster]);
    answering(s);
    seeds(s);
    members(s);
    liars(s);
    s.needs(&[Profile::Roster, Profile::Ring]);
    s.add("roster/reads/member-sends-its-own-entry", "ROSTER-6", |t| {
        t.lay_out(3);
        listing(t, 3, |t| t.join(&[P(2)]))?;
        t.rounds(4)?;
        t.forget();
        (0..2).try_for_each(|_| {
            t.within(8, "a member is asked", true, || Ok(!asked(t).is_empty()))?;
            let own = t.entry_at_node(Node)?;
            ensure(own.is_some(), "an entry of its own in its roster", &own).citing("ROSTER-1")?;
            let bare = t.asked(|request| {
                matches!(request, Request::Roster(r) if r.entry.as_deref() != own.as_ref())
            });
            t.forget();
            expect("the partners that are asked without its entry", NOBODY, bare)
        })
    });
}

/// Gives each of the first `count` peers a roster of them all. Then starts the node, and waits until
/// it has that roster too.
pub(super) fn listing(t: &Rig, count: usize, start: impl FnOnce(&Rig) -> Check) -> Check {
    let entries = t.entries(&peers(1..=count));
    t.enter(&peers(1..=count), &entries);
    start(t)?;
    t.takes(FIRST_READING, &entries).citing("ROSTER-5")?;
    t.idle()
}

/// Starts a client whose roster lists all of `count` peers.
pub(super) fn client(t: &Rig, count: usize) -> Check {
    t.lay_out(count);
    listing(t, count, |t| t.start(&[], &[P(1)]))
}

fn strangers(t: &Rig, count: usize) -> Vec<Who> {
    (0..count).map(|_| stranger(t)).collect()
}

/// The receiver and `since` of each `roster` request.
fn asked(t: &Rig) -> Vec<(Who, Millis)> {
    t.seen(|seen| match &seen.request {
        Request::Roster(request) => Some((seen.to, request.since)),
        _ => None,
    })
}

fn answering(s: &mut Cases) {
    fn arrives(t: &Rig, who: Who, version: Millis) -> Check<RosterEntry> {
        let entry = [t.with(|w| w.entry(who, version))];
        t.introduce(who, &entry[0])?;
        t.takes(2, &entry).map(|()| entry[0].clone())
    }
    /// Checks the entries from `since` on, and gives `next`.
    fn gives(t: &Rig, since: Millis, expected: &[&RosterEntry]) -> Check<Millis> {
        let (entries, next) = t.roster_since(since)?;
        let name = |entry: &RosterEntry| format!("{} v{}", entry.domain, entry.version);
        let expected: Vec<String> = expected.iter().copied().map(name).collect();
        expect(
            &format!("the entries since {since}"),
            expected,
            entries.iter().map(name).collect(),
        )?;
        Ok(next)
    }
    for (name, restarts) in [("in-order-of-arrival", false), ("goes-on-after-a-crash", true)] {
        s.add(format!("roster/answers/{name}"), "ROSTER-4", move |t| {
            t.client(1)?;
            let (all, now) = (strangers(t, 3), t.now());
            gives(t, 0, &[])?;
            // The later ones have the lower versions, and may arrive in one millisecond.
            let (first, second) = (arrives(t, all[1], now)?, arrives(t, all[0], now - 1)?);
            let next = gives(t, 0, &[&first, &second])?;
            if restarts {
                t.restart()?;
            }
            gives(t, next, &[])?;
            let (third, renewed) = (arrives(t, all[2], now - 2)?, arrives(t, all[1], now + 1)?);
            gives(t, next, &[&third, &renewed])?;
            gives(t, 0, &[&second, &third, &renewed]).map(drop)
        });
    }
    s.add("roster/answers/over-several-pages", "ROSTER-4 ROSTER-5", |t| {
        t.lay_out(1);
        let entries = t.entries(&strangers(t, 260));
        t.enter(&[P(1)], &entries);
        t.start(&[], &[P(1)])?;
        // With the real clock, a node that checks one entry at a time needs a while for so many.
        let bound = if t.ticks() { FIRST_READING } else { entries.len() as u64 };
        t.takes(bound, &entries).citing("ROSTER-5")?;
        expect("how many entries all pages have", entries.len(), t.roster_since(0)?.0.len())
    });
    s.add("roster/answers/refuses-anothers-entry", "ROSTER-4", |t| {
        t.client(1)?;
        let (sender, other) = (stranger(t), stranger(t));
        let request = wire::RosterRequest { since: 0, entry: Some(Box::new(t.entry(other))) };
        refused(&t.send(sender, request)?, &[Code::BadIdentity])?;
        t.throughout(2, "the entry", None, || t.entry_at_node(other)).citing("MSG-5")
    });
    s.add("roster/answers/although-it-ignores-the-entry", "ROSTER-4 ROSTER-2", |t| {
        t.client(1)?;
        let who = stranger(t);
        t.introduce(who, &RosterEntry { relay: vec![1], ..t.entry(who) })?;
        t.introduce(who, &t.with(|w| w.entry(who, w.now() - 15 * DAY)))?;
        t.throughout(2, "the entry", None, || t.entry_at_node(who)).citing("ROSTER-2")
    });
}

fn seeds(s: &mut Cases) {
    s.add("roster/reads/each-seed-to-the-end", "ROSTER-5", |t| {
        t.lay_out(4);
        t.with(|w| w.page_size = 2);
        // The first seed has no roster, and each of the others has entries of its own.
        let lists = [P(2), P(3), P(4)].map(|seed| (seed, t.entries(&strangers(t, 11))));
        lists.iter().for_each(|(seed, entries)| t.enter(&[*seed], entries));
        t.start(&[], &peers(1..=4))?;
        let last = |seed| t.with(|w| w.party(seed).roster.as_ref().map_or(0, |all| all[9].0 + 1));
        let mut owed: Vec<_> = peers(1..=4).into_iter().map(|seed| (seed, 0)).collect();
        owed.extend(lists.iter().map(|&(seed, _)| (seed, last(seed))));
        t.within(
            4,
            "the first and last pages not asked for, by seed and `since`",
            Vec::new(),
            || Ok(owed.iter().filter(|page| !asked(t).contains(page)).collect()),
        )?;
        t.takes(2, &lists.map(|(_, entries)| entries).concat())
    });
    s.add("roster/reads/on-after-a-restart", "ROSTER-5", |t| {
        client(t, 1)?;
        t.round()?;
        t.crash(Node);
        t.forget();
        t.restart()?;
        t.throughout(8, "the seed is asked from 0 again", false, || {
            Ok(asked(t).contains(&(P(1), 0)))
        })
    })
    .should();
}

fn members(s: &mut Cases) {
    s.add("roster/reads/a-member-in-every-8-rounds", "ROSTER-6", |t| {
        client(t, 6)?;
        (0..4).try_for_each(|_| {
            t.forget();
            t.within(8, "a member is asked", true, || Ok(!asked(t).is_empty()))
        })
    });
    s.add("roster/reads/new-and-renewed-entries", "ROSTER-6", |t| {
        client(t, 6)?;
        (1..=3).try_for_each(|n| {
            t.round()?;
            let newcomer = stranger(t);
            let (entries, all) =
                (t.entries(&[newcomer, P(n)]), [peers(1..=6), vec![newcomer]].concat());
            // A newcomer may become a partner, so it keeps up with the others.
            let earlier = (1..n).map(Who::Extra).collect();
            t.enter(&[all, earlier].concat(), &entries);
            t.takes(TURN, &entries)
        })
    });
    s.add("roster/reads/past-a-seed-that-has-gone", "ROSTER-6", |t| {
        client(t, 2)?;
        t.down(&[P(1)]);
        let entries = t.entries(&strangers(t, 1));
        t.enter(&[P(2)], &entries);
        // One turn may go to the seed.
        t.takes(8 + TURN, &entries)
    });
    s.add("roster/reads/others-in-place-of-partners-that-fail", "ROSTER-6", |t| {
        client(t, 16)?;
        t.forget();
        t.rounds(4 * 8)?;
        // These are all the partners of a node that keeps four.
        let mut partners = t.asked(|request| request.operation() == Op::Roster);
        partners.truncate(4);
        t.down(&partners);
        let entries = t.entries(&strangers(t, 1));
        t.enter(&peers(1..=16), &entries);
        // One turn may go to each of them.
        t.takes(4 * 8 + TURN, &entries)
    });
}

fn liars(s: &mut Cases) {
    fn invented(t: &Rig) -> Vec<RosterEntry> {
        let members = strangers(t, 80);
        t.note("80 invented members serve no document");
        t.with(|w| members.iter().for_each(|&who| w.party(who).down = true));
        t.entries(&members)
    }
    for (name, seeds) in [("first", [P(1), P(2)]), ("last", [P(2), P(1)])] {
        s.add(format!("roster/reads/past-a-liar-that-is-the-{name}-seed"), "ROSTER-7", move |t| {
            t.lay_out(2);
            let (bad, good) = (invented(t), t.entries(&strangers(t, 40)));
            t.enter(&[P(1)], &bad);
            // The honest partner gives as many bad ones as it may, and gives them first.
            t.enter(&[P(2)], &[&bad[..32], &good].concat());
            t.start(&[], &seeds)?;
            // The text sets no bound but that of a seed. This one only falls short of a pause.
            t.takes(32, &good)
        });
    }
    s.add("roster/reads/others-while-a-liar-is-paused", "ROSTER-7 ROSTER-6", |t| {
        t.lay_out(2);
        let honest = t.entries(&[P(2)]);
        t.enter(&[P(1)], &invented(t));
        t.enter(&[P(2)], &honest);
        t.start(&[], &[P(1), P(2)])?;
        t.takes(32, &honest)?;
        t.rounds(FIRST_READING)?;
        // The honest partner is the only member that the roster lists.
        let later = t.entries(&strangers(t, 1));
        t.enter(&[P(2)], &later);
        t.takes(TURN, &later)
    });
}
