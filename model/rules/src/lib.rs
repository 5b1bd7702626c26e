//! Rules that judge each step of a node by what can be observed of it.
//!
//! Retries and repair heal most faults, so the state in which a run ends shows few of them. A
//! [`Judge`] follows one node from its start. For each [`Step`] it is told what came in, what went
//! out, and how the [`Node`] looked before and after. It returns a [`Breach`] for each [`Rule`] that
//! the step broke. Nothing here knows how a node is built.
//!
//! The rules take every signature for good, and every key for confirmed unless the step says otherwise.

mod acknowledgements;
mod alerts;
mod calls;
mod feeds;
mod follower;
mod fullness;
mod history;
mod holder;
mod judge;
mod leases;
mod leaving;
mod lookup;
mod lowering;
mod node;
mod origin;
mod reader;
mod relay;
mod repair;
mod ring;
mod roster;
mod rounds;
mod splitting;
mod step;
mod subscriber;
mod walks;

pub use judge::Judge;
pub use node::{Disk, Entries, Node, Position, Setup};
pub use step::{Cause, Duty, Effect, Step};
pub use tagring_onlooker::{Breach, Rule, receipted};
