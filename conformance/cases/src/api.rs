//! The local API: its token, its refusals, and the calls on posts, tags and status.

use tagring_spec::local::{Kind, Listing, State, Subscriptions};

use super::messages::persistently;
use super::outbox::{is_stored, publish, sent};
use super::support::*;
use tagring_runner::rig::{Local, answer};

const URI: &str = "https://node.example/posts/1";

pub(super) fn cases(s: &mut Cases) {
    tokens(s);
    status(s);
    s.needs(&[Profile::Client]);
    listing(s);
    refusals(s);
    tags(s);
}

fn tokens(s: &mut Cases) {
    type Spoil = fn(&str) -> String;
    let tokens: [(&str, Spoil); 5] = [
        ("missing", |_| String::new()),
        ("wrong", |_| format!("Bearer {}", "0".repeat(32))),
        ("cut-short", |right| right[..right.len() - 1].to_owned()),
        ("too-long", |right| format!("{right}0")),
        ("of-another-scheme", |right| right.replace("Bearer", "Digest")),
    ];
    for (name, spoil) in tokens {
        s.add(format!("api/token/{name}"), "API-1 MSG-5", move |t| {
            t.lay_out(1);
            start_anyhow(t, &[P(1)])?;
            let mut app = t.app();
            app.authorization = spoil(&app.authorization);
            refused(&app.get("status", &[])?, &[Code::BadToken])?;
            refused(&app.lookup(Id::ZERO)?, &[Code::BadToken])?;
            if t.bench.claims(Profile::Client) {
                for call in ["posts", "retract", "subscribe", "unsubscribe"] {
                    refused(
                        &app.post(call, &json!({ "uri": URI, "tags": ["tea"] }))?,
                        &[Code::BadToken],
                    )?;
                }
                for call in ["posts", "subscriptions", "events", "history"] {
                    refused(&app.get(call, &[("uri", URI), ("tag", "tea")])?, &[Code::BadToken])?;
                }
                expect("the outbox", 0, t.app().status()?.outbox).citing("MSG-5")?;
            }
            Ok(())
        });
    }
    s.add("api/not-on-the-listener-for-peers", "API-1", |t| {
        t.lay_out(1);
        start_anyhow(t, &[P(1)])?;
        let mut app = t.app();
        app.url = t.urls(Node).listen_url.to_string();
        [
            app.get("status", &[])?,
            app.lookup(Id::ZERO)?,
            app.post("subscribe", &json!({ "tags": ["tea"] }))?,
        ]
        .iter()
        .try_for_each(|http| ensure(http.status >= 400, "a refusal", http.to_string()))
    });
    s.add("api/no-such-call", "MSG-2", |t| {
        t.lay_out(1);
        start_anyhow(t, &[P(1)])?;
        refused(&t.app().get("nothing", &[])?, &[Code::NotFound])?;
        refused(&t.app().post("status", &json!({}))?, &[Code::NotFound]).map(drop)
    });
    s.add("api/malformed-lookup", "MSG-2 API-10", |t| {
        t.lay_out(1);
        start_anyhow(t, &[P(1)])?;
        let key = Id::MAX.to_string();
        let queries: [&[(&str, &str)]; 4] = [
            &[("ring", "relay")],
            &[("key", &key)],
            &[("ring", "other"), ("key", &key)],
            &[("ring", "relay"), ("key", &key[1..])],
        ];
        queries.iter().try_for_each(|query| {
            refused(&t.app().get("lookup", query)?, &[Code::Malformed]).map(drop)
        })
    });
}

