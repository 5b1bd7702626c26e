//! What a running node shows to whom, on loopback.

use std::path::Path;

use serde_json::{Value, json};
use tagring_node::monitor::{PAGE_KEY_LIFE, metrics_token, page_key};
use tagring_node::{Clock, Node, Settings, Setup, folder};
use tagring_outbound::{Method, Outbound, Request, header};
use tagring_spec::schema::local_calls;

async fn start(dir: &Path, more: &str) -> (Node, String) {
    let settings = r#"domain = "a.example"
        address = "2001:db8:a::1"
        url = "http://127.0.0.1:1"
        listen = "127.0.0.1:0"
        local_listen = "127.0.0.1:0"
        network = { name = "local", kind = "local" }"#;
    folder::init(dir, &Settings::parse(&format!("{settings}\n{more}")).unwrap()).unwrap();
    let setup = Setup { clock: Clock::ticked(0), ..folder::load(dir).unwrap() };
    (Node::start(setup).await.unwrap(), folder::token(dir).unwrap())
}

async fn send(method: &str, url: String, token: Option<&str>) -> (u16, String) {
    let method: Method = method.to_uppercase().parse().unwrap();
    let mut request = Request::new(method, &url).unwrap();
    let bearer = token.map(|token| format!("Bearer {token}").parse().unwrap());
    request.headers.extend(bearer.map(|value| (header::AUTHORIZATION, value)));
    let response = Outbound::local().send(request).await.unwrap();
    (response.status.as_u16(), String::from_utf8(response.body).unwrap())
}

async fn post(node: &Node, token: &str, call: &str, body: Value) -> Value {
    let mut request = Request::new(Method::POST, &node.local_url.operation(call)).unwrap();
    request.headers.insert(header::AUTHORIZATION, format!("Bearer {token}").parse().unwrap());
    request.body = body.to_string().into_bytes();
    serde_json::from_slice(&Outbound::local().send(request).await.unwrap().body).unwrap()
}

#[tokio::test]
async fn each_post_of_a_batch_has_its_own_result() {
    let dir = tempfile::tempdir().unwrap();
    let (node, token) = start(dir.path(), "").await;
    let one = |host: &str| json!({ "uri": format!("https://{host}/1"), "tags": ["Tea"] });
    let posts = json!({ "posts": [one("b.example"), one("a.example")] });
    let answer = post(&node, &token, "batch", posts.clone()).await;
    assert_eq!(answer["results"][0]["code"], "wrong_origin");
    assert_eq!(answer["results"][1]["records"][0]["tag"], "tea");
    let too_many = json!({ "posts": vec![one("a.example"); 257] });
    assert_eq!(post(&node, &token, "batch", too_many).await["code"], "too_large");
    assert_eq!(post(&node, "wrong", "batch", posts).await["code"], "bad_token");
}

#[tokio::test]
async fn an_answer_can_leave_out_the_other_subscriptions() {
    let dir = tempfile::tempdir().unwrap();
    let (node, token) = start(dir.path(), "").await;
    post(&node, &token, "subscribe", json!({ "tags": ["apple"] })).await;
    for (only_named, count) in [(true, 1), (false, 2)] {
        let call = json!({ "tags": ["pear"], "only_named": only_named });
        let answer = post(&node, &token, "subscribe", call).await;
        assert_eq!(answer["subscriptions"].as_array().unwrap().len(), count);
    }
}

#[tokio::test]
async fn each_secret_opens_only_its_own_door() {
    let dir = tempfile::tempdir().unwrap();
    let (mut node, token) = start(dir.path(), "").await;
    node.tick(1, true).await;
    let (now, local) = (Clock::Real.now(), &node.local_url);
    let (page, metrics) = (page_key(&token, now + PAGE_KEY_LIFE), metrics_token(&token));
    for call in local_calls() {
        for wrong in [None, Some(""), Some(&token[1..]), Some(&page), Some(&metrics)] {
            let (status, body) = send(call.method, local.operation(call.name), wrong).await;
            assert!(status == 401 && body.contains("bad_token"), "{} {wrong:?}", call.name);
        }
        assert_ne!(send(call.method, local.operation(call.name), Some(&token)).await.0, 401);
    }
    let prolonged = format!("9{page}");
    for key in ["", &token, &metrics, &prolonged, &page_key(&token, now - 1)] {
        assert_eq!(send("get", format!("{local}/page?{key}"), None).await.0, 401, "{key}");
    }
    let (status, html) = send("get", format!("{local}/page?{page}"), None).await;
    assert!(status == 200 && html.matches("<svg").count() == 2 && !html.contains(&token));
    assert!(html.contains("http:&#x2f;&#x2f;127.0.0.1:1"), "text is escaped");
    for (given, status) in [(None, 401), (Some(&page), 401), (Some(&metrics), 200)] {
        assert_eq!(send("get", format!("{local}/metrics"), given.map(|t| &**t)).await.0, status);
    }
    for path in ["health", "metrics", &format!("page?{page}"), "v1/status"] {
        assert_eq!(send("get", format!("{}/{path}", node.listen_url), Some(&token)).await.0, 404);
    }
}

#[tokio::test]
async fn health_and_metrics_follow_the_node() {
    let dir = tempfile::tempdir().unwrap();
    let (mut node, token) = start(dir.path(), "").await;
    let local = node.local_url.clone();
    let health = || send("get", format!("{local}/health"), None);
    assert_eq!(health().await, (503, "joining\n".into()));
    node.tick(1, true).await;
    assert_eq!(health().await, (200, "ok\n".into()));
    // This seed answers 404, so it lets nobody in.
    let other = tempfile::tempdir().unwrap();
    let (mut joiner, _) = start(other.path(), &format!("seeds = ['{}/no']", node.listen_url)).await;
    joiner.tick(1, true).await;
    assert_eq!(send("get", format!("{}/health", joiner.local_url), None).await.0, 503);
    send("post", node.listen_url.operation("lookup"), None).await;
    let (_, metrics) = send("get", format!("{local}/metrics"), Some(&token)).await;
    for line in [
        r#"tagring_requests_received_total{operation="lookup",result="bad_signature"} 1"#,
        r#"tagring_positions{ring="storage"} 4"#,
    ] {
        assert!(metrics.lines().any(|found| found == line), "{metrics}");
    }
}

#[tokio::test]
async fn a_second_node_on_the_folder_is_told_so_and_the_first_goes_on() {
    let dir = tempfile::tempdir().unwrap();
    let (node, token) = start(dir.path(), "").await;
    for listen in [&node.listen_url.as_str()["http://".len()..], "127.0.0.1:0"] {
        let mut twin = folder::load(dir.path()).unwrap();
        twin.settings.listen = listen.parse().unwrap();
        let error = Node::start(twin).await.err().unwrap().to_string();
        assert!(error.contains("another node is using it"), "{error}");
    }
    assert_eq!(send("get", node.local_url.operation("status"), Some(&token)).await.0, 200);
}
