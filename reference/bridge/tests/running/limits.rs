//! What is bounded, and what is forgotten.

use std::io::Write;

use crate::rig::{Rig, get, id, until};

const DAY: u64 = 86_400_000;

#[tokio::test]
async fn what_has_expired_is_forgotten_and_what_lives_is_kept() {
    let mut rig = Rig::new().await;
    rig.follow("bo", &rig.tag("cats")).await;
    let kept = rig.publish("ann", "1", &["cats"]).await;
    let deleted = rig.publish("ann", "2", &["cats"]).await;
    rig.send("ann", "Delete", id(&deleted)).await;
    rig.listed(&deleted, &[]).await;
    rig.idle().await;
    rig.idle().await;
    for (days, rows) in [(8, [1, 1, 1, 1, 2]), (365, [0, 0, 0, 0, 1])] {
        rig.kill();
        for (table, time) in [
            ("posts", "changed"),
            ("listings", "version"),
            ("listings", "arrived"),
            ("findings", "checked"),
            ("actors", "fetched"),
            ("journal", "time"),
        ] {
            rig.sql(&format!("UPDATE {table} SET {time} = {time} - {}", days * DAY));
        }
        rig.sql("INSERT INTO journal VALUES ('old', 1, 0, '')");
        rig.start().await;
        until("it has swept", || rig.rows("journal") == 0).await;
        assert_eq!(
            ["posts", "listings", "announces", "findings", "actors"].map(|table| rig.rows(table)),
            rows
        );
    }
    assert_eq!((rig.rows("follows"), rig.node.tags(id(&kept))), (1, vec!["cats".to_owned()]));
}

#[tokio::test]
async fn a_wrong_wall_clock_deletes_nothing_and_holds_nothing_up() {
    let mut rig = Rig::new().await;
    rig.follow("bo", &rig.tag("cats")).await;
    let post = rig.publish("ann", "1", &["cats"]).await;
    rig.idle().await;
    rig.idle().await;
    let rows = |rig: &Rig| ["posts", "listings", "announces", "findings"].map(|t| rig.rows(t));
    // Moving every stored time one way is moving the wall clock the other.
    for days in [-2, -31, -366, 400, 400, -401] {
        rig.kill();
        rig.sql("INSERT INTO journal VALUES ('old', 1, -1 << 50, '')");
        for (table, times) in [
            ("clock", &["now"][..]),
            ("posts", &["changed", "first_seen"]),
            ("listings", &["version", "arrived"]),
            ("findings", &["checked"]),
            ("actors", &["fetched"]),
            ("journal", &["time"]),
            ("lanes", &["due", "resume"]),
            ("jobs", &["due", "expires"]),
        ] {
            for time in times {
                rig.sql(&format!("UPDATE {table} SET {time} = {time} + {}", days * DAY as i64));
            }
        }
        rig.start().await;
        until("it has swept", || rig.rows("journal WHERE subject = 'old'") == 0).await;
        assert_eq!(rows(&rig), [1; 4], "{days} days");
    }
    rig.send("ann", "Delete", id(&post)).await;
    rig.listed(&post, &[]).await;
}

#[tokio::test]
async fn a_delivery_is_given_up_after_a_week() {
    let mut rig = Rig::new().await;
    rig.home.memory().post_status = Some(500);
    rig.send("ann", "Follow", rig.tag("cats")).await;
    rig.doctor_says(None, "answers 500").await;
    rig.kill();
    rig.sql(&format!("UPDATE jobs SET expires = expires - {}", 7 * DAY));
    rig.start().await;
    rig.doctor_says(Some(&rig.home.user("ann")), "gave up delivering the Accept").await;
    rig.doctor_says(None, "undo the follow, and follow again").await;
}

#[tokio::test]
async fn a_full_lane_drops_new_announces_and_says_so() {
    let mut rig = Rig::new().await;
    rig.follow("ann", &rig.tag("cats")).await;
    rig.idle().await;
    rig.kill();
    let lane = format!("deliver {}", rig.home.url);
    rig.sql(&format!("INSERT INTO lanes (name, size, due) VALUES ('{lane}', 100000, 1 << 60)"));
    rig.start().await;
    let post = rig.away.post("bo", "1", &["cats"]);
    rig.node.list(id(&post), &["cats"]);
    rig.doctor_says(Some(id(&post)), "dropped: 100000 jobs wait").await;
    assert_eq!(rig.rows("announces"), 0);
}

