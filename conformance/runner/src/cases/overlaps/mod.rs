//! Requests that overlap: the node is held where it waits, and gets a conflicting request.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
