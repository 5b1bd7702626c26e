//! Whatever valid messages peers send, in whatever order, the machine keeps its side of the
//! driver's contract: it does not panic, sends only valid messages, answers each caller once, and
//! comes to rest when nobody answers.

use std::net::Ipv6Addr;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tagring_machine::disk::MemoryDisk;
use tagring_machine::{
    Balance, Caller, Config, FanOut, Input, Machine, Output, Pace, Ticket, Timer, Trust, Vetted,
};
use tagring_spec::digest::Digest;
use tagring_spec::local::{Call, HistoryQuery, LookupQuery, PublishCall, RetractCall, TagsCall};
use tagring_spec::message::*;
use tagring_spec::*;

const NOW: Millis = 1_800_000_000_000;

fn peer(number: u8) -> Peer {
    // The last two nets have the URLs of others, as after a change of address.
    let net = number / 2;
    let host = if net < 6 { net } else { net - 5 };
    let node = NodeRef {
        domain: format!("h{host}.example").parse().unwrap(),
        url: format!("http://127.0.0.1:1/{host}").parse().unwrap(),
    };
    let address = Ipv6Addr::new(0x2001, 0xdb8, net.into(), 0, 0, 0, 0, 1).into();
    Peer::derive(&node, address, number % 2, &Network::local("test")).unwrap()
}

fn record(ring: Ring, number: u8) -> Record {
    let uri: PostUri = format!("https://h1.example/{}", number % 3).parse().unwrap();
    let statement = match (ring, number % 4) {
        (Ring::Relay, _) => Statement::Subscription,
        (Ring::Storage, 0) => Statement::Retraction { uri_hash: uri.uri_hash() },
        (Ring::Storage, _) => Statement::Post { uri },
    };
    Record::sign(
        statement,
        "a".parse().unwrap(),
        NOW + u64::from(number),
        peer(2).node(),
        "test",
        &SecretKey::from_seed([2; 32]),
    )
}

fn split(noise: &[u8]) -> Option<Split> {
    let (level, version) = (noise[2] % 2, NOW + u64::from(noise[3]));
    (noise[4] < 6).then_some(Split {
        level,
        version,
        load: size(noise[1]),
        reach: level + noise[4] % 2,
    })
}

fn size(noise: u8) -> u64 {
    [0, 1, 5000, limits::MAX_INTEGER][usize::from(noise % 4)]
}

/// A reply of the right kind, made of noise.
fn reply(request: &Request, noise: &[u8]) -> Reply {
    let peers = |numbers: &[u8]| numbers.iter().map(|&number| peer(number)).collect();
    let outcome = |place: usize| {
        let refusals = [Code::NotHolder, Code::WrongLevel, Code::Full, Code::Blocked];
        match usize::from(noise[place % 6]) {
            0..8 => Outcome::Ok,
            8..11 => Outcome::Missing,
            other => Outcome::Refused(refusals[other % 4]),
        }
    };
    let results = |count: usize| {
        let levels = Ring::ALL.map(|ring| (ring.key(&"a".parse().unwrap()), noise[3] % 3)).into();
        let results = (0..count).map(outcome).collect();
        Reply::Results(Results {
            results,
            levels,
            retry_ms: Some(size(noise[4])),
            receipts: receipts(request, noise),
            forwards: noise[5] > 3,
        })
    };
    let (records, more) = (vec![record(Ring::Storage, noise[0])], noise[1] < 4);
    let cut = usize::from(noise[0] % 4) + 1;
    match request {
        Request::Lookup(_) => Reply::Referral(Referral {
            at: peer(noise[0]),
            closer: peers(&noise[1..cut]),
            beyond: peers(&noise[cut..]),
        }),
        Request::Neighbours(_) | Request::Notify(_) => Reply::Neighbourhood(Neighbourhood {
            predecessor: (noise[1] > 3).then(|| peer(noise[0])),
            successors: peers(&noise[cut..]),
        }),
        Request::Offer(offer) => results(offer.entries.len()),
        Request::Publish(_) | Request::Deliver(_) | Request::Store(_) | Request::Forward(_) => {
            results(request.records().len())
        }
        Request::Compare(compare) => Reply::Digests(Digests {
            digests: vec![Digest { count: noise[0].into(), sum: Id::ONE }; compare.ranges.len()],
        }),
        Request::History(_) => Reply::Page(Page { records, more, split: split(noise), full: more }),
        Request::Changes(_) => Reply::Arrivals(Arrivals {
            records,
            cursor: noise[2].to_string(),
            more,
            split: split(noise),
        }),
        Request::Fetch(_) => Reply::Found(Found { records: Vec::new() }),
        Request::Split(_) => Reply::Holding(Holding {
            split: split(noise),
            held: (noise[0] % 2).into(),
            load: Some(size(noise[1])),
        }),
        Request::Load(probe) => Reply::Load(Load {
            capacity: size(noise[0]).max(1),
            load: size(noise[1]),
            arcs: vec![size(noise[2]); probe.ids.len()],
            settled: noise[3] > 1,
        }),
        Request::Missed(_) => Reply::Resending(Resending {}),
        Request::Alert(_) => Reply::Alerted(Alerted {}),
        Request::Roster(asked) => Reply::RosterPage(RosterPage {
            entries: noise[cut..].iter().map(|&number| entry(number)).collect(),
            next: asked.since + 1,
            more,
        }),
    }
}

