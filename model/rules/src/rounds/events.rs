//! Which events the application gets, from each cursor (chapter "Local API").

use std::collections::BTreeMap;

use tagring_spec::local::{Answer, Call, DEFAULT_LIMIT, Event, Kind};
use tagring_spec::{PostUri, Record, Statement};

use crate::Rule;
use crate::step::Seen;

/// Each cursor that the node has given, with the number of the event after which it continues.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Cursors(BTreeMap<String, u64>);

impl Cursors {
    pub(super) fn judge(&mut self, seen: &Seen) {
        let Some((caller, Call::Events(query))) = &seen.called else { return };
        let events = &seen.after.disk.events;
        let mut after = match query.after.as_deref() {
            None => 0,
            Some("now") => events.last_key_value().map_or(0, |(&last, _)| last),
            Some(cursor) if self.0.contains_key(cursor) => self.0[cursor],
            Some(_) => return,
        };
        let given = match seen.answered.iter().find(|(to, _)| to == caller) {
            Some((_, Ok(Answer::Events(given)))) => given,
            Some(_) => return seen.breach(Rule::EventPages, "refuses a cursor that it has given"),
            None => return,
        };
        let mut due = events.range(after + 1..).peekable();
        let mut is_right = given.events.is_empty() == due.peek().is_none()
            && given.events.len() <= query.limit.unwrap_or(DEFAULT_LIMIT);
        for event in &given.events {
            match due.next() {
                Some((&number, (record, uri))) if tells_of(event, record, uri) => after = number,
                _ => is_right = false,
            }
            self.0.insert(event.cursor.clone(), after);
        }
        self.0.insert(given.cursor.clone(), after);
        if !is_right {
            seen.breach(Rule::EventPages, "gives other events than follow the cursor");
        }
    }
}

fn tells_of(event: &Event, record: &Record, uri: &Option<PostUri>) -> bool {
    (event.event == Kind::Post) == matches!(record.statement, Statement::Post { .. })
        && (&event.tag, event.version, &event.origin)
            == (&record.tag, record.version, &record.origin.domain)
        && (&event.uri, Some(event.uri_hash)) == (uri, record.statement.uri_hash())
}
