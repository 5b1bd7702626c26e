//! Receipts as a holder signs them and a relay passes them on.

use tagring_spec::Receipt;
use tagring_spec::message::Mark;

use super::records::forged;
use super::splits::holder_of;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Storage]);
    giving(s);
    signing(s);
    s.needs(&[Profile::Relay]);
    relaying(s);
    s.needs(&[Profile::Relay, Profile::Storage]);
    s.add("receipt/relay/adds-its-own-as-a-holder", "RELAY-6 STORE-6", |t| {
        t.member(3)?;
        let post = t.post(&t.tag(), t.now());
        let holders = peers(1..=3).into_iter().chain([Node]);
        returns(t, &post, nonce(t), &holders.collect::<Vec<_>>())
    });
}

fn nonce(t: &Rig) -> Id {
    let label = format!("nonce {}", t.fresh());
    t.with(|w| w.draw(&label))
}

/// Stores records under these nonces. Checks the receipts that come, if any, and gives them.
fn stored(t: &Rig, level: u8, items: &[(Record, Option<Id>)]) -> Check<Vec<Receipt>> {
    let (records, nonces): (Vec<_>, Vec<_>) = items.iter().cloned().unzip();
    let request = wire::Store { level, nonces, ..t.store_request(&records, &[]) };
    let reply: wire::Results = t.ask(Visitor, request)?;
    for receipt in &reply.receipts {
        let acknowledged = |mark: &Mark| {
            items.iter().zip(&reply.results).any(|((record, nonce), result)| {
                (Mark::from(record), *nonce, *result) == (*mark, Some(receipt.nonce), Taken)
            })
        };
        let expected = "only records that came with the receipt's nonce and got ok, as they came";
        ensure(receipt.entries.iter().all(acknowledged), expected, &reply).citing("STORE-7")?;
        is_its_own(t, receipt, level).citing("STORE-7")?;
    }
    Ok(reply.receipts)
}

fn is_its_own(t: &Rig, receipt: &Receipt, level: u8) -> Check {
    let own = t.with(|w| w.receipt(Node, level, receipt.nonce, receipt.entries.clone()));
    let network = t.with(|w| w.network.name.clone());
    let text = own.signed_text(&network);
    expect("the text of the receipt", &text, &receipt.signed_text(&network))?;
    ensure(receipt.is_signed(&network), &format!("a signature over this text:\n{text}"), receipt)
}

/// Checks that there is one receipt for each nonce, and that it names all records of that nonce.
fn receipts_all(t: &Rig, items: &[(Record, Option<Id>)]) -> Check {
    let receipts = stored(t, 0, items)?;
    let named = |r: &Receipt| r.entries.iter().map(|&mark| (r.nonce, mark)).collect::<Vec<_>>();
    let wanted = items.iter().filter_map(|(record, nonce)| Some(((*nonce)?, Mark::from(record))));
    let came = sorted(receipts.iter().flat_map(named).collect());
    expect("each record with its nonce, over all receipts", sorted(wanted.collect()), came)?;
    let nonces = sorted(receipts.iter().map(|receipt| receipt.nonce).collect());
    ensure(nonces.is_sorted_by(|a, b| a < b), "one receipt for each nonce", nonces)
}

fn giving(s: &mut Cases) {
    s.add("receipt/holder/one-for-each-nonce", "STORE-6 STORE-7", |t| {
        t.member(3)?;
        let (first, second) = (Some(nonce(t)), Some(nonce(t)));
        receipts_all(t, &[first, second, None, first].map(|n| (t.post(&t.tag(), t.now()), n)))
    });
    s.add("receipt/holder/for-what-it-has-already", "STORE-6 STORE-7", |t| {
        t.member(3)?;
        let all = posts(t, &t.tag(), 2);
        t.give(&[all[0].clone(), t.revoke(&all[1], t.now() + 1)])?;
        let nonce = Some(nonce(t));
        receipts_all(t, &all.into_iter().map(|post| (post, nonce)).collect::<Vec<_>>())
    });
}

