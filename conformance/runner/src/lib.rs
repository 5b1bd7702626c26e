//! The tagring conformance runner: it judges a node by the specification alone.
//!
//! A [`Suite`] is a list of checks. [`run`] takes each to a node behind an adapter, among scripted
//! peers that speak real HTTP, and gives a [`Report`].

pub mod known;
pub mod report;

// What a case is written with.
pub mod error;
pub mod prerequisites;
pub mod rig;
pub mod story;
pub mod world;

mod adapter;
mod diagnosis;
mod namespaces;
mod outcome;
mod probe;
mod run;
mod scenario;
mod suite;
mod vectors;
mod wording;

pub use adapter::{AdapterCommand, lock};
pub use error::Error;
pub use namespaces::{CONFINED, run_confined};
pub use outcome::{CaseResult, Exchange, Failure, Kind, ProfileVerdict, Report, Seat, Verdict};
pub use probe::probe;
pub use run::{Options, Progress, run};
pub use suite::{Case, Script, Selection, Suite};
