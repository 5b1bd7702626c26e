//! Mistakes in giving and merging pages.

use tagring_machine::disk::Kept;
use tagring_machine::{Disk, Input, Output, Vetted};
use tagring_spec::local::Call;
use tagring_spec::local::{Answer, HistoryPage, Post};
use tagring_spec::message::{Found, Mark, Reply, Request};
use tagring_spec::{Ring, Split, Statement};
use tagring_watch::Rule;

use super::wrap::{Run, step};
use super::{Variant, breach, harm};
use crate::catalogue::{CRASH, NONE};
use crate::properties::Property::{self, History};

pub(super) const VARIANTS: &[Variant] = &[
    harm(
        "no-more",
        "a holder never says `more`",
        &["HIST-1"],
        History,
        ("paging", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Page(page) = reply {
                page.more = false;
            }
        })),
    )
    .also(&[Property::Rule(Rule::HoldersPage)]),
    breach(
        "short-changes",
        "a holder gives one record of its changes, and does not say `more`",
        Rule::HoldersChanges,
        ("cursors", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Arrivals(page) = reply {
                page.records.truncate(1);
            }
        })),
    ),
    breach(
        "posts-only",
        "a holder leaves retractions out of a `fetch`",
        Rule::HoldersFetch,
        ("paging", 2, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Found(found) = reply {
                found.records.retain(|record| matches!(record.statement, Statement::Post { .. }));
            }
        })),
    ),
    breach(
        "lowest-horizon",
        "a reader takes the lowest of the holders' last marks as its horizon",
        Rule::NoPostSkipped,
        ("paging", 2, 0, NONE),
        step!(lowest_horizon),
    ),
    breach(
        "no-cross-check",
        "a reader does not ask the holders about posts that they did not return",
        Rule::NoPostSuperseded,
        ("paging", 2, 0, NONE),
        step!(|run| run.skipping(|_, request| {
            let nothing = || Some(Reply::Found(Found { records: Vec::new() }));
            matches!(request, Request::Fetch(_)).then(nothing)
        })),
    ),
    breach(
        "always-complete",
        "a reader calls each page complete",
        Rule::Complete,
        ("retraction", 2, 0, CRASH),
        step!(|mut run| {
            let mut outputs = run.handle();
            pages(&mut outputs).for_each(|page| page.complete = true);
            outputs
        }),
    ),
    breach(
        "long-page",
        "a reader ignores the limit of a call",
        Rule::PageLimit,
        ("paging", 3, 0, NONE),
        step!(|run| run.misreading_calls(|call| {
            if let Call::History(query) = call {
                query.limit = None;
            }
        })),
    ),
];

/// The machine hears no `more`, and the page is cut here. A variant has no memory of its own, so
/// the marks wait on the disk, dressed as splits of the relay ring.
fn lowest_horizon(mut run: Run) -> Vec<Output> {
    if let Input::Reply { reply: Some(Vetted { message: Reply::Page(page), .. }), .. } =
        &mut run.input
        && std::mem::take(&mut page.more)
        && let Some(last) = page.records.last()
    {
        let split = Split { version: last.version, ..Split::default() };
        run.disk.set_split(Ring::Relay, last.id(), Some(Kept { split, heard: 0 }));
    }
    let mut outputs = run.handle();
    for page in pages(&mut outputs) {
        let noted = run
            .disk
            .splits
            .extract_if(.., |(ring, _), kept| *ring == Ring::Relay && kept.heard == 0);
        let marks = noted.map(|((_, id), kept)| Mark { version: kept.split.version, id });
        let Some(horizon) = marks.min() else { continue };
        let (tag, shown) = (page.tag.clone(), page.posts.len());
        let mark = |post: &Post| {
            let id = Statement::Post { uri: post.uri.clone() }.record_id(&tag, &post.origin);
            Mark { version: post.version, id }
        };
        page.posts.retain(|post| mark(post) >= horizon);
        if page.next.is_none() || page.posts.len() < shown {
            page.next = Some(format!("{}-{}", horizon.version, horizon.id));
        }
    }
    outputs
}

fn pages(outputs: &mut [Output]) -> impl Iterator<Item = &mut HistoryPage> {
    outputs.iter_mut().filter_map(|output| match output {
        Output::Answer { answer: Ok(Answer::History(page)), .. } => Some(page),
        _ => None,
    })
}
