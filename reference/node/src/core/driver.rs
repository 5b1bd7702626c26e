//! The one thread that runs the machine. It commits each batch of steps before it lets any of their
//! outputs go, which is what makes an acknowledgement mean "on disk".

use std::collections::HashMap;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::{Duration, Instant};

use tagring_machine::{Caller, Disk, Input, Machine, Output, Ticket, Timer, Vetted};
use tagring_spec::local::{Answer, Call, DEFAULT_LIMIT};
use tagring_spec::message::{Reply, Request, Store};
use tagring_spec::{Endpoint, Millis, NodeRef, Problem, Ring};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use crate::database::Database;
use crate::{Clock, Error};

/// How many steps share one commit.
const BATCH: usize = 256;
/// From this many inputs at once, the thread pauses after a commit, so that more share the next one
/// and its requests. Otherwise small batches would take up all of a busy node's time. A batch with
/// `BATCH` inputs or records is not small.
const BUSY: usize = 3;
/// The pause is this many times as long as the batch took, but both together take at most `MAX_CYCLE`.
const PAUSE_FACTOR: u32 = 8;
const MAX_CYCLE: Duration = Duration::from_millis(48);
/// A busy node takes patient messages in one of this many cycles, since they write the most pages.
const PATIENCE: u32 = 3;
/// An application that has been given many events may be behind. The pause waits this long for its next call.
const NEXT_PAGE: Duration = Duration::from_millis(5);

/// A request that the machine wants sent.
pub(crate) struct Errand {
    pub(crate) ticket: Ticket,
    pub(crate) to: Endpoint,
    pub(crate) request: Request,
    pub(crate) work: Work,
}

/// While one of these exists the node is not idle.
pub(crate) struct Work(watch::Sender<usize>);

/// A message, with what counts it as work and as waiting.
pub(super) struct Queued(pub(super) Message, pub(super) (Work, OwnedSemaphorePermit));

pub(super) enum Message {
    Inputs(Vec<Input>),
    Request(NodeRef, Vetted<Request>, oneshot::Sender<Result<Reply, Problem>>),
    Call(Call, oneshot::Sender<Result<Answer, Problem>>),
    Leave(oneshot::Sender<()>),
    Halt,
}

/// When a busy node takes a message.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Haste {
    /// During the pause. It is on a post's way to the application, and a commit for it has few pages.
    AtOnce,
    EndsPause,
    /// After the pause.
    Usual,
    /// After up to `PATIENCE` pauses. A relay delivers a post without waiting for the holders.
    Patient,
}

impl Message {
    fn items(&self) -> usize {
        match self {
            Self::Request(_, request, _) => request.message.items().max(1),
            _ => 1,
        }
    }

    pub(super) fn haste(&self) -> Haste {
        match self {
            Self::Call(Call::Events(_), _) => Haste::AtOnce,
            // An application makes many of these side by side, but waits for each other call.
            Self::Call(Call::Publish(_) | Call::Retract(_), _) => Haste::Usual,
            Self::Call(..) => Haste::EndsPause,
            Self::Request(_, request, _) => match request.message {
                Request::Deliver(_) => Haste::AtOnce,
                Request::Store(Store { ring: Ring::Storage, .. }) | Request::Compare(_) => {
                    Haste::Patient
                }
                _ => Haste::Usual,
            },
            _ => Haste::Usual,
        }
    }
}

impl Work {
    pub(super) fn new(activity: &watch::Sender<usize>) -> Self {
        activity.send_if_modified(|count| {
            *count += 1;
            false
        });
        Self(activity.clone())
    }
}

impl Drop for Work {
    fn drop(&mut self) {
        self.0.send_if_modified(|count| {
            *count -= 1;
            *count == 0
        });
    }
}

pub(super) struct Driver {
    pub(super) machine: Machine,
    pub(super) database: Database,
    pub(super) clock: Clock,
    pub(super) errands: mpsc::UnboundedSender<Errand>,
    pub(super) events: watch::Sender<u64>,
    pub(super) wakes: watch::Sender<Option<Millis>>,
    pub(super) callers: Callers,
}

#[derive(Default)]
pub(super) struct Callers {
    last: u64,
    requests: HashMap<Caller, oneshot::Sender<Result<Reply, Problem>>>,
    calls: HashMap<Caller, oneshot::Sender<Result<Answer, Problem>>>,
    leaving: Option<oneshot::Sender<()>>,
}

