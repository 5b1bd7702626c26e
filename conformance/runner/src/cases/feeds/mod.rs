//! Feeds: a relay's numbered batches, and the followers that pass them on.

use super::Cases;

pub(super) fn cases(_cases: &mut Cases) {}
