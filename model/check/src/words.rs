//! Hosts, messages and actions in words.

use tagring_machine::{Position, Timer};
use tagring_spec::message::{Outcome, Reply, Request, SplitRequest};
use tagring_spec::{Peer, Record, Ring, Statement};

use crate::script::{Act, BySubject, Data, Subject, Word};
use crate::story::{Beat, Mishaps};
use crate::world::cast::name;
use crate::world::facts::View;
use crate::world::tables::{Message, MessageId, Stage};
use crate::world::{Action, HostId, HostSet, State, World, members_of};

/// Each host, and each message in flight.
pub(crate) fn state(world: &World, state: &State) -> Vec<String> {
    let hosts = (0..world.tables.cast.len()).map(|h| host(world, state, h));
    let cut = (state.past.cut_off != 0).then(|| format!("cut off: {}", names(state.past.cut_off)));
    hosts
        .chain(cut)
        .chain(state.messages.iter().map(|&id| format!("in flight: {}", message(world, id))))
        .collect()
}

pub(crate) fn action(world: &World, action: Action) -> String {
    match action {
        Action::Fire(host, timer) => format!("{} {}", name(host), duty(world, timer)),
        Action::RingRound(host) => format!("{} does a round of ring maintenance", name(host)),
        Action::Rest(host) => format!("{} sees no change for some rounds", name(host)),
        Action::Deliver(id) => message(world, id),
        Action::FireListing(.., listed) | Action::DeliverListing(_, listed) => {
            format!(
                "while rosters name {}, {}",
                names(listed),
                self::action(world, action.unlisted().0)
            )
        }
        Action::Withhold(id) => format!("withheld: {}", message(world, id)),
        Action::TimeOut { message: id, late: false } => format!("lost: {}", message(world, id)),
        Action::TimeOut { message: id, late: true } => {
            format!("timed out, but still on its way: {}", message(world, id))
        }
        Action::Duplicate(id) => format!("twice: {}", message(world, id)),
        Action::Crash(host) => format!("{} crashes for good", name(host)),
        Action::Stop(host) if world.tables.model.data.is_some_and(|data| data.loses_disks) => {
            format!("{} crashes, and loses its disk", name(host))
        }
        Action::Stop(host) => format!("{} crashes, and keeps its disk", name(host)),
        Action::Restart(host) => format!("{} restarts", name(host)),
        Action::Leave(host) => format!("{} starts to leave", name(host)),
        Action::Split(side) => format!("a partition cuts off {}", names(side)),
        Action::Heal => "the partition heals".to_owned(),
        Action::BeginOutage => "the origin's document can no longer be read".to_owned(),
        Action::EndOutage => "the origin's document can be read again".to_owned(),
        Action::Act(script) => format!("script {script} makes its next call"),
        Action::Tell(host, mishaps) => {
            let victim = host.map(|host| format!(", for {}", name(host)));
            let befallen = mishaps.into_iter().flatten();
            let befallen =
                befallen.map(|(n, mishap)| format!("; message {} is {}", n + 1, mishap.text()));
            format!("the story goes on{}", victim.into_iter().chain(befallen).collect::<String>())
        }
    }
}

pub(crate) fn act(world: &World, act: Act) -> String {
    let post = |post: u8| match world.tables.model.data.map_or(0, |data| data.posts.len()) {
        1 => "the post".to_owned(),
        _ => format!("post {}", post + 1),
    };
    let what = match act {
        Act::Subscribe => "subscribes".to_owned(),
        Act::Unsubscribe => "unsubscribes".to_owned(),
        Act::Publish(n) | Act::PublishEarlier(n) => format!("publishes {}", post(n)),
        Act::Retract(n) => format!("retracts {}", post(n)),
        Act::Page => "asks for the next page".to_owned(),
        Act::LookUp(_) => "looks the key up".to_owned(),
        Act::Beat(_) => unreachable!("a beat is no call"),
    };
    format!("{} {what}", name(world.tables.cast.actor(act)))
}

