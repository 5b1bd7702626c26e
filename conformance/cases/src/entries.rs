//! The entry that a member signs, and those that a node takes and keeps.

use tagring_spec::RosterEntry;
use tagring_spec::limits::ENTRY_LIFETIME;

use super::identity::impostor_of;
use super::support::*;
use tagring_runner::world::Party;

/// The rounds in which a node reads its seeds (ROSTER-5), and two more for its checks.
pub(super) const FIRST_READING: u64 = 4 + 2;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Roster, Profile::Ring]);
    signing(s);
    s.needs(&[Profile::Roster]);
    refusing(s);
    replacing(s);
    keeping(s);
}

/// Adds a member that answers, and that only an entry could make known.
pub(super) fn stranger(t: &Rig) -> Who {
    t.extra(Some((t.with(|w| w.address_at(0)), 0)))
}

/// Starts a client that has taken the entry of a stranger from that stranger.
fn introduced(t: &Rig, age: Millis) -> Check<(Who, RosterEntry)> {
    t.client(2)?;
    let who = stranger(t);
    let entry = t.with(|w| w.entry(who, w.now() - age));
    // Or else the node would leave it alone as a partner.
    t.enter(&[who], &[]);
    t.introduce(who, &entry)?;
    t.takes(2, std::slice::from_ref(&entry)).citing("ROSTER-4")?;
    Ok((who, entry))
}

fn signed(entry: RosterEntry, network: &str, secret: &SecretKey) -> RosterEntry {
    let (node, RosterEntry { address, relay, storage, version, .. }) = (entry.node(), entry);
    RosterEntry::sign(node, address, [relay, storage], version, network, secret)
}

/// The entry, signed with the key that `who` has now.
fn signed_by(t: &Rig, who: Who, entry: RosterEntry) -> RosterEntry {
    t.with(|w| signed(entry, &w.network.name, &w.parties[&who].secret))
}

/// Waits until the node's own entry is true of it, with these indices by ring. Gives its version.
fn is_true(t: &Rig, indices: impl Fn(Ring) -> Vec<u8>) -> Check<Millis> {
    let network = t.with(|w| w.network.name.clone());
    let [relay, storage] = Ring::ALL.map(indices);
    let text = |entry: RosterEntry| RosterEntry { version: 0, ..entry }.signed_text(&network);
    let expected = Some(text(RosterEntry { relay, storage, ..t.entry(Node) }));
    let what = "the text of its own entry, with 0 for the version";
    t.within(4, what, expected, || Ok(t.entry_at_node(Node)?.map(text)))?;
    let own = t.entry_at_node(Node)?.filter(|own| own.is_signed(&network) && own.is_live(t.now()));
    own.map_or_else(
        || fail("a live entry with a valid signature", format!("{:?}", t.entry_at_node(Node).ok())),
        |own| Ok(own.version),
    )
}

fn lists_its_position(t: &Rig) -> Check<Millis> {
    is_true(t, |ring| if t.rings.contains(&ring) { vec![0] } else { Vec::new() })
}

fn signing(s: &mut Cases) {
    s.add("roster/own/after-joining", "ROSTER-1", |t| {
        t.member(3)?;
        lists_its_position(t).map(drop)
    });
    s.add("roster/own/after-a-new-key", "ROSTER-1", |t| {
        t.member(3)?;
        lists_its_position(t)?;
        t.restart_with(|start| {
            start.former_keys =
                vec![std::mem::replace(&mut start.secret_key, other_key()).public()];
        })?;
        t.joined()?;
        lists_its_position(t).map(drop)
    });
    s.add("roster/own/after-a-new-address", "ROSTER-1", |t| {
        t.member(3)?;
        let (before, address) = (lists_its_position(t)?, neighbouring_address(t, Node, 9));
        t.crash(Node);
        t.note(format!("the node moves to {address}, and keeps its ID"));
        t.with(|w| w.add(Node, None, Some((address, 0))));
        t.restart_with(|start| start.address = Some(address))?;
        t.joined()?;
        let after = lists_its_position(t)?;
        ensure(after > before, &format!("a version above {before}"), after)
    });
    s.add("roster/own/before-it-is-8-days-old", "ROSTER-1", |t| {
        t.member(3)?;
        let (first, round) = (lists_its_position(t)?, t.with(|w| w.parameters.round_ms));
        t.jump_to(first + 8 * DAY - 1 - CLEAN_UP * round)?;
        let renewed = || Ok(t.entry_at_node(Node)?.is_some_and(|own| own.version > first));
        t.within(CLEAN_UP, "it has signed another entry", true, renewed)?;
        lists_its_position(t).map(drop)
    })
    .tick();
    s.needs(&[Profile::Roster, Profile::Relay, Profile::Storage]);
    s.add("roster/own/after-giving-up-a-ring", "ROSTER-1", |t| {
        t.member(3)?;
        lists_its_position(t)?;
        t.with(|w| w.party(Node).listed.remove(&Ring::Storage));
        t.restart_with(|start| start.rings = vec![Ring::Relay])?;
        t.within(3, "the first successor", Some(P(1)), || t.successor()).citing("RING-7")?;
        is_true(t, |ring| if ring == Ring::Relay { vec![0] } else { Vec::new() }).map(drop)
    });
    s.needs(&[Profile::Roster, Profile::Balance, Profile::Storage]);
    s.add("roster/own/lists-the-positions-that-it-chose", "ROSTER-1", |t| {
        t.lay_out_candidates(AMPLE, 11);
        t.join_anywhere()?;
        // The node may still be moving, so the indices are read anew each time.
        t.within(64, "its entry lists just its joined positions", true, || {
            Ok(t.entry_at_node(Node)?.map(|own| own.storage) == Some(t.indices()?))
        })
    });
}

