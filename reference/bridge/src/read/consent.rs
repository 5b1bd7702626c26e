//! Whether a profile lets its author's posts be listed. A refusal counts wherever a person could
//! read one, and a consent only where nobody could read anything else.

use serde_json::Value;
use tagring_spec::Tag;

use super::html::{HASH_SIGNS, seen};
use super::json::{each, texts};
use super::post::hashtags;

const CONSENT: &str = "indexable";
const REFUSALS: [&str; 2] = ["nobot", "nobots"];
/// The scripts that are written without spaces start here.
const FIRST_THAI: char = '\u{e00}';

/// Why the actor's posts may not be listed.
pub(super) fn objection(actor: &Value) -> Option<&'static str> {
    let fields = each(&actor["attachment"]).iter().chain([actor]);
    let (mut plain, mut html) = (Vec::new(), Vec::new());
    for field in fields {
        plain.extend(texts(&field["name"]));
        html.extend(["summary", "content", "value"].iter().flat_map(|name| texts(&field[name])));
    }
    let entries = hashtags(actor);
    let has_entry = |name| entries.iter().any(|tag| tag.as_str() == name);

    // A name is plain text, but some servers put HTML there.
    if REFUSALS.into_iter().any(has_entry)
        || plain.iter().any(|text| refuses(text))
        || plain.iter().chain(&html).any(|text| refuses(&seen(text).possibly))
    {
        return Some("the author's profile has #NoBot");
    }
    let settings = each(&actor[CONSENT]);
    if !settings.is_empty() {
        let is_on = settings.iter().all(|setting| *setting == true);
        return (!is_on)
            .then_some("the author has not consented: the profile's `indexable` is off");
    }
    // A server may have made an entry in `tag` from a link, so the text decides if it has the word.
    let has_word = plain.iter().chain(&html).any(|text| text.to_lowercase().contains(CONSENT));
    if plain.iter().any(|text| consents(text) && consents(&seen(text).surely))
        || html.iter().any(|text| consents(&seen(text).surely))
        || (has_entry(CONSENT) && !has_word)
    {
        return None;
    }
    Some(
        "the author has not consented: the profile has no `indexable` setting, and no #Indexable in its text",
    )
}

fn refuses(text: &str) -> bool {
    // Some languages have no spaces. There a stop or a symbol ends an address, and a change of
    // script ends a hashtag.
    let is_break = |c: char| {
        c.is_whitespace()
            || "<>\"|·，；！？（）".contains(c)
            || matches!(c, '\u{2010}'..='\u{2bff}' | '\u{3001}'..='\u{3011}' | '\u{1f000}'..='\u{1faff}')
    };
    let is_refusal = |tag: &str| {
        let mut rests = REFUSALS.iter().filter_map(|refusal| tag.strip_prefix(refusal));
        rests.any(|rest| rest.chars().next().is_none_or(|c| c >= FIRST_THAI))
    };
    let text = visible(text);
    let mut marks = text.split(is_break).flat_map(marks);
    marks.any(|mark| is_refusal(mark.tag.as_str()))
}

fn consents(text: &str) -> bool {
    let text = visible(text);
    let mut marks = text.split_whitespace().flat_map(marks);
    marks.any(|mark| mark.tag.as_str() == CONSENT && mark.stands_alone())
}

/// Without the characters that have no width.
fn visible(text: &str) -> String {
    let has_no_width = |c| {
        matches!(c, '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{2069}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}')
    };
    text.replace(has_no_width, "")
}

/// A hashtag, and the rest of the word that it is in.
struct Mark<'a> {
    before: &'a str,
    tag: Tag,
    after: &'a str,
}

impl Mark<'_> {
    /// False for `faq#tag`, `/#tag`, `[faq](#tag)`, `#tag-posts` and `#tag:matrix.org`.
    fn stands_alone(&self) -> bool {
        let joins = |c: char| c.is_ascii_alphanumeric() || "_/=?&".contains(c);
        let is_in_row = self.before.starts_with(HASH_SIGNS)
            && self.before.trim_end_matches(is_in_tag).ends_with(HASH_SIGNS);
        let is_joined = self.before.ends_with(joins) || self.before.ends_with("](");
        let rest = self.after.strip_prefix(['-', ':', '.', '/', '@', '=']);
        (is_in_row || !is_joined) && !rest.is_some_and(|rest| rest.starts_with(is_in_tag))
    }
}

/// The hashtags in a word, up to where it becomes an address.
fn marks(word: &str) -> impl Iterator<Item = Mark<'_>> {
    word[..address_start(word)].match_indices(HASH_SIGNS).filter_map(|(at, sign)| {
        let rest = &word[at + sign.len()..];
        let (name, after) = rest.split_at(rest.find(|c| !is_in_tag(c)).unwrap_or(rest.len()));
        Some(Mark { before: &word[..at], tag: Tag::normalise(name).ok()?, after })
    })
}

fn is_in_tag(c: char) -> bool {
    c.is_alphanumeric() || matches!(c, '_' | '\u{300}'..='\u{36f}')
}

/// Servers show an address without its scheme, so a domain before `/` is one too.
fn address_start(word: &str) -> usize {
    let is_in_domain = |&(at, _): &(usize, &str)| {
        let after = word[at + 1..].trim_start_matches(char::is_alphabetic);
        let has_ending = word.len() - after.len() > at + 2;
        word[..at].ends_with(char::is_alphanumeric) && has_ending && after.starts_with('/')
    };
    let domain = word.match_indices('.').find(is_in_domain).map(|(at, _)| at);
    [word.find("://"), domain].into_iter().flatten().min().unwrap_or(word.len())
}
