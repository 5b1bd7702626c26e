//! The table of all members, which saves most lookups (chapter "Roster").

mod entries;
mod guess;
mod partners;

pub(crate) use entries::{expire, on_roster};
pub(crate) use guess::{Guesses, guess_holders, listed_before, listed_from};
pub(crate) use partners::Partners;
