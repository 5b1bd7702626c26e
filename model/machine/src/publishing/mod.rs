//! A record's way from its origin, through a relay, to its holders (chapter "Publishing").

mod doubts;
mod origin;
mod relay;
mod storing;

pub(crate) use origin::{Outbox, mend_dates};
pub(crate) use relay::Relaying;
