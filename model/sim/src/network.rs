//! Hosts, the links between them, and virtual time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use tagring_machine::disk::MemoryDisk;
use tagring_machine::{
    Caller, Config, Disk, Input, Machine, Output, Purpose, Step, Ticket, Timer, Trust, Vetted,
};
use tagring_spec::limits::{CLOCK_SKEW, LEAVE_TIMEOUT};
use tagring_spec::local::{Answer, Call};
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::{BaseUrl, Batch, Endpoint, Millis, Problem, Record};
use tagring_watch::{Breach, Hosts, Judge, Known, Rule, Watch};

use crate::Dice;
use crate::meter::{self, Kind, Meter};

/// When every simulation starts.
pub(crate) const EPOCH: Millis = 1_800_000_000_000;

/// Stands for the host at a URL or an address that a liar has invented.
const NOBODY: usize = usize::MAX;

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

pub struct Host {
    pub config: Arc<Config>,
    /// `None` while the host is down.
    pub machine: Option<Machine>,
    pub disk: MemoryDisk,
    /// How far its clock is ahead.
    pub skew: Millis,
    /// By how much more it is wrong for now. Peers then refuse its requests, and it theirs.
    pub jump: i64,
    /// The rules suppose a clock that was never wrong. So it is held only to the tie until then, and while
    /// it has a record that is dated in the future.
    pub excused_until: Millis,
    /// An operation that it is slow to answer, and by how much.
    pub slow: Option<(Operation, Millis)>,
    /// Hosts reach only those on the same side.
    pub side: u8,
    /// A liar answers by [`Network::lie`], with or without a machine.
    pub lies: bool,
    /// Which timers of its rounds fire, if not all.
    pub fires: Option<fn(&Timer) -> bool>,
    /// Counts its starts, so that nothing meant for an earlier life reaches it.
    life: u32,
    /// When it has asked to be woken, by its own clock.
    wake: Option<Millis>,
    /// From its first judged step in this life.
    watch: Option<Box<(Watch, Judge)>>,
}

/// What happens to messages. Chances are per thousand.
#[derive(Clone, Debug)]
pub struct Links {
    pub delay: Range<Millis>,
    pub loss: u64,
    pub duplication: u64,
    /// The chance of a delay of up to four timeouts.
    pub lateness: u64,
    /// The time between a host's rounds; `None` for no rounds.
    pub rounds: Option<Range<Millis>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub requests: u64,
    /// Records and entries in those requests.
    pub records: u64,
    pub lost: u64,
    pub duplicated: u64,
    pub delayed: u64,
    /// Those requests that were steps of lookups.
    #[serde(skip)]
    pub lookup_requests: u64,
    /// Referrals that other hosts gave for the application's lookups.
    #[serde(skip)]
    pub hops: u64,
    /// Requests of those lookups that failed.
    #[serde(skip)]
    pub failed_hops: u64,
}

/// A request whose sender waits.
struct Exchange {
    host: usize,
    life: u32,
    asked: usize,
    ticket: Ticket,
    request: Request,
    sent: Millis,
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

impl Links {
    /// Links that lose nothing, with a mean delay of 50 ms.
    pub fn sound(rounds: Option<Range<Millis>>) -> Self {
        Self { delay: 10..91, loss: 0, duplication: 0, lateness: 0, rounds }
    }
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
        self.hosts.push(Host {
            config: config.into(),
            machine: None,
            disk: MemoryDisk::default(),
            skew: 0,
            jump: 0,
            excused_until: 0,
            slow: None,
            side: 0,
            lies: false,
            fires: None,
            life: 0,
            wake: None,
            watch: None,
        });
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
        let Host { machine: Some(machine), disk, watch, excused_until, .. } = &mut self.hosts[host]
        else {
            return;
        };
        let outputs = if self.judged && self.breach.is_none() {
            let new = || (Watch::new(machine, disk), Judge::default()).into();
            let (watch, judge) = &mut **watch.get_or_insert_with(new);
            let is_ahead = |record: &Record| record.version > now + CLOCK_SKEW;
            let has_misdated = || disk.records.values().any(|(_, record)| is_ahead(record));
            let is_excused = self.now < *excused_until || *excused_until > 0 && has_misdated();
            let (outputs, breaches) = watch.step(judge, self.step, machine, input, now, disk);
            let counts = |breach: &Breach| match breach.rule {
                Rule::RingProof | Rule::HandOverProof => true,
                Rule::EventOnce if disk.events.values().any(|event| is_ahead(&event.record)) => {
                    false
                }
                _ => !is_excused,
            };
            self.breach = breaches.into_iter().find(counts).map(|breach| (host, breach));
            outputs
        } else {
            (self.step)(machine, input, now, disk)
        };
        let wake = machine.next_wake().filter(|_| self.links.rounds.is_some());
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

    fn reply(&mut self, host: usize, caller: Caller, reply: Option<Reply>) {
        if caller == INJECTOR {
            return self.injected = Some(reply);
        }
        let Some(Exchange { host: asker, request, .. }) = self.exchanges.get(&caller) else {
            return;
        };
        let slow = self.hosts[host].slow.filter(|(operation, _)| *operation == request.operation());
        if let Some(delay) = self.transit(host, *asker) {
            self.plan(delay + slow.map_or(0, |(_, by)| by), Event::Reply(caller, reply));
        }
    }

