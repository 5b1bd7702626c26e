//! A warm cache answers for nothing that differs in one field.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
