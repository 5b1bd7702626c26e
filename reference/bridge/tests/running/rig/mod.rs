//! A bridge on loopback. Time here is only a watchdog.

mod node;
mod server;

use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tagring_bridge::settings::{Timing, Typed};
use tagring_bridge::{Running, Settings, doctor, folder};
use tokio::sync::oneshot;

pub(crate) use node::Node;
pub(crate) use server::{PUBLIC, Server, sum};

pub(crate) struct Rig {
    pub(crate) url: String,
    pub(crate) node: Node,
    /// The operator's own server.
    pub(crate) home: Server,
    pub(crate) away: Server,
    pub(crate) dir: tempfile::TempDir,
    process: Option<(oneshot::Sender<()>, std::thread::JoinHandle<()>)>,
}

impl Rig {
    pub(crate) async fn new() -> Self {
        Self::with(|_| {}).await
    }

    pub(crate) async fn with(change: impl FnOnce(&mut Settings)) -> Self {
        let (node, home, away) =
            (Node::start().await, Server::start().await, Server::start().await);
        let (dir, listen) = (tempfile::tempdir().unwrap(), free_port());
        let url = format!("http://localhost:{}", listen.port());
        let servers = vec![home.url.parse().unwrap()];
        let mut settings = Settings {
            listen: Typed(listen),
            timing: Timing { gather_ms: 20, fetch_gap_ms: 1, retry_ms: 10, ..Timing::default() },
            ..Settings::new(
                url.parse().unwrap(),
                node.url.parse().unwrap(),
                "token".into(),
                servers,
            )
        };
        settings.outbound.allow = vec!["127.0.0.1/32".parse().unwrap()];
        change(&mut settings);
        folder::init(dir.path(), &settings).unwrap();
        std::fs::write(dir.path().join("token"), format!("{}\r\n", node::TOKEN)).unwrap();
        let mut rig = Self { url, node, home, away, dir, process: None };
        rig.start().await;
        rig
    }

    pub(crate) async fn start(&mut self) {
        let ((stop, stopped), (ready, is_ready)) = (oneshot::channel(), oneshot::channel());
        let dir = self.dir.path().to_owned();
        let thread = std::thread::spawn(move || {
            let runtime =
                tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
            runtime.unwrap().block_on(async {
                let bridge = Running::start(&dir).await.unwrap();
                ready.send(()).unwrap();
                bridge.run_until(async { _ = stopped.await }).await.unwrap();
            });
        });
        is_ready.await.unwrap();
        self.process = Some((stop, thread));
    }

    /// Drops the bridge's runtime: each task ends where it stands, and only the disk remains.
    pub(crate) fn kill(&mut self) {
        if let Some((stop, thread)) = self.process.take() {
            drop(stop);
            assert!(thread.join().is_ok() || std::thread::panicking());
        }
    }

    pub(crate) async fn restart_with(&mut self, change: impl FnOnce(&mut Settings)) {
        self.kill();
        let mut settings = folder::settings(self.dir.path()).unwrap();
        change(&mut settings);
        std::fs::write(self.dir.path().join(folder::SETTINGS), toml::to_string(&settings).unwrap())
            .unwrap();
        self.start().await;
    }

    /// Changes the database, to stand for time that has passed or work that has piled up.
    pub(crate) fn sql(&self, sql: &str) {
        self.database().execute_batch(sql).unwrap();
    }

    pub(crate) fn rows(&self, table: &str) -> u32 {
        self.database()
            .query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0))
            .unwrap()
    }

    fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.dir.path().join(folder::DATABASE)).unwrap()
    }

    pub(crate) fn inbox(&self) -> String {
        format!("{}/inbox", self.url)
    }

    pub(crate) fn tag(&self, name: &str) -> String {
        format!("{}/tags/{name}", self.url)
    }

    /// Sends an activity by a user of the operator's server, which must be taken.
    pub(crate) async fn send(&self, user: &str, kind: &str, object: impl Into<Value>) -> Value {
        let activity = self.home.activity(user, kind, object.into());
        assert_eq!(self.home.send(user, &self.inbox(), &activity).await, 202);
        activity
    }

    /// Follows, and waits for the Accept.
    pub(crate) async fn follow(&self, user: &str, object: &str) -> Value {
        let follow = self.send(user, "Follow", object).await;
        let is_it = |accept: &Value| accept["object"]["id"] == follow["id"];
        until("the Accept comes", || self.home.received("Accept").iter().any(is_it)).await;
        follow
    }

    /// Makes a public post on the operator's server, and waits until the node lists it.
    pub(crate) async fn publish(&self, user: &str, name: &str, tags: &[&str]) -> Value {
        let post = self.home.post(user, name, tags);
        self.send(user, "Create", post.clone()).await;
        self.listed(&post, tags).await;
        post
    }

    pub(crate) async fn listed(&self, post: &Value, tags: &[&str]) {
        until(&format!("{} has the tags {tags:?}", id(post)), || self.node.tags(id(post)) == tags)
            .await;
    }

    /// Waits until `doctor` says this, of one post or actor or of the whole bridge.
    pub(crate) async fn doctor_says(&self, about: Option<&str>, text: &str) -> doctor::Report {
        let started = Instant::now();
        loop {
            let report = match about {
                Some(id) => doctor::trace(self.dir.path(), id).await.unwrap(),
                None => doctor::examine(self.dir.path()).await.unwrap(),
            };
            if report.findings.iter().any(|finding| finding.text.contains(text)) {
                return report;
            }
            assert!(
                started.elapsed() < WATCHDOG,
                "doctor never said {text:?}: {:#}",
                json!(report)
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Waits until the bridge has read all events and has no job due.
    pub(crate) async fn idle(&self) {
        until("the events are read", || self.node.is_read()).await;
        let waiting = "jobs WHERE NOT key GLOB 'recheck *' AND key != 'subscriptions'";
        until("no job waits", || self.rows(waiting) == 0).await;
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        self.kill();
    }
}

const WATCHDOG: Duration = Duration::from_secs(60);

pub(crate) async fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < WATCHDOG, "it never came about that {what}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

pub(crate) fn id(object: &Value) -> &str {
    object["id"].as_str().unwrap()
}

pub(crate) fn http() -> &'static reqwest::Client {
    static CLIENT: std::sync::LazyLock<reqwest::Client> = std::sync::LazyLock::new(|| {
        reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap()
    });
    &CLIENT
}

pub(crate) async fn get(url: &str) -> (u16, Value) {
    let response = http().get(url).send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap_or_default())
}

async fn serve(router: axum::Router) -> u16 {
    let listener = tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let port = listener.local_addr().unwrap().port();
    tokio::spawn(axum::serve(listener, router).into_future());
    port
}

/// Below the ports of outgoing connections, so that a restart finds its own still free.
fn free_port() -> SocketAddr {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let next =
        || std::process::id().wrapping_mul(97).wrapping_add(NEXT.fetch_add(1, Ordering::Relaxed));
    std::iter::repeat_with(|| {
        SocketAddr::from((Ipv4Addr::LOCALHOST, 10_000 + (next() % 7_000) as u16))
    })
    .find(|address| TcpListener::bind(address).is_ok())
    .unwrap()
}
