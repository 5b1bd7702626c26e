//! What the cases on public networks share: ways to reach a node, and ways for a site to fail.

use crate::support::*;
use tagring_runner::world::Http;
use tagring_runner::world::internet::Certificate;

pub(super) const DOCUMENT: &str = "/v1/node";
pub(super) const WELL_KNOWN: &str = "/.well-known/tagring";

/// A way in which a host gives no answer that TLS vouches for.
#[derive(Clone, Copy)]
pub(super) enum Outage {
    Nobody,
    Presents(Certificate),
}

impl Outage {
    pub(super) const ALL: [(&str, Self); 4] = [
        ("nobody-there", Self::Nobody),
        ("certificate-for-another-name", Self::Presents(Certificate::ForAnotherName)),
        ("self-signed-certificate", Self::Presents(Certificate::SelfSigned)),
        ("expired-certificate", Self::Presents(Certificate::Expired)),
    ];

    /// Befalls the host's first site. With a bad certificate, that would still answer rightly.
    pub(super) fn befall(self, t: &Rig, host: &str) {
        let at = t.site(host, |site| site.at);
        let state = match self {
            Self::Nobody => "is not there",
            Self::Presents(Certificate::Valid) => "presents a valid certificate",
            Self::Presents(Certificate::ForAnotherName) => "presents another name's certificate",
            Self::Presents(Certificate::SelfSigned) => "presents a self-signed certificate",
            Self::Presents(Certificate::Expired) => "presents an expired certificate",
        };
        t.note(format!("at {at}, {host} {state}"));
        match self {
            Self::Nobody => t.internet(|net| net.sites.retain(|site| site.at != at)),
            Self::Presents(certificate) => t.site(host, |site| site.certificate = certificate),
        }
    }
}

/// A way in which a node is given a post.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Door {
    Deliver,
    Store,
    Publish,
}

impl Door {
    pub(super) fn operation(self) -> Op {
        match self {
            Self::Deliver => Op::Deliver,
            Self::Store => Op::Store,
            Self::Publish => Op::Publish,
        }
    }

    pub(super) fn profile(self) -> Profile {
        profile_of(self.operation())
    }

    /// Starts the node, and gives a tag under which it takes posts.
    pub(super) fn open(self, t: &Rig) -> Check<Tag> {
        if self == Self::Deliver {
            return follower(t);
        }
        t.member(5)?;
        Ok(t.held_tag())
    }

    /// The result for a post whose origin or host may have gone: only a holder takes it.
    pub(super) fn when_unconfirmed(self) -> wire::Outcome {
        if self == Self::Store { Taken } else { Refused(Code::Unconfirmed) }
    }

    pub(super) fn give(self, t: &Rig, record: &Record) -> Check<wire::Outcome> {
        let records = std::slice::from_ref(record);
        let results = match self {
            Self::Deliver => t.deliver(records)?,
            Self::Store => t.store(records)?,
            Self::Publish => t.publish(records)?,
        };
        Ok(results[0])
    }

    pub(super) fn answers(self, t: &Rig, record: &Record, expected: wire::Outcome) -> Check {
        let what = format!("the result of `{}` for {record:?}", self.operation().name());
        expect(&what, expected, self.give(t, record)?)
    }
}

/// A new post by `origin`, with a URI on `host`.
pub(super) fn post_on(t: &Rig, origin: Who, host: &str, tag: &Tag) -> Record {
    let uri = parsed(&format!("https://{host}/posts/{}", t.fresh()));
    t.sign(origin, Statement::Post { uri }, tag, t.now())
}

/// A new post by `origin`, on its own domain.
pub(super) fn post_by(t: &Rig, origin: Who, tag: &Tag) -> Record {
    t.sign(origin, Statement::Post { uri: t.uri(origin) }, tag, t.now())
}

/// Puts up a site that is no node.
pub(super) fn new_host(t: &Rig) -> String {
    let host = format!("blog{}.example", t.fresh());
    t.internet(|net| _ = net.host(&host, None, None));
    host
}

pub(super) fn serve(t: &Rig, host: &str, path: &str, page: Http) {
    let answer = match &page.location {
        Some(location) => format!("a redirect to {location}"),
        None if page.body.len() > 200 => format!("{} and {} bytes", page.status, page.body.len()),
        None => page.to_string(),
    };
    t.note(format!("{host} answers {path} with {answer}"));
    t.site(host, |site| site.pages.insert(path.to_owned(), page));
}

pub(super) fn redirect(status: u16, to: &str) -> Http {
    Http { status, location: Some(to.to_owned()), ..Http::json(&()) }
}

/// The document with which a host delegates to these names.
pub(super) fn listing(nodes: &[&str]) -> Http {
    Http::json(&json!({ "nodes": nodes }))
}

/// Sends a request that a client takes from any sender whose key it confirms.
pub(super) fn call_from(t: &Rig, sender: Who, tag: &Tag) -> Check<Http> {
    t.send(sender, wire::Deliver::from(vec![t.post(tag, t.now())]))
}

pub(super) fn is_accepted(http: &Http) -> Check {
    ensure(http.status == 200, "status 200", format_args!("{http}"))
}

/// Makes every request take a new connection, as after a long pause.
pub(super) fn close_after_each_request(t: &Rig) {
    t.note("every site closes a connection after one request");
    t.internet(|net| net.keeps_alive = false);
}

/// Lays out a client's ring of three, and adds a member in front of `p2`.
pub(super) fn ring_with_newcomer(t: &Rig) -> Who {
    t.lay_out(3);
    let newcomer = t.between(P(1), P(2));
    t.list(newcomer);
    newcomer
}
