//! The commands that run nodes and talk to them, on real processes.

mod backup;
mod balance;
mod doctor;
mod rig;

use rig::{Cluster, Node, Running, eventually};

#[test]
fn a_post_reaches_a_subscriber_once_and_is_found_in_history() {
    let cluster = Cluster::start(8);
    let [origin, subscriber, reader, ..] = &cluster.nodes[..] else { unreachable!() };
    let events = Running::start(subscriber.command("subscribe", &["--json", "CAFE"]));
    assert_eq!(events.stderr.next(), "subscribed to #cafe");
    let next = || {
        let event = events.stdout.next_json();
        ["event", "tag", "uri"].map(|field| event[field].as_str().unwrap().to_owned())
    };

    let (first, second) = (origin.uri(1), origin.uri(2));
    assert_eq!(
        origin.json("publish", &["--wait", &first, "#Café"])["records"][0]["state"],
        "stored"
    );
    assert_eq!(next(), ["post", "cafe", &first]);
    assert_eq!(reader.history("café"), [first.as_str()]);
    assert_eq!(reader.json("history", &["cafe"])["complete"], true);

    // The second post can reach the subscriber only by catching up, which also sees the first again.
    subscriber.kill();
    origin.json("publish", &["--wait", &first, "cafe"]);
    origin.json("publish", &["--wait", &second, "cafe"]);
    let _restarted = subscriber.restart();
    assert_eq!(next(), ["post", "cafe", &second]);
    origin.json("retract", &["--wait", &first]);
    assert_eq!(next(), ["retraction", "cafe", &first]);
    assert_eq!(reader.history("cafe"), [second]);

    for (args, cause) in [
        (["https://elsewhere.example/1", "a"], "wrong_origin"),
        ([&first, "#"], "bad_tag"),
        (["a b", "a"], "bad_uri"),
    ] {
        let refused = origin.output("publish", &args);
        assert_eq!(refused.status.code(), Some(1));
        assert!(String::from_utf8_lossy(&refused.stderr).contains(cause));
    }
    let twin = origin.output("node", &[]);
    assert_eq!(twin.status.code(), Some(2));
}

#[test]
fn stored_posts_outlive_three_kills_and_after_repair_three_more() {
    let cluster = Cluster::start(8);
    let tags: Vec<String> = (0..12).map(|tag| format!("tag{tag}")).collect();
    let mut uris: Vec<String> = cluster.nodes.iter().map(|node| node.uri(1)).collect();
    for (node, uri) in cluster.nodes.iter().zip(&uris) {
        let args = ["--wait", uri].into_iter().chain(tags.iter().map(String::as_str));
        node.json("publish", &args.collect::<Vec<_>>());
    }
    uris.reverse();
    let copies = |nodes: &[Node]| nodes.iter().map(Node::held).sum::<u64>();
    let mut live = cluster.nodes.clone();
    for _ in 0..2 {
        eventually("each record has exactly four copies", || copies(&live) == 4 * 8 * 12);
        // The three that hold the most: the worst choice.
        live.sort_by_cached_key(Node::held);
        live.split_off(live.len() - 3).iter().for_each(Node::kill);
        for (tag, reader) in tags.iter().zip(live.iter().cycle()) {
            assert_eq!(reader.history(tag), uris, "#{tag} with {} nodes left", live.len());
        }
    }
    assert_eq!(live[0].json("history", &["tag0"])["complete"], false);
}

#[test]
fn a_node_killed_while_it_writes_keeps_all_that_it_acknowledged() {
    let cluster = Cluster::start(1);
    let node = &cluster.nodes[0];
    let write = |writer: u32| -> Vec<String> {
        let uris = (0..).map(|post| node.uri(format!("{writer}-{post}")));
        uris.take_while(|uri| node.output("publish", &[uri, "a", "b", "c"]).status.success())
            .collect()
    };
    let acknowledged: Vec<String> = std::thread::scope(|scope| {
        let writers = [1, 2, 3].map(|writer| scope.spawn(move || write(writer)));
        eventually("the node is busy", || node.held() > 150);
        node.kill();
        writers.into_iter().flat_map(|writer| writer.join().unwrap()).collect()
    });
    let _restarted = node.restart();
    eventually("the outbox is empty", || node.json("status", &[])["outbox"] == 0);
    let history = node.history("c");
    assert!(acknowledged.len() > 40 && acknowledged.iter().all(|uri| history.contains(uri)));
}

#[test]
fn a_node_with_other_constants_is_refused_and_told_why() {
    let (cluster, dir) = (Cluster::start(1), tempfile::tempdir().unwrap());
    let seed = cluster.nodes[0].json("status", &[])["url"].as_str().unwrap().to_owned();
    let settings =
        ["--local", "--domain", "b.example", "--address", "2001:db8:b::1", "--seed", &seed];
    assert!(rig::tagring("init", dir.path(), &settings).output().unwrap().status.success());
    let node = Running::start(rig::tagring("node", dir.path(), &["--log", "warn"]));
    assert!(node.stderr.next().contains("this network has copies 1"));
}

#[test]
fn a_cluster_does_not_grow_with_too_few_copies() {
    let cluster = Cluster::start(1);
    let root = cluster.nodes[0].dir().parent().unwrap();
    let grown = rig::tagring("cluster", root, &["--nodes", "5"]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&grown.stderr)
            .contains("have copies = 1, and a cluster of 5 has 4")
    );
    assert!(!grown.status.success() && !root.join("node2").exists());
}
