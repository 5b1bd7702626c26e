//! The index of requirements, read from the chapters so that the two cannot differ.

use std::sync::LazyLock;

use serde::Serialize;

use crate::Profile;

macro_rules! chapters {
    ($($file:literal),*) => {
        /// Each chapter's file name and text, in reading order.
        pub const CHAPTERS: &[(&str, &str)] = &[$(($file, include_str!(concat!("../", $file)))),*];
    };
}

chapters!(
    "README.md",
    "glossary.md",
    "paths.md",
    "identity.md",
    "public.md",
    "hashtags.md",
    "requests.md",
    "ring.md",
    "lookup.md",
    "roster.md",
    "records.md",
    "clocks.md",
    "placement.md",
    "publishing.md",
    "subscriptions.md",
    "feeds.md",
    "history.md",
    "repair.md",
    "splitting.md",
    "balance.md",
    "promises.md",
    "security.md",
    "local-api.md",
    "activitypub.md",
    "limits.md",
    "adapter.md",
    "vectors.md",
    "departures.md",
    "examples.md"
);

/// How binding a requirement is (RFC 2119).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Level {
    Must,
    Should,
}

/// One numbered paragraph of the specification.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Requirement {
    /// Permanent, such as `RING-3`.
    pub id: &'static str,
    pub level: Level,
    /// The profiles that it binds.
    pub profiles: Vec<Profile>,
    /// The chapter's file name.
    pub chapter: &'static str,
    pub text: String,
}

/// Every requirement, in reading order.
pub fn all() -> &'static [Requirement] {
    static INDEX: LazyLock<Vec<Requirement>> = LazyLock::new(|| {
        let paragraphs = |&(chapter, text): &(&'static str, &'static str)| {
            // A checkout on Windows may have CRLF line ends.
            let blank_line = if text.contains('\r') { "\r\n\r\n" } else { "\n\n" };
            text.split(blank_line).filter_map(move |paragraph| parse(chapter, paragraph))
        };
        CHAPTERS.iter().flat_map(paragraphs).collect()
    });
    &INDEX
}

/// The requirement with this ID, in any letter case.
pub fn find(id: &str) -> Option<&'static Requirement> {
    all().iter().find(|requirement| requirement.id.eq_ignore_ascii_case(id.trim()))
}

/// Reads a paragraph of the form `**ID** (profiles) text`.
fn parse(chapter: &'static str, paragraph: &'static str) -> Option<Requirement> {
    let (id, rest) = paragraph.strip_prefix("**")?.split_once("** (")?;
    let (names, text) = rest.split_once(") ")?;
    let binds = |p: &Profile| names == "all" || names.split(", ").any(|name| name == p.as_str());
    Some(Requirement {
        id,
        level: if text.contains("MUST") { Level::Must } else { Level::Should },
        profiles: Profile::ALL.into_iter().filter(binds).collect(),
        chapter,
        text: text.split_whitespace().collect::<Vec<_>>().join(" "),
    })
}
