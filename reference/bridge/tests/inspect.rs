//! Shapes of activities that have broken other relays. The rows that need a running bridge are in
//! `running/`.

use serde_json::{Value, json};
use tagring_bridge::Settings;
use tagring_bridge::inspect::{Action, Inspection, inspect};

const ANN: &str = "https://a.example/users/ann";
const PUBLIC: &str = "https://www.w3.org/ns/activitystreams#Public";

fn hashtags(names: &[&str]) -> Value {
    names.iter().map(|name| json!({ "type": "Hashtag", "name": name })).collect()
}

/// A Create of a public post tagged #cats, with some of the post's fields replaced.
fn create(fields: Value) -> Value {
    let mut post = json!({
        "id": "https://a.example/posts/1", "type": "Note", "attributedTo": ANN,
        "to": [PUBLIC], "tag": hashtags(&["#cats"]),
    });
    post.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    json!({ "id": "https://a.example/posts/1/create", "type": "Create", "actor": ANN, "object": post })
}

fn settings(more: &str) -> Result<Settings, String> {
    Settings::parse(&format!(
        "url = 'tags.example'\nlisten = '127.0.0.1:1'\nnode = 'http://127.0.0.1:2'\n\
         node_token_file = 't'\nservers = ['a.example']\n{more}"
    ))
}

fn look(document: &Value, settings: Option<&Settings>) -> Inspection {
    inspect(document.to_string().as_bytes(), settings).unwrap()
}

#[track_caller]
fn expect(document: Value, action: Action, tags: &[&str]) {
    let found = look(&document, None);
    let names: Vec<_> = found.tags.iter().map(|tag| tag.as_str()).collect();
    assert_eq!((found.action, &names[..]), (action, tags), "{}", found.reason);
}

#[test]
fn public_has_three_spellings_alone_or_in_a_list() {
    for public in [PUBLIC, "as:Public", "Public"] {
        expect(create(json!({ "to": public })), Action::Publish, &["cats"]);
        expect(create(json!({ "to": [ANN, public] })), Action::Publish, &["cats"]);
        expect(create(json!({ "to": [], "cc": public })), Action::Ignore, &[]);
    }
    expect(create(json!({ "to": "https://a.example/#Public" })), Action::Ignore, &[]);
}

#[test]
fn each_hashtag_counts_once_and_other_entries_are_skipped() {
    let one = json!({ "type": "Hashtag", "name": "#dogs" });
    expect(create(json!({ "tag": one })), Action::Publish, &["dogs"]);
    let mixed = json!([
        { "type": "Hashtag", "name": "owls" }, one, { "type": "Hashtag", "name": "#DOGS" },
        { "type": "Hashtag" }, { "type": "Hashtag", "name": "#" }, { "type": "Mention", "name": "@bo" },
        "https://a.example/tags/eels", null,
    ]);
    expect(create(json!({ "tag": mixed })), Action::Publish, &["dogs", "owls"]);
}

#[test]
fn actors_and_types_may_be_objects_or_lists() {
    let channel = json!({ "type": "Group", "id": "https://a.example/channel" });
    for ann in
        [json!({ "id": ANN }), json!([ANN]), json!([{ "id": ANN, "type": "Person" }, channel])]
    {
        let mut activity = create(json!({ "attributedTo": ann, "type": ["x:Recipe", "Note"] }));
        activity["actor"] = ann;
        activity["type"] = json!(["Create"]);
        expect(activity, Action::Publish, &["cats"]);
    }
    expect(create(json!({ "attributedTo": [channel, ANN] })), Action::Publish, &["cats"]);
}

#[test]
fn properties_are_read_in_every_form_of_json_ld() {
    for text in [
        include_str!("cases/tag-name-list.json"),
        include_str!("cases/tag-type-full-iri.json"),
        include_str!("cases/half-emoji-in-summary.json"),
    ] {
        let found = inspect(text.as_bytes(), None).unwrap();
        assert_eq!((found.action, json!(found.tags)), (Action::Publish, json!(["cats"])));
    }
    for tag in [
        json!({ "type": "as:Hashtag", "nameMap": { "en": "#cats" } }),
        json!({ "@type": ["Hashtag"], "as:name": { "@value": "#cats" } }),
        json!({ "@list": [{ "type": "Hashtag", "name": { "en": "#cats" } }] }),
        json!({ "@context": { "Topic": "as:Hashtag" }, "type": "Topic", "name": "#cats" }),
    ] {
        expect(create(json!({ "tag": tag })), Action::Publish, &["cats"]);
    }
    for prefix in ["as:", "x:", "https://www.w3.org/ns/activitystreams#"] {
        let name = |name: &str| format!("{prefix}{name}");
        let expanded = json!([{
            "@context": { "x": "https://www.w3.org/ns/activitystreams#" },
            "@type": [name("Create")], name("actor"): [{ "@id": ANN }],
            name("object"): [{
                "@id": "https://a.example/posts/1", "@type": [name("Note")],
                name("attributedTo"): [{ "@id": ANN }], name("to"): [{ "@id": name("Public") }],
                name("tag"): [{ "@type": [name("Hashtag")], name("name"): [{ "@value": "#cats" }] }],
            }],
        }]);
        expect(expanded, Action::Publish, &["cats"]);
    }
}

