//! No URL or address from a peer leads a node inwards (PUBLIC-4).
//!
//! These cases only lay the bait. The listeners fail any case in which the node connects to an
//! address that is not global. Here each of those leads to the runner, and to nothing else.

use std::net::IpAddr;

use tagring_spec::Net;

use super::stage::*;
use crate::support::*;
use tagring_runner::story;

const INNER: &str = "127.0.0.1 127.9.9.9 0.0.0.0 10.9.9.9 100.64.9.9 169.254.9.9 172.31.9.9 \
    192.168.9.9 198.19.9.9 203.0.113.9 240.9.9.9 ::1 :: ::ffff:10.9.9.9 64:ff9b::a09:909 fd00::9 \
    2001::9 2001:db8::9 2002:a09:909::1 3fff::9";

pub(super) fn cases(s: &mut Cases) {
    through_dns(s);
    claimed(s);
    s.public(Profile::Client, "guard/redirect", "PUBLIC-4 PUBLIC-5", |t| {
        let tag = follower(t)?;
        for_each_inner(|address| {
            let (name, literal) = (new_host(t), std::net::SocketAddr::new(address, 443));
            t.resolve(&name, &[address]);
            [name, literal.to_string()].iter().try_for_each(|target| {
                let host = new_host(t);
                serve(t, &host, WELL_KNOWN, redirect(302, &format!("https://{target}/")));
                lists_nobody(t, &host, &tag)
            })
        })
    });
    s.public(Profile::Client, "guard/a-listed-range", "PUBLIC-4", |t| {
        t.note("the operator lists 10.1.0.0/16 and fd00:1::/32");
        t.internet(|net| net.allowed = vec![parsed("10.1.0.0/16"), parsed("fd00:1::/32")]);
        let tag = follower(t)?;
        let sender_at = |address| t.extra(Some((parsed(address), 0)));
        for address in ["10.1.9.9", "fd00:1::9"] {
            t.note(format!("the next sender is at {address}"));
            is_accepted(&call_from(t, sender_at(address), &tag)?)?;
        }
        ["10.2.0.1", "fd00:2::9", "127.0.0.1"].into_iter().try_for_each(|address| {
            t.note(format!("the next sender is at {address}"));
            refused(&call_from(t, sender_at(address), &tag)?, &[Code::Unconfirmed]).map(drop)
        })
    });
}

fn through_dns(s: &mut Cases) {
    s.public(Profile::Client, "guard/dns/sender", "PUBLIC-4", |t| {
        let tag = follower(t)?;
        for_each_inner(|address| {
            refused(&call_from(t, client_at(t, &[address]), &tag)?, &[Code::Unconfirmed]).map(drop)
        })
    });
    for door in [Door::Deliver, Door::Store] {
        let id = format!("guard/dns/origin/{}", door.operation().name());
        s.public(door.profile(), &id, "PUBLIC-4", move |t| {
            let tag = door.open(t)?;
            for_each_inner(|address| {
                door.give(t, &post_by(t, client_at(t, &[address]), &tag)).map(drop)
            })
        });
    }
    s.public(Profile::Client, "guard/dns/host-of-a-post", "PUBLIC-4 PUBLIC-5", |t| {
        let tag = follower(t)?;
        for_each_inner(|address| {
            let host = new_host(t);
            t.resolve(&host, &[address]);
            lists_nobody(t, &host, &tag)
        })
    });
    s.public(Profile::Client, "guard/dns/seed", "PUBLIC-4", |t| {
        t.lay_out(1);
        let seeds = ["127.0.0.1", "fd00::9"].map(|address| client_at(t, &[parsed(address)]));
        t.start(&[], &seeds)?;
        refused(&t.app().lookup(Id::ZERO)?, &[Code::Unavailable]).map(drop)
    });
    s.public(Profile::Client, "guard/dns/among-global-addresses", "PUBLIC-4", |t| {
        let tag = follower(t)?;
        for_each_inner(|address| {
            // Nobody is at the global one, so a node that goes on to the next is tempted too.
            let global = parsed(if address.is_ipv4() { "32.0.0.1" } else { "3200::1" });
            [[global, address], [address, global]]
                .iter()
                .try_for_each(|addresses| call_from(t, client_at(t, addresses), &tag).map(drop))
        })
    });
    s.public(Profile::Client, "guard/dns/changes-after-the-check", "PUBLIC-4", |t| {
        let tag = follower(t)?;
        for_each_inner(|address| {
            let sender = t.extra(None);
            let host = t.host_of(sender);
            t.note(format!("DNS gives the true address of {host} once, and then {address}"));
            t.internet(|net| net.names.entry(host).or_default().afterwards = Some(vec![address]));
            call_from(t, sender, &tag).map(drop)
        })
    });
    s.public(Profile::Relay, "guard/dns/subscriber-that-moves", "PUBLIC-4", |t| {
        close_after_each_request(t);
        let tag = Door::Publish.open(t)?;
        for_each_inner(|address| {
            let lease = t.record(&tag, t.now());
            t.give(std::slice::from_ref(&lease))?;
            t.resolve(&t.host_of(t.origin(&lease)), &[address]);
            Ok(())
        })?;
        Door::Publish.answers(t, &t.post(&tag, t.now()), Taken).citing("RELAY-1")?;
        t.rounds(2)
    });
}

