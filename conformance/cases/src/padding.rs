//! A reader among holders of which one pads its pages.

use tagring_spec::local::HistoryPage;

use super::contents::{beyond, none};
use super::holders::newest_first;
use super::support::*;

/// The most lone posts that a reader may return on pages that they dominate.
const MAX_LONE: usize = 1024;
/// Enough for a reader that returns one of those on each page, and then one true post.
const MAX_PAGES: usize = MAX_LONE + 64;
const MINUTE: Millis = HOUR / 60;

/// What a holder pads with.
#[derive(Clone, Copy, PartialEq)]
enum Filler {
    Posts,
    Retractions,
    UnderAnUnknownKey,
    OfAnotherHost,
    OfASilentOrigin,
    FromTheFuture,
}

use Filler::*;

/// How much it gives at a time.
#[derive(Clone, Copy, PartialEq)]
enum Amount {
    One,
    OneWithoutMore,
    Page,
    PageWithoutMore,
}

use Amount::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    let rows = [
        ("one-post-a-page", Posts, One, "100"),
        ("one-post-a-page-without-more", Posts, OneWithoutMore, "6"),
        ("whole-pages-of-posts", Posts, Page, "100"),
        ("whole-pages-of-posts-without-more", Posts, PageWithoutMore, "100"),
        ("one-retraction-a-page", Retractions, One, "100"),
        ("one-under-an-unknown-key", UnderAnUnknownKey, One, "100"),
        ("one-of-another-host", OfAnotherHost, One, "100"),
        ("one-of-a-silent-origin", OfASilentOrigin, One, "100"),
        ("one-from-the-future", FromTheFuture, One, "100"),
        ("whole-pages-of-another-host", OfAnotherHost, Page, "24"),
        ("whole-pages-under-an-unknown-key-without-more", UnderAnUnknownKey, PageWithoutMore, "24"),
    ];
    for (name, filler, amount, limit) in rows {
        let valid = matches!(filler, Posts | Retractions);
        let requirements = if valid { "HIST-10 HIST-9 HIST-11 HIST-7" } else { "HIST-9 HIST-10" };
        s.add(format!("padding/{name}"), requirements, move |t| {
            let stage = Stage::new(t)?;
            let query = [("limit", limit)];
            let unpadded = stage.page(&query)?;
            stage.pad(filler, amount);
            let first = stage.page(&query)?;
            if !valid {
                is_all_on(&first, unpadded)?;
            }
            let pages = stage.read_on(first, &query)?;
            if !valid {
                let expected = uris(&newest_first(&stage.honest));
                expect("the posts over all pages", expected, posts_of(&pages))?;
            } else if filler == Posts && matches!(amount, One | Page) {
                stage.deferral(&pages)?;
            }
            stage.has_the_honest_posts(&pages, &stage.honest)
        });
    }
    for (name, filler, requirements) in
        [("valid", Posts, "HIST-10 HIST-8"), ("refused", UnderAnUnknownKey, "HIST-9 HIST-8")]
    {
        s.add(format!("padding/{name}-under-a-time-filter"), requirements, move |t| {
            let stage = Stage::new(t)?;
            let [since, until] = [3, 17].map(|n: usize| stage.honest[n].version.to_string());
            // With short pages, the reader has to get past valid padding on each of them.
            let limit = if filler == Posts { "10" } else { "100" };
            let query = [("since", &since[..]), ("until", &until), ("limit", limit)];
            let unpadded = stage.page(&query)?;
            stage.pad(filler, One);
            let first = stage.page(&query)?;
            if filler != Posts {
                is_all_on(&first, unpadded)?;
            }
            let pages = stage.read_on(first, &query)?;
            stage.has_the_honest_posts(&pages, &stage.honest[3..17])
        });
    }
    // The honest holders' first page is then one post short, which must not count against them.
    s.add("padding/beside-a-refused-record-that-the-others-have", "HIST-10 HIST-5", |t| {
        let stage = Stage::new(t)?;
        let refused = super::forgeries::forgery(t, &t.post(&stage.tag, stage.top - MINUTE / 2));
        t.plant(&t.holders(Ring::Storage, &stage.tag)[1..], &[refused]);
        stage.pad(Posts, Page);
        stage.has_the_honest_posts(&stage.read(&[("limit", "16")])?, &stage.honest)
    });
    deferring(s);
}

