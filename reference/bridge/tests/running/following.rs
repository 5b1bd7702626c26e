//! The relay and the tags as actors that can be found and followed.

use serde_json::json;
use tagring_spec::Code;

use crate::rig::{PUBLIC, Rig, get, id, until};

#[tokio::test]
async fn mastodon_follows_the_public_and_is_not_followed_back() {
    let rig = Rig::new().await;
    assert!(!rig.doctor_says(None, "has not added the relay").await.is_well());
    let follow = rig.follow("instance", PUBLIC).await;
    let accept = &rig.home.received("Accept")[0];
    assert_eq!(accept["object"], follow);
    assert_eq!(get(accept["actor"].as_str().unwrap()).await.1["inbox"], rig.inbox());
    rig.idle().await;
    assert_eq!(rig.home.received("Follow").len(), 0);
    assert!(rig.doctor_says(None, "follows the relay").await.is_well());
}

#[tokio::test]
async fn litepub_follows_the_actor_and_is_followed_back() {
    let rig = Rig::new().await;
    let follow = rig.follow("relay", &format!("{}/actor", rig.url)).await;
    until("it is followed back", || rig.home.received("Follow").len() == 1).await;
    let back = rig.home.received("Follow").remove(0);
    assert_eq!(back["object"], rig.home.user("relay"));
    rig.doctor_says(None, "has not answered its Follow in return").await;
    rig.send("relay", "Reject", back.clone()).await;
    assert!(!rig.doctor_says(None, "has rejected").await.is_well());
    rig.send("relay", "Undo", follow).await;
    until("it is unfollowed", || rig.home.received("Undo").len() == 1).await;
    assert_eq!(rig.home.received("Undo")[0]["object"]["id"], back["id"]);
}

#[tokio::test]
async fn a_korean_mixed_case_or_hyphenated_tag_is_accepted_by_the_actor_that_was_followed() {
    let rig = Rig::new().await;
    let host = rig.url.trim_start_matches("http://");
    for (spelling, tag) in [
        ("%EA%B3%A0%EC%96%91%EC%9D%B4", "고양이"),
        ("RustLang", "rustlang"),
        ("open-source", "opensource"),
    ] {
        let url = rig.tag(spelling);
        let actor = get(&url).await.1;
        let name = actor["preferredUsername"].as_str().unwrap();
        let finger =
            get(&format!("{}/.well-known/webfinger?resource=acct:{name}@{host}", rig.url)).await.1;
        assert!(name.is_ascii());
        assert_eq!((id(&actor), &finger["links"][0]["href"]), (url.as_str(), &json!(url)));
        assert_ne!(actor["inbox"], rig.inbox(), "Mastodon would take its boosts for the relay's");

        let follow = rig.home.activity("ann", "Follow", url.as_str().into());
        assert_eq!(rig.home.send("ann", actor["inbox"].as_str().unwrap(), &follow).await, 202);
        until("it is accepted", || {
            rig.home.received("Accept").iter().any(|a| a["actor"] == url && a["object"] == follow)
        })
        .await;
        assert!(rig.node.memory().subscriptions.contains(tag));
        rig.node.list(id(&rig.away.post("bo", spelling, &[tag])), &[tag]);
        until("it announces", || rig.home.received("Announce").iter().any(|a| a["actor"] == url))
            .await;
    }
}

#[tokio::test]
async fn webfinger_leads_from_what_people_type_to_the_normal_form() {
    let rig = Rig::with(|settings| settings.block.tags.push("spam".parse().unwrap())).await;
    let host = rig.url.trim_start_matches("http://");
    let find = async |resource: String| {
        let finger = get(&format!("{}/.well-known/webfinger?resource={resource}", rig.url)).await.1;
        finger["links"][0]["href"].as_str().map(str::to_owned)
    };
    assert_eq!(
        find(format!("acct:Frühling@{}", host.to_uppercase())).await,
        Some(rig.tag("fruhling"))
    );
    assert_eq!(find(rig.tag("cats")).await, Some(rig.tag("cats")));
    assert_eq!(find(format!("acct:relay@{host}")).await, Some(rig.tag("relay")));
    for resource in
        [format!("acct:spam@{host}"), format!("acct:---@{host}"), "acct:cats@other.example".into()]
    {
        assert_eq!(find(resource).await, None);
    }
    let follow = rig.home.activity("ann", "Follow", rig.tag("spam").into());
    assert_eq!(rig.home.send("ann", &rig.inbox(), &follow).await, 403);
}

#[tokio::test]
async fn the_last_unfollow_ends_the_subscription_unless_it_is_another_application_s() {
    let rig = Rig::new().await;
    rig.node.memory().subscriptions.insert("theirs".into());
    let ann = rig.follow("ann", &rig.tag("cats")).await;
    let bo = rig.follow("bo", &rig.tag("CATS")).await;
    let theirs = rig.follow("ann", &rig.tag("theirs")).await;
    rig.send("ann", "Undo", ann).await;
    rig.send("ann", "Undo", theirs).await;
    rig.follow("ann", &rig.tag("later")).await;
    assert!(rig.node.memory().subscriptions.iter().eq(["cats", "later", "theirs"]));
    rig.send("bo", "Undo", id(&bo)).await;
    until("#cats is dropped", || rig.node.memory().subscriptions.iter().eq(["later", "theirs"]))
        .await;
}

#[tokio::test]
async fn a_tag_stays_subscribed_while_any_of_its_followers_is_allowed() {
    let mut rig = Rig::with(|settings| settings.open = true).await;
    for tag in ["cats", "dogs"] {
        let follow = rig.away.activity("eve", "Follow", rig.tag(tag).into());
        assert_eq!(rig.away.send("eve", &rig.inbox(), &follow).await, 202);
    }
    rig.follow("ann", &rig.tag("cats")).await;
    rig.idle().await;
    assert!(rig.node.memory().subscriptions.iter().eq(["cats", "dogs"]));
    rig.restart_with(|settings| settings.open = false).await;
    until("only #dogs is dropped", || rig.node.memory().subscriptions.iter().eq(["cats"])).await;
}

#[tokio::test]
async fn a_lost_accept_is_retried_and_doctor_says_why_the_follow_is_pending() {
    let rig = Rig::new().await;
    rig.node.memory().refusal = Some(Code::BadToken);
    rig.home.memory().post_status = Some(500);
    rig.send("ann", "Follow", rig.tag("cats")).await;
    rig.doctor_says(None, "is pending: subscribing at the node has failed, and is retried: the node refuses the token").await;
    assert_eq!(rig.home.requests("/inbox"), []);
    rig.node.memory().refusal = None;
    let ann = rig.home.user("ann");
    let text = format!(
        "is pending: delivering the Accept to {ann}/inbox has failed, and is retried: {ann}/inbox answers 500"
    );
    assert!(!rig.doctor_says(Some(&ann), &text).await.is_well());
    rig.home.memory().post_status = None;
    until("the Accept comes", || rig.home.received("Accept").len() == 1).await;
    // A server that lost it after all follows again.
    rig.follow("ann", &rig.tag("cats")).await;
}

#[tokio::test]
async fn an_inbox_that_is_gone_loses_its_follows() {
    let rig = Rig::new().await;
    rig.follow("ann", &rig.tag("cats")).await;
    rig.home.memory().post_status = Some(410);
    rig.node.list(id(&rig.away.post("bo", "1", &["cats"])), &["cats"]);
    until("#cats is dropped", || rig.node.memory().subscriptions.is_empty()).await;
}
