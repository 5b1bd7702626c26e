//! What a case works with: running nodes, scripted peers and a clock.
//!
//! A case is plain blocking code. Its rig has a runtime on the same thread, so the scripted peers
//! answer only while the case waits, and never see a change half made.

mod backup;
mod balance;
mod front;
mod holds;
mod layout;
mod local;
mod public;
mod rosters;
mod rounds;
mod sockets;
mod splits;
mod wire;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tagring_spec::adapter::{Clock, Hello, Op, Start, Started};
use tagring_spec::{Id, Millis, Network, NetworkKind, Parameters, Profile, Ring};
use tempfile::TempDir;
use tokio::runtime::Runtime;

pub use balance::AMPLE;
pub use holds::{Call, Pending, Point};
pub use layout::TURN;
pub use local::{Local, answer};
pub use splits::{Change, HOT};
pub use wire::{Draft, Signed, View, no_response, refused};

use crate::adapter::{Adapter, Pool, lock};
use crate::error::{Check, Stop, fail};
use crate::story::{self, Steps};
use crate::wording::{Names, plain};
use crate::world::internet::{self, Internet};
use crate::world::{self, Who, World};
use crate::{Error, Exchange, Failure, Seat};

/// Where the ticked clock starts: in 2027, and not on a whole second.
const EPOCH: Millis = 1_800_000_000_250;
/// The round with the ticked clock. It is a tenth of the default, so that the rounds of a case fit
/// within the protocol's shorter times, such as the 5 minutes by which clocks may differ.
const TICKED_ROUND: Millis = 30_000;
/// The round with the real clock.
const REAL_ROUND: Millis = 60;
/// More requests than this in one step mean that the node will never be idle.
const MAX_BURST: usize = 10_000;
/// How many of the runner's last steps a failure names.
const KEPT_STEPS: usize = 6;

/// What all cases of a run share.
pub struct Bench {
    pub subject: Arc<Pool>,
    /// The other kind of node in a mixed ring.
    pub partner: Arc<Pool>,
    pub hello: Hello,
    pub clock: Clock,
    pub seed: u64,
    pub watchdog: Duration,
    /// The prerequisites that have failed.
    pub broken: Mutex<Vec<String>>,
    /// Whether a case keeps all its steps and exchanges.
    pub transcript: bool,
    /// Whether this process has entered its own namespaces. Its network is then a public one.
    pub is_confined: bool,
    pub folder: TempDir,
}

impl Bench {
    pub fn claims(&self, profile: Profile) -> bool {
        self.hello.profiles.iter().any(|name| name == profile.as_str())
    }
}

/// What is kept of a case, besides its outcome.
#[derive(Default, Serialize, Deserialize)]
pub struct Trace {
    pub ring: Vec<Seat>,
    pub steps: Vec<String>,
    pub log: Vec<Exchange>,
}

/// The means of one case.
pub struct Rig<'a> {
    pub bench: &'a Bench,
    /// The rings that the node joins as a member. Most cases have one.
    pub rings: Vec<Ring>,
    world: Arc<Mutex<World>>,
    nodes: RefCell<BTreeMap<Who, Running>>,
    /// What each node was last started from.
    settings: RefCell<BTreeMap<Who, Start>>,
    steps: Steps,
    /// Whether the node's true predecessor notifies it after each round.
    notifies: Cell<bool>,
    counter: Cell<u64>,
    client: reqwest::Client,
    runtime: Runtime,
    folder: TempDir,
}

struct Running {
    adapter: Adapter,
    pool: Arc<Pool>,
    urls: Started,
}

impl<'a> Rig<'a> {
    /// Plays a case from its start to its end.
    pub fn play(
        bench: &'a Bench,
        case: &str,
        needs: &[Profile],
        script: &dyn Fn(&Rig) -> Check,
    ) -> Result<(Check, Trace), Error> {
        let rig = Self::new(bench, case, needs)?;
        if bench.transcript {
            story::begin(&rig.steps);
        }
        let played = script(&rig);
        Ok(rig.finish(played))
    }