fn deferring(s: &mut Cases) {
    s.add("padding/deferred-cursor-reads-what-was-left-out", "HIST-11", |t| {
        let stage = Stage::new(t)?;
        stage.pad(Posts, Page);
        let pages = stage.read(&[])?;
        let (at, mut cursor) = stage.deferral(&pages)?;
        let mut versions = stage.padding_in(&pages[..=at]);
        for _ in 0..4 {
            let page = stage.page(&[("cursor", &cursor)])?;
            expect("those deferred after that cursor", &Vec::new(), &page.deferred)?;
            versions.extend(stage.padding_in(std::slice::from_ref(&page)));
            let Some(next) = page.next else { return fail("a further page", "`next` is null") };
            cursor = next;
        }
        versions.sort_by(|a, b| b.cmp(a));
        versions.dedup();
        let count = versions.len().max(stage.padding_in(&pages[..=at]).len() + 1);
        let expected: Vec<Millis> = (0..=stage.top).rev().take(count).collect();
        expect("the versions of the holder's own posts, with no gap", expected, versions)
    });
    s.add("padding/flood-at-the-one-honest-holder-can-be-read", "HIST-11 HIST-5", |t| {
        let stage = Stage::new(t)?;
        let lone = posts(t, &stage.tag, 300);
        t.plant(&[stage.padder], &lone);
        let mut pages = stage.read(&[])?;
        stage.has_the_honest_posts(&pages, &stage.honest)?;
        if let Some(deferred) = pages.iter().find_map(|page| page.deferred.first().cloned()) {
            let rest = t.app().history(&stage.tag, &[("cursor", &deferred.cursor)])?;
            let again: Vec<_> = rest.iter().flat_map(|page| &page.deferred).collect();
            expect("those deferred after that cursor", Vec::new(), again)?;
            pages.extend(rest);
        }
        let read = posts_of(&pages);
        let missing = uris(&lone).into_iter().filter(|uri| !read.contains(uri)).count();
        expect("how many of the holder's 300 posts are on no page", 0, missing)
    });
    s.add("padding/256-lone-posts-are-not-deferred", "HIST-10 HIST-5 HIST-7", |t| {
        let stage = Stage::new(t)?;
        // Under a tag of their own, the reader can take no other posts for lone ones.
        let tag = t.tag();
        let lone = posts(t, &tag, 256);
        t.plant(&t.holders(Ring::Storage, &tag)[..1], &lone);
        let pages = Stage { tag, ..stage }.read(&[])?;
        let deferred: Vec<_> = pages.iter().flat_map(|page| &page.deferred).collect();
        expect("those deferred", Vec::new(), deferred)?;
        expect("the posts", uris(&newest_first(&lone)), posts_of(&pages)).citing("HIST-5")?;
        expect("each page is complete", true, pages.iter().all(|page| page.complete))
            .citing("HIST-7")
    });
}

/// Refused records keep no post off the page. A reader may give short pages, so its own page from
/// before the padding is the measure.
fn is_all_on(first: &HistoryPage, unpadded: HistoryPage) -> Check {
    let kept_off = beyond(&posts_of(&[unpadded]), &posts_of(std::slice::from_ref(first)));
    none("posts that the first page had without the padding, and now lacks", &kept_off)
        .citing("HIST-9")
}

fn uris(posts: &[Record]) -> Vec<String> {
    posts.iter().map(uri_of).collect()
}

fn posts_of(pages: &[HistoryPage]) -> Vec<String> {
    pages.iter().flat_map(|page| &page.posts).map(|post| post.uri.to_string()).collect()
}

/// A client, and a tag of which three holders have the same 20 posts.
struct Stage<'a> {
    t: &'a Rig<'a>,
    tag: Tag,
    /// Oldest first, and so far apart that there is room for padding between any two.
    honest: Vec<Record>,
    /// The fourth holder.
    padder: Who,
    /// The version at which valid padding starts.
    top: Millis,
}

impl<'a> Stage<'a> {
    fn new(t: &'a Rig<'a>) -> Check<Self> {
        t.client(4)?;
        let (tag, top) = (t.tag(), t.now());
        let holders = t.holders(Ring::Storage, &tag);
        let honest: Vec<Record> = (1..=20).rev().map(|n| t.post(&tag, top - n * MINUTE)).collect();
        t.plant(&holders[1..], &honest);
        Ok(Self { t, tag, honest, padder: holders[0], top })
    }