fn status(s: &mut Cases) {
    s.needs(&[Profile::Ring]);
    s.add("api/status/positions", "API-11", |t| {
        t.member(3)?;
        let (status, own) = (t.app().status()?, t.peer(Node));
        expect("domain and url", (&own.domain, &own.url), (&status.domain, &status.url))?;
        let positions = status.positions.into_iter().map(|at| {
            let view =
                wire::Neighbourhood { predecessor: at.predecessor, successors: at.successors };
            (at.ring, at.id, at.index, at.joined, t.named(&view))
        });
        expect(
            "the positions",
            vec![(t.ring(), own.id, 0, true, t.ideal_view(t.ring()))],
            positions.collect(),
        )?;
        expect("outbox and held", [0; 3], [status.outbox, status.held.relay, status.held.storage])
    });
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("api/status/held-for-{ring}"), "API-11", move |t| {
            t.member(3)?;
            let records = super::repair::held_records(t, 3)?;
            t.give(&[t.revoke(&records[0], t.now() + 1)])?;
            let held = t.app().status()?.held;
            expect(
                "held",
                Ring::ALL.map(|other| if other == ring { 3 } else { 0 }),
                [held.relay, held.storage],
            )
        });
    }
    s.needs(&[Profile::Client]);
    s.add("api/status/outbox", "API-11 API-5", |t| {
        t.client(4)?;
        t.down(&peers(1..=4));
        t.app().publish(URI, &["tea", "milk"])?;
        t.app().retract(URI, &["tea"])?;
        t.app().follow("subscribe", &["tea"])?;
        expect("the outbox", 3, t.app().status()?.outbox)?;
        t.up(&peers(1..=4));
        t.within(64, "the outbox", 0, || Ok(t.app().status()?.outbox))?;
        let held = t.app().status()?.held;
        expect("held, which counts no record of its own", [0, 0], [held.relay, held.storage])
    });
}

fn kinds(listings: &[Listing]) -> Vec<(&str, Kind)> {
    listings.iter().map(|listing| (listing.tag.as_str(), listing.kind)).collect()
}

/// Starts a client whose records stay as they are accepted.
fn cut_off<'a>(t: &'a Rig) -> Check<Local<'a>> {
    t.client(1)?;
    t.down(&[P(1)]);
    Ok(t.app())
}

fn listing(s: &mut Cases) {
    use Kind::{Post, Retraction};
    s.add("api/posts/one-for-each-normal-form-by-bytes", "API-2 TAG-2 TAG-1", |t| {
        let app = cut_off(t)?;
        // By UTF-16 code units, the last two would change places.
        let listings = app.publish(URI, &["𠀀", "#Café", "﨎", "zebra", "CAFE", "_1"])?;
        expect(
            "the records",
            ["_1", "cafe", "zebra", "﨎", "𠀀"].map(|tag| (tag, Post)).to_vec(),
            kinds(&listings),
        )?;
        ensure(
            listings.iter().all(|listing| listing.state == State::Accepted),
            "the state accepted",
            &listings,
        )?;
        expect("`GET /v1/posts`", listings, app.listings(URI)?).citing("API-5")
    });
    s.add("api/posts/repeated-call-keeps-records", "API-2", |t| {
        let app = cut_off(t)?;
        let first = app.publish(URI, &["milk", "tea"])?;
        t.round()?;
        let second = app.publish(URI, &["tea", "water"])?;
        expect(
            "the records",
            vec![("milk", Post), ("tea", Post), ("water", Post)],
            kinds(&second),
        )?;
        expect("the earlier records", &first[..], &second[..2])
    });
    s.add("api/posts/state-survives-a-crash-and-a-repeat", "API-5 API-2", |t| {
        t.client(4)?;
        let tag = t.tag();
        let uri = publish(t, &tag)?;
        is_stored(t, &uri, 4).citing("PUB-5")?;
        let stored = t.app().listings(&uri)?;
        t.restart()?;
        // A node may confirm again what it had not yet noted on disk.
        is_stored(t, &uri, 64)?;
        let repeated = t.app().publish(&uri, &[tag.as_str()])?;
        let versions = |all: &[Listing]| all.iter().map(|one| one.version).collect::<Vec<_>>();
        expect("the versions", versions(&stored), versions(&repeated)).citing("API-2")?;
        // It cannot tell a restart from a restore, so it may ask the holders first.
        t.within(4, "the records", stored, || t.app().listings(&uri)).citing("API-12")
    });
    s.add("api/posts/at-the-limits", "API-2 API-3 MSG-3", |t| {
        t.with(|w| {
            w.network.delegations.insert(parsed("blog.example"), vec![parsed("node.example")])
        });
        let app = cut_off(t)?;
        let uri = format!("http://blog.example:8080/?q=é&r=%20+#{}", "x".repeat(2048 - 38));
        let tags: Vec<String> = (0..64).map(|n| format!("{n:é>128}")).collect();
        let http = app.post("posts", &json!({ "uri": uri, "tags": tags, "added_later": 1 }))?;
        answer::<Value>(&http)?;
        expect("the number of records", 64, app.listings(&uri)?.len())
    });
    s.add("api/retract/all-tags", "API-4", |t| {
        let app = cut_off(t)?;
        app.publish(URI, &["milk", "tea"])?;
        let other = app.publish("https://node.example/posts/10", &["tea"])?;
        let retracted = app.retract(URI, &[])?;
        expect("the records", vec![("milk", Retraction), ("tea", Retraction)], kinds(&retracted))?;
        expect("another post's records", other, app.listings("https://node.example/posts/10")?)?;
        t.round()?;
        expect("the records after a repeat", &retracted, &app.retract(URI, &[])?)?;
        expect("the records after naming a tag", &retracted, &app.retract(URI, &["tea"])?)
    });
    s.add("api/retract/named-tags", "API-4 TAG-2 API-2", |t| {
        let app = cut_off(t)?;
        app.publish(URI, &["cafe", "tea"])?;
        expect(
            "the records",
            vec![("cafe", Retraction), ("tea", Post)],
            kinds(&app.retract(URI, &["#Café"])?),
        )?;
        expect(
            "the records",
            vec![("cafe", Post), ("tea", Post)],
            kinds(&app.publish(URI, &["cafe"])?),
        )
        .citing("API-2")?;
        let all: tagring_spec::local::Listings =
            answer(&app.post("retract", &json!({ "uri": URI, "tags": null }))?)?;
        expect("the records", vec![("cafe", Retraction), ("tea", Retraction)], kinds(&all.records))
    });
    s.add("api/retract/forgotten-post", "API-4 API-5", |t| {
        let app = cut_off(t)?;
        refused(&app.get("posts", &[("uri", URI)])?, &[Code::UnknownPost]).citing("API-5")?;
        refused(&app.post("retract", &json!({ "uri": URI }))?, &[Code::UnknownPost])
            .citing("API-5")?;
        expect("the records", vec![("tea", Retraction)], kinds(&app.retract(URI, &["tea"])?))?;
        expect("the records", vec![("tea", Retraction)], kinds(&app.listings(URI)?)).citing("API-5")
    });
}

