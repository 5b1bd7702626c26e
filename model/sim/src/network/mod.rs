//! Hosts, the links between them, and virtual time.

mod exchange;
mod host;
mod links;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use tagring_machine::{Caller, Config, Input, Machine, Output, Step, Timer, Trust, Vetted};
use tagring_spec::limits::LEAVE_TIMEOUT;
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::{BaseUrl, Batch, Endpoint, Millis, Problem};
use tagring_watch::{Breach, Hosts};

use self::exchange::Exchange;
pub use self::host::Host;
pub use self::links::{Links, Tally};
use crate::Dice;
use crate::meter::Meter;

/// When every simulation starts.
pub(crate) const EPOCH: Millis = 1_800_000_000_000;

/// The caller of an injected request.
const INJECTOR: Caller = Caller(u64::MAX);

/// What the first host, a liar, answers the second. `None` is a refusal.
pub type Lie = Box<dyn Fn(&Config, &Config, &Request) -> Option<Reply>>;

/// Sees each request of a host, and may change it. Returns whether it is sent at all.
pub type Tap = Box<dyn FnMut(usize, &mut Request) -> bool>;

pub struct Network {
    pub hosts: Vec<Host>,
    pub links: Links,
    /// Whether each message is validated as its receiver would. An invalid one is a panic.
    pub strict: bool,
    /// Whether each step is held to the rules for single steps.
    pub judged: bool,
    /// The first rule that was broken, and by which host.
    pub breach: Option<(usize, Breach)>,
    pub lie: Option<Lie>,
    /// The one operation about which liars lie, if not all.
    pub lies_about: Option<Operation>,
    /// While this is `Some`, each request is added to it, after its sender.
    pub log: Option<Vec<(usize, Request)>>,
    pub tap: Option<Tap>,
    pub tally: Tally,
    /// While this is `Some`, it counts the bytes between hosts.
    pub meter: Option<Meter>,
    /// The answers to calls, as they came.
    pub answers: Vec<(Caller, Result<Answer, Problem>)>,
    now: Millis,
    pub(crate) step: Step,
    dice: Dice,
    /// By time, then in the order made.
    agenda: BTreeMap<(Millis, u64), Box<Event>>,
    numbers: u64,
    documents: Hosts,
    /// The documents that the check of one message has read, for the meter.
    reads: RefCell<Vec<BaseUrl>>,
    verified: RefCell<FxHashSet<Arc<Batch>>>,
    exchanges: FxHashMap<Caller, Exchange>,
    /// The reply to [`Network::inject`], once it has come.
    injected: Option<Option<Reply>>,
}

enum Event {
    Round {
        host: usize,
        life: u32,
        number: u64,
    },
    Wake {
        host: usize,
        time: Millis,
    },
    Timer {
        host: usize,
        life: u32,
        timer: Timer,
    },
    Request {
        caller: Caller,
        from: usize,
        to: usize,
        request: Request,
    },
    /// The first one for an exchange ends it, and its timeout is always among them.
    Reply(Caller, Option<Reply>),
}

impl Network {
    pub fn new(step: Step, links: Links, dice: Dice) -> Self {
        let (hosts, tally, answers, agenda, documents, exchanges) = Default::default();
        Self {
            hosts,
            links,
            strict: false,
            judged: false,
            breach: None,
            lie: None,
            lies_about: None,
            log: None,
            tap: None,
            verified: RefCell::default(),
            injected: None,
            meter: None,
            reads: RefCell::default(),
            tally,
            answers,
            now: EPOCH,
            step,
            dice,
            agenda,
            numbers: 0,
            documents,
            exchanges,
        }
    }

    pub fn now(&self) -> Millis {
        self.now
    }

    /// What a host's clock says.
    pub fn clock(&self, host: usize) -> Millis {
        (self.now + self.hosts[host].skew).saturating_add_signed(self.hosts[host].jump)
    }

    /// Hands a host a request in another's name, with this trust in its records, and waits for the reply.
    pub fn inject(
        &mut self,
        from: usize,
        to: usize,
        message: Request,
        trust: Trust,
    ) -> Option<Reply> {
        let (from, trust) =
            (self.hosts[from].config.node.clone(), vec![trust; message.records().len()]);
        self.input(
            to,
            Input::Request { caller: INJECTOR, from, request: Vetted { message, trust } },
        );
        while self.injected.is_none() {
            self.advance_if_busy()?;
        }
        self.injected.take().flatten()
    }

    /// Adds a host that is down.
    pub fn add(&mut self, config: Config) -> usize {
        self.documents.add(&config);
        self.hosts.push(Host::new(config));
        self.hosts.len() - 1
    }

    /// Gives a host the settings for its next start, and a node document to match.
    pub fn reconfigure(&mut self, host: usize, config: Config) {
        self.documents.replace(host, &config);
        self.hosts[host].config = config.into();
    }

    /// Starts a host on the disk that it has. Its first round comes `after` this long.
    pub fn start(&mut self, host: usize, after: Millis) {
        let (now, started) = (self.clock(host), &mut self.hosts[host]);
        (started.machine, started.life) =
            (Some(Machine::new(started.config.clone(), now)), started.life + 1);
        (started.watch, started.wake) = (None, None);
        let life = started.life;
        self.plan(after, Event::Round { host, life, number: 0 });
    }

    /// Gives rounds to hosts that have had none, each from a random moment.
    pub fn start_rounds(&mut self, period: Range<Millis>) {
        self.run_for(0);
        for host in self.up() {
            let after = self.dice.within(0..period.end);
            self.give_rounds(host, after);
        }
        self.links.rounds = Some(period);
    }

