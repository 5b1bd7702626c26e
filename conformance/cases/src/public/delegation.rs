//! Posts whose URI is on another host than their origin (PUBLIC-5).

use tagring_spec::limits::MAX_DOCUMENT;

use super::stage::*;
use crate::support::*;
use tagring_runner::world::Http;
use tagring_runner::world::internet::HTTP;

const AUTHOR: &str = "author.example";
const WRONG: wire::Outcome = Refused(Code::WrongOrigin);

pub(super) fn cases(s: &mut Cases) {
    for door in [Door::Deliver, Door::Store, Door::Publish] {
        answers(s, door);
    }
    for door in [Door::Deliver, Door::Store] {
        outages(s, door);
    }
    redirects(s);
    copies(s);
    s.public(Profile::Client, "delegation/in-history", "PUBLIC-5", |t| {
        t.client(5)?;
        let (tag, silent) = (t.tag(), new_host(t));
        Outage::Nobody.befall(t, &silent);
        let hosts = [host_with(t, listing(&[AUTHOR])), host_with(t, listing(&[])), silent];
        let posts = hosts.map(|host| post_on(t, Author, &host, &tag));
        t.plant(&t.holders(Ring::Storage, &tag), &posts);
        expect("the tag's history", vec![uri_of(&posts[0])], history(t, &tag, &[])?)
    });
    s.public(Profile::Storage, "delegation/a-retraction-needs-none", "PUBLIC-5 REC-4", |t| {
        let tag = Door::Store.open(t)?;
        let post = post_on(t, Author, &host_with(t, listing(&[])), &tag);
        Door::Store.answers(t, &t.revoke(&post, t.now()), Taken)
    });
}

fn answers(s: &mut Cases, door: Door) {
    let id = |name| format!("delegation/{}/{name}", door.operation().name());
    s.public(door.profile(), &id("listed"), "PUBLIC-5", move |t| {
        let pages = vec![
            listing(&[AUTHOR]),
            listing(&["else.example", "not a domain", "", AUTHOR]),
            listing(&["Author.EXAMPLE"]),
            Http::json(&json!({ "contact": "us", "nodes": [AUTHOR] })),
            padded(MAX_DOCUMENT),
        ];
        each_gives(t, door, pages, Taken)
    });
    s.public(door.profile(), &id("not-listed"), "PUBLIC-5", move |t| {
        let mut pages = vec![
            listing(&[]),
            listing(&["example", "or.example", "a.author.example", "author.example.org"]),
            Http::json(&json!({ "others": [AUTHOR] })),
            Http::json(&json!({ "nodes": AUTHOR })),
            Http { body: format!("<p>{AUTHOR}</p>").into(), ..listing(&[]) },
            padded(MAX_DOCUMENT + 1),
        ];
        pages.extend([400, 403, 404, 410, 499].map(|status| Http { status, ..listing(&[AUTHOR]) }));
        each_gives(t, door, pages, WRONG)
    });
}

fn outages(s: &mut Cases, door: Door) {
    let id = |name| format!("delegation/{}/{name}", door.operation().name());
    // These list nobody, so a node that reads them all the same gives itself away.
    s.public(door.profile(), &id("host-is-overloaded"), "PUBLIC-5", move |t| {
        let pages = [429, 500, 503, 599].map(|status| Http { status, ..listing(&[]) });
        each_gives(t, door, pages.into(), door.when_unconfirmed())
    });
    s.public(door.profile(), &id("host-has-gone"), "PUBLIC-5", move |t| {
        let tag = door.open(t)?;
        door.answers(t, &post_on(t, Author, "unnamed.example", &tag), door.when_unconfirmed())?;
        Outage::ALL.into_iter().try_for_each(|(_, outage)| {
            let host = host_with(t, listing(&[]));
            outage.befall(t, &host);
            door.answers(t, &post_on(t, Author, &host, &tag), door.when_unconfirmed())
        })
    });
}

