//! What a machine is told once, when it starts.

use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::{BaseUrl, Blocks, Network, NodeRef, Parameters, Peer, Profile, Ring, SecretKey};

/// A node's identity and settings.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Config {
    pub node: NodeRef,
    pub secret: SecretKey,
    pub network: Network,
    pub parameters: Parameters,
    /// The node's own positions; none for a client. A node that balances chooses among all of its
    /// IDs on the rings that are named here.
    pub positions: Vec<(Ring, Peer)>,
    /// Where to start joining; none for a founder.
    pub seeds: Vec<BaseUrl>,
    /// With this the node runs the `balance` profile.
    pub balance: Option<Balance>,
    /// Whether the node runs the `roster` profile.
    pub roster: bool,
    /// With this the node runs the `forward` profile.
    pub forward: Option<FanOut>,
    pub blocks: Blocks,
}

/// What a node offers, in bytes. A figure that is absent follows from the node's own posts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Balance {
    /// For a day.
    pub relay: Option<u64>,
    pub storage: Option<u64>,
    /// `u64::MAX` is no limit.
    pub disk_limit: Option<u64>,
    pub pace: Pace,
}

/// How readily a node moves and splits. Safety does not depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pace {
    /// A node has a turn to move once in this many rounds.
    pub period: u8,
    /// For how many rounds after a change of its arcs a node takes its load for unsettled.
    pub rest: u8,
    /// How often it wishes for one split before it turns to moving.
    pub wishes: u8,
    /// The highest level that it wishes for or grants.
    pub max_level: u8,
}

/// The shape of a relay's feeds. Safety does not depend on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FanOut {
    /// A tag with more subscribers than this gets a feed.
    pub direct: usize,
    /// How many of them the relay then serves.
    pub relay: usize,
    /// How many each forwarder serves, if the tag is not split. At least 1.
    pub group: usize,
}

impl Config {
    /// The profiles that the node runs besides those of a client and of its rings.
    pub fn optional_profiles(&self) -> Vec<Profile> {
        let balance =
            (self.balance.is_some() && !self.positions.is_empty()).then_some(Profile::Balance);
        let others =
            [self.roster.then_some(Profile::Roster), self.forward.map(|_| Profile::Forward)];
        balance.into_iter().chain(others.into_iter().flatten()).collect()
    }

    /// The position that the node has or could have at this index, if it serves `ring`.
    pub fn position(&self, ring: Ring, index: u8) -> Option<Peer> {
        let (_, own) = self.positions.iter().find(|(on, _)| *on == ring)?;
        if own.index == index {
            return Some(own.clone());
        }
        Peer::derive(&self.node, own.address, index, &self.network).ok()
    }
}

impl Default for Pace {
    fn default() -> Self {
        Self { period: 8, rest: 4, wishes: 3, max_level: MAX_LEVEL }
    }
}

impl Default for FanOut {
    fn default() -> Self {
        Self { direct: 32, relay: 4, group: 8 }
    }
}
