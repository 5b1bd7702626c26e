//! Full batches of the greatest size, in every operation.

use tagring_spec::limits::{MAX_BATCH, MAX_TAG, MAX_TAGS_PER_CALL, MAX_URI, MAX_URL};
use tagring_spec::{Peer, PostUri};

use crate::contents::*;
use crate::outbox::{are_stored, signed};
use crate::passage::Passage;
use crate::records::{ALL, Door};
use crate::support::*;

pub(super) fn cases(s: &mut Cases) {
    for &door in ALL {
        s.needs(&[door.profile()]);
        let requirements = format!("{} MSG-1", door.duty());
        s.add(format!("awkward/{}/largest-batch", door.name()), &requirements, move |t| {
            let mut passage = Passage::open(t, door, 1)?;
            // Pieces then end in the middle of a character.
            t.on(&[], &[Op::History, Op::Changes], "reply in chunks", Act::Chunked);
            let batch = largest_batch(t, &mut passage)?;
            passage.bring(t, &batch)?;
            passage.shows(t)?;
            if matches!(door, Door::Store(_)) {
                reach_their_holders(t, 4, &batch).citing("REPAIR-2")?;
            }
            Ok(())
        });
    }
    s.needs(&[Profile::Client]);
    s.add("awkward/api/largest-posts", "API-2 PUB-5 MSG-1", publishes).tick();
    s.needs(&[Profile::Storage]);
    s.add("awkward/receipts/one-for-each-of-256-nonces", "STORE-6 STORE-7 MSG-1", signs_receipts);
    s.needs(&[Profile::Relay]);
    s.add("awkward/receipts/of-four-holders-for-256-posts", "RELAY-6 MSG-1", |t| {
        t.member(4)?;
        let (records, nonce) = (posts(t, &t.held_tag(), MAX_BATCH as u64), Some(Id::MAX));
        let reply: wire::Results = t.ask(Author, wire::Publish { level: 0, records, nonce })?;
        let named: usize = reply.receipts.iter().map(|receipt| receipt.entries.len()).sum();
        expect("how many entries the receipts in the reply to `publish` have", 4 * MAX_BATCH, named)
    });
    s.needs(&[Profile::Ring]);
    s.add("awkward/ring/longest-names", "RING-7 RING-2 ID-2", |t| {
        longest_names(t, 3);
        t.join(&[P(2)])?;
        t.restart_as_member()?;
        t.within(2, "its neighbours", t.ideal_view(t.ring()), || t.view()).citing("RING-2")
    });
    s.needs(&[Profile::Roster]);
    s.add("awkward/roster/largest-page", "ROSTER-5 ROSTER-4 MSG-1", |t| {
        t.allow_many_connections()?;
        t.lay_out(1);
        let entry = |n: usize| {
            let who =
                t.extra(Some((parsed(&format!("2001:db8:{n:x}:ffff:ffff:ffff:ffff:ffff")), 0)));
            lengthen(t, who, &format!("z{n}"));
            let (own, all) = (t.entry(who), || (0..16).collect::<Vec<u8>>());
            t.with(|w| {
                w.enter(who, &[]);
                let (name, secret) = (&w.network.name, &w.parties[&who].secret);
                tagring_spec::RosterEntry::sign(
                    own.node(),
                    own.address,
                    [all(), all()],
                    own.version,
                    name,
                    secret,
                )
            })
        };
        let entries: Vec<_> = (0..MAX_BATCH).map(entry).collect();
        t.enter(&[P(1)], &entries);
        t.start(&[], &[P(1)])?;
        let bound = crate::entries::FIRST_READING;
        soon_none(t, bound, "entries that its roster lacks", || t.untaken(&entries))
    })
    .tick();
}

/// Gives a party the longest domain and the longest URL, both with this end. The node must not
/// know it yet.
pub(super) fn lengthen(t: &Rig, who: Who, end: &str) {
    t.with(|w| {
        let (network, base) = (w.network.clone(), w.party(Author).node.url.to_string());
        let (label, party) = ("d".repeat(63), w.party(who));
        party.node.domain = parsed(&format!("{label}.{label}.{label}.{end:d>61}"));
        let stem = base.rsplit_once('/').map_or("", |(stem, _)| stem);
        party.node.url = parsed(&format!("{stem}/{end:~>0$}", MAX_URL - stem.len() - 1));
        (party.document.domain, party.document.url) =
            (party.node.domain.clone(), party.node.url.clone());
        let moved = |at: &Peer| Peer::derive(&party.node, at.address, at.index, &network).ok();
        party.position = party.position.as_ref().and_then(moved);
    });
}