#[test]
fn a_post_passes_only_if_the_public_may_boost_it_without_approval() {
    let with = |rule: Value| create(json!({ "interactionPolicy": { "canAnnounce": rule } }));
    for rule in [
        json!(null),
        json!({}),
        json!({ "automaticApproval": [ANN, PUBLIC], "manualApproval": [] }),
        json!({ "automaticApproval": "as:Public", "always": PUBLIC }),
        json!({ "always": [PUBLIC], "approvalRequired": [] }),
    ] {
        expect(with(rule), Action::Publish, &["cats"]);
    }
    for rule in [
        json!({ "automaticApproval": [ANN] }),
        json!({ "automaticApproval": [] }),
        json!({ "manualApproval": PUBLIC }),
        json!({ "always": ANN, "approvalRequired": PUBLIC }),
        json!({ "automaticApproval": ANN, "always": PUBLIC }),
        json!({ "automaticApproval": PUBLIC, "manualApproval": PUBLIC }),
        json!([{ "automaticApproval": PUBLIC }, { "gts:automaticApproval": ANN }]),
        json!("https://a.example/rules/1"),
    ] {
        expect(with(rule), Action::Ignore, &[]);
    }
    let closed =
        json!([{ "https://gotosocial.org/ns#canAnnounce": { "gts:always": { "id": ANN } } }]);
    expect(create(json!({ "gts:interactionPolicy": closed })), Action::Ignore, &[]);
    expect(create(json!({ "interactionPolicy": "https://a.example/1" })), Action::Ignore, &[]);
    let others = json!({ "canQuote": { "automaticApproval": ANN } });
    expect(create(json!({ "interactionPolicy": others })), Action::Publish, &["cats"]);
}

#[test]
fn hashtags_on_an_actor_are_not_a_post() {
    let actor = json!({ "id": ANN, "type": "Person", "to": PUBLIC, "tag": hashtags(&["#cats"]) });
    expect(actor.clone(), Action::Ignore, &[]);
    expect(json!({ "type": "Create", "actor": ANN, "object": actor }), Action::Ignore, &[]);
    expect(json!({ "type": "Update", "actor": ANN, "object": actor }), Action::Fetch, &[]);
}

#[test]
fn latin_accents_fold_and_thai_tone_marks_do_not() {
    expect(
        create(json!({ "tag": hashtags(&["#frühling", "#fruhling"]) })),
        Action::Publish,
        &["fruhling"],
    );
    expect(create(json!({ "tag": hashtags(&["#ป้า", "#ป่า"]) })), Action::Publish, &["ป่า", "ป้า"]);
}

#[test]
fn an_advert_meets_the_cap_and_the_blocks() {
    let names: Vec<String> = (0..25).map(|n| format!("#deal{n}")).collect();
    let advert =
        create(json!({ "tag": hashtags(&names.iter().map(String::as_str).collect::<Vec<_>>()) }));
    assert!(look(&advert, None).reason.contains("25 hashtags"));
    for (block, reason) in [
        ("", "the post is public"),
        ("domains = [' A.Example ']", "the domain a.example is blocked"),
        ("domains = ['example']", "the domain example is blocked"),
        ("domains = ['xample']", "the post is public"),
        (
            "authors = ['HTTPS://A.example/users/Ann/']",
            "the author https://a.example/users/Ann is blocked",
        ),
        ("tags = ['#Déal7']", "the tag #deal7 is blocked"),
    ] {
        let found =
            look(&advert, Some(&settings(&format!("max_tags = 30\n[block]\n{block}")).unwrap()));
        assert!(found.reason.contains(reason), "{block}: {}", found.reason);
        assert_eq!(found.action == Action::Publish, reason.contains("public"));
    }
}

#[test]
fn nobody_lists_a_post_of_another_server_or_author() {
    expect(create(json!({ "id": "https://b.example/posts/1" })), Action::Ignore, &[]);
    expect(create(json!({ "attributedTo": "https://a.example/users/bo" })), Action::Fetch, &[]);
    let boost = json!({ "type": "Announce", "actor": ANN, "object": create(json!({}))["object"] });
    expect(boost, Action::Fetch, &[]);
}

#[test]
fn an_edit_that_narrows_the_audience_retracts() {
    let mut edit = create(json!({ "to": [], "cc": PUBLIC }));
    edit["type"] = "Update".into();
    expect(edit, Action::Retract, &[]);
}

#[test]
fn a_follow_names_its_tag() {
    let follow = json!({ "id": "https://a.example/f", "type": "Follow", "actor": ANN, "object": "https://tags.example/tags/Caf%C3%A9" });
    expect(json!({ "type": "Undo", "actor": ANN, "object": follow }), Action::Unfollow, &["cafe"]);
    expect(follow, Action::Follow, &["cafe"]);
}

#[test]
fn what_is_no_document_is_refused_with_the_cause() {
    let fault = |text: &str| inspect(text.as_bytes(), None).unwrap_err();
    assert!(fault("{").contains("not JSON"));
    assert!(fault("[]").contains("not a JSON object"));
    assert!(fault(&"[".repeat(100_000)).contains("recursion limit"));
    assert!(fault(&" ".repeat(2 << 20)).contains("over 1048576 bytes"));
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_cause() {
    for (line, cause) in [
        ("max_tags = 65", "from 1 to 64"),
        ("relay_tag = []", "unknown field `relay_tag`"),
        ("relay_tags = ['#']", "no hashtag"),
        ("relay_tags = ['Cats']\nblock.tags = ['#cats']", "also blocked"),
        ("block.authors = ['@ann@a.example']", "give the URL of the profile"),
        ("timing.gather_ms = 0", "gather_ms is 0"),
    ] {
        assert!(settings(line).unwrap_err().contains(cause), "{line}");
    }
}
