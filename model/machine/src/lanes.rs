//! One queue of requests for each peer and operation.
//!
//! Jobs put requests in. A lane sends a few at a time, and joins those that have waited into
//! batches. Each job gets its own part of the reply. So a slow peer holds up only its own lanes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use tagring_spec::confirm::Vetted;
use tagring_spec::limits::MAX_BATCH;
use tagring_spec::message::{Operation, Reply, Request, Results};
use tagring_spec::{Endpoint, Millis, Record};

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
        Operation::Deliver => 1,
        Operation::Store | Operation::Offer => 4,
        // The application waits for these, and they cannot be joined.
        Operation::History | Operation::Fetch => u8::MAX,
        _ => 8,
    }
}

impl Lanes {
    /// The request goes out at the end of the step, or when its turn comes.
    pub(crate) fn put(&mut self, job: &Job, to: Endpoint, request: impl Into<Request>) {
        let request = request.into();
        let lane = self.touch(to.clone(), request.operation());
        if lane.waiting.iter().map(|(_, request)| items(request).max(1)).sum::<usize>()
            >= MAX_BACKLOG
        {
            self.ended.push_back(Ended { job: job.clone(), to, request, reply: None });
        } else if let Some((_, last)) = lane.waiting.back_mut().filter(|(owner, _)| owner == job)
            && join(last, &request)
        {
            return;
        } else {
            lane.waiting.push_back((job.clone(), request));
        }
        *self.awaited.entry(job.clone()).or_default() += 1;
    }

    pub(crate) fn awaits(&self, job: &Job) -> bool {
        self.awaited.contains_key(job)
    }

    /// Takes the records that are no longer wanted out of the deliveries that wait for a peer.
    pub(crate) fn retain_deliveries(
        &mut self,
        to: &Endpoint,
        mut is_wanted: impl FnMut(&Record) -> bool,
    ) {
        let lane = self.touch(to.clone(), Operation::Deliver);
        for (job, mut request) in std::mem::take(&mut lane.waiting) {
            if let Request::Deliver(deliver) = &mut request {
                deliver.records.retain(&mut is_wanted);
            }
            if items(&request) > 0 {
                self.touch(to.clone(), Operation::Deliver).waiting.push_back((job, request));
            } else {
                self.release(&job);
            }
        }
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
            batch.extend(lane.waiting.drain(..));
        }
        for (job, request) in batch {
            let reply = match &mut reply {
                Some(Vetted { message: Reply::Results(all), .. }) => {
                    let results = all.results.drain(..items(&request)).collect();
                    let own =
                        Results { results, levels: all.levels.clone(), retry_ms: all.retry_ms };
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
        let mut flushed = BTreeSet::new();
        for name in std::mem::take(&mut self.touched) {
            let Some(lane) = self.lanes.get_mut(&name).filter(|_| flushed.insert(name.clone()))
            else {
                continue;
            };
            let (to, operation) = &name;
            while let Some(slot) = (0..width(*operation)).find(|s| !lane.in_flight.contains_key(s))
                && let Some((job, first)) = lane.waiting.pop_front()
            {
                let (purpose, mut request) = (job.purpose(), first.clone());
                let mut batch = vec![(job, first)];
                if items(&request) > 0 {
                    let waiting = std::mem::take(&mut lane.waiting);
                    let joined: VecDeque<_>;
                    (joined, lane.waiting) =
                        waiting.into_iter().partition(|(_, r)| join(&mut request, r));
                    batch.extend(joined);
                }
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

/// How many results a request gets.
fn items(request: &Request) -> usize {
    match request {
        Request::Offer(offer) => offer.entries.len(),
        other => other.records().len(),
    }
}

/// Adds the items of `next` to `batch`, if they fit and all else is the same.
fn join(batch: &mut Request, next: &Request) -> bool {
    if items(batch) + items(next) > MAX_BATCH {
        return false;
    }
    match (batch, next) {
        (Request::Deliver(a), Request::Deliver(b)) => a.records.extend_from_slice(&b.records),
        (Request::Publish(a), Request::Publish(b)) if a.level == b.level => {
            a.records.extend_from_slice(&b.records);
        }
        (Request::Store(a), Request::Store(b))
            if (a.ring, a.level, &a.without) == (b.ring, b.level, &b.without) =>
        {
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
