//! The checks that dial: the node itself, its seeds, its neighbours and the hosts of its posts.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use futures_util::future::join_all;
use serde::de::DeserializeOwned;
use tagring_node::{Clock, Setup, check_delegation};
use tagring_outbound::{Error, Method, Outbound, Request, Response, StatusCode, header};
use tagring_spec::limits::CLOCK_SKEW;
use tagring_spec::local::Status;
use tagring_spec::message::{self, Lookup, Referral, parse_object};
use tagring_spec::signature::Headers;
use tagring_spec::{
    BaseUrl, Code, Endpoint, Id, Network, NetworkKind, NodeDocument, NodeRef, Peer, Problem, Ring,
};

use super::Verdict::{Fail, Pass, Warn};
use super::{Finding, rings};

/// How many members are dialled to try an address family.
const SAMPLE: usize = 4;

/// What the seeds have said.
#[derive(Default)]
pub(super) struct Heard {
    /// Those that they name, and they themselves.
    members: BTreeSet<Endpoint>,
    /// A position of each seed on each ring that it has joined.
    pub(super) joined: Vec<(Ring, Peer)>,
    /// Each ring that a seed has not joined.
    pub(super) unjoined: Vec<Ring>,
}

pub(super) struct Outside<'a> {
    pub(super) setup: &'a Setup,
    node: NodeRef,
    outbound: Outbound,
    timeout: Duration,
}

impl<'a> Outside<'a> {
    pub(super) fn new(setup: &'a Setup) -> Result<Self> {
        let Setup { settings, dir, .. } = setup;
        let timeout = Duration::from_millis(settings.parameters.timeout_ms);
        Ok(Self {
            setup,
            node: settings.node(settings.listen)?,
            outbound: settings.outbound(dir)?,
            timeout,
        })
    }

    pub(super) async fn examine(&self, status: Option<&Status>) -> Vec<Finding> {
        let settings = &self.setup.settings;
        let public = settings.network.kind == NetworkKind::Public;
        let claimed = settings.address.filter(|_| public && !settings.rings.is_empty());
        let ways = claimed.map(Some).into_iter().chain([None]).filter(|_| status.is_some());
        let seeds = settings.seeds.iter().filter(|&seed| *seed != self.node.url);
        let delegating = settings
            .network
            .delegations
            .iter()
            .filter(|(_, to)| public && to.contains(&settings.domain));
        let (mut findings, seeds, delegations) = tokio::join!(
            join_all(ways.map(|at| self.itself(at))),
            join_all(seeds.map(|seed| self.seed(seed, status.is_some()))),
            join_all(delegating.map(|(host, _)| self.delegation(host.as_str()))),
        );
        let positions = status.iter().flat_map(|status| &status.positions);
        let mut heard = Heard::default();
        heard.members.extend(positions.flat_map(|p| &p.successors).map(Peer::endpoint));
        for (found, said) in seeds {
            findings.extend(found);
            heard.members.extend(said.members);
            heard.joined.extend(said.joined);
            heard.unjoined.extend(said.unjoined);
        }
        heard.members.retain(|member| member.url != self.node.url);
        if let Some(status) = status {
            for ring in self.rings() {
                if settings.rings.contains(ring) {
                    findings.push(rings::membership(status, *ring, &heard));
                }
                findings.extend(rings::hosts(self, status, *ring, &heard).await);
            }
        }
        findings.extend(delegations);
        if public {
            findings
                .extend(join_all([true, false].map(|v6| self.family(v6, &heard.members))).await);
        }
        findings
    }

    /// The rings that the node has to reach. A client uses both.
    fn rings(&self) -> &[Ring] {
        match &self.setup.settings.rings[..] {
            [] => &Ring::ALL,
            rings => rings,
        }
    }

