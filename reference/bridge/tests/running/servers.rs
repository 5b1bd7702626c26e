//! What particular servers need, as their sources have it.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::rig::{Rig, get, http, id, sum, until};

async fn finger(rig: &Rig, name: &str) -> Value {
    let resource = format!("acct:{name}@{}", rig.url.trim_start_matches("http://"));
    let url = format!("{}/.well-known/webfinger", rig.url);
    http().get(url).query(&[("resource", resource)]).send().await.unwrap().json().await.unwrap()
}

/// Finds an actor with GoToSocial's check of the subject, and Mastodon's of the way back.
async fn resolve(rig: &Rig, name: &str) -> Value {
    let found = finger(rig, name).await;
    assert_eq!(found["subject"], format!("acct:{name}@{}", rig.url.trim_start_matches("http://")));
    let actor = get(found["links"][0]["href"].as_str().unwrap()).await.1;
    let username = actor["preferredUsername"].as_str().unwrap();
    let back = finger(rig, username).await;
    assert!(back["subject"].as_str().unwrap().starts_with(&format!("acct:{username}@")));
    assert_eq!(back["links"][0]["href"], actor["id"]);
    actor
}

#[tokio::test]
async fn gotosocial_and_mastodon_find_a_tag_by_any_name() {
    let rig = Rig::new().await;
    for (name, tag) in [("Birds", "birds"), ("Café", "cafe"), ("a-b", "ab"), ("猫", "%E7%8C%AB")]
    {
        assert_eq!(id(&resolve(&rig, name).await), rig.tag(tag));
    }
    assert_eq!(id(&resolve(&rig, "Tags.Relay").await), format!("{}/actor", rig.url));
}

#[tokio::test]
async fn a_path_may_be_signed_decoded_as_gotosocial_does_or_as_it_is() {
    let rig = Rig::new().await;
    for signs_escapes in [false, true] {
        rig.home.memory().signs_escapes = signs_escapes;
        let follow = rig.home.activity("ann", "Follow", rig.tag("%E7%8C%AB").into());
        assert_eq!(rig.home.send("ann", &rig.tag("%E7%8C%AB/inbox"), &follow).await, 202);
        let status = rig.home.send("ann", &rig.tag("a%0Ab/inbox"), &follow).await;
        assert_eq!(status, if signs_escapes { 202 } else { 401 });
    }
}

#[tokio::test]
async fn doctor_waits_for_no_answer_from_gotosocial_s_or_friendica_s_own_actor() {
    for (user, follows) in [("localhost", 0), ("friendica", 1)] {
        let rig = Rig::new().await;
        rig.follow(user, &format!("{}/actor", rig.url)).await;
        rig.idle().await;
        let report = json!(rig.doctor_says(None, "follows the relay").await);
        assert!(report["findings"].as_array().unwrap().iter().all(|one| one["level"] == "ok"));
        assert_eq!(rig.home.received("Follow").len(), follows);
    }
}

#[tokio::test]
async fn misskey_gets_no_boost_that_is_dated_before_its_post() {
    let rig = Rig::new().await;
    rig.follow("ann", &rig.tag("cats")).await;
    let time = |date: &Value| chrono::DateTime::parse_from_rfc3339(date.as_str().unwrap()).unwrap();
    // The last is a date that would keep the boost on top of timelines.
    for (number, lead) in [0, 0, 0, 90_123, 86_400_000].into_iter().enumerate() {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
        let mut post = rig.away.post("bo", &number.to_string(), &["cats"]);
        let date = chrono::DateTime::from_timestamp_millis(now + lead).unwrap();
        post["published"] = date.to_rfc3339().into();
        rig.away.put(&post);
        rig.node.list(id(&post), &["cats"]);
        rig.idle().await;
        let announce = rig.home.received("Announce").remove(number);
        assert_eq!(time(&announce["published"]) >= date, lead < 3_600_000, "{announce}");
        assert_eq!(get(id(&announce)).await.1, announce);
        let page = get(&rig.tag("cats/outbox?page=true")).await.1;
        assert_eq!(page["orderedItems"][0]["published"], announce["published"]);
    }
}

#[tokio::test]
async fn misskey_gets_no_username_over_128_characters() {
    let mut rig = Rig::new().await;
    let mut actors = Vec::new();
    for tag in ["a".repeat(128), "猫".repeat(21), "猫".repeat(22), "𠀀".repeat(128)] {
        actors.push(resolve(&rig, &tag).await);
    }
    actors.push(get(&rig.tag(&"A".repeat(64))).await.1);
    rig.restart_with(|_| {}).await;
    for actor in actors {
        let name = actor["preferredUsername"].as_str().unwrap();
        assert!(name.len() <= 128 && name.is_ascii());
        assert_eq!(resolve(&rig, &name.to_uppercase()).await, actor);
    }
    assert_eq!(finger(&rig, &format!("h.{}", "0".repeat(64))).await["links"], Value::Null);
}

#[tokio::test]
async fn friendica_takes_the_relay_for_one_and_no_tag() {
    let rig = Rig::new().await;
    let is_relay = |actor: Value| actor["followers"].is_null() && actor["following"].is_null();
    assert!(is_relay(get(&format!("{}/actor", rig.url)).await.1));
    assert!(!is_relay(get(&rig.tag("relay")).await.1));
}

