//! The edges of each field's characters: all that is allowed is taken, and the rest is refused.

use std::sync::Arc;

use tagring_spec::Batch;
use tagring_spec::message::Mark;

use crate::contents::*;
use crate::identity::from_anyone;
use crate::outbox::{are_stored, signed};
use crate::passage::Passage;
use crate::records::Door::{self, Deliver, Publish, Store};
use crate::records::{ALL, POSTS};
use crate::support::*;
use tagring_runner::rig::Draft;

/// No control characters, although libraries take them for spaces, line ends or no characters.
const ODD: &str = "\u{a0}\u{ad}\u{1680}\u{2003}\u{200b}\u{200d}\u{2028}\u{2029}\u{202e}\u{202f}\u{3000}\
    \u{d7ff}\u{e000}\u{fdd0}\u{feff}\u{fffd}\u{ffff}\u{1f375}\u{e0001}\u{10ffff}\u{130}\u{ff0f}";
const SIGNS: &str = "!#$%&'()*+,-./:;<=>?@[]^_`{|}~";
/// The ends of both ranges of control characters, and those with a meaning of their own.
const CONTROLS: &str = "\0\t\n\r\u{1f}\u{7f}\u{80}\u{85}\u{9f}";
const DOMAINS: [&str; 7] =
    ["a", "0.a", "1.2.3.a4", "a--b.example", "xn--caf-dma.example", "xn--0.example", "0x7f.a-1"];
/// `HOST` stands for the origin's domain.
const NO_URIS: [&str; 14] = [
    "HTTPS://HOST/a",
    " https://HOST/a",
    "https:/HOST/a",
    "https:///a",
    "https://HOST./a",
    "https://.HOST/a",
    "https://A.HOST/a",
    "https://a@HOST/a",
    "https://HOST:/a",
    "https://HOST:0/a",
    "https://HOST:080/a",
    "https://HOST:65536/a",
    "https://HOST:4\u{664}3/a",
    "https://HOST;a",
];
const NO_DOMAINS: [&str; 11] = [
    "",
    "-a.example",
    "a-.example",
    "a..example",
    "a.example.",
    "a_b.example",
    "a.1a",
    "a.example-",
    "é.example",
    "\u{212a}.example",
    "a\u{663}.example",
];
/// What follows the sender's own base URL.
const NO_URL_ENDS: [&str; 10] =
    ["/", "//a", "/.", "/..", "/../a", "/%61", "/é", "?a", "#a", "/a+b"];
/// Numbers to a careless parser, or nothing that it expects.
const NO_CURSORS: [&str; 5] = ["\u{b2}", "\u{663}", "\0", "\u{2028}", "' OR 1=1 --"];

pub(super) fn cases(s: &mut Cases) {
    allowed(s);
    forbidden(s);
    calls(s);
    cursors(s);
    for &operation in Op::ALL {
        s.needs(&profiles_of(operation));
        let id = format!("awkward/form-of-each-field/{}", operation.name());
        s.add(id, "MSG-2", move |t| each_field(t, operation));
    }
}

fn odd_uris(t: &Rig, origin: Who) -> Vec<String> {
    let host = t.with(|w| w.party(origin).node.domain.clone());
    let paths = ODD.chars().chain(SIGNS.chars()).map(|c| format!("/{c}a{c}"));
    let others = [":1", ":65535?a", "?@a.example/", "#@a.example/", "/https://a.example/"];
    paths.chain(others.map(String::from)).map(|end| format!("https://{host}{end}")).collect()
}

fn bad_uris(t: &Rig, origin: Who) -> Vec<String> {
    let host = t.with(|w| w.party(origin).node.domain.to_string());
    let ends =
        CONTROLS.chars().chain(" \"\\".chars()).flat_map(|c| [format!("{c}a"), c.to_string()]);
    let ends = ends.chain(["é".repeat(1024)]).map(|end| format!("https://{host}/{end}"));
    ends.chain(NO_URIS.map(|uri| uri.replace("HOST", &host))).collect()
}

