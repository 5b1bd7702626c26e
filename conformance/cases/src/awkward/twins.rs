//! Texts that a careless node takes for one: they differ at their end, in case or in spelling.

use super::largest::{lengthen, longest_tag, longest_uri};
use crate::contents::*;
use crate::leases::relays_get;
use crate::outbox::{are_stored, signed};
use crate::passage::Passage;
use crate::records::Door::{self, Publish, Store};
use crate::records::{ALL, POSTS};
use crate::relay::{reaches, relayed};
use crate::support::*;

/// What follows the host.
const PATHS: [&str; 30] = [
    "",
    "/",
    "?",
    "#",
    "/a",
    "/A",
    "/a/",
    "/a#",
    "/a#b",
    "/a?",
    ":443/a",
    ":65535/a",
    "/%61",
    "/a/b",
    "/a//b",
    "/a%2Fb",
    "/a%2fb",
    "/a/../a",
    "/a+b",
    "/a%20b",
    "/a?x=1&y=2",
    "/a?y=2&x=1",
    "/a?x=1&amp;y=2",
    "/a;b",
    "/%",
    "/_",
    "/'--",
    "/é",
    "/e\u{301}",
    "/\u{fffd}{0}%s$1",
];
/// In normal form. Some are equal as numbers or as patterns, or are words of a language.
const TAGS: [&str; 18] = [
    "a",
    "aa",
    "a_c",
    "abc",
    "7",
    "007",
    "7e0",
    "0x7",
    "ß",
    "ss",
    "あ",
    "ア",
    "null",
    "true",
    "now",
    "nan",
    "__proto__",
    "constructor",
];
/// Only a peer can send these (TAG-3).
const WIRE_TAGS: [&str; 19] = [
    "tea",
    "Tea",
    "tea ",
    " tea",
    "#tea",
    "te%",
    "te_",
    "te*",
    "t\"a",
    "t\\a",
    "t'a",
    "t/a",
    "t,a",
    "t:a",
    "..",
    "<&>",
    "té",
    "te\u{301}",
    "t\u{2028}\u{feff}a",
];

type Make = fn(&Rig, &mut Passage) -> Check<Vec<Record>>;

const TWINS: [(&str, &[Door], Make); 4] = [
    ("uris", POSTS, |t, passage| {
        let tag = passage.tag(t)?;
        let post =
            |uri: &String| t.sign(Author, Statement::Post { uri: parsed(uri) }, &tag, t.now());
        Ok(uris(t, Author).iter().map(post).collect())
    }),
    ("tags", ALL, |t, passage| under_each(t, passage, &tags(), &[Author])),
    (
        "tags-in-no-normal-form",
        &[Store(Ring::Relay), Store(Ring::Storage), Publish],
        |t, passage| under_each(t, passage, &WIRE_TAGS.map(parsed), &[Author]),
    ),
    ("origins", ALL, |t, passage| {
        // Joined to the tags, the first two give one text.
        let domains =
            ["bc.example", "c.example", "c.example.example", "b-c.example", "b.c.example"];
        let mut origins = domains.map(|domain| t.client_at(domain)).to_vec();
        for end in ["y", "z"] {
            lengthen(t, *origins.push_mut(t.extra(None)), end);
        }
        under_each(t, passage, &["a", "ab"].map(parsed), &origins)
    }),
];

pub(super) fn cases(s: &mut Cases) {
    for (name, doors, make) in TWINS {
        for &door in doors {
            s.needs(&[door.profile()]);
            let requirements = format!("{} REC-2 TAG-3", door.duty());
            s.add(format!("awkward/{}/twin-{name}", door.name()), &requirements, move |t| {
                let mut passage = Passage::open(t, door, 1)?;
                let all = make(t, &mut passage)?;
                passage.bring(t, &all)?;
                passage.shows(t)?;
                let revoke = |record| t.revoke(record, t.now() + 1);
                passage.bring(t, &all.iter().step_by(2).map(revoke).collect::<Vec<_>>())?;
                if matches!(door, Store(_) | Door::Deliver) {
                    passage.restart(t)?;
                }
                passage.shows(t)
            });
        }
    }
    s.needs(&[Profile::Relay]);
    s.add("awkward/relay/twin-subscribers", "RELAY-4 RELAY-5", |t| {
        t.member(1)?;
        let (tag, audience) = (t.tag(), [(); 3].map(|()| t.extra(None)));
        audience.iter().zip(["x", "y", "z"]).for_each(|(&who, end)| lengthen(t, who, end));
        let leases = audience.map(|who| t.sign(who, Statement::Subscription, &tag, t.now()));
        t.give(&leases)?;
        reaches(t, &relayed(t, &tag)?, &audience)?;
        t.give(&[t.revoke(&leases[0], t.now() + 1)])?;
        reaches(t, &relayed(t, &tag)?, &audience[1..])
    });
    s.needs(&[Profile::Client]);
    s.add("awkward/api/twin-uris", "API-2 API-4 API-5", |t| {
        t.client(4)?;
        let tag = t.tag();
        lists_apart(t, uris(t, Node).into_iter().map(|uri| (uri, tag.clone())).collect())
    });
    s.add("awkward/api/twin-tags-of-a-post", "API-2 API-4 API-5", |t| {
        t.client(4)?;
        let uri = t.uri(Node).to_string();
        lists_apart(t, tags().into_iter().map(|tag| (uri.clone(), tag)).collect())
    });
    s.add("awkward/api/twin-tags-to-follow", "API-6 SUB-1 SUB-3", follows_apart);
}