impl Driver {
    pub(super) fn run(mut self, inbox: Receiver<Queued>) -> Result<(), Error> {
        // No request is to time out because of the pauses.
        let timeout = Duration::from_millis(self.machine.config().parameters.timeout_ms);
        let cycle = MAX_CYCLE.min(timeout / (4 * PATIENCE));
        let (mut batch, mut pauses) = (Vec::new(), 0);
        loop {
            if batch.is_empty() {
                batch.extend(inbox.recv());
            }
            fill(&mut batch, &inbox);
            if batch.is_empty() || batch.iter().any(|queued| matches!(queued.0, Message::Halt)) {
                return Ok(());
            }
            let mut later: Vec<_> =
                batch.extract_if(.., |it| it.0.haste() == Haste::Patient).collect();
            if pauses % PATIENCE == 0 || batch.is_empty() || !is_small(&later) {
                batch.append(&mut later);
                pauses = 0;
            }
            let (began, count) = (Instant::now(), batch.len());
            let is_busy = count >= BUSY && is_small(&batch);
            let is_behind = self.take_steps(batch)?;
            let (took, mut pause) = (began.elapsed(), Duration::ZERO);
            if is_busy {
                pause = (PAUSE_FACTOR * took).min(cycle.saturating_sub(took));
            }
            pauses = if is_busy { pauses + 1 } else { 0 };
            batch = self.pause(&inbox, later, pause, is_behind && count > 1)?;
        }
    }

    /// Adds to the next batch for this long, and meanwhile takes what is to be taken at once.
    fn pause(
        &mut self,
        inbox: &Receiver<Queued>,
        mut batch: Vec<Queued>,
        time: Duration,
        mut is_behind: bool,
    ) -> Result<Vec<Queued>, Error> {
        let began = Instant::now();
        let mut end = began + time;
        loop {
            if std::mem::take(&mut is_behind) {
                end = end.max(Instant::now() + NEXT_PAGE).min(began + MAX_CYCLE);
            }
            fill(&mut batch, inbox);
            let left = end.saturating_duration_since(Instant::now());
            if left.is_zero()
                || batch.len() >= BATCH
                || batch.iter().any(|it| it.0.haste() == Haste::EndsPause)
            {
                return Ok(batch);
            }
            let at_once: Vec<_> =
                batch.extract_if(.., |it| it.0.haste() == Haste::AtOnce).collect();
            if at_once.is_empty() {
                // Waiting on the channel would wake the thread for each message.
                thread::park_timeout(left);
            } else {
                is_behind = self.take_steps(at_once)?;
            }
        }
    }

    /// Returns whether the application has been given many events.
    fn take_steps(&mut self, batch: Vec<Queued>) -> Result<bool, Error> {
        let (count, mut inputs, mut work) = (batch.len(), Vec::new(), Vec::new());
        for Queued(message, (unfinished, _)) in batch {
            inputs.extend(self.callers.admit(message));
            work.push(unfinished);
        }
        // So that they are answered with the events of this very batch.
        inputs.sort_by_key(|input| matches!(input, Input::Call { call: Call::Events(_), .. }));
        if count > 1 {
            inputs.insert(0, Input::Timer(Timer::Gather));
            inputs.push(Input::Timer(Timer::Flush));
        }
        let (outputs, last_event) = self.database.transaction(|disk| {
            let step = |input| self.machine.handle(input, self.clock.now(), disk);
            (inputs.into_iter().flat_map(step).collect::<Vec<_>>(), disk.last_event())
        })?;
        self.events.send_if_modified(|last| std::mem::replace(last, last_event) != last_event);
        let wake = self.machine.next_wake();
        self.wakes.send_if_modified(|last| std::mem::replace(last, wake) != wake);
        let has_many_events = outputs.iter().any(|output| match output {
            Output::Answer { answer: Ok(Answer::Events(page)), .. } => {
                page.events.len() >= DEFAULT_LIMIT
            }
            _ => false,
        });
        outputs.into_iter().for_each(|output| self.carry_out(output, &work[0]));
        Ok(has_many_events)
    }

    /// A receiver that has gone has stopped waiting, so a failed send is no error.
    fn carry_out(&mut self, output: Output, cause: &Work) {
        match output {
            Output::Send { ticket, to, request } => {
                drop(self.errands.send(Errand { ticket, to, request, work: Work::new(&cause.0) }));
            }
            Output::Reply { caller, reply } => {
                drop(self.callers.requests.remove(&caller).map(|waiter| waiter.send(reply)));
            }
            Output::Answer { caller, answer } => {
                if let Some(waiter) = self.callers.calls.remove(&caller) {
                    drop(waiter.send(answer));
                }
            }
            Output::Left => drop(self.callers.leaving.take()),
        }
    }
}

fn fill(batch: &mut Vec<Queued>, inbox: &Receiver<Queued>) {
    batch.extend(inbox.try_iter().take(BATCH.saturating_sub(batch.len())));
}

fn is_small(batch: &[Queued]) -> bool {
    batch.iter().map(|queued| queued.0.items()).sum::<usize>() < BATCH
}

impl Callers {
    fn admit(&mut self, message: Message) -> Vec<Input> {
        self.last += 1;
        let caller = Caller(self.last);
        match message {
            Message::Inputs(inputs) => inputs,
            Message::Request(from, request, waiter) => {
                self.requests.insert(caller, waiter);
                vec![Input::Request { caller, from, request }]
            }
            Message::Call(call, waiter) => {
                self.calls.insert(caller, waiter);
                vec![Input::Call { caller, call }]
            }
            Message::Leave(waiter) => {
                self.leaving = Some(waiter);
                vec![Input::Leave]
            }
            Message::Halt => Vec::new(),
        }
    }
}
