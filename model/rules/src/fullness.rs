//! That a holder which is full says so to readers (chapter "Balance").

use std::collections::BTreeMap;

use tagring_onlooker::results;
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::{Code, Id, Millis, Ring};

use crate::Rule;
use crate::step::Seen;

/// For how many rounds after a refusal.
const ROUNDS: u64 = 128;

/// By the tag's key: when the node last refused a post or retraction for room.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Fullness(BTreeMap<Id, Millis>);

impl Fullness {
    pub(crate) fn judge(&mut self, seen: &Seen) {
        let is_late =
            |then: Millis| !(then..then + ROUNDS * seen.setup.round_ms).contains(&seen.now);
        self.0.retain(|_, then| !is_late(*then));
        for served in &seen.served {
            match (&served.got.request, served.reply) {
                (request @ Request::Store(store), Ok(reply)) if store.ring == Ring::Storage => {
                    let refused = results(request, Some(reply))
                        .into_iter()
                        .filter(|(_, outcome)| *outcome == Outcome::Refused(Code::Full));
                    self.0.extend(refused.map(|(entry, _)| (entry.key, seen.now)));
                }
                (Request::History(history), Ok(Reply::Page(page)))
                    if !page.full
                        && self.0.contains_key(&Ring::Storage.key(&history.selection.tag)) =>
                {
                    seen.breach(
                        Rule::SaysFull,
                        "gives a page without `full`, after it has said `full`",
                    );
                }
                _ => {}
            }
        }
    }
}