fn allowed(s: &mut Cases) {
    type Make = fn(&Rig, &mut Passage) -> Check<Vec<Record>>;
    let rows: [(&str, &[Door], Make); 3] = [
        ("uris", POSTS, |t, passage| {
            let tag = passage.tag(t)?;
            let post =
                |uri: &String| t.sign(Author, Statement::Post { uri: parsed(uri) }, &tag, t.now());
            Ok(odd_uris(t, Author).iter().map(post).collect())
        }),
        ("tags", &[Store(Ring::Relay), Store(Ring::Storage), Publish], |t, passage| {
            let tags = ODD.chars().map(|c| format!("{c}a{c}")).chain([" ".into(), SIGNS.into()]);
            let tags: Vec<Tag> = tags.map(|tag| parsed(&tag)).collect();
            passage.admit(t, &tags)?;
            Ok(tags.iter().map(|tag| passage.door.record_of(t, Author, tag)).collect())
        }),
        ("origins", ALL, |t, passage| {
            let tag = passage.tag(t)?;
            let ends = ["...", ".a", "a.", "AZaz09", "-._~", "v1", "0"];
            let record = |(domain, end): (&str, &str)| {
                let who = t.client_at(domain);
                t.with(|w| {
                    let url = w.party(who).node.url.to_string();
                    let stem = url.rsplit_once('/').map_or("", |(stem, _)| stem);
                    w.set_url(who, parsed(&format!("{stem}/{end}")));
                });
                passage.door.record_of(t, who, &tag)
            };
            Ok(DOMAINS.into_iter().zip(ends).map(record).collect())
        }),
    ];
    for (name, doors, make) in rows {
        for &door in doors {
            s.needs(&[door.profile()]);
            let requirements = format!("{} MSG-2 TAG-3", door.duty());
            s.add(format!("awkward/{}/odd-{name}", door.name()), &requirements, move |t| {
                let mut passage = Passage::open(t, door, 1)?;
                let all = make(t, &mut passage)?;
                passage.bring(t, &all)?;
                if matches!(door, Store(_) | Deliver) {
                    passage.restart(t)?;
                }
                passage.shows(t)
            });
        }
    }
    s.needs(&[]);
    s.add("awkward/nonces/each-character", "SIG-2", |t| {
        Errand::new(t)?;
        let send = |nonce: String| {
            t.transmit(&Draft { nonce, ..t.draft(Visitor, from_anyone(t)) }.signed())
        };
        let all: String = ('A'..='Z').chain('a'..='z').chain('0'..='9').chain(['-', '_']).collect();
        for nonce in [all, "-".repeat(16), "0".repeat(16)] {
            t.reply::<Value>(&from_anyone(t), &send(nonce)?)?;
        }
        "+./:=@[^`{~ ".chars().try_for_each(|c| {
            refused(&send(format!("runner-nonce{c}0000"))?, &[Code::BadSignature]).map(drop)
        })
    });
}

/// Puts `value` at `pointer` in a valid request, which has to be refused then.
fn is_malformed(t: &Rig, from: Who, request: &Request, pointer: &str, value: Value) -> Check {
    t.note(format!("{pointer} is {:.100}", value.to_string()));
    let draft = t.draft(from, request.clone()).edited(|body| {
        body.pointer_mut(pointer).into_iter().for_each(|field| *field = value.clone());
    });
    // A name that is spoilt is also not the one that its document or its ID has.
    let names = ["/from/", "/peer/", "/entry/", "/without/", "/relay/"];
    let mut codes = vec![Code::Malformed];
    if names.iter().any(|name| pointer.contains(name)) {
        codes.extend([Code::BadIdentity, Code::BadAddress, Code::Unconfirmed]);
    }
    refused(&t.transmit(&draft.signed())?, &codes).map(drop)
}

fn forbidden(s: &mut Cases) {
    for door in [Store(Ring::Storage), Publish, Deliver] {
        s.needs(&[door.profile()]);
        s.add(format!("awkward/{}/forbidden-texts", door.name()), "MSG-2", move |t| {
            let tag = door.open(t)?;
            let (from, request) = door.request(t, 0, &[t.post(&tag, t.now())]);
            let url = t.with(|w| w.party(Author).node.url.to_string());
            let long = [format!("{}.a", "a".repeat(64)), format!("{}aa", "a.".repeat(126))];
            let hosts = ["127.0.0.1:0", "127.0.0.1:080", "127.0.0.1:65536", "a@127.0.0.1", "[::A]"];
            let urls = NO_URL_ENDS.map(|end| format!("{url}{end}")).into_iter();
            let tags = CONTROLS.chars().map(|c| format!("a{c}")).chain([String::new()]);
            for (field, texts) in [
                ("uri", bad_uris(t, Author)),
                ("tag", tags.collect()),
                ("origin/domain", NO_DOMAINS.map(String::from).into_iter().chain(long).collect()),
                ("origin/url", urls.chain(hosts.map(|host| format!("http://{host}"))).collect()),
            ] {
                let pointer = format!("/records/0/{field}");
                texts
                    .iter()
                    .try_for_each(|text| is_malformed(t, from, &request, &pointer, json!(text)))?;
            }
            Ok(())
        });
    }
}

