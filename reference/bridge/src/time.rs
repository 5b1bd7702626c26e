//! The clock, and lengths of time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Milliseconds, signed as SQLite has them.
pub(crate) type Millis = i64;

pub(crate) const SECOND: Millis = 1000;
pub(crate) const MINUTE: Millis = 60 * SECOND;
pub(crate) const HOUR: Millis = 60 * MINUTE;
pub(crate) const DAY: Millis = 24 * HOUR;

pub(crate) fn now() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

pub(crate) fn http_date(text: &str) -> Option<Millis> {
    let since = httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since.as_millis() as Millis)
}

pub(crate) async fn sleep(time: Millis) {
    tokio::time::sleep(Duration::from_millis(time.max(0) as u64)).await;
}
