//! Pages that have to pass over more records than a page holds.

use super::HUNDREDS;
use crate::contents::*;
use crate::passage::Passage;
use crate::records::{Door, by};
use crate::support::*;

/// Gives the node many records of a tag that it must then leave out, and the `since` to ask with.
type Hidden = fn(&Rig, &Tag) -> Check<Millis>;

const HIDDEN: [(&str, &str, Hidden); 3] = [
    ("blocked", "HIST-1 HIST-2 SEC-2", |t, tag| {
        let (spammer, model) = (t.client_at("spam.example"), t.post(tag, t.now()));
        t.give(&(0..HUNDREDS).map(|_| by(t, spammer, &model)).collect::<Vec<_>>())?;
        t.restart_with(|start| start.blocks.domains.extend([parsed("spam.example")]))?;
        t.joined().map(|()| 0)
    }),
    ("expired", "HIST-2 HIST-1 REC-5", |t, tag| {
        t.give(&many(t, tag, t.now() + HOUR - POST_LIFETIME))?;
        t.jump_to(t.now() + HOUR).map(|()| 0)
    }),
    ("older", "HIST-2 HIST-1", |t, tag| {
        t.give(&many(t, tag, t.now() - DAY)).map(|()| t.now() - HOUR)
    }),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Storage]);
    for (name, requirements, hidden) in HIDDEN {
        let id = format!("volume/holder/past-{HUNDREDS}-{name}-posts");
        s.add(id, requirements, move |t| reads_past(t, hidden)).tick();
    }
    s.needs(&[Profile::Client]);
    s.add(format!("volume/history/past-{HUNDREDS}-retracted-posts"), "HIST-6 HIST-5", |t| {
        let mut passage = Passage::open(t, Door::History, 4)?;
        let all = posts(t, &passage.tag(t)?, HUNDREDS as u64 + 2);
        let revoke = |post| t.revoke(post, t.now() + 1);
        let retractions: Vec<Record> = all[1..=HUNDREDS].iter().map(revoke).collect();
        // Two holders lack the retractions, so the reader has many IDs to fetch.
        t.plant(&peers(1..=2), &retractions);
        passage.bring(t, &all)?;
        passage.brought.extend(retractions);
        passage.shows(t)
    });
}

fn many(t: &Rig, tag: &Tag, version: Millis) -> Vec<Record> {
    (0..HUNDREDS).map(|_| t.post(tag, version)).collect()
}

/// A node that cuts a page first and then leaves records out gives an empty one.
fn reads_past(t: &Rig, hidden: Hidden) -> Check {
    t.member(1)?;
    let tag = t.tag();
    let mut shown = vec![t.post(&tag, t.now() - 1000)];
    t.give(&shown)?;
    let since = hidden(t, &tag)?;
    shown.push(t.post(&tag, t.now() - 2000));
    t.give(&shown[1..])?;
    for limit in [1, 256] {
        let selection = selection(&tag, since, limit);
        let came = held_history(t, wire::History { selection: selection.clone(), before: None })?;
        same("the records that `history` returns", &shown, &came).citing("HIST-1")?;
        let (came, _) = held_changes(t, all_changes(selection))?;
        in_order("the records that `changes` returns", &shown, &came).citing("HIST-2")?;
    }
    Ok(())
}
