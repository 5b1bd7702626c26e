//! Durable state across several restarts, and kills in the middle of an operation.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
