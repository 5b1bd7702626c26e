//! Bodies at and past their limit, and texts in them that are written oddly or are just too long.

use tagring_spec::limits::{MAX_TAG, MAX_URI};

use crate::contents::Words;
use crate::passage::Passage;
use crate::records::Door;
use crate::support::*;
use tagring_runner::world::Http;

const DOORS: [Door; 3] = [Door::Store(Ring::Storage), Door::Publish, Door::Deliver];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[]);
    for (framing, is_chunked) in [("of-a-stated-length", false), ("in-chunks", true)] {
        s.add(format!("awkward/body/without-an-end/{framing}"), "MSG-4", move |t| {
            let errand = Errand::new(t)?;
            let (urls, token) = (t.urls(Node), t.app().authorization);
            let request = format!("POST /v1/{} HTTP/1.1", errand.draft(t).operation);
            let call = format!("POST /v1/posts HTTP/1.1\r\nauthorization: {token}");
            for (listener, head) in [(urls.listen_url, request), (urls.local_url, call)] {
                if let Some(mib) = t.send_without_end(&listener, &head, is_chunked)? {
                    let came = format!("it has taken {mib} MiB, and waits for more");
                    return fail("a refusal, or the end of the connection", came);
                }
            }
            errand.is_taken(t, &errand.draft(t).signed())
        });
    }
    documents(s);
    s.needs(&[Profile::Client]);
    for (framing, act) in [
        ("", None),
        ("-in-chunks", Some(Act::Chunked)),
        ("-ended-by-closing", Some(Act::UntilClosed)),
    ] {
        s.add(format!("awkward/body/reply-of-1-mib{framing}"), "MSG-6 MSG-4", move |t| {
            reply_at_its_limit(t, act.clone())
        });
    }
    for door in DOORS {
        s.needs(&[door.profile()]);
        s.add(format!("awkward/{}/escaped-texts", door.name()), "MSG-2 REC-3", move |t| {
            reads_escapes(t, door)
        });
        s.add(format!("awkward/{}/texts-just-too-long", door.name()), "MSG-2 MSG-5", move |t| {
            refuses_long_texts(t, door)
        });
    }
    s.needs(&[Profile::Storage]);
    s.add("awkward/store-storage/address-without-a-net", "NET-1 MSG-5 ID-1", |t| {
        let request = valid_request(t, Op::Store)?;
        ["::1", "fe80::1"].into_iter().try_for_each(|address| {
            let draft =
                t.draft(Visitor, request.clone()).edited(|body| body["without"] = json!([address]));
            refused(&t.transmit(&draft.signed())?, &[Code::BadIdentity, Code::BadAddress]).map(drop)
        })
    });
}

/// The document breaks its schema, and its network is not the node's either. Both are reasons.
fn documents(s: &mut Cases) {
    type Serves = fn(&mut Http);
    fn with(http: &mut Http, constant: &str, value: u8) {
        let mut document: Value = serde_json::from_slice(&http.body).unwrap_or_default();
        document["network"][constant] = json!(value);
        http.body = document.to_string().into();
    }
    let faults: [(&str, Serves); 4] = [
        ("kappa-of-17", |http| with(http, "kappa", 17)),
        ("kappa-of-0", |http| with(http, "kappa", 0)),
        ("copies-of-5", |http| with(http, "copies", 5)),
        ("prefix-bits-of-56", |http| with(http, "prefix_bits", 56)),
    ];
    for (name, serves) in faults {
        s.add(format!("awkward/document/{name}"), "MSG-6 SIG-6", move |t| {
            let errand = Errand::new(t)?;
            t.note(format!("the document of {:?} has: {}", errand.from, name.replace('-', " ")));
            t.with(|w| w.party(errand.from).serves = serves);
            errand.is_refused(t, &errand.draft(t).signed(), &[Code::Unconfirmed, Code::BadIdentity])
        });
    }
}

