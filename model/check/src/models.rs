//! What a model is made of, and how it describes itself.

use serde::Serialize;
use tagring_spec::Ring;

use crate::MODELS;
use crate::fusion::Fusion;
use crate::hidden::Hidden;
use crate::script::{Act, Data};
use crate::story::{Beat, Story};
use crate::world::HostId;

/// One bounded world to explore.
#[derive(Clone, Copy, Debug)]
pub struct Model {
    pub name: &'static str,
    pub about: &'static str,
    pub tier: Tier,
    pub bounds: Bounds,
    pub(crate) fusions: &'static [Fusion],
    /// The rings on which hosts join and fail.
    pub(crate) rings: &'static [Ring],
    /// What it explores although most models hide it.
    pub(crate) shows: &'static [Hidden],
    pub(crate) data: Option<Data>,
    pub(crate) change: Option<Change>,
    /// With this, every host runs the `roster` profile.
    pub(crate) rosters: Option<Rosters>,
    /// With this, the last host has a zone of its own, and the others share one.
    pub(crate) zones: Option<Zones>,
    /// With this, events come in the order of the first script, and not in every order.
    pub(crate) story: Option<Story>,
}

/// What the hosts' rosters name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rosters {
    /// Any hosts, and other ones in each step. Only ring models can have these.
    Any,
    /// Each lacks another host, or none, and never changes.
    Stale,
    /// Each starts with an outdated entry of the first host, and hosts read one another's.
    Exchanged,
    /// Each starts with no entry, and hosts read one another's.
    Empty,
}

/// What makes the walk for the second holder go on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zones {
    /// The second key's owner shares the first one's zone.
    TwoOwners,
    /// The first host owns both keys, so with four hosts its list ends before the other zone.
    OneOwner,
}

/// What the hosts of a data model do for the sake of balance, by their own decisions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Change {
    /// Each has two IDs to choose from, the post nearly fills the first host, and this host may move.
    Move(u8),
    /// The post overloads the first host, and lies in the half that moves at level 1.
    Raise,
    /// The same, and the other hosts have the room to shelter the tag.
    Shelter,
    /// The tag starts at level 1, for a load that has gone.
    Lower,
    /// The tag starts at level 1 on the model's ring, and no host balances.
    Stay,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    /// Small enough for every push.
    Ci,
    /// Larger bounds, for a nightly run.
    Deep,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Bounds {
    /// Hosts that start in an ideal ring.
    pub members: u8,
    /// Hosts that join at any time.
    pub joins: u8,
    /// `r`.
    pub successors: u8,
    #[serde(flatten)]
    pub faults: Faults,
}

/// How often each fault may happen, or has happened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Faults {
    /// A host goes for good, with its disk.
    pub crashes: u8,
    /// A host crashes and comes back with its disk.
    pub restarts: u8,
    /// A host leaves for good.
    pub leaves: u8,
    /// A request to a live host fails: it is lost, or arrives after its sender has given up.
    pub timeouts: u8,
    /// A request arrives a second time, at any later moment.
    pub duplicates: u8,
    /// The hosts split in two, and later heal.
    pub partitions: u8,
}

/// The number of copies in data models. With as many as hosts, everyone would hold everything.
pub(crate) const COPIES: u8 = 2;

/// Timers start no repair or retry while this many are under way. Two can hand over to each other.
pub(crate) const JOBS_AT_ONCE: usize = 2;

