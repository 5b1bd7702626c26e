//! Offering records to a holder and storing those that it lacks, as both branches of repair do.

use std::collections::BTreeSet;
use std::net::IpAddr;

use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::message::{Offer, Request, Store};
use tagring_spec::record::lifetime;
use tagring_spec::{BaseUrl, Code, Endpoint, Millis, Record, Ring};

use crate::context::Context;
use crate::disk::{Shelf, UNKNOWN, registered};
use crate::job::Job;
use crate::lanes::Ended;
use crate::placement::Results;
use crate::{records, splitting};

/// How many refused origins are remembered in one pass.
const MAX_UNWANTED: usize = 4096;

/// What all offers of one pass have in common.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Offers {
    pub(super) ring: Ring,
    /// The lowest version that a peer still has, however far its clock is ahead.
    pub(super) since: Millis,
    /// The node's own address, if it is leaving.
    pub(super) without: Option<IpAddr>,
    /// Each holder that was full or blocked a record, with the registered domain of its origin. It
    /// is not sent that domain's whole flood, but still gets the records of others.
    unwanted: BTreeSet<(BaseUrl, String)>,
}

/// One holder of the range that a job is repairing, and the level at which it was chosen.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Target {
    pub(super) job: Job,
    pub(super) holder: Endpoint,
    pub(super) level: u8,
}

impl Offers {
    pub(super) fn new(ring: Ring, without: Option<IpAddr>, cx: &Context) -> Self {
        let since = (cx.now + CLOCK_SKEW + 1).saturating_sub(lifetime(ring));
        Self { ring, since, without, unwanted: BTreeSet::new() }
    }

    pub(super) fn offer(&self, to: &Target, records: &[Record], cx: &mut Context) {
        let (ring, level, without) = (self.ring, to.level, self.without.into_iter().collect());
        let entries = records.iter().map(Record::entry).collect();
        cx.lanes.put(&to.job, to.holder.clone(), Offer { ring, level, without, entries });
    }

    /// Reads a holder's results. Returns them, and whether a `store` of what it lacks follows.
    pub(super) fn on_ended(&mut self, ended: &Ended, cx: &mut Context) -> (Results, bool) {
        let (results, shelf) = (Results::of(ended), Shelf::Held(self.ring));
        let pair = |record: &Record, cx: &Context| {
            // A forgery must not keep its victim's own records back.
            let is_known = cx.disk.is_known(record.id());
            let payer = if is_known { registered(&record.origin.domain) } else { UNKNOWN };
            (ended.to.url.clone(), payer.to_owned())
        };
        for (entry, _) in results.refused.iter().filter(|(_, code)| *code != Code::WrongLevel) {
            if self.unwanted.len() < MAX_UNWANTED {
                self.unwanted.extend(cx.disk.get(shelf, entry.id).map(|record| pair(&record, cx)));
            }
        }
        for (&tag, &level) in &results.levels {
            splitting::learn(self.ring, tag, level, cx);
        }
        let missing = results.missing.iter().filter_map(|entry| records::live(shelf, entry.id, cx));
        let wanted = missing.filter(|record| {
            self.unwanted.is_empty() || !self.unwanted.contains(&pair(record, cx))
        });
        let is_storing = store_missing(ended, wanted.collect(), cx);
        (results, is_storing)
    }
}

/// Follows an offer up with a `store` of these records. Returns whether there were any.
fn store_missing(offered: &Ended, records: Vec<Record>, cx: &mut Context) -> bool {
    let (Request::Offer(Offer { ring, level, without, .. }), false) =
        (offered.request.clone(), records.is_empty())
    else {
        return false;
    };
    cx.lanes.put(
        &offered.job,
        offered.to.clone(),
        Store { ring, level, without, records, nonces: Vec::new() },
    );
    true
}
