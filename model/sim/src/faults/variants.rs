//! Known-bad variants whose mistakes no model reaches. Each wraps the production machine.

use std::mem::take;

use tagring_machine::disk::{Event, MemoryDisk, Note, Shelf};
use tagring_machine::{Disk, Input, Machine, Output, Step, Timer, Trust};
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::local::{Answer, Call, PostQuery};
use tagring_spec::message::{Outcome, Reply, Request};
use tagring_spec::record::lifetime;
use tagring_spec::{Code, Id, Millis, PostUri, Ring, Statement};

pub struct Variant {
    pub name: &'static str,
    pub about: &'static str,
    pub step: Step,
}

pub const VARIANTS: &[Variant] = &[
    variant("old-deliveries", "a delivered post is an event, however old", old_deliveries),
    variant("credulous", "a record whose origin does not answer counts as confirmed", credulous),
    variant("no-recheck", "a holder never tries again to confirm a record", no_recheck),
    variant("unmarked-unknown", "a holder forgets which records it does not know", unmarked),
    variant("hasty-expiry", "a node deletes by one reading of its clock", hasty_expiry),
    variant("unmended-dates", "an origin does not sign a misdated record again", unmended_dates),
    variant("misdated-wins", "a misdated copy counts as the higher version", misdated_wins),
    variant("patient-reader", "a reader never defers a holder", patient_reader),
    variant("silent-deferral", "a page does not name the holder that it defers", silent_deferral),
    variant("every-split", "a node exchanges all of its splits in one round", every_split),
    variant("one-budget", "a busy relay refuses every origin, and repeats too", one_budget),
    variant("silent-full", "a holder does not say that it has refused posts", silent_full),
    variant("boundless-inbox", "a subscriber is never full", boundless_inbox),
    variant("trusted-backup", "a post that the disk has is not published again", trusted_backup),
    variant("counted-events", "a cursor is the count of events on the disk", counted_events),
    variant("relayed-each-time", "each attempt starts at the relays", relayed_each_time),
    variant("pinned-address", "a remembered peer is refused at a new address", pinned_address),
];

const fn variant(name: &'static str, about: &'static str, step: Step) -> Variant {
    Variant { name, about, step }
}

impl Variant {
    /// The variant with this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        VARIANTS.iter().find(|variant| variant.name.eq_ignore_ascii_case(name.trim()))
    }
}

type Outputs = Vec<Output>;

fn old_deliveries(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let Some(Request::Deliver(_)) = request(&input) else { return node.handle(input, now, disk) };
    let follows = disk.follows.clone();
    disk.follows.values_mut().for_each(|follow| follow.since = 0);
    let outputs = node.handle(input, now, disk);
    disk.follows = follows;
    outputs
}

fn credulous(node: &mut Machine, mut input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    if let Input::Request { request, .. } = &mut input {
        request.trust.fill(Trust::Confirmed);
    }
    node.handle(input, now, disk)
}

fn no_recheck(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let Input::Timer(_) = input else { return node.handle(input, now, disk) };
    let unknown = take(&mut disk.unknown);
    let outputs = node.handle(input, now, disk);
    disk.unknown = unknown;
    outputs
}

fn unmarked(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    disk.unknown.clear();
    node.handle(input, now, disk)
}

fn hasty_expiry(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    if input == Input::Timer(Timer::Expire) {
        Ring::ALL.into_iter().for_each(|ring| disk.expire(ring, now + 1 - lifetime(ring)));
    }
    node.handle(input, now, disk)
}

fn unmended_dates(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let Input::Timer(Timer::Expire) = input else { return node.handle(input, now, disk) };
    let (misdated, outbox) = (disk.own_after(now + CLOCK_SKEW), disk.outbox.clone());
    misdated.iter().for_each(|record| disk.remove(Shelf::Own, record.id()));
    let outputs = node.handle(input, now, disk);
    for record in misdated {
        disk.schedule(record.id(), outbox.get(&record.id()).copied());
        disk.put(Shelf::Own, record, 0);
    }
    outputs
}

fn misdated_wins(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let is_misdated = |id| {
        let held = disk.get(Shelf::Held(Ring::Storage), id);
        held.is_some_and(|held| held.version > now + 2 * CLOCK_SKEW)
    };
    match request(&input) {
        Some(Request::Store(store)) if store.records.iter().all(|r| is_misdated(r.id())) => {
            replying(&input, Outcome::Ok)
        }
        _ => node.handle(input, now, disk),
    }
}

fn patient_reader(
    node: &mut Machine,
    mut input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    if let Input::Call { call: Call::History(query), .. } = &mut input {
        // The form of the cursor in `deferred`.
        query.cursor.get_or_insert(format!("{}-{}-all", now + 2 * CLOCK_SKEW, Id::MAX));
    }
    node.handle(input, now, disk)
}