impl Model {
    /// The model with this name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        MODELS.iter().copied().find(|model| model.name.eq_ignore_ascii_case(name.trim()))
    }

    /// Hosts that join and fail.
    pub(crate) fn hosts(&self) -> u8 {
        self.bounds.members.saturating_add(self.bounds.joins)
    }

    /// Hosts that never fail, and make up the ring that the model is not about.
    pub(crate) fn bystanders(&self) -> u8 {
        match (self.data, self.rings) {
            (Some(data), [Ring::Storage]) => 1 + u8::from(data.has_liar),
            (Some(data), [Ring::Relay]) => COPIES + u8::from(data.has_feed),
            _ => 0,
        }
    }

    /// How many of the hosts are everyone's seeds.
    pub(crate) fn seeds(&self) -> u8 {
        let Faults { crashes, restarts, leaves, .. } = self.bounds.faults;
        match (self.data, self.remembers()) {
            (Some(_), _) => self.hosts() + self.bystanders(),
            (None, true) => 1,
            (None, false) => self.hosts().min(1 + crashes + restarts + leaves),
        }
    }

    /// Whether hosts keep the peers that they remember. Otherwise a second seed stands in for them.
    pub(crate) fn remembers(&self) -> bool {
        !self.hides(Hidden::Contacts)
    }

    /// Whether hosts act only on changes, although the model counts no rounds.
    pub(crate) fn rests(&self) -> bool {
        self.shows.contains(&Hidden::Agenda)
    }

    pub(crate) fn fuses(&self, fusion: Fusion) -> bool {
        self.fusions.contains(&fusion)
    }

    pub(crate) fn moves(&self) -> bool {
        matches!(self.change, Some(Change::Move(_)))
    }

    /// The relay that lies. The origin is then a client, so that it has no other relay.
    pub(crate) fn liar(&self) -> Option<HostId> {
        self.data.filter(|data| data.has_liar).map(|_| self.hosts() + 1)
    }

    pub(crate) fn has_feed(&self) -> bool {
        self.data.is_some_and(|data| data.has_feed)
    }

    pub(crate) fn exchanges_entries(&self) -> bool {
        matches!(self.rosters, Some(Rosters::Exchanged | Rosters::Empty))
    }

    pub(crate) fn performs(&self, act: Act) -> bool {
        self.data.is_some_and(|data| data.performs(|other| other == act))
    }

    pub(crate) fn looks_up(&self) -> bool {
        self.data.is_some_and(|data| data.performs(|act| matches!(act, Act::LookUp(_))))
    }

    /// Whether a script pages through history while the rest goes on.
    pub(crate) fn pages(&self) -> bool {
        self.data.is_some_and(|data| data.scripts.iter().any(|script| script.contains(&Act::Page)))
    }

    /// How many routes a lookup takes.
    pub(crate) fn routes(&self) -> u8 {
        if self.looks_up() || self.performs(Act::Beat(Beat::LookUp)) { 2 } else { 1 }
    }

    /// The bounds, in words.
    pub fn describe_bounds(&self) -> String {
        let Bounds { members, joins, successors, faults } = self.bounds;
        let (posts, tags) =
            self.data.map_or((0, 0), |data| (data.posts.len() as u8, data.tags().end));
        let counts = [
            (members, "member", "members"),
            (joins, "join", "joins"),
            (faults.crashes, "crash", "crashes"),
            (faults.restarts, "restart", "restarts"),
            (faults.leaves, "leave", "leaves"),
            match self.story {
                Some(_) => (faults.timeouts, "mishap", "mishaps"),
                None => (faults.timeouts, "false timeout", "false timeouts"),
            },
            (faults.duplicates, "duplicate", "duplicates"),
            (faults.partitions, "partition", "partitions"),
            (posts, "post", "posts"),
            (tags, "tag", "tags"),
        ];
        let counted = counts.into_iter().filter(|&(count, ..)| count > 0);
        let mut words: Vec<String> = counted
            .map(|(n, one, many)| format!("{n} {}", if n == 1 { one } else { many }))
            .collect();
        words.push(format!("r = {successors}"));
        words.extend(self.data.map(|_| format!("{COPIES} copies")));
        words.join(", ")
    }

    /// What the model takes for granted.
    pub fn assumptions(&self) -> Vec<String> {
        let seeds = match (self.data, self.remembers()) {
            (Some(_), _) => "every host is a seed, and one of them stays a member".to_owned(),
            (None, true) => "the seed fails only once all have joined, and while the others are connected by whom they remember".to_owned(),
            (None, false) => format!("{} hosts are everyone's seeds, and one of them stays a member", self.seeds()),
        };
        let honest = if self.liar().is_some() { "holders" } else { "hosts" };
        let mut assumptions = vec![
            seeds,
            format!("{honest} are honest; timers keep firing and messages keep arriving"),
        ];
        match self.data {
            None => assumptions.push("one self-lookup is routed at a time; one start for each rotation of members and joiners".to_owned()),
            Some(_) if self.bystanders() > 0 => assumptions.push("the origin and the other ring's hosts do not fail, and are never cut off from all".to_owned()),
            Some(_) => {}
        }
        assumptions.extend(self.data.map(|_| match self.story {
            Some(story) => story.describe(),
            None => format!(
                "timers start a repair, retry or sharing of a split only while fewer than {JOBS_AT_ONCE} are under way"
            ),
        }));
        let layout = match self.change {
            None if self.zones == Some(Zones::OneOwner) => {
                "hosts are evenly spaced in the half of the ring that ends at the tag's key"
            }
            None => "hosts are evenly spaced from the tag's key",
            Some(Change::Move(_)) => {
                "first IDs are evenly spaced from the tag's key, and the second host's other ID comes before them all"
            }
            Some(_) => {
                "hosts are an eighth of the ring apart; the level is 0 or 1, and a host wishes once"
            }
        };
        assumptions.extend(self.data.map(|_| match self.story {
            Some(_) => layout.to_owned(),
            None => format!("{layout}; only a request that is an event of its own can time out"),
        }));
        let data = self.data.unwrap_or(Data::PLAIN);
        let special = [
            (data.loses_deliveries, "every `deliver` fails"),
            (
                data.has_feed && self.story.is_some(),
                "a batch is overdue only once nothing is in flight and its event is missing",
            ),
            (
                data.has_feed && self.story.is_none(),
                "a batch is overdue only once nothing is in flight and its event is missing; a follower catches up only while it watches no feed",
            ),
            (data.loses_disks, "a host restarts with an empty disk"),
            (data.stores_at_once, "each `publish`, `store` and `offer` arrives at once"),
            (
                self.rosters == Some(Rosters::Exchanged),
                "each roster starts with an outdated entry of the first host",
            ),
            (data.has_outage, "the origin still answers while its document cannot be read"),
            (
                self.has_losses(),
                "a subscriber catches up, and a relay delivers again, only once nothing is in flight",
            ),
            (
                data.has_liar,
                "the relay has receipts of an earlier attempt, from hosts that have lost their disks since",
            ),
            (
                self.rosters == Some(Rosters::Stale),
                "each roster lacks another host, or none, and never changes",
            ),
            (self.zones.is_some(), "the last host has a zone of its own, and the others share one"),
            (
                self.rests(),
                "the ring is ideal again before a host's second pass of repair after a change",
            ),
        ];
        let applying = special.into_iter().filter(|&(applies, _)| applies);
        assumptions.extend(applying.map(|(_, text)| text.to_owned()));
        assumptions
    }

    /// What the model leaves out.
    pub fn hidden(&self) -> Vec<&'static str> {
        let signatures = if self.data.is_some() {
            "signatures, but for those of receipts"
        } else {
            "signatures"
        };
        let mut hidden = vec!["clocks, and so expiry and renewal", signatures];
        if self.zones.is_none() && self.data.is_some() {
            hidden.push("zones of several hosts");
        }
        if self.routes() == 1 {
            hidden.push("further routes");
        }
        if !self.moves() {
            hidden.push("virtual nodes");
        }
        if self.change.is_some_and(|change| change != Change::Stay) {
            hidden.push("the rests between moves, so a host may move at any time");
        }
        if !self.data.is_some_and(|data| data.fills_disk) {
            hidden.push("disk limits");
        }
        hidden.extend(Hidden::ALL.into_iter().filter(|&part| self.hides(part)).map(Hidden::text));
        hidden.extend(self.fusions.iter().map(|fusion| fusion.hides()));
        hidden
    }
}
