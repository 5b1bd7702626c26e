//! The way in to the machine's thread.

use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::thread::{self, Thread};

use tagring_machine::{Disk, Input, Machine, Vetted};
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{Code, Millis, NodeRef, Problem};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};

use super::driver::{Callers, Driver, Errand, Message, Queued, Work};
use super::pace::Haste;
use crate::database::Database;
use crate::{Clock, Error};

/// How many inputs may wait for the machine before their senders wait too.
const QUEUE: usize = 4096;

#[derive(Clone)]
pub(crate) struct Engine {
    messages: Sender<Queued>,
    room: Arc<Semaphore>,
    thread: Thread,
    /// The thread has the one receiver.
    running: watch::Sender<()>,
    activity: watch::Sender<usize>,
    /// The number of the newest event. It closes when the thread ends.
    pub(crate) last_event: watch::Receiver<u64>,
    /// When the machine wants its early timer.
    pub(crate) next_wake: watch::Receiver<Option<Millis>>,
}

impl Engine {
    /// Starts the thread. The receiver gets its result once the database is closed.
    pub(crate) fn start(
        machine: Machine,
        database: Database,
        clock: Clock,
        errands: mpsc::UnboundedSender<Errand>,
    ) -> (Self, oneshot::Receiver<Result<(), Error>>) {
        let (messages, inbox) = channel();
        let (events, last_event) = watch::channel(database.last_event());
        let (wakes, next_wake) = watch::channel(None);
        let (finished, result) = oneshot::channel();
        let driver = Driver {
            machine,
            database,
            clock,
            errands,
            events,
            wakes,
            callers: Callers::default(),
        };
        let (running, alive) = watch::channel(());
        let run = move || {
            let _alive = alive;
            finished.send(driver.run(inbox))
        };
        let thread = thread::spawn(run).thread().clone();
        let (room, activity) = (Semaphore::new(QUEUE).into(), watch::Sender::new(0));
        (Self { messages, room, thread, running, activity, last_event, next_wake }, result)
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
        self.running.closed().await;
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
        let (work, haste) = (self.work(), message.haste());
        let room = self.room.clone().acquire_owned().await.expect("it is never closed");
        // A stopped machine drops the message, and with it whoever waits for the outcome.
        let _ = self.messages.send(Queued(message, (work, room)));
        if matches!(haste, Haste::AtOnce | Haste::EndsPause) {
            self.thread.unpark();
        }
    }
}