#[tokio::test]
async fn a_stranger_s_server_has_a_thousand_follows() {
    let mut rig = Rig::with(|settings| settings.open = true).await;
    rig.kill();
    rig.sql(&format!(
        "WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 999)
         INSERT INTO follows (actor, local, tag, server, id, object, state, back, since)
         SELECT i, '\"Relay\"', NULL, '{}', '', '', 'accepted', NULL, 0 FROM n",
        rig.away.url
    ));
    rig.start().await;
    for (tag, status) in [("cats", 202), ("dogs", 403), ("cats", 202)] {
        let follow = rig.away.activity("eve", "Follow", rig.tag(tag).into());
        assert_eq!(rig.away.send("eve", &rig.inbox(), &follow).await, status, "{tag}");
    }
    rig.follow("ann", &rig.tag("dogs")).await;
}

#[tokio::test]
async fn readers_of_outboxes_are_slowed() {
    let rig = Rig::new().await;
    let (url, mut served) = (format!("{}/outbox?page=true", rig.tag("cats")), 0);
    while get(&url).await.0 == 200 {
        served += 1;
        assert!(served < 1000);
    }
    assert!(served >= 60);
}

#[tokio::test]
async fn requests_beyond_those_under_way_are_told_to_come_back() {
    let rig = Rig::new().await;
    let address = ("127.0.0.1", url::Url::parse(&rig.url).unwrap().port().unwrap());
    let mut unfinished = Vec::new();
    while get(&rig.tag("cats")).await.0 == 200 {
        assert!(unfinished.len() < 400);
        let mut stream = std::net::TcpStream::connect(address).unwrap();
        stream.write_all(b"POST /inbox HTTP/1.1\r\nhost: a\r\ncontent-length: 9\r\n\r\n").unwrap();
        unfinished.push(stream);
    }
    assert!(unfinished.len() >= 256);
}

#[tokio::test]
async fn a_queue_that_strangers_have_filled_still_passes_posts_and_undos() {
    let mut rig = Rig::new().await;
    rig.follow("ann", &rig.tag("cats")).await;
    rig.idle().await;
    rig.kill();
    rig.sql(
        r#"WITH n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 10000)
        INSERT INTO lanes (name, size, due) SELECT 'fetch ' || i, 200, 1 << 60 FROM n;
        INSERT INTO jobs (key, lane, job, background, due) VALUES ('worst', 'fetch 7', '{"Profile":"x"}', 0, 1 << 60);
        UPDATE lanes SET failures = 9 WHERE name = 'fetch 7'"#,
    );
    rig.start().await;
    let post = rig.away.post("bo", "1", &["cats"]);
    rig.node.list(id(&post), &["cats"]);
    until("it is announced", || rig.home.received("Announce").len() == 1).await;
    assert_eq!(rig.rows("jobs WHERE key = 'worst'"), 0);
    rig.node.retract(id(&post), &["cats"]);
    until("it is undone", || rig.home.received("Undo").len() == 1).await;

    rig.kill();
    rig.sql(&format!(
        "INSERT INTO lanes (name, size, due) VALUES ('fetch {}', 100, 1 << 60)",
        rig.away.url
    ));
    rig.start().await;
    let post = rig.away.post("bo", "2", &["cats"]);
    rig.node.list(id(&post), &["cats"]);
    rig.doctor_says(Some(id(&post)), "dropped: 1000000 jobs for other servers").await;
}

#[tokio::test]
async fn a_deleted_account_leaves_no_accept_waiting() {
    let rig = Rig::new().await;
    rig.home.memory().post_status = Some(500);
    rig.send("ann", "Follow", rig.tag("cats")).await;
    until("an Accept waits", || rig.rows("jobs WHERE key GLOB 'accept *'") == 1).await;
    rig.send("ann", "Delete", rig.home.user("ann")).await;
    assert_eq!(rig.rows("jobs WHERE key GLOB 'accept *'"), 0);
}
