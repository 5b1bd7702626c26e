//! The commands of a script. After each, requests are carried until the network is at rest.
//!
//! | Command | Does |
//! | --- | --- |
//! | `network copies=2` | Sets `copies`, `kappa`, `zone_bits`, `routes` or `successors` for the hosts that start later |
//! | `ring A B C` | Starts hosts as members of both rings that know and remember their true neighbours |
//! | `start D seeds=[A]` | Starts a host, or restarts it on its disk. [`config`] has the settings, which `ring` takes too |
//! | `crash A`, `leave A` | Stops a host, or makes it leave |
//! | `pause A`, `resume A` | Holds back the printed requests to a host, and lets them arrive |
//! | `wait 2h`, `rewind 2h` | Moves the clock that all hosts share |
//! | `round`, `round A B`, `rounds 3` | Moves the clock by 30 s and fires a round's timers, on these hosts or on all in turn |
//! | `fire A stabilise relay` | Fires one of [`TIMERS`], for the storage ring unless one is named. All of its work is due |
//! | `call A publish uri=A/1 tags=[#cats]` | Calls the local API |
//! | `send A B fetch ids=[A/1#cats]` | Sends B a request in A's name. `trust=[…]` says what B's driver finds of each record |
//! | `give A B post:C/1#cats@0s` | Puts records on the disks of these hosts, and makes all of their work due |
//! | `flood A B 80` | Stores that many of A's posts under `#cats` at B, one at a time |
//! | `holders storage #cats` | Works out the holders from the spec, at `level=` if given |
//! | `show lookups` | Prints `lookup`, `neighbours`, `notify` and `alert` from here on, and does not just count them |
//! | `quietly …` | Runs a command, and prints only answers and what has changed by its end |
//! | `given …` | Runs a command, and prints nothing |

use serde_json::{Map, Value, json};
use tagring_machine::disk::Shelf;
use tagring_machine::{Balance, Config, Disk, FanOut, Input, Timer, Trust, Vetted};
use tagring_spec::local::Call;
use tagring_spec::message::Operation;
use tagring_spec::placement::{holders, replica_keys, successor_list};
use tagring_spec::{Blocks, Grain, Peer, Ring, Shard};

use crate::network::Network;
use crate::notation::{self, from_json, point, read_duration, secret, words};

type MakeTimer = fn(Ring) -> Timer;

/// The timers that a script can fire alone.
const TIMERS: [(&str, MakeTimer); 8] = [
    ("stabilise", Timer::Stabilise),
    ("check-predecessor", Timer::CheckPredecessor),
    ("self-lookup", |ring| Timer::SelfLookup { ring, turn: 0 }),
    ("repair", Timer::Repair),
    ("splits", Timer::Splits),
    ("recheck", |_| Timer::Recheck),
    ("outbox", |_| Timer::Outbox),
    ("catch-up", |_| Timer::CatchUp { turn: 1 }),
];

/// Runs one command, and returns the lines to print below it.
pub(crate) fn run(command: &str, network: &mut Network) -> Vec<String> {
    let words = words(command);
    network.is_quiet = matches!(words[0], "quietly" | "given");
    let (settings, plain): (Vec<&str>, Vec<&str>) =
        words[usize::from(network.is_quiet)..].iter().partition(|word| word.contains('='));
    let settings = network.names.read(&settings.join(" "));
    perform(&plain, settings, network);
    let lines = network.report();
    if words[0] == "given" { Vec::new() } else { lines }
}