/// The next act of a story, with the messages that its mishaps befall.
pub(crate) fn told(
    world: &mut World,
    state: &State,
    host: Option<HostId>,
    mishaps: Mishaps,
) -> String {
    let mut text = match world.next_act(state, 0).expect("it was offered") {
        Act::Beat(it) => beat(world, it, host),
        call => act(world, call),
    };
    let exposed = world.exposed(state, host, mishaps);
    for (number, mishap) in mishaps.into_iter().flatten() {
        text += &format!("; {}: {}", mishap.text(), message(world, exposed[usize::from(number)]));
    }
    text
}

fn beat(world: &World, beat: Beat, victim: Option<HostId>) -> String {
    let origin = name(world.tables.cast.origin);
    match (beat, victim) {
        (Beat::Round | Beat::Quiet(1), _) => "a round passes".to_owned(),
        (Beat::Quiet(rounds), _) => format!("{rounds} rounds pass"),
        (Beat::Sweep, _) => "each host sweeps, and catches up".to_owned(),
        (Beat::Crash, Some(host)) => action(world, Action::Crash(host)),
        (Beat::Stop, Some(host)) => action(world, Action::Stop(host)),
        (Beat::Leave, Some(host)) => action(world, Action::Leave(host)),
        (Beat::CutOff, Some(host)) => action(world, Action::Split(1 << host)),
        (Beat::Crash | Beat::Stop | Beat::Leave | Beat::CutOff, None) => "no host fails".to_owned(),
        (Beat::Heal, _) => action(world, Action::Heal),
        (Beat::Start, _) => "the hosts that are waiting start".to_owned(),
        (Beat::BeginOutage, _) => action(world, Action::BeginOutage),
        (Beat::EndOutage, _) => action(world, Action::EndOutage),
        (Beat::BackUp, _) => format!("{origin} makes a backup"),
        (Beat::Restore, _) => format!("{origin} restarts from its backup"),
        (Beat::Enquire, _) => {
            "each host gets calls and requests that it answers by itself".to_owned()
        }
        (Beat::Read, _) => "history is read with each limit and bound".to_owned(),
        (Beat::LookUp, _) => "each host looks each ID up".to_owned(),
    }
}

fn duty(world: &World, timer: Timer) -> String {
    let on = |ring: Ring| {
        if world.tables.model.rings.len() > 1 {
            format!(" on the {ring} ring")
        } else {
            String::new()
        }
    };
    match timer {
        Timer::Stabilise(ring) => format!("stabilises, or tries to join{}", on(ring)),
        Timer::CheckPredecessor(ring) => format!("checks its predecessor{}", on(ring)),
        Timer::SelfLookup { ring, .. } => format!("starts a self-lookup{}", on(ring)),
        Timer::Repair(ring) => format!("starts repair{}", on(ring)),
        Timer::Balance { .. } => "looks for a move or a wish".to_owned(),
        Timer::Splits(_) => "shares the split".to_owned(),
        Timer::Outbox => "retries its outbox".to_owned(),
        Timer::CatchUp { .. } => "catches up".to_owned(),
        Timer::Recheck => "tries to confirm the records that it does not know".to_owned(),
        Timer::Alert(ring) => format!("alerts the other holders{}", on(ring)),
        Timer::Roster { .. } => "reads a partner's roster".to_owned(),
        Timer::Sweep => "begins a sweep".to_owned(),
        Timer::Early => "acts before its next round".to_owned(),
        Timer::Round => "begins a round".to_owned(),
        Timer::LeaveDeadline => "runs out of time for leaving".to_owned(),
        Timer::Gather => "starts to gather inputs".to_owned(),
        Timer::Flush => "sends what it has gathered".to_owned(),
        Timer::Expire => "deletes what has expired".to_owned(),
        Timer::Renew => "renews what is due".to_owned(),
        other => format!("fires {other:?}"),
    }
}