    fn happen(&mut self, event: Event) -> Option<usize> {
        let lives = |host: &Host, life| host.machine.is_some() && host.life == life;
        match event {
            Event::Round { host, life, number } => {
                let period =
                    self.links.rounds.clone().filter(|_| lives(&self.hosts[host], life))?;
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
                lives(&self.hosts[host], life).then_some(())?;
                self.input(host, Input::Timer(timer));
                Some(host)
            }
            Event::Request { caller, from, to, request } => {
                if self.clock(from).abs_diff(self.clock(to)) > CLOCK_SKEW {
                    self.reply(to, caller, None);
                    return Some(to);
                }
                let is_lied_to = self.hosts[to].lies
                    && !self.hosts[from].lies
                    && self.lies_about.is_none_or(|operation| operation == request.operation());
                if let Some(lie) = self.lie.as_ref().filter(|_| is_lied_to) {
                    let reply = lie(&self.hosts[to].config, &self.hosts[from].config, &request);
                    self.reply(to, caller, reply);
                    return Some(to);
                }
                let checked = self.documents.request(from, to, caller, request, self.known(to));
                let sent = self
                    .exchanges
                    .get(&caller)
                    .map(|sent| Kind::of(sent.ticket.purpose(), &sent.request));
                self.count_reads(to, sent.unwrap_or(Kind::Posts));
                match checked {
                    Ok(input) => self.input(to, input),
                    Err(_) if self.hosts[to].machine.is_some() => self.reply(to, caller, None),
                    Err(_) => {}
                }
                Some(to)
            }
            Event::Reply(caller, reply) => {
                let Exchange { host, life, asked, ticket, request, sent } =
                    self.exchanges.remove(&caller)?;
                lives(&self.hosts[host], life).then_some(())?;
                if let Some(reply) = reply.as_ref().filter(|_| self.strict) {
                    reply
                        .validate(&request, &self.hosts[host].config.network)
                        .expect("the machine gave an invalid reply");
                }
                let kind = Kind::of(ticket.purpose(), &request);
                // A host that is not there costs a few packets.
                let is_there =
                    self.hosts.get(asked).is_some_and(|it| it.machine.is_some() || it.lies);
                if let Some(meter) = self.meter.as_mut().filter(|_| asked != host && is_there) {
                    let (hosts, times, sender) =
                        ((host, asked), (sent, self.now), &self.hosts[host].config);
                    meter.add(meter::Exchange {
                        hosts,
                        sender,
                        kind,
                        request: &request,
                        reply: reply.as_ref(),
                        times,
                    });
                }
                if ticket.purpose() == Purpose::Serving && asked != host {
                    self.tally.hops +=
                        u64::from(reply.is_some() && request.operation() == Operation::Lookup);
                    self.tally.failed_hops += u64::from(reply.is_none());
                }
                let input = self.documents.reply(
                    host,
                    ticket,
                    request.operation(),
                    reply,
                    self.known(host),
                );
                self.count_reads(host, kind);
                self.input(host, input);
                Some(host)
            }
        }
    }

    fn known(&self, host: usize) -> Known<'_> {
        Known {
            roster: Some((self.hosts[host].disk.roster(), self.clock(host))),
            reads: self.meter.is_some().then_some(&self.reads),
            verified: Some(&self.verified),
        }
    }

    fn count_reads(&mut self, reader: usize, kind: Kind) {
        let Some(meter) = &mut self.meter else { return };
        for author in
            self.reads.take().into_iter().filter_map(|url| self.documents.dial(&url.into()))
        {
            meter.read((reader, author), &self.hosts[author].config, kind, self.now);
        }
    }

    fn send(&mut self, host: usize, ticket: Ticket, to: &Endpoint, mut request: Request) {
        let items = request.items();
        let is_sent = self.tap.as_mut().is_none_or(|tap| tap(host, &mut request));
        let Host { config, life, .. } = &self.hosts[host];
        // A node has others' entries checked by sending them to itself.
        if self.strict && (request.operation() != Operation::Roster || to.url != config.node.url) {
            request
                .validate(&config.node, &config.network)
                .expect("the machine sent an invalid request");
        }
        let patience = ticket.patience(request.operation(), config.parameters.timeout_ms);
        let (life, to, caller) =
            (*life, self.documents.dial(to).unwrap_or(NOBODY), Caller(self.number()));
        if let Some(log) = &mut self.log {
            log.push((host, request.clone()));
        }
        self.tally.requests += 1;
        self.tally.lookup_requests += u64::from(ticket.is_lookup());
        self.tally.records += request.items() as u64;
        // A node waits for itself as long as it takes. The reply to an altered request would not fit.
        if to != host {
            let patience = if request.items() == items { patience } else { 0 };
            self.plan(patience, Event::Reply(caller, None));
        }
        let twin =
            (to != host && self.dice.chance(self.links.duplication)).then(|| Caller(self.number()));
        self.tally.duplicated += u64::from(twin.is_some());
        for caller in [caller].into_iter().chain(twin).filter(|_| is_sent) {
            if let Some(delay) = self.transit(host, to) {
                self.plan(
                    delay,
                    Event::Request { caller, from: host, to, request: request.clone() },
                );
            }
        }
        self.exchanges
            .insert(caller, Exchange { host, life, asked: to, ticket, request, sent: self.now });
    }

    /// How long a message takes, unless it is lost.
    fn transit(&mut self, from: usize, to: usize) -> Option<Millis> {
        if from == to {
            return Some(0);
        }
        (self.hosts[from].side == self.hosts.get(to)?.side).then_some(())?;
        if self.dice.chance(self.links.loss) {
            self.tally.lost += 1;
            return None;
        }
        if self.dice.chance(self.links.lateness) {
            self.tally.delayed += 1;
            return Some(self.dice.within(0..4 * self.hosts[from].config.parameters.timeout_ms));
        }
        Some(self.dice.within(self.links.delay.clone()))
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
