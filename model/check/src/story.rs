//! Stories: models in which hosts take whole rounds in turn, and a few messages go wrong.
//!
//! Other models fire any timer at any time, which makes up for work that a host has forgotten to do.
//! A story has one order of events, so it can keep all that a host remembers, and count rounds.

use tagring_spec::message::Operation;

use crate::script::Act;

/// What a story adds to a data model, whose first script then has its calls and its [`Beat`]s.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Story {
    /// What may befall which exchanges. `Lookup` stands for each step of a lookup, and `Notify`
    /// for all of a ring's maintenance.
    pub(crate) mishaps: &'static [Mishap],
    pub(crate) exposes: &'static [Operation],
    /// Whether a holder gives one record for each `changes`.
    pub(crate) has_short_pages: bool,
    /// Whether the last subscriber lacks the `forward` profile.
    pub(crate) has_leaf: bool,
    /// Whether the first host has the capacity to relay one record.
    pub(crate) has_busy_relay: bool,
}

/// What happens in a story besides the calls of its applications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Beat {
    /// Each host has a round.
    Round,
    /// So many rounds, with no message still on its way and no mishap.
    Quiet(u8),
    /// A quiet round with what a host does in any case now and then: a sweep, and catching up.
    Sweep,
    /// Any one host, if the bounds allow it.
    Crash,
    Stop,
    Leave,
    CutOff,
    Heal,
    /// The joiners and the hosts that have stopped start.
    Start,
    BeginOutage,
    EndOutage,
    /// The origin makes a backup, and starts from it.
    BackUp,
    Restore,
    /// These three only ask, and are forgotten unless they break a rule. Each host gets calls and
    /// requests that it can answer by itself.
    Enquire,
    /// The origin and the subscriber page through history, with each limit and bound.
    Read,
    /// Each host looks the ID of each member up.
    LookUp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Mishap {
    Lost,
    /// The request fails, and arrives after any later beat.
    Late,
    /// The request or its reply arrives after any later beat.
    Slow,
    /// The request arrives now, and again after any later beat.
    Repeated,
    /// The receiver's lookups fail, so it says `unavailable` to each record.
    Refused,
}

/// Those of one beat, each with the number of its message among that beat's exposed ones.
pub(crate) type Mishaps = [Option<(u16, Mishap)>; 2];

impl Story {
    pub(crate) const CALM: Self = Self {
        mishaps: &[],
        exposes: &[],
        has_short_pages: false,
        has_leaf: false,
        has_busy_relay: false,
    };

    /// What it takes for granted.
    pub(crate) fn describe(&self) -> String {
        let mut text =
            "calls, faults and whole rounds come in one order, and messages arrive at once"
                .to_owned();
        if !self.mishaps.is_empty() {
            let names: Vec<_> = self.exposes.iter().map(|operation| operation.name()).collect();
            let mishaps: Vec<_> = self.mishaps.iter().map(|mishap| mishap.text()).collect();
            text +=
                &format!(", but for one that is {} ({})", mishaps.join(" or "), names.join(", "));
        }
        text
    }
}

impl Mishap {
    pub(crate) fn text(self) -> &'static str {
        match self {
            Self::Lost => "lost",
            Self::Late => "late",
            Self::Slow => "held up",
            Self::Repeated => "repeated",
            Self::Refused => "refused",
        }
    }
}

impl Beat {
    pub(crate) fn is_quiet(self) -> bool {
        matches!(self, Self::Quiet(_) | Self::Sweep)
    }

    pub(crate) fn only_asks(self) -> bool {
        matches!(self, Self::Enquire | Self::Read | Self::LookUp)
    }
}

/// How many rounds these acts take.
pub(crate) fn rounds(acts: &[Act]) -> u8 {
    let of = |act: &Act| match *act {
        Act::Beat(Beat::Round | Beat::Sweep) => 1,
        Act::Beat(Beat::Quiet(rounds)) => rounds,
        _ => 0,
    };
    acts.iter().map(of).sum()
}
