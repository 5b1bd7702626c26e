//! Seeded large-scale simulation of the tagring state machine.
//!
//! Many hosts run the production machine in virtual time. One seed picks everything, so a run can be
//! repeated exactly.

pub mod attacks;
pub mod balance;
mod dice;
pub mod faults;
pub mod meter;
pub mod network;
pub mod overlays;
pub mod paper;
mod plot;
pub mod population;
pub mod traffic;

pub use dice::Dice;
