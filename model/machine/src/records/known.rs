//! Which keys a node has ever confirmed, for the time when their origins do not answer (REC-10, REC-11).

use tagring_spec::confirm::{Trust, delegation};
use tagring_spec::limits::{DAY, POST_LIFETIME};
use tagring_spec::message::Fetch;
use tagring_spec::{Code, Id, Millis, NodeRef, Record, Ring};

use crate::context::{Context, Progress};
use crate::disk::{Note, Shelf};
use crate::job::Job;

/// How many keys and delegations are remembered.
const MAX_KNOWN: usize = 65_536;
/// How many records are checked again at once. Each may name an origin that lets a request time out.
const BATCH: usize = 64;

/// Takes note of the driver's findings, and returns for each record whether the node knows it.
pub(super) fn learn(records: &[Record], trust: &[Trust], cx: &mut Context) -> Vec<bool> {
    let (mut known, mut last) = (Vec::new(), None);
    for (record, &trust) in records.iter().zip(trust) {
        let claim =
            (&record.origin, record.key, delegation::host(record, &cx.config.network), trust);
        // The records of a batch mostly have one origin.
        let is_known = match last {
            Some((same, is_known)) if same == claim => is_known,
            _ => learn_one(record, trust, cx),
        };
        last = Some((claim, is_known));
        known.push(is_known);
    }
    known
}

pub(super) fn expire(passed: Millis, cx: &mut Context) {
    cx.disk.expire_notes(Note::Known, passed.saturating_sub(POST_LIFETIME + DAY), MAX_KNOWN);
}

fn learn_one(record: &Record, trust: Trust, cx: &mut Context) -> bool {
    let key = name(&record.origin, b"key", &record.key.0);
    let host = delegation::host(record, &cx.config.network)
        .map(|host| name(&record.origin, b"host", host.as_bytes()));
    let mut claims = host.into_iter().chain([key]);
    match (trust, host) {
        (Trust::Confirmed, _) => {
            for claim in claims {
                // Once a day, to spare a write for each message.
                if cx.disk.note(Note::Known, claim).is_none_or(|time| time + DAY <= cx.now) {
                    cx.disk.set_note(Note::Known, claim, Some(cx.stamp()));
                }
            }
        }
        (Trust::Unconfirmed, _) => return claims.all(|id| cx.disk.note(Note::Known, id).is_some()),
        (Trust::Refused(Code::UnknownKey), _) => cx.disk.set_note(Note::Known, key, None),
        (Trust::Refused(Code::WrongOrigin), Some(host)) => {
            cx.disk.set_note(Note::Known, host, None)
        }
        (Trust::Refused(_), _) => {}
    }
    trust == Trust::Confirmed
}

fn name(origin: &NodeRef, kind: &[u8], value: &[u8]) -> Id {
    Id::hash(&[
        origin.domain.as_str().as_bytes(),
        &[0],
        origin.url.as_str().as_bytes(),
        &[0],
        kind,
        value,
    ])
}

/// Goes round the records that the node took without knowing them. It fetches them from itself,
/// since the driver confirms the records of every reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Recheck {
    next: Id,
}

impl Recheck {
    pub(crate) fn start(&mut self, cx: &mut Context) {
        if cx.awaits(&Job::Recheck) {
            return;
        }
        let mut ids = cx.disk.unknown(self.next, BATCH);
        let from_the_start = cx.disk.unknown(Id::ZERO, BATCH - ids.len());
        ids.extend(from_the_start.into_iter().filter(|&id| id < self.next));
        if let Some(&last) = ids.last() {
            self.next = last + Id::ONE;
            cx.lanes.put(&Job::Recheck, cx.config.node.url.clone().into(), Fetch { ids });
        }
    }

    /// Goes on at once while records are settled, so that a flood is gone soon after its victim is back.
    pub(crate) fn on(&mut self, news: Progress, cx: &mut Context) {
        let Progress::Ended(ended) = news else { return };
        let Some(reply) = ended.reply else { return };
        let (records, shelf) = (reply.message.records(), Shelf::Held(Ring::Storage));
        let (known, mut has_settled) = (learn(records, &reply.trust, cx), false);
        for ((record, trust), is_known) in records.iter().zip(&reply.trust).zip(known) {
            let is_disowned = matches!(trust, Trust::Refused(Code::UnknownKey | Code::WrongOrigin));
            // Another version may have replaced it meanwhile.
            if (is_known || is_disowned) && cx.disk.get(shelf, record.id()).as_ref() == Some(record)
            {
                has_settled = true;
                if is_known {
                    cx.disk.set_known(record.id(), true);
                } else {
                    cx.disk.remove(shelf, record.id());
                }
            }
        }
        if has_settled {
            self.start(cx);
        }
    }
}
