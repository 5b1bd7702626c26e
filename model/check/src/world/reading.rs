//! Asking a host what its application would: for a tag's pages, and for a key's owner.

use tagring_spec::Ring;
use tagring_spec::local::HistoryPage;

use super::cast::Cast;
use super::tables::{Asker, Stimulus, Told};
use super::{HostId, State, World};
use crate::script::{BySubject, Subject, Word};

pub(crate) type CursorId = u16;
/// Bit `n` stands for post `n`.
pub(crate) type PostSet = u8;

/// With three posts at most, a pass that needs more pages would never end.
const MAX_PAGES: u8 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Page {
    posts: PostSet,
    /// Whether it has a post twice, or one that nobody published.
    is_garbled: bool,
    next: Option<CursorId>,
    is_complete: bool,
}

/// A reader's way through the pages of one tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pass {
    tag: u8,
    pub(super) cursor: Option<CursorId>,
    pages: u8,
    pub(crate) has_ended: bool,
    /// Whether each page so far said so.
    pub(crate) is_complete: bool,
    pub(crate) shown: PostSet,
    /// The posts that were stored when it began.
    due: PostSet,
    /// The posts whose retractions were stored when it last asked.
    withdrawn: PostSet,
    /// A page had a post that it must not have, or the pages went on for ever.
    showed_too_much: bool,
}

impl Page {
    pub(super) fn new(page: &HistoryPage, next: Option<CursorId>, cast: &Cast) -> Self {
        let known = cast.uris.iter().enumerate();
        let known = known.filter(|(_, uri)| page.posts.iter().any(|post| post.uri == **uri));
        let posts: PostSet = known.map(|(post, _)| 1 << post).sum();
        let is_garbled = posts.count_ones() as usize != page.posts.len();
        Self { posts, is_garbled, next, is_complete: page.complete }
    }
}

impl Pass {
    pub(super) fn start(tag: u8, stored: BySubject<Word>) -> Self {
        Self {
            tag,
            cursor: None,
            pages: 0,
            has_ended: false,
            is_complete: true,
            shown: 0,
            due: posts_where(tag, |listing| stored[listing] == Word::Said),
            withdrawn: 0,
            showed_too_much: false,
        }
    }

    pub(super) fn asking(self, stored: BySubject<Word>) -> Self {
        let withdrawn = posts_where(self.tag, |listing| stored[listing] == Word::Withdrawn);
        Self { withdrawn, ..self }
    }

    pub(super) fn take(&mut self, told: Told) {
        let Told::Page(page) = told else {
            return (self.has_ended, self.is_complete) = (true, false);
        };
        self.pages += 1;
        let forbidden = if page.is_complete { self.shown | self.withdrawn } else { self.shown };
        self.showed_too_much |=
            page.is_garbled || page.posts & forbidden != 0 || self.pages == MAX_PAGES;
        self.shown |= page.posts;
        self.is_complete &= page.is_complete;
        (self.cursor, self.withdrawn) = (page.next, 0);
        self.has_ended = page.next.is_none() || self.pages == MAX_PAGES;
    }

    /// A post may vanish as soon as the application has retracted it.
    pub(crate) fn is_right(&self, world: &World, state: &State) -> bool {
        let live = posts_where(self.tag, |listing| world.wanted(state, listing) == Word::Said);
        let missed = self.due & live & !self.shown;
        !(self.showed_too_much || self.has_ended && self.is_complete && missed != 0)
    }
}

pub(crate) fn posts_where(tag: u8, test: impl Fn(Subject) -> bool) -> PostSet {
    (0..3).filter(|&post| test(Subject::Listing { post, tag })).map(|post| 1 << post).sum()
}

impl World {
    /// What `host` would get if it paged through a tag while all else stood still, and the state
    /// after that.
    pub(crate) fn read(&mut self, state: &State, host: HostId, tag: u8) -> (Pass, State) {
        let (mut pass, mut after) = (Pass::start(tag, state.past.stored), state.clone());
        while !pass.has_ended {
            pass = pass.asking(state.past.stored);
            let call =
                Stimulus::Page { asker: Asker::Property, tag, query: None, cursor: pass.cursor };
            let told;
            (told, after) = self.ask(&after, host, call);
            pass.take(told);
        }
        (pass, after)
    }

    /// Whom `host` would find as the owner of another host's ID.
    pub(crate) fn look_up(
        &mut self,
        state: &State,
        host: HostId,
        ring: Ring,
        of: HostId,
    ) -> Option<HostId> {
        match self.ask(state, host, Stimulus::LookUp(ring, of)).0 {
            Told::Owner(owner) => Some(owner),
            _ => None,
        }
    }
}
