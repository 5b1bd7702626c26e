//! Putting a report into the protocol's words. Its reader need not know Rust.

use std::collections::{HashMap, HashSet};

use tagring_spec::{Record, Statement};

/// What the JSON reader calls the forms that it expects.
const FORMS: [(&str, &str); 8] = [
    ("expected u8", "expected a whole number up to 255"),
    ("expected u16", "expected a whole number"),
    ("expected u32", "expected a whole number"),
    ("expected u64", "expected a whole number"),
    ("expected usize", "expected a whole number"),
    ("expected a sequence", "expected a list"),
    ("expected struct ", "expected an object: "),
    ("data did not match any variant of untagged enum ", "the value is no "),
];
/// Any time from 2001 to 2286 has so many, and no count in a case does.
const TIME_DIGITS: usize = 13;
/// A longer URI would hide the rest of a line.
const LONGEST_NAME: usize = 80;

/// Rewrites values that were formatted with `Debug`: `[Ok, Refused(BadIdentity)]` becomes
/// `[ok, bad_identity]`. Text in double quotes may be a node's, and stays as it is.
pub(crate) fn plain(text: &str) -> String {
    let (mut out, mut rest) = (String::new(), text);
    // For each open bracket, whether it was left out.
    let mut left_out = Vec::new();
    while let Some(next) = rest.chars().next() {
        let name = &rest[..rest.find(|c: char| !c.is_ascii_alphanumeric()).unwrap_or(rest.len())];
        let after = &rest[name.len()..];
        let is_name = name.starts_with(|c: char| c.is_ascii_uppercase())
            && name.contains(|c: char| c.is_ascii_lowercase())
            && (out.is_empty() || out.ends_with([' ', '\n', '[', '(', '{']));
        let taken = if next == '"' {
            out += quoted(rest);
            quoted(rest).len()
        } else if let Some((theirs, ours)) = FORMS.iter().find(|form| rest.starts_with(form.0)) {
            out += ours;
            theirs.len()
        } else if rest.starts_with("..=") {
            out += " to ";
            3
        } else if is_name && after.starts_with("(None)") {
            // Without its brackets, this would read like no value at all.
            name.len()
        } else if is_name && after.starts_with('(') {
            left_out.push(true);
            name.len() + 1
        } else if is_name && after.starts_with(" { ") {
            name.len() + 1
        } else if is_name && (name == "None" || is_whole_value(&out, after)) {
            out += &snake_case(name);
            name.len()
        } else if !name.is_empty() {
            let unit = unit(&out, name, after);
            out.extend([name, unit]);
            name.len()
        } else {
            left_out.extend((next == '(').then_some(false));
            if next != ')' || left_out.pop() != Some(true) {
                out.push(next);
            }
            next.len_utf8()
        };
        rest = &rest[taken..];
    }
    out
}

/// The string at the start of `text`, with its quotes. One that was cut short runs to the end.
fn quoted(text: &str) -> &str {
    let mut is_escaped = false;
    for (at, c) in text.char_indices().skip(1) {
        if c == '"' && !is_escaped {
            return &text[..=at];
        }
        is_escaped = c == '\\' && !is_escaped;
    }
    text
}

/// The unit of a time or a load that has none yet. Within JSON and signed texts, nothing is added.
fn unit(before: &str, word: &str, after: &str) -> &'static str {
    let is_bare = word.bytes().all(|byte| byte.is_ascii_digit())
        && (before.is_empty() || before.ends_with([' ', '[', '(']))
        && !before.ends_with("\": ")
        && (after.is_empty() || after.starts_with([',', ']', ')', ':']) || after.starts_with(" }"));
    match word.len() {
        TIME_DIGITS if is_bare => " ms",
        _ if is_bare && before.ends_with(", load: ") => " bytes",
        _ => "",
    }
}

/// Whether a name stands by itself, as opposed to within a sentence.
fn is_whole_value(before: &str, after: &str) -> bool {
    let begins = ["[", "(", "{", ", ", ": "].iter().any(|mark| before.ends_with(mark));
    let ends = ["]", ")", "}", " }", ","].iter().any(|mark| after.starts_with(mark));
    (begins || before.is_empty()) && (ends || after.is_empty())
}

