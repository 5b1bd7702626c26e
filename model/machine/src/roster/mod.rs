//! The table of all members, which saves most lookups (chapter "Roster").

mod crowd;
mod entries;
mod guess;
mod guesses;
mod listing;
mod partners;

pub(crate) use crowd::Run;
pub(crate) use entries::{expire, on_roster};
pub(crate) use guess::guess_holders;
pub(crate) use guesses::Guesses;
pub(crate) use listing::Listing;
pub(crate) use partners::Partners;