/// A batch of the sender's, a group, or a question about the node's own feed.
fn of_a_feed(noise: &[u8]) -> Request {
    let (tag, records) = ("a".parse::<Tag>().unwrap(), vec![record(Ring::Storage, noise[2])]);
    match noise[1] {
        10 => {
            let (number, within) =
                (size(noise[3]).saturating_sub(noise[4].into()), size(noise[5]).min(5000));
            let secret = SecretKey::from_seed([2; 32]);
            let batch =
                Batch::sign((peer(2).node(), tag), number, within, &records, "test", &secret);
            Deliver { records, batches: vec![batch.into()] }.into()
        }
        11 => {
            let mut subscriptions =
                vec![record(Ring::Relay, noise[2]), record(Ring::Relay, noise[3])];
            subscriptions.retain(|it| it.statement == Statement::Subscription && it.tag == tag);
            Forward { tag, depth: 1, subscriptions }.into()
        }
        _ => Missed { tag, after: NOW * 1000 + u64::from(noise[2]) - 2 }.into(),
    }
}

fn entry(number: u8) -> RosterEntry {
    let (member, secret) = (peer(number), SecretKey::from_seed([number; 32]));
    RosterEntry::sign(member.node(), member.address, [vec![0], vec![0, 1]], NOW, "test", &secret)
}

fn receipts(request: &Request, noise: &[u8]) -> Vec<Receipt> {
    let Request::Publish(Publish { records, nonce: Some(nonce), .. }) = request else {
        return Vec::new();
    };
    let receipt = |&number: &u8| {
        let (holder, entries) = (peer(number), records.iter().map(Mark::from).collect());
        let (place, secret) = ((Ring::Storage, number % 2), SecretKey::from_seed([number; 32]));
        Receipt::sign((holder.node(), holder.address), place, *nonce, entries, "test", &secret)
    };
    noise[3..].iter().map(receipt).collect()
}

struct Rig {
    machine: Machine,
    disk: MemoryDisk,
    round: u64,
    sent: Vec<(Ticket, Request)>,
    waiting: Vec<Caller>,
    callers: u64,
}

impl Rig {
    fn new(balances: bool, roster: bool, zones: bool) -> Self {
        let pace = Pace { period: 1, rest: 0, ..Pace::default() };
        let config = Config {
            node: peer(0).node(),
            secret: SecretKey::from_seed([0; 32]),
            network: Network { zone_bits: zones.then_some(46), ..Network::local("test") },
            roster,
            forward: Some(FanOut { direct: 1, relay: 1, group: 1 }),
            parameters: Parameters::default(),
            positions: vec![
                (Ring::Relay, peer(0)),
                (Ring::Storage, peer(0)),
                (Ring::Storage, peer(1)),
            ],
            seeds: vec![peer(2).url.clone()],
            balance: balances.then_some(Balance {
                relay: Some(9000),
                storage: Some(3000),
                disk_limit: Some(9000),
                pace,
            }),
            blocks: Blocks::default(),
        };
        let mut machine = Machine::new(config.into(), NOW);
        Ring::ALL.into_iter().for_each(|ring| machine.place(ring, 0, Some(peer(4)), vec![peer(2)]));
        Self {
            machine,
            disk: MemoryDisk::default(),
            round: 0,
            sent: Vec::new(),
            waiting: Vec::new(),
            callers: 0,
        }
    }

    fn caller(&mut self) -> Caller {
        self.callers += 1;
        self.waiting.push(Caller(self.callers));
        Caller(self.callers)
    }