fn signing(s: &mut Cases) {
    s.add("receipt/holder/names-nothing-that-it-refused", "STORE-7", |t| {
        t.member(7)?;
        let post = |tag: &Tag| t.post(tag, t.now());
        let (tag, shared, lone) = (t.held_tag(), Some(nonce(t)), Some(nonce(t)));
        let items = [
            (post(&t.foreign_tag()), shared),
            (post(&tag), shared),
            (forged(&post(&tag)), shared),
            (post(&tag), None),
            (t.post(&tag, t.now() + DAY), lone),
        ];
        stored(t, 0, &items).map(drop)
    });
    s.add("receipt/holder/names-the-version-that-was-sent", "STORE-7", |t| {
        t.member(3)?;
        let post = t.post(&t.tag(), t.now() - 1);
        t.give(&[t.revoke(&post, t.now())])?;
        stored(t, 0, &[(post, Some(nonce(t)))]).map(drop)
    });
    s.add("receipt/holder/names-the-level", "STORE-7", |t| {
        let tag = holder_of(t, 1)?;
        t.impose(&tag, t.split(1, 1))?;
        [0, 1].into_iter().try_for_each(|level| {
            stored(t, level, &[(t.post_in(&tag, 1, 1), Some(nonce(t)))]).map(drop)
        })
    });
    s.add("receipt/holder/signs-with-its-new-key", "STORE-7", |t| {
        t.member(3)?;
        t.restart_with(|start| {
            start.former_keys =
                vec![std::mem::replace(&mut start.secret_key, other_key()).public()];
        })?;
        t.joined()?;
        stored(t, 0, &[(t.post(&t.tag(), t.now()), Some(nonce(t)))]).map(drop)
    });
    s.add("receipt/holder/needs-a-nonce-for-each-record", "STORE-7 MSG-2", |t| {
        t.member(3)?;
        let all = posts(t, &t.tag(), 2);
        [1, 3].into_iter().try_for_each(|count| {
            let nonces = vec![Some(nonce(t)); count];
            let http = t.send(Visitor, wire::Store { nonces, ..t.store_request(&all, &[]) })?;
            refused(&http, &[Code::Malformed]).map(drop)
        })
    });
}

/// Publishes a post under a nonce, and checks that the reply has the receipts of just these holders.
fn returns(t: &Rig, post: &Record, nonce: Id, holders: &[Who]) -> Check {
    let request = wire::Publish { level: 0, records: vec![post.clone()], nonce: Some(nonce) };
    let reply: wire::Results = t.ask(Author, request)?;
    expect("the results", vec![Taken], reply.results).citing("RELAY-1")?;
    let signer = |receipt: &Receipt| {
        let signs =
            |&who: &Who| t.with(|w| w.receipt(who, 0, nonce, vec![post.into()])) == *receipt;
        holders.iter().copied().find(signs).unwrap_or(Who::Unknown)
    };
    let came = sorted(reply.receipts.iter().map(signer).collect());
    expect("whose receipts for that nonce come, unchanged", sorted(holders.to_vec()), came)
}

fn relaying(s: &mut Cases) {
    fn post(t: &Rig) -> Check<(Record, Vec<Who>)> {
        t.member(7)?;
        let tag = t.held_tag();
        Ok((t.post(&tag, t.now()), t.holders(Ring::Storage, &tag)))
    }
    s.add("receipt/relay/returns-those-of-each-publish", "RELAY-6", |t| {
        let (first, holders) = post(t)?;
        returns(t, &first, nonce(t), &holders)?;
        returns(t, &t.post(&first.tag, t.now()), nonce(t), &holders)
    });
    s.add("receipt/relay/gives-the-nonce-with-each-record", "RELAY-6", |t| {
        t.member(7)?;
        let records: Vec<Record> = (0..6).map(|_| t.post(&t.held_tag(), t.now())).collect();
        let nonce = Some(nonce(t));
        t.results(Author, wire::Publish { level: 0, records: records.clone(), nonce })?;
        t.within(1, "the holders that lack records", Vec::new(), || Ok(t.lacking(&records, &[])))
            .citing("RELAY-3")?;
        let bare = t.asked(|request| {
            matches!(request, Request::Store(store) if store.nonces != vec![nonce; store.records.len()])
        });
        expect("the holders that get a record without the nonce", NOBODY, bare)
    });
    s.add("receipt/relay/waits-for-a-slow-holder", "RELAY-6", |t| {
        let (post, holders) = post(t)?;
        t.on(&holders[2..3], &[Op::Store], "take 200 ms", Act::Ideal.after(200));
        returns(t, &post, nonce(t), &holders)
    });
    s.add("receipt/relay/returns-them-although-a-holder-fails", "RELAY-6", |t| {
        let (post, holders) = post(t)?;
        t.on(&holders[..1], &[Op::Store], "hang up", Act::HangUp);
        super::hand_over::no_stand_ins(t);
        returns(t, &post, nonce(t), &holders[1..])
    });
}
