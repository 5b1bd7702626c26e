//! What must survive a crash.

mod effects;
mod memory;

pub use effects::{Disk, Event, Follow, Kept, Retry, Shelf, era};
pub use memory::{Contents, MemoryDisk};