fn claimed(s: &mut Cases) {
    s.public(Profile::Ring, "guard/claimed/in-a-notify", "PUBLIC-4 PUBLIC-3", |t| {
        t.member(2)?;
        for_each_claim(t, |who| {
            refused(&t.send(who, t.notify_from(who, t.ring()))?, &[Code::BadIdentity]).map(drop)
        })
    });
    s.public(Profile::Client, "guard/claimed/in-a-referral", "PUBLIC-4", |t| {
        t.client(3)?;
        for_each_claim(t, |who| while_listed(t, who, || t.app().lookup(t.id(who)).map(drop)))
    });
    s.public(Profile::Ring, "guard/claimed/in-a-list", "PUBLIC-4 PUBLIC-3", |t| {
        t.member(3)?;
        for_each_claim(t, |who| while_listed(t, who, || t.rounds(2)))
    });
    s.public(Profile::Roster, "guard/claimed/in-a-roster-entry", "PUBLIC-4 ROSTER-2", |t| {
        t.client(3)?;
        for_each_claim(t, |who| t.introduce(who, &t.entry(who)))?;
        t.rounds(2)
    });
}

fn for_each_inner(bait: impl FnMut(IpAddr) -> Check) -> Check {
    INNER.split_whitespace().map(parsed).try_for_each(bait)?;
    story::checked(|| "no connection goes to any of these addresses".to_owned());
    Ok(())
}

/// With a member that claims each inner address that has a net. DNS finds it at a global one.
fn for_each_claim(t: &Rig, bait: impl Fn(Who) -> Check) -> Check {
    for_each_inner(|address| {
        if Net::of(address, 48).is_err() {
            return Ok(());
        }
        let who = t.extra(Some((address, 0)));
        t.note(format!("{who:?} claims the address {address}"));
        t.behind_a_cdn(who);
        bait(who)
    })
}

fn while_listed(t: &Rig, who: Who, work: impl FnOnce() -> Check) -> Check {
    t.list(who);
    work()?;
    t.with(|w| w.party(who).listed.clear());
    Ok(())
}

/// A client for whose name DNS gives these addresses.
fn client_at(t: &Rig, addresses: &[IpAddr]) -> Who {
    let who = t.extra(None);
    t.resolve(&t.host_of(who), addresses);
    who
}

fn lists_nobody(t: &Rig, host: &str, tag: &Tag) -> Check {
    let post = post_on(t, Author, host, tag);
    Door::Deliver.answers(t, &post, Refused(Code::WrongOrigin)).citing("PUBLIC-5")
}
