//! What must survive a crash.

mod effects;
mod memory;
mod payer;
mod roster;

pub use effects::{Disk, Event, Follow, Kept, Note, Retry, Return, Shelf, Span, UNKNOWN, era};
pub use memory::{Contents, MemoryDisk};
pub use payer::registered;
pub use roster::{Listed, Roster};