    fn step(&mut self, kind: u8, noise: &[u8]) {
        let (ring, tags) = (Ring::ALL[usize::from(noise[0] % 2)], vec!["a".to_owned()]);
        let uri = format!("https://h0.example/{}", noise[1] % 2);
        let call = match kind {
            0 => {
                self.round += 1;
                return Timer::round(self.round)
                    .into_iter()
                    .for_each(|timer| self.handle(Input::Timer(timer)));
            }
            1 => Call::Publish(PublishCall { uri, tags }),
            2 => Call::Retract(RetractCall { uri, tags: None }),
            3 if noise[0] < 12 => Call::Subscribe(TagsCall::of(tags)),
            3 => Call::Unsubscribe(TagsCall::of(tags)),
            4 => Call::History(HistoryQuery { tag: "a".to_owned(), ..HistoryQuery::default() }),
            5 => Call::Lookup(LookupQuery { ring, key: peer(noise[1]).id }),
            6 => {
                return self.request(
                    Notify { ring, to: peer(0).id, peer: peer(noise[1]) }.into(),
                    noise[2],
                );
            }
            7 => {
                return self.request(
                    Store {
                        ring,
                        level: 0,
                        without: Vec::new(),
                        records: vec![record(ring, noise[1])],
                        nonces: vec![Some(Id::ONE).filter(|_| noise[3] < 8)],
                    }
                    .into(),
                    noise[2],
                );
            }
            8 => {
                return self.request(
                    Publish {
                        level: 0,
                        records: vec![record(Ring::Storage, noise[1])],
                        nonce: Some(Id::ONE),
                    }
                    .into(),
                    noise[2],
                );
            }
            9 if noise[..2] == [0, 0] => return self.handle(Input::Leave),
            9 if noise[1] == 15 => {
                let entry = Some(entry(noise[2]).into());
                let message = RosterRequest { since: 0, entry }.into();
                let (caller, request) =
                    (self.caller(), Vetted { message, trust: vec![Trust::Confirmed] });
                return self.handle(Input::Request {
                    caller,
                    from: peer(noise[2]).node(),
                    request,
                });
            }
            9 if (10..13).contains(&noise[1]) => return self.request(of_a_feed(noise), 9),
            9 if noise[1] == 14 => return self.request(Alert { ring }.into(), 9),
            9 if noise[1] == 13 => return self.handle(Input::Timer(Timer::Early)),
            9 if noise[1] < 8 => {
                let (key, wish) = (ring.key(&"a".parse().unwrap()), Wish { shard: 0, load: 9 });
                let wish = (noise[1] < 4).then_some(wish);
                return self
                    .request(SplitRequest { ring, key, split: split(noise), wish }.into(), 9);
            }
            9 => return self.request(LoadRequest { ring, ids: vec![peer(noise[2]).id] }.into(), 9),
            _ if self.sent.is_empty() => return,
            _ => {
                let (ticket, request) = self.sent.remove(usize::from(noise[5]) % self.sent.len());
                let message = reply(&request, noise);
                let trust = vec![Trust::Confirmed; message.records().len()];
                let reply = (kind > 14).then_some(Vetted { message, trust });
                return self.handle(Input::Reply { ticket, reply });
            }
        };
        let caller = self.caller();
        self.handle(Input::Call { caller, call });
    }

    fn request(&mut self, message: Request, noise: u8) {
        let trust = vec![
            if noise < 3 { Trust::Unconfirmed } else { Trust::Confirmed };
            message.records().len()
        ];
        let caller = self.caller();
        self.handle(Input::Request {
            caller,
            from: peer(2).node(),
            request: Vetted { message, trust },
        });
    }

    fn handle(&mut self, input: Input) {
        for output in self.machine.handle(input, NOW + self.round * 30_000, &mut self.disk) {
            match output {
                Output::Send { ticket, request, .. } => {
                    // It has others' entries checked by sending them to itself.
                    if *ticket.to() != peer(0).url || request.operation() != Operation::Roster {
                        request.validate(&peer(0).node(), &Network::local("test")).unwrap();
                    }
                    assert!(
                        self.sent.iter().all(|(other, _)| *other != ticket),
                        "{ticket:?} is in use"
                    );
                    self.sent.push((ticket, request));
                }
                Output::Reply { caller, .. } | Output::Answer { caller, .. } => {
                    self.waiting
                        .remove(self.waiting.binary_search(&caller).expect("answered twice"));
                }
                Output::Left => {}
            }
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_caller_is_answered_once(balances: bool, roster: bool, zones: bool, steps in prop::collection::vec((0..80u8, prop::array::uniform6(0..16u8)), 0..600)) {
        let mut rig = Rig::new(balances, roster, zones);
        steps.iter().for_each(|(kind, noise)| rig.step(*kind, noise));
        (0..100_000).for_each(|_| rig.step(10, &[0; 6]));
        prop_assert_eq!((rig.sent.len(), rig.waiting.len()), (0, 0));
    }
}
