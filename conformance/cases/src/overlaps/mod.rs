//! Requests that overlap: the node is held where it waits, and gets a conflicting request.
//!
//! A case allows every order in which the node may serve the two. Timing therefore decides at most
//! whether a fault is found, and never fails a sound node.

mod attempts;
mod catching_up;
mod levels;
mod readers;
mod relaying;
mod repairs;
mod rings;
mod senders;
mod waits;
mod writes;

use super::Cases;

pub(super) fn cases(s: &mut Cases) {
    senders::cases(s);
    writes::cases(s);
    levels::cases(s);
    relaying::cases(s);
    attempts::cases(s);
    catching_up::cases(s);
    readers::cases(s);
    repairs::cases(s);
    rings::cases(s);
}
