//! The `next` of a page of history.

use std::fmt;

use tagring_spec::Id;
use tagring_spec::limits::MAX_INTEGER;
use tagring_spec::message::Mark;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Cursor {
    pub(crate) before: Option<Mark>,
    /// How many lone posts holders that flooded earlier pages had on them.
    pub(super) lone: u16,
    /// Whether the application has asked to defer nobody.
    pub(super) reads_all: bool,
}

impl Cursor {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '-');
        let mark = Mark { version: parts.next()?.parse().ok()?, id: parts.next()?.parse().ok()? };
        let (lone, reads_all) = match parts.next() {
            None => (0, false),
            Some("all") => (0, true),
            Some(count) => (count.parse().ok()?, false),
        };
        if mark.version <= MAX_INTEGER {
            Some(Self { before: Some(mark), lone, reads_all })
        } else {
            None
        }
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Mark { version, id } =
            self.before.unwrap_or(Mark { version: MAX_INTEGER, id: Id::MAX });
        match (self.reads_all, self.lone) {
            (true, _) => write!(f, "{version}-{id}-all"),
            (false, 0) => write!(f, "{version}-{id}"),
            (false, lone) => write!(f, "{version}-{id}-{lone}"),
        }
    }
}
