//! The words and the small stagings that cases share.

use std::net::{IpAddr, Ipv6Addr};

pub(super) use serde_json::{Value, json};
use tagring_spec::Domain;
pub(super) use tagring_spec::adapter::Capacity;
pub(super) use tagring_spec::limits::{CLOCK_SKEW, DAY, LEASE, MAX_BODY, POST_LIFETIME};
use tagring_spec::local::{Event, Kind};
pub(super) use tagring_spec::message::Outcome::{Missing, Ok as Taken, Refused};
pub(super) use tagring_spec::message::{self as wire, Operation as Op, Request};
pub(super) use tagring_spec::{
    Code, Id, Millis, Profile, Record, Ring, SecretKey, Split, Statement, Tag,
};

pub(super) use super::Cases;
pub(super) use tagring_runner::error::{Check, Citing, expect, fail};
pub(super) use tagring_runner::rig::{AMPLE, Change, HOT, Rig, View, refused};
pub(super) use tagring_runner::world::Who::{Author, Node, Peer as P, Visitor};
pub(super) use tagring_runner::world::{Act, Who, parsed};

pub(super) const HOUR: Millis = DAY / 24;
/// The operations on which a position's neighbours are read.
pub(super) const UPKEEP: &[Op] = &[Op::Notify, Op::Neighbours];
/// The operations that ask for an acknowledgement.
pub(super) const ACKS: &[Op] = &[Op::Store, Op::Offer];
/// The rounds within which a node deletes what has expired, once its clock has moved on for good.
pub(super) const CLEAN_UP: u64 = 8;
/// Where the node sits in a case whose layout must not depend on the seed.
pub(super) const FIXED: u64 = tagring_runner::rig::TURN / 7;
pub(super) const NOBODY: Vec<Who> = Vec::new();

/// The scripted peers with these numbers.
pub(super) fn peers(numbers: impl IntoIterator<Item = usize>) -> Vec<Who> {
    numbers.into_iter().map(P).collect()
}

pub(super) fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

/// Fails unless `holds`.
pub(super) fn ensure(holds: bool, expected: &str, came: impl std::fmt::Debug) -> Check {
    if holds {
        tagring_runner::story::checked(|| expected.to_owned());
        Ok(())
    } else {
        fail(expected, tagring_runner::error::excerpt(format!("{came:?}").as_bytes()))
    }
}

/// A key that no node document lists.
pub(super) fn other_key() -> SecretKey {
    SecretKey::from_seed([7; 32])
}

/// The same record, signed with another key.
pub(super) fn signed_with(t: &Rig, record: &Record, secret: &SecretKey) -> Record {
    let (network, origin) = (t.with(|w| w.network.name.clone()), record.origin.clone());
    Record::sign(
        record.statement.clone(),
        record.tag.clone(),
        record.version,
        origin,
        &network,
        secret,
    )
}

/// A post's URI; the text of any other record is empty.
pub(super) fn uri_of(record: &Record) -> String {
    match &record.statement {
        Statement::Post { uri } => uri.to_string(),
        _ => String::new(),
    }
}

/// `count` posts under a tag, oldest first, a millisecond apart and ending now.
pub(super) fn posts(t: &Rig, tag: &Tag, count: u64) -> Vec<Record> {
    let now = t.now();
    (0..count).rev().map(|age| t.post(tag, now - age)).collect()
}

/// The sum of these records' sizes.
pub(super) fn size(records: &[Record]) -> u64 {
    records.iter().map(Record::size).sum()
}

/// Another address in the /48 of a peer, in the /64 with this number.
pub(super) fn neighbouring_address(t: &Rig, who: Who, subnet: u16) -> IpAddr {
    let IpAddr::V6(address) = t.peer(who).address else { unreachable!("local addresses are IPv6") };
    Ipv6Addr::from_bits(address.to_bits() | u128::from(subnet) << 64).into()
}

/// Lists six more positions of a peer's /48, each with a domain, an address and an index of its own.
/// Hashes place them, so a case that needs them at certain places lays out from [`FIXED`].
pub(super) fn crowd(t: &Rig, who: Who) {
    for index in 1..=6 {
        let twin = t.extra(Some((neighbouring_address(t, who, index.into()), index)));
        t.with(|w| w.party(twin).listed.extend(Ring::ALL));
    }
    t.note(format!("the net of {who:?} has six more positions"));
}

