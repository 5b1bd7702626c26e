//! A model as a transition system: its states, the actions that each offers, and what they do.

pub(crate) mod cast;
mod enquiries;
pub(crate) mod facts;
mod fuse;
mod liar;
mod offer;
mod perform;
pub(crate) mod reading;
mod rosters;
pub(crate) mod tables;
mod telling;

use smallvec::SmallVec;
use tagring_machine::{Step, Timer};
use tagring_spec::Ring;
use tagring_watch::Rule;

use self::facts::Facts;
use self::reading::Pass;
use self::tables::{LocalId, MessageId, Tables};
use crate::models::{Faults, Model};
use crate::script::{Act, BySubject, Subject, Word};
use crate::story::Mishaps;
use crate::witnesses::Witness;

pub(crate) const MAX_HOSTS: usize = 7;

/// A host's number in the [`cast::Cast`].
pub(crate) type HostId = u8;
/// Bit `n` stands for host `n`.
pub(crate) type HostSet = u8;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct State {
    pub(crate) hosts: [LocalId; MAX_HOSTS],
    /// In flight; sorted.
    pub(crate) messages: SmallVec<[MessageId; 8]>,
    pub(crate) past: Past,
}

/// What has happened so far, as far as budgets and properties need it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Past {
    pub(crate) faults: Faults,
    /// Hosts that are down and will come back.
    pub(crate) restarting: HostSet,
    /// The hosts on one side of the partition, while there is one.
    pub(crate) cut_off: HostSet,
    pub(crate) outage: Outage,
    /// How many acts of each script are done.
    pub(crate) acts: [u8; 2],
    /// The last word that the origin has called stored.
    pub(crate) stored: BySubject<Word>,
    /// Disks that went for good with the record on them.
    pub(crate) lost: BySubject<u8>,
    /// The host whose application waits for a page or an owner.
    pub(crate) calling: Option<HostId>,
    /// How far a script has paged.
    pub(crate) pass: Option<Pass>,
    /// Where a script looks a key up: the first members, and the owner that it was given.
    pub(crate) founders: HostSet,
    pub(crate) found: Option<HostId>,
    /// A fault has broken an assumption of Zave's proof, so her invariants need not hold.
    pub(crate) beyond_zave: bool,
}

/// The time in which no other host can read the origin's document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Outage {
    #[default]
    Ahead,
    Now,
    Over,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Action {
    Fire(HostId, Timer),
    /// In a data model: all of a host's ring maintenance for one round.
    RingRound(HostId),
    /// A host sees no change for long enough that it repairs once more, and is then quiet.
    Rest(HostId),
    Deliver(MessageId),
    /// `Fire` and `Deliver`, while the rosters name these hosts.
    FireListing(HostId, Timer, HostSet),
    DeliverListing(MessageId, HostSet),
    /// The liar does not send a request.
    Withhold(MessageId),
    /// The asker gives up on a request. If it is `late`, it still arrives.
    TimeOut {
        message: MessageId,
        late: bool,
    },
    Duplicate(MessageId),
    Crash(HostId),
    /// A crash that a `Restart` will follow.
    Stop(HostId),
    Restart(HostId),
    Leave(HostId),
    Split(HostSet),
    Heal,
    BeginOutage,
    EndOutage,
    /// The next act of this script.
    Act(u8),
    /// The next act of a story, with the host that it befalls.
    Tell(Option<HostId>, Mishaps),
}

impl Action {
    /// The action as it is without a roster, and the hosts that it has rosters name.
    pub(crate) fn unlisted(self) -> (Self, HostSet) {
        match self {
            Self::FireListing(host, timer, listed) => (Self::Fire(host, timer), listed),
            Self::DeliverListing(message, listed) => (Self::Deliver(message), listed),
            other => (other, 0),
        }
    }
}

/// Clones number states and messages alike.
#[derive(Clone)]
pub(crate) struct World {
    pub(crate) tables: Tables,
    witnessed: u64,
    /// While this is `Some`, each message that is delivered is added to it, with the state then.
    pub(crate) log: Option<Vec<(MessageId, State)>>,
}

impl World {
    /// Each step of a host is held to `rules`.
    pub(crate) fn new(model: Model, step: Step, rules: Vec<Rule>) -> Self {
        Self { tables: Tables::new(model, step, rules), witnessed: 0, log: None }
    }

    pub(crate) fn next_act(&self, state: &State, script: u8) -> Option<Act> {
        let script = usize::from(script);
        self.tables.model.data?.scripts[script].get(usize::from(state.past.acts[script])).copied()
    }

    /// The last word of the applications on a subject.
    pub(crate) fn wanted(&self, state: &State, subject: Subject) -> Word {
        self.tables.model.data.map_or(Word::None, |data| data.wanted(subject, state.past.acts))
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = Subject> + use<> {
        self.tables.model.data.into_iter().flat_map(|data| data.subjects())
    }

    pub(crate) fn facts(&self, state: &State, host: HostId) -> &Facts {
        self.tables.facts(state.hosts[usize::from(host)])
    }

    pub(crate) fn hosts_where(&self, state: &State, test: impl Fn(&Facts) -> bool) -> HostSet {
        (0..self.tables.cast.len())
            .fold(0, |set, host| set | HostSet::from(test(self.facts(state, host))) << host)
    }

    pub(crate) fn members(&self, state: &State, ring: Ring) -> HostSet {
        self.hosts_where(state, |facts| facts.view(ring).is_some())
    }

    pub(crate) fn has_witnessed(&self, witness: Witness) -> bool {
        self.witnessed & 1 << witness as u8 != 0
    }

    pub(crate) fn take_witnesses(&mut self, other: &Self) {
        self.witnessed |= other.witnessed;
    }

    pub(crate) fn witness(&mut self, witness: Witness) {
        self.witnessed |= 1 << witness as u8;
    }
}

pub(crate) fn members_of(set: HostSet) -> impl Iterator<Item = HostId> {
    let set = set & ((1 << MAX_HOSTS) - 1);
    let rests = std::iter::successors(Some(set), |set| Some(set & set.wrapping_sub(1)));
    rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as HostId)
}

pub(crate) fn contains(set: HostSet, host: HostId) -> bool {
    set & 1 << host != 0
}
