//! What a node may remember of a typed tag, of a block, or of what a subscriber has.

use tagring_spec::digest::Digest;
use tagring_spec::digest::Have;

use crate::contents::*;
use crate::passage::Passage;
use crate::records::Door::{Publish, Store};
use crate::support::*;

/// Texts with their normal forms. Those of a pair are equal under some coarser rule: case folding,
/// upper case, a platform's lower case, stripped accents, dropped signs, or a cut.
const PAIRS: [[(&str, &str); 2]; 11] = [
    [("Strasse", "strasse"), ("Straße", "straße")],
    [("\u{1fb3}", "\u{1fb3}"), ("αι", "αι")],
    [("\u{1f0}a", "\u{1f0}a"), ("ja", "ja")],
    [("Vi\u{1ec7}t", "vi\u{1ec7}t"), ("Viet", "viet")],
    [("йод", "йод"), ("иод", "иод")],
    [("がす", "がす"), ("かす", "かす")],
    [("a_b", "a_b"), ("a-b", "ab")],
    [("l\u{b7}l", "l\u{b7}l"), ("l.l", "ll")],
    [("m\u{200c}n", "m\u{200c}n"), ("m\u{200d}n", "mn")],
    [("x\u{664}", "x\u{664}"), ("x4", "x4")],
    [("tea\u{2122}", "teatm"), ("tea\u{a9}", "tea")],
];

/// Gives the normal forms with which a call answers.
type Call = fn(&Rig, &str) -> Check<Vec<String>>;

const CALLS: [(&str, Call); 3] = [
    ("posts", |t, text| {
        let listings = t.app().publish(t.uri(Node).as_str(), &[text])?;
        Ok(listings.iter().map(|listing| listing.tag.to_string()).collect())
    }),
    ("subscribe", |t, text| {
        let followed = t.app().follow("subscribe", &[text])?;
        none("tags that it still follows", &t.app().follow("unsubscribe", &[text])?)?;
        Ok(followed)
    }),
    ("history", |t, text| Ok(vec![t.app().history_page(&[("tag", text)])?.tag.to_string()])),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    for (name, call) in CALLS {
        s.add(format!("cache/normal-form/{name}"), "TAG-1 TAG-2", move |t| {
            t.client(1)?;
            // The signs are dropped, so the two differ only past any likely cut.
            let long = ["y", "z"].map(|end| format!("{}{end}", "#".repeat(300)));
            let long = [(long[0].as_str(), "y"), (long[1].as_str(), "z")];
            for [first, second] in PAIRS.into_iter().chain([long]) {
                for (text, normal) in [first, second, first] {
                    expect(
                        &format!("the normal form of {text:.40}"),
                        vec![normal.to_owned()],
                        call(t, text)?,
                    )?;
                }
            }
            Ok(())
        });
    }
    s.add("cache/api/another-host", "API-3", |t| {
        t.client(1)?;
        for host in ["node.example.example", "a.node.example", "ode.example"] {
            t.app().publish(t.uri(Node).as_str(), &["tea"])?;
            let call = json!({ "uri": format!("https://{host}/1"), "tags": ["tea"] });
            refused(&t.app().post("posts", &call)?, &[Code::WrongOrigin])?;
        }
        Ok(())
    });
    for door in [Store(Ring::Relay), Store(Ring::Storage), Publish] {
        s.needs(&[door.profile()]);
        s.add(format!("cache/{}/a-blocked-tag", door.name()), "SEC-2", move |t| {
            let blocked: Tag = parsed("spam");
            t.with(|w| w.blocks.tags.extend([blocked.clone()]));
            let mut passage = Passage::open(t, door, 1)?;
            let model = door.record_of(t, Author, &blocked);
            for tag in ["spa", "spams", "tea"] {
                let valid = [t.sign(Author, model.statement.clone(), &parsed(tag), t.now())];
                passage.refuses(t, &valid, &model, &[Code::Blocked])?;
            }
            Ok(())
        });
    }
    s.needs(&[Profile::Storage]);
    s.add("cache/have/another-tag-time-or-record", "HIST-2 HIST-12", |t| {
        t.member(1)?;
        let (tags, now) = ([t.tag(), t.tag()], t.now());
        let mut all = posts(t, &tags[0], 3);
        let others = posts(t, &tags[1], 3);
        t.give(&[&all[..], &others].concat())?;
        let digests = vec![all.iter().map(|r| Digest::of(r.id(), r.version)).sum()];
        let have = Have { since: now - 2, until: now + 2, digests };
        let read = |tag: &Tag, have: &Have| -> Check<Vec<Record>> {
            let have = Some(Box::new(have.clone()));
            Ok(held_changes(t, wire::Changes { have, ..all_changes(selection(tag, 0, 256)) })?.0)
        };
        let differs = |tag: &Tag, other: &Have, expected: &[Record]| -> Check {
            same(
                "the `changes` for a `have` whose digest is not the node's",
                expected,
                &read(tag, other)?,
            )?;
            read(&tags[0], &have).map(drop)
        };
        read(&tags[0], &have)?;
        differs(&tags[1], &have, &others)?;
        differs(&tags[0], &Have { since: now - 1, ..have.clone() }, &all)?;
        differs(&tags[0], &Have { until: now, ..have.clone() }, &all)?;
        all[0] = t.revoke(&all[0], now + 1);
        t.give(&all[..1])?;
        differs(&tags[0], &have, &all)
    });
}
