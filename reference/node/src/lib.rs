//! The reference tagring node: HTTP, SQLite and a clock around the state machine.
//!
//! Nothing here makes a protocol decision. What arrives passes through
//! [`tagring_spec::confirm`] to [`tagring_machine::Machine`], and the node carries out what that
//! asks. It only fetches, stores, verifies and keeps time.

pub mod adapter;
mod clock;
mod database;
mod directory;
mod engine;
mod error;
pub mod folder;
mod http;
pub mod monitor;
mod node;
mod peers;
pub mod settings;

pub use clock::Clock;
pub use error::Error;
pub use http::{Certificate, check_delegation};
pub use node::{Node, Setup};
pub use settings::Settings;

/// No holder of a lock leaves its value half changed, so a panic need not spread through it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