fn snake_case(name: &str) -> String {
    let mut words = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && !words.is_empty() {
            words.push('_');
        }
        words.push(c.to_ascii_lowercase());
    }
    words
}

/// Calls each post, and its retraction, by the post's URI. Checks also know them by the start of
/// their record ID, or by that of the URI's hash.
pub(crate) struct Names(HashMap<String, String>);

impl Names {
    pub(crate) fn of(records: &HashSet<Record>) -> Self {
        let mut names = HashMap::new();
        for record in records {
            let Some(hash) = record.statement.uri_hash() else { continue };
            let (id, hash) = (format!("{:.8}", record.id()), format!("{hash:.8}"));
            match &record.statement {
                Statement::Post { uri } if uri.as_str().len() <= LONGEST_NAME => {
                    names.extend([id, hash].map(|short| (short, uri.to_string())));
                }
                _ => _ = names.entry(id).or_insert(hash),
            }
        }
        Self(names)
    }

    /// Gives each record in `text` its one name.
    pub(crate) fn apply(&self, text: &str) -> String {
        let is_mark = |c: char| !c.is_ascii_alphanumeric();
        let named = |piece: &str| {
            let word = piece.trim_end_matches(is_mark);
            let Some(name) = self.0.get(word) else { return piece.to_owned() };
            // A retraction leads to the hash, and a post under another tag from there to the URI.
            self.0.get(name).unwrap_or(name).clone() + &piece[word.len()..]
        };
        text.split_inclusive(is_mark).map(named).collect()
    }
}

#[cfg(test)]
mod tests {
    use tagring_spec::message::Outcome;
    use tagring_spec::{Code, NodeRef, SecretKey};

    use super::*;
    use crate::rig::View;
    use crate::world::{Who, parsed};

    #[test]
    fn values_lose_their_rust_syntax() {
        let view = View { predecessor: Some(Who::Peer(2)), successors: vec![Who::Node] };
        let results = [Outcome::Ok, Outcome::Refused(Code::BadIdentity)];
        for (debug, expected) in [
            (format!("{results:?}"), "[ok, bad_identity]"),
            (format!("it has {view:?}"), "it has { predecessor: p2, successors: [node] }"),
            (
                format!("{:?}", (Some((1, 2)), None::<u8>, Some(None::<u8>))),
                "((1, 2), none, (none))",
            ),
            (format!("{:?}", 1..=4), "1 to 4"),
            (format!("{:?}", (Some(1_800_000_000_250u64), 7)), "(1800000000250 ms, 7)"),
        ] {
            assert_eq!(plain(&debug), expected);
            assert_eq!(plain(expected), expected);
        }
    }

    #[test]
    fn prose_and_the_words_of_a_node_stay() {
        for text in [
            r#"500 {"detail":"KeyError(\"None\") in Some(x)"}"#,
            "a body of at most 1 MiB, with Content-Type: application/json (é)",
            r#"200 {"version": 1800000000250, "load": 5}"#,
            r#"400 "cut Some(short"#,
        ] {
            assert_eq!(plain(text), text);
        }
    }

    #[test]
    fn a_post_and_its_retraction_have_one_name() {
        let uri = "https://a.example/1";
        let origin = NodeRef { domain: parsed("a.example"), url: parsed("https://a.example") };
        let secret = SecretKey::from_seed([1; 32]);
        let sign =
            |statement, tag| Record::sign(statement, parsed(tag), 1, origin.clone(), "n", &secret);
        let post = sign(Statement::Post { uri: parsed(uri) }, "cats");
        let uri_hash = post.statement.uri_hash().unwrap();
        let retraction = sign(Statement::Retraction { uri_hash }, "dogs");
        let text = format!("[{:.8}, {uri_hash:.8}] {:.8} 00000000", post.id(), retraction.id());
        let names = Names::of(&[post, retraction].into());
        assert_eq!(names.apply(&text), format!("[{uri}, {uri}] {uri} 00000000"));
    }
}
