//! The one thread that runs the machine. It commits each batch of steps before it lets any of their
//! outputs go, which is what makes an acknowledgement mean "on disk".

use std::collections::HashMap;
use std::time::{Duration, Instant};

use tagring_machine::{Caller, Disk, Input, Machine, Output, Ticket, Timer, Vetted};
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{Code, Endpoint, Millis, NodeRef, Problem};
use tokio::sync::{mpsc, oneshot, watch};

use crate::database::Database;
use crate::{Clock, Error};

/// How many inputs may wait for the machine before their senders wait too.
const QUEUE: usize = 4096;
/// How many steps share one commit.
const BATCH: usize = 256;
/// From this many inputs at once, the thread pauses after a commit, so that more share the next one
/// and its requests. Otherwise small batches would take up all of a busy node's time.
const BUSY: usize = 3;
/// The pause is this many times as long as the batch took, but both together take at most `MAX_CYCLE`.
const PAUSE_FACTOR: u32 = 4;
const MAX_CYCLE: Duration = Duration::from_millis(25);

/// The way in to the machine's thread.
#[derive(Clone)]
pub(crate) struct Engine {
    messages: mpsc::Sender<(Message, Work)>,
    activity: watch::Sender<usize>,
    /// The number of the newest event. It closes when the thread ends.
    pub(crate) last_event: watch::Receiver<u64>,
    /// When the machine wants its early timer.
    pub(crate) next_wake: watch::Receiver<Option<Millis>>,
}

/// A request that the machine wants sent.
pub(crate) struct Errand {
    pub(crate) ticket: Ticket,
    pub(crate) to: Endpoint,
    pub(crate) request: Request,
    pub(crate) work: Work,
}

/// While one of these exists the node is not idle.
pub(crate) struct Work(watch::Sender<usize>);

enum Message {
    Inputs(Vec<Input>),
    Request(NodeRef, Vetted<Request>, oneshot::Sender<Result<Reply, Problem>>),
    Call(Call, oneshot::Sender<Result<Answer, Problem>>),
    Leave(oneshot::Sender<()>),
    Halt,
}

impl Engine {
    /// Starts the thread. The receiver gets its result once the database is closed.
    pub(crate) fn start(
        machine: Machine,
        database: Database,
        clock: Clock,
        errands: mpsc::UnboundedSender<Errand>,
    ) -> (Self, oneshot::Receiver<Result<(), Error>>) {
        let (messages, inbox) = mpsc::channel(QUEUE);
        let (events, last_event) = watch::channel(database.last_event());
        let (wakes, next_wake) = watch::channel(None);
        let (finished, result) = oneshot::channel();
        let driver = Driver { machine, clock, errands, events, wakes, callers: Callers::default() };
        std::thread::spawn(move || finished.send(driver.run(database, inbox)));
        (Self { messages, activity: watch::Sender::new(0), last_event, next_wake }, result)
    }

    pub(crate) async fn input(&self, inputs: Vec<Input>) {
        self.submit(Message::Inputs(inputs)).await;
    }

    pub(crate) async fn request(
        &self,
        from: NodeRef,
        request: Vetted<Request>,
    ) -> Result<Reply, Problem> {
        self.ask(|waiter| Message::Request(from, request, waiter)).await?
    }

    pub(crate) async fn call(&self, call: Call) -> Result<Answer, Problem> {
        self.ask(|waiter| Message::Call(call, waiter)).await?
    }

    /// Returns once the machine has left the rings, or has stopped.
    pub(crate) async fn leave(&self) {
        let _ = self.ask(Message::Leave).await;
    }

    pub(crate) async fn halt(&self) {
        self.submit(Message::Halt).await;
    }

    /// Returns once the thread has ended.
    pub(crate) async fn stopped(&self) {
        self.messages.closed().await;
    }

    pub(crate) fn work(&self) -> Work {
        Work::new(&self.activity)
    }

    pub(crate) async fn idle(&self) {
        let _ = self.activity.subscribe().wait_for(|&count| count == 0).await;
    }

    async fn ask<T>(
        &self,
        message: impl FnOnce(oneshot::Sender<T>) -> Message,
    ) -> Result<T, Problem> {
        let (waiter, result) = oneshot::channel();
        self.submit(message(waiter)).await;
        result.await.map_err(|_| Code::Unavailable.because("the node is stopping"))
    }

    async fn submit(&self, message: Message) {
        // A stopped machine drops the message, and with it whoever waits for the outcome.
        let _ = self.messages.send((message, self.work())).await;
    }
}

impl Work {
    fn new(activity: &watch::Sender<usize>) -> Self {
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

struct Driver {
    machine: Machine,
    clock: Clock,
    errands: mpsc::UnboundedSender<Errand>,
    events: watch::Sender<u64>,
    wakes: watch::Sender<Option<Millis>>,
    callers: Callers,
}

#[derive(Default)]
struct Callers {
    last: u64,
    requests: HashMap<Caller, oneshot::Sender<Result<Reply, Problem>>>,
    calls: HashMap<Caller, oneshot::Sender<Result<Answer, Problem>>>,
    leaving: Option<oneshot::Sender<()>>,
}

impl Driver {
    fn run(
        mut self,
        mut database: Database,
        mut inbox: mpsc::Receiver<(Message, Work)>,
    ) -> Result<(), Error> {
        let mut batch = Vec::new();
        while inbox.blocking_recv_many(&mut batch, BATCH) > 0 {
            let began = Instant::now();
            let (messages, work): (Vec<_>, Vec<_>) = batch.drain(..).unzip();
            if messages.iter().any(|message| matches!(message, Message::Halt)) {
                break;
            }
            let count = messages.len();
            let mut inputs: Vec<Input> =
                messages.into_iter().flat_map(|m| self.callers.admit(m)).collect();
            if count > 1 {
                inputs.insert(0, Input::Timer(Timer::Gather));
                inputs.push(Input::Timer(Timer::Flush));
            }
            let (outputs, last_event) = database.transaction(|disk| {
                let step = |input| self.machine.handle(input, self.clock.now(), disk);
                (inputs.into_iter().flat_map(step).collect::<Vec<_>>(), disk.last_event())
            })?;
            self.events.send_if_modified(|last| std::mem::replace(last, last_event) != last_event);
            let wake = self.machine.next_wake();
            self.wakes.send_if_modified(|last| std::mem::replace(last, wake) != wake);
            outputs.into_iter().for_each(|output| self.carry_out(output, &work[0]));
            drop(work);
            if (BUSY..BATCH).contains(&count) {
                let took = began.elapsed();
                std::thread::sleep((PAUSE_FACTOR * took).min(MAX_CYCLE.saturating_sub(took)));
            }
        }
        Ok(())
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
