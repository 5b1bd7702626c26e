//! The overlays by name.

use serde::{Deserialize, Serialize};

use super::can::Can;
use super::chord::Chord;
use super::kademlia::Kademlia;
use super::koorde::Koorde;
use super::pastry::Pastry;
use super::symphony::Symphony;
use super::tapestry::Tapestry;
use super::viceroy::Viceroy;
use super::{CanOptions, Overlay, SkipNet};
use crate::population::MAX_HOSTS;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "overlay", rename_all = "lowercase")]
pub enum Design {
    Chord {
        successors: u8,
        routes: u8,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        roster: bool,
    },
    Can(CanOptions),
    Pastry,
    Tapestry,
    Symphony,
    SkipNet,
    Kademlia,
    Koorde,
    Viceroy,
}

impl Design {
    /// Each overlay, with its usual options. Chord takes one route, since no other guards against liars.
    pub const ALL: [Self; 9] = [
        Self::Chord { successors: 8, routes: 1, roster: false },
        Self::Can(CanOptions::PLAIN),
        Self::Pastry,
        Self::Tapestry,
        Self::Symphony,
        Self::SkipNet,
        Self::Kademlia,
        Self::Koorde,
        Self::Viceroy,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Chord { .. } => "Chord",
            Self::Can(_) => "CAN",
            Self::Pastry => "Pastry",
            Self::Tapestry => "Tapestry",
            Self::Symphony => "Symphony",
            Self::SkipNet => "SkipNet",
            Self::Kademlia => "Kademlia",
            Self::Koorde => "Koorde",
            Self::Viceroy => "Viceroy",
        }
    }

    pub fn max_hosts(self) -> usize {
        if matches!(self, Self::Chord { .. }) { MAX_HOSTS } else { 1 << 18 }
    }

    pub(super) fn build(self) -> Box<dyn Overlay> {
        match self {
            Self::Chord { successors, routes, roster } => {
                Box::new(Chord::new(successors, routes, roster))
            }
            Self::Can(options) => Box::new(Can::new(options)),
            Self::Pastry => Box::<Pastry>::default(),
            Self::Tapestry => Box::<Tapestry>::default(),
            Self::Symphony => Box::<Symphony>::default(),
            Self::SkipNet => Box::<SkipNet>::default(),
            Self::Kademlia => Box::<Kademlia>::default(),
            Self::Koorde => Box::<Koorde>::default(),
            Self::Viceroy => Box::<Viceroy>::default(),
        }
    }
}
