//! The forms that HTTP/1.1 allows a request, a reply and a connection.

use reqwest::Method;

use super::support::*;
use tagring_runner::rig::Signed;

pub(super) fn cases(s: &mut Cases) {
    requests(s);
    replies(s);
}

fn requests(s: &mut Cases) {
    let headers = [
        ("chunked", "transfer-encoding", "chunked"),
        ("last-on-its-connection", "connection", "close"),
    ];
    for (name, header, value) in headers {
        s.add(format!("http/request/{name}"), "MSG-2 MSG-7", move |t| {
            let errand = Errand::new(t)?;
            t.note(format!("the requests have `{header}: {value}`"));
            (0..3).try_for_each(|_| {
                let other_headers = vec![(header, value.to_owned())];
                errand.is_taken(t, &Signed { other_headers, ..errand.draft(t).signed() })
            })
        });
    }
    s.add("http/request/header-names-in-title-case", "SIG-2", |t| {
        let errand = Errand::new(t)?;
        let http = t.transmit_in_title_case(&errand.draft(t).signed())?;
        t.reply::<Value>(&errand.request, &http).map(drop)
    });
    s.add("http/request/of-another-method", "MSG-2 MSG-5", |t| {
        let errand = Errand::new(t)?;
        [Method::PUT, Method::DELETE].into_iter().try_for_each(|method| {
            t.note(format!("the method is {method}"));
            // The signature covers POST, which is a second fault.
            let codes = [Code::NotFound, Code::BadSignature];
            errand.is_refused(t, &Signed { method, ..errand.draft(t).signed() }, &codes)
        })
    });
}

fn replies(s: &mut Cases) {
    for (role, profile) in [("client", Profile::Client), ("member", Profile::Ring)] {
        s.needs(&[profile]);
        let start = move |t: &Rig| match profile {
            Profile::Ring => t.join(&[P(1)]),
            _ => t.start(&[], &[P(1)]),
        };
        let finds = |t: &Rig| expect("the owner", P(1), t.app().owner(t.id(P(1)))?);
        for (name, act) in [("chunked", Act::Chunked), ("ended-by-closing", Act::UntilClosed)] {
            s.add(format!("http/{role}/reply-{name}"), "LOOK-5 MSG-6", move |t| {
                t.lay_out(3);
                t.on(&[], Op::ALL, &format!("frame their replies: {name}"), act.clone());
                start(t)?;
                (0..3).try_for_each(|_| finds(t))
            });
        }
        // With the real clock, a round's request could be under way on the connection.
        s.add(format!("http/{role}/peer-closes-idle-connections"), "LOOK-5", move |t| {
            t.lay_out(1);
            let front = t.front(P(1))?;
            start(t)?;
            finds(t)?;
            t.idle()?;
            front.close_connections()?;
            finds(t)
        })
        .tick();
    }
}