pub(crate) fn host(world: &World, state: &State, host: HostId) -> String {
    let (facts, rings) = (world.facts(state, host), world.tables.model.rings);
    if !facts.up {
        return format!("{} down", name(host));
    }
    let mut parts: Vec<String> = (rings.iter().filter(|_| host < world.tables.model.hosts()))
        .map(|&ring| {
            let label = if rings.len() > 1 { format!("{ring}: ") } else { String::new() };
            label + &facts.view(ring).map_or("not a member".to_owned(), neighbours)
        })
        .collect();
    if world.tables.model.moves() && !facts.positions.is_empty() {
        parts = facts.positions.iter().map(|member| position(world, member)).collect();
    }
    parts.extend((facts.listed != 0).then(|| format!("roster [{}]", names(facts.listed))));
    parts.extend(facts.split.map(|split| format!("level {} reach {}", split.level, split.reach)));
    let records = |words: BySubject<Word>| {
        let said = world.subjects().filter(move |&subject| words[subject] != Word::None);
        said.map(move |subject| record(world, subject, words[subject]))
    };
    parts.extend(records(facts.held).map(|record| format!("holds {record}")));
    parts.extend(records(facts.stored).map(|record| format!("knows {record} is stored")));
    parts.extend(facts.outbox.then(|| "has a record in its outbox".to_owned()));
    for &(subject, word) in &facts.events {
        parts.push(format!("has announced {}", record(world, subject, word)));
    }
    format!(
        "{} {}",
        name(host),
        if parts.is_empty() { "idle".to_owned() } else { parts.join(", ") }
    )
}

/// A message as it arrives in `state`, or fails to.
pub(crate) fn arrival(world: &World, state: &State, id: MessageId) -> String {
    let Message { asker, asked, stage, .. } = world.tables.message(id);
    let Stage::Request(_) = stage else { return message(world, id) };
    if world.arrives(state, id) {
        format!("{} gets {}", name(*asked), request(world, id))
    } else if !world.facts(state, *asked).up {
        format!("{} finds {} down", request(world, id), name(*asked))
    } else {
        format!("{} does not get from {} to {}", request(world, id), name(*asker), name(*asked))
    }
}

/// As in "A's store of the post".
fn request(world: &World, id: MessageId) -> String {
    let message = world.tables.message(id);
    let late = if message.wanted { "" } else { "late " };
    let cargo = match &message.stage {
        Stage::Request(request) => cargo(world, request),
        _ => String::new(),
    };
    format!("{}'s {late}{}{cargo}", name(message.asker), message.operation.name())
}

fn message(world: &World, id: MessageId) -> String {
    let message = world.tables.message(id);
    let (asker, asked, operation) =
        (name(message.asker), name(message.asked), message.operation.name());
    let list = |peers: &[Peer]| {
        peers.iter().map(|peer| name(world.tables.cast.host_at(&peer.url))).collect::<String>()
    };
    let content = match &message.stage {
        Stage::Request(_) => return format!("{} to {asked}", request(world, id)),
        Stage::Serving(_) => return format!("{asked} works on {asker}'s {operation}"),
        Stage::Reply(None) => return format!("{asker}'s {operation} to {asked} fails"),
        Stage::Reply(Some(Reply::Neighbourhood(view))) => {
            neighbours(&View::new(view.predecessor.as_ref(), &view.successors, &world.tables.cast))
        }
        Stage::Reply(Some(Reply::Referral(referral))) => {
            format!("closer [{}] beyond [{}]", list(&referral.closer), list(&referral.beyond))
        }
        Stage::Reply(Some(Reply::Results(reply))) => {
            let results = reply.results.iter().map(outcome).collect::<Vec<_>>().join(", ");
            match reply.receipts.len() {
                0 => results,
                1 => format!("{results}, with a receipt"),
                count => format!("{results}, with {count} receipts"),
            }
        }
        Stage::Reply(Some(Reply::Alerted(_) | Reply::Resending(_))) => "ok".to_owned(),
        Stage::Reply(Some(Reply::Digests(reply))) => {
            format!("a digest of {}", reply.digests.iter().map(|d| d.count).sum::<u64>())
        }
        Stage::Reply(Some(Reply::Holding(reply))) => {
            format!("level {}, {} held", reply.split.map_or(0, |split| split.level), reply.held)
        }
        Stage::Reply(Some(Reply::Load(reply))) => {
            format!("load {} of {}", reply.load, reply.capacity)
        }
        Stage::Reply(Some(reply)) => {
            let more = matches!(reply, Reply::Page(page) if page.more);
            format!(
                "{}{}",
                records(world, reply.records()),
                if more { ", and has more" } else { "" }
            )
        }
    };
    format!("{asker} hears from {asked}: {content}")
}

