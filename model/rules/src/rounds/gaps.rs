//! That a subscriber catches up after each gap, and when it is in force (chapter "Subscriptions").

use std::collections::{BTreeMap, BTreeSet};

use tagring_onlooker::results;
use tagring_spec::local::{Answer, State};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{BaseUrl, Code, Ring, Statement, Tag};

use super::Moment;
use super::deadlines::Deadlines;
use crate::Rule;
use crate::step::Seen;

const ROUNDS: u8 = 10;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Gaps {
    unread: Deadlines<Tag>,
    /// The tags to which the node has subscribed, until all relays have acknowledged that.
    not_in_force: BTreeSet<Tag>,
    /// Whether another node has answered in this round, if any request has ended.
    is_answered: Option<bool>,
    is_cut_off: bool,
    /// The tag and relay of each `missed`, until it ends or a batch of that feed comes.
    missing: BTreeSet<(Tag, BaseUrl)>,
    /// For the tags to which the node has subscribed since its start: each holder's cursors.
    cursors: BTreeMap<Tag, BTreeSet<(BaseUrl, String)>>,
}

impl Gaps {
    pub(super) fn judge(&mut self, now: Moment, starts: bool) {
        let seen = now.seen;
        for tag in self.unread.overdue(now) {
            seen.breach(
                Rule::Gaps,
                format!("has not caught up on #{tag} at each holder since a gap"),
            );
        }
        if self.is_back(now) || starts {
            seen.after.disk.follows.keys().for_each(|tag| self.unread.owe(tag.clone(), ROUNDS));
        }
        self.note_in_force(seen);
        self.note_failures(seen);
        self.judge_cursors(seen);
        if now.lookup_failed() {
            self.unread.extend(ROUNDS);
        }
        self.unread.settle_with_hosts(|tag, asked| {
            let mut reads = false;
            for (to, request) in &seen.sent {
                if matches!(request, Request::Changes(changes) if changes.selection.tag == *tag) {
                    reads = true;
                    asked.insert(to.url.clone());
                }
            }
            !seen.after.disk.follows.contains_key(tag)
                || reads && now.are_all_holders(asked, Ring::Storage, Ring::Storage.key(tag))
        });
    }

    /// Whether another node answers, after a round in which all requests failed.
    fn is_back(&mut self, Moment { seen, begins_round, .. }: Moment) -> bool {
        if begins_round {
            self.is_cut_off |= self.is_answered.take() == Some(false);
        }
        let Some((asked, reply)) = &seen.heard else { return false };
        if asked.to.url == seen.setup.node.url
            || reply.is_none() && matches!(asked.request, Request::Roster(_))
        {
            return false;
        }
        self.is_answered = self.is_answered.max(Some(reply.is_some()));
        reply.is_some() && std::mem::take(&mut self.is_cut_off)
    }

    fn note_in_force(&mut self, seen: &Seen) {
        let (before, after) = (&seen.before.disk.follows, &seen.after.disk.follows);
        let is_acknowledged = |tag: &Tag| {
            let id = Statement::Subscription.record_id(tag, &seen.setup.node.domain);
            let own = seen.after.disk.own.get(&id);
            own.is_some_and(|(lease, state)| *state == State::Stored && !lease.expired(seen.now))
        };
        self.not_in_force.extend(after.keys().filter(|tag| !before.contains_key(tag)).cloned());
        for tag in self.not_in_force.extract_if(.., is_acknowledged) {
            self.unread.owe(tag, ROUNDS);
        }
        for (_, answer) in &seen.answered {
            let Ok(Answer::Subscriptions(given)) = answer else { continue };
            for listed in &given.subscriptions {
                let tag = &listed.tag;
                if listed.in_force && self.not_in_force.contains(tag)
                    || !listed.in_force && is_acknowledged(tag)
                {
                    seen.breach(Rule::Following, format!("gives the wrong `in_force` for #{tag}"));
                }
            }
        }
    }

    /// Only the holder that has issued a cursor can read it (HIST-3).
    fn judge_cursors(&mut self, seen: &Seen) {
        let (before, after) = (&seen.before.disk.follows, &seen.after.disk.follows);
        for tag in after.keys().filter(|tag| !before.contains_key(tag)) {
            self.cursors.entry(tag.clone()).or_default();
        }
        if let Some((asked, Some(Reply::Arrivals(page)))) = &seen.heard
            && let Request::Changes(changes) = &asked.request
            && let Some(given) = self.cursors.get_mut(&changes.selection.tag)
        {
            given.insert((asked.to.url.clone(), page.cursor.clone()));
        }
        for (to, request) in &seen.sent {
            if let Request::Changes(changes) = request
                && let Some(given) = self.cursors.get(&changes.selection.tag)
                && changes.cursor.clone().is_some_and(|it| !given.contains(&(to.url.clone(), it)))
            {
                seen.breach(
                    Rule::CaughtUp,
                    format!("sends {} a cursor that is not its own", to.url),
                );
            }
        }
    }

    fn note_failures(&mut self, seen: &Seen) {
        for served in &seen.served {
            let Request::Deliver(deliver) = &served.got.request else { continue };
            let results = results(&served.got.request, served.reply.as_ref().ok());
            for (record, (_, outcome)) in deliver.records.iter().zip(results) {
                use Code::{FromFuture, Full, Unconfirmed, UnknownKey};
                if matches!(outcome, Outcome::Refused(FromFuture | Unconfirmed | UnknownKey | Full))
                {
                    self.unread.owe(record.tag.clone(), ROUNDS);
                }
            }
            for batch in &deliver.batches {
                self.missing.remove(&(batch.tag.clone(), batch.relay.url.clone()));
            }
        }
        if let Some((asked, reply)) = &seen.heard {
            let tag = match &asked.request {
                Request::Changes(changes) => Some(&changes.selection.tag),
                Request::Missed(missed) => {
                    let feed = (missed.tag.clone(), asked.to.url.clone());
                    self.missing.remove(&feed).then_some(&missed.tag)
                }
                _ => None,
            };
            if let Some(tag) = tag.filter(|_| reply.is_none()) {
                self.unread.owe(tag.clone(), ROUNDS);
            }
        }
        for (to, request) in &seen.sent {
            if let Request::Missed(missed) = request {
                self.missing.insert((missed.tag.clone(), to.url.clone()));
            }
        }
    }
}
