//! The commands that run the reference node, or talk to one.

mod api;
mod cluster;
mod doctor;
mod init;
mod monitor;
mod posts;
mod rekey;
mod status;
mod subscribe;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tagring_node::{Node, folder};
use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::filter::LevelFilter;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Attach the reference node to a conformance runner, over standard input and output
    #[command(after_help = "Example:\n  tagring test --adapter 'tagring adapter'")]
    Adapter(Logging),
    /// Write a new node's settings, key and token
    #[command(
        after_help = "Example:\n  tagring init --dir a --domain tags.example.org --address YOUR_IP \\\n    \
                      --seed https://tags.example.net\n  \
                      tagring init --dir b --local --domain b.example --address 2001:db8:b::1"
    )]
    Init(Box<init::Args>),
    /// Run a node until it is interrupted
    #[command(after_help = "Example:\n  tagring node --dir a")]
    Node {
        /// The folder that `init` wrote
        #[arg(long)]
        dir: PathBuf,
        #[command(flatten)]
        logging: Logging,
    },
    /// Run a local network of node processes until it is interrupted
    #[command(after_help = "Example:\n  tagring cluster --nodes 8 --dir net")]
    Cluster(cluster::Args),
    /// List a post under hashtags
    #[command(
        after_help = "Example:\n  tagring publish --dir net/node1 --wait https://node1.example/1 '#Café'"
    )]
    Publish(posts::Publish),
    /// Take a post off its hashtags
    #[command(after_help = "Example:\n  tagring retract --dir net/node1 https://node1.example/1")]
    Retract(posts::Retract),
    /// Follow hashtags, and print their events until interrupted
    #[command(
        after_help = "The node stays subscribed afterwards, until `tagring unsubscribe`.\n\n\
                            Example:\n  tagring subscribe --dir net/node2 cafe"
    )]
    Subscribe(subscribe::Subscribe),
    /// Stop following hashtags
    #[command(after_help = "Example:\n  tagring unsubscribe --dir net/node2 cafe")]
    Unsubscribe(subscribe::Tags),
    /// Print a hashtag's stored posts, newest first
    #[command(after_help = "Example:\n  tagring history --dir net/node3 cafe")]
    History(posts::History),
    /// Show what a node knows
    #[command(after_help = "Example:\n  tagring status --dir net/node1")]
    Status(api::Target),
    /// Find what is wrong with a node, and say how to mend it
    #[command(after_help = "Example:\n  tagring doctor --dir net/node1")]
    Doctor(api::Target),
    /// Print where to watch a node: its status page, metrics and health
    #[command(after_help = "Example:\n  tagring monitor --dir net/node1")]
    Monitor(api::Target),
    /// Give a node a new signing key, which it uses from its next start
    #[command(after_help = "Example:\n  tagring rekey --dir net/node1")]
    Rekey(rekey::Args),
}

#[derive(clap::Args)]
pub(crate) struct Logging {
    /// How much to log on standard error: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    log: LevelFilter,
}

pub(crate) fn run(command: Command) -> Result<ExitCode> {
    // A node's machine has a thread of its own, and a worker too many only hands tasks back and forth.
    let workers = std::thread::available_parallelism().map_or(1, |cores| cores.get().max(2) - 1);
    let runtime = Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    runtime.block_on(perform(command))
}

async fn perform(command: Command) -> Result<ExitCode> {
    match command {
        Command::Adapter(logging) => {
            logging.start();
            tagring_node::adapter::run().await?;
        }
        Command::Init(args) => init::run(*args)?,
        Command::Node { dir, logging } => {
            logging.start();
            raise_file_limit();
            let interrupt = interrupt()?;
            Node::start(folder::load(&dir)?).await?.run_until(interrupt).await?;
        }
        Command::Cluster(args) => cluster::run(args).await?,
        Command::Publish(args) => posts::publish(args).await?,
        Command::Retract(args) => posts::retract(args).await?,
        Command::Subscribe(args) => subscribe::subscribe(args).await?,
        Command::Unsubscribe(args) => subscribe::unsubscribe(args).await?,
        Command::History(args) => posts::history(args).await?,
        Command::Status(target) => status::run(target).await?,
        Command::Doctor(target) => return doctor::run(target).await,
        Command::Monitor(target) => monitor::run(target)?,
        Command::Rekey(args) => rekey::run(args)?,
    }
    Ok(ExitCode::SUCCESS)
}

impl Logging {
    pub(crate) fn start(self) {
        use tracing_subscriber::prelude::*;
        let ours = tracing_subscriber::filter::Targets::new().with_target("tagring", self.log);
        let format =
            tracing_subscriber::fmt::layer().with_target(false).with_writer(std::io::stderr);
        tracing_subscriber::registry().with(format).with(ours).init();
    }
}

/// The usual 1,024 is below the limits that a node and a bridge have on connections.
pub(crate) fn raise_file_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

/// Catches SIGINT and SIGTERM from now on, and ends at the first.
pub(crate) fn interrupt() -> Result<impl Future<Output = ()>> {
    let (mut int, mut term) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = int.recv() => {}
            _ = term.recv() => {}
        }
    })
}
