//! The one reader of JSON-LD. It gives every legal form of a document the same plain shape:
//!
//! - A property or a type has its short name, also if it came with a prefix, in full, or by an alias.
//! - A property that came under several names has all their values.
//! - A value object is its value, a list of one is that one, and null is absent.
//!
//! It knows the Fediverse's vocabularies and a document's own `@context`, and fetches none.

use std::borrow::Cow;
use std::collections::HashMap;

use serde_json::{Map, Value};
use tagring_spec::limits::MAX_URI;

use crate::urls::canonical;

pub(crate) const PUBLIC: &str = "https://www.w3.org/ns/activitystreams#Public";

const VOCABULARIES: &[&str] = &[
    "as:",
    "https://www.w3.org/ns/activitystreams#",
    "http://www.w3.org/ns/activitystreams#",
    "toot:",
    "http://joinmastodon.org/ns#",
    "https://joinmastodon.org/ns#",
    "gts:",
    "https://gotosocial.org/ns#",
    "sec:",
    "https://w3id.org/security#",
    "ldp:",
    "http://www.w3.org/ns/ldp#",
    "schema:",
    "http://schema.org#",
    "http://schema.org/",
    "https://schema.org/",
];
/// A definition is copied at each use, and no longer one leads into those vocabularies.
const MAX_DEFINITION: usize = 128;

/// Reads a document into the plain shape.
pub(crate) fn parse(bytes: &[u8]) -> Result<Value, String> {
    let text = String::from_utf8_lossy(bytes);
    let text = without_lone_surrogates(text.trim_start_matches('\u{feff}'));
    let document = serde_json::from_str(&text).map_err(|error| format!("not JSON: {error}"))?;
    let mut values = Vec::new();
    Context::default().flatten(document, &mut values);
    Ok(one_or_list(values))
}

/// A server that cuts text in the middle of an emoji leaves half of it, which becomes U+FFFD.
fn without_lone_surrogates(json: &str) -> Cow<'_, str> {
    let unit = |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut read) = (Cow::Borrowed(json), 0);
    for (at, _) in json.match_indices('\\') {
        if at < read {
            continue;
        }
        read = at + 2;
        match (unit(at), unit(at + 6)) {
            (Some(0xd800..=0xdbff), Some(0xdc00..=0xdfff)) => read = at + 12,
            (Some(0xd800..=0xdfff), _) => mended.to_mut().replace_range(at + 2..at + 6, "fffd"),
            _ => {}
        }
    }
    mended
}

/// The terms that one object defines, and those of the objects around it.
#[derive(Default)]
struct Context<'a> {
    terms: HashMap<&'a str, &'a str>,
    outer: Option<&'a Context<'a>>,
}

impl<'a> Context<'a> {
    fn with(&'a self, context: &'a Value) -> Self {
        let mut terms = HashMap::new();
        for (term, definition) in each(context).iter().filter_map(Value::as_object).flatten() {
            let iri = definition.as_str().or(definition["@id"].as_str());
            if let Some(iri) = iri.filter(|iri| iri.len() <= MAX_DEFINITION) {
                terms.insert(term.as_str(), iri);
            }
        }
        Self { terms, outer: Some(self) }
    }

    fn definition(&self, term: &str) -> Option<&str> {
        self.terms.get(term).copied().or_else(|| self.outer?.definition(term))
    }

    /// The name with its prefix written out, if the document defines that.
    fn expand(&self, name: &str) -> Option<String> {
        let (prefix, rest) = name.split_once(':')?;
        Some(format!("{}{rest}", self.definition(prefix)?))
    }

    fn short_name(&self, name: &str) -> String {
        let defined = self.definition(name).unwrap_or(name);
        let full = self.expand(defined).unwrap_or_default();
        let local = |iri| VOCABULARIES.iter().find_map(|start| str::strip_prefix(iri, start));
        let unknown = if defined.starts_with('@') { defined } else { name };
        match local(&full).or(local(defined)).unwrap_or(unknown) {
            "@id" => "id",
            "@type" => "type",
            "nameMap" => "name",
            "summaryMap" => "summary",
            "contentMap" => "content",
            other => other,
        }
        .to_owned()
    }

