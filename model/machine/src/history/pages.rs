//! Merging the holders' pages into one, and finding a holder that holds it back (HIST-5, HIST-9, HIST-10).

use std::collections::BTreeMap;

use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::Mark;
use tagring_spec::{Endpoint, Record, Statement};

use super::cursor::Cursor;
use crate::records::Admitted;

/// How often a holder is asked for one page before it is deferred.
const MAX_ASKED: u8 = 8;
/// More lone posts than this are a flood.
const MAX_LONE: usize = MAX_BATCH;

/// What each holder that answered has returned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Pages(pub(super) BTreeMap<Endpoint, Returned>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Returned {
    pub(super) records: BTreeMap<Mark, Admitted>,
    /// Its last mark, if it has said `more`.
    pub(super) last: Option<Mark>,
    pub(super) asked: u8,
    /// Whether the reader has refused any of its records.
    pub(super) has_refused: bool,
    pub(super) is_full: bool,
    pub(super) is_deferred: bool,
}

/// A page, before its posts are cross-checked.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Merged {
    pub(super) posts: Vec<Record>,
    pub(super) next: Option<Cursor>,
}

pub(super) enum Next {
    /// Ask this holder for the records below this mark.
    Ask(Endpoint, Mark),
    Done(Merged),
}

impl Pages {
    /// `has_copies` is false on a network of single copies, where every record is lone.
    pub(super) fn merge(&mut self, limit: usize, mut cursor: Cursor, has_copies: bool) -> Next {
        let may_defer = !cursor.reads_all && self.0.len() > 1;
        let is_lone = |mark: &Mark| has_copies && self.holders_of(mark) == 1;
        let horizon = self.counted().filter_map(|(_, returned)| returned.last).max();
        let certain = self.posts_from(horizon);
        let page = &certain[..certain.len().min(limit)];
        let lone_among = |posts: &[&Record], returned: &Returned| {
            let marks = posts.iter().map(|&post| Mark::from(post));
            marks.filter(|mark| returned.records.contains_key(mark) && is_lone(mark)).count()
        };
        let lone: usize = self.counted().map(|(_, returned)| lone_among(page, returned)).sum();
        let ends_it = |returned: &Returned| horizon.is_some() && returned.last == horizon;
        let cuts_it_short = |(_, returned): &(&Endpoint, &Returned)| {
            let is_padding = |last| returned.has_refused || is_lone(&last);
            page.len() < limit && ends_it(returned) && returned.last.is_some_and(is_padding)
        };
        let short = self.counted().find(cuts_it_short);
        let is_flooded = may_defer && 2 * lone > page.len();
        let flooder =
            self.counted().filter(|_| is_flooded).max_by_key(|(_, r)| lone_among(page, r));

        if let Some((holder, returned)) = short.or(flooder).filter(|_| may_defer) {
            // An honest holder whose page is short must not pay for another's flood.
            let earlier =
                if flooder.is_some_and(|(url, _)| url == holder) { cursor.lone } else { 0 };
            let is_flood = usize::from(earlier) + lone_among(&certain, returned) > MAX_LONE;
            if let Some(last) = returned.last
                && ends_it(returned)
                && !is_flood
                && returned.asked < MAX_ASKED
            {
                return Next::Ask(holder.clone(), last);
            } else if (is_flood || short.is_some()) && self.counted().count() > 1 {
                let holder = holder.clone();
                if is_flood {
                    cursor.lone = MAX_LONE as u16 + 1;
                }
                self.0.entry(holder).or_default().is_deferred = true;
                return self.merge(limit, cursor, has_copies);
            }
        }
        if let Some((_, returned)) = flooder {
            cursor.lone = cursor.lone.saturating_add(lone_among(page, returned) as u16);
        }
        let before =
            if certain.len() > limit { page.last().map(|&post| post.into()) } else { horizon };
        let next = before.map(|_| Cursor { before, ..cursor });
        let posts = page.iter().map(|&post| post.clone()).collect();
        // Nothing is left out of a holder that ends where the page does and has no posts of its own,
        // as when the reader blocks a run of spam that all have.
        let is_in_step = |(_, returned): &(&Endpoint, &Returned)| {
            ends_it(returned) && !returned.records.keys().any(is_lone)
        };
        let in_step: Vec<Endpoint> =
            self.0.iter().filter(is_in_step).map(|(to, _)| to.clone()).collect();
        in_step
            .into_iter()
            .for_each(|holder| self.0.entry(holder).or_default().is_deferred = false);
        Next::Done(Merged { posts, next })
    }

    pub(super) fn records(&self) -> impl Iterator<Item = &Admitted> {
        self.0.values().flat_map(|returned| returned.records.values())
    }

    fn counted(&self) -> impl Iterator<Item = (&Endpoint, &Returned)> {
        self.0.iter().filter(|(_, returned)| !returned.is_deferred)
    }

    fn holders_of(&self, mark: &Mark) -> usize {
        self.0.values().filter(|returned| returned.records.contains_key(mark)).count()
    }

    /// The posts down to `horizon`, newest first, but for those that only a deferred holder has.
    fn posts_from(&self, horizon: Option<Mark>) -> Vec<&Record> {
        let mut posts = BTreeMap::new();
        for returned in self.0.values() {
            for (mark, Admitted { record, .. }) in &returned.records {
                let is_left_out = returned.is_deferred && self.holders_of(mark) == 1;
                if Some(*mark) >= horizon
                    && !is_left_out
                    && matches!(record.statement, Statement::Post { .. })
                {
                    posts.insert(mark, record);
                }
            }
        }
        posts.into_values().rev().collect()
    }
}