/// The owners of a tag's four keys.
pub(super) fn owners(t: &Rig, ring: Ring, tag: &Tag) -> Vec<Who> {
    let keys = tagring_spec::placement::replica_keys(ring.key(tag));
    keys.iter().map(|&key| t.with(|w| w.who(&w.clockwise(ring, key)[0]))).collect()
}

/// Whether a tag's keys have four owners, of which some share a net.
pub(super) fn lands_on_one_net(t: &Rig, ring: Ring, tag: &Tag) -> bool {
    let owners = owners(t, ring, tag);
    let distinct = owners.iter().collect::<std::collections::BTreeSet<_>>().len();
    distinct == 4 && owners != t.holders(ring, tag)
}

/// Lists the odd peers only on the relay ring, and the even ones only on the storage ring. The
/// first stays on both, as a seed.
pub(super) fn part_the_rings(t: &Rig, count: usize) {
    t.note("odd peers are on the relay ring alone, and even ones on the storage ring");
    t.with(|w| (2..=count).for_each(|n| _ = w.party(P(n)).listed.remove(&Ring::ALL[n % 2])));
}

/// Starts a client of five peers that follows a new tag.
pub(super) fn follower(t: &Rig) -> Check<Tag> {
    t.client(5)?;
    let tag = t.tag();
    t.app().subscribe(&tag)?;
    Ok(tag)
}

/// Causes a gap, so that the short bound of catching up holds: the node has to refuse a post for now.
pub(super) fn gap(t: &Rig, tag: &Tag) -> Check {
    let early = t.sign(Visitor, Statement::Post { uri: t.uri(Visitor) }, tag, t.now() + DAY);
    let what = "the result for a post from the future, which is a gap";
    expect(what, vec![Refused(Code::FromFuture)], t.deliver(&[early])?).citing("REC-6")
}

/// Whether a request is a step of a lookup.
pub(super) fn is_of_a_lookup(request: &Request) -> bool {
    matches!(request, Request::Lookup(_) | Request::Neighbours(_))
}

/// The node's events, each under the name of its record.
pub(super) fn events(t: &Rig) -> Check<Vec<String>> {
    t.app().events()?.iter().map(name_of).collect()
}

/// The name of an event's record. An event whose `uri` is not that record's has none.
pub(super) fn name_of(event: &Event) -> Check<String> {
    let kind = if event.event == Kind::Post { "post" } else { "retraction" };
    let name = name(kind, record_id(event), &event.tag, event.version, &event.origin);
    match &event.uri {
        Some(uri) if Id::hash(&[uri.as_str().as_bytes()]) == event.uri_hash => Ok(name),
        None if event.event == Kind::Retraction => Ok(name),
        uri => {
            let expected = format!("in the event of {name}, the `uri` that has its `uri_hash`");
            fail(expected, json!(uri).to_string()).citing("API-7")
        }
    }
}

pub(super) fn record_id(event: &Event) -> Id {
    Statement::Retraction { uri_hash: event.uri_hash }.record_id(&event.tag, &event.origin)
}

pub(super) fn event_of(record: &Record) -> String {
    name(record.statement.kind(), record.id(), &record.tag, record.version, &record.origin.domain)
}

/// As a record prints itself, so that a failure calls it and its event by one name.
fn name(kind: &str, id: Id, tag: &Tag, version: Millis, origin: &Domain) -> String {
    format!("{kind} {id:.8} of #{tag} v{version} by {origin}")
}

pub(super) fn events_of(records: &[Record]) -> Vec<String> {
    records.iter().map(event_of).collect()
}

/// The URIs in a tag's history, over all pages.
pub(super) fn history(t: &Rig, tag: &Tag, query: &[(&str, &str)]) -> Check<Vec<String>> {
    let pages = t.app().history(tag, query)?.into_iter();
    Ok(pages.flat_map(|page| page.posts).map(|post| post.uri.to_string()).collect())
}

pub(super) fn selection(tag: &Tag, since: Millis, limit: usize) -> wire::Selection {
    wire::Selection { tag: tag.clone(), since, limit }
}

/// Starts the node in the fullest role that it has: alone on a ring, or else as a client.
pub(super) fn start_anyhow(t: &Rig, seeds: &[Who]) -> Check {
    t.start(if t.bench.claims(Profile::Ring) { &t.rings } else { &[] }, seeds)
}

/// A valid request that any node takes, and whose effect can be seen: a `notify` from a closer
/// predecessor, or to a node that is only a client, a `deliver`.
pub(super) struct Errand {
    pub(super) from: Who,
    pub(super) request: Request,
}