fn redirects(s: &mut Cases) {
    for (name, count, result) in [("three", 3, Taken), ("four", 4, WRONG)] {
        s.public(Profile::Client, &format!("delegation/redirects/{name}"), "PUBLIC-5", move |t| {
            let tag = follower(t)?;
            let (host, other) = (new_host(t), new_host(t));
            serve(t, &host, WELL_KNOWN, redirect(301, "/moved?to=1"));
            serve(t, &host, "/moved?to=1", redirect(302, &format!("https://{other}/2")));
            serve(t, &other, "/2", redirect(308, "/3"));
            if count == 4 {
                serve(t, &other, "/3", redirect(307, "/4"));
            }
            serve(t, &other, &format!("/{count}"), listing(&[AUTHOR]));
            Door::Deliver.answers(t, &post_on(t, Author, &host, &tag), result)
        });
    }
    s.public(Profile::Client, "delegation/redirects/to-plain-http", "PUBLIC-5", |t| {
        let tag = follower(t)?;
        let plain = host_with(t, listing(&[AUTHOR]));
        t.site(&plain, |site| site.at.set_port(HTTP));
        let host = host_with(t, redirect(301, &format!("http://{plain}{WELL_KNOWN}")));
        Door::Deliver.answers(t, &post_on(t, Author, &host, &tag), WRONG)
    });
}

fn copies(s: &mut Cases) {
    let door = Door::Deliver;
    s.public(Profile::Client, "delegation/copy/is-for-one-host-and-origin", "PUBLIC-5", move |t| {
        let (tag, host) = delegating(t)?;
        door.answers(t, &post_on(t, Visitor, &host, &tag), WRONG)?;
        let below = format!("www.{host}");
        t.internet(|net| _ = net.host(&below, None, None));
        door.answers(t, &post_on(t, Author, &below, &tag), WRONG)?;
        door.answers(t, &post_on(t, Author, &host, &tag), Taken)
    });
    s.public(Profile::Client, "delegation/copy/lasts-a-day", "PUBLIC-5", move |t| {
        let (tag, host) = delegating(t)?;
        serve(t, &host, WELL_KNOWN, listing(&[]));
        t.jump_to(t.now() + DAY + HOUR)?;
        door.answers(t, &post_on(t, Author, &host, &tag), WRONG)
    })
    .tick();
    s.public(Profile::Client, "delegation/known-after-a-restart", "REC-10 PUBLIC-5", move |t| {
        let (tag, host) = delegating(t)?;
        t.idle()?;
        Outage::Nobody.befall(t, &host);
        t.restart()?;
        door.answers(t, &post_on(t, Author, &host, &tag), Taken)?;
        door.answers(t, &post_by(t, Visitor, &tag), Taken)?;
        door.answers(t, &post_on(t, Visitor, &host, &tag), Refused(Code::Unconfirmed))
    });
    s.public(Profile::Storage, "delegation/disowned-later", "REC-11 PUBLIC-5", |t| {
        let tag = Door::Store.open(t)?;
        let hosts = [(); 2].map(|()| host_with(t, Http { status: 503, ..listing(&[]) }));
        let [disowned, kept] = hosts.each_ref().map(|host| post_on(t, Author, host, &tag));
        t.give(&[disowned.clone(), kept.clone()])?;
        serve(t, &hosts[0], WELL_KNOWN, listing(&[]));
        // A failure may be reused for a round.
        t.within(10, &format!("the node holds {disowned:?}"), false, || t.holds(&disowned))?;
        expect(&format!("the node holds {kept:?}"), true, t.holds(&kept)?)
    });
}

/// Starts a subscriber that has taken a post of the author on a host that delegates to it.
fn delegating(t: &Rig) -> Check<(Tag, String)> {
    let (tag, host) = (follower(t)?, host_with(t, listing(&[AUTHOR])));
    Door::Deliver.answers(t, &post_on(t, Author, &host, &tag), Taken).citing("PUBLIC-5")?;
    Ok((tag, host))
}

fn each_gives(t: &Rig, door: Door, pages: Vec<Http>, result: wire::Outcome) -> Check {
    let tag = door.open(t)?;
    let mut hosts = pages.into_iter().map(|page| host_with(t, page));
    hosts.try_for_each(|host| door.answers(t, &post_on(t, Author, &host, &tag), result))
}

fn host_with(t: &Rig, page: Http) -> String {
    let host = new_host(t);
    serve(t, &host, WELL_KNOWN, page);
    host
}

/// Lists the author, in this many bytes.
fn padded(bytes: usize) -> Http {
    let mut page = listing(&[AUTHOR]);
    page.body.resize(bytes, b' ');
    page
}
