//! A public network in small: which names lead where, and what stands at each address.
//!
//! It exists only in the runner's own namespaces, where every address leads to the runner.

mod authority;
mod dns;
mod listeners;

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Instant;

use tagring_spec::address::AddressRange;
use tagring_spec::{Domain, Net};

use self::authority::Authority;
pub use self::authority::Certificate;
pub use self::listeners::open;
use super::{Http, Who, parsed};

/// Also where a resolver asks if it has no settings.
pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::LOCALHOST;
pub const HTTPS: u16 = 443;
/// The other ports at which a site can stand.
pub const HTTP: u16 = 80;
pub const OTHER_PORT: u16 = 8443;

pub struct Internet {
    pub names: BTreeMap<String, Name>,
    /// Those at one address and port are told apart by the name in the handshake.
    pub sites: Vec<Site>,
    /// Every connection that the node has opened.
    pub dials: Vec<Dial>,
    /// The ranges that the node's operator lists.
    pub allowed: Vec<AddressRange>,
    /// Whether a connection may carry a second request.
    pub keeps_alive: bool,
    /// The file with the root certificate.
    pub authorities: PathBuf,
    authority: Authority,
    addresses_given: u16,
}

/// What DNS says of a name.
#[derive(Default)]
pub struct Name {
    pub addresses: Vec<IpAddr>,
    /// Takes the place of `addresses` once one of them has been given.
    pub afterwards: Option<Vec<IpAddr>>,
}

/// A web server for one host.
#[derive(Clone)]
pub struct Site {
    pub at: SocketAddr,
    pub host: String,
    pub certificate: Certificate,
    /// By path and query. These come before what the party would answer.
    pub pages: BTreeMap<String, Http>,
    pub party: Option<Who>,
    /// Whether it takes requests and never answers.
    pub hangs: bool,
}

pub struct Dial {
    pub to: IpAddr,
    pub time: Instant,
    /// The paths of the signed requests that came over it.
    pub posts: Vec<String>,
}

impl Internet {
    pub fn new(folder: &Path) -> std::io::Result<Self> {
        let authority = Authority::new().map_err(std::io::Error::other)?;
        let authorities = folder.join("authority.pem");
        std::fs::write(&authorities, authority.root())?;
        Ok(Self {
            names: BTreeMap::new(),
            sites: Vec::new(),
            dials: Vec::new(),
            allowed: Vec::new(),
            keeps_alive: true,
            authorities,
            authority,
            addresses_given: 0,
        })
    }

    /// A global address that nobody has, of each family in turn.
    pub fn fresh_address(&mut self) -> IpAddr {
        self.addresses_given += 1;
        let [high, low] = self.addresses_given.to_be_bytes();
        match self.addresses_given % 2 {
            0 => [31, high, low, 1].into(),
            _ => Ipv6Addr::new(0x3100, self.addresses_given, 0, 0, 0, 0, 0, 1).into(),
        }
    }

    /// Puts up a site with a valid certificate, and has DNS lead there.
    pub fn host(&mut self, host: &str, at: Option<IpAddr>, party: Option<Who>) -> &mut Site {
        let address = at.unwrap_or_else(|| self.fresh_address());
        self.resolve(host, &[address]);
        self.sites.push_mut(Site {
            at: (address.to_canonical(), HTTPS).into(),
            host: host.to_owned(),
            certificate: Certificate::Valid,
            pages: BTreeMap::new(),
            party,
            hangs: false,
        })
    }

    pub fn resolve(&mut self, host: &str, addresses: &[IpAddr]) {
        self.names
            .insert(host.to_owned(), Name { addresses: addresses.to_vec(), afterwards: None });
    }

    /// The first site of this host: for a member, the one at its claimed address.
    pub fn site(&mut self, host: &str) -> &mut Site {
        let found = self.sites.iter_mut().find(|site| site.host == host);
        found.expect("a case names only hosts that it has put up")
    }

    /// The site that a client reaches. As on a real server, the first one is the default.
    fn site_at(&self, at: SocketAddr, host: &str) -> Option<&Site> {
        let mut there = self.sites.iter().filter(|site| site.at == at);
        there.clone().find(|site| site.host == host).or(there.next())
    }
}

/// One global address in each of 4,096 zones of each family, ordered by its slot at index 0.
pub(super) static SLOTS: LazyLock<Vec<(u64, IpAddr)>> = LazyLock::new(|| {
    // A slot does not depend on the domain.
    let domain: Domain = parsed("any.example");
    let of_zone = |zone: u16| -> [IpAddr; 2] {
        let [high, low] = zone.to_be_bytes();
        let v6 = Ipv6Addr::new(0x3000 + (zone >> 4), zone << 12, 0, 0, 0, 0, 0, 1);
        [[11 + high, low, 0, 1].into(), v6.into()]
    };
    let entry = |address| (Net::masked(address, 48).id(&domain, 0).slot(), address);
    let mut slots: Vec<_> = (0..4096).flat_map(of_zone).map(entry).collect();
    slots.sort_unstable();
    slots
});