    /// Dials this node as a peer would: at its claimed address, or through DNS.
    async fn itself(&self, at: Option<IpAddr>) -> Finding {
        let url = &self.node.url;
        let (check, place) =
            at.map_or(("url", url.to_string()), |at| ("address", format!("{url} at {at}")));
        let advice = match at {
            Some(_) => "check `address`, the firewall and the proxy",
            None => "check `url`, the DNS records and the proxy",
        };
        let settings = &self.setup.settings;
        let address = settings.address.filter(|_| !settings.rings.is_empty());
        match self.get(url, at).await.map(|response| document(&response)) {
            Ok(Ok(found)) if found.key == self.setup.secret.public() => match address {
                Some(address) if !found.is_at(address) => Fail.of("address", format!(
                    "{place} does not run with the address {address}; restart the node")),
                _ => Pass.of(check, format!("{place} is this node")),
            },
            Ok(Ok(found)) => Fail.of(check, format!(
                "{place} answers as {} with another key; restart the node if its key has changed, or {advice}", found.domain)),
            Ok(Err(why)) => Fail.of(check, format!("{place} {why}; {advice}")),
            Err(Error::Tls(why)) => Fail.of("certificate", format!(
                "{place}: {why}. It must be current by this machine's clock, name {}, and come with its chain; \
                 if it is another server's, {advice}", self.node.domain)),
            // This says nothing of what others' DNS gives them.
            Err(Error::Refused(why)) => Warn.of(check, format!("{place} was not tried: {why}")),
            Err(why) => Fail.of(check, format!("{place} cannot be reached: {why}; {advice}")),
        }
    }

    async fn seed(&self, url: &BaseUrl, running: bool) -> (Vec<Finding>, Heard) {
        let response = match self.get(url, None).await {
            Ok(response) => response,
            Err(why) => {
                return (
                    vec![Fail.of("seed", format!("{url} cannot be reached: {why}; check `seeds`"))],
                    Heard::default(),
                );
            }
        };
        let describe = |n: &Network| {
            format!(
                "{} (copies {}, kappa {}, prefix_bits {})",
                n.name, n.copies, n.kappa, n.prefix_bits
            )
        };
        let (ours, mut heard) = (describe(&self.setup.settings.network), Heard::default());
        let outcome = match document(&response) {
            Err(why) => Err(format!("{why}; check `seeds`")),
            Ok(found) if found.url != *url => {
                Err(format!("calls itself {}; put that in `seeds`", found.url))
            }
            Ok(found) if describe(&found.network) != ours => Err(format!(
                "is on the network {}, and this node on {ours}; check [network]",
                describe(&found.network)
            )),
            Ok(NodeDocument { address: None, .. }) => {
                Err("is a client; a seed must be a member".into())
            }
            Ok(NodeDocument { address, .. }) => {
                heard.members.insert(Endpoint { url: url.clone(), address });
                if running { self.look_up(url, &mut heard).await } else { Ok(()) }
            }
        };
        let finding = match outcome {
            Ok(()) => Pass.of("seed", format!("{url} answers")),
            Err(why) => Fail.of("seed", format!("{url} {why}")),
        };
        (clock(url, &response).into_iter().chain([finding]).collect(), heard)
    }

    /// To answer a signed request, the seed has to reach this node from outside.
    async fn look_up(&self, seed: &BaseUrl, heard: &mut Heard) -> Result<(), String> {
        let is_valid = |peer: &&Peer| peer.validate(&self.setup.settings.network).is_ok();
        for &ring in self.rings() {
            let lookup = Lookup { ring, key: fresh_id() };
            match self.ask::<Referral>(&seed.clone().into(), lookup.into()).await? {
                Ok(Referral { at, closer, beyond, .. }) => {
                    let named = closer.iter().chain(&beyond).filter(is_valid);
                    heard.members.extend(named.map(Peer::endpoint));
                    if is_valid(&&at) {
                        heard.joined.push((ring, at));
                    }
                }
                Err(Problem { code: Code::NotMember, .. }) => heard.unjoined.push(ring),
                Err(Problem { code, detail, .. }) => {
                    return Err(format!("refuses this node ({code}): {detail:.400}"));
                }
            }
        }
        if heard.unjoined.len() == self.rings().len() {
            return Err("has not joined a ring that this node needs; run `doctor` there".into());
        }
        Ok(())
    }

    /// Sends a request in the node's name. The inner error is a refusal.
    pub(super) async fn ask<T: DeserializeOwned>(
        &self,
        to: &Endpoint,
        message: message::Request,
    ) -> Result<Result<T, Problem>, String> {
        let Setup { settings, secret, .. } = self.setup;
        let operation = message.operation().name();
        let at = settings.network.address_to_dial(to).map_err(|problem| problem.detail)?;
        let (target, body) = (to.url.operation(operation), message.to_body(&self.node));
        let (created, nonce) = (Clock::Real.now() / 1000, fresh_id().to_string());
        let signed = Headers::sign(&target, &body, &settings.network.name, created, &nonce, secret);
        let send = async {
            let mut request =
                Request { body, at, timeout: self.timeout, ..Request::new(Method::POST, &target)? };
            for (name, value) in
                signed.pairs().into_iter().chain([("content-type", "application/json")])
            {
                request.headers.insert(name, value.parse().expect("these headers are ASCII"));
            }
            self.outbound.send(request).await
        };
        let Response { status, body, .. } =
            send.await.map_err(|why| format!("does not answer `{operation}`: {why}"))?;
        match (parse_object(&body), parse_object(&body)) {
            (Ok(reply), _) => Ok(Ok(reply)),
            (_, Ok(problem)) => Ok(Err(problem)),
            _ => Err(format!("answers `{operation}` with status {status} and no reply")),
        }
    }

