//! More of everything than a node's first test had: subscribers, events, nonces and IDs.
//!
//! The numbers lie just past those at which a programmer would put a cap.

mod accounts;
mod applications;
mod audiences;
mod bounds;
mod records;
mod requests;
mod skipped;

use super::Cases;

/// Past 256.
const HUNDREDS: usize = 300;
/// Past 1,000 and 1,024.
const A_THOUSAND: usize = 1100;
/// Past 4,096 and 5,000.
const THOUSANDS: usize = 5200;

pub(super) fn cases(s: &mut Cases) {
    records::cases(s);
    skipped::cases(s);
    audiences::cases(s);
    applications::cases(s);
    requests::cases(s);
    accounts::cases(s);
    bounds::cases(s);
}
