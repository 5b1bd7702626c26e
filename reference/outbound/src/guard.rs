//! PUBLIC-4, at the two places where a request gets its address: its URL, and resolution.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Instant;

use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tagring_spec::address::may_dial;
use tokio::sync::Semaphore;

use crate::ration::Ration;
use crate::{Error, Policy};

/// Fewer than tokio's 512 blocking threads, so that no resolution spends its time in a queue.
static RESOLUTIONS: Semaphore = Semaphore::const_new(384);

impl Policy {
    /// Checks one address.
    pub fn admit(&self, address: IpAddr) -> Result<IpAddr, Error> {
        if may_dial(address, &self.allowed) {
            return Ok(address);
        }
        Err(Error::Refused(format!("{address} is not a global address, and no range allows it")))
    }

    /// Checks what a URL shows. An address in it is dialled without resolution, so it is checked
    /// here, in the form to which `Url` has brought it.
    pub(crate) fn admit_url(&self, url: &Url, at: Option<IpAddr>) -> Result<(), Error> {
        let refused = |why: &str| Err(Error::Refused(why.to_owned()));
        if url.scheme() != "https" && !(self.plain_http && url.scheme() == "http") {
            return refused("only https:// URLs are followed");
        }
        if !url.username().is_empty() || url.password().is_some() {
            return refused("the URL holds a user name or password");
        }
        match (url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse(), at) {
            (Ok(_), Some(_)) => {
                refused("a URL that is dialled at a claimed address needs a domain")
            }
            (Ok(address), None) | (Err(_), Some(address)) => self.admit(address).map(drop),
            (Err(_), None) => Ok(()),
        }
    }

    /// Those of a name's addresses that pass.
    fn admit_resolved(&self, found: impl Iterator<Item = IpAddr>) -> Result<Vec<IpAddr>, Error> {
        let checked: Vec<_> = found.map(|address| self.admit(address)).collect();
        if checked.iter().any(Result::is_ok) {
            return Ok(checked.into_iter().flatten().collect());
        }
        checked.into_iter().collect()
    }
}

/// Gives each new connection its addresses, so DNS cannot change between the check and the use.
pub(crate) struct Resolver {
    pub(crate) policy: Policy,
    pub(crate) at: Option<IpAddr>,
    pub(crate) ration: Option<Arc<Ration>>,
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (policy, at, ration) = (self.policy.clone(), self.at, self.ration.clone());
        Box::pin(async move {
            let found: Vec<IpAddr> = match at {
                Some(address) => vec![address],
                None => {
                    let resolve = move || (name.as_str(), 0).to_socket_addrs();
                    within(&RESOLUTIONS, resolve).await??.map(|a| a.ip()).collect()
                }
            };
            let mut admitted = policy.admit_resolved(found.iter().map(IpAddr::to_canonical))?;
            if let Some(ration) = ration {
                admitted.retain(|&address| ration.take(address, Instant::now()));
                admitted.first().ok_or(Error::Busy)?;
            }
            Ok(Box::new(admitted.into_iter().map(|ip| SocketAddr::new(ip, 0))) as Addrs)
        })
    }
}

/// Runs a blocking call if there is room. It cannot be cancelled, so it keeps its room until it
/// ends, even if its caller has given up.
async fn within<T: Send + 'static>(
    room: &'static Semaphore,
    call: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Error> {
    let permit = room.try_acquire().map_err(|_| Error::Busy)?;
    let call = move || {
        let _permit = permit;
        call()
    };
    tokio::task::spawn_blocking(call).await.map_err(|error| Error::Unreachable(error.to_string()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn an_abandoned_resolution_keeps_its_room_until_it_ends() {
        static ROOM: Semaphore = Semaphore::const_new(1);
        let (end, ended) = std::sync::mpsc::channel::<()>();
        let stalled = within(&ROOM, move || ended.recv());
        assert!(tokio::time::timeout(Duration::from_millis(1), stalled).await.is_err());
        assert!(matches!(within(&ROOM, || ()).await, Err(Error::Busy)));
        drop(end);
        drop(ROOM.acquire().await);
        assert!(within(&ROOM, || ()).await.is_ok());
    }

    #[test]
    fn no_spelling_of_an_inner_address_passes_by_default() {
        let admitted = |host: &str, at: Option<&str>| {
            let url = format!("https://{host}/").parse().unwrap();
            Policy::default().admit_url(&url, at.map(|at| at.parse().unwrap())).is_ok()
        };
        let hosts = "127.0.0.1 127.1 2130706433 0x7f.1 0177.0.0.1 127.0.0.1. １２７.0.0.1 0 %31%30.0.0.1 \
            172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 [::] [::1] [::ffff:127.0.0.1] \
            [::ffff:a00:1] [64:ff9b::a00:1] [2002:a00:1::] [fe80::1] [fd00::1] user@example.org";
        for host in hosts.split_whitespace() {
            assert!(!admitted(host, None), "{host}");
        }
        for at in ["127.0.0.1", "10.0.0.1", "169.254.1.1", "::1", "::ffff:10.0.0.1", "fe80::1"] {
            assert!(!admitted("example.org", Some(at)), "{at}");
        }
        assert!(!admitted("10.0.0.1", Some("11.0.0.1")));
        assert!(admitted("11.0.0.1", None) && admitted("example.org", Some("2a00::1")));
    }

    #[test]
    fn a_name_keeps_only_its_global_addresses() {
        let kept = |found: &[&str]| {
            let kept = Policy::default().admit_resolved(found.iter().map(|a| a.parse().unwrap()));
            kept.ok().map(|kept| format!("{kept:?}"))
        };
        assert_eq!(kept(&["10.0.0.1", "11.0.0.1", "fe80::1"]).unwrap(), "[11.0.0.1]");
        assert_eq!(kept(&["10.0.0.1", "::1"]), None);
    }
}
