//! How often strangers can have one address dialled (PUBLIC-7).

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// Any minute overlaps two periods, and so has at most twice as many.
const DIALS: u32 = 64;
const PERIOD: Duration = Duration::from_secs(60);
const MAX_ADDRESSES: usize = 65_536;

/// When the period began, and the dials since.
pub(crate) struct Ration(Mutex<(Instant, HashMap<IpAddr, u32>)>);

impl Ration {
    pub(crate) fn new() -> Self {
        Self(Mutex::new((Instant::now(), HashMap::new())))
    }

    /// Counts a dial, unless the address has had its share.
    pub(crate) fn take(&self, address: IpAddr, now: Instant) -> bool {
        let (start, dials) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if now >= *start + PERIOD {
            (*start, *dials) = (now, HashMap::new());
        }
        if dials.len() >= MAX_ADDRESSES && !dials.contains_key(&address) {
            return false;
        }
        let count = dials.entry(address).or_default();
        *count = count.saturating_add(1);
        *count <= DIALS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_address_has_its_own_share_in_each_period() {
        let (ration, now) = (Ration::new(), Instant::now());
        let dials =
            |last: u8, now| (0..100).filter(|_| ration.take([11, 0, 0, last].into(), now)).count();
        assert_eq!([dials(1, now), dials(1, now + PERIOD / 2), dials(2, now)], [64, 0, 64]);
        assert_eq!(dials(1, now + PERIOD), 64);
    }
}
