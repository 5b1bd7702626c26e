//! Durable state across several restarts, and kills in the middle of an operation.

mod applications;
mod drops;
mod holders;
mod kills;
mod lives;
mod updates;

use super::Cases;

pub(super) fn cases(s: &mut Cases) {
    lives::cases(s, &holders::STATES);
    lives::cases(s, &applications::STATES);
    drops::cases(s);
    kills::cases(s);
    updates::cases(s);
}
