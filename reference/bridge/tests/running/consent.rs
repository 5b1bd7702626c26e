//! Authors' wishes, from the inbox to the Announce.

use serde_json::{Value, json};

use crate::rig::{Rig, id};

#[tokio::test]
async fn a_post_is_listed_and_announced_only_as_its_author_wishes() {
    let rig = Rig::new().await;
    rig.follow("fan", &rig.tag("cats")).await;
    for (file, refusal) in [
        ("consent-from-link-in-bio", Some("no `indexable`")),
        ("refusal-from-link", None),
        ("nobot-in-list", Some("#NoBot")),
        ("nobot-entity", Some("#NoBot")),
        ("consent-off-prefixed", Some("`indexable` is off")),
        ("boost-forbidden", Some("`interactionPolicy`")),
        ("host-upper-case", None),
    ] {
        let path = format!("{}/tests/cases/{file}.json", env!("CARGO_MANIFEST_DIR"));
        let text = std::fs::read_to_string(path).unwrap();
        let text = text.replace("https://a.example", &rig.home.url);
        let text = text.replace("https://A.example", &rig.home.url.replace("local", "LOCAL"));
        let case: Value = serde_json::from_str(&text).unwrap();
        let (post, uri) = (&case["post"], id(&case["post"]).to_lowercase());
        let user = post["attributedTo"].as_str().unwrap().rsplit('/').next().unwrap();
        if let Some(mut fields) = case.get("profile").cloned() {
            fields["indexable"] = fields["indexable"].take();
            rig.home.profile(user, fields);
        }
        rig.home.memory().documents.insert(uri.clone(), post.clone());
        rig.send(user, "Create", post.clone()).await;
        rig.doctor_says(Some(id(post)), refusal.unwrap_or("announced under #cats")).await;
        rig.idle().await;
        let is_announced = rig.home.received("Announce").iter().any(|one| one["object"] == uri);
        let is_listed = rig.node.memory().named.contains(&uri);
        assert_eq!([is_listed, is_announced], [refusal.is_none(); 2], "{file}");
    }
}

#[tokio::test]
async fn a_rule_against_boosts_holds_whoever_listed_the_post_and_when_it_comes_in_an_edit() {
    let rig = Rig::new().await;
    rig.follow("fan", &rig.tag("cats")).await;
    let policy = json!({ "canAnnounce": { "manualApproval": "as:Public" } });
    let mut theirs = rig.away.post("bo", "1", &["cats"]);
    theirs["interactionPolicy"] = policy.clone();
    rig.away.put(&theirs);
    rig.node.list(id(&theirs), &["cats"]);
    rig.doctor_says(Some(id(&theirs)), "not announced: the post's `interactionPolicy`").await;

    let mut ours = rig.publish("ann", "1", &["cats"]).await;
    rig.idle().await;
    ours["interactionPolicy"] = policy;
    rig.home.put(&ours);
    rig.send("ann", "Update", ours.clone()).await;
    rig.listed(&ours, &[]).await;
    rig.idle().await;
    assert_eq!((rig.home.received("Announce").len(), rig.home.received("Undo").len()), (1, 1));
    let page = crate::rig::get(&format!("{}/outbox?page=true", rig.tag("cats"))).await.1;
    assert_eq!(page["orderedItems"], json!([]));
}
