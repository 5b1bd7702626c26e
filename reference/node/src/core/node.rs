//! Starting a node's parts, running its rounds, and stopping it.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use tagring_machine::{Config, Input, Machine, Timer};
use tagring_spec::limits::LEAVE_TIMEOUT;
use tagring_spec::{BaseUrl, Millis, NetworkKind, NodeDocument, PublicKey, SecretKey};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, sleep, timeout};

use super::driver::Errand;
use super::engine::Engine;
use super::peers::Peers;
use super::{local_api, peer_api};
use crate::database::{Database, Entries};
use crate::http::{Client, Entrance, Listener};
use crate::monitor::Monitor;
use crate::settings::http_url;
use crate::{Certificate, Clock, Error, Settings, folder};

/// How long open connections get to finish once the node has left.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

/// Everything that a node starts from.
pub struct Setup {
    pub settings: Settings,
    pub secret: SecretKey,
    /// Newest first.
    pub former_keys: Vec<PublicKey>,
    pub token: String,
    /// Where the database is kept.
    pub dir: PathBuf,
    pub clock: Clock,
}

/// A running node.
pub struct Node {
    /// Where peers are answered.
    pub listen_url: BaseUrl,
    /// Where the local API is answered.
    pub local_url: BaseUrl,
    engine: Engine,
    ended: oneshot::Receiver<Result<(), Error>>,
    client: Client,
    clock: Clock,
    ticked_rounds: u64,
    listeners: JoinSet<()>,
    /// Dropping this ends the rounds and the requests in flight.
    _tasks: JoinSet<()>,
}

impl Node {
    pub async fn start(
        Setup { settings, secret, former_keys, token, dir, clock }: Setup,
    ) -> Result<Self, Error> {
        let (outbound, path) = (settings.outbound(&dir)?, dir.join(folder::DATABASE));
        let entrance = match (&settings.tls, settings.network.kind) {
            (Some(tls), _) => Entrance::Tls(Certificate::load(tls, &dir)?),
            (None, NetworkKind::Public) => Entrance::Proxy,
            (None, NetworkKind::Local) => Entrance::Loopback,
        };
        let bound = tokio::try_join!(
            Listener::bind(settings.listen),
            Listener::bind(settings.local_listen)
        );
        // A second node on this folder finds the ports taken too, but that is not the cause.
        let (peer_listener, local_listener) =
            bound.map_err(|error| Database::in_use(&path).unwrap_or(error))?;
        let (peer_address, local_address) = (peer_listener.address, local_listener.address);
        let config = Arc::new(settings.config(peer_address, secret)?);
        let identity =
            format!("{} at {} on {}", config.node.domain, config.node.url, config.network.name);
        let mut database = Database::open(&path, &identity)?;
        let mut entries = Entries::default();
        if config.roster {
            entries = database.transaction(|disk| disk.load_roster(config.network.grain()))?;
        }

        let (errands, to_send) = mpsc::unbounded_channel();
        let (engine, ended) = Engine::start(
            Machine::new(config.clone(), clock.now()),
            database,
            clock.clone(),
            errands,
        );
        let (client, document) = (
            Client::new(outbound, config.network.clone()),
            document(&config, &settings, former_keys),
        );
        let peers = Arc::new(Peers::new(
            document,
            config,
            clock.clone(),
            engine.clone(),
            client.clone(),
            entries,
        ));

        let (mut listeners, mut tasks) = (JoinSet::new(), JoinSet::new());
        let counters = peers.counters.clone();
        let monitor = Monitor { engine: engine.clone(), rings: settings.rings, counters };
        let local_api = local_api::router(engine.clone(), token, monitor);
        for (listener, entrance, router) in [
            (peer_listener, entrance, peer_api::router(peers.clone())),
            (local_listener, Entrance::Loopback, local_api),
        ] {
            let refused = peers.counters.refused_connections.clone();
            listeners.spawn(listener.serve(entrance, router, engine.clone(), refused));
        }
        tasks.spawn(send_errands(to_send, peers));
        if let Clock::Real = clock {
            tasks.spawn(run_rounds(engine.clone(), settings.parameters.round_ms));
            tasks.spawn(run_early(engine.clone(), clock.clone()));
        }
        tracing::info!("started {identity}; the local API is on {local_address}");
        let (listen_url, local_url) = (http_url(peer_address)?, http_url(local_address)?);
        Ok(Self {
            listen_url,
            local_url,
            engine,
            ended,
            client,
            clock,
            ticked_rounds: 0,
            listeners,
            _tasks: tasks,
        })
    }

