//! One queue of requests for each peer and operation.
//!
//! Jobs put requests in. A lane sends a few at a time, and joins those that have waited into
//! batches. Each job gets its own part of the reply. So a slow peer holds up only its own lanes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tagring_spec::confirm::Vetted;
use tagring_spec::limits::{MAX_BATCH, MAX_BATCHES};
use tagring_spec::message::{Mark, Operation, Reply, Request, Results};
use tagring_spec::{Endpoint, Millis, Receipt};

use crate::io::Output;
use crate::job::{Errand, Job, Ticket};

/// How many records, entries or other requests may wait in one lane. Further ones fail at once.
const MAX_BACKLOG: usize = 16 * MAX_BATCH;

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Lanes {
    lanes: BTreeMap<(Endpoint, Operation), Lane>,
    /// The lanes that have changed in this step, in that order.
    touched: Vec<(Endpoint, Operation)>,
    ended: VecDeque<Ended>,
    /// How many of each job's requests have yet to be handed back.
    awaited: BTreeMap<Job, usize>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Lane {
    waiting: VecDeque<(Job, Request)>,
    /// The records, entries and other requests that wait.
    backlog: usize,
    /// By slot, each with the time at which it was sent or the lane last had a reply.
    in_flight: BTreeMap<u8, (Millis, Vec<(Job, Request)>)>,
}

/// A job's request, handed back with its reply unless it failed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ended {
    pub(crate) job: Job,
    pub(crate) to: Endpoint,
    pub(crate) request: Request,
    pub(crate) reply: Option<Vetted<Reply>>,
}

impl Ended {
    pub(crate) fn message(&self) -> Option<&Reply> {
        self.reply.as_ref().map(|reply| &reply.message)
    }
}

/// How many batches a lane has in flight. The fewer, the larger they grow. But a receiver that asks
/// others before it replies may be waiting for a frozen one, and later batches have to get past.
fn width(operation: Operation) -> u8 {
    match operation {
        // Each request in flight needs a connection, and a new one costs more than many digests.
        Operation::Deliver | Operation::Compare => 1,
        // A group replaces the one before, so they have to arrive in order.
        Operation::Forward => 1,
        Operation::Store | Operation::Offer => 4,
        // The application waits for these, and they cannot be joined.
        Operation::History | Operation::Fetch => u8::MAX,
        // Checks of entries go to the node itself, and one partner must not hold up the others.
        Operation::Roster => u8::MAX,
        _ => 8,
    }
}

impl Lanes {
    /// The request goes out at the end of the step, or when its turn comes.
    pub(crate) fn put(&mut self, job: &Job, to: Endpoint, request: impl Into<Request>) {
        let request = request.into();
        let lane = self.touch(to.clone(), request.operation());
        if lane.backlog >= MAX_BACKLOG {
            self.ended.push_back(Ended { job: job.clone(), to, request, reply: None });
        } else {
            lane.backlog += request.items().max(1);
            let last = lane.waiting.back_mut().filter(|(owner, _)| owner == job);
            if last.is_some_and(|(_, last)| join(last, &request)) {
                return;
            }
            lane.waiting.push_back((job.clone(), request));
        }
        *self.awaited.entry(job.clone()).or_default() += 1;
    }

    pub(crate) fn awaits(&self, job: &Job) -> bool {
        self.awaited.contains_key(job)
    }

    /// Takes back the requests that wait in a lane, so that their jobs can think again.
    pub(crate) fn withdraw(&mut self, to: Endpoint, operation: Operation) -> Vec<(Job, Request)> {
        let waiting = self.touch(to, operation).drain();
        waiting.iter().for_each(|(job, _)| self.release(job));
        waiting
    }

    /// Ends a batch. If the lane has been silent for a whole timeout, what waits in it fails too,
    /// or each would wait as long.
    pub(crate) fn on_reply(
        &mut self,
        (to, operation, slot): (Endpoint, Operation, u8),
        mut reply: Option<Vetted<Reply>>,
        now: Millis,
        timeout: Millis,
    ) {
        let lane = self.touch(to.clone(), operation);
        let Some((since, mut batch)) = lane.in_flight.remove(&slot) else { return };
        if reply.is_some() {
            lane.in_flight.values_mut().for_each(|(since, _)| *since = now);
        } else if since + timeout <= now {
            batch.extend(lane.drain());
        }
        for (job, request) in batch {
            let reply = match &mut reply {
                Some(Vetted { message: Reply::Results(all), .. }) => {
                    let results = all.results.drain(..request.items()).collect();
                    let (levels, receipts) =
                        (all.levels.clone(), receipts_for(&request, &all.receipts));
                    let own = Results { results, levels, receipts, ..*all };
                    Some(Vetted { message: Reply::Results(own), trust: Vec::new() })
                }
                whole => whole.take(),
            };
            self.ended.push_back(Ended { job, to: to.clone(), request, reply });
        }
    }

