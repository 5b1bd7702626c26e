//! Ways to make the production machine misbehave from outside.

use tagring_machine::disk::MemoryDisk;
use tagring_machine::{Input, Machine, Output, Ticket, Timer, Trust, Vetted};
use tagring_spec::local::Call;
use tagring_spec::message::{Outcome, Reply, Request, Results};
use tagring_spec::{Code, Millis};

/// One step that is about to be taken.
pub(super) struct Run<'a> {
    pub(super) machine: &'a mut Machine,
    pub(super) input: Input,
    pub(super) now: Millis,
    pub(super) disk: &'a mut MemoryDisk,
}

/// Makes a `Step` of a function of a [`Run`].
macro_rules! step {
    ($mistake:expr) => {
        |machine, input, now, disk| {
            let mistake: fn(super::wrap::Run) -> Vec<tagring_machine::Output> = $mistake;
            mistake(super::wrap::Run { machine, input, now, disk })
        }
    };
}
pub(super) use step;

impl Run<'_> {
    pub(super) fn handle(&mut self) -> Vec<Output> {
        self.machine.handle(self.input.clone(), self.now, self.disk)
    }

    pub(super) fn request(&self) -> Option<&Request> {
        match &self.input {
            Input::Request { request, .. } => Some(&request.message),
            _ => None,
        }
    }

    /// Some timers never fire.
    pub(super) fn ignoring(mut self, is_ignored: impl Fn(Timer) -> bool) -> Vec<Output> {
        match self.input {
            Input::Timer(timer) if is_ignored(timer) => Vec::new(),
            _ => self.handle(),
        }
    }

    /// The machine reads something else into a call.
    pub(super) fn misreading_calls(mut self, edit: impl Fn(&mut Call)) -> Vec<Output> {
        if let Input::Call { call, .. } = &mut self.input {
            edit(call);
        }
        self.handle()
    }

    /// The machine reads something else into the end of its request.
    pub(super) fn mishearing(mut self, edit: impl Fn(&Ticket, &mut Option<Reply>)) -> Vec<Output> {
        if let Input::Reply { ticket, reply } = &mut self.input {
            let mut message = reply.take().map(|reply| reply.message);
            edit(ticket, &mut message);
            *reply = message.map(believed);
        }
        self.handle()
    }

    /// Its replies are changed on their way out.
    pub(super) fn misreplying(mut self, edit: impl Fn(&mut Reply)) -> Vec<Output> {
        let mut outputs = self.handle();
        for output in &mut outputs {
            if let Output::Reply { reply: Ok(reply), .. } = output {
                edit(reply);
            }
        }
        outputs
    }

    /// Its requests are changed on their way out.
    pub(super) fn missending(mut self, edit: impl Fn(&mut Request)) -> Vec<Output> {
        let mut outputs = self.handle();
        for output in &mut outputs {
            if let Output::Send { request, .. } = output {
                edit(request);
            }
        }
        outputs
    }

    /// The request never reaches the machine, and each of its items gets this result.
    pub(super) fn replying(&self, outcome: Outcome) -> Vec<Output> {
        let Input::Request { caller, request, .. } = &self.input else { return Vec::new() };
        vec![Output::Reply { caller: *caller, reply: Ok(all(outcome, &request.message)) }]
    }

    /// Some requests are never sent. The machine is given the end that `invent` makes up for them.
    pub(super) fn skipping(
        mut self,
        invent: impl Fn(&Ticket, &Request) -> Option<Option<Reply>>,
    ) -> Vec<Output> {
        let (mut waiting, mut outputs) = (self.handle(), Vec::new());
        while !waiting.is_empty() {
            let output = waiting.remove(0);
            if let Output::Send { ticket, request, .. } = &output
                && let Some(reply) = invent(ticket, request)
            {
                let reply = reply.map(believed);
                self.input = Input::Reply { ticket: ticket.clone(), reply };
                waiting.extend(self.handle());
            } else {
                outputs.push(output);
            }
        }
        outputs
    }
}

/// A reply that the faulty machine has made up, and so takes for confirmed.
fn believed(message: Reply) -> Vetted<Reply> {
    Vetted { trust: vec![Trust::Confirmed; message.records().len()], message }
}

/// A reply with one result for each item of the request.
pub(super) fn all(outcome: Outcome, request: &Request) -> Reply {
    let retry_ms = (outcome == Outcome::Refused(Code::Full)).then_some(0);
    Reply::Results(Results { retry_ms, ..vec![outcome; request.items()].into() })
}

/// Changes one result to another, wherever a reply has it.
pub(super) fn replace(reply: &mut Reply, from: Outcome, to: Outcome) {
    if let Reply::Results(reply) = reply {
        reply.results.iter_mut().filter(|result| **result == from).for_each(|result| *result = to);
    }
}
