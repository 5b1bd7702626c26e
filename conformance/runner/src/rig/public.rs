//! Setting the stage on a public network: names, sites and certificates.

use std::net::IpAddr;

use tagring_spec::BaseUrl;

use super::Rig;
use crate::world::internet::{Certificate, HTTP, HTTPS, Internet, Site};
use crate::world::{Who, parsed};

impl Rig<'_> {
    /// Reads or changes the network. `change` must not call the rig.
    pub fn internet<T>(&self, change: impl FnOnce(&mut Internet) -> T) -> T {
        self.with(|w| change(w.internet()))
    }

    /// The host in a party's URL.
    pub fn host_of(&self, who: Who) -> String {
        self.with(|w| w.party(who).node.url.host().to_owned())
    }

    /// Changes the site of a host. For a member, it is the one at its claimed address.
    pub fn site<T>(&self, host: &str, change: impl FnOnce(&mut Site) -> T) -> T {
        self.internet(|net| change(net.site(host)))
    }

    /// Gives a party another URL, and has it answer there. The node must not yet know the party.
    pub fn move_to(&self, who: Who, url: &str) {
        self.note(format!("the URL of {who:?} is {url}"));
        let (before, url): (_, BaseUrl) = (self.host_of(who), parsed(url));
        let written = reqwest::Url::parse(url.as_str()).ok().and_then(|url| url.port());
        let port = written.unwrap_or(if url.is_https() { HTTPS } else { HTTP });
        self.internet(|net| {
            let site = net.site(&before);
            site.host = url.host().to_owned();
            site.at = (url.ip().unwrap_or(site.at.ip()), port).into();
            let address = site.at.ip();
            net.resolve(url.host(), &[address]);
        });
        self.with(|w| w.set_url(who, url));
    }

    /// Has DNS lead to a second site of a party, away from its claimed address. Gives its address.
    pub fn behind_a_cdn(&self, who: Who) -> IpAddr {
        let host = self.host_of(who);
        let address = self.internet(|net| {
            let (address, mut site) = (net.fresh_address(), net.site(&host).clone());
            site.at.set_ip(address);
            site.certificate = Certificate::Valid;
            net.sites.push(site);
            net.resolve(&host, &[address]);
            address
        });
        self.note(format!("DNS gives {address} for {host}, and {who:?} answers there too"));
        address
    }

    /// Has DNS give these addresses for a host.
    pub fn resolve(&self, host: &str, addresses: &[IpAddr]) {
        self.note(format!("DNS gives {addresses:?} for {host}"));
        self.internet(|net| net.resolve(host, addresses));
    }
}