    pub(crate) fn next_ended(&mut self) -> Option<Ended> {
        let ended = self.ended.pop_front()?;
        self.release(&ended.job);
        Some(ended)
    }

    /// Sends as many batches as the lanes have room for.
    pub(crate) fn flush(&mut self, now: Millis, outputs: &mut Vec<Output>) {
        for name in std::mem::take(&mut self.touched) {
            let Some(lane) = self.lanes.get_mut(&name) else { continue };
            let (to, operation) = &name;
            while let Some(slot) = (0..width(*operation)).find(|s| !lane.in_flight.contains_key(s))
                && let Some((job, first)) = lane.waiting.pop_front()
            {
                let (purpose, mut request) = (job.purpose(), first.clone());
                let mut batch = vec![(job, first)];
                if request.items() > 0 {
                    let joined: VecDeque<_>;
                    (joined, lane.waiting) =
                        lane.waiting.drain(..).partition(|(_, next)| join(&mut request, next));
                    batch.extend(joined);
                }
                // A batch has one nonce, and each job has to know which.
                for (_, part) in &mut batch {
                    if let (Request::Publish(part), Request::Publish(whole)) = (part, &request) {
                        part.nonce = whole.nonce;
                    }
                }
                lane.backlog -= request.items().max(1);
                lane.in_flight.insert(slot, (now, batch));
                let errand =
                    Errand::Batch { operation: *operation, address: to.address, slot, purpose };
                let ticket = Ticket { errand, to: to.url.clone() };
                outputs.push(Output::Send { ticket, to: to.clone(), request });
            }
            if lane.in_flight.is_empty() {
                self.lanes.remove(&name);
            }
        }
    }

    fn touch(&mut self, to: Endpoint, operation: Operation) -> &mut Lane {
        self.touched.push((to.clone(), operation));
        self.lanes.entry((to, operation)).or_default()
    }

    fn release(&mut self, job: &Job) {
        match self.awaited.get_mut(job) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.awaited.remove(job)),
        }
    }
}

impl Lane {
    fn drain(&mut self) -> Vec<(Job, Request)> {
        self.backlog = 0;
        self.waiting.drain(..).collect()
    }
}

/// A job's part of a batch's receipts. Those for a `publish` have been verified, so they can be cut.
fn receipts_for(request: &Request, receipts: &[Receipt]) -> Vec<Receipt> {
    match request {
        Request::Store(store) => {
            receipts.iter().filter(|r| store.nonces.contains(&Some(r.nonce))).cloned().collect()
        }
        Request::Publish(publish) => {
            let own: BTreeSet<Mark> = publish.records.iter().map(Mark::from).collect();
            let part = |receipt: &Receipt| {
                let entries: Vec<Mark> =
                    receipt.entries.iter().copied().filter(|e| own.contains(e)).collect();
                (!entries.is_empty()).then(|| Receipt {
                    entries,
                    holder: receipt.holder.clone(),
                    ..*receipt
                })
            };
            receipts.iter().filter_map(part).collect()
        }
        _ => Vec::new(),
    }
}

/// Adds the items of `next` to `batch`, if they fit and all else is the same.
fn join(batch: &mut Request, next: &Request) -> bool {
    if next.items() == 0 || batch.items() + next.items() > MAX_BATCH {
        return false;
    }
    match (batch, next) {
        (Request::Deliver(a), Request::Deliver(b))
            if !a.records.is_empty()
                && a.batches.len() + b.batches.len() <= MAX_BATCHES
                && a.hashes() + b.hashes() <= MAX_BATCH =>
        {
            a.records.extend_from_slice(&b.records);
            a.batches.extend_from_slice(&b.batches);
        }
        (Request::Publish(a), Request::Publish(b)) if a.level == b.level => {
            a.records.extend_from_slice(&b.records);
        }
        (Request::Store(a), Request::Store(b))
            if (a.ring, a.level, &a.without) == (b.ring, b.level, &b.without) =>
        {
            if !a.nonces.is_empty() || !b.nonces.is_empty() {
                a.nonces.resize(a.records.len(), None);
                a.nonces.extend_from_slice(&b.nonces);
                a.nonces.resize(a.records.len() + b.records.len(), None);
            }
            a.records.extend_from_slice(&b.records);
        }
        (Request::Offer(a), Request::Offer(b))
            if (a.ring, a.level, &a.without) == (b.ring, b.level, &b.without) =>
        {
            a.entries.extend_from_slice(&b.entries);
        }
        _ => return false,
    }
    true
}
