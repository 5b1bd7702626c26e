use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;
use crate::urls::same_origin;

const ANN: &str = "https://a.example/users/ann";

pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn plain(document: &Value) -> Value {
    parse(document.to_string().as_bytes()).unwrap()
}

fn objection(mut extra: Value) -> Option<String> {
    extra["id"] = ANN.into();
    extra["type"] = "Person".into();
    Profile::read(&plain(&extra)).unwrap().objection
}

#[test]
fn consent_is_the_indexable_setting_or_the_tag_where_there_is_no_setting() {
    assert_eq!(objection(json!({ "indexable": true })), None);
    assert_eq!(objection(json!({ "summary": "<p>Cats. #indexable</p>" })), None);
    assert!(objection(json!({})).unwrap().contains("no `indexable`"));
    assert!(objection(json!({ "summary": "indexable", "discoverable": true })).is_some());
    assert!(
        objection(json!({ "indexable": false, "summary": "#Indexable" })).unwrap().contains("off")
    );
    assert!(objection(json!({ "indexable": "true" })).is_some());
}

#[test]
fn nobot_counts_wherever_a_profile_has_it() {
    for mut profile in [
        json!({ "summary": "<p>hello #NoBot</p><p>and more</p>" }),
        json!({ "summary": "<a href=\"https://a.example/tags/x\">#<span>nobots</span></a>x" }),
        json!({ "summary": "I <3 cats, #nobot." }),
        json!({ "name": "Ann #NOBOT" }),
        json!({ "tag": { "type": "Hashtag", "name": "#nobot" } }),
        json!({ "attachment": [{ "type": "PropertyValue", "name": "Rules", "value": "#NoBots" }] }),
    ] {
        profile["indexable"] = true.into();
        assert!(objection(profile.clone()).is_some_and(|why| why.contains("#NoBot")), "{profile}");
    }
    assert_eq!(objection(json!({ "indexable": true, "summary": "#nobother, nobot" })), None);
}

/// What a piece of HTML says, wherever a profile has it and in whatever form.
#[track_caller]
fn expect_of(html: &str, refuses: bool, consents: bool) {
    for mut profile in [
        json!({ "summary": html }),
        json!({ "summary": ["<p>Hello", html] }),
        json!({ "summary": "Hello", "summaryMap": { "en": "Hello", "id": html } }),
        json!({ "as:summary": { "@value": html, "@language": "en" } }),
        json!({ "attachment": { "type": "PropertyValue", "name": "Rules", "schema:value": [html] } }),
        json!({ "attachment": [{ "type": "Note", "name": "Rules", "contentMap": { "de": html } }] }),
    ] {
        assert_eq!(objection(profile.clone()).is_none(), consents, "consent in {profile}");
        profile["indexable"] = true.into();
        assert_eq!(objection(profile.clone()).is_some(), refuses, "refusal in {profile}");
    }
}

#[test]
fn a_hashtag_counts_however_it_is_written() {
    for html in [
        "#TAG",
        "＃TAG",
        "&#35;TAG",
        "&#xFF03;TAG",
        "&num;TAG.",
        "Cats&nbsp;(#TAG), dogs",
        "猫が好き。#TAG、犬も",
        "#cats#TAG",
        "#\u{200b}TAG",
        "<p>https://a.example/</p><p>#TAG</p>more",
        "https://a.example/<br>#TAG<br/>more",
        "<a href='https://a.example/tags/x' title='a > b'>#<span>TAG</span></a>",
        "#<a href='https://a.example/search?tag=x'>TAG</a>",
        "<B>#</B><!-- --><I>TAG</I>",
        "<s>old</s> <a href='https://a.example/#top'>my page</a> #TAG",
    ] {
        for refusal in ["NoBot", "nobots", "ＮｏＢｏｔ", "No<b>Bot</b>", "No&shy;B&#111;t"] {
            expect_of(&html.replace("TAG", refusal), true, false);
        }
        expect_of(&html.replace("TAG", "Indexable"), false, true);
    }
}