fn silent_deferral(
    node: &mut Machine,
    input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    let mut outputs = node.handle(input, now, disk);
    for output in &mut outputs {
        if let Output::Answer { answer: Ok(Answer::History(page)), .. } = output {
            page.deferred.clear();
        }
    }
    outputs
}

fn every_split(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let Input::Timer(Timer::Splits(ring)) = input else { return node.handle(input, now, disk) };
    let turns = disk.splits_len(ring).max(1);
    (0..turns).flat_map(|_| node.handle(input.clone(), now, disk)).collect()
}

fn one_budget(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    const BUSY: Outcome = Outcome::Refused(Code::Busy);
    // A variant has no memory but the disk, and no key has this hash.
    let is_busy = disk.note(Note::Known, Id::ZERO).is_some_and(|then| then.abs_diff(now) < 10_000);
    if is_busy && matches!(request(&input), Some(Request::Publish(_))) {
        return replying(&input, BUSY);
    }
    let mut outputs = node.handle(input, now, disk);
    if results(&mut outputs).any(|result| *result == BUSY) {
        disk.set_note(Note::Known, Id::ZERO, Some(now));
    }
    outputs
}

fn silent_full(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    if let Some(Request::History(_)) = request(&input) {
        disk.notes.retain(|&(kind, _), _| kind != Note::Full);
    }
    node.handle(input, now, disk)
}

fn boundless_inbox(
    node: &mut Machine,
    input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    let Some(Request::Deliver(deliver)) = request(&input).cloned() else {
        return node.handle(input, now, disk);
    };
    let mut outputs = node.handle(input, now, disk);
    for (result, record) in results(&mut outputs).zip(deliver.records) {
        if *result == Outcome::Refused(Code::Full) {
            *result = Outcome::Ok;
            let uri = match &record.statement {
                Statement::Post { uri } => Some(uri.clone()),
                _ => None,
            };
            disk.add_event(disk.last_event() + 1, Event { time: now, record, uri });
        }
    }
    outputs
}

fn trusted_backup(
    node: &mut Machine,
    mut input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    if let Input::Call { call, .. } = &mut input
        && let Call::Publish(publish) = call
        && let Ok(uri) = publish.uri.parse::<PostUri>()
        && let Some(own) = disk.own_about(uri.uri_hash()).first()
        && matches!(own.statement, Statement::Post { .. })
    {
        *call = Call::Post(PostQuery { uri: publish.uri.clone() });
    }
    node.handle(input, now, disk)
}

fn counted_events(
    node: &mut Machine,
    mut input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    if let Input::Call { call: Call::Events(query), .. } = &mut input
        && let Some(cursor) = &mut query.after
    {
        cursor.truncate(cursor.find('-').unwrap_or(cursor.len()));
    }
    let (last, outputs) = (disk.last_event, node.handle(input, now, disk));
    if disk.last_event != last {
        let events = take(&mut disk.events).into_values();
        disk.events = (1..).zip(events).collect();
        disk.last_event = disk.events.len() as u64;
    }
    outputs
}

fn relayed_each_time(
    node: &mut Machine,
    input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    disk.outbox.values_mut().for_each(|retry| retry.is_relayed = false);
    node.handle(input, now, disk)
}

fn pinned_address(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    if let Input::Request { caller, request, .. } = &input
        && let Request::Notify(notify) = &request.message
        && let Some(known) = disk.contacts(notify.ring).iter().find(|c| c.url == notify.peer.url)
        && *known != notify.peer.endpoint()
    {
        let problem = Code::Unconfirmed.because("the sender is at another address");
        return vec![Output::Reply { caller: *caller, reply: Err(problem) }];
    }
    node.handle(input, now, disk)
}

fn request(input: &Input) -> Option<&Request> {
    match input {
        Input::Request { request, .. } => Some(&request.message),
        _ => None,
    }
}

/// The request never reaches the machine, and each of its items gets this result.
fn replying(input: &Input, outcome: Outcome) -> Outputs {
    let Input::Request { caller, request, .. } = input else { return Vec::new() };
    let reply = Reply::Results(vec![outcome; request.message.items()].into());
    vec![Output::Reply { caller: *caller, reply: Ok(reply) }]
}

fn results(outputs: &mut [Output]) -> impl Iterator<Item = &mut Outcome> {
    outputs.iter_mut().flat_map(|output| match output {
        Output::Reply { reply: Ok(Reply::Results(reply)), .. } => &mut reply.results[..],
        _ => &mut [],
    })
}
