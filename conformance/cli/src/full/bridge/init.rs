//! `tagring bridge init`.

use std::net::SocketAddr;
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result};
use tagring_bridge::settings::{AddressRange, DEFAULT_LISTEN, Origin, Outbound, Typed};
use tagring_bridge::{Settings, folder};
use tagring_spec::{BaseUrl, Tag};

use crate::output::line;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write; it is made if need be
    #[arg(long)]
    dir: PathBuf,
    /// Where servers reach the bridge, such as https://tags.example.org
    #[arg(long)]
    url: Origin,
    /// One of your own servers, such as social.example.org; repeat for more
    #[arg(long, value_name = "HOST", required = true)]
    server: Vec<Origin>,
    /// The folder of a reference node, to take --node and --node-token-file from
    #[arg(long, value_name = "DIR", required_unless_present = "node", conflicts_with = "node")]
    node_dir: Option<PathBuf>,
    /// The URL of any node's local API
    #[arg(long, value_name = "URL", requires = "node_token_file")]
    node: Option<Typed<BaseUrl>>,
    /// The file that holds its token
    #[arg(long, value_name = "FILE", requires = "node")]
    node_token_file: Option<PathBuf>,
    /// Where to listen for the proxy that serves --url
    #[arg(long, value_name = "IP:PORT", default_value_t = Typed(DEFAULT_LISTEN))]
    listen: Typed<SocketAddr>,
    /// A tag for the relay to announce to your servers; repeat for more
    #[arg(long, value_name = "TAG")]
    relay_tag: Vec<Typed<Tag>>,
    /// How many earlier posts of each relay tag a server gets
    #[arg(long, value_name = "POSTS", default_value_t = 0)]
    backfill: u32,
    /// Let people on any server follow tags
    #[arg(long)]
    open: bool,
    /// Addresses that may be dialled although they are not public, such as 10.0.0.0/24; repeat for more
    #[arg(long, value_name = "RANGE")]
    allow: Vec<Typed<AddressRange>>,
    /// A PEM file of certificate authorities to trust besides the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<()> {
    let (node, token) = match &args.node_dir {
        Some(dir) => {
            let listen = tagring_node::folder::settings(dir)?.local_listen;
            (tagring_node::settings::http_url(listen)?, dir.join(tagring_node::folder::TOKEN))
        }
        None => {
            args.node.map(|node| node.0).zip(args.node_token_file).context("no node is named")?
        }
    };
    let ca_file = args.ca_file.map(absolute).transpose()?;
    let settings = Settings {
        listen: args.listen,
        open: args.open,
        relay_tags: args.relay_tag,
        backfill: args.backfill,
        outbound: Outbound { allow: args.allow, ca_file },
        ..Settings::new(args.url, node, absolute(token)?, args.server)
    };
    folder::init(&args.dir, &settings)?;
    let (dir, Settings { url, listen, .. }) = (args.dir.display(), settings);
    line(format_args!(
        "Wrote {dir}. Run it with `tagring bridge run --dir {dir}`, and have a proxy send {url} to {listen}.\n\
         The relay's URL is {url}/inbox for Mastodon, and {url}/actor for GoToSocial, Pleroma and snac."
    ))
}
