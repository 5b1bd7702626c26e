//! Values at each limit, and values that differ only at their end.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
