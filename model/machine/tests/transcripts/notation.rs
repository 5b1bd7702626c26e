//! Short names for what the wire spells in hashes, for reading scripts and for printing.
//!
//! A message is its JSON, as `field=value`, with `[lists]` and `{objects}`. A request leaves out
//! `from`, and `level` if it is 0. The values are:
//!
//! | Written | Means |
//! | --- | --- |
//! | `35` | A key, 35 hundredths of the way round the ring |
//! | `A` to `I` | A host, or its first position. A is at 10, B at 20, and so on |
//! | `A3` | A's position with index 3 |
//! | `#cats` | A tag, or its key `K` |
//! | `A/1` | The URI of A's first post |
//! | `A/1#cats`, `A#cats` | The ID of that post's record, and of A's subscription |
//! | `9s`, `2h`, `-365d` | A time, counted from the start of the script, or a duration |
//! | `A/1#cats@9s` | An entry: a record's ID and version |
//! | `post:A/1#cats@9s` | A record of that kind. `post:A/1#cats@9s~B` has B as its origin |
//! | `10..35` | The range of places with those keys. `#cats/50` is half way through a tag's IDs |
//! | `2:s1` | A digest of two records. Equal sums have equal names |
//! | `c1` | A cursor |
//! | `b2+1m` | The second batch of a feed, which promises the next within a minute |

use std::collections::BTreeMap;
use std::net::Ipv6Addr;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tagring_spec::digest::{Place, Range};
use tagring_spec::limits::DAY;
use tagring_spec::limits::MAX_INTEGER;
use tagring_spec::*;

pub(crate) const START: Millis = 1_800_000_000_000;
const UNITS: [(&str, Millis); 5] =
    [("d", DAY), ("h", 3_600_000), ("m", 60_000), ("s", 1000), ("ms", 1)];

/// Each host's first position. Its address is the first that puts it at its point.
static HOSTS: LazyLock<BTreeMap<char, Peer>> = LazyLock::new(|| {
    let place = |(letter, wanted): (char, u64)| {
        let name = letter.to_ascii_lowercase();
        let node = NodeRef {
            domain: format!("{name}.example").parse().unwrap(),
            url: format!("http://127.0.0.1:1/{name}").parse().unwrap(),
        };
        let at = |net| Ipv6Addr::new(0x2001, 0xdb8, net, 0, 0, 0, 0, 1).into();
        let mut peers = (0..).map(|net| Peer::derive(&node, at(net), 0, &constants()).unwrap());
        (letter, peers.find(|peer| point(peer.id) == wanted).unwrap())
    };
    ('A'..='I').zip((10..).step_by(10)).map(place).collect()
});

pub(crate) fn constants() -> Network {
    Network::local("transcripts")
}

/// The first position of the host whose letter this name starts with.
pub(crate) fn host(name: &str) -> Peer {
    let found = name.chars().next().and_then(|letter| HOSTS.get(&letter));
    found.unwrap_or_else(|| panic!("{name} is not one of the hosts A to I")).clone()
}

pub(crate) fn secret(host: &Peer) -> SecretKey {
    SecretKey::from_seed(host.id.to_bytes())
}

pub(crate) fn point(id: Id) -> u64 {
    ((u128::from(id.slot()) * 100) >> 64) as u64
}

pub(crate) fn read_duration(text: &str) -> Millis {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).expect("a unit of time"));
    let (_, length) = UNITS.iter().find(|(name, _)| *name == unit).expect("a unit of time");
    number.parse::<Millis>().unwrap() * length
}