fn refusals(s: &mut Cases) {
    let with_tags = |tags: Value| json!({ "uri": URI, "tags": tags });
    let with_uri = |uri: &str| json!({ "uri": uri, "tags": ["tea"] });
    let (all, of_posts) =
        (&["posts", "retract", "subscribe", "unsubscribe"][..], &["posts", "retract"][..]);
    let calls = [
        (
            "tag-with-nothing-left",
            "API-3 TAG-1",
            all,
            with_tags(json!(["tea", "#!"])),
            Code::BadTag,
        ),
        (
            "tag-too-long",
            "API-3 TAG-1",
            all,
            with_tags(json!(["tea", "a".repeat(129)])),
            Code::BadTag,
        ),
        ("no-tags", "MSG-2", all, with_tags(json!([])), Code::Malformed),
        ("tags-not-texts", "MSG-2", all, with_tags(json!(["tea", 1])), Code::Malformed),
        ("tags-not-a-list", "MSG-2", all, with_tags(json!("tea")), Code::Malformed),
        ("too-many-tags", "MSG-4", all, with_tags(json!(vec!["tea"; 65])), Code::TooLarge),
        ("not-an-object", "MSG-2", all, json!("tea"), Code::Malformed),
        ("no-uri", "MSG-2", of_posts, json!({ "tags": ["tea"] }), Code::Malformed),
        (
            "uri-of-another-scheme",
            "API-3",
            of_posts,
            with_uri("ftp://node.example/1"),
            Code::BadUri,
        ),
        ("uri-with-a-space", "API-3", of_posts, with_uri("https://node.example/a b"), Code::BadUri),
        ("uri-too-long", "API-3", of_posts, with_uri(&format!("{URI:x<2049}")), Code::BadUri),
        (
            "uri-of-another-host",
            "API-3 REC-4",
            of_posts,
            with_uri("https://node.example.org/1"),
            Code::WrongOrigin,
        ),
    ];
    for (name, requirements, calls, body, code) in calls {
        s.add(format!("api/refuses/{name}"), requirements, move |t| {
            t.client(4)?;
            for call in calls {
                refused(&t.app().post(call, &body)?, &[code])?;
            }
            t.round()?;
            expect(
                "the outbox, and the records sent",
                (0, Vec::new()),
                (t.app().status()?.outbox, sent(t)),
            )?;
            expect("the subscriptions", Vec::new(), t.app().subscriptions()?).citing("MSG-5")
        });
    }
    s.add("api/refuses/bad-bodies", "MSG-2 MSG-4", |t| {
        let app = cut_off(t)?;
        refused(&app.post_bytes("subscribe", b"{\"tags\": [")?, &[Code::Malformed])?;
        let mut body = br#"{"tags": ["tea"]}"#.to_vec();
        body.resize(MAX_BODY + 1, b' ');
        persistently(|| refused(&app.post_bytes("subscribe", &body)?, &[Code::TooLarge]).map(drop))
            .citing("MSG-4")
    });
    s.add("api/refuses/bad-queries", "MSG-2 API-3 API-8", |t| {
        t.client(4)?;
        let queries = [
            ("posts", "", "", Code::Malformed, "MSG-2"),
            ("posts", "uri", "posts/1", Code::BadUri, "API-3"),
            ("history", "limit", "0", Code::Malformed, "MSG-2"),
            ("history", "limit", "257", Code::Malformed, "MSG-2"),
            ("history", "since", "-1", Code::Malformed, "MSG-2"),
            ("history", "until", "soon", Code::Malformed, "MSG-2"),
            ("history", "until", "9007199254740992", Code::Malformed, "MSG-2"),
            ("history", "cursor", "not a cursor", Code::BadCursor, "API-8"),
        ];
        for (call, name, value, code, requirement) in queries {
            let query = [("tag", "tea"), (name, value)];
            let http = t.app().get(call, &query[..if name.is_empty() { 0 } else { 2 }])?;
            refused(&http, &[code]).citing(requirement)?;
        }
        refused(&t.app().get("history", &[])?, &[Code::Malformed])?;
        refused(&t.app().get("history", &[("tag", "#")])?, &[Code::BadTag])
            .map(drop)
            .citing("TAG-1")
    });
}