/// Lays out a network in which every name is as long as it can be.
fn longest_names(t: &Rig, count: usize) {
    t.with(|w| w.network.name = "n".repeat(64));
    t.lay_out(count);
    for (n, who) in peers(1..=count).into_iter().chain([Node]).enumerate() {
        lengthen(t, who, &format!("z{n}"));
    }
}

/// A tag in normal form of the most bytes. Those with different numbers differ at their end.
pub(super) fn longest_tag(number: usize) -> Tag {
    let last = char::from_u32(0x2_0000 + number as u32).expect("the block has 42,720 ideographs");
    parsed(&format!("{}{last}", "\u{2_0000}".repeat(MAX_TAG - 1)))
}

/// A URI of the most bytes. Escaping any one kind of its characters pushes a full batch over 1 MiB.
pub(super) fn longest_uri(t: &Rig, origin: Who, end: &str) -> PostUri {
    let domain = t.with(|w| w.party(origin).node.domain.clone());
    let escaped: String = ["&", "<", "'", "+"].map(|text| text.repeat(160)).concat();
    let start = format!("https://{domain}/{escaped}{}", "é".repeat(200));
    parsed(&format!("{start}{}{end}", "/".repeat(MAX_URI - start.len() - end.len())))
}

/// 256 records for this door, each of the greatest size.
pub(crate) fn largest_batch(t: &Rig, passage: &mut Passage) -> Check<Vec<Record>> {
    let origin = t.extra(None);
    lengthen(t, origin, "z");
    let is_leases = passage.door == Door::Store(Ring::Relay);
    let tags: Vec<Tag> = (0..if is_leases { MAX_BATCH } else { 1 }).map(longest_tag).collect();
    passage.admit(t, &tags)?;
    let record = |(n, tag): (usize, &Tag)| {
        let post = || Statement::Post { uri: longest_uri(t, origin, &n.to_string()) };
        t.sign(origin, if is_leases { Statement::Subscription } else { post() }, tag, t.now())
    };
    Ok(tags.iter().cycle().take(MAX_BATCH).enumerate().map(record).collect())
}

fn publishes(t: &Rig) -> Check {
    t.with(|w| (w.network.copies, w.relays_store) = (1, false));
    longest_names(t, 1);
    t.start(&[], &[P(1)])?;
    // So all of them are due together.
    t.down(&[P(1)]);
    let tags: Vec<Tag> = (0..MAX_TAGS_PER_CALL).map(longest_tag).collect();
    let (names, mut all) = (tags.iter().map(Tag::as_str).collect::<Vec<_>>(), Vec::new());
    for end in ["a", "b", "c", "d", "e"] {
        let uri = longest_uri(t, Node, end).to_string();
        let records = signed(t, &uri, &t.app().publish(&uri, &names)?);
        let came: Vec<&str> = records.iter().map(|record| record.tag.as_str()).collect();
        in_order("the tags in the answer to `POST /v1/posts`", &names, &came)?;
        all.push((uri, records));
    }
    t.app().follow("subscribe", &names)?;
    t.restart()?;
    t.up(&[P(1)]);
    all.iter().try_for_each(|(uri, records)| are_stored(t, uri, records, 64)).citing("PUB-5")?;
    let listed = t.app().subscriptions()?;
    let listed: Vec<&str> = listed.iter().map(|(tag, _)| tag.as_str()).collect();
    in_order("the tags that `GET /v1/subscriptions` lists", &names, &listed).citing("API-6")
}

/// The nonces differ only at their end.
fn signs_receipts(t: &Rig) -> Check {
    longest_names(t, 1);
    t.join(&[P(1)])?;
    let records = posts(t, &t.tag(), MAX_BATCH as u64);
    let nonces: Vec<Option<Id>> = (0..MAX_BATCH as u64).map(|n| Some(Id::shifted(n, 0))).collect();
    let request = wire::Store { nonces: nonces.clone(), ..t.store_request(&records, &[]) };
    let receipts = t.ask::<wire::Results>(Visitor, request)?.receipts;
    let own =
        |(record, nonce): (&Record, Id)| t.with(|w| w.receipt(Node, 0, nonce, vec![record.into()]));
    let expected: Vec<_> = records.iter().zip(nonces.into_iter().flatten()).map(own).collect();
    let nonces_of = |all: Vec<tagring_spec::Receipt>| -> Vec<Words> {
        all.iter().map(|receipt| Words(receipt.nonce.to_string())).collect()
    };
    none("nonces with a wrong receipt", &nonces_of(beyond(&receipts, &expected)))
        .citing("STORE-7")?;
    none("nonces without a receipt", &nonces_of(beyond(&expected, &receipts)))
}