    async fn delegation(&self, host: &str) -> Finding {
        let domain = &self.node.domain;
        match check_delegation(&self.outbound, host, domain, self.timeout).await {
            Ok(()) => Pass.of("delegation", format!("{host} delegates to this node")),
            Err(Problem { code: Code::Unconfirmed, detail, .. }) => Fail.of("delegation", detail),
            Err(Problem { detail, .. }) => {
                Fail.of("delegation", format!(r#"{detail}. Serve {{"nodes": ["{domain}"]}} there"#))
            }
        }
    }

    async fn family(&self, v6: bool, members: &BTreeSet<Endpoint>) -> Finding {
        let check = if v6 { "ipv6" } else { "ipv4" };
        let of_family =
            |member: &&Endpoint| member.address.is_some_and(|a| a.to_canonical().is_ipv6() == v6);
        let sample = members.iter().filter(of_family).take(SAMPLE);
        let outcomes = join_all(sample.map(|member| self.get(&member.url, member.address))).await;
        let advice = match self.setup.settings.rings[..] {
            [] => "a client passes over the members that it cannot dial, and may miss posts",
            _ => "a member would take live peers for dead, so mend that or run as a client",
        };
        match outcomes.first() {
            _ if outcomes.iter().any(Result::is_ok) => {
                Pass.of(check, "members on this family answer")
            }
            Some(Err(why)) => Fail.of(
                check,
                format!(
                    "none of {} members on this family can be dialled ({why}); {advice}",
                    outcomes.len()
                ),
            ),
            _ if has_route(v6) => Pass.of(check, "there is a route, and no known member to try"),
            _ => Warn
                .of(check, format!("there is no route. Once a member uses this family, {advice}")),
        }
    }

    async fn get(&self, url: &BaseUrl, at: Option<IpAddr>) -> Result<Response, Error> {
        let request = Request::new(Method::GET, &url.operation("node"))?;
        self.outbound.send(Request { at, timeout: self.timeout, ..request }).await
    }
}

fn fresh_id() -> Id {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    Id::hash(&[format!("{count} {:?}", SystemTime::now()).as_bytes()])
}

fn document(response: &Response) -> Result<NodeDocument, String> {
    let found = parse_object(&response.body).ok().filter(|_| response.status == StatusCode::OK);
    found.ok_or_else(|| format!("answers with status {} and no node document", response.status))
}

fn clock(seed: &BaseUrl, response: &Response) -> Option<Finding> {
    let theirs =
        httpdate::parse_http_date(response.headers.get(header::DATE)?.to_str().ok()?).ok()?;
    let (gap, side) = match SystemTime::now().duration_since(theirs) {
        Ok(gap) => (gap.as_secs(), "ahead of"),
        Err(error) => (error.duration().as_secs(), "behind"),
    };
    let limit = CLOCK_SKEW / 1000;
    let fault =
        format!("it is {gap} s {side} that of {seed}, and peers allow {limit} s; turn on NTP");
    Some(match gap {
        ..60 => Pass.of("clock", format!("it agrees with that of {seed}")),
        _ if gap <= limit => Warn.of("clock", fault),
        _ => Fail.of("clock", fault),
    })
}

/// Connecting a UDP socket consults the routing table and sends nothing. The addresses are
/// documentation ones, for which a default route is the only match.
fn has_route(v6: bool) -> bool {
    let (any, far): (IpAddr, IpAddr) = match v6 {
        true => (Ipv6Addr::UNSPECIFIED.into(), [0x2001, 0xdb8, 0, 0, 0, 0, 0, 1].into()),
        false => (Ipv4Addr::UNSPECIFIED.into(), [192, 0, 2, 1].into()),
    };
    UdpSocket::bind((any, 0)).and_then(|socket| socket.connect((far, 9))).is_ok()
}
