//! The durable queue. A job leaves the database only when it is done, so a crash repeats work and
//! loses none. A lane's jobs go to one place, one at a time.

mod job;
mod lanes;
mod room;

pub(crate) use job::{Job, Next};
pub(crate) use lanes::{BATCH, NODE, own_lanes};
