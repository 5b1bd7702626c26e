//! `tagring cluster`: a local network of real node processes.

use std::fs::OpenOptions;
use std::net::Ipv6Addr;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tagring_node::settings::{Capacity, http_url, parse_bytes};
use tagring_node::{Settings, folder};
use tagring_spec::local::{PositionStatus, Status};
use tagring_spec::{Network, Parameters, Ring};

use super::api::{Api, POLL};
use super::{init, interrupt};
use crate::output::{line, note};

const LOG: &str = "node.log";
/// How many of the first nodes are seeds of the later ones.
const SEEDS: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many nodes. With fewer than 4, each of them holds every record
    #[arg(long, default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=128))]
    nodes: u16,
    /// Gets a folder for each node: node1, node2 and so on. Nodes that are there already restart
    #[arg(long)]
    dir: PathBuf,
    /// The length of a round, for new nodes
    #[arg(long, default_value_t = 500)]
    round_ms: u64,
    /// The storage capacities of the first new nodes, such as 200kB,5MB,5MB. The last goes for the rest
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = |text: &str| parse_bytes(text, 1))]
    storage: Vec<u64>,
    /// Their capacities as relays for a day, in the same way
    #[arg(long, value_name = "SIZES", value_delimiter = ',', value_parser = |text: &str| parse_bytes(text, 1))]
    relay: Vec<u64>,
    /// Once the rings have settled, print `nodes` as one line of JSON
    #[arg(long)]
    json: bool,
}

/// One node's process. Dropping it asks the node to leave, and waits for that.
struct Process {
    dir: PathBuf,
    settings: Settings,
    child: Child,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let interrupt = interrupt()?;
    let mut processes = Vec::new();
    let outcome = tokio::select! {
        failure = supervise(&args, &mut processes) => failure,
        () = interrupt => Ok(()),
    };
    // All at once: one after another, each would first pass its records on to the rest.
    processes.iter_mut().for_each(Process::terminate);
    outcome
}

/// Starts the nodes and watches them. It returns only an error.
async fn supervise(args: &Args, processes: &mut Vec<Process>) -> Result<()> {
    for (dir, settings) in prepare(args)? {
        processes.push(Process::start(dir, settings)?);
    }
    settle(processes).await?;
    report(processes, args.json)?;
    loop {
        tokio::time::sleep(4 * POLL).await;
        processes.retain_mut(|process| match process.child.try_wait() {
            Ok(Some(status)) => {
                note(format_args!("{} has stopped ({status})", process.settings.domain));
                false
            }
            _ => true,
        });
    }
}

/// Writes the folders that are missing, and returns all of them.
fn prepare(args: &Args) -> Result<Vec<(PathBuf, Settings)>> {
    let root = std::path::absolute(&args.dir)?;
    let dirs: Vec<PathBuf> =
        (1..=args.nodes).map(|number| root.join(format!("node{number}"))).collect();
    let exists = |dir: &&PathBuf| dir.join(folder::SETTINGS).exists();
    let existing: Vec<Settings> =
        dirs.iter().filter(exists).map(|dir| folder::settings(dir)).collect::<Result<_, _>>()?;
    let mut ports = init::free_ports()
        .filter(|port| !existing.iter().any(|s| [s.listen, s.local_listen].contains(port)));
    let copies = args.nodes.min(4) as u8;
    let new_network = Network { copies, ..Network::local("local") };
    let network = existing.first().map_or(new_network, |settings| settings.network.clone());
    ensure!(
        existing.len() == dirs.len() || network.copies >= copies,
        "the nodes in {} have copies = {}, and a cluster of {} has {copies}; \
         set that in each node's {}, or use a new folder",
        root.display(),
        network.copies,
        args.nodes,
        folder::SETTINGS
    );
    if network.copies > copies {
        note(format_args!(
            "These nodes have copies = {}, which is more than there are nodes.",
            network.copies
        ));
    }

    let mut nodes: Vec<(PathBuf, Settings)> = Vec::new();
    for (number, dir) in (1..).zip(&dirs) {
        if !exists(&dir) {
            let address = Ipv6Addr::new(0x2001, 0xdb8, number, 0, 0, 0, 0, 1).into();
            let seeds = nodes.iter().take(SEEDS).map(|(_, earlier)| http_url(earlier.listen));
            let own = |sizes: &[u64]| sizes.get(nodes.len()).or(sizes.last()).copied();
            let (relay, storage) = (own(&args.relay), own(&args.storage));
            let settings = Settings {
                capacity: Some(Capacity { relay, storage, disk_limit: None }),
                seeds: seeds.collect::<Result<_, _>>()?,
                network: network.clone(),
                parameters: Parameters { round_ms: args.round_ms, ..Parameters::default() },
                ..init::settings(
                    format!("node{number}.example").parse()?,
                    Some(address),
                    &mut ports,
                )?
            };
            folder::init(dir, &settings)?;
        }
        nodes.push((dir.clone(), folder::settings(dir)?));
    }
    Ok(nodes)
}