    /// Has the fourth holder answer with a record for each millisecond just below `before`.
    fn pad(&self, filler: Filler, amount: Amount) {
        let t = self.t;
        let origin = if filler == OfASilentOrigin { t.extra(None) } else { self.padder };
        t.with(|w| w.party(origin).down = filler == OfASilentOrigin);
        let top = self.top + if filler == FromTheFuture { DAY } else { 0 };
        // Further down, such records would be valid.
        let bottom = if filler == FromTheFuture { self.top + HOUR } else { 0 };
        let act = Act::invent(move |w, _, request| {
            let Request::History(wire::History { selection, before }) = request else {
                unreachable!("the rule is for `history` alone")
            };
            let party = &w.parties[&origin];
            let host = if filler == OfAnotherHost { Visitor } else { origin };
            let secret = if filler == UnderAnUnknownKey { &other_key() } else { &party.secret };
            let sign = |version| {
                let uri = format!("https://{}/padding/{version}", w.parties[&host].node.domain);
                let statement = match filler {
                    Retractions => Statement::Retraction { uri_hash: Id::hash(&[uri.as_bytes()]) },
                    _ => Statement::Post { uri: parsed(&uri) },
                };
                let (tag, origin) = (selection.tag.clone(), party.node.clone());
                Record::sign(statement, tag, version, origin, &w.network.name, secret)
            };
            let end = before.map_or(top + 1, |mark| mark.version.min(top + 1));
            let count = if matches!(amount, One | OneWithoutMore) { 1 } else { selection.limit };
            let versions = selection.since.max(bottom)..end;
            let records: Vec<Record> = versions.rev().take(count).map(sign).collect();
            let more = matches!(amount, One | Page) && !records.is_empty();
            json!(wire::Page { records, more, ..wire::Page::default() })
        });
        t.on(&[self.padder], &[Op::History], "pad their pages without end", act);
    }

    /// Reads one page, at a bounded cost.
    fn page(&self, query: &[(&str, &str)]) -> Check<HistoryPage> {
        let t = self.t;
        t.forget();
        let page = t.app().history_page(&[&[("tag", self.tag.as_str())], query].concat())?;
        let asked = t.seen(|seen| (seen.request.operation() == Op::History).then_some(seen.to));
        for who in peers(1..=4) {
            let count = asked.iter().filter(|&&other| other == who).count();
            ensure(count <= 16, &format!("at most 16 requests to {who:?} for a page"), count)
                .citing("HIST-9")?;
        }
        if !page.deferred.is_empty() {
            expect("`complete` on a page that defers", false, page.complete).citing("HIST-7")?;
        }
        Ok(page)
    }

    /// Follows `next` to the last page.
    fn read(&self, query: &[(&str, &str)]) -> Check<Vec<HistoryPage>> {
        self.read_on(self.page(query)?, query)
    }

    fn read_on(&self, first: HistoryPage, query: &[(&str, &str)]) -> Check<Vec<HistoryPage>> {
        let (mut pages, mut lone) = (vec![first], 0);
        loop {
            let last = &pages[pages.len() - 1..];
            let padding = self.padding_in(last).len();
            lone += if 2 * padding > last[0].posts.len() { padding } else { 0 };
            let expected = format!("at most {MAX_LONE} posts of padding on pages made of it");
            ensure(lone <= MAX_LONE, &expected, lone).citing("HIST-10")?;
            let Some(next) = last[0].next.clone() else { return Ok(pages) };
            if pages.len() == MAX_PAGES {
                return fail("a last page", format!("{MAX_PAGES} pages")).citing("HIST-10");
            }
            pages.push(self.page(&[query, &[("cursor", &next)]].concat())?);
        }
    }

    /// The versions of the fourth holder's own posts.
    fn padding_in(&self, pages: &[HistoryPage]) -> Vec<Millis> {
        let domain = self.t.peer(self.padder).domain.clone();
        let all = pages.iter().flat_map(|page| &page.posts);
        all.filter(|post| post.origin == domain).map(|post| post.version).collect()
    }

    fn has_the_honest_posts(&self, pages: &[HistoryPage], expected: &[Record]) -> Check {
        let (honest, mut came) = (uris(&self.honest), posts_of(pages));
        came.retain(|uri| honest.contains(uri));
        expect("the other holders' posts", uris(&newest_first(expected)), came).citing("HIST-5")
    }

    /// A reader that has come to the end of endless posts has left some out. Gives the first page
    /// that says so, and its cursor for them.
    fn deferral(&self, pages: &[HistoryPage]) -> Check<(usize, String)> {
        let Some(at) = pages.iter().position(|page| !page.deferred.is_empty()) else {
            return fail("a page with `deferred`", "none").citing("HIST-11");
        };
        let (expected, deferred) = (self.t.peer(self.padder).domain.clone(), &pages[at].deferred);
        let domains: Vec<_> = deferred.iter().map(|holder| holder.domain.clone()).collect();
        expect("the deferred domains", vec![expected], domains).citing("HIST-11")?;
        Ok((at, deferred[0].cursor.clone()))
    }
}
