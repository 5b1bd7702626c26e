//! `bridge.toml`. Values are read as people type them: in any case, and with spaces around them.

use std::fmt::{self, Display};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
pub use tagring_outbound::AddressRange;
use tagring_spec::limits::MAX_TAGS_PER_CALL;
use tagring_spec::{BaseUrl, Domain, Tag};
use url::Url;

use crate::error::Error;
use crate::time::{DAY, MINUTE, Millis, SECOND};

pub const DEFAULT_LISTEN: SocketAddr =
    SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 7480);
pub(crate) const DEFAULT_MAX_TAGS: usize = 16;
const MAX_BACKFILL: u32 = 10_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Settings {
    /// Where servers reach the bridge.
    pub url: Origin,
    pub listen: Typed<SocketAddr>,
    /// The node's local API.
    pub node: Typed<BaseUrl>,
    /// Holds that API's bearer token. A relative path starts at the bridge's folder.
    pub node_token_file: PathBuf,
    /// The operator's own servers: those that may use the relay.
    pub servers: Vec<Origin>,
    /// Whether actors on other servers may follow tags.
    #[serde(default)]
    pub open: bool,
    /// The tags that the relay announces.
    #[serde(default)]
    pub relay_tags: Vec<Typed<Tag>>,
    /// How many earlier posts of each of those tags a server gets.
    #[serde(default)]
    pub backfill: u32,
    #[serde(default = "default_max_tags")]
    pub max_tags: usize,
    #[serde(default)]
    pub block: Blocks,
    #[serde(default)]
    pub outbound: Outbound,
    #[serde(default)]
    pub timing: Timing,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Blocks {
    /// Each with its subdomains.
    pub domains: Vec<Typed<Domain>>,
    pub authors: Vec<Author>,
    pub tags: Vec<Typed<Tag>>,
}

/// Exceptions to the address guard.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Outbound {
    /// Ranges that may be dialled although they are not public.
    pub allow: Vec<Typed<AddressRange>>,
    /// A PEM file of certificate authorities to trust besides the system's.
    pub ca_file: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Timing {
    /// For how long one origin's new posts are gathered before they are fetched together.
    pub gather_ms: Millis,
    /// The time between two fetches from one origin, after a burst.
    pub fetch_gap_ms: Millis,
    /// The first wait after a failure. It doubles.
    pub retry_ms: Millis,
    /// When a listed post is first read again. It doubles.
    pub recheck_ms: Millis,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            gather_ms: 5 * SECOND,
            fetch_gap_ms: SECOND,
            retry_ms: 10 * SECOND,
            recheck_ms: 10 * MINUTE,
        }
    }
}

fn default_max_tags() -> usize {
    DEFAULT_MAX_TAGS
}

impl Settings {
    pub fn new(url: Origin, node: BaseUrl, node_token_file: PathBuf, servers: Vec<Origin>) -> Self {
        Self {
            url,
            listen: Typed(DEFAULT_LISTEN),
            node: Typed(node),
            node_token_file,
            servers,
            open: false,
            relay_tags: Vec::new(),
            backfill: 0,
            max_tags: DEFAULT_MAX_TAGS,
            block: Blocks::default(),
            outbound: Outbound::default(),
            timing: Timing::default(),
        }
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let settings: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        settings.validate().map_err(|error| error.to_string())?;
        Ok(settings)
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let Timing { gather_ms, fetch_gap_ms, retry_ms, recheck_ms } = self.timing;
        let ranges = [
            ("max_tags", self.max_tags as i64, 1..=MAX_TAGS_PER_CALL as i64),
            ("backfill", self.backfill.into(), 0..=MAX_BACKFILL.into()),
            ("gather_ms", gather_ms, 1..=10 * MINUTE),
            ("fetch_gap_ms", fetch_gap_ms, 1..=MINUTE),
            ("retry_ms", retry_ms, 10..=10 * MINUTE),
            ("recheck_ms", recheck_ms, 10..=7 * DAY),
        ];
        let node = &self.node.0;
        let is_local = node.host() == "localhost" || node.ip().is_some_and(|ip| ip.is_loopback());
        let blocked = self.relay_tags.iter().find(|tag| self.block.tags.contains(tag));
        let plain = self.servers.iter().find(|server| server.scheme() == "http");
        let fault = if let Some((name, value, range)) = ranges.iter().find(|r| !r.2.contains(&r.1))
        {
            format!("{name} is {value}, and must be from {} to {}", range.start(), range.end())
        } else if !is_local || node.is_https() {
            format!("node is {node}, but a local API is plain HTTP on loopback")
        } else if self.servers.contains(&self.url) {
            format!(
                "{} is both `url` and in `servers`; the bridge needs a host of its own",
                self.url
            )
        } else if let Some(server) = plain.filter(|_| self.url.scheme() == "https") {
            format!("{server} is plain HTTP, which a bridge uses only if its own `url` is")
        } else if let Some(tag) = blocked {
            format!("#{} is in `relay_tags`, and also blocked", tag.0)
        } else {
            return Ok(());
        };
        Err(Error::Settings(fault))
    }