/// Spoils each text and each number of a request in turn, with the optional parts that a node has to read.
fn each_field(t: &Rig, operation: Op) -> Check {
    fn spoil(pointer: String, value: &Value, all: &mut Vec<(String, Value)>) {
        let wrong = match value {
            Value::Object(fields) => {
                return fields
                    .iter()
                    .for_each(|(name, v)| spoil(format!("{pointer}/{name}"), v, all));
            }
            Value::Array(items) => {
                return items.iter().take(1).for_each(|v| spoil(format!("{pointer}/0"), v, all));
            }
            Value::Number(n) => vec![
                json!(n.to_string()),
                json!(true),
                json!(n.as_f64()),
                json!(-1),
                json!(1u64 << 53),
            ],
            Value::String(text)
                if text.len() >= 64 && text.chars().all(|c| c.is_ascii_hexdigit()) =>
            {
                let (head, tail) = (&text[..text.len() - 1], &text[2..]);
                let texts = [
                    format!("{text}\n"),
                    format!("{head}A"),
                    format!("+0{tail}"),
                    format!("0x{tail}"),
                    tail.into(),
                ];
                texts.map(Value::from).into()
            }
            Value::String(text) => {
                vec![json!(format!("{text}\n")), json!(format!("{text}\u{85}")), json!([text])]
            }
            _ => Vec::new(),
        };
        all.extend(wrong.into_iter().map(|value| (pointer.clone(), value)));
    }
    let (from, mut request) = (sender_of(operation), valid_request(t, operation)?);
    let post = t.post(&t.tag(), t.now());
    match &mut request {
        Request::Store(store) => store.without = t.addresses(&[P(1)]),
        Request::History(query) => query.before = Some(Mark::from(&post)),
        Request::Split(share) => share.split = Some(t.split(1, 1)),
        // A leaf need not read batches.
        Request::Deliver(deliver) if t.bench.claims(Profile::Forward) => {
            let feed = (post.origin.clone(), deliver.records[0].tag.clone());
            let (name, secret) =
                t.with(|w| (w.network.name.clone(), w.party(Author).secret.clone()));
            deliver.batches =
                vec![Arc::new(Batch::sign(feed, 1, DAY, &deliver.records, &name, &secret))];
        }
        _ => {}
    }
    let mut all = Vec::new();
    spoil(
        String::new(),
        &serde_json::from_slice(&t.draft(from, request.clone()).body).unwrap_or_default(),
        &mut all,
    );
    all.into_iter()
        .try_for_each(|(pointer, value)| is_malformed(t, from, &request, &pointer, value))
}

fn calls(s: &mut Cases) {
    s.needs(&[Profile::Client]);
    s.add("awkward/api/odd-uris", "API-2 API-4 API-5", |t| {
        t.with(|w| w.network.copies = 1);
        t.client(1)?;
        let (tag, mut all) = (t.tag(), Vec::new());
        for (n, uri) in odd_uris(t, Node).into_iter().enumerate() {
            let mut listings = t.app().publish(&uri, &[tag.as_str()])?;
            if n % 3 == 0 {
                listings = t.app().retract(&uri, &[])?;
            }
            all.push((signed(t, &uri, &listings), uri));
        }
        all.iter().try_for_each(|(records, uri)| are_stored(t, uri, records, 4))
    });
    s.add("awkward/api/forbidden-uris", "API-3 API-5", |t| {
        t.client(1)?;
        bad_uris(t, Node).iter().try_for_each(|uri| {
            let call = json!({ "uri": uri, "tags": ["tea"] });
            refused(&t.app().post("posts", &call)?, &[Code::BadUri])?;
            refused(&t.app().post("retract", &call)?, &[Code::BadUri])?;
            refused(&t.app().get("posts", &[("uri", uri)])?, &[Code::BadUri, Code::UnknownPost])
                .map(drop)
        })
    });
    s.add("awkward/api/no-numbers", "MSG-2", |t| {
        t.client(1)?;
        let fields = [
            ("events", "limit"),
            ("events", "wait_ms"),
            ("history", "limit"),
            ("history", "since"),
            ("history", "until"),
        ];
        for (call, field) in fields {
            for text in ["1_0", "0x1", "1e1", "1a", "\u{663}", "\u{b2}", "18446744073709551617"] {
                let tag = [("tag", "tea")].into_iter().filter(|_| call == "history");
                let query: Vec<_> = tag.chain([(field, text)]).collect();
                refused(&t.app().get(call, &query)?, &[Code::Malformed])?;
            }
        }
        Ok(())
    });
}

fn cursors(s: &mut Cases) {
    s.add("awkward/api/odd-cursors", "API-8", |t| {
        let tag = follower(t)?;
        t.deliver(&posts(t, &tag, 4))?;
        NO_CURSORS.into_iter().try_for_each(|cursor| {
            refused(&t.app().get("events", &[("after", cursor)])?, &[Code::BadCursor])?;
            let query = [("tag", tag.as_str()), ("cursor", cursor)];
            refused(&t.app().get("history", &query)?, &[Code::BadCursor]).map(drop)
        })
    });
    s.needs(&[Profile::Storage]);
    s.add("awkward/storage/odd-cursors", "HIST-3 MSG-4", |t| {
        t.member(1)?;
        let tag = t.tag();
        let all = posts(t, &tag, 4);
        t.give(&all)?;
        for cursor in
            NO_CURSORS.map(String::from).into_iter().chain(["é".repeat(128), "9".repeat(256)])
        {
            let came = changes_after(t, &tag, Some(cursor))?.0;
            same("the `changes` after a cursor that it cannot have issued", &all, &came)?;
        }
        let cursor = Some(format!("{}a", "é".repeat(128)));
        let query = wire::Changes { cursor, ..all_changes(selection(&tag, 0, 1)) };
        refused(&t.send(Visitor, query)?, &[Code::TooLarge]).map(drop).citing("MSG-4")
    });
}