fn perform(words: &[&str], mut settings: Map<String, Value>, network: &mut Network) {
    match *words {
        ["network"] => {
            for (name, value) in &settings {
                *match name.as_str() {
                    "zone_bits" => network.constants.zone_bits.insert(0),
                    "copies" => &mut network.constants.copies,
                    "kappa" => &mut network.constants.kappa,
                    "routes" => &mut network.parameters.routes,
                    "successors" => &mut network.parameters.successors,
                    _ => panic!("a network has no {name}"),
                } = from_json(value);
            }
        }
        ["ring", ref names @ ..] => ring(names, &settings, network),
        ["start", name] => network.start(name, config(name, &settings, network)),
        ["crash", name] => network.host(name).is_up = false,
        ["leave", name] => network.step(name, Input::Leave),
        ["pause", name] => assert!(network.paused.insert(name.to_owned())),
        ["resume", name] => assert!(network.paused.remove(name)),
        ["wait", length] => network.now += read_duration(length),
        ["rewind", length] => network.now -= read_duration(length),
        ["round", ref names @ ..] => round(names, network),
        ["rounds", count, ref names @ ..] => {
            (0..count.parse().unwrap()).for_each(|_: u32| round(names, network));
        }
        ["fire", name, timer, ref ring @ ..] => {
            let (_, timer) = TIMERS.iter().find(|(name, _)| *name == timer).expect("a timer");
            let ring = ring.first().map_or(Ring::Storage, |ring| from_json(&json!(ring)));
            network.host(name).machine.forget_agenda();
            network.step(name, Input::Timer(timer(ring)));
        }
        ["call", name, what] => network.call(name, call(what, &settings.into())),
        ["send", from, to, operation] => send(from, to, operation, settings, network),
        ["give", ref rest @ ..] => {
            let (records, names): (Vec<&str>, _) = rest.iter().partition(|word| word.contains(':'));
            for text in records {
                let record = network.names.read_record(text);
                for name in &names {
                    let disk = &mut network.host(name).disk;
                    disk.put(Shelf::Held(record.ring()), record.clone(), disk.last_arrival() + 1);
                    network.host(name).machine.forget_agenda();
                }
            }
        }
        ["flood", from, to, count] => {
            for number in 1..=count.parse().unwrap() {
                let body = format!("ring=storage records=[post:{from}/{number}#cats@0s]");
                send(from, to, "store", network.names.read(&body), network);
                network.settle();
            }
        }
        ["holders", ring, tag] => {
            let level = settings.remove("level").map_or(0, |level| from_json(&level));
            tell_holders(from_json(&json!(ring)), tag, level, network);
        }
        ["show", "lookups"] => network.shows_lookups = true,
        _ => panic!("{words:?} is no command"),
    }
}

/// `seeds`; `rings`, which is both by default and none for a client; `blocks`, a list of hosts and
/// tags; and for the `balance` profile any of `storage`, `relay` and `disk_limit`, in bytes, and
/// `max_level`; and `roster`.
fn config(name: &str, settings: &Map<String, Value>, network: &Network) -> Config {
    let own = notation::host(name);
    let (mut seeds, mut rings) = (Vec::new(), Ring::ALL.to_vec());
    let (mut blocks, mut balance, mut roster) = (Blocks::default(), None::<Balance>, false);
    let mut forward = None;
    for (setting, value) in settings {
        let names = || from_json::<Vec<String>>(value);
        match setting.as_str() {
            "seeds" => {
                seeds = names().iter().map(|seed| notation::host(seed).url.clone()).collect()
            }
            "forward" => forward = Some(FanOut { direct: 2, relay: 1, group: from_json(value) }),
            "rings" => rings = from_json(value),
            "blocks" => {
                for name in names() {
                    match name.strip_prefix('#') {
                        Some(tag) => blocks.tags.insert(tag.parse().unwrap()),
                        None => blocks.domains.insert(notation::host(&name).domain.clone()),
                    };
                }
            }
            "storage" => balance.get_or_insert_default().storage = from_json(value),
            "relay" => balance.get_or_insert_default().relay = from_json(value),
            "disk_limit" => balance.get_or_insert_default().disk_limit = from_json(value),
            "max_level" => balance.get_or_insert_default().pace.max_level = from_json(value),
            "roster" => roster = from_json(value),
            _ => panic!("a host has no {setting}"),
        }
    }
    Config {
        node: own.node(),
        secret: secret(&own),
        network: network.constants.clone(),
        parameters: network.parameters,
        positions: rings.into_iter().map(|ring| (ring, own.clone())).collect(),
        seeds,
        balance,
        roster,
        forward,
        blocks,
    }
}

