//! Model checking of the tagring state machine.
//!
//! A [`Model`] is a few hosts that each run the production machine, a budget of faults, and a size
//! of step. [`check`] explores it with an exact store, holds each step to the rules, decides on that graph whether every fair run
//! converges, and has stateright count the states again. A story is a model with one order of events. A bounded check is not a proof.

mod catalogue;
mod convergence;
mod explorer;
mod fusion;
mod graph;
mod hidden;
mod ideal;
mod models;
mod pinned;
mod properties;
mod report;
mod run;
mod scenario;
mod script;
mod shared;
mod stepper;
mod store;
mod stories;
mod story;
#[cfg(test)]
mod tests;
mod trace;
pub mod variants;
mod witnesses;
mod words;
mod world;

pub use catalogue::MODELS;
pub use explorer::explore;
pub use models::{Bounds, Faults, Model, Tier};
pub use pinned::{pinned_counts, shard};
pub use report::{Report, Verdict, junit};
pub use run::{Error, Options, check};
pub use scenario::{scenarios, walks};
pub use variants::{Variant, properties_for};
