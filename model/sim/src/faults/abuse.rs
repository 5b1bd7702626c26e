//! What one hostile peer can try on a network that has converged, and what has to hold meanwhile.

use std::collections::BTreeSet;

use tagring_machine::disk::Shelf;
use tagring_machine::{Balance, Config, Disk, Trust};
use tagring_spec::limits::{DAY, MAX_BATCH, MIN_DISK_LIMIT};
use tagring_spec::local::{Answer, Call, HistoryQuery, PublishCall, TagsCall};
use tagring_spec::message::{
    Deliver, Operation, Outcome, Page, Publish, Reply, Request, SplitRequest, Store,
};
use tagring_spec::{Id, Millis, Record, Ring, Split, Statement, Tag};

use super::storm::SEEDS;
use crate::network::Network;
use crate::population::{Population, Truth};

/// No host has used this tag before.
const TAG: &str = "abused";

type Abuse = fn(&mut Scene) -> Result<(), String>;

const ABUSES: [Abuse; 6] = [repeats, padding, forgery, old_post, endless_posts, planted_splits];

struct Scene<'a> {
    network: &'a mut Network,
    /// A client with a domain of its own.
    stranger: usize,
    /// Two honest members.
    origin: usize,
    subscriber: usize,
}

/// Tries the abuse that the seed picks.
pub(super) fn try_one(
    network: &mut Network,
    population: &Population,
    seed: u64,
) -> Result<(), String> {
    // The rules suppose that every peer is honest.
    network.judged = false;
    let (up, stranger) = (network.up(), population.config(network.hosts.len(), 0, &SEEDS));
    let mut scene =
        Scene { stranger: network.add(stranger), network, origin: up[0], subscriber: up[1] };
    scene.network.call(scene.subscriber, Call::Subscribe(TagsCall { tags: vec![TAG.to_owned()] }));
    ABUSES[seed as usize % ABUSES.len()](&mut scene)
}

fn repeats(scene: &mut Scene) -> Result<(), String> {
    let flood = scene.posts(scene.stranger, 0..MAX_BATCH, scene.network.now());
    let honest = scene.posts(scene.origin, 1000..1001, scene.network.now());
    for relay in scene.holders(Ring::Relay, Ring::Relay.key(&tag())) {
        let mut publish = |from, records| {
            let level = scene.network.hosts[relay].disk.level(Ring::Relay, Ring::Relay.key(&tag()));
            let reply = scene.network.inject(
                from,
                relay,
                Publish { level, records, nonce: None }.into(),
                Trust::Confirmed,
            );
            if level == 0 { results(reply) } else { vec![Outcome::Ok] }
        };
        let first = publish(scene.stranger, flood.clone());
        let again = publish(scene.stranger, flood.clone());
        if first.iter().zip(again).any(|(&first, again)| first == Outcome::Ok && again != first) {
            return Err(format!("relay {relay} refuses a repeat of a record that it took"));
        } else if publish(scene.origin, honest.clone()) != [Outcome::Ok] {
            return Err(format!("after one origin's flood, relay {relay} refuses another's post"));
        }
    }
    Ok(())
}

/// One holder answers each `history` with one new post of its own, just below `before`.
fn padding(scene: &mut Scene) -> Result<(), String> {
    (0..5).for_each(|number| scene.publish(number));
    scene.network.run_for(20_000);
    let holders = scene.holders(Ring::Storage, Ring::Storage.key(&tag()));
    let liar =
        holders.into_iter().rfind(|&host| host != scene.origin).ok_or("the tag has one holder")?;
    let now = scene.network.now();
    scene.network.hosts[liar].lies = true;
    scene.network.lies_about = Some(Operation::History);
    scene.network.lie = Some(Box::new(move |config, request| {
        let Request::History(history) = request else { return Reply::Page(Page::default()) };
        let version = history.before.map_or(now, |before| now.min(before.version)) - 1;
        let records = vec![post(config, config, version as usize, version)];
        Reply::Page(Page { records, more: true, ..Page::default() })
    }));
    let query = HistoryQuery { tag: TAG.to_owned(), ..HistoryQuery::default() };
    match scene.network.ask(scene.origin, Call::History(query)) {
        Some(Ok(Answer::History(page))) if page.posts.len() == 5 && page.deferred.len() == 1 => {
            Ok(())
        }
        other => Err(format!("a holder that pads its pages holds a reader back: {other:?}")),
    }
}

/// The stranger signs in the origin's name, at a moment when the origin does not answer.
fn forgery(scene: &mut Scene) -> Result<(), String> {
    let [origin, stranger] =
        [scene.origin, scene.stranger].map(|host| &scene.network.hosts[host].config);
    let forged = post(origin, stranger, 0, scene.network.clock(scene.subscriber));
    let records = vec![forged.clone()];
    let store = Store {
        ring: Ring::Storage,
        level: 0,
        without: Vec::new(),
        records: records.clone(),
        nonces: Vec::new(),
    };
    for holder in scene.holders(Ring::Storage, forged.place().key) {
        scene.network.inject(scene.stranger, holder, store.clone().into(), Trust::Unconfirmed);
    }
    scene.network.inject(
        scene.stranger,
        scene.subscriber,
        Deliver { records }.into(),
        Trust::Unconfirmed,
    );
    scene.run_rounds(6);
    let is_held = |host: usize| {
        scene.network.hosts[host].disk.get(Shelf::Held(Ring::Storage), forged.id()).is_some()
    };
    if !scene.events().is_empty() {
        return Err("a subscriber has made an event of a forged post".to_owned());
    } else if scene.network.up().into_iter().any(is_held) {
        return Err("a holder keeps a forged post that its origin has disowned".to_owned());
    }
    Ok(())
}

