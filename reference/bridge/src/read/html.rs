//! The text that a person sees in a piece of HTML.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};

/// Elements that do not part a word. Mastodon writes a hashtag as `#<span>name</span>`.
const INLINE: &[&str] = &[
    "abbr", "b", "bdi", "bdo", "big", "cite", "code", "data", "del", "dfn", "em", "font", "i",
    "ins", "kbd", "mark", "s", "samp", "small", "span", "strike", "strong", "sub", "sup", "time",
    "tt", "u", "var", "wbr",
];
const NOT_SHOWN: &[&str] = &["script", "style", "template", "title", "iframe", "noembed"];
const STRUCK_OUT: &[&str] = &["del", "s", "strike"];
const EMPTY: &[&str] = &["br", "hr", "img", "input", "wbr"];

pub(super) const HASH_SIGNS: [char; 3] = ['#', '＃', '﹟'];

#[derive(Default)]
pub(super) struct Seen {
    /// All that a server may show.
    pub(super) possibly: String,
    /// That, less what is struck out, marked as hidden, or a link to a place in a page.
    pub(super) surely: String,
}

/// This takes tokens and builds no tree, which would cost time by the square of the nesting.
pub(super) fn seen(html: &str) -> Seen {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut reader = Reader::default();
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match token {
            Token::StartTag(tag) => reader.start(&tag),
            Token::EndTag(tag) => reader.end(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => reader.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    reader.seen
}

#[derive(Default)]
struct Reader {
    seen: Seen,
    not_shown: Within,
    doubtful: Within,
    /// Where the text of the open link starts, if its address has a fragment.
    link: Option<usize>,
}

impl Reader {
    fn start(&mut self, tag: &StartTag<()>) {
        let name = &*String::from_utf8_lossy(&tag.name);
        let attribute = |name: &str| tag.attributes.get(name.as_bytes());
        // Friendica puts the hash sign before the link.
        if name != "a" || !self.seen.possibly.ends_with(HASH_SIGNS) {
            self.edge(name);
        }
        let has_fragment =
            name == "a" && attribute("href").is_some_and(|href| href.contains(&b'#'));
        if name == "a" {
            self.link = has_fragment.then_some(self.seen.possibly.len());
        }
        let style = attribute("style").map(|style| String::from_utf8_lossy(style).to_lowercase());
        let is_hidden = attribute("hidden").is_some()
            || style.is_some_and(|style| {
                style.split([':', ';', '!']).any(|value| matches!(value.trim(), "none" | "hidden"))
            });
        if !EMPTY.contains(&name) {
            self.not_shown.start(name, NOT_SHOWN.contains(&name));
            self.doubtful.start(name, has_fragment || is_hidden || STRUCK_OUT.contains(&name));
        }
    }

    fn end(&mut self, name: &str) {
        if let Some(start) = self.link.take_if(|_| name == "a") {
            // One word in such a link is its address, however the server has shortened it.
            let label = self.seen.possibly[start..].trim();
            let is_hashtag =
                label.starts_with(HASH_SIGNS) || self.seen.possibly[..start].ends_with(HASH_SIGNS);
            if !is_hashtag && !label.contains(char::is_whitespace) {
                self.seen.possibly.truncate(start);
            }
        }
        self.not_shown.end(name);
        self.doubtful.end(name);
        self.edge(name);
    }

    /// The edge of a link may part two words, or lie within an address that was linked in part.
    fn edge(&mut self, name: &str) {
        if name == "a" {
            self.seen.possibly.push(' ');
        } else if !INLINE.contains(&name) {
            self.text(" ");
        }
    }

    fn text(&mut self, text: &str) {
        if self.not_shown.depth > 0 {
            return;
        }
        self.seen.possibly.push_str(text);
        // What stands in for doubtful text is part of its word, so the rest makes no hashtag alone.
        self.seen.surely.push_str(if self.doubtful.depth > 0 { "_" } else { text });
    }
}

/// Tells how far an element reaches, by counting those of its name.
#[derive(Default)]
struct Within {
    name: String,
    depth: usize,
}

impl Within {
    fn start(&mut self, name: &str, counts: bool) {
        if self.depth == 0 && counts {
            *self = Self { name: name.to_owned(), depth: 1 };
        } else if self.depth > 0 && name == self.name {
            self.depth += 1;
        }
    }

    fn end(&mut self, name: &str) {
        if self.depth > 0 && name == self.name {
            self.depth -= 1;
        }
    }
}
