//! The reference tagring node: HTTP, SQLite and a clock around the state machine.
//!
//! Nothing here makes a protocol decision. What arrives passes through
//! [`tagring_spec::confirm`] to [`tagring_machine::Machine`], and the node carries out what that
//! asks. It only fetches, stores, verifies and keeps time.
//!
//! An implementer reads `core/`. The rest serves it: `http/` and `tls.rs` carry bytes, `quotas.rs`
//! limits callers, `database/` and `cache/` keep things, and `settings/`, `folder.rs` and `monitor/`
//! are for the operator. `adapter.rs` attaches the node to the conformance runner.

pub mod adapter;
mod cache;
mod clock;
mod core;
mod database;
mod error;
pub mod folder;
mod http;
pub mod monitor;
mod quotas;
pub mod settings;
mod tls;

pub use clock::Clock;
pub use error::Error;
pub use http::check_delegation;
pub use settings::Settings;
pub use tls::Certificate;

pub use self::core::{Node, Setup};

/// No holder of a lock leaves its value half changed, so a panic need not spread through it.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
