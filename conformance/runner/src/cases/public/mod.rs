//! The profile `public`: TLS, DNS and the address guard, on a network of the runner's own.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
