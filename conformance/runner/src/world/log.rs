//! A case's exchanges. Most logs are never read, so bodies are put in words only at the end.

use std::collections::VecDeque;

use serde_json::Value;

use super::Http;
use crate::Exchange;
use crate::error::excerpt;

/// How many of its last exchanges a case keeps, unless it is to give a transcript.
const KEPT: usize = 200;

#[derive(Default)]
pub struct Log {
    pub keeps_all: bool,
    /// How many entries have been dropped from the front.
    dropped: usize,
    entries: VecDeque<Entry>,
}

struct Entry {
    exchange: Exchange,
    request: Vec<u8>,
    /// With the words that go before its gist.
    response: Option<(&'static str, u16, Vec<u8>)>,
}

impl Log {
    /// The index that the next exchange gets.
    pub fn next_index(&self) -> usize {
        self.dropped + self.entries.len()
    }

    pub fn push(&mut self, exchange: Exchange) {
        self.push_request(exchange, &[]);
    }

    /// The gist of `body` will follow the exchange's `what`. Returns its index.
    pub fn push_request(&mut self, exchange: Exchange, body: &[u8]) -> usize {
        if !self.keeps_all && self.entries.len() == KEPT {
            self.entries.pop_front();
            self.dropped += 1;
        }
        self.entries.push_back(Entry { exchange, request: body.to_vec(), response: None });
        self.next_index() - 1
    }

    pub fn answer(&mut self, index: usize, manner: &'static str, http: &Http) {
        if let Some(entry) = index.checked_sub(self.dropped).and_then(|at| self.entries.get_mut(at))
        {
            entry.response = Some((manner, http.status, http.body.clone()));
        }
    }

    pub fn exchanges(&self) -> Vec<Exchange> {
        self.entries.iter().map(Entry::in_words).collect()
    }
}

impl Entry {
    fn in_words(&self) -> Exchange {
        let mut exchange = Exchange { request: excerpt(&self.request), ..self.exchange.clone() };
        exchange.what = format!("{} {}", exchange.what, gist(&self.request)).trim_end().to_owned();
        if let Some((manner, status, body)) = &self.response {
            exchange.outcome = format!("{manner}{status} {}", gist(body));
            (exchange.response, exchange.failed) = (excerpt(body), *status != 200);
        }
        exchange
    }
}

/// A request's or reply's body in a few words: peers by name, IDs cut short, long lists counted.
fn gist(body: &[u8]) -> String {
    const LEFT_OUT: [&str; 6] = ["from", "status", "detail", "peer", "url", "network"];
    match serde_json::from_slice(body) {
        Ok(Value::Object(fields)) => {
            let shown = fields.iter().filter(|(name, value)| {
                !LEFT_OUT.contains(&name.as_str()) && (*name != "level" || **value != 0)
            });
            let words: Vec<_> =
                shown.take(6).map(|(name, value)| format!("{name:.20}={}", word(value))).collect();
            words.join(" ")
        }
        _ if body.is_empty() => String::new(),
        _ => format!("({} bytes)", body.len()),
    }
}

fn word(value: &Value) -> String {
    let text = |name| value.get(name).and_then(Value::as_str);
    match value {
        Value::String(text) if text.len() == 64 => format!("{text:.8}"),
        Value::String(text) => format!("{text:.40}"),
        Value::Array(items) if items.len() > 8 => format!("[{} items]", items.len()),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(word).collect::<Vec<_>>().join(" "))
        }
        Value::Object(split) if split.contains_key("reach") => {
            format!("{{level={} reach={}}}", word(&value["level"]), word(&value["reach"]))
        }
        Value::Object(_) => match (text("domain"), text("kind").or(text("event"))) {
            (Some(domain), _) => format!("{:.40}", domain.trim_end_matches(".example")),
            (_, Some(kind)) => format!("{kind:.20}"),
            _ => "{..}".to_owned(),
        },
        other => other.to_string(),
    }
}