    /// The adapter's `tick`. Returns whether the node has sent a request since the last one, or
    /// `None` if it runs on the real clock.
    pub async fn tick(&mut self, now: Millis, round: bool) -> Option<bool> {
        let Clock::Ticked(time) = &self.clock else { return None };
        time.store(now, Ordering::SeqCst);
        self.engine.idle().await;
        if round {
            self.engine.input(timers(self.ticked_rounds)).await;
            self.ticked_rounds += 1;
            self.engine.idle().await;
        }
        Some(self.client.take_used())
    }

    /// Runs until `interrupt`, then leaves. Ends early, with the cause, if the database fails.
    pub async fn run_until(mut self, interrupt: impl Future<Output = ()>) -> Result<(), Error> {
        tokio::select! {
            result = &mut self.ended => {
                let _ = timeout(CLOSE_TIMEOUT, self.listeners.join_all()).await;
                result.unwrap_or(Err(Error::Crashed))
            }
            () = interrupt => self.stop().await,
        }
    }

    /// Leaves the rings, and closes the database and the listeners.
    pub async fn stop(self) -> Result<(), Error> {
        let deadline = async {
            sleep(Duration::from_millis(LEAVE_TIMEOUT)).await;
            tracing::warn!(
                "leaving before all records are passed on; the other holders will repair them"
            );
            self.engine.input(vec![Input::Timer(Timer::LeaveDeadline)]).await;
            std::future::pending().await
        };
        tokio::select! {
            () = self.engine.leave() => {}
            () = deadline => {}
        }
        self.engine.halt().await;
        let result = self.ended.await.unwrap_or(Err(Error::Crashed));
        let _ = timeout(CLOSE_TIMEOUT, self.listeners.join_all()).await;
        tracing::info!("stopped");
        result
    }
}

fn document(config: &Config, settings: &Settings, former_keys: Vec<PublicKey>) -> NodeDocument {
    let (node, key, network) =
        (config.node.clone(), config.secret.public(), config.network.clone());
    let address = config.positions.first().map(|(_, own)| own.address);
    let optional = config.optional_profiles();
    let document = NodeDocument::new(node, key, network, address, &settings.rings, &optional);
    NodeDocument { former_keys, ..document }
}

/// The machine bounds how many requests are in flight, so neither the queue nor this does.
async fn send_errands(mut errands: mpsc::UnboundedReceiver<Errand>, peers: Arc<Peers>) {
    let mut in_flight = JoinSet::new();
    while let Some(errand) = errands.recv().await {
        let peers = peers.clone();
        in_flight.spawn(async move { peers.run(errand).await });
        while in_flight.try_join_next().is_some() {}
    }
}

async fn run_rounds(engine: Engine, round_ms: Millis) {
    let mut rounds = tokio::time::interval(Duration::from_millis(round_ms));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    for number in 0.. {
        rounds.tick().await;
        engine.input(timers(number)).await;
    }
}

/// Fires the timer that the machine asks for between rounds.
async fn run_early(engine: Engine, clock: Clock) {
    let mut next_wake = engine.next_wake.clone();
    loop {
        let wake = *next_wake.borrow_and_update();
        let wait = Duration::from_millis(wake.unwrap_or(0).saturating_sub(clock.now()));
        tokio::select! {
            () = sleep(wait), if wake.is_some() => {
                engine.input(vec![Input::Timer(Timer::Early)]).await;
                // The machine may not have taken it yet, and would be woken again and again.
                let _ = timeout(Duration::from_secs(1), next_wake.changed()).await;
            }
            changed = next_wake.changed() => if changed.is_err() { return },
        }
    }
}

fn timers(round: u64) -> Vec<Input> {
    Timer::round(round).into_iter().map(Input::Timer).collect()
}