fn old_post(scene: &mut Scene) -> Result<(), String> {
    let records = scene.posts(scene.stranger, 0..1, scene.network.now() - DAY);
    scene.network.inject(
        scene.stranger,
        scene.subscriber,
        Deliver { records }.into(),
        Trust::Confirmed,
    );
    if scene.events().is_empty() {
        Ok(())
    } else {
        Err("a post from before a subscription is an event".to_owned())
    }
}

fn endless_posts(scene: &mut Scene) -> Result<(), String> {
    let host = &mut scene.network.hosts[scene.subscriber];
    let earlier = host.disk.received("").1;
    let limit = MIN_DISK_LIMIT + earlier;
    let balance = Balance { disk_limit: Some(limit), ..host.config.balance.unwrap_or_default() };
    host.config = Config { balance: Some(balance), ..Config::clone(&host.config) }.into();
    scene.network.start(scene.subscriber, 0);
    let now = scene.network.clock(scene.subscriber);
    for (from, numbers) in
        [(scene.stranger, 0..256), (scene.stranger, 256..512), (scene.origin, 0..10)]
    {
        let records = scene.posts(from, numbers, now);
        scene.network.inject(from, scene.subscriber, Deliver { records }.into(), Trust::Confirmed);
    }
    let (events, honest) = (scene.events(), &scene.network.hosts[scene.origin].config.node);
    if events.iter().map(Record::size).sum::<u64>() > limit {
        return Err("a flood has filled a subscriber beyond its limit".to_owned());
    } else if events.iter().filter(|record| record.origin == *honest).count() < 10 {
        return Err("after one origin's flood, a subscriber refuses another's posts".to_owned());
    }
    Ok(())
}

/// A member decides the keys just before its own ID.
fn planted_splits(scene: &mut Scene) -> Result<(), String> {
    let machine = scene.network.hosts[scene.origin].machine.iter();
    let own =
        machine.flat_map(|m| m.positions(Ring::Storage)).next().ok_or("no position")?.own().id;
    let split = Some(Split { level: 1, version: scene.network.now(), load: 0, reach: 1 });
    for holder in scene.holders(Ring::Storage, own) {
        for key in (0..100).map(|number| own - Id::shifted(number, 0)) {
            let request = SplitRequest { ring: Ring::Storage, key, split, wish: None };
            scene.network.inject(scene.origin, holder, request.into(), Trust::Confirmed);
        }
    }
    scene.network.log = Some(Vec::new());
    scene.run_rounds(1);
    let mut sent = BTreeSet::new();
    for (host, request) in scene.network.log.take().unwrap_or_default() {
        if let Request::Split(SplitRequest { ring: Ring::Storage, key, .. }) = request {
            sent.insert((host, key));
        }
    }
    match (0..scene.stranger)
        .map(|host| sent.range((host, Id::ZERO)..=(host, Id::MAX)).count())
        .max()
    {
        Some(most) if most > 16 => {
            Err(format!("a host exchanges {most} planted splits in one round"))
        }
        _ => Ok(()),
    }
}

impl Scene<'_> {
    fn holders(&self, ring: Ring, key: Id) -> Vec<usize> {
        Truth::of(self.network, ring, |position| position.is_joined())
            .holders(key, &self.network.hosts[0].config.network)
    }

    fn posts(&self, host: usize, numbers: std::ops::Range<usize>, version: Millis) -> Vec<Record> {
        let config = &self.network.hosts[host].config;
        numbers.map(|number| post(config, config, number, version)).collect()
    }

    fn publish(&mut self, number: usize) {
        let uri =
            format!("https://{}/{TAG}{number}", self.network.hosts[self.origin].config.node.domain);
        self.network
            .call(self.origin, Call::Publish(PublishCall { uri, tags: vec![TAG.to_owned()] }));
    }

    fn events(&self) -> Vec<Record> {
        let events = self.network.hosts[self.subscriber].disk.events(0, usize::MAX).into_iter();
        events.map(|(_, event)| event.record).filter(|record| record.tag == tag()).collect()
    }

    fn run_rounds(&mut self, rounds: u64) {
        self.network.run_for(rounds * self.network.hosts[0].config.parameters.round_ms);
    }
}

fn tag() -> Tag {
    TAG.parse().expect("a valid tag")
}

/// A post in the name of `origin`, under the key of `signer`.
fn post(origin: &Config, signer: &Config, number: usize, version: Millis) -> Record {
    let uri = format!("https://{}/{TAG}{number}", origin.node.domain).parse().expect("a valid URI");
    let (node, network) = (origin.node.clone(), &origin.network.name);
    Record::sign(Statement::Post { uri }, tag(), version, node, network, &signer.secret)
}

fn results(reply: Option<Reply>) -> Vec<Outcome> {
    match reply {
        Some(Reply::Results(reply)) => reply.results,
        _ => Vec::new(),
    }
}
