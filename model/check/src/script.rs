//! What the applications of a data model do, and the records that come of it.

use crate::story::Beat;

/// What a data model adds to a ring model.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Data {
    /// The tags of each post. There are at most three posts, and two tags.
    pub(crate) posts: &'static [&'static [u8]],
    /// Done, and settled, before the exploration starts.
    pub(crate) prelude: &'static [Act],
    /// Each is done in its order, and each act at any time.
    pub(crate) scripts: [&'static [Act]; 2],
    /// Whether every state is also asked for the history of each tag.
    pub(crate) reads: bool,
    pub(crate) page_size: usize,
    /// Whether every `deliver` fails, so that the subscriber has only catching up.
    pub(crate) loses_deliveries: bool,
    /// Whether the first host's disk has room for the first post alone.
    pub(crate) fills_disk: bool,
    /// Whether a host that restarts comes back with an empty disk.
    pub(crate) loses_disks: bool,
    /// Whether the only relay withholds any `store` that it likes, and adds false receipts.
    pub(crate) has_liar: bool,
    /// Whether three hosts subscribe and form a chain of forwarders, which withhold what they like.
    pub(crate) has_feed: bool,
    /// Whether a host may gather any run of inputs before it sends.
    pub(crate) gathers: bool,
    /// Whether the origin's document cannot be read for a while.
    pub(crate) has_outage: bool,
    /// Whether the hosts run the `balance` profile, with room for everything.
    pub(crate) balances: bool,
    /// Whether each `publish`, `store` and `offer` arrives at once, so that only the rest interleaves.
    pub(crate) stores_at_once: bool,
}

/// A call of the local API.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Act {
    /// To the first tag.
    Subscribe,
    Unsubscribe,
    Publish(u8),
    /// With the clock a second back, so that the post is older than any subscription.
    PublishEarlier(u8),
    Retract(u8),
    /// Asks for the next page of the first tag's history, until there is none.
    Page,
    /// This host looks the first tag's key up.
    LookUp(u8),
    /// No call, but what a story has between its calls.
    Beat(Beat),
}

/// What a record is about: one post under one tag, or the subscription.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Subject {
    Listing { post: u8, tag: u8 },
    Lease,
}

/// What a record says. It is told by the statement. Only what is said twice is told by its version.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Word {
    #[default]
    None,
    /// A post or a subscription.
    Said,
    /// A retraction or an unsubscription.
    Withdrawn,
    /// A post or a subscription that follows one of those.
    SaidAgain,
}

impl Word {
    pub(crate) fn is_said(self) -> bool {
        matches!(self, Self::Said | Self::SaidAgain)
    }
}

/// One value for each [`Subject`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct BySubject<T>([T; 7]);

impl Subject {
    fn place(self) -> usize {
        match self {
            Self::Listing { post, tag } => usize::from(2 * post + tag),
            Self::Lease => 6,
        }
    }
}

impl<T> std::ops::Index<Subject> for BySubject<T> {
    type Output = T;

    fn index(&self, subject: Subject) -> &T {
        &self.0[subject.place()]
    }
}

impl<T> std::ops::IndexMut<Subject> for BySubject<T> {
    fn index_mut(&mut self, subject: Subject) -> &mut T {
        &mut self.0[subject.place()]
    }
}

impl Data {
    /// One post under one tag, and nothing done with it.
    pub(crate) const PLAIN: Self = Self {
        posts: &[&[0]],
        prelude: &[],
        scripts: [&[], &[]],
        reads: false,
        page_size: 100,
        loses_deliveries: false,
        fills_disk: false,
        loses_disks: false,
        has_liar: false,
        has_feed: false,
        gathers: false,
        has_outage: false,
        balances: false,
        stores_at_once: false,
    };

    pub(crate) fn listings(&self) -> impl Iterator<Item = Subject> + use<> {
        let of_post = |(post, tags): (u8, &&'static [u8])| {
            tags.iter().map(move |&tag| Subject::Listing { post, tag })
        };
        (0..).zip(self.posts).flat_map(of_post)
    }

    pub(crate) fn subjects(&self) -> impl Iterator<Item = Subject> + use<> {
        self.listings().chain([Subject::Lease])
    }

    pub(crate) fn tags(&self) -> std::ops::Range<u8> {
        0..self.posts.iter().copied().flatten().max().map_or(0, |last| last + 1)
    }

    pub(crate) fn performs(&self, test: impl Fn(Act) -> bool) -> bool {
        self.scripts.into_iter().chain([self.prelude]).flatten().any(|&act| test(act))
    }

    /// The application's last word on a subject, once each script has come this far.
    pub(crate) fn wanted(&self, subject: Subject, done: [u8; 2]) -> Word {
        let scripts = self.scripts.into_iter().zip(done).map(|(acts, done)| &acts[..done.into()]);
        let word = |act: &Act| match (*act, subject) {
            (Act::Subscribe, Subject::Lease) => Word::Said,
            (Act::Unsubscribe, Subject::Lease) => Word::Withdrawn,
            (Act::Publish(n) | Act::PublishEarlier(n), Subject::Listing { post, .. })
                if n == post =>
            {
                Word::Said
            }
            (Act::Retract(n), Subject::Listing { post, .. }) if n == post => Word::Withdrawn,
            _ => Word::None,
        };
        let after = |last: Word, next: Word| match (last, next) {
            (Word::Withdrawn, Word::Said) => Word::SaidAgain,
            _ => last.max(next),
        };
        [self.prelude].into_iter().chain(scripts).flatten().map(word).fold(Word::None, after)
    }

    /// Whether a script takes back its withdrawal of this subject.
    pub(crate) fn says_again(&self, subject: Subject) -> bool {
        self.wanted(subject, self.scripts.map(|script| script.len() as u8)) == Word::SaidAgain
    }
}
