//! The series of restarts that every kind of durable state goes through.

use crate::support::*;

/// Checks that the node still has one piece of state. It is told whether this is the last time,
/// after which it may use that state up.
pub(super) type Kept = Box<dyn Fn(&Rig, bool) -> Check>;

/// A kind of durable state.
pub(super) struct State {
    pub(super) name: &'static str,
    pub(super) requirements: &'static str,
    pub(super) needs: &'static [Profile],
    pub(super) start: fn(&Rig) -> Check,
    /// Gives the node a piece of such state, apart from any that it has.
    pub(super) make: fn(&Rig) -> Check<Kept>,
}

type Life = fn(&Rig, &State) -> Check;

const LIVES: [(&str, Life); 3] = [
    // A node that rewrites its files when it starts has to read them back.
    ("twice-in-a-row", |t, state| {
        let kept = (state.make)(t)?;
        t.restart()?;
        restart(t)?;
        kept(t, true)
    }),
    // What it adds after a restart must not clash with what it has read.
    ("with-writes-between", |t, state| {
        let mut all = Vec::new();
        for life in 1..=3 {
            all.push((state.make)(t)?);
            restart(t)?;
            all.iter().try_for_each(|kept| kept(t, life == 3))?;
        }
        Ok(())
    }),
    // Leaving and cleaning up write too.
    ("after-leaving-and-a-clean-up", |t, state| {
        let kept = (state.make)(t)?;
        t.rounds(2)?;
        t.leave(Node)?;
        restart(t)?;
        t.jump_to(t.now() + 3 * CLOCK_SKEW)?;
        t.rounds(CLEAN_UP)?;
        restart(t)?;
        kept(t, true)
    }),
];

pub(super) fn cases(s: &mut Cases, states: &'static [State]) {
    for state in states {
        s.needs(state.needs);
        for (name, life) in LIVES {
            s.add(format!("restart/{}/{name}", state.name), state.requirements, move |t| {
                (state.start)(t)?;
                life(t, state)
            })
            .tick();
        }
    }
}

/// Kills and starts the node. A member then joins again.
pub(super) fn restart(t: &Rig) -> Check {
    t.restart()?;
    if t.with(|w| w.party(Node).listed.is_empty()) { Ok(()) } else { t.joined() }
}
