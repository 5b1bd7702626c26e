//! When a relay may be busy, and that it passes on nothing that it refuses (chapter "Balance").

use std::collections::BTreeSet;

use tagring_onlooker::{entries, results};
use tagring_spec::Code;
use tagring_spec::digest::Entry;
use tagring_spec::message::{Outcome, Request};

use super::Moment;
use crate::Rule;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Taken {
    taken: BTreeSet<Entry>,
    /// How many `publish` requests the node has yet to answer.
    serving: u8,
    /// What it has passed on meanwhile.
    passed: BTreeSet<Entry>,
}

impl Taken {
    pub(super) fn judge(&mut self, Moment { seen, .. }: Moment) {
        if matches!(&seen.got, Some((_, got)) if matches!(got.request, Request::Publish(_))) {
            self.serving += 1;
        }
        for (_, request) in seen.sent.iter().filter(|_| self.serving > 0) {
            match request {
                // A forwarder also passes on what other relays took.
                Request::Deliver(_) if !seen.setup.forwards => self.passed.extend(entries(request)),
                Request::Store(store) if !store.nonces.is_empty() => {
                    self.passed.extend(entries(request))
                }
                _ => {}
            }
        }
        for served in seen.served.iter().filter(|it| matches!(it.got.request, Request::Publish(_)))
        {
            self.serving -= 1;
            for (entry, outcome) in results(&served.got.request, served.reply.as_ref().ok()) {
                let is_repeat = self.taken.contains(&entry);
                let has_carried = !self.taken.is_empty() || self.serving > 0;
                if outcome == Outcome::Ok {
                    self.taken.insert(entry);
                } else if self.passed.contains(&entry) && !is_repeat && self.serving == 0 {
                    let how = format!("refuses the record {:.6}, and passes it on", entry.id);
                    seen.breach(Rule::RefusedStays, how);
                } else if outcome == Outcome::Refused(Code::Busy)
                    && (is_repeat || !has_carried || !seen.setup.balances)
                {
                    seen.breach(Rule::Busy, format!("says `busy` to the record {:.6}", entry.id));
                }
            }
        }
        if self.serving == 0 {
            self.passed.clear();
        }
    }
}
