//! What a story asks a host besides its script: calls and requests that need no other host to answer.
//!
//! The rules judge the answers. So each of these only has to reach a case that no script does.

use tagring_machine::{Caller, Input, Output};
use tagring_spec::local::{
    Answer, Call, EventsQuery, PostQuery, PublishCall, RetractCall, TagsCall,
};
use tagring_spec::message::{Forward, LoadRequest, Missed, Reply, Request, RosterRequest};
use tagring_spec::{Id, Millis, Record, Ring, Statement};
use tagring_watch::Known;

use super::HostId;
use super::cast::{Cast, NOW};

/// The limit, `since` and `until` of each way to read history. Versions are `NOW`, or near it.
pub(super) const QUERIES: [(usize, Option<Millis>, Option<Millis>); 6] = [
    (1, None, None),
    (2, None, None),
    (100, None, None),
    (2, Some(NOW), None),
    (1, None, Some(NOW)),
    (2, None, Some(NOW + 1)),
];

const ENQUIRER: Caller = Caller(u64::MAX - 3);

type Ask<'a> = &'a mut dyn FnMut(Input) -> Vec<Output>;

/// What changes the host comes last.
pub(super) fn enquire(cast: &Cast, host: HostId, ask: Ask) {
    read_events(ask);
    let config = cast.config(host);
    if config.balance.is_some() {
        ask_loads(cast, host, ask);
    }
    if config.roster {
        read_roster(cast, host, ask);
    }
    if config.forward.is_some() {
        ask_of_feeds(cast, host, ask);
    }
    for one in calls(cast, host) {
        call(one, ask);
    }
}

fn call(call: Call, ask: Ask) -> Option<Answer> {
    ask(Input::Call { caller: ENQUIRER, call }).into_iter().find_map(|output| match output {
        Output::Answer { answer, .. } => answer.ok(),
        _ => None,
    })
}

fn request(cast: &Cast, (from, to): (HostId, HostId), request: Request, ask: Ask) -> Option<Reply> {
    let input = cast.documents.request(from.into(), to.into(), ENQUIRER, request, Known::default());
    ask(input.ok()?).into_iter().find_map(|output| match output {
        Output::Reply { reply, .. } => reply.ok(),
        _ => None,
    })
}

/// From the start and from `now`, and then from each cursor of those answers.
fn read_events(ask: Ask) {
    for (after, limit) in [(None, 1), (None, 2), (None, 100), (Some("now".to_owned()), 100)] {
        let query = |after| Call::Events(EventsQuery { after, limit: Some(limit), wait_ms: None });
        let Some(Answer::Events(given)) = call(query(after), ask) else { continue };
        let cursors = given.events.into_iter().map(|event| event.cursor);
        for cursor in [given.cursor].into_iter().chain(cursors) {
            call(query(Some(cursor)), ask);
        }
    }
}

fn ask_loads(cast: &Cast, host: HostId, ask: Ask) {
    let (own, key) = (cast.peer(host).id, Ring::Storage.key(cast.tag(0)));
    let ids = vec![own, own - Id::ONE, own + Id::ONE, key, key - Id::ONE];
    for ring in Ring::ALL {
        request(cast, (host, host), LoadRequest { ring, ids: ids.clone() }.into(), ask);
    }
}

fn read_roster(cast: &Cast, host: HostId, ask: Ask) {
    for since in [0].into_iter().chain((0..=cast.len()).map(|later| NOW + u64::from(later))) {
        request(cast, (host, host), RosterRequest { since, entry: None }.into(), ask);
    }
}

/// Each other host misses batches that the feed has or lacks, and gives the host a group.
fn ask_of_feeds(cast: &Cast, host: HostId, ask: Ask) {
    let (tag, first) = (cast.tag(0), NOW * 1000);
    let others = || (0..cast.len()).filter(move |&other| other != host);
    for after in [first + 100, first - 100, first + 1, first] {
        for from in others() {
            request(cast, (from, host), Missed { tag: tag.clone(), after }.into(), ask);
        }
    }
    let of = cast.config(cast.subscriber);
    let (statement, name) = (Statement::Subscription, &of.network.name);
    let lease = Record::sign(statement, tag.clone(), NOW, of.node.clone(), name, &of.secret);
    for subscriptions in [vec![lease], Vec::new()] {
        for from in others() {
            let group =
                Forward { tag: tag.clone(), depth: 1, subscriptions: subscriptions.clone() };
            request(cast, (from, host), group.into(), ask);
        }
    }
}

fn calls(cast: &Cast, host: HostId) -> Vec<Call> {
    let uri = |name: &str| format!("https://{}/{name}", cast.peer(host).domain);
    let (first, new, unknown) = (&cast.uris[0].to_string(), &uri("new"), &uri("unknown"));
    let typed = |tags: &[&str]| tags.iter().map(|&tag| tag.to_owned()).collect::<Vec<_>>();
    let post = |uri: &str| Call::Post(PostQuery { uri: uri.to_owned() });
    let publish =
        |uri: &str, tags| Call::Publish(PublishCall { uri: uri.into(), tags: typed(tags) });
    let retract = |uri: &str, tags: Option<&[&str]>| {
        Call::Retract(RetractCall { uri: uri.to_owned(), tags: tags.map(typed) })
    };
    let only_named = TagsCall { tags: typed(&["cafe", "milk"]), only_named: Some(true) };
    vec![
        Call::Status,
        Call::Subscriptions,
        post(first),
        post(unknown),
        retract(unknown, None),
        publish("no URI", &["cafe"]),
        publish("https://elsewhere.example/1", &["cafe"]),
        publish(new, &["cafe", "#"]),
        publish(new, &["cafe", "CAFE", "milk"]),
        publish(new, &["milk", "sugar"]),
        retract(new, Some(&["milk", "#"])),
        retract(new, Some(&["milk"])),
        retract(new, None),
        retract(unknown, Some(&["cafe"])),
        Call::Subscribe(TagsCall::of(typed(&["milk", "#"]))),
        Call::Subscribe(TagsCall::of(typed(&["milk", "sugar"]))),
        Call::Subscribe(only_named),
        Call::Unsubscribe(TagsCall::of(typed(&["milk", "salt"]))),
        Call::Status,
    ]
}
