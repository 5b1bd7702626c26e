//! Many requests: the nonces that a node has to remember, and what each refusal could leak.

use std::time::Duration;

use super::{A_THOUSAND, HUNDREDS};
use crate::contents::Words;
use crate::identity::from_anyone;
use crate::support::*;
use tagring_runner::rig::{Draft, Signed};
use tagring_runner::world::Http;

/// Past 4,096.
const NONCES: usize = 4200;
/// Past 2,048.
const REFUSALS: usize = 2100;
/// Of half a MiB each, so past 64 MiB in all.
const LARGE_BODIES: usize = 140;

/// A name, the code, how many are sent, and how to make one of a valid request.
type Flood = (&'static str, Code, usize, fn(&Rig, Draft) -> Signed);

const FLOODS: [Flood; 7] = [
    // Each comes on a connection of its own.
    ("unsigned", Code::BadSignature, REFUSALS, |_, draft| {
        let other_headers = vec![("connection", "close".to_owned())];
        Signed { headers: Default::default(), other_headers, ..draft.signed() }
    }),
    ("malformed", Code::Malformed, HUNDREDS, |_, draft| {
        Draft { body: b"{}".to_vec(), ..draft }.signed()
    }),
    ("stale", Code::Stale, HUNDREDS, |_, draft| Draft { created: 0, ..draft }.signed()),
    ("under-an-unknown-key", Code::UnknownKey, A_THOUSAND, |_, draft| {
        Draft { secret: other_key(), ..draft }.signed()
    }),
    ("of-silent-senders", Code::Unconfirmed, HUNDREDS, |t, _| {
        let sender = t.extra(None);
        t.with(|w| w.party(sender).down = true);
        t.draft(sender, from_anyone(t)).signed()
    }),
    ("for-no-operation", Code::NotFound, HUNDREDS, |_, draft| {
        Draft { operation: "gossip".into(), ..draft }.signed()
    }),
    ("large-and-malformed", Code::Malformed, LARGE_BODIES, |_, draft| {
        Draft { body: vec![b'x'; MAX_BODY / 2], ..draft }.signed()
    }),
];

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[]);
    s.add(format!("volume/replay/after-{NONCES}-requests"), "SIG-5", remembers).tick();
    for (name, code, count, spoil) in FLOODS {
        s.add(format!("volume/refusals/{count}-{name}"), "MSG-5 MSG-7", move |t| {
            let errand = Errand::new(t)?;
            for _ in 0..count {
                let signed = spoil(t, t.draft(Visitor, from_anyone(t)));
                refused(&t.transmit(&signed)?, &[code, Code::Busy])?;
            }
            still_works(t, &errand)
        })
        .tick();
    }
    for (name, count, bytes) in [("small", A_THOUSAND, 1), ("large", LARGE_BODIES, MAX_BODY / 2)] {
        s.add(format!("volume/refusals/{count}-{name}-bodies-broken-off"), "MSG-7", move |t| {
            let errand = Errand::new(t)?;
            t.note(format!("{count} requests break off after {bytes} bytes of their bodies"));
            let (listener, head) = (t.urls(Node).listen_url, "POST /v1/deliver HTTP/1.1");
            (0..count).try_for_each(|_| t.break_off(&listener, head, bytes))?;
            still_works(t, &errand)
        })
        .tick();
    }
    s.add(format!("volume/refusals/{REFUSALS}-calls"), "MSG-5 API-1", |t| {
        Errand::new(t)?;
        let mut stranger = t.app();
        stranger.authorization.push('x');
        for n in 0..REFUSALS {
            refused(&t.app().get("gossip", &[])?, &[Code::NotFound, Code::Busy])?;
            if n < HUNDREDS {
                refused(&stranger.get("status", &[])?, &[Code::BadToken, Code::Busy])
                    .citing("API-1")?;
            }
        }
        let http = patiently(t, || t.app().get("status", &[]))?;
        ensure(http.status == 200, "status 200 for `GET /v1/status`", Words(http.to_string()))
    })
    .tick();
    s.add(format!("volume/requests/{HUNDREDS}-wait-for-documents"), "MSG-7", |t| {
        t.allow_many_connections()?;
        let errand = Errand::new(t)?;
        t.ask::<Value>(Visitor, from_anyone(t))?;
        let senders: Vec<Who> = (0..HUNDREDS).map(|_| t.extra(None)).collect();
        t.note(format!("{HUNDREDS} senders hold back their documents"));
        t.with(|w| senders.iter().for_each(|&who| w.party(who).document_held = true));
        let all: Vec<_> = senders.iter().map(|&who| t.begin(t.call(who, from_anyone(t)))).collect();
        t.briefly(|| t.with(|w| w.held) == HUNDREDS)?;
        let http = t.send(Visitor, from_anyone(t))?;
        let is_answered = http.status == 200 || http.status == Code::Busy.status();
        ensure(is_answered, "status 200 or `busy`", Words(http.to_string()))?;
        let waiting = all.iter().filter(|pending| !pending.is_answered()).count();
        let what = "an answer to a known sender before the requests that wait have timed out";
        ensure(waiting > 0 || t.with(|w| w.held) == 0, what, Words("it came after them".into()))?;
        t.release();
        all.into_iter().try_for_each(|pending| t.outcome(pending).map(drop))?;
        still_works(t, &errand)
    })
    .tick();
}

/// A node may be `busy` after a flood, but not for ever.
fn patiently(t: &Rig, send: impl Fn() -> Check<Http>) -> Check<Http> {
    for _ in 0..4 {
        let http = send()?;
        if http.status != Code::Busy.status() {
            return Ok(http);
        }
        t.round()?;
        t.pause(Duration::from_secs(2))?;
    }
    send()
}

/// The sender is new to the node, and the body large, so the request needs a bit of everything.
fn still_works(t: &Rig, errand: &Errand) -> Check {
    let large = || {
        let mut draft = errand.draft(t);
        draft.body.resize(MAX_BODY, b' ');
        draft.signed()
    };
    t.reply::<Value>(&errand.request, &patiently(t, || t.transmit(&large()))?)?;
    t.ask::<Value>(Visitor, from_anyone(t)).map(drop)
}

fn remembers(t: &Rig) -> Check {
    Errand::new(t)?;
    let (request, mut sample) = (from_anyone(t), Vec::new());
    for n in 0..NONCES {
        let signed = t.draft(Visitor, request.clone()).signed();
        let http = t.transmit(&signed)?;
        if http.status != Code::Busy.status() {
            t.reply::<Value>(&request, &http)?;
            sample.extend((n % 400 == 0 || n == NONCES - 1).then_some(signed));
        }
    }
    t.round()?;
    for signed in sample {
        refused(&patiently(t, || t.transmit(&signed))?, &[Code::Replayed])?;
    }
    Ok(())
}