fn reply_at_its_limit(t: &Rig, framing: Option<Act>) -> Check {
    t.client(1)?;
    for length in [MAX_BODY, MAX_BODY + 1] {
        t.behave();
        let pad = Act::edit(move |_, _, reply| {
            reply["padding"] = json!("");
            reply["padding"] = json!(" ".repeat(length - reply.to_string().len()));
        });
        t.on(&[], &[Op::Neighbours], &format!("reply with {length} bytes"), pad);
        if let Some(act) = &framing {
            t.on(&[], &[Op::Neighbours], "state no length", act.clone());
        }
        let http = t.app().lookup(Id::ZERO)?;
        if length > MAX_BODY {
            refused(&http, &[Code::Unavailable])?;
        } else {
            let expected = format!("an owner, since a reply may have {length} bytes");
            ensure(http.status == 200, &expected, Words(http.to_string())).citing("LOOK-5")?;
        }
    }
    Ok(())
}

/// The signature covers the text, however JSON spells it.
fn reads_escapes(t: &Rig, door: Door) -> Check {
    let mut passage = Passage::open(t, door, 1)?;
    let tag = super::largest::longest_tag(1);
    passage.admit(t, std::slice::from_ref(&tag))?;
    let uri = super::largest::longest_uri(t, Author, "\u{2_0000}");
    let post = [t.sign(Author, Statement::Post { uri }, &tag, t.now())];
    let (from, request) = door.request(t, 0, &post);
    let mut draft = t.draft(from, request.clone());
    let escape = |c: char| match c {
        '/' => "\\/".to_owned(),
        _ if c.is_ascii() && c != '&' => c.to_string(),
        _ => c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04X}")).collect(),
    };
    draft.body =
        String::from_utf8_lossy(&draft.body).chars().map(escape).collect::<String>().into();
    let reply: wire::Results = t.reply(&request, &t.transmit(&draft.signed())?)?;
    crate::contents::results_are(request.operation(), &post, &[Taken], &reply.results)?;
    passage.brought.extend(post);
    passage.shows(t).citing(door.duty())
}

/// A refusal that quotes such a text must not cut it in the middle of a character.
fn refuses_long_texts(t: &Rig, door: Door) -> Check {
    let mut passage = Passage::open(t, door, 1)?;
    let post = [t.post(&passage.tag(t)?, t.now())];
    let (from, request) = door.request(t, 0, &post);
    let (label, url) = ("d".repeat(63), post[0].origin.url.to_string());
    let uri = uri_of(&post[0]);
    let mut texts = vec![
        ("/records/0/tag", "a".repeat(MAX_TAG + 1)),
        ("/records/0/tag", "\u{2_0000}".repeat(MAX_TAG + 1)),
        ("/records/0/uri", format!("{uri:x<0$}", MAX_URI + 1)),
        // Its characters are within the limit, and its bytes are not.
        ("/records/0/uri", format!("{uri:x<0$}é", MAX_URI - 1)),
        ("/records/0/origin/domain", format!("{label}.{label}.{label}.{}", &label[1..])),
        ("/records/0/origin/domain", format!("{label}d.example")),
        ("/records/0/origin/url", format!("{url:x<257}")),
    ];
    for offset in 0..4 {
        let text = format!("{}{}", "x".repeat(offset), "\u{2_0000}".repeat(2000));
        texts.extend(
            ["/records/0/kind", "/records/0/uri", "/from/domain"].map(|at| (at, text.clone())),
        );
    }
    for (pointer, text) in texts {
        t.note(format!("`{pointer}` has {} bytes", text.len()));
        let draft = t.draft(from, request.clone()).edited(|body| {
            body.pointer_mut(pointer).into_iter().for_each(|field| *field = json!(text));
        });
        refused(&t.transmit(&draft.signed())?, &[Code::Malformed])?;
    }
    passage.bring(t, &post)
}