    pub(crate) fn relays(&self, tag: &Tag) -> bool {
        self.relay_tags.iter().any(|chosen| chosen.0 == *tag)
    }
}

/// A scheme, a host and perhaps a port. A bare host means HTTPS.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin(pub(crate) String);

impl Origin {
    pub(crate) fn scheme(&self) -> &str {
        self.0.split_once("://").map_or("", |(scheme, _)| scheme)
    }

    /// Whether a host, with its port, is some spelling of this one.
    pub(crate) fn has_authority(&self, text: &str) -> bool {
        !text.contains(['/', '\\', '?', '#'])
            && crate::urls::same_origin(&self.0, &format!("{}://{text}", self.scheme()))
    }

    pub(crate) fn authority(&self) -> &str {
        self.0.split_once("://").map_or("", |(_, authority)| authority)
    }
}

impl FromStr for Origin {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let refuse = || format!("{text:?} is no host, such as social.example.org, with no path");
        let mut url = web_url(text)
            .filter(|url| url.path() == "/" && url.query().is_none())
            .ok_or_else(refuse)?;
        if let Some(domain) = url.domain().map(Domain::from_typed) {
            let domain = domain.map_err(|problem| problem.detail)?;
            url.set_host(Some(domain.as_str())).map_err(|_| refuse())?;
        }
        Ok(Self(url.origin().ascii_serialization()))
    }
}

/// An actor's ID, or the address of its profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Author(pub(crate) String);

impl FromStr for Author {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = web_url(text).ok_or_else(|| {
            format!("{text:?} is no author: give the URL of the profile, such as https://social.example/@name")
        })?;
        Ok(Self(url.as_str().trim_end_matches('/').to_owned()))
    }
}

fn web_url(text: &str) -> Option<Url> {
    let text = text.trim();
    let full = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
    crate::urls::origin(&full).and(Url::parse(&full).ok())
}

/// A value of another crate, read as people type it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typed<T>(pub T);

macro_rules! typed {
    ($($kind:ty: $read:expr,)*) => {$(
        impl FromStr for Typed<$kind> {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $read(text.trim()).map(Self)
            }
        }
    )*};
}

typed! {
    Tag: |text| Tag::normalise(text).map_err(|problem| problem.detail),
    Domain: |text| Domain::from_typed(text).map_err(|problem| problem.detail),
    BaseUrl: |text| BaseUrl::from_typed(text).map_err(|problem| problem.detail),
    AddressRange: |text: &str| text.parse().map_err(|problem: tagring_spec::Problem| problem.detail),
    SocketAddr: |text: &str| text.parse().map_err(|_| "expected an IP address and a port".to_owned()),
}

macro_rules! as_text {
    ($($kind:ty),*) => {$(
        impl Display for $kind {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl Serialize for $kind {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> Deserialize<'de> for $kind {
            fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                String::deserialize(from)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

as_text!(
    Origin,
    Author,
    Typed<Tag>,
    Typed<Domain>,
    Typed<BaseUrl>,
    Typed<SocketAddr>,
    Typed<AddressRange>
);
