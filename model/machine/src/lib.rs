//! The pure state machine that makes every decision of a tagring node.
//!
//! A [`Machine`] takes one [`Input`] at a time and returns [`Output`]s. It reads no clock, socket or
//! random source, and keeps its records behind the [`Disk`] that its driver lends it for the step.
//! The HTTP node, the model checker and the simulator are three drivers of this one machine.
//!
//! A driver owes it four things:
//!
//! - Each step's writes are on disk before any of its outputs is acted on.
//! - Each [`Output::Send`] gets exactly one [`Input::Reply`], also when it is to the node itself.
//! - Requests and replies have passed their `validate`, and senders have been confirmed.
//! - It fires the timers of each round, and [`Timer::Early`] at [`Machine::next_wake`].

// What lies under every chapter.
mod agenda;
mod clock;
mod config;
mod context;
pub mod disk;
mod io;
mod job;
mod lanes;
mod owners;

// The chapters, and what hands them their work.
pub mod balance;
mod delivery;
mod history;
mod listing;
mod local_api;
mod lookup;
mod machine;
mod placement;
mod publishing;
mod records;
mod repair;
mod ring;
mod roster;
mod splitting;
mod subscriptions;

pub use config::{Balance, Config, FanOut, Pace};
pub use disk::Disk;
pub use io::{Input, Output, Timer};
pub use job::{Caller, Purpose, Ticket};
pub use machine::Machine;
pub use ring::Position;
pub use tagring_spec::confirm::{Trust, Vetted};

/// [`Machine::handle`] on a disk in memory, or a known-bad variant wrapped around it.
pub type Step = fn(&mut Machine, Input, tagring_spec::Millis, &mut disk::MemoryDisk) -> Vec<Output>;

/// The [`Step`] of the machine as it is.
pub const PRODUCTION: Step = |machine, input, now, disk| machine.handle(input, now, disk);