/// Waits until every position knows its true neighbours.
async fn settle(processes: &mut [Process]) -> Result<()> {
    let apis: Vec<Api> =
        processes.iter().map(|process| Api::of(&process.dir)).collect::<Result<_>>()?;
    let Parameters { round_ms, successors, .. } = processes[0].settings.parameters;
    let patience =
        Duration::from_secs(60) + Duration::from_millis(round_ms) * (20 + 2 * apis.len() as u32);
    let started = Instant::now();
    loop {
        let mut statuses: Vec<Status> = Vec::new();
        for api in &apis {
            statuses.extend(api.get("status", &()).await);
        }
        for process in &mut *processes {
            if let Some(status) = process.child.try_wait()? {
                bail!(
                    "{} stopped as it started ({status}): {}",
                    process.settings.domain,
                    last_line(&process.dir)
                );
            }
        }
        let ideal = |ring| is_ideal(ring, &statuses, successors.into());
        if statuses.len() == apis.len() && Ring::ALL.into_iter().all(ideal) {
            return Ok(());
        }
        ensure!(
            started.elapsed() < patience,
            "the rings did not settle in {patience:?}; see each node's {LOG}"
        );
        tokio::time::sleep(2 * POLL).await;
    }
}

fn is_ideal(ring: Ring, statuses: &[Status], successors: usize) -> bool {
    let mut positions: Vec<&PositionStatus> =
        statuses.iter().flat_map(|s| &s.positions).filter(|p| p.ring == ring).collect();
    positions.sort_by_key(|position| position.id);
    let count = positions.len();
    let takes_part = |status: &Status| status.positions.iter().any(|p| p.ring == ring);
    statuses.iter().all(takes_part)
        && positions.iter().enumerate().all(|(place, position)| {
            let others: Vec<_> =
                (1..count).map(|step| positions[(place + step) % count].id).collect();
            let listed: Vec<_> = position.successors.iter().map(|peer| peer.id).collect();
            position.joined
                && position.predecessor.as_ref().map(|peer| &peer.id) == others.last()
                && others.starts_with(&listed)
                && listed.len() >= successors.min(others.len())
        })
}

fn report(processes: &[Process], json: bool) -> Result<()> {
    let mut nodes = Vec::new();
    for Process { dir, settings, child } in processes {
        let (domain, url, pid) = (&settings.domain, http_url(settings.listen)?, child.id());
        nodes.push(
            json!({ "domain": domain, "dir": dir.to_string_lossy(), "url": url, "pid": pid }),
        );
        if !json {
            line(format_args!("{domain:16} {url:23} pid {pid:<7} --dir {}", dir.display()))?;
        }
    }
    if json {
        line(json!({ "nodes": nodes }))
    } else {
        line("Both rings have settled. Ctrl-C stops the nodes.")
    }
}

fn last_line(dir: &Path) -> String {
    let log = std::fs::read_to_string(dir.join(LOG)).unwrap_or_default();
    log.lines().last().unwrap_or("it logged nothing").to_owned()
}

impl Process {
    fn start(dir: PathBuf, settings: Settings) -> Result<Self> {
        let path = dir.join(LOG);
        let log = OpenOptions::new()
            .append(true)
            .create(true)
            .open(&path)
            .with_context(|| path.display().to_string())?;
        let mut command = Command::new(std::env::current_exe()?);
        command
            .args(["node", "--dir"])
            .arg(&dir)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(log);
        Ok(Self { child: command.spawn().context("cannot start a node")?, dir, settings })
    }

    fn terminate(&mut self) {
        // Once a process has been reaped, its number may be another's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
            let _ = kill_process(Pid::from_child(&self.child), Signal::CONT);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.terminate();
        let _ = self.child.wait();
    }
}
