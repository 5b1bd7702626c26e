//! How many copies an origin reports for a record that is not stored yet (chapter "Local API").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::results;
use tagring_spec::local::{Answer, Call, State};
use tagring_spec::message::{Outcome, Request};
use tagring_spec::{BaseUrl, Id, Millis, PostUri};

use super::Moment;
use crate::{Rule, receipted};

/// By the ID and version of a record in the outbox.
type Hosts = BTreeMap<(Id, Millis), BTreeSet<BaseUrl>>;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Copies {
    /// Those that have acknowledged each record since the node was last idle, and the time before.
    current: Hosts,
    last: Hosts,
    /// Since then an attempt may have found no holder, or another may have begun.
    is_unclear: bool,
}

impl Copies {
    pub(super) fn judge(&mut self, now: Moment) {
        let Moment { seen, is_idle, .. } = now;
        self.is_unclear |= now.lookup_failed() || now.begins_round && !is_idle;
        if let Some((asked, reply)) = &seen.heard
            && matches!(asked.request, Request::Publish(_) | Request::Store(_))
        {
            for record in asked.request.records() {
                self.current.entry((record.id(), record.version)).or_default();
            }
            let receipts = receipted(&asked.request, reply.as_ref()).into_iter();
            let direct =
                results(&asked.request, reply.as_ref()).into_iter().filter(|(_, outcome)| {
                    *outcome == Outcome::Ok && matches!(asked.request, Request::Store(_))
                });
            let receipts = receipts.map(|(entry, receipt)| (entry, &receipt.holder.url));
            for (entry, url) in receipts.chain(direct.map(|(entry, _)| (entry, &asked.to.url))) {
                self.current.entry((entry.id, entry.version)).or_default().insert(url.clone());
            }
        }
        if !is_idle {
            return;
        }
        if self.is_unclear {
            *self = Self::default();
        }
        self.last.append(&mut self.current);
        let own = &seen.after.disk.own;
        self.last.retain(|(id, version), _| {
            own.get(id)
                .is_some_and(|(it, state)| it.version == *version && *state == State::Accepted)
        });
        if let Some((_, Call::Post(query))) = &seen.called
            && let [(_, Ok(Answer::Listings(given)))] = seen.answered[..]
        {
            let hash = query.uri.parse::<PostUri>().ok().map(|uri| uri.uri_hash());
            for ((id, _), hosts) in &self.last {
                let record = &own[id].0;
                let listing = given.records.iter().find(|listing| listing.tag == record.tag);
                if record.statement.uri_hash() == hash
                    && listing.is_some_and(|listing| usize::from(listing.copies) != hosts.len())
                {
                    let how = format!(
                        "gives other `copies` than the {} of its last attempt",
                        hosts.len()
                    );
                    seen.breach(Rule::Listings, how);
                }
            }
        }
    }
}
