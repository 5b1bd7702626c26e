//! The two kinds of URL in the protocol: where a node answers, and what names a post.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;
use std::sync::Arc;

use crate::limits::{MAX_URI, MAX_URL};
use crate::text::{json_string, quoted, string_views};
use crate::{Code, Domain, Id, Problem};

/// The URL under which a node answers its peers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BaseUrl(Arc<str>);

impl BaseUrl {
    /// Reads a URL as people type it: spaces around it, any case in scheme and host, a final `/`.
    pub fn from_typed(text: &str) -> Result<Self, Problem> {
        lower_authority(text.trim().trim_end_matches('/')).parse()
    }

    /// The URL of one operation, such as `lookup`.
    pub fn operation(&self, name: &str) -> String {
        [&self.0, "/v1/", name].concat()
    }

    pub fn is_https(&self) -> bool {
        self.0.starts_with("https:")
    }

    /// The host, with brackets if it is an IPv6 address.
    pub fn host(&self) -> &str {
        self.parts().host
    }

    /// The host, if it is an IP address.
    pub fn ip(&self) -> Option<IpAddr> {
        ip_literal(self.host())
    }

    /// Whether the URL names a port, even the usual one.
    pub fn has_port(&self) -> bool {
        !self.0[..self.0.len() - self.path().len()].ends_with(&format!("/{}", self.host()))
    }

    /// The path: empty, or starting with `/`.
    pub fn path(&self) -> &str {
        self.parts().rest
    }

    fn parts(&self) -> Parts<'_> {
        split(&self.0).expect("checked when it was parsed")
    }
}

impl FromStr for BaseUrl {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let refuse =
            |why: &str| Code::Malformed.because(format!("{} is no base URL: {why}", quoted(text)));
        if text.len() > MAX_URL {
            return Err(refuse(&format!("it is over {MAX_URL} bytes")));
        }
        let Parts { host, rest } = split(text).map_err(refuse)?;
        if ip_literal(host).is_none() && host.parse::<Domain>().is_err() {
            return Err(refuse("its host is neither a lower-case domain nor an IP address"));
        }
        let plain = |segment: &str| {
            !matches!(segment, "" | "." | "..")
                && segment.bytes().all(|b| b.is_ascii_alphanumeric() || b"-._~".contains(&b))
        };
        if !rest.is_empty() && !rest.strip_prefix('/').is_some_and(|p| p.split('/').all(plain)) {
            return Err(refuse("it has a query, a fragment, a final / or an unusual path"));
        }
        Ok(Self(text.into()))
    }
}

string_views!(BaseUrl);
json_string!(BaseUrl, "The URL under which a node answers its peers", {
    "maxLength": MAX_URL,
    "pattern": "^https?://([a-z0-9.-]+|\\[[0-9a-f:.]+\\])(:[1-9][0-9]{0,4})?(/[A-Za-z0-9._~-]+)*$"
});

/// The URI of a post. It is compared and hashed byte for byte.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PostUri(Arc<str>);

impl PostUri {
    /// Reads a URI as people type it: spaces around it, any case in scheme and host.
    pub fn from_typed(text: &str) -> Result<Self, Problem> {
        lower_authority(text.trim()).parse()
    }

    /// The domain that the post lives on.
    pub fn host(&self) -> &str {
        split(&self.0).expect("checked when it was parsed").host
    }

    /// `H(uri)`.
    pub fn uri_hash(&self) -> Id {
        Id::hash(&[self.0.as_bytes()])
    }
}

impl FromStr for PostUri {
    type Err = Problem;

    fn from_str(text: &str) -> Result<Self, Problem> {
        let refuse =
            |why: &str| Code::BadUri.because(format!("{} is no post URI: {why}", quoted(text)));
        if text.len() > MAX_URI {
            return Err(refuse(&format!("it is over {MAX_URI} bytes")));
        }
        // Without `"` and `\`, JSON need not escape a URI, so a full batch always fits a body.
        if text.chars().any(|c| c.is_control() || matches!(c, ' ' | '"' | '\\')) {
            return Err(refuse("it holds a space, a quote, a backslash or a control character"));
        }
        let Parts { host, .. } = split(text).map_err(refuse)?;
        host.parse::<Domain>().map_err(|_| refuse("its host is not a lower-case domain"))?;
        Ok(Self(text.into()))
    }
}

string_views!(PostUri);
json_string!(PostUri, "The URI of a post, at most 2048 bytes in UTF-8", {
    "maxLength": MAX_URI,
    "pattern": "^https?://[a-z0-9.-]+(:[1-9][0-9]{0,4})?([/?#][^\\x00-\\x20\\x7f-\\x9f\"\\\\]*)?$"
});

struct Parts<'a> {
    host: &'a str,
    /// Whatever follows the authority.
    rest: &'a str,
}

fn split(url: &str) -> Result<Parts<'_>, &'static str> {
    let after_scheme = (url.strip_prefix("https://").or_else(|| url.strip_prefix("http://")))
        .ok_or("it does not start with https:// or http://")?;
    let end = after_scheme.find(['/', '?', '#']).unwrap_or(after_scheme.len());
    let (authority, rest) = after_scheme.split_at(end);
    match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => {
            if !port.starts_with(['0', '+']) && port.parse::<u16>().is_ok() {
                Ok(Parts { host, rest })
            } else {
                Err("its port is not a number from 1 to 65535")
            }
        }
        _ => Ok(Parts { host: authority, rest }),
    }
}

fn ip_literal(host: &str) -> Option<IpAddr> {
    match host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')) {
        Some(inner) if inner.bytes().any(|b| b.is_ascii_uppercase()) => None,
        Some(inner) => inner.parse::<Ipv6Addr>().ok().map(IpAddr::from),
        None => host.parse::<Ipv4Addr>().ok().map(IpAddr::from),
    }
}

fn lower_authority(url: &str) -> String {
    let start = url.find("://").map_or(0, |at| at + 3);
    let end = url[start..].find(['/', '?', '#']).map_or(url.len(), |at| start + at);
    url[..end].to_ascii_lowercase() + &url[end..]
}