    fn new(bench: &'a Bench, case: &str, needs: &[Profile]) -> Result<Self, Error> {
        let salt = Id::hash(&[&bench.seed.to_be_bytes(), case.as_bytes()]);
        let runtime = runtime()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        // The timeout is far above any real delay, so that a busy machine changes no verdict.
        let timeout_ms = (bench.watchdog.as_millis() as Millis / 2).clamp(5000, 60_000);
        let (clock, round_ms) = match bench.clock {
            Clock::Tick => (Some(EPOCH), TICKED_ROUND),
            Clock::Real => (None, REAL_ROUND),
        };
        // One route lets a case say which peers a lookup meets. Those on routes set more.
        let parameters = Parameters { round_ms, timeout_ms, routes: 1, ..Parameters::default() };
        let port = listener.local_addr()?.port();
        let world = Arc::new(Mutex::new(World::new(port, salt, clock, parameters)));
        lock(&world).log.keeps_all = bench.transcript;
        let client = client(bench.watchdog)?;
        runtime.spawn(world::serve(listener, (Arc::clone(&world), client.clone())));
        let folder = tempfile::tempdir_in(bench.folder.path())?;
        if bench.is_confined {
            let internet = Internet::new(folder.path())?;
            lock(&world).network.kind = NetworkKind::Public;
            lock(&world).internet = Some(internet);
            runtime.block_on(internet::open((Arc::clone(&world), client.clone())))?;
        }
        Ok(Self {
            bench,
            rings: rings_for(bench, needs, salt),
            world,
            nodes: RefCell::default(),
            settings: RefCell::default(),
            steps: Steps::default(),
            notifies: Cell::new(true),
            counter: Cell::new(0),
            client,
            runtime,
            folder,
        })
    }

    /// Reads or changes the world. `change` must not call the rig.
    pub fn with<T>(&self, change: impl FnOnce(&mut World) -> T) -> T {
        change(&mut lock(&self.world))
    }

    /// Records a step of the case, for the report of a failure.
    pub fn note(&self, step: impl Into<String>) {
        let what = step.into();
        self.steps.borrow_mut().push(what.clone());
        self.with(|w| w.log.push(Exchange { round: w.round, what, ..Exchange::default() }));
    }

    /// A number that this case has not used.
    pub fn fresh(&self) -> u64 {
        self.counter.replace(self.counter.get() + 1)
    }

    /// Stops the case if this prerequisite has failed.
    pub fn after(&self, prerequisite: &str) -> Check {
        if lock(&self.bench.broken).iter().any(|id| id == prerequisite) {
            return Err(Stop::Blocked(prerequisite.to_owned()));
        }
        Ok(())
    }

    /// Puts the case on the real clock, if the adapter has it. No node may have started.
    pub fn prefer_real_clock(&self) {
        if self.bench.hello.clocks.contains(&Clock::Real) {
            self.note("the case uses the real clock");
            self.with(|w| (w.clock, w.parameters.round_ms) = (None, REAL_ROUND));
        }
    }

    /// The settings of a node that joins `rings` through `seeds`.
    pub fn settings(&self, who: Who, rings: &[Ring], seeds: &[Who]) -> Start {
        self.with(|w| Start {
            domain: w.parties[&who].node.domain.clone(),
            address: w.parties[&who].document.address.filter(|_| !rings.is_empty()),
            rings: rings.to_vec(),
            secret_key: w.parties[&who].secret.clone(),
            former_keys: Vec::new(),
            token: format!("{:.32}", w.draw("token")),
            seeds: seeds.iter().map(|seed| w.parties[seed].node.url.clone()).collect(),
            network: w.network.clone(),
            parameters: w.parameters,
            capacity: w.capacity,
            blocks: w.blocks.clone(),
            clock: if w.clock.is_some() { Clock::Tick } else { Clock::Real },
            now: w.node_time(),
            dir: self.folder.path().join(format!("{who:?}")),
            listen: SocketAddr::from((Ipv4Addr::LOCALHOST, 0)),
            // Behind the proxy, a restart needs no port that another process might have taken.
            url: Some(w.parties[&who].node.url.clone()),
            authorities: w.internet.as_ref().map(|internet| internet.authorities.clone()),
            allow: w.internet.iter().flat_map(|internet| internet.allowed.clone()).collect(),
        })
    }