fn cargo(world: &World, request: &Request) -> String {
    match request {
        Request::Split(SplitRequest { split, wish, .. }) => {
            let wish = if wish.is_some() { ", with a wish" } else { "" };
            format!(" at level {}{wish}", split.map_or(0, |split| split.level))
        }
        Request::Forward(group) => {
            let host = |lease: &Record| name(world.tables.cast.host_at(&lease.origin.url));
            format!(" of the group [{}]", group.subscriptions.iter().map(host).collect::<String>())
        }
        _ if request.records().is_empty() => String::new(),
        _ => format!(" of {}", records(world, request.records())),
    }
}

fn records(world: &World, records: &[Record]) -> String {
    let called = |each: &Record| match world.tables.cast.reading(each) {
        Some((subject, word)) => record(world, subject, word),
        None => format!("{each:?}"),
    };
    match records {
        [] => "no record".to_owned(),
        _ => records.iter().map(called).collect::<Vec<_>>().join(" and "),
    }
}

pub(crate) fn record(world: &World, subject: Subject, word: Word) -> String {
    let data = world.tables.model.data.unwrap_or(Data::PLAIN);
    let Subject::Listing { post, tag } = subject else {
        return match word {
            Word::Withdrawn => "the unsubscription",
            Word::SaidAgain => "the new subscription",
            _ => "the subscription",
        }
        .to_owned();
    };
    let kind = match word {
        Word::Withdrawn => "retraction",
        Word::SaidAgain => "new post",
        _ => "post",
    };
    match (data.posts.len(), data.tags().len()) {
        (1, 1) => format!("the {kind}"),
        (_, 1) => format!("{kind} {}", post + 1),
        _ => format!("{kind} {} #{}", post + 1, world.tables.cast.tag(tag)),
    }
}

/// What a rule says of a breach, with the trace's names for hosts and records.
pub(crate) fn breach(world: &World, how: &str) -> String {
    let (cast, mut how) = (&world.tables.cast, how.to_owned());
    for subject in world.subjects() {
        let (statement, tag) = match subject {
            Subject::Listing { post, tag } => {
                (Statement::Post { uri: cast.uris[usize::from(post)].clone() }, tag)
            }
            Subject::Lease => (Statement::Subscription, 0),
        };
        let (tag, author) = (cast.tag(tag), cast.peer(cast.author(subject)));
        let id = format!("{:.6}", statement.record_id(tag, &author.domain));
        let kinds = [
            ("post", Word::Said),
            ("retraction", Word::Withdrawn),
            ("subscription", Word::Said),
            ("unsubscription", Word::Withdrawn),
        ];
        for (kind, word) in kinds {
            how = how.replace(&format!("the {kind} {id} of #{tag}"), &record(world, subject, word));
        }
        how = how.replace(
            &format!("the record {id}"),
            &format!("a version of {}", record(world, subject, Word::Said)),
        );
    }
    for (host, peer) in (0..).zip(&cast.peers) {
        let letter = name(host).to_string();
        how =
            how.replace(peer.url.as_str(), &letter).replace(&format!("{}#", peer.domain), &letter);
    }
    how
}

fn outcome(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Ok => "ok",
        Outcome::Missing => "missing",
        Outcome::Refused(code) => code.as_str(),
    }
}

fn position(world: &World, member: &Position) -> String {
    if member.is_joined() {
        placed(world, member.own(), member.predecessor(), member.successors())
    } else {
        format!("{} joining", called(world, member.own()))
    }
}

/// One of a host's positions, with its neighbours.
pub(crate) fn placed(world: &World, own: &Peer, before: Option<&Peer>, after: &[Peer]) -> String {
    let predecessor = before.map_or("-".to_owned(), |peer| called(world, peer));
    let successors: Vec<String> = after.iter().map(|peer| called(world, peer)).collect();
    format!("{} pred {predecessor} succ [{}]", called(world, own), successors.join(" "))
}

/// A letter for the host, and a digit for the index.
fn called(world: &World, peer: &Peer) -> String {
    format!("{}{}", name(world.tables.cast.host_at(&peer.url)), peer.index)
}

pub(crate) fn neighbours(view: &View) -> String {
    let successors: String = view.successors.iter().copied().map(name).collect();
    format!("pred {} succ [{successors}]", view.predecessor.map_or('-', name))
}

pub(crate) fn names(set: HostSet) -> String {
    members_of(set).map(name).collect()
}
