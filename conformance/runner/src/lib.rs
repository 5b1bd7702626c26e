//! The tagring conformance runner: it judges a node by the specification alone.
//!
//! A [`Suite`] is a list of checks. [`run`] takes each to a node behind an adapter, among scripted
//! peers that speak real HTTP, and gives a [`Report`].

pub mod known;
pub mod report;

mod adapter;
mod cases;
mod diagnosis;
mod error;
mod namespaces;
mod outcome;
mod probe;
mod rig;
mod run;
mod scenario;
mod story;
mod suite;
mod vectors;
mod wording;
mod world;

pub use adapter::AdapterCommand;
pub use error::Error;
pub use namespaces::{CONFINED, run_confined};
pub use outcome::{CaseResult, Exchange, Failure, Kind, ProfileVerdict, Report, Seat, Verdict};
pub use probe::probe;
pub use run::{Options, Progress, run};
pub use suite::{Case, Selection, Suite};
