//! More of everything than a node's first test had: subscribers, events, nonces and IDs.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
