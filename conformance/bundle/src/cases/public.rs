//! URLs on a public network, and the address guard (chapter "Public networks").

use std::net::IpAddr;

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, Malformed};
use tagring_spec::vector::{Expected, Vector};

use super::fixtures::*;
use super::{replies, requests};

/// The same input on a public network.
fn public(input: Value) -> Value {
    input.with("/network/kind", "public")
}

/// A peer with the URL that a public network demands.
fn on_its_domain(peer: Value) -> Value {
    peer.with("/url", format!("https://{}", text(&peer["domain"])))
}

fn sent_from(url: &str, operation: &str) -> Value {
    request(operation).with("/from/url", url)
}

pub(super) fn requests() -> Vec<Vector> {
    let url = |url: &str| public(requests::check("lookup", &sent_from(url, "lookup")));
    let notify = |peer: Value| {
        let body = sent_from("https://a.example", "notify").with("/peer", on_its_domain(peer));
        public(requests::check("notify", &body))
    };
    cases! {
        ["PUBLIC-1"]
        "public-sender" "HTTPS on the sender's own domain." url("https://a.example") => true;
        "public-sender-with-port" "The port is free." url("https://a.example:8443") => true;
        "public-sender-with-path" "Whoever can serve one path must not speak for the domain."
            url("https://a.example/tags") => BadIdentity;
        "public-sender-on-http" "Without TLS nothing proves the domain."
            url("http://a.example") => BadIdentity;
        "public-sender-on-another-domain" "The certificate would prove another domain."
            url("https://b.example") => BadIdentity;
        "public-sender-on-a-subdomain" "A subdomain is another domain."
            url("https://tags.a.example") => BadIdentity;
        "public-sender-on-look-alike-name" "This host only starts with the domain."
            url("https://a.example.b.example") => BadIdentity;
        "public-sender-on-an-address" "An address is no domain."
            url("https://192.0.2.77") => BadIdentity;
        "public-sender-of-a-local-network" "What a local network takes, a public one does not."
            url("http://127.0.0.1:7001") => BadIdentity;
        "public-notify-ipv4-address" "A public network has IPv4 peers."
            notify(peer_in(1, 0, "192.0.2.77", "00000000c0000200")) => true;
    }
}

pub(super) fn replies() -> Vec<Vector> {
    let [c, d] = [3, 4].map(|host| on_its_domain(peer(host, 0)));
    let of = |operation, body: Value| {
        public(replies::answering(operation, &sent_from("https://a.example", operation), &body))
    };
    let referral = json!({ "at": d, "closer": [c], "beyond": [] });
    let elsewhere = c.with("/url", "https://b.example");
    cases! {
        ["PUBLIC-1 MSG-6"]
        "public-lookup" "Each peer is on its own domain." of("lookup", referral.clone()) => true;
        "public-lookup-peer-on-http" "A referral cannot make a node dial without TLS."
            of("lookup", referral.with("/closer/0/url", "http://c.example")) => BadIdentity;
        "public-successor-on-another-domain" "The ID is right, but the URL is another's."
            of("neighbours", json!({ "predecessor": null, "successors": [elsewhere] }))
            => BadIdentity;
    }
}

pub(super) fn records() -> Vec<Vector> {
    let of = |record: &Value| public(json!({ "record": record, "network": network(), "now": NOW }));
    let at_url = |url: &str| post_with("/origin/url", url);
    let post = at_url("https://a.example");
    let foreign = signed(&post.with("/uri", "https://social.example/posts/1"));
    cases! {
        ["PUBLIC-1"]
        "public-origin" "HTTPS on the origin's own domain." of(&post) => place(&post);
        "public-origin-on-http" "Its key would be confirmed without TLS."
            of(&at_url("http://a.example")) => BadIdentity;
        "public-origin-on-another-domain" "Another domain would confirm its key."
            of(&at_url("https://b.example")) => BadIdentity;
        "public-foreign-uri" "Only the URI's host can say whether it delegates, so this passes here."
            of(&foreign) => place(&foreign);
    }
}

