//! How often strangers can have a bystander's address dialled (PUBLIC-7).
//!
//! Each stranger here really is at that address, under a domain of its own. So it takes a
//! connection of its own, and the only right refusal is `busy`.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::stage::*;
use crate::support::*;
use tagring_runner::world::Http;

const MOST: usize = 128;
const MINUTE: Duration = Duration::from_secs(60);
const STRANGERS: usize = 150;

type Stranger = fn(&Rig, IpAddr) -> Check<Http>;

pub(super) fn cases(s: &mut Cases) {
    let floods: [(&str, &[Stranger]); 3] = [
        ("senders", &[sender]),
        ("claimed-addresses", &[claimant]),
        ("all-kinds-together", &[sender, claimant, sender_at_another_port]),
    ];
    for (name, kinds) in floods {
        s.public(Profile::Ring, &format!("ration/{name}"), "PUBLIC-7", move |t| {
            t.member(3)?;
            let bystander = t.between(P(1), P(2));
            flood(t, t.peer(bystander).address, kinds)?;
            t.note("the next stranger is at another address");
            is_accepted(&t.send(t.extra(None), any_request(t))?)
        })
        .tick();
    }
    s.public(Profile::Ring, "ration/known-peer-is-still-reached", "PUBLIC-7", |t| {
        close_after_each_request(t);
        t.member(3)?;
        flood(t, t.peer(P(1)).address, &[sender])?;
        t.forget();
        t.throughout(2, "the first successor", Some(P(1)), || t.successor())?;
        expect("p1 is sent a request", true, t.asked(|_| true).contains(&P(1)))
    })
    .tick();
}

fn flood(t: &Rig, address: IpAddr, kinds: &[Stranger]) -> Check {
    t.note(format!("{STRANGERS} strangers name {address}, one after the other"));
    for stranger in kinds.iter().cycle().take(STRANGERS) {
        let http = stranger(t, address)?;
        if http.status != 200 {
            refused(&http, &[Code::Busy])?;
        }
    }
    t.idle()?;
    let times: Vec<Instant> = t.internet(|net| {
        let reads = net.dials.iter().filter(|dial| dial.to == address && dial.posts.is_empty());
        reads.map(|dial| dial.time).collect()
    });
    // The ticked clock stands still, so by either clock these lie within a minute.
    let from = |first: usize| times[first..].partition_point(|&time| time < times[first] + MINUTE);
    let most = (0..times.len()).map(from).max().unwrap_or(0);
    let expected = format!("at most {MOST} connections to {address} in a minute, for documents");
    ensure(most <= MOST, &expected, format_args!("{most} connections"))
}

fn any_request(t: &Rig) -> wire::Neighbours {
    wire::Neighbours { ring: t.ring(), to: t.id(Node) }
}

fn sender(t: &Rig, address: IpAddr) -> Check<Http> {
    t.send(t.extra(Some((address, 0))), any_request(t))
}

fn sender_at_another_port(t: &Rig, address: IpAddr) -> Check<Http> {
    let who = t.extra(Some((address, 0)));
    t.move_to(who, &format!("https://{}:8443", t.host_of(who)));
    t.send(who, any_request(t))
}

fn claimant(t: &Rig, address: IpAddr) -> Check<Http> {
    let who = t.extra(Some((address, 0)));
    t.behind_a_cdn(who);
    t.send(who, t.notify_from(who, t.ring()))
}
