//! The table of all members, which saves most lookups (chapter "Roster").

mod entries;
mod guess;
mod partners;

pub(crate) use entries::{expire, on_roster};
pub(crate) use guess::guess_holders;
pub(crate) use partners::Partners;
