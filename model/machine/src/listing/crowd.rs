//! Noticing a zone that floods the ring with positions which no entry lists (ROSTER-14).

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_spec::limits::DAY;
use tagring_spec::{Grain, Millis, Net};

/// A zone with a tenth of the ring unlisted gives such a run once in 100 million lookups.
const RUN: usize = 8;

/// The hosts of one zone that were met one after another.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Run {
    zone: Option<Net>,
    nets: BTreeSet<Net>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Crowd {
    run: Run,
    /// There is only one, so that a false finding misplaces at most one copy of a record.
    found: Option<(Net, Millis)>,
}

impl Run {
    /// Returns false if the host is in another zone, and so begins a new run.
    pub(crate) fn add(&mut self, address: IpAddr, grain: Grain) -> bool {
        let zone = grain.zone(address);
        let goes_on = self.zone.replace(zone).is_none_or(|last| last == zone);
        if !goes_on || self.nets.len() == RUN {
            self.nets.clear();
        }
        self.nets.insert(grain.net(address));
        goes_on
    }

    pub(crate) fn crowded_zone(&self) -> Option<Net> {
        self.zone.filter(|_| self.nets.len() == RUN)
    }
}

impl Crowd {
    /// The predecessor that a listed position names is a sample of the ring. `unlisted` has its address,
    /// unless an entry lists it.
    pub(crate) fn on_sample(
        &mut self,
        by: IpAddr,
        unlisted: Option<IpAddr>,
        grain: Grain,
        now: Millis,
    ) {
        match unlisted {
            // The crowd's own members would break each run.
            _ if self.run.zone == Some(grain.zone(by)) => {}
            Some(address) => {
                self.run.add(address, grain);
                self.found(self.run.crowded_zone(), now);
            }
            None => self.run = Run::default(),
        }
    }

    pub(crate) fn found(&mut self, zone: Option<Net>, now: Millis) {
        self.found = zone.map(|zone| (zone, now)).or(self.found);
    }

    pub(super) fn zone(&self, now: Millis) -> Option<Net> {
        self.found.filter(|(_, time)| time.abs_diff(now) < DAY).map(|(zone, _)| zone)
    }
}