#[test]
fn an_address_and_what_is_not_shown_say_nothing() {
    for html in [
        "See https://notes.example/faq#TAG",
        "See https://notes.example/faq#TAG-posts",
        "(HTTPS://notes.example/#TAG)",
        "https://notes.example/?a=b,#TAG",
        "https://notes.example/हिन्दी#TAG",
        "https://notes.example/faq&#35;TAG",
        "https://notes.example/faq＃TAG",
        "notes.example/faq#TAG",
        "例え.jp/猫#TAG",
        "<a href='https://notes.example/#TAG'>my rules</a>",
        "<a href='https://notes.example/faq#TAG'>faq#TAG</a>",
        "<a href='https://n.example/#TAG'><span class=invisible>https://</span>n.example/<span>#TAG</span></a>",
        "<a title='> #TAG'>rules</a>",
        "<!-- > #TAG -->",
        "<style>#TAG {}</style>",
        "<script>'<p> #TAG'</script>",
        "<template><template></template> #TAG</template>",
        "#TAGanist, #TAG_2, TAG, # TAG",
        "#TAG<span>anist</span>",
        "&amp;#35;TAG",
    ] {
        for tag in ["nobot", "indexable"] {
            expect_of(&html.replace("TAG", tag), false, false);
        }
    }
}

#[test]
fn what_can_be_read_in_two_ways_refuses_and_does_not_consent() {
    for html in [
        "cats#TAG",
        "she/her/#TAG",
        "#TAG-posts",
        "#TAG:matrix.example",
        "[rules](#TAG)",
        "<del>#TAG</del>",
        "<span hidden><span></span> #TAG</span>",
        "<p style='DISPLAY: none'>#TAG</p>",
        "<a href='https://notes.example/faq#TAG'>#TAG</a>",
        "<a href='https://notes.example/faq'>https://notes.example/faq</a>#TAG",
        "https://notes.example/。#TAG",
        "https://notes.example/🌱#TAG",
        "#TAGでお願いします",
    ] {
        expect_of(&html.replace("TAG", "nobot"), true, false);
        expect_of(&html.replace("TAG", "indexable"), false, false);
    }
    assert!(objection(json!({ "indexable": true, "name": "Ann <a #NoBot" })).is_some());
    let entry = json!({ "type": "Hashtag", "name": "#indexable" });
    assert!(
        objection(json!({ "tag": entry, "summary": "https://a.example/#indexable" })).is_some()
    );
    assert_eq!(objection(json!({ "tag": entry })), None);
}

#[test]
fn refusal_wins_in_every_form_of_the_setting() {
    let toot = "http://joinmastodon.org/ns#";
    for (context, name) in [
        (json!(null), "toot:indexable"),
        (json!(null), "http://joinmastodon.org/ns#indexable"),
        (json!([PUBLIC, { "m": toot }]), "m:indexable"),
        (json!([{ "m": toot }, { "search": { "@id": "m:indexable" } }]), "search"),
    ] {
        for (on, off) in [
            (json!(true), json!(false)),
            (json!([true]), json!([true, false])),
            (json!({ "@value": true }), json!({ "@value": false })),
            (json!({ "@set": [true] }), json!({ "@list": [false] })),
            (
                json!({ "@value": "true", "@type": "xsd:boolean" }),
                json!({ "@value": "false", "@type": "xsd:boolean" }),
            ),
        ] {
            assert_eq!(objection(json!({ "@context": context, name: on })), None);
            let conflict =
                json!({ "@context": context, "indexable": true, name: off, "name": "#Indexable" });
            assert!(objection(conflict).unwrap().contains("off"), "{name}: {off}");
        }
    }
    assert!(objection(json!({ "summaryMap": { "en": "#Indexable", "de": "#NoBot" } })).is_some());
}

