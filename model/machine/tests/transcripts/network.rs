//! A driver of several machines that writes down what passes between them.
//!
//! Requests arrive in the order in which they were sent. Those that are sent together are sorted,
//! and those that are only counted go first. So a transcript does not change with the order of one
//! step's outputs, nor with how many hops a lookup takes.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use serde_json::{Map, Value};
use tagring_machine::disk::MemoryDisk;
use tagring_machine::{Caller, Config, Input, Machine, Output, Ticket, Trust, Vetted};
use tagring_spec::local::Call;
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::{Millis, Parameters, Problem};

use crate::facts::Facts;
use crate::notation::{self, Names, START, constants};

/// The requests that are only counted, unless a script asks to see them.
const FOLDED: [Operation; 4] =
    [Operation::Lookup, Operation::Neighbours, Operation::Notify, Operation::Alert];

pub(crate) struct Host {
    pub(crate) machine: Machine,
    pub(crate) disk: MemoryDisk,
    pub(crate) is_up: bool,
    /// The number of its next round.
    pub(crate) round: u64,
    /// What the transcript has said of it so far.
    told: Facts,
}

struct Sent {
    from: String,
    to: String,
    request: Vetted<Request>,
    text: String,
    /// Absent if the script sent it.
    ticket: Option<Ticket>,
}

/// Who waits for a reply or an answer.
enum Waiter {
    /// With the number of the request's line, if it has one.
    Peer(Box<Sent>, Option<usize>),
    Application,
}

pub(crate) struct Network {
    pub(crate) constants: tagring_spec::Network,
    pub(crate) parameters: Parameters,
    pub(crate) now: Millis,
    pub(crate) names: Names,
    pub(crate) hosts: BTreeMap<String, Host>,
    /// Requests to these hosts wait, except those that are only counted.
    pub(crate) paused: BTreeSet<String>,
    pub(crate) shows_lookups: bool,
    /// Whether to leave out all requests, and tell of changes only at the end of the command.
    pub(crate) is_quiet: bool,
    pub(crate) lines: Vec<String>,
    just_sent: Vec<Sent>,
    on_the_way: VecDeque<Sent>,
    waiters: BTreeMap<Caller, Waiter>,
    callers: u64,
    folded: usize,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            constants: constants(),
            parameters: Parameters { round_ms: 30_000, ..Parameters::default() },
            now: START,
            names: Names::default(),
            hosts: BTreeMap::new(),
            paused: BTreeSet::new(),
            shows_lookups: false,
            is_quiet: false,
            lines: Vec::new(),
            just_sent: Vec::new(),
            on_the_way: VecDeque::new(),
            waiters: BTreeMap::new(),
            callers: 0,
            folded: 0,
        }
    }
}

impl Network {
    pub(crate) fn host(&mut self, name: &str) -> &mut Host {
        self.hosts.get_mut(name).unwrap_or_else(|| panic!("{name} has not been started"))
    }

    /// Starts a host, on its disk if it has run before.
    pub(crate) fn start(&mut self, name: &str, config: Config) {
        let earlier = self.hosts.remove(name).map(|host| (host.disk, host.told));
        let (disk, told) = earlier.unwrap_or_default();
        let machine = Machine::new(config.into(), self.now);
        self.hosts.insert(name.to_owned(), Host { machine, disk, is_up: true, round: 0, told });
    }

    pub(crate) fn call(&mut self, name: &str, call: Call) {
        let caller = self.wait(Waiter::Application);
        self.step(name, Input::Call { caller, call });
    }

    pub(crate) fn send(
        &mut self,
        from: &str,
        to: &str,
        request: Vetted<Request>,
        ticket: Option<Ticket>,
    ) {
        let sender = notation::host(from).node();
        // A node has others' entries checked by sending them to itself.
        if from != to || request.message.operation() != Operation::Roster {
            request.message.validate(&sender, &self.constants).unwrap();
        }
        let mut body: Map<String, Value> =
            serde_json::from_slice(&request.message.to_body(&sender)).unwrap();
        body.retain(|field, value| field != "from" && (field != "level" || *value != 0));
        let text = format!("{} {}", request.message.operation().name(), self.names.print(&body));
        self.just_sent.push(Sent {
            from: from.to_owned(),
            to: to.to_owned(),
            request,
            text,
            ticket,
        });
    }