fn duration(mut length: Millis) -> String {
    let mut text = String::new();
    for (name, unit) in UNITS {
        if length >= unit {
            text += &format!("{}{name}", length / unit);
            length %= unit;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}

fn read_time(text: &str) -> Millis {
    match text.strip_prefix('-') {
        Some(before) => START - read_duration(before),
        None if text == "0" => 0,
        None => START + read_duration(text),
    }
}

pub(crate) fn time(time: Millis) -> String {
    match time {
        0 => "0".to_owned(),
        1..START => format!("-{}", duration(START - time)),
        _ => duration(time - START),
    }
}

/// The names that a script has used so far.
pub(crate) struct Names {
    /// By the text on the wire.
    known: BTreeMap<String, String>,
    cursors: Vec<String>,
    sums: Vec<String>,
    nonces: Vec<String>,
}

impl Default for Names {
    fn default() -> Self {
        let mut known = BTreeMap::new();
        for (letter, first) in HOSTS.iter() {
            for text in [first.domain.to_string(), first.url.to_string(), first.address.to_string()]
            {
                known.insert(text, letter.to_string());
            }
            known.insert(first.id.to_string(), letter.to_string());
            for index in 1..constants().kappa {
                let id = constants().id(&first.domain, first.address, index).unwrap();
                known.insert(id.to_string(), format!("{letter}{index}"));
            }
        }
        Self { known, cursors: Vec::new(), sums: Vec::new(), nonces: Vec::new() }
    }
}

impl Names {
    /// Reads `field=value` pairs as a JSON object. A tag's key is the one on the object's `ring`.
    pub(crate) fn read(&mut self, text: &str) -> Map<String, Value> {
        let ring = if text.contains("ring=relay") { Ring::Relay } else { Ring::Storage };
        let field = |word: &str| {
            let (field, value) = word.split_once('=').unwrap_or_else(|| panic!("{word} has no ="));
            (field.to_owned(), self.read_value(field, value, ring))
        };
        words(text).into_iter().map(field).collect()
    }

    fn read_value(&mut self, field: &str, text: &str, ring: Ring) -> Value {
        if let Some(items) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
            return words(items)
                .into_iter()
                .map(|item| self.read_value(field, item, ring))
                .collect();
        }
        if let Some(fields) = text.strip_prefix('{').and_then(|text| text.strip_suffix('}')) {
            return self.read(fields).into();
        }
        match field {
            "records" => json!(self.read_record(text)),
            "entries" => json!(self.read_record(&format!("post:{text}")).entry()),
            "id" | "ids" if text.contains('#') => {
                json!(self.read_record(&format!("post:{text}@0s")).id())
            }
            "key" | "ids" => json!(self.read_key(text, ring)),
            "to" => json!(host(text).id),
            "peer" => json!(host(text)),
            "without" => json!(host(text).address),
            "uri" if text.contains('/') => json!(self.read_uri(text)),
            "tag" | "tags" if text.starts_with('#') => {
                self.note_tag(text);
                json!(if field == "tag" { &text[1..] } else { text })
            }
            "version" | "since" | "until" => json!(read_time(text)),
            "cursor" | "after" => match text.strip_prefix('c').and_then(|n| n.parse().ok()) {
                Some(number @ 1usize..) => json!(self.cursors[number - 1]),
                _ => json!(text),
            },
            _ => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
        }
    }

    pub(crate) fn read_key(&mut self, text: &str, ring: Ring) -> Id {
        match text.parse::<u64>() {
            // Half a point on, so that it prints as it was written.
            Ok(point) => Id::shifted(u64::MAX / 200 * (2 * point + 1), 192),
            Err(_) if text.starts_with('#') => ring.key(&self.note_tag(text).unwrap()),
            Err(_) => host(text).id,
        }
    }

    fn read_uri(&mut self, text: &str) -> PostUri {
        let uri: PostUri = format!("https://{}{}", host(text).domain, &text[1..]).parse().unwrap();
        self.known.insert(uri.to_string(), text.to_owned());
        self.known.insert(uri.uri_hash().to_string(), text.to_owned());
        uri
    }

    fn note_tag(&mut self, typed: &str) -> Option<Tag> {
        let tag = Tag::normalise(typed).ok()?;
        for ring in Ring::ALL {
            self.known.insert(ring.key(&tag).to_string(), format!("#{tag}"));
        }
        Some(tag)
    }

    pub(crate) fn read_record(&mut self, text: &str) -> Record {
        let parts: Vec<&str> = text.split([':', '#', '@', '~']).collect();
        let [kind, subject, tag, version, ..] = parts[..] else { panic!("{text} is no record") };
        let origin = host(parts.get(4).unwrap_or(&subject));
        let statement = match kind {
            "post" => Statement::Post { uri: self.read_uri(subject) },
            "retraction" => Statement::Retraction { uri_hash: self.read_uri(subject).uri_hash() },
            "subscription" => Statement::Subscription,
            "unsubscription" => Statement::Unsubscription,
            _ => panic!("{kind} is no kind of record"),
        };
        let (tag, version) = (self.note_tag(tag).unwrap(), read_time(version));
        let (node, network) = (origin.node(), constants().name);
        let record = Record::sign(statement, tag, version, node, &network, &secret(&origin));
        self.record(&record);
        record
    }

    /// Prints the fields of an object, or any other value whole.
    pub(crate) fn print(&mut self, value: &impl Serialize) -> String {
        match json!(value) {
            Value::Object(fields) => self.fields(&fields),
            other => self.value("", &other),
        }
    }

    fn fields(&mut self, fields: &Map<String, Value>) -> String {
        let field = |(field, value): (&String, _)| format!("{field}={}", self.value(field, value));
        fields.iter().map(field).collect::<Vec<_>>().join(" ")
    }

    fn value(&mut self, field: &str, value: &Value) -> String {
        match (field, value) {
            (_, Value::Array(items)) => {
                let items: Vec<_> = items.iter().map(|item| self.value(field, item)).collect();
                format!("[{}]", items.join(" "))
            }
            ("batches", _) => {
                let (number, within) =
                    (&value["number"], self.value("retry_ms", &value["within_ms"]));
                format!("{}+{within}", self.value("after", number))
            }
            ("after", Value::Number(number)) => format!("b{}", number.as_u64().unwrap() % 1000 + 1),
            ("records" | "subscriptions", _) if value.get("signature").is_some() => {
                self.record(&from_json(value))
            }
            ("entries" | "entry", _) if value.get("storage").is_some() => {
                format!(
                    "{}@{}",
                    self.value("", &value["domain"]),
                    self.value("version", &value["version"])
                )
            }
            ("receipts", _) => {
                format!(
                    "{}:{}",
                    self.value("", &value["address"]),
                    self.value("entries", &value["entries"])
                )
            }
            ("nonce" | "nonces", Value::String(text)) => {
                format!("n{}", number(&mut self.nonces, text))
            }
            ("since" | "next", _) if *value == MAX_INTEGER => "end".to_owned(),
            ("next", Value::Number(_)) => time(from_json(value)),
            ("entries" | "before", _) => {
                let version = self.value("version", &value["version"]);
                format!("{}@{version}", self.value("id", &value["id"]))
            }
            ("ranges", _) => {
                let Range { first, last } = from_json(value);
                format!("{}..{}", self.place(first), self.place(last))
            }
            ("digests", _) => {
                format!("{}:s{}", value["count"], number(&mut self.sums, &value["sum"].to_string()))
            }
            ("levels", Value::Object(levels)) => {
                let level = |(key, level)| format!("{}={level}", self.name(key));
                let levels = levels.iter().map(|(key, level)| (key.as_str(), level)).map(level);
                format!("{{{}}}", levels.collect::<Vec<_>>().join(" "))
            }
            (_, Value::Object(peer)) if peer.contains_key("address") => {
                self.value("id", &peer["id"])
            }
            (_, Value::Object(fields)) => format!("{{{}}}", self.fields(fields)),
            ("version" | "since", _) => time(from_json(value)),
            ("retry_ms", _) => duration(from_json(value)),
            ("cursor" | "next", Value::String(text)) => {
                format!("c{}", number(&mut self.cursors, text))
            }
            ("tag", Value::String(tag)) => format!("#{tag}"),
            (_, Value::String(text)) => self.name(text),
            _ => value.to_string(),
        }
    }

    /// The short name of a host, URI, record ID or key. Other text stays as it is.
    pub(crate) fn name(&self, text: &(impl ToString + ?Sized)) -> String {
        let text = text.to_string();
        match (self.known.get(&text), text.parse()) {
            (Some(name), _) => name.clone(),
            (None, Ok(id)) => point(id).to_string(),
            (None, Err(_)) => text,
        }
    }

    pub(crate) fn record(&mut self, record: &Record) -> String {
        let origin = self.name(&record.origin.domain);
        let subject = record.statement.uri_hash().map_or(origin.clone(), |hash| self.name(&hash));
        let id = format!("{subject}#{}", record.tag);
        self.known.insert(record.id().to_string(), id.clone());
        let other = if subject.starts_with(&origin) { String::new() } else { format!("~{origin}") };
        format!("{}:{id}@{}{other}", record.statement.kind(), time(record.version))
    }

    fn place(&self, Place { key, id }: Place) -> String {
        match id {
            Id::ZERO | Id::MAX => self.name(&key),
            _ => format!("{}/{}", self.name(&key), point(id)),
        }
    }

    pub(crate) fn hosts<'a>(&self, peers: impl IntoIterator<Item = &'a Peer>) -> String {
        let names: Vec<_> = peers.into_iter().map(|peer| self.name(&peer.id)).collect();
        format!("[{}]", names.join(" "))
    }
}

pub(crate) fn from_json<T: serde::de::DeserializeOwned>(value: &Value) -> T {
    serde_json::from_value(value.clone()).unwrap_or_else(|error| panic!("{value}: {error}"))
}

/// The place of a text among those seen so far, from 1.
fn number(seen: &mut Vec<String>, text: &str) -> usize {
    if !seen.iter().any(|other| other == text) {
        seen.push(text.to_owned());
    }
    1 + seen.iter().position(|other| other == text).unwrap()
}

/// Splits at the spaces outside brackets.
pub(crate) fn words(text: &str) -> Vec<&str> {
    let mut depth = 0;
    let parts = text.split(|c| {
        depth += i32::from(matches!(c, '[' | '{')) - i32::from(matches!(c, ']' | '}'));
        c == ' ' && depth == 0
    });
    parts.filter(|word| !word.is_empty()).collect()
}