    /// Starts a node. One that has run before gets a fresh adapter, and keeps only its folder.
    pub fn launch(&self, who: Who, start: Start, pool: &Arc<Pool>) -> Check {
        std::fs::create_dir_all(&start.dir)?;
        let again = self.settings.borrow_mut().insert(who, start.clone()).is_some();
        let rings: Vec<_> = start.rings.iter().map(|ring| ring.as_str()).collect();
        let role = if rings.is_empty() {
            "as a client".into()
        } else {
            format!("on {}", rings.join(" and "))
        };
        self.note(format!("{who:?} {} {role}", if again { "restarts" } else { "starts" }));
        self.with(|w| (w.party(who).secret, w.party(who).down) = (start.secret_key.clone(), false));
        let mut adapter = self
            .runtime
            .block_on(async { if again { pool.fresh().await } else { pool.take().await } })?;
        let urls: Started = self.runtime.block_on(adapter.call(Op::Start(Box::new(start))))?;
        for url in [&urls.listen_url, &urls.local_url] {
            // Also on a public network, since the runner is the node's reverse proxy.
            if let Err(problem) = Network::local("").check_url(url) {
                return Err(adapter.broken(format!("answered `start` wrongly: {problem}")).into());
            }
        }
        self.with(|w| w.party(who).listener = Some(urls.listen_url.clone()));
        self.nodes.borrow_mut().insert(who, Running { adapter, pool: Arc::clone(pool), urls });
        Ok(())
    }

    /// Kills a node's adapter.
    pub fn crash(&self, who: Who) {
        self.note(format!("{who:?} is killed"));
        self.take_down(who);
        // Its last requests may still lie in the sockets. They must be judged by this time and this key,
        // so the runtime gets more turns than it takes to accept, read and answer one.
        for _ in 0..8 {
            self.runtime.block_on(async { tokio::time::sleep(Duration::from_millis(1)).await });
        }
    }

    /// Makes a node leave.
    pub fn leave(&self, who: Who) -> Check {
        self.note(format!("{who:?} is told to leave"));
        self.command(who, Op::Stop);
        self.answer::<IgnoredAny>(who)?;
        self.retire(who);
        Ok(())
    }

    /// Makes the node leave. If it has to wait for a held response, `meanwhile` runs first.
    pub fn leave_while(&self, meanwhile: impl FnOnce() -> Check) -> Check {
        self.note("node is told to leave");
        self.command(Who::Node, Op::Stop);
        if self.is_held_up()? {
            meanwhile()?;
            self.release();
            self.answer::<IgnoredAny>(Who::Node)?;
        }
        self.retire(Who::Node);
        Ok(())
    }

    fn retire(&self, who: Who) {
        if let Some(Running { adapter, pool, .. }) = self.take_down(who) {
            pool.give_back(adapter);
        }
    }

    /// Starts the node under test again, killing it first if it runs.
    pub fn restart_with(&self, change: impl FnOnce(&mut Start)) -> Check {
        if self.running().contains(&Who::Node) {
            self.crash(Who::Node);
        }
        let now = self.with(|w| w.node_time());
        let mut start = Start { now, ..self.settings.borrow()[&Who::Node].clone() };
        change(&mut start);
        self.launch(Who::Node, start, &self.bench.subject)
    }

    pub fn running(&self) -> Vec<Who> {
        self.nodes.borrow().keys().copied().collect()
    }

    pub fn urls(&self, who: Who) -> Started {
        self.nodes.borrow()[&who].urls.clone()
    }

    /// Ends the case: completes its failure, and frees its adapters for the next.
    fn finish(self, result: Check) -> (Check, Trace) {
        // A bad request explains whatever went wrong after it.
        let mut result = self.no_violation().and(result);
        self.with(|w| {
            w.rules.clear();
            w.release.send_replace(());
        });
        let mut trace = self.trace(&mut result);
        // Nodes that are cut off from one another leave quickly.
        self.with(|w| w.parties.values_mut().for_each(|party| party.listener = None));
        for who in self.running() {
            let busy = self.nodes.borrow()[&who].adapter.is_busy();
            match &result {
                Ok(()) if !busy => result = self.leave(who),
                Err(Stop::Failed(_)) if !busy => {
                    // A node that has crashed shows as that, not as a missing response.
                    if let Err(Stop::Error(error)) = self.leave(who)
                        && let Err(Stop::Failed(failure)) = &mut result
                    {
                        failure.came += &format!("\nAfterwards, {error}");
                        failure.stderr.clear();
                    }
                }
                _ => {}
            }
        }
        // Leaving may have failed a case that had passed.
        if result.is_err() && trace.log.is_empty() {
            trace.log = self.with(|w| w.log.exchanges());
        }
        (result, trace)
    }