fn uris(t: &Rig, origin: Who) -> Vec<String> {
    let domain = t.with(|w| w.party(origin).node.domain.clone());
    let mut all: Vec<String> = PATHS.iter().map(|path| format!("https://{domain}{path}")).collect();
    all.push(format!("http://{domain}/a"));
    all.extend(["a", "b", "é", "è"].map(|end| longest_uri(t, origin, end).to_string()));
    all
}

fn tags() -> Vec<Tag> {
    let plain = ["", "b", "c"].map(|end| parsed(&format!("{}{end}", "a".repeat(127))));
    TAGS.map(parsed).into_iter().chain(plain).chain((0..2).map(longest_tag)).collect()
}

/// Each origin says the same under each tag.
fn under_each(t: &Rig, passage: &mut Passage, tags: &[Tag], origins: &[Who]) -> Check<Vec<Record>> {
    passage.admit(t, tags)?;
    let mut all = Vec::new();
    for &origin in origins {
        let statement = passage.door.record_of(t, origin, &tags[0]).statement.clone();
        all.extend(tags.iter().map(|tag| t.sign(origin, statement.clone(), tag, t.now())));
    }
    // Or else revoking every other record would spare the second tag of a pair.
    all.sort_by_key(|record| record.tag.clone());
    Ok(all)
}

/// Publishes each URI under its tag, and retracts every other pair.
fn lists_apart(t: &Rig, pairs: Vec<(String, Tag)>) -> Check {
    pairs.iter().try_for_each(|(uri, tag)| t.app().publish(uri, &[tag.as_str()]).map(drop))?;
    for (uri, tag) in pairs.iter().step_by(2) {
        let is_alone = pairs.iter().filter(|(other, _)| other == uri).count() == 1;
        let named = [tag.as_str()];
        t.app().retract(uri, if is_alone { &[] } else { &named })?;
    }
    t.restart()?;
    let mut uris: Vec<&String> = pairs.iter().map(|(uri, _)| uri).collect();
    uris.dedup();
    for uri in uris {
        let own = pairs.iter().enumerate().filter(|(_, (other, _))| other == uri);
        let said = |(n, (_, tag)): (usize, &(String, Tag))| {
            (tag.to_string(), ["retraction", "post"][n % 2])
        };
        let words = |(tag, kind): (String, &str)| format!("{kind} under #{tag}");
        let expected: Vec<String> =
            sorted(own.map(said).collect()).into_iter().map(words).collect();
        let records = signed(t, uri, &t.app().listings(uri)?);
        let came: Vec<String> =
            records.iter().map(|r| words((r.tag.to_string(), r.statement.kind()))).collect();
        in_order(&format!("what `GET /v1/posts` lists for {uri:.80}"), &expected, &came)?;
        are_stored(t, uri, &records, 64).citing("PUB-5")?;
    }
    Ok(())
}

fn follows_apart(t: &Rig) -> Check {
    t.client(4)?;
    let tags = tags();
    let names: Vec<&str> = tags.iter().map(Tag::as_str).collect();
    let left: Vec<&str> = names.iter().step_by(2).copied().collect();
    t.app().follow("subscribe", &names)?;
    t.app().follow("unsubscribe", &left)?;
    t.restart()?;
    let listed = t.app().subscriptions()?;
    let listed: Vec<&str> = listed.iter().map(|(tag, _)| tag.as_str()).collect();
    in_order(
        "the tags that `GET /v1/subscriptions` lists",
        &sorted(beyond(&names, &left)),
        &listed,
    )?;
    for (n, tag) in tags.iter().enumerate() {
        let (kind, result) =
            [("unsubscription", Refused(Code::NotSubscribed)), ("subscription", Taken)][n % 2];
        relays_get(t, 64, tag, kind, 0).citing(["SUB-3", "SUB-1"][n % 2])?;
        let post = [t.post(tag, t.now())];
        results_are(Op::Deliver, &post, &[result], &t.deliver(&post)?)
            .citing(["SUB-6", "SUB-4"][n % 2])?;
    }
    Ok(())
}