    pub(crate) fn step(&mut self, name: &str, input: Input) {
        let (now, before) = (self.now, self.lines.len());
        let host = self.host(name);
        assert!(host.is_up, "{name} is down");
        let outputs = host.machine.handle(input, now, &mut host.disk);
        if !self.is_quiet {
            self.tell_changes(name);
        }
        let mut replies = Vec::new();
        for output in outputs {
            match output {
                Output::Send { ticket, to, request } => {
                    let has_entry =
                        matches!(&request, Request::Roster(asked) if asked.entry.is_some());
                    let trust =
                        vec![Trust::Confirmed; request.records().len() + usize::from(has_entry)];
                    let to = self.names.name(&to.url);
                    self.send(name, &to, Vetted { message: request, trust }, Some(ticket));
                }
                Output::Reply { caller, reply } => replies.push((caller, reply)),
                Output::Answer { caller, answer } => {
                    self.waiters.remove(&caller).expect("one answer for each call");
                    let text = self.outcome(&answer);
                    self.lines.push(format!("{name} answers {text}"));
                }
                Output::Left => {
                    self.host(name).is_up = false;
                    self.lines.push(format!("{name} has left"));
                }
            }
        }
        for (caller, reply) in replies {
            let Some(Waiter::Peer(sent, line)) = self.waiters.remove(&caller) else {
                panic!("one reply for each request")
            };
            let text = self.outcome(&reply);
            match line {
                Some(line) if line == before => self.lines[line - 1] += &format!(" => {text}"),
                Some(_) => {
                    let operation = sent.request.message.operation().name();
                    self.lines.push(format!("{} <- {name} {operation} => {text}", sent.from));
                }
                None => {}
            }
            self.finish(*sent, reply.ok());
        }
    }

    /// Carries requests until none is left but those to paused hosts.
    pub(crate) fn settle(&mut self) {
        while let Some(sent) = self.next_request() {
            let is_shown = !self.is_quiet && !self.is_folded(&sent);
            self.folded += usize::from(!self.is_quiet && !is_shown);
            let is_up = self.hosts.get(&sent.to).is_some_and(|host| host.is_up);
            if is_shown {
                let end = if is_up { "" } else { " => fails" };
                self.lines.push(format!("{} -> {} {}{end}", sent.from, sent.to, sent.text));
            }
            if !is_up {
                self.finish(sent, None);
                continue;
            }
            let (to, request) = (sent.to.clone(), sent.request.clone());
            let from = notation::host(&sent.from).node();
            let caller = self.wait(Waiter::Peer(sent.into(), is_shown.then_some(self.lines.len())));
            self.step(&to, Input::Request { caller, from, request });
        }
    }

    /// Ends a command, and returns what there is to say of it.
    pub(crate) fn report(&mut self) -> Vec<String> {
        self.settle();
        for name in self.hosts.keys().cloned().collect::<Vec<_>>() {
            self.tell_changes(&name);
        }
        for sent in &self.on_the_way {
            self.lines.push(format!("{} -> {} {} is on its way", sent.from, sent.to, sent.text));
        }
        if self.folded > 0 {
            self.lines.push(format!("(requests for lookups and ring upkeep: {})", self.folded));
        }
        self.folded = 0;
        for waiter in self.waiters.values_mut() {
            // That line now belongs to an earlier command.
            if let Waiter::Peer(_, Some(line)) = waiter {
                *line = usize::MAX;
            }
        }
        std::mem::take(&mut self.lines)
    }

    fn next_request(&mut self) -> Option<Sent> {
        if let Some(place) = self.just_sent.iter().position(|sent| self.is_folded(sent)) {
            return Some(self.just_sent.remove(place));
        }
        self.just_sent.sort_by_key(|sent| (sent.from.clone(), sent.to.clone(), sent.text.clone()));
        self.on_the_way.extend(self.just_sent.drain(..));
        let place = self.on_the_way.iter().position(|sent| !self.paused.contains(&sent.to))?;
        self.on_the_way.remove(place)
    }

    fn is_folded(&self, sent: &Sent) -> bool {
        let operation = sent.request.message.operation();
        sent.ticket.is_some() && !self.shows_lookups && FOLDED.contains(&operation)
    }

    fn finish(&mut self, sent: Sent, reply: Option<Reply>) {
        if let Some(reply) = &reply {
            reply.validate(&sent.request.message, &self.constants).unwrap();
        }
        if let Some(ticket) = sent.ticket
            && self.host(&sent.from).is_up
        {
            let reply = reply.map(|message| Vetted {
                trust: vec![Trust::Confirmed; message.records().len()],
                message,
            });
            self.step(&sent.from, Input::Reply { ticket, reply });
        }
    }

    fn wait(&mut self, waiter: Waiter) -> Caller {
        self.callers += 1;
        self.waiters.insert(Caller(self.callers), waiter);
        Caller(self.callers)
    }

    fn outcome(&mut self, outcome: &Result<impl serde::Serialize, Problem>) -> String {
        match outcome {
            Ok(body) => self.names.print(body),
            Err(problem) => problem.code.to_string(),
        }
    }

    fn tell_changes(&mut self, name: &str) {
        let host = self.hosts.get_mut(name).unwrap();
        let facts = Facts::of(&host.machine, &host.disk, &mut self.names);
        self.lines.extend(facts.since(&host.told).iter().map(|fact| format!("  {name} {fact}")));
        host.told = facts;
    }
}
