//! A request between two hosts, from its sending to its reply or timeout.

use tagring_machine::{Caller, Disk, Purpose, Ticket};
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::message::{Operation, Reply, Request};
use tagring_spec::{Endpoint, Millis};
use tagring_watch::Known;

use super::{Event, Host, INJECTOR, Network};
use crate::meter::{self, Kind};

/// Stands for the host at a URL or an address that a liar has invented.
const NOBODY: usize = usize::MAX;

/// A request whose sender waits.
pub(super) struct Exchange {
    host: usize,
    life: u32,
    asked: usize,
    ticket: Ticket,
    request: Request,
    sent: Millis,
}

impl Network {
    pub(super) fn send(
        &mut self,
        host: usize,
        ticket: Ticket,
        to: &Endpoint,
        mut request: Request,
    ) {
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

    /// A request reaches its receiver.
    pub(super) fn arrive(&mut self, caller: Caller, from: usize, to: usize, request: Request) {
        if self.clock(from).abs_diff(self.clock(to)) > CLOCK_SKEW {
            return self.reply(to, caller, None);
        }
        let is_lied_to = self.hosts[to].lies
            && !self.hosts[from].lies
            && self.lies_about.is_none_or(|operation| operation == request.operation());
        if let Some(lie) = self.lie.as_ref().filter(|_| is_lied_to) {
            let reply = lie(&self.hosts[to].config, &self.hosts[from].config, &request);
            return self.reply(to, caller, reply);
        }
        let checked = self.documents.request(from, to, caller, request, self.known(to));
        let sent =
            self.exchanges.get(&caller).map(|sent| Kind::of(sent.ticket.purpose(), &sent.request));
        self.count_reads(to, sent.unwrap_or(Kind::Posts));
        match checked {
            Ok(input) => self.input(to, input),
            Err(_) if self.hosts[to].machine.is_some() => self.reply(to, caller, None),
            Err(_) => {}
        }
    }

    pub(super) fn reply(&mut self, host: usize, caller: Caller, reply: Option<Reply>) {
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

    /// A reply reaches the sender, or the time is up. Returns the sender, if it still waits.
    pub(super) fn end(&mut self, caller: Caller, reply: Option<Reply>) -> Option<usize> {
        let Exchange { host, life, asked, ticket, request, sent } =
            self.exchanges.remove(&caller)?;
        self.hosts[host].lives(life).then_some(())?;
        if let Some(reply) = reply.as_ref().filter(|_| self.strict) {
            reply
                .validate(&request, &self.hosts[host].config.network)
                .expect("the machine gave an invalid reply");
        }
        let kind = Kind::of(ticket.purpose(), &request);
        // A host that is not there costs a few packets.
        let is_there = self.hosts.get(asked).is_some_and(|it| it.machine.is_some() || it.lies);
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
        let input =
            self.documents.reply(host, ticket, request.operation(), reply, self.known(host));
        self.count_reads(host, kind);
        self.input(host, input);
        Some(host)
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
}