    /// Gives rounds to one host that has had none. The first comes `after` this long.
    pub fn give_rounds(&mut self, host: usize, after: Millis) {
        self.plan(after, Event::Round { host, life: self.hosts[host].life, number: 0 });
    }

    pub fn stop_rounds(&mut self, stopped: usize) {
        self.agenda
            .retain(|_, event| !matches!(**event, Event::Round { host, .. } if host == stopped));
    }

    pub fn host_at(&self, to: &Endpoint) -> Option<usize> {
        self.documents.dial(to)
    }

    pub fn leave(&mut self, host: usize) {
        self.fire_after(LEAVE_TIMEOUT, host, Timer::LeaveDeadline);
        self.input(host, Input::Leave);
    }

    /// Has a host gather its inputs for this long, as a busy node does.
    pub fn gather(&mut self, host: usize, time: Millis) {
        self.fire_after(time, host, Timer::Flush);
        self.input(host, Input::Timer(Timer::Gather));
    }

    fn fire_after(&mut self, time: Millis, host: usize, timer: Timer) {
        self.plan(time, Event::Timer { host, life: self.hosts[host].life, timer });
    }

    pub fn crash(&mut self, host: usize) {
        self.hosts[host].machine = None;
    }

    pub fn up(&self) -> Vec<usize> {
        (0..self.hosts.len()).filter(|&host| self.hosts[host].machine.is_some()).collect()
    }

    /// Makes a call. Its answer comes in [`Network::answers`].
    pub fn call(&mut self, host: usize, call: Call) -> Caller {
        let caller = Caller(self.number());
        self.input(host, Input::Call { caller, call });
        caller
    }

    /// Makes a call and runs until it is answered. `None` if the host is down or takes an hour.
    pub fn ask(&mut self, host: usize, call: Call) -> Option<Result<Answer, Problem>> {
        let (caller, deadline) = (self.call(host, call), self.now + 3_600_000);
        loop {
            if let Some(place) = self.answers.iter().position(|(answered, _)| *answered == caller) {
                return Some(self.answers.swap_remove(place).1);
            }
            self.hosts[host].machine.as_ref()?;
            self.advance(deadline)?;
        }
    }

    pub fn run_for(&mut self, time: Millis) {
        let until = self.now + time;
        while self.advance(until).is_some() {}
    }

    /// Runs up to the next step of some host and returns that host, or runs to `until`.
    pub fn advance(&mut self, until: Millis) -> Option<usize> {
        while let Some(entry) = self.agenda.first_entry().filter(|entry| entry.key().0 <= until) {
            self.now = entry.key().0;
            let event = entry.remove();
            if let Some(host) = self.happen(*event) {
                return Some(host);
            }
        }
        self.now = self.now.max(until);
        None
    }

    /// As [`Network::advance`], while some request awaits its reply.
    pub fn advance_if_busy(&mut self) -> Option<usize> {
        (!self.exchanges.is_empty()).then(|| self.advance(self.now + 3_600_000))?
    }

    /// Gives an input to a host, if it is up, and carries out what it asks.
    pub fn input(&mut self, host: usize, input: Input) {
        let now = self.clock(host);
        let Host { machine: Some(machine), disk, .. } = &mut self.hosts[host] else { return };
        let outputs = if self.judged && self.breach.is_none() {
            let (outputs, breach) = self.hosts[host].judged_step(self.step, input, now, self.now);
            self.breach = breach.map(|breach| (host, breach));
            outputs
        } else {
            (self.step)(machine, input, now, disk)
        };
        let wake = self.hosts[host].machine.as_ref().and_then(Machine::next_wake);
        let wake = wake.filter(|_| self.links.rounds.is_some());
        if let Some(time) = wake.filter(|_| self.hosts[host].wake != wake) {
            self.plan(time.saturating_sub(now), Event::Wake { host, time });
        }
        self.hosts[host].wake = wake;
        for output in outputs {
            match output {
                Output::Send { ticket, to, request } => self.send(host, ticket, &to, request),
                Output::Reply { caller, reply } => self.reply(host, caller, reply.ok()),
                Output::Answer { caller, answer } => self.answers.push((caller, answer)),
                Output::Left => self.crash(host),
            }
        }
    }

    fn happen(&mut self, event: Event) -> Option<usize> {
        match event {
            Event::Round { host, life, number } => {
                let period = self.links.rounds.clone().filter(|_| self.hosts[host].lives(life))?;
                let fires = self.hosts[host].fires.unwrap_or(|_| true);
                Timer::round(number)
                    .into_iter()
                    .filter(fires)
                    .for_each(|timer| self.input(host, Input::Timer(timer)));
                let period = self.dice.within(period);
                self.plan(period, Event::Round { host, life, number: number + 1 });
                Some(host)
            }
            Event::Wake { host, time } => {
                self.hosts[host].wake.take_if(|wake| *wake == time)?;
                self.input(host, Input::Timer(Timer::Early));
                Some(host)
            }
            Event::Timer { host, life, timer } => {
                self.hosts[host].lives(life).then_some(())?;
                self.input(host, Input::Timer(timer));
                Some(host)
            }
            Event::Request { caller, from, to, request } => {
                self.arrive(caller, from, to, request);
                Some(to)
            }
            Event::Reply(caller, reply) => self.end(caller, reply),
        }
    }

    fn plan(&mut self, after: Millis, event: Event) {
        let key = (self.now + after, self.number());
        self.agenda.insert(key, event.into());
    }

    pub(crate) fn number(&mut self) -> u64 {
        self.numbers += 1;
        self.numbers
    }
}