#[tokio::test]
async fn a_cdn_s_errors_mean_that_the_server_is_down() {
    let rig = Rig::new().await;
    let like = rig.home.activity("ann", "Like", "x".into());
    for status in [408, 500, 520, 522, 526, 530] {
        rig.home.memory().get_status = Some(status);
        assert_eq!(rig.home.send("ann", &rig.inbox(), &like).await, 503, "{status}");
    }
}

#[tokio::test]
async fn a_server_behind_a_cdn_is_left_alone_for_as_long_as_it_asks() {
    let date = httpdate::fmt_http_date(SystemTime::now() + Duration::from_secs(1800));
    for (status, retry_after) in [(500, "1800"), (522, &date), (429, &date), (503, "99999999999")] {
        let rig = Rig::new().await;
        rig.follow("ann", &rig.tag("cats")).await;
        rig.away.memory().get_status = Some(status);
        rig.away.memory().retry_after = Some(retry_after.into());
        for name in ["1", "2"] {
            rig.node.list(id(&rig.away.post("bo", name, &["cats"])), &["cats"]);
        }
        let waits = "lanes WHERE size = 2 AND resume / 1000 - unixepoch() BETWEEN 1200 AND 3601";
        until("the server's lane waits", || rig.rows(waits) == 1).await;
        assert_eq!(rig.away.requests("").len(), 1);
    }
}

#[tokio::test]
async fn a_host_is_the_same_in_upper_case_unicode_or_escapes() {
    for spelling in ["LocalHost", "ｌｏｃａｌhost", "%6Cocalhost", "localhost."] {
        let rig = Rig::new().await;
        rig.home.memory().spelling = Some(spelling);
        let follow = rig.send("ann", "Follow", rig.tag("cats")).await;
        until("it is accepted", || rig.home.received("Accept").len() == 1).await;
        for field in ["id", "actor"] {
            let spelt = follow[field].as_str().unwrap().replace("localhost", spelling);
            assert_eq!(rig.home.received("Accept")[0]["object"][field], spelt);
        }
        let post = rig.publish("bo", "1", &["cats"]).await;
        rig.doctor_says(Some(&id(&post).replace("localhost", spelling)), "announced under").await;
        rig.idle().await;
        assert_eq!(rig.rows("follows WHERE state = 'accepted'"), 1);

        rig.home.memory().spelling = Some("LOCALHOST");
        rig.send("bo", "Delete", id(&post)).await;
        until("it is undone", || rig.home.received("Undo").len() == 1).await;
        rig.send("ann", "Undo", id(&follow)).await;
        assert_eq!(rig.rows("follows"), 0);
    }
}

#[tokio::test]
async fn each_signature_of_rfc_9421_is_tried_until_one_is_the_actor_s() {
    let rig = Rig::new().await;
    let body = rig.home.activity("ann", "Follow", rig.tag("cats").into()).to_string();
    let digest = format!("sha-256=:{}:", sum(&body).trim_start_matches("SHA-256="));
    let created = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let send = async |signers: &[(&str, bool)]| {
        let (mut inputs, mut signatures) = (Vec::new(), Vec::new());
        for (label, &(actor, is_sound)) in signers.iter().enumerate() {
            let input = format!(
                r#"("@method" "@target-uri" "content-digest");created={created};keyid="{actor}/main-key""#
            );
            let text = format!(
                "\"@method\": POST\n\"@target-uri\": {}\n\"content-digest\": {digest}\n\"@signature-params\": {input}",
                rig.inbox()
            );
            inputs.push(format!("s{label}={input}"));
            signatures
                .push(format!("s{label}=:{}:", rig.home.sign(if is_sound { &text } else { "" })));
        }
        let request = http().post(rig.inbox()).header("content-digest", &digest).body(body.clone());
        let request = request.header("signature-input", inputs.join(", "));
        request.header("signature", signatures.join(", ")).send().await.unwrap().status().as_u16()
    };
    let [ann, other, stranger] = [rig.home.user("ann"), rig.home.user("bo"), rig.away.user("cdn")];
    let unknown = format!("{}/nobody", rig.home.url);
    let wrong = [(&*ann, false), (&*stranger, true), (&*unknown, true), (&*other, true)];
    assert_eq!((send(&wrong[..3]).await, send(&wrong).await, rig.rows("follows")), (401, 403, 0));
    assert_eq!(send(&[&wrong[..], &[(&ann, true)]].concat()).await, 202);
    assert_eq!(rig.rows("follows"), 1);
}

#[tokio::test]
async fn a_tag_is_shown_as_it_was_spelt_and_as_text() {
    let rig = Rig::new().await;
    for name in ["हिन्दी", "தமிழ்", "οδος"] {
        assert_eq!(get(&rig.tag(name)).await.1["name"], format!("#{name}"));
        assert_eq!(resolve(&rig, name).await["name"], format!("#{name}"));
    }
    let actor = get(&rig.tag("%23R&D%3Cb%3E")).await.1;
    assert_eq!(actor["name"], "#R&D<b>");
    assert_eq!(actor["summary"], "<p>Boosts public posts tagged #R&amp;D&lt;b&gt;.</p>");
}