#[test]
fn only_a_lone_surrogate_is_replaced() {
    let read = |json: &str| parse(json.as_bytes()).unwrap();
    assert_eq!(
        read(r#""\ud83d\ud83d\uDE00\uDE00 \\ud83d \\\ud83d""#),
        "\u{fffd}😀\u{fffd} \\ud83d \\\u{fffd}"
    );
    assert_eq!(parse(b"{\"\\ud83d\":\"\xed\xa0\xbd\",\"a\":1}").unwrap()["a"], 1);
    assert!(matches!(
        Activity::read(&read(&create().to_string().replace("example/1", r"example/\ud83d"))).deed,
        Deed::Ignore(_)
    ));
}

#[test]
fn an_inbox_or_key_on_another_server_is_left_out() {
    let profile = Profile::read(&json!({
        "id": ANN, "type": "Person", "inbox": "https://b.example/inbox",
        "endpoints": { "sharedInbox": "https://a.example:8443/inbox" },
        "publicKey": { "id": "https://a.example@b.example/key", "publicKeyPem": "" },
    }));
    let Profile { inbox, shared_inbox, keys, .. } = profile.unwrap();
    assert_eq!((inbox, shared_inbox, keys), (None, None, vec![]));
}

/// JSON made of the words that the readers look for, in any arrangement.
fn jumble() -> impl Strategy<Value = Value> {
    let words = prop::sample::select(vec![
        "Create",
        "Update",
        "Delete",
        "Announce",
        "Follow",
        "Undo",
        "Note",
        "Person",
        "Hashtag",
        "Tombstone",
        "Public",
        "#cats",
        "<#<",
        ANN,
        "https://a.example/1",
        "https://b.example/1",
    ]);
    let names = prop::sample::select(vec![
        "id",
        "type",
        "actor",
        "object",
        "to",
        "cc",
        "tag",
        "name",
        "attributedTo",
        "summary",
        "url",
        "publicKey",
        "endpoints",
        "updated",
    ]);
    let leaf = prop_oneof![6 => words.prop_map(Value::from), 1 => "\\PC*".prop_map(Value::from), 1 => Just(json!(1))];
    leaf.prop_recursive(4, 64, 10, move |inner| {
        prop_oneof![
            1 => prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            3 => prop::collection::vec((names.clone(), inner), 0..10).prop_map(Value::from_iter),
        ]
    })
}

fn create() -> Value {
    json!({ "type": "Create", "actor": ANN, "object": {
        "id": "https://a.example/1", "type": "Note", "attributedTo": ANN, "to": PUBLIC,
        "tag": { "type": "Hashtag", "name": "#Cats" },
    }})
}

const PLACES: [&str; 8] = [
    "/type",
    "/actor",
    "/object/type",
    "/object/attributedTo",
    "/object/to",
    "/object/tag",
    "/object",
    "/object/id",
];

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_is_read_as_public_says_so_and_is_on_its_author_s_server(
        changes in prop::collection::vec((prop::sample::select(&PLACES[..]), jumble()), 0..3),
    ) {
        let mut document = create();
        for (place, value) in changes {
            let _ = Profile::read(&plain(&value));
            let _ = Activity::read(&plain(&value));
            if let Some(old) = document.pointer_mut(place) {
                *old = value;
            }
        }
        if let Deed::Create(post) | Deed::Edit(post) = Activity::read(&plain(&document)).deed {
            prop_assert!(same_origin(&post.author, post.uri.as_str()));
            prop_assert!(post.public_tags().is_err() || document["object"]["to"].to_string().contains("Public"));
        }
    }

    #[test]
    fn a_list_of_one_is_read_as_the_one(wrapped in prop::sample::subsequence(&PLACES[..7], 0..7)) {
        let mut document = create();
        for place in wrapped {
            let value = document.pointer_mut(place).unwrap();
            *value = json!([value]);
        }
        prop_assert_eq!(Activity::read(&plain(&document)), Activity::read(&create()));
    }

    #[test]
    fn nobot_is_found_after_any_text(before in "[^<>]*") {
        let summary = format!("<p>{before} #nobot</p>");
        let profile = json!({ "indexable": true, "summary": summary });
        prop_assert!(objection(profile).is_some());
    }
}
