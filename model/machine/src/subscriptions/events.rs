//! Turning what arrives into events.

use std::collections::BTreeMap;

use tagring_spec::limits::{CLOCK_SKEW, DAY};
use tagring_spec::message::Results;
use tagring_spec::{Code, Millis, Record, Statement};

use crate::balance::may_receive;
use crate::context::Context;
use crate::disk::{Event, Shelf};
use crate::records::{self, Admitted, Merged};

/// Any node may deliver, since each record has its own signature (SUB-4).
pub(crate) fn on_deliver(
    records: &[Record],
    verdicts: Vec<Result<Admitted, Code>>,
    allowance: u64,
    cx: &mut Context,
) -> Results {
    let (mut reply, mut followed) = (Results::default(), BTreeMap::new());
    for (record, verdict) in records.iter().zip(verdicts) {
        let read = || cx.disk.follow(&record.tag).map(|follow| follow.since);
        let since = *followed.entry(&record.tag).or_insert_with(read);
        let result = verdict.and_then(|admitted| {
            receive(&admitted, since.ok_or(Code::NotSubscribed)?, allowance, cx)
        });
        if is_refused_for_now(result) && since.is_some() {
            cx.agenda.on_gap(&record.tag, 2);
        }
        if result == Err(Code::Full) {
            // Room comes as events expire.
            reply.retry_ms = Some(DAY);
        }
        reply.results.push(result.into());
    }
    reply
}

pub(super) fn is_refused_for_now(result: Result<(), Code>) -> bool {
    matches!(result, Err(Code::FromFuture | Code::Unconfirmed | Code::UnknownKey | Code::Full))
}

/// Makes an event of a record, unless the node has seen it or a later version (SUB-5, SUB-6, SUB-9).
/// The node has followed its tag from `since` on.
pub(super) fn receive(
    admitted: &Admitted,
    since: Millis,
    allowance: u64,
    cx: &mut Context,
) -> Result<(), Code> {
    let record = &admitted.record;
    if record.version + CLOCK_SKEW < since {
        return Ok(());
    } else if !admitted.is_known {
        return Err(Code::Unconfirmed);
    }
    let merged = records::merge(Shelf::Inbox, admitted, cx, |held, cx| {
        if may_receive(record, held, allowance, cx) { Ok(()) } else { Err(Code::Full) }
    });
    if let Merged::Taken(replaced) = merged? {
        let uri = [Some(record), replaced.as_ref()].into_iter().find_map(|r| match &r?.statement {
            Statement::Post { uri } => Some(uri.clone()),
            _ => None,
        });
        let event = Event { time: cx.stamp(), record: record.clone(), uri };
        cx.disk.add_event(cx.number_after(cx.disk.last_event()), event);
    }
    Ok(())
}
