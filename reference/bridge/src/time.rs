//! The clocks, and lengths of time.
//!
//! The wall clock may be wrong for a while, so it serves only for dates that others read or write.
//! All that waits or ages goes by the store's time, which passes only while the bridge runs.

use std::sync::LazyLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// Milliseconds, signed as SQLite has them.
pub(crate) type Millis = i64;

pub(crate) const SECOND: Millis = 1000;
pub(crate) const MINUTE: Millis = 60 * SECOND;
pub(crate) const HOUR: Millis = 60 * MINUTE;
pub(crate) const DAY: Millis = 24 * HOUR;

/// Never jumps, and means nothing outside this process.
pub(crate) fn steady() -> Millis {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_millis() as Millis
}

pub(crate) fn wall() -> Millis {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as Millis)
}

pub(crate) fn http_date(text: &str) -> Option<Millis> {
    let since = httpdate::parse_http_date(text).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since.as_millis() as Millis)
}

pub(crate) async fn sleep(time: Millis) {
    tokio::time::sleep(Duration::from_millis(time.max(0) as u64)).await;
}
