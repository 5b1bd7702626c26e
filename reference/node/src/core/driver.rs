//! The one thread that runs the machine. It commits each batch of steps before it lets any of their
//! outputs go, which is what makes an acknowledgement mean "on disk".

use std::collections::HashMap;

use tagring_machine::{Caller, Disk, Input, Machine, Output, Ticket, Timer, Vetted};
use tagring_spec::local::{Answer, Call, DEFAULT_LIMIT};
use tagring_spec::message::{Reply, Request};
use tagring_spec::{Endpoint, Millis, NodeRef, Problem};
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use crate::database::Database;
use crate::{Clock, Error};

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
    /// Returns whether the application has been given many events.
    pub(super) fn take_steps(&mut self, batch: Vec<Queued>) -> Result<bool, Error> {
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
