//! `tagring id` and `tagring key`: the protocol's derivations, one at a time.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use tagring_spec::limits::MAX_LEVEL;
use tagring_spec::placement::replica_keys;
use tagring_spec::{Code, Domain, Id, Network, PostUri, Ring, Tag};

use crate::output::line;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Derive a node's ID
    #[command(
        after_help = "Example:\n  tagring id --domain tags.example.org --address 2001:db8:1234::1"
    )]
    Id {
        #[arg(long)]
        domain: String,
        /// IPv4, or IPv6 in 2000::/3
        #[arg(long)]
        address: String,
        /// Which of the node's 16 candidate IDs
        #[arg(long, default_value_t = 0)]
        index: u8,
        /// How much of an IPv6 address makes a net: 48 or 64
        #[arg(long, default_value_t = 48)]
        prefix_bits: u8,
        /// Print `id` as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a hashtag's normal form and its keys on both rings
    #[command(after_help = "Example:\n  tagring key '#Café'")]
    Key {
        tag: String,
        /// The split level, 0 to 6; above 0 it needs --uri
        #[arg(long, default_value_t = 0)]
        level: u8,
        /// The post whose shard is meant
        #[arg(long)]
        uri: Option<String>,
        /// Print `tag`, `relay` and `storage` as JSON
        #[arg(long)]
        json: bool,
    },
}

pub(crate) fn run(command: Command) -> Result<ExitCode> {
    match command {
        Command::Id { domain, address, index, prefix_bits, json } => {
            let network = Network { prefix_bits, ..Network::local("any") };
            network.validate()?;
            let address = (address.trim().trim_matches(['[', ']']).parse())
                .map_err(|_| Code::BadAddress.because(format!("{address:?} is no IP address")))?;
            let id = network.id(&Domain::from_typed(&domain)?, address, index)?;
            line(if json { json!({ "id": id }).to_string() } else { id.to_string() })?;
        }
        Command::Key { tag, level, uri, json } => {
            let tag = Tag::normalise(&tag)?;
            if level > MAX_LEVEL {
                return Err(Code::Malformed
                    .because(format!("level {level} is over {MAX_LEVEL}"))
                    .into());
            }
            anyhow::ensure!(
                level == 0 || uri.is_some(),
                "above level 0 the keys depend on the post: give --uri"
            );
            let uri = uri.as_deref().map(PostUri::from_typed).transpose()?;
            let uri_hash = uri.map_or(Id::ZERO, |uri| uri.uri_hash());
            let keys = Ring::ALL.map(|ring| replica_keys(ring.shard_key(&tag, level, uri_hash)));
            if json {
                line(json!({ "tag": tag, "relay": keys[0], "storage": keys[1] }))?;
            } else {
                line(format_args!("tag        {tag}"))?;
                for (ring, keys) in Ring::ALL.into_iter().zip(keys) {
                    (0..)
                        .zip(keys)
                        .try_for_each(|(q, key)| line(format_args!("{ring:7} {q}  {key}")))?;
                }
            }
        }
    }
    Ok(ExitCode::SUCCESS)
}