fn refusing(s: &mut Cases) {
    fn while_its(t: &Rig, who: Who, change: fn(&mut Party)) -> RosterEntry {
        t.with(|w| change(w.party(who)));
        t.entry(who)
    }
    type Spoil = fn(&Rig, Who) -> RosterEntry;
    let faults: [(&str, Spoil); 11] = [
        ("changed-after-signing", |t, who| RosterEntry { storage: vec![0, 1], ..t.entry(who) }),
        ("signed-for-another-network", |t, who| {
            signed(t.entry(who), "elsewhere", &t.with(|w| w.party(who).secret.clone()))
        }),
        ("expired", |t, who| t.with(|w| w.entry(who, w.now() - ENTRY_LIFETIME))),
        ("from-the-future", |t, who| t.with(|w| w.entry(who, w.now() + 3 * CLOCK_SKEW))),
        ("without-a-document", |t, who| while_its(t, who, |party| party.down = true)),
        ("key-not-in-its-document", |t, who| {
            while_its(t, who, |party| party.document.key = other_key().public())
        }),
        ("under-a-former-key", |t, who| {
            while_its(t, who, |party| {
                party.document.former_keys = vec![party.document.key];
                party.document.key = other_key().public();
            })
        }),
        ("address-not-in-its-document", |t, who| {
            while_its(t, who, |party| party.document.address = Some(parsed("2001:db8::2")))
        }),
        ("document-of-another-domain", |t, who| {
            while_its(t, who, |party| party.document.domain = parsed("else.example"))
        }),
        ("document-of-another-url", |t, who| {
            while_its(t, who, |party| party.document.url = parsed("http://127.0.0.1:1/else"))
        }),
        ("document-of-another-network", |t, who| {
            while_its(t, who, |party| party.document.network.name = "elsewhere".into())
        }),
    ];
    for (name, spoil) in faults {
        s.add(format!("roster/refuses/{name}"), "ROSTER-2", move |t| {
            t.lay_out(2);
            let (bad, good) = (stranger(t), t.entries(&peers(1..=2)));
            t.enter(&peers(1..=2), &[good[0].clone(), spoil(t, bad), good[1].clone()]);
            t.start(&[], &[P(1)])?;
            t.takes(FIRST_READING, &good).citing("ROSTER-5")?;
            t.throughout(2, &format!("its entry of {bad:?}"), None, || t.entry_at_node(bad))?;
            t.app().lookup(t.id(bad))?;
            expect(&format!("{bad:?} is sent a request"), false, t.asked(|_| true).contains(&bad))
        });
    }
    s.add("roster/refuses/its-own-domain", "ROSTER-2", |t| {
        t.lay_out(2);
        // Even a true entry from an earlier life as a member.
        let good = t.entries(&peers(1..=2));
        t.enter(&peers(1..=2), &[&[t.entry(Node)][..], &good].concat());
        t.start(&[], &[P(1)])?;
        t.takes(FIRST_READING, &good).citing("ROSTER-5")?;
        t.throughout(2, "its entry of itself, as a client", None, || t.entry_at_node(Node))
    });
    s.add("roster/refuses/an-impostor-of-a-member", "ROSTER-2 NET-2", |t| {
        t.lay_out(2);
        let good = t.entries(&peers(1..=2));
        t.enter(&peers(1..=2), &good);
        t.start(&[], &[P(1)])?;
        t.takes(FIRST_READING, &good).citing("ROSTER-5")?;
        let (impostor, witness) = (impostor_of(t, P(2)), t.entry(stranger(t)));
        let url = t.with(|w| w.party(impostor).node.url.clone());
        let claim = RosterEntry { url, version: t.now() + 1, ..t.entry(P(2)) };
        t.enter(&peers(1..=2), &[signed_by(t, impostor, claim), witness.clone()]);
        t.takes(8 + 2, &[witness]).citing("ROSTER-6")?;
        t.throughout(1, "the true entries that it lacks", Vec::new(), || t.untaken(&good))
    });
}

