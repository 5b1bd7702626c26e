//! The list of all rules, and those of them that need only a node's messages.
//!
//! `tagring-rules` judges the rest. The suite needs only this part, and so is built sooner.

mod messages;
mod onlooker;
mod rule;

pub use messages::{Passed, entries, named, receipted, results, unearned_receipt};
pub use onlooker::Onlooker;
pub use rule::{Breach, Rule};