fn tags(s: &mut Cases) {
    // Each pair is a text and its normal form. A different rule sends the tag to other hosts.
    let spellings = [
        ("accents", "#Cafe\u{301}", "cafe"),
        ("sharp-s", "#STRAẞE", "straße"),
        ("final-sigma", "#οδος", "οδοσ"),
        ("compatibility", " #Ｎｏｄｅ.ﬁ ", "nodefi"),
    ];
    for (name, typed, normal) in spellings {
        s.add(format!("api/normalises/{name}"), "TAG-2 TAG-1 API-9", move |t| {
            t.client(9)?;
            let (app, tag) = (t.app(), parsed::<Tag>(normal));
            expect(
                "the tags followed",
                vec![normal.to_owned()],
                app.follow("subscribe", &[typed])?,
            )?;
            expect("the records", vec![(normal, Kind::Post)], kinds(&app.publish(URI, &[typed])?))?;
            is_stored(t, URI, 4).citing("PUB-5")?;
            ensure(
                sent(t).iter().all(|record| record.tag == tag),
                "only the normal form on the wire",
                sent(t),
            )?;
            let page = app.history_page(&[("tag", typed)])?;
            expect("the tag of the page", &tag, &page.tag).citing("API-9")?;
            let asked = t.seen(|seen| match &seen.request {
                Request::History(query) => Some(query.selection.tag.clone()),
                _ => None,
            });
            ensure(
                !asked.is_empty() && asked.iter().all(|other| *other == tag),
                "history of the normal form",
                asked,
            )?;
            expect("the tags followed", Vec::<String>::new(), app.follow("unsubscribe", &[typed])?)
        });
    }
    s.add("api/subscriptions/only-named", "API-6", |t| {
        let app = cut_off(t)?;
        app.follow("subscribe", &["apple"])?;
        let http = app.post("subscribe", &json!({ "tags": ["PEAR"], "only_named": true }))?;
        let list: Subscriptions = answer(&http)?;
        let tags = list.subscriptions.iter().map(|entry| entry.tag.as_str());
        expect("the tags besides apple", vec!["pear"], tags.filter(|&tag| tag != "apple").collect())
    });
    s.add("api/subscriptions/whole-list-by-bytes", "API-6", |t| {
        let app = cut_off(t)?;
        app.follow("subscribe", &["zebra", "𠀀", "ZEBRA"])?;
        expect(
            "the tags",
            ["_1", "zebra", "﨎", "𠀀"].map(String::from).to_vec(),
            app.follow("subscribe", &["﨎", "_1"])?,
        )?;
        expect(
            "the tags",
            ["_1", "﨎"].map(String::from).to_vec(),
            app.follow("unsubscribe", &["𠀀", "zebra"])?,
        )?;
        t.restart()?;
        expect(
            "after a crash",
            ["_1", "﨎"].map(|tag| (tag.to_owned(), false)).to_vec(),
            t.app().subscriptions()?,
        )
    });
}