fn ring(names: &[&str], settings: &Map<String, Value>, network: &mut Network) {
    assert!(names.is_sorted(), "hosts are named clockwise");
    let mut clockwise: Vec<Peer> = names.iter().map(|name| notation::host(name)).collect();
    for name in names {
        network.start(name, config(name, settings, network));
        let (own, others) = clockwise.split_first().unwrap();
        let (length, bits) = (network.parameters.successors, network.constants.prefix_bits);
        for ring in Ring::ALL {
            let successors = successor_list(own, others, length, bits);
            let host = network.host(name);
            host.machine.place(ring, 0, others.last().cloned(), successors);
            let mut met: Vec<_> = others.first().into_iter().chain(others.last()).collect();
            met.dedup();
            host.disk.set_contacts(ring, met.into_iter().map(Peer::endpoint).collect());
        }
        clockwise.rotate_left(1);
    }
}

fn round(names: &[&str], network: &mut Network) {
    network.now += network.parameters.round_ms;
    let up = network.hosts.iter().filter(|(_, host)| host.is_up).map(|(name, _)| name.clone());
    let chosen: Vec<String> =
        up.filter(|name| names.is_empty() || names.contains(&&**name)).collect();
    for name in chosen {
        let number = network.host(&name).round;
        network.host(&name).round += 1;
        for timer in Timer::round(number) {
            network.step(&name, Input::Timer(timer));
        }
        network.settle();
    }
}

fn call(name: &str, input: &Value) -> Call {
    match name {
        "publish" => Call::Publish(from_json(input)),
        "retract" => Call::Retract(from_json(input)),
        "posts" => Call::Post(from_json(input)),
        "subscribe" => Call::Subscribe(from_json(input)),
        "unsubscribe" => Call::Unsubscribe(from_json(input)),
        "subscriptions" => Call::Subscriptions,
        "events" => Call::Events(from_json(input)),
        "history" => Call::History(from_json(input)),
        "lookup" => Call::Lookup(from_json(input)),
        "status" => Call::Status,
        _ => panic!("the local API has no {name}"),
    }
}

fn send(
    from: &str,
    to: &str,
    operation: &str,
    mut body: Map<String, Value>,
    network: &mut Network,
) {
    let found = body.remove("trust").map_or(Vec::new(), |trust| from_json::<Vec<String>>(&trust));
    body.insert("from".to_owned(), json!(notation::host(from).node()));
    body.entry("level").or_insert(json!(0));
    let operation = Operation::named(operation).expect("an operation");
    let (_, message) = operation.parse_request(json!(body).to_string().as_bytes()).unwrap();
    let trust = (0..message.records().len()).map(|place| match found.get(place).map(|t| &**t) {
        None | Some("confirmed") => Trust::Confirmed,
        Some("unconfirmed") => Trust::Unconfirmed,
        Some(code) => Trust::Refused(from_json(&json!(code))),
    });
    network.send(from, to, Vetted { trust: trust.collect(), message }, None);
}

fn tell_holders(ring: Ring, tag: &str, level: u8, network: &mut Network) {
    let up = network.hosts.values().filter(|host| host.is_up);
    let joined = up.flat_map(|host| host.machine.positions(ring)).filter(|p| p.is_joined());
    let positions: Vec<Peer> = joined.map(|position| position.own().clone()).collect();
    let (copies, bits) = (network.constants.copies, network.constants.prefix_bits);
    for shard in Shard::all(network.names.read_key(tag, ring), level) {
        let keys: Vec<u64> =
            replica_keys(shard.key())[..copies.into()].iter().map(|&key| point(key)).collect();
        let holders = network.names.hosts(&holders(
            shard.key(),
            &positions,
            &[],
            copies,
            Grain::of_nets(bits),
        ));
        let of = if level == 0 { String::new() } else { format!("shard {}: ", shard.number) };
        network.lines.push(format!("{of}keys={} holders={holders}", network.names.print(&keys)));
    }
}