    /// Adds the plain values that `value` stands for.
    fn flatten(&self, value: Value, values: &mut Vec<Value>) {
        match value {
            Value::Null => {}
            Value::Array(list) => list.into_iter().for_each(|one| self.flatten(one, values)),
            Value::Object(mut object) => match object.shift_remove("@context") {
                Some(context) => self.with(&context).flatten_object(object, values),
                None => self.flatten_object(object, values),
            },
            Value::String(id)
                if !is_public(&id) && self.expand(&id).is_some_and(|id| id == PUBLIC) =>
            {
                values.push(PUBLIC.into());
            }
            plain => values.push(plain),
        }
    }

    fn flatten_object(&self, object: Map<String, Value>, values: &mut Vec<Value>) {
        let mut properties: HashMap<String, Vec<Value>> = HashMap::new();
        for (name, value) in object.into_iter().filter(|(_, value)| !value.is_null()) {
            self.flatten(value, properties.entry(self.short_name(&name)).or_default());
        }
        let mut is_boolean = false;
        for kind in properties.get_mut("type").into_iter().flatten() {
            if let Value::String(name) = kind {
                is_boolean |= name == "xsd:boolean" || name.ends_with("XMLSchema#boolean");
                *name = self.short_name(name);
            }
        }
        let mut wrappers = ["@value", "@list", "@set", "@graph"].into_iter();
        match wrappers.find_map(|wrapper| properties.remove(wrapper)) {
            Some(inner) if is_boolean => {
                values.extend(
                    inner.iter().map(|v| Value::Bool(*v == true || v == "true" || v == "1")),
                );
            }
            Some(inner) => values.extend(inner),
            None => values
                .push(properties.into_iter().map(|(name, all)| (name, one_or_list(all))).collect()),
        }
    }
}

fn one_or_list(values: Vec<Value>) -> Value {
    match <[Value; 1]>::try_from(values) {
        Ok([one]) => one,
        Err(values) => values.into(),
    }
}

pub(crate) fn is_public(id: &str) -> bool {
    matches!(id, PUBLIC | "as:Public" | "Public")
}

pub(super) fn each(value: &Value) -> &[Value] {
    match value {
        Value::Array(values) => values,
        Value::Null => &[],
        one => std::slice::from_ref(one),
    }
}

pub(super) fn first(value: &Value) -> &Value {
    each(value).first().unwrap_or(&Value::Null)
}

/// Each text of a property, in every language that it has.
pub(super) fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        Value::Object(languages) => languages.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}

/// The IDs that a property refers to, as the sender wrote them. One with damaged text is not known.
fn spelt_ids(value: &Value) -> impl Iterator<Item = &str> {
    let named = each(value).iter().filter_map(|one| one.as_str().or(first(&one["id"]).as_str()));
    named.filter(|id| id.len() <= MAX_URI && !id.contains(char::REPLACEMENT_CHARACTER))
}

/// For what goes back to the sender, which may compare it byte for byte.
pub(super) fn spelt_id(value: &Value) -> Option<String> {
    spelt_ids(value).next().map(str::to_owned)
}

pub(super) fn id(value: &Value) -> Option<String> {
    spelt_ids(value).next().map(canonical)
}

pub(super) fn has_public(value: &Value) -> bool {
    spelt_ids(value).any(is_public)
}

/// The first of the object's types that is among `kinds`.
pub(super) fn kind<'k>(object: &Value, kinds: &[&'k str]) -> Option<&'k str> {
    each(&object["type"]).iter().find_map(|name| kinds.iter().copied().find(|kind| name == kind))
}

pub(super) fn is(object: &Value, kinds: &[&str]) -> bool {
    kind(object, kinds).is_some()
}
