//! A database of format 1, as tagring 0.1 left it.

use serde_json::json;
use tagring_bridge::folder::{DATABASE, STARTED};
use tagring_spec::PostUri;

use crate::rig::{Rig, Server, get, id, until};

const RIGHT_TOTALS: &str = "totals WHERE (fetching, delivering, size) = (SELECT
    total(name GLOB 'fetch *'), total(name GLOB 'deliver *'), (SELECT count(*) FROM jobs) FROM lanes)";

#[tokio::test]
async fn the_upgrade_keeps_everything_but_what_authors_had_refused() {
    let (mut rig, third) =
        (Rig::with(|settings| settings.open = true).await, Server::start().await);
    rig.kill();
    let bio =
        "<p>Please do not collect my posts. See https://notes.example/faq#indexable-posts</p>";
    rig.home.profile("eve", json!({ "indexable": null, "summary": bio }));
    let mut dump = include_str!("format-1.sql").to_owned();
    let [misread, kept, closed, closed_away, waiting] =
        [("eve", "1"), ("ann", "1"), ("ann", "closed"), ("bo", "closed"), ("bo", "waiting")].map(
            |(user, name)| {
                let server = if user == "bo" { &rig.away } else { &rig.home };
                let mut post = server.post(user, name, &["cats"]);
                if name == "closed" {
                    post["interactionPolicy"] =
                        json!({ "canAnnounce": { "always": server.user(user) } });
                    server.put(&post);
                }
                let hash = id(&post).parse::<PostUri>().unwrap().uri_hash().to_string();
                dump = dump.replace(&format!("{{hash {user}/posts/{name}}}"), &hash);
                post
            },
        );
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_millis();
    dump = dump.replace("{now}", &now.to_string()).replace("{later}", &(now + 600_000).to_string());
    for (name, url) in [
        ("{bridge}", &rig.url),
        ("{home}", &rig.home.url),
        ("{away}", &rig.away.url),
        ("{third}", &third.url),
    ] {
        dump = dump.replace(name, url.rsplit(':').next().unwrap());
    }
    for file in [DATABASE, STARTED] {
        std::fs::remove_file(rig.dir.path().join(file)).unwrap();
    }
    rig.sql(&dump);
    rig.node.memory().subscriptions.insert("cats".into());
    for post in [&misread, &kept, &closed, &closed_away, &waiting] {
        rig.node.list(id(post), &["cats"]);
    }
    rig.doctor_says(None, "posts listed: 3; follows of tags: 3").await;
    assert_eq!(rig.rows("pragma_user_version WHERE user_version = 1"), 1, "doctor changes nothing");

    // The work outlives an outage and a crash.
    rig.home.memory().get_status = Some(522);
    rig.start().await;
    rig.doctor_says(None, "answers 522").await;
    assert_eq!(rig.rows(RIGHT_TOTALS), 1);
    rig.kill();
    rig.home.memory().get_status = None;
    rig.start().await;
    rig.listed(&misread, &[]).await;
    rig.listed(&closed, &[]).await;
    rig.idle().await;
    assert_eq!(rig.rows(RIGHT_TOTALS), 1);
    assert_eq!(rig.node.tags(id(&kept)), ["cats"]);
    let undos = rig.home.received("Undo");
    let mut undone: Vec<_> =
        undos.iter().map(|undo| undo["object"]["object"].as_str().unwrap()).collect();
    let mut expected = [&misread, &closed, &closed_away].map(id);
    undone.sort();
    undone.dedup();
    expected.sort();
    assert_eq!(undone, expected);
    assert!(rig.home.received("Announce").iter().any(|one| one["object"] == waiting["id"]));
    assert!(rig.doctor_says(None, "posts listed: 1; follows of tags: 3").await.is_well());

    let long = "猫".repeat(30);
    let (name, host) = (tagring_spec::Id::hash(&[long.as_bytes()]), &rig.url["http://".len()..]);
    let found =
        get(&format!("{}/.well-known/webfinger?resource=acct:h.{name}@{host}", rig.url)).await;
    assert_eq!(found.1["links"][0]["href"], rig.tag(&"%E7%8C%AB".repeat(30)));

    // This follower's server spells its host in upper case.
    third.memory().spelling = Some("LOCALHOST");
    rig.node.list(id(&rig.away.post("bo", "owl", &["owls"])), &["owls"]);
    until("it gets the post", || third.received("Announce").len() == 1).await;
    let undo = third.activity("cy", "Undo", json!({ "type": "Follow", "object": rig.tag("owls") }));
    assert_eq!(third.send("cy", &rig.inbox(), &undo).await, 202);
    assert_eq!(rig.rows("follows WHERE tag = 'owls'"), 0);
}
