//! `tagring init`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{PathBuf, absolute};

use anyhow::{Context, Result, ensure};
use tagring_node::settings::{Dialling, FromTyped, Tls};
use tagring_node::{Settings, folder};
use tagring_spec::address::AddressRange;
use tagring_spec::{BaseUrl, Domain, Network, NetworkKind, Parameters, Ring};

use crate::output::line;

/// Below the ports that systems hand to outgoing connections, so a restart finds its own free.
const PORTS: std::ops::Range<u32> = 17_000..32_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder to write; it is made if need be
    #[arg(long)]
    dir: PathBuf,
    /// The node's domain
    #[arg(long)]
    domain: String,
    /// The address at which the internet reaches this machine. With --local, a label from its own
    /// /48 of 2001:db8::/32
    #[arg(long, value_parser = IpAddr::from_typed, required_unless_present = "client")]
    address: Option<IpAddr>,
    /// Join no ring: only publish, subscribe and query. For a host behind a CDN
    #[arg(long, conflicts_with = "address", requires = "seed")]
    client: bool,
    /// The URL of a node to join through; repeat for more. The first node has none
    #[arg(long, value_name = "URL")]
    seed: Vec<String>,
    /// The certificate chain, in PEM. Without it the node is for a reverse proxy
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
    /// The URL to advertise [default: https://DOMAIN, with the port of --listen if it serves TLS]
    #[arg(long)]
    url: Option<String>,
    /// Also dial this range of addresses that are not global; repeat for more
    #[arg(long, value_name = "RANGE", value_parser = AddressRange::from_typed)]
    allow: Vec<AddressRange>,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    authorities: Option<PathBuf>,
    /// Make it a node of a local network: plain HTTP on loopback, for tests
    #[arg(long, conflicts_with_all = ["tls_certificate", "allow", "authorities"])]
    local: bool,
    /// The network's name [default: public, or local with --local]
    #[arg(long, value_parser = String::from_typed)]
    network: Option<String>,
    /// How many hosts hold each record; the same on every node of the network
    #[arg(long, default_value_t = 4)]
    copies: u8,
    /// Where to listen for peers [default: port 443 with a certificate, or else a free port on 127.0.0.1]
    #[arg(long, value_name = "IP:PORT", value_parser = SocketAddr::from_typed)]
    listen: Option<SocketAddr>,
    /// Where to listen for the application [default: a free port on 127.0.0.1]
    #[arg(long, value_name = "IP:PORT", value_parser = SocketAddr::from_typed)]
    local_listen: Option<SocketAddr>,
    /// The length of a round of maintenance
    #[arg(long, default_value_t = Parameters::default().round_ms)]
    round_ms: u64,
}

pub(super) fn run(args: Args) -> Result<()> {
    let usual = settings(Domain::from_typed(&args.domain)?, args.address, &mut free_ports())?;
    let (kind, name) =
        if args.local { (NetworkKind::Local, "local") } else { (NetworkKind::Public, "public") };
    // In the settings, a relative path would start at the node's folder.
    let whole = |path: Option<PathBuf>| -> Result<_> {
        let path = path.map(absolute).transpose()?;
        ensure!(path.as_ref().is_none_or(|path| path.to_str().is_some()), "a path is not UTF-8");
        Ok(path)
    };
    let tls = whole(args.tls_certificate)?.zip(whole(args.tls_key)?);
    let settings = Settings {
        url: args.url.as_deref().map(BaseUrl::from_typed).transpose()?,
        listen: args
            .listen
            .unwrap_or_else(|| if tls.is_some() { everywhere(443) } else { usual.listen }),
        local_listen: args.local_listen.unwrap_or(usual.local_listen),
        seeds: args.seed.iter().map(|seed| BaseUrl::from_typed(seed)).collect::<Result<_, _>>()?,
        tls: tls.map(|(certificate, key)| Tls { certificate, key }),
        outbound: Dialling { allow: args.allow, authorities: whole(args.authorities)? },
        network: Network {
            kind,
            copies: args.copies,
            ..Network::local(args.network.as_deref().unwrap_or(name))
        },
        parameters: Parameters { round_ms: args.round_ms, ..usual.parameters },
        ..usual
    };
    folder::init(&args.dir, &settings)?;
    let (dir, url) = (args.dir.display(), settings.node(settings.listen)?.url);
    line(format_args!("Wrote {dir}. Run it with `tagring node --dir {dir}`."))?;
    if !settings.rings.is_empty() {
        line(format_args!("Others join it with `--seed {url}`."))?;
    }
    let tls_files = settings.tls.iter().flat_map(|tls| [&tls.certificate, &tls.key]);
    for missing in tls_files.filter(|file| !args.dir.join(file).exists()) {
        line(format_args!("It needs {}, which is not there yet.", missing.display()))?;
    }
    if !args.local && settings.tls.is_none() {
        line(format_args!(
            "Have your reverse proxy pass {url}/v1/ to http://{}.",
            settings.listen
        ))?;
    }
    if settings.seeds.is_empty() {
        line("It has no seed, so it founds a network of its own.")?;
    }
    Ok(())
}

/// On both families, if this machine has IPv6.
fn everywhere(port: u16) -> SocketAddr {
    match TcpListener::bind((Ipv6Addr::LOCALHOST, 0)) {
        Ok(_) => (Ipv6Addr::UNSPECIFIED, port).into(),
        Err(_) => (Ipv4Addr::UNSPECIFIED, port).into(),
    }
}

/// The settings of a founder on the network `local`, or of a client if there is no address.
pub(super) fn settings(
    domain: Domain,
    address: Option<IpAddr>,
    ports: &mut impl Iterator<Item = SocketAddr>,
) -> Result<Settings> {
    let mut port = || ports.next().context("there is no free port on 127.0.0.1");
    Ok(Settings {
        domain,
        address,
        url: None,
        listen: port()?,
        local_listen: port()?,
        rings: if address.is_some() { Ring::ALL.to_vec() } else { Vec::new() },
        capacity: Some(Default::default()),
        blocks: Default::default(),
        seeds: Vec::new(),
        roster: true,
        forward: true,
        tls: None,
        outbound: Dialling::default(),
        network: Network::local("local"),
        parameters: Parameters::default(),
    })
}

/// Loopback ports that are free now. Processes started together begin far apart in the range.
pub(super) fn free_ports() -> impl Iterator<Item = SocketAddr> {
    let (count, start) = (PORTS.end - PORTS.start, std::process::id().wrapping_mul(613));
    (0..count)
        .map(move |step| (PORTS.start + start.wrapping_add(step) % count) as u16)
        .map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)))
        .filter(|address| TcpListener::bind(address).is_ok())
}
