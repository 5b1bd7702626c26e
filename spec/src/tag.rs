//! Hashtags and their normal form (chapter "Hashtags").

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::Deserialize;

use crate::limits::MAX_TAG;
use crate::text::{json_string, quoted, string_views};
use crate::{Code, Problem};

/// The published tables. Reading them here keeps the normal form apart from the toolchain's Unicode.
pub const UNICODE_JSON: &str = include_str!("../unicode.json");

static TABLES: LazyLock<Tables> =
    LazyLock::new(|| serde_json::from_str(UNICODE_JSON).expect("a test checks unicode.json"));

#[derive(Deserialize)]
struct Tables {
    lower: BTreeMap<char, String>,
    fold: BTreeMap<char, char>,
    keep: Vec<(u32, u32)>,
}

/// A tag as it travels between nodes. Parsing checks the wire form and changes nothing (TAG-3).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Tag(Arc<str>);

impl Tag {
    /// The normal form of a typed hashtag (TAG-1).
    pub fn normalise(text: &str) -> Result<Self, Problem> {
        let nfkc = ComposingNormalizerBorrowed::new_nfkc();
        let mut kept = String::new();
        for c in nfkc.normalize(text).chars() {
            let mut buffer = [0; 4];
            let lower = TABLES.lower.get(&c).map_or(&*c.encode_utf8(&mut buffer), String::as_str);
            let folded = lower.chars().map(|c| TABLES.fold.get(&c).copied().unwrap_or(c));
            kept.extend(folded.filter(|&c| is_kept(c)));
        }
        let normal = nfkc.normalize(&kept);
        let fault = match normal.chars().count() {
            0 => "it has no letter, digit or _".to_owned(),
            1..=MAX_TAG => return Ok(Self(normal.into())),
            count => format!("it has {count} characters, and the limit is {MAX_TAG}"),
        };
        Err(Code::BadTag.because(format!("{} is no hashtag: {fault}", quoted(text))))
    }
}

fn is_kept(c: char) -> bool {
    let c = u32::from(c);
    let after = TABLES.keep.partition_point(|&(_, last)| last < c);
    TABLES.keep.get(after).is_some_and(|&(first, _)| first <= c)
}

impl FromStr for Tag {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        if (1..=MAX_TAG).contains(&text.chars().count()) && !text.chars().any(char::is_control) {
            return Ok(Self(text.into()));
        }
        Err(Code::Malformed.because(format!(
            "{} is no tag: a tag has 1 to {MAX_TAG} code points and no control character",
            quoted(text)
        )))
    }
}

string_views!(Tag);
json_string!(Tag, "A tag as it travels: hashed as it is, never normalised by a peer", {
    "minLength": 1,
    "maxLength": MAX_TAG,
    "pattern": "^[^\\x00-\\x1f\\x7f-\\x9f]+$"
});

/// The licence of the data from which [`UNICODE_JSON`] is derived.
pub const UNICODE_LICENCE: &str = include_str!("../LICENSE-UNICODE");