impl Errand {
    /// Starts the node. It has not yet read the sender's document.
    pub(super) fn new(t: &Rig) -> Check<Self> {
        if t.bench.claims(Profile::Ring) {
            t.member(2)?;
            let from = t.between(P(2), Node);
            return Ok(Self { from, request: t.notify_from(from, t.ring()).into() });
        }
        let records = vec![t.post(&follower(t)?, t.now())];
        Ok(Self { from: t.extra(None), request: wire::Deliver::from(records).into() })
    }

    pub(super) fn draft(&self, t: &Rig) -> tagring_runner::rig::Draft {
        t.draft(self.from, self.request.clone())
    }

    pub(super) fn is_taken(&self, t: &Rig, signed: &tagring_runner::rig::Signed) -> Check {
        t.reply::<Value>(&self.request, &t.transmit(signed)?)?;
        expect("the request has its effect", true, self.had_effect(t)?)
    }

    /// A refusal needs the right code, no effect, and a node that still answers.
    pub(super) fn is_refused(
        &self,
        t: &Rig,
        signed: &tagring_runner::rig::Signed,
        codes: &[Code],
    ) -> Check {
        refused(&t.transmit(signed)?, codes)?;
        expect("the refused request has an effect", false, self.had_effect(t)?).citing("MSG-5")
    }

    fn had_effect(&self, t: &Rig) -> Check<bool> {
        match self.request {
            Request::Notify(_) => Ok(t.view()?.predecessor == Some(self.from)),
            _ => Ok(!events(t)?.is_empty()),
        }
    }
}

/// Starts the node in the role that answers `operation`, and gives a valid request of the author.
pub(super) fn valid_request(t: &Rig, operation: Op) -> Check<Request> {
    if operation == Op::Load {
        t.declare(AMPLE);
    }
    let tag = if matches!(operation, Op::Deliver | Op::Roster | Op::Forward) {
        follower(t)?
    } else {
        t.member(3).map(|()| t.tag())?
    };
    let (ring, records) = (t.ring(), vec![t.post(&tag, t.now())]);
    let held = [t.record(&tag, t.now())];
    Ok(match operation {
        Op::Lookup => wire::Lookup { ring, key: Id::ONE }.into(),
        Op::Neighbours => wire::Neighbours { ring, to: t.id(Node) }.into(),
        Op::Notify => t.notify_from(P(3), ring).into(),
        Op::Publish => wire::Publish { level: 0, records, nonce: None }.into(),
        Op::Deliver => wire::Deliver::from(records).into(),
        Op::Store => t.store_request(&held, &[]).into(),
        Op::Offer => t.offer_request(&held, &[]).into(),
        Op::Compare => {
            wire::Compare { ring, since: 0, ranges: vec![tagring_spec::digest::Range::ALL] }.into()
        }
        Op::History => wire::History { selection: selection(&tag, 0, 10), before: None }.into(),
        Op::Changes => {
            wire::Changes { selection: selection(&tag, 0, 10), cursor: None, have: None }.into()
        }
        Op::Fetch => wire::Fetch { ids: vec![records[0].id()] }.into(),
        Op::Split => {
            wire::SplitRequest { ring, key: ring.key(&tag), split: None, wish: None }.into()
        }
        Op::Load => wire::LoadRequest { ring, ids: vec![Id::ONE] }.into(),
        Op::Alert => wire::Alert { ring }.into(),
        Op::Forward => super::feeds::valid_forward(t, tag)?,
        Op::Missed => super::feeds::valid_missed(t, tag)?,
        Op::Roster => wire::RosterRequest { since: 0, entry: None }.into(),
    })
}

/// Who sends the request that [`valid_request`] gives.
pub(super) fn sender_of(operation: Op) -> Who {
    if operation == Op::Notify { P(3) } else { Author }
}

/// The profiles with which a node answers `operation`.
pub(super) fn profiles_of(operation: Op) -> Vec<Profile> {
    match operation {
        Op::Missed => vec![Profile::Forward, Profile::Relay],
        _ => vec![profile_of(operation)],
    }
}

/// A profile that answers `operation`.
pub(super) fn profile_of(operation: Op) -> Profile {
    match operation {
        Op::Lookup | Op::Neighbours | Op::Notify => Profile::Ring,
        Op::Publish => Profile::Relay,
        Op::Deliver => Profile::Client,
        Op::Load => Profile::Balance,
        Op::Roster => Profile::Roster,
        Op::Forward | Op::Missed => Profile::Forward,
        _ => Profile::Storage,
    }
}
