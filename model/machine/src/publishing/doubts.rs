//! Asking the holders whether the node has said something later, and forgotten it (API-12).
//!
//! An `ok` cannot tell, since it also stands for any higher version.

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::message::Fetch;
use tagring_spec::{Endpoint, Id, Millis, Net, Record};

use super::storing::Storing;
use crate::context::Context;
use crate::job::Job;
use crate::lanes::Ended;
use crate::owners::Holders;
use crate::records;
use crate::splitting::Placed;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Doubts {
    /// The highest version that a holder has shown, by the ID of each record in doubt.
    versions: BTreeMap<Id, Millis>,
    /// The hosts whose `fetch` failed.
    silent: BTreeSet<Net>,
    has_answer: bool,
}

impl Doubts {
    pub(super) fn add(&mut self, id: Id) {
        self.versions.insert(id, 0);
    }

    pub(super) fn has(&self, id: Id) -> bool {
        self.versions.contains_key(&id)
    }

    pub(super) fn fetch(&self, job: &Job, records: &[Placed], holders: &Holders, cx: &mut Context) {
        let mut requests: BTreeMap<Endpoint, Vec<Id>> = BTreeMap::new();
        for Placed { record, shard } in records.iter().filter(|p| self.has(p.record.id())) {
            for holder in holders.of(shard.key(), &[]) {
                requests.entry(holder.endpoint()).or_default().push(record.id());
            }
        }
        requests.into_iter().for_each(|(holder, ids)| cx.lanes.put(job, holder, Fetch { ids }));
    }

    pub(super) fn on_fetched(&mut self, ended: &Ended, cx: &mut Context) {
        let Some(reply) = &ended.reply else {
            return self.silent.extend(ended.to.address.map(|at| cx.config.network.net(at)));
        };
        self.has_answer = true;
        for record in records::admitted(reply, cx).into_iter().map(|admitted| admitted.record) {
            if let Some(version) = self.versions.get_mut(&record.id()) {
                *version = record.version.max(*version);
            }
        }
    }

    /// The version of a later word than this record, if a holder has one.
    pub(super) fn later_than(&self, record: &Record) -> Option<Millis> {
        self.versions.get(&record.id()).copied().filter(|&version| version > record.version)
    }

    /// Whether a holder has answered, and none has acknowledged the record without showing what it has.
    pub(super) fn is_cleared(&self, id: Id, storing: &Storing) -> bool {
        self.has_answer && !self.silent.iter().any(|&net| storing.is_acknowledged(id, net))
    }
}
