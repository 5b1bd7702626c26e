//! What a referral holds, and what a lookup returns (chapter "Lookup").

use std::collections::{BTreeMap, BTreeSet};

use tagring_spec::limits::MAX_CLOSER;
use tagring_spec::local::{Answer, Call, LookupQuery};
use tagring_spec::message::{Lookup, Referral, Reply, Request};
use tagring_spec::{Id, Peer, Problem};

use crate::step::Seen;
use crate::walks::LONG_LOOKUP;
use crate::{Position, Rule};

/// With this many failures, a route may have used up its share of a lookup's requests.
const MANY_FAILURES: usize = 4;

pub(crate) fn judge_referrals(seen: &Seen) {
    for served in &seen.served {
        let Request::Lookup(Lookup { ring, key }) = served.got.request else { continue };
        let nearest = seen.after.joined(ring).min_by_key(|position| shortfall(&position.own, key));
        match (served.reply, nearest) {
            (Ok(Reply::Referral(referral)), Some(at)) => judge_referral(seen, key, referral, at),
            (Err(_), None) => {}
            (_, Some(_)) => seen.breach(Rule::Referral, "refuses a lookup as a member"),
            (_, None) => seen.breach(Rule::Referral, "answers a lookup before it has joined"),
        }
    }
}

fn judge_referral(seen: &Seen, key: Id, referral: &Referral, at: &Position) {
    let Referral { closer, beyond, .. } = referral;
    let is_on_the_way = |peer: &&Peer| peer.id.between(at.own.id, key);
    if referral.at != at.own || beyond.iter().ne(at.successors.iter().filter(|p| !is_on_the_way(p)))
    {
        let how = format!(
            "refers from {:?} to {beyond:?}, with the list {:?}",
            referral.at, at.successors
        );
        seen.breach(Rule::Referral, how);
    }
    let has_all = at.successors.iter().filter(is_on_the_way).all(|peer| closer.contains(peer));
    if !closer.iter().all(|peer| is_on_the_way(&peer))
        || !closer.is_sorted_by_key(|peer| shortfall(peer, key))
        || !has_all && closer.len() < MAX_CLOSER
    {
        let how = format!("gives {closer:?} as closer, with the list {:?}", at.successors);
        seen.breach(Rule::Closer, how);
    }
}

/// How far `peer` falls short of `key`. A position at the key is a whole turn short.
fn shortfall(peer: &Peer, key: Id) -> Id {
    peer.id.distance_to(key) - Id::ONE
}

/// The application's lookups that are under way, by caller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lookups(BTreeMap<u64, Looking>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Looking {
    query: LookupQuery,
    /// The nearest position that a referral has had first in `beyond`.
    named: Option<Id>,
    /// The positions that a referral has had in `beyond` or as `at`.
    candidates: BTreeSet<Id>,
    /// The positions that gave their neighbours, each with the predecessor that it gave.
    answered: BTreeSet<(Id, Option<Id>)>,
    silent: BTreeSet<Id>,
    has_failed: bool,
}

impl Lookups {
    pub(crate) fn judge(&mut self, seen: &Seen) {
        if let Some((caller, Call::Lookup(query))) = &seen.called {
            let (query, answered, silent) = (query.clone(), BTreeSet::new(), BTreeSet::new());
            let own = seen.before.joined(query.ring).min_by_key(|p| shortfall(&p.own, query.key));
            let candidates = own.map(|position| position.own.id).into_iter().collect();
            self.0.insert(
                *caller,
                Looking { query, named: None, candidates, answered, silent, has_failed: false },
            );
        }
        self.0.values_mut().for_each(|looking| looking.note(seen));
        for (caller, answer) in &seen.answered {
            if let Some(looking) = self.0.remove(caller) {
                looking.judge(seen, answer);
            }
        }
    }
}

impl Looking {
    fn note(&mut self, seen: &Seen) {
        let Some((asked, reply)) = seen.heard.as_ref().filter(|(asked, _)| asked.in_lookup) else {
            return;
        };
        let LookupQuery { ring, key } = self.query;
        self.has_failed |= reply.is_none();
        match (&asked.request, reply) {
            (Request::Lookup(ask), Some(Reply::Referral(referral)))
                if ask.ring == ring && ask.key == key =>
            {
                let named = self.named.into_iter().chain(referral.beyond.first().map(|p| p.id));
                self.named = named.min_by_key(|&id| key.distance_to(id));
                self.candidates.extend(referral.beyond.iter().chain([&referral.at]).map(|p| p.id));
            }
            (Request::Neighbours(ask), Some(Reply::Neighbourhood(view))) if ask.ring == ring => {
                self.answered.insert((ask.to, view.predecessor.as_ref().map(|peer| peer.id)));
            }
            (Request::Neighbours(ask), None) if ask.ring == ring => {
                self.silent.insert(ask.to);
            }
            _ => {}
        }
    }

    fn judge(&self, seen: &Seen, answer: &Result<Answer, Problem>) {
        let LookupQuery { ring, key } = self.query;
        let Ok(Answer::Owner(found)) = answer else {
            if !self.has_failed && self.answered.len() < LONG_LOOKUP && seen.after.is_member(ring) {
                seen.breach(Rule::OwnerAnswers, "finds no owner, although no request failed");
            } else if self.answered.len() < LONG_LOOKUP
                && self.silent.len() < MANY_FAILURES
                && !self.candidates.is_subset(&self.silent)
            {
                seen.breach(
                    Rule::OwnerAnswers,
                    "finds no owner, although a candidate has not failed",
                );
            }
            return;
        };
        let owner = &found.owner;
        if seen.after.position(ring, owner.id).is_some_and(|own| own.owns(key)) {
            return;
        }
        let is_passed =
            |id: Id| key.distance_to(id) < key.distance_to(owner.id) && !self.silent.contains(&id);
        if self.named.is_some_and(is_passed) {
            seen.breach(
                Rule::NearestOwner,
                format!("returns {owner:?}, and never asked a nearer one"),
            );
        }
        let mut answers = self.answered.iter().filter(|(id, _)| *id == owner.id).peekable();
        if answers.peek().is_none() {
            seen.breach(Rule::OwnerAnswers, format!("returns {owner:?}, which has not answered"));
        } else if answers.all(|(_, predecessor)| predecessor.is_some_and(is_passed)) {
            let how = format!("returns {owner:?}, whose predecessor is at or past the key");
            seen.breach(Rule::OwnersPredecessor, how);
        }
    }
}