    /// What has happened. It is put in the protocol's words, and so is the failure.
    fn trace(&self, result: &mut Check) -> Trace {
        let mut trace =
            Trace { ring: self.with(|w| w.seats()), steps: story::end(), log: Vec::new() };
        if result.is_err() || self.bench.transcript {
            trace.log = self.with(|w| w.log.exchanges());
        }
        let mut texts: Vec<&mut String> = trace.steps.iter_mut().collect();
        if let Err(Stop::Failed(failure)) = result {
            let steps = self.steps.borrow();
            failure.sent = steps[steps.len().saturating_sub(KEPT_STEPS)..].to_vec();
            let nodes = self.nodes.borrow();
            failure.stderr = nodes.values().next().map(|n| n.adapter.stderr()).unwrap_or_default();
            let Failure { sent, expected, came, .. } = &mut **failure;
            texts.extend(sent.iter_mut().chain([expected, came]));
        }
        if !texts.is_empty() {
            texts.extend(trace.log.iter_mut().flat_map(|line| [&mut line.what, &mut line.outcome]));
            let names = self.with(|w| Names::of(&w.genuine));
            texts.into_iter().for_each(|text| *text = names.apply(&plain(text)));
        }
        trace
    }

    fn take_down(&self, who: Who) -> Option<Running> {
        self.with(|w| (w.party(who).listener, w.party(who).down) = (None, true));
        self.nodes.borrow_mut().remove(&who)
    }

    fn command(&self, who: Who, op: Op) {
        self.nodes.borrow_mut().get_mut(&who).expect("the node runs").adapter.send(op);
    }

    fn answer<T: serde::de::DeserializeOwned>(&self, who: Who) -> Check<T> {
        let mut nodes = self.nodes.borrow_mut();
        Ok(self.wait(nodes.get_mut(&who).expect("the node runs").adapter.answer())??)
    }

    /// Waits, while the scripted peers answer.
    fn wait<T>(&self, work: impl Future<Output = T>) -> Check<T> {
        self.with(|w| w.burst = 0);
        let flood = async {
            while self.with(|w| w.burst) <= MAX_BURST {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        };
        let done = self.runtime.block_on(async {
            tokio::select! {
                output = work => Some(output),
                () = flood => None,
            }
        });
        self.no_violation()?;
        done.map_or_else(
            || {
                fail(
                    "that the node's work comes to an end",
                    format!("over {MAX_BURST} requests in one step"),
                )
            },
            Ok,
        )
    }

    pub fn no_violation(&self) -> Check {
        self.with(|w| w.violation.take()).map_or(Ok(()), |found| Err(Stop::Failed(Box::new(found))))
    }
}

pub fn runtime() -> std::io::Result<Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

pub fn client(watchdog: Duration) -> std::io::Result<reqwest::Client> {
    client_from(plain_http(), watchdog)
}

/// It trusts no certificate, since loading the system's is slow.
fn plain_http() -> reqwest::ClientBuilder {
    reqwest::Client::builder().tls_certs_only([])
}

pub fn client_from(
    builder: reqwest::ClientBuilder,
    watchdog: Duration,
) -> std::io::Result<reqwest::Client> {
    let builder = builder.no_proxy().redirect(reqwest::redirect::Policy::none());
    // A connection is dropped well before a server would close it under a request.
    let builder = builder.pool_idle_timeout(Duration::from_millis(500));
    builder.tcp_nodelay(true).timeout(watchdog).build().map_err(std::io::Error::other)
}

/// The rings whose profiles the case needs; failing that, one that the node can join.
fn rings_for(bench: &Bench, needs: &[Profile], salt: Id) -> Vec<Ring> {
    let among = |has: &dyn Fn(Profile) -> bool| -> Vec<Ring> {
        Ring::ALL.into_iter().filter(|&ring| has(ring.into())).collect()
    };
    match (among(&|profile| needs.contains(&profile)), among(&|profile| bench.claims(profile))) {
        (needed, _) if !needed.is_empty() => needed,
        (_, served) if served.len() == 1 => served,
        _ => vec![Ring::ALL[salt.slot() as usize % 2]],
    }
}