/// Each range that is not global, as its first and last address. Outside 2000::/3 lie two more.
const NOT_GLOBAL: [(&str, &str); 20] = [
    ("0.0.0.0", "0.255.255.255"),
    ("10.0.0.0", "10.255.255.255"),
    ("100.64.0.0", "100.127.255.255"),
    ("127.0.0.0", "127.255.255.255"),
    ("169.254.0.0", "169.254.255.255"),
    ("172.16.0.0", "172.31.255.255"),
    ("192.0.0.0", "192.0.0.255"),
    ("192.0.2.0", "192.0.2.255"),
    ("192.88.99.0", "192.88.99.255"),
    ("192.168.0.0", "192.168.255.255"),
    ("198.18.0.0", "198.19.255.255"),
    ("198.51.100.0", "198.51.100.255"),
    ("203.0.113.0", "203.0.113.255"),
    ("224.0.0.0", "255.255.255.255"),
    ("::", "1fff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("2001::", "2001:1ff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("2001:db8::", "2001:db8:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("2002::", "2002:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("3fff::", "3fff:fff:ffff:ffff:ffff:ffff:ffff:ffff"),
    ("4000::", "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff"),
];

/// Both ends of each range, and the addresses next to them.
fn edges() -> Vec<Vector> {
    let beside = |address: IpAddr, step: i8| match address {
        IpAddr::V4(a) => {
            a.to_bits().checked_add_signed(step.into()).map(|a| a.to_be_bytes().into())
        }
        IpAddr::V6(a) => {
            a.to_bits().checked_add_signed(step.into()).map(|a| a.to_be_bytes().into())
        }
    };
    let of_range = |(first, last): (&'static str, &'static str)| {
        let ends =
            [("before", first, -1), ("first", first, 0), ("last", last, 0), ("past", last, 1)];
        ends.into_iter().filter_map(move |(name, end, step)| {
            let address: IpAddr = beside(end.parse().expect(end), step)?;
            let side = if step == 0 { "An end of" } else { "Just outside" };
            Some(Vector {
                name: format!(
                    "range-{}-{name}",
                    first.replace("::", "-v6").replace([':', '.'], "-")
                )
                .replace("--", "-"),
                requirements: vec!["PUBLIC-4".to_owned()],
                reason: format!("{side} the range from {first} to {last}, which is not global."),
                input: json!({ "address": address, "allowed": [] }),
                expected: Expected::Value(json!(step != 0)),
            })
        })
    };
    NOT_GLOBAL.into_iter().flat_map(of_range).collect()
}

pub(super) fn may_dial() -> Vec<Vector> {
    let listed =
        |address: &str, allowed: &[&str]| json!({ "address": address, "allowed": allowed });
    let of = |address: &str| listed(address, &[]);
    let named = cases! {
        ["PUBLIC-4"]
        "ipv6-loopback" "It lies outside 2000::/3." of("::1") => false;
        "ipv6-link-local" "It lies outside 2000::/3." of("fe80::1") => false;
        "ipv6-unique-local" "It lies outside 2000::/3." of("fd00::1") => false;
        "mapped-loopback" "A mapped address counts as its IPv4 address."
            of("::ffff:127.0.0.1") => false;
        "mapped-in-hex" "So it does in any spelling." of("0:0:0:0:0:FFFF:0A00:0001") => false;
        "mapped-global" "It is global, although it lies outside 2000::/3."
            of("::ffff:11.0.0.1") => true;
        "translated" "A gateway would make this 10.0.0.1." of("64:ff9b::a00:1") => false;
        "compatible" "Only the mapped form counts as IPv4." of("::11.0.0.1") => false;
        "listed" "The operator has listed its range, among others."
            listed("10.1.255.255", &["fd00::/8", "10.1.0.0/16"]) => true;
        "past-the-listed-range" "A listed range opens no other."
            listed("10.2.0.0", &["10.1.0.0/16"]) => false;
        "global-and-not-listed" "The list adds to the global addresses."
            listed("11.0.0.1", &["10.0.0.0/8"]) => true;
        "listed-ipv6" "A length need not be a whole byte." listed("fd00::1", &["fc00::/7"]) => true;
        "listed-alone" "A range may be one address." listed("::1", &["::1/128"]) => true;
        "beside-one-listed-alone" "It holds no other." listed("127.0.0.2", &["127.0.0.1/32"]) => false;
        "mapped-and-listed" "A mapped address lies in an IPv4 range."
            listed("::ffff:10.0.0.1", &["10.0.0.0/8"]) => true;
        "bits-past-the-length" "They are ignored." listed("10.0.0.1", &["10.9.9.9/8"]) => true;
        "length-0" "The range holds its whole family." listed("127.0.0.1", &["0.0.0.0/0"]) => true;
        "ipv6-in-an-ipv4-range" "It holds none of the other." listed("::1", &["0.0.0.0/0"]) => false;
        "mapped-in-an-ipv6-range" "A mapped address is of the family IPv4."
            listed("::ffff:10.0.0.1", &["::/0"]) => false;
        "range-without-length" "A range has a length." listed("::1", &["::1"]) => Malformed;
        "length-33" "IPv4 has 32 bits." listed("10.0.0.1", &["10.0.0.0/33"]) => Malformed;
        "length-with-leading-zero" "A length has one spelling."
            listed("10.0.0.1", &["10.0.0.0/08"]) => Malformed;
        "mapped-range" "A range is not written with a mapped address."
            listed("10.0.0.1", &["::ffff:10.0.0.0/104"]) => Malformed;
        "name" "The guard judges what DNS gives, not a name." of("localhost") => Malformed;
    };
    [named, edges()].concat()
}
