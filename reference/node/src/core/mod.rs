//! What every node has to do around the protocol. Read it in this order:
//!
//! | File | Does |
//! | --- | --- |
//! | `node.rs` | Starts the parts, fires the timers of each round, and leaves |
//! | `engine.rs` | Takes inputs to the machine's thread |
//! | `pace.rs` | Gathers them into batches there |
//! | `driver.rs` | Steps the machine, and commits its writes before its outputs go |
//! | `peer_api.rs`, `local_api.rs` | Turn HTTP into requests and calls |
//! | `peers.rs` | Has each message checked on its way in, and signs each request on its way out |
//! | `documents.rs` | Fetches and keeps the documents that those checks ask for |

mod documents;
mod driver;
mod engine;
mod local_api;
mod node;
mod pace;
mod peer_api;
mod peers;

#[cfg(test)]
pub(crate) use documents::Documents;
pub(crate) use engine::Engine;
pub use node::{Node, Setup};
