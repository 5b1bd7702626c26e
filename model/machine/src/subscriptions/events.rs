//! Turning what arrives into events.

use tagring_spec::message::Results;
use tagring_spec::{Code, Statement};

use crate::context::Context;
use crate::disk::{Event, Shelf};
use crate::records::{self, Admitted, Merged};

/// Any node may deliver, since each record has its own signature (SUB-4).
pub(crate) fn on_deliver(verdicts: Vec<Result<Admitted, Code>>, cx: &mut Context) -> Results {
    let results = verdicts.into_iter().map(|record| record.and_then(|r| receive(&r, cx)).into());
    results.collect::<Vec<_>>().into()
}

/// Makes an event of a record, unless the node has seen it or a later version (SUB-5, SUB-6).
pub(super) fn receive(admitted: &Admitted, cx: &mut Context) -> Result<(), Code> {
    cx.disk.follow(&admitted.record.tag).ok_or(Code::NotSubscribed)?;
    if let Merged::Taken(replaced) = records::merge(Shelf::Inbox, admitted, cx, |_, _| Ok(()))? {
        let record = admitted.record.clone();
        let uri =
            [Some(&record), replaced.as_ref()].into_iter().find_map(|r| match &r?.statement {
                Statement::Post { uri } => Some(uri.clone()),
                _ => None,
            });
        cx.disk.add_event(Event { time: cx.now, record, uri });
    }
    Ok(())
}