fn replacing(s: &mut Cases) {
    fn stays(t: &Rig, who: Who, held: &RosterEntry, offered: RosterEntry) -> Check {
        t.introduce(who, &signed_by(t, who, offered))?;
        t.throughout(2, "the entry", Some(held.clone()), || t.entry_at_node(who))
    }
    s.add("roster/replaces/only-by-a-higher-version", "ROSTER-2", |t| {
        let (who, held) = introduced(t, 0)?;
        let at = |version| RosterEntry { version, storage: vec![0, 1], ..held.clone() };
        stays(t, who, &held, at(held.version - 1))?;
        stays(t, who, &held, at(held.version))?;
        let newer = [signed_by(t, who, at(held.version + 1))];
        t.introduce(who, &newer[0])?;
        t.takes(2, &newer).citing("ROSTER-4")
    });
    s.add("roster/replaces/checks-a-new-address", "ROSTER-2", |t| {
        let (who, held) = introduced(t, 0)?;
        let address = t.with(|w| w.address_at(0));
        stays(t, who, &held, RosterEntry { address, version: held.version + 1, ..held.clone() })
    });
    s.add("roster/replaces/checks-a-new-key", "ROSTER-2", |t| {
        let (who, held) = introduced(t, 0)?;
        let (newer, network) = (
            RosterEntry { version: held.version + 1, ..held.clone() },
            t.with(|w| w.network.name.clone()),
        );
        t.introduce(who, &signed(newer, &network, &other_key()))?;
        t.throughout(2, "the entry", Some(held), || t.entry_at_node(who))
    });
    s.add("roster/replaces/under-a-new-key-whatever-the-version", "ROSTER-4 ROSTER-2", |t| {
        let (who, held) = introduced(t, 0)?;
        t.note(format!("{who:?} changes its key"));
        t.with(|w| {
            (w.party(who).secret, w.party(who).document.key) = (other_key(), other_key().public())
        });
        t.rounds(2)?;
        let older = [t.with(|w| w.entry(who, held.version - HOUR))];
        t.introduce(who, &older[0])?;
        t.takes(2, &older)?;
        // The thief's entry must not come back by way of a partner, or of an old copy of the document.
        t.rounds(2)?;
        let witness = t.entry(stranger(t));
        t.enter(&[who], &[held, witness.clone()]);
        t.takes(8 + 2, &[witness]).citing("ROSTER-6")?;
        t.throughout(1, "the entries that it lacks", Vec::new(), || t.untaken(&older))
            .citing("ROSTER-2")
    });
    s.add("roster/replaces/reads-no-document-for-a-renewal", "ROSTER-2", |t| {
        t.lay_out(2);
        let first = t.entries(&peers(1..=2));
        t.enter(&peers(1..=2), &first);
        t.start(&[], &[P(1)])?;
        t.takes(FIRST_READING, &first).citing("ROSTER-5")?;
        // No copy of a document is fit for a check after this.
        t.rounds(2)?;
        let read =
            || t.with(|w| w.parties.values().map(|party| party.documents_read).sum::<usize>());
        let (before, renewed) = (read(), t.entries(&peers(1..=2)));
        t.enter(&peers(1..=2), &renewed);
        t.takes(8 + 2, &renewed).citing("ROSTER-6")?;
        expect("how many documents it reads for them", 0, read() - before)
    })
    .should();
}

fn keeping(s: &mut Cases) {
    s.add("roster/keeps/across-a-crash", "ROSTER-3", |t| {
        let (who, entry) = introduced(t, 0)?;
        t.down(&[who, P(1)]);
        t.restart()?;
        t.throughout(2, "the entry", Some(entry), || t.entry_at_node(who))
    });
    s.add("roster/keeps/while-its-member-fails", "ROSTER-3", |t| {
        let (who, entry) = introduced(t, 0)?;
        t.down(&[who]);
        t.app().lookup(t.id(who))?;
        t.rounds(16)?;
        t.jump_to(entry.version + ENTRY_LIFETIME - HOUR)?;
        t.throughout(CLEAN_UP, "the entry", Some(entry), || t.entry_at_node(who))
    })
    .tick();
    s.add("roster/keeps/until-it-is-14-days-old", "ROSTER-3", |t| {
        let (who, entry) = introduced(t, ENTRY_LIFETIME - CLOCK_SKEW)?;
        let end = entry.version + ENTRY_LIFETIME;
        t.jump_to(end - 1)?;
        expect("the entry in its last millisecond", Some(entry), t.entry_at_node(who)?)?;
        t.jump_to(end)?;
        expect("the entry once it has expired", None, t.entry_at_node(who)?)?;
        t.forget();
        expect(
            "the owner of the ID that it listed",
            t.scripted_owner(t.id(who)),
            t.app().owner(t.id(who))?,
        )
    })
    .tick();
    s.add("roster/keeps/no-key-past-the-entry", "ROSTER-3 ID-5", |t| {
        let (who, entry) = introduced(t, ENTRY_LIFETIME - 2 * DAY)?;
        t.note(format!("{who:?} changes its key, and signs no new entry"));
        t.with(|w| w.party(who).document.key = other_key().public());
        t.jump_to(entry.version + ENTRY_LIFETIME)?;
        let http = t.send(who, wire::RosterRequest { since: 0, entry: None })?;
        refused(&http, &[Code::UnknownKey]).map(drop)
    })
    .tick();
}
