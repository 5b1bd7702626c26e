//! Signing, checking and merging records, and their digests (chapters "Records" and "Repair").

use serde_json::{Value, json};
use tagring_spec::Code::{BadIdentity, BadSignature, Expired, FromFuture, Malformed, WrongOrigin};
use tagring_spec::Id;
use tagring_spec::vector::Vector;

use super::fixtures::*;

const YEAR: u64 = 31_536_000_000;
const LEASE: u64 = 86_400_000;

pub(super) fn sign_record() -> Vec<Vector> {
    let of =
        |record: &Value| json!({ "record": record, "network": NETWORK, "secret_key": secret(1) });
    let by = |record: &Value, network: &str, key: u8| {
        let signature = &signed_by(record, network, &secret(key))["signature"];
        json!({ "text": signed_text(record, network, &secret(key)), "signature": signature })
    };
    let result = |record: &Value| by(record, NETWORK, 1);
    let [post, retraction, subscription, unsubscription] =
        ["post", "retraction", "subscription", "unsubscription"].map(draft);
    let unusual = post.with("/tag", "#Cafe\u{301} \u{20000}\"\\");
    let uri = post.with("/uri", "https://a.example:443/é/../%7e?b=1&a=2#X");
    let (latest, zeros) = (post.with("/version", MAX_INTEGER), retraction.with("/uri_hash", n(1)));
    cases! {
        ["REC-1"]
        "example" "The signed record of the chapter Examples."
            of(&post) => result(&post).with("/signature", concat!(
                "346343e61fcfd1edf35f08d84832b170ab5b276cad1ebf4c0b7ba2fa27e59baa",
                "96d930dda47d9924da322bf8d54d0b2f19be057ae74aa4fda525c26437c5ed0d",
            ));
        "retraction" "The last line is the hash in hex." of(&retraction) => result(&retraction);
        "subscription" "The ninth line is empty, so the text ends with the eighth's line feed."
            of(&subscription) => result(&subscription);
        "unsubscription" "The kind is signed." of(&unsubscription) => result(&unsubscription);
        "other-network-and-key" "The network's name and the public key are signed."
            of(&post).with("/network", "test-2.example").with("/secret_key", secret(2))
            => by(&post, "test-2.example", 2);
        "uri-as-it-is" "The URI is signed with its port, dots, escapes, query and fragment."
            of(&uri) => result(&uri);
        "greatest-version" "The version is written in full, with no exponent."
            of(&latest) => result(&latest);
        "hash-with-leading-zeros" "The hash keeps its 64 digits." of(&zeros) => result(&zeros);

        ["REC-1 TAG-3"]
        "tag-as-it-is" "The tag is signed as UTF-8, neither normalised nor escaped."
            of(&unusual) => result(&unusual);
    }
}

pub(super) fn check_record() -> Vec<Vector> {
    [accepted_and_refused(), forms(), super::public::records(), super::ed25519::records()].concat()
}

fn check(record: &Value) -> Value {
    json!({ "record": record, "network": network(), "now": NOW })
}

fn accepted_and_refused() -> Vec<Vector> {
    let [post, retraction, subscription, unsubscription] =
        ["post", "retraction", "subscription", "unsubscription"].map(record);
    let when = |record: &Value, now: u64| check(record).with("/now", now);
    let example = json!({
        "key": "966b727ab18d0aa9b3a7e24ee5e34d4ef96f222442ea9c52443b060c9552e1c3",
        "id": "d46dd8c371064aba434bba492dcedb8e09e9e863e053cdb12b44c7c929cde80f",
    });
    let zeros = signed(&draft("retraction").with("/uri_hash", n(1)));
    let theirs = signed_by(&draft("retraction").with("/origin", node(2)), NETWORK, &secret(2));
    let raw_tag = post_with("/tag", "#Café");
    let foreign = post_with("/uri", "https://social.example/posts/1");
    let delegating = |to: Value| check(&foreign).with("/network/delegations", to);
    let on = |uri: &str| check(&post_with("/uri", uri));
    cases! {
        ["REC-2 REC-3"]
        "post" "The record and place of the chapter Examples." check(&post) => example.clone();
        "retraction" "A retraction has the place of its post." check(&retraction) => example;
        "subscription" "A subscription has its key on the relay ring."
            check(&subscription) => place(&subscription);
        "unsubscription" "An unsubscription has the place of its subscription."
            check(&unsubscription) => place(&subscription);
        "hash-with-leading-zeros" "H(uri) enters the ID as 32 bytes, and gives it its first."
            check(&zeros) => place(&zeros);
        "retraction-by-another-origin" "It is valid, but has another ID than the post."
            check(&theirs) => place(&theirs);

        ["REC-2 TAG-3"]
        "tag-not-in-normal-form" "A tag from a peer is used as it came."
            check(&raw_tag) => place(&raw_tag);

        ["MSG-2"]
        "kind-as-number" "Some readers take a number for the kind at that place in their list."
            check(&post.with("/kind", 0)) => Malformed;
        "kind-as-object" "A kind is a string."
            check(&subscription.with("/kind", json!({ "subscription": null }))) => Malformed;

        ["REC-3 MSG-3"]
        "unknown-fields" "Unknown fields are neither refused nor signed."
            check(&post.with("/language", "en").with("/origin/note", [1])) => place(&post);

        ["REC-3"]
        "changed-tag" "No relay can put another tag on a post."
            check(&post.with("/tag", "tea")) => BadSignature;
        "changed-uri" "The URI is signed."
            check(&post.with("/uri", "https://a.example/posts/2")) => BadSignature;
        "changed-hash" "A retraction cannot be aimed at another post."
            check(&retraction.with("/uri_hash", n(1))) => BadSignature;
        "changed-version" "The version is signed."
            check(&post.with("/version", NOW + 1)) => BadSignature;
        "changed-kind" "A subscription cannot be turned into its opposite."
            check(&subscription.with("/kind", "unsubscription")) => BadSignature;
        "changed-domain" "The origin's domain is signed."
            check(&subscription.with("/origin/domain", "b.example")) => BadSignature;
        "changed-url" "Deliveries cannot be aimed at another URL."
            check(&subscription.with("/origin/url", &node(2)["url"])) => BadSignature;
        "changed-key" "The signature is checked under the record's key."
            check(&post.with("/key", secret(2).public())) => BadSignature;
        "key-off-the-curve" "A key of the right form that is no point verifies nothing."
            check(&post.with("/key", at(2))) => BadSignature;
        "signature-not-reduced" "RFC 8032 refuses an S to which the group's order has been added."
            check(&post.with("/signature", concat!(
                "346343e61fcfd1edf35f08d84832b170ab5b276cad1ebf4c0b7ba2fa27e59baa",
                "83ad263abfe0ab7cb0cf229bb447ea4319be057ae74aa4fda525c26437c5ed1d",
            ))) => BadSignature;
        "other-network" "A record from another network does not verify here."
            check(&signed_by(&draft("post"), "other", &secret(1))) => BadSignature;

        ["REC-4"]
        "foreign-uri" "The URI's host is not the origin's domain." check(&foreign) => WrongOrigin;
        "subdomain-uri" "An origin does not speak for its subdomains."
            on("https://www.a.example/posts/1") => WrongOrigin;
        "parent-uri" "An origin does not speak for its parent domain."
            check(&post_with("/origin/domain", "tags.a.example")) => WrongOrigin;
        "domain-as-prefix" "The host only starts with the origin's domain."
            on("https://a.example.b.example/posts/1") => WrongOrigin;
        "delegated" "The host delegates to the origin, among others. The ID is the origin's."
            delegating(json!({ "social.example": ["b.example", "a.example"] })) => place(&foreign);
        "delegated-to-another" "The host delegates, but not to this origin."
            delegating(json!({ "social.example": ["b.example"] })) => WrongOrigin;
        "delegated-by-another" "The origin speaks for a host, but not for this one."
            delegating(json!({ "other.example": ["a.example"] })) => WrongOrigin;
        "delegated-backwards" "A delegation runs from the host to the origin only."
            delegating(json!({ "a.example": ["social.example"] })) => WrongOrigin;

        ["REC-5"]
        "post-last-moment" "A post lives for 365 days." when(&post, NOW + YEAR - 1) => place(&post);
        "post-expired" "At version + lifetime it has expired." when(&post, NOW + YEAR) => Expired;
        "retraction-last-moment" "A retraction lives as long as a post."
            when(&retraction, NOW + YEAR - 1) => place(&post);
        "retraction-expired" "A retraction expires too." when(&retraction, NOW + YEAR) => Expired;
        "subscription-last-moment" "A lease is 24 hours."
            when(&subscription, NOW + LEASE - 1) => place(&subscription);
        "subscription-expired" "A lease ends after exactly 24 hours."
            when(&subscription, NOW + LEASE) => Expired;
        "unsubscription-expired" "An unsubscription has a lease too."
            when(&unsubscription, NOW + LEASE) => Expired;

        ["REC-6"]
        "300000-ahead" "A version may be 300,000 ahead." when(&post, NOW - 300_000) => place(&post);
        "300001-ahead" "One millisecond more is too far." when(&post, NOW - 300_001) => FromFuture;
        "greatest-version" "2^53 - 1 is well-formed, and far ahead."
            check(&post_with("/version", MAX_INTEGER)) => FromFuture;

        ["NET-1"]
        "origin-off-loopback" "A local network never dials this origin."
            check(&post_with("/origin/url", "http://192.0.2.1:7001")) => BadIdentity;
    }
}

/// Each record here is signed as it stands, so that its form is its only fault.
fn forms() -> Vec<Vector> {
    let on = |uri: &str| check(&post_with("/uri", uri));
    let place_of = |uri: &str| place(&post_with("/uri", uri));
    let post = record("post");
    let long = |start: &str, bytes| padded(&format!("https://a.example/{start}"), bytes);
    let plain = "https://a.example/é/../%7e?b=<1>#X";
    cases! {
        ["REC-2 REC-4"]
        "uri-without-path" "A URI may end with its host, and gains no / before it is hashed."
            on("https://a.example") => place_of("https://a.example");
        "uri-with-http-and-port" "The port is no part of the host."
            on("http://a.example:65535/1") => place_of("http://a.example:65535/1");
        "uri-query-after-host" "A ? ends the host."
            on("https://a.example?p=/1") => place_of("https://a.example?p=/1");
        "uri-fragment-after-host" "A # ends the host, whatever follows."
            on("https://a.example#@b.example") => place_of("https://a.example#@b.example");
        "uri-as-it-is" "A URI is hashed with no escaping or tidying." on(plain) => place_of(plain);
        "uri-of-2048-bytes" "The longest URI." on(&long("", 2048)) => place_of(&long("", 2048));

        ["MSG-2"]
        "uri-of-2049-bytes" "The limit counts bytes; this URI has 2,048 characters."
            on(&long("é", 2049)) => Malformed;
        "uri-other-scheme" "Only http and https." on("ftp://a.example/1") => Malformed;
        "uri-upper-case-host" "The host is a domain in wire form."
            on("https://A.example/1") => Malformed;
        "uri-with-user" "Nothing stands before the host."
            on("https://b.example@a.example/1") => Malformed;
        "uri-port-65536" "A port is at most 65535." on("https://a.example:65536/1") => Malformed;
        "uri-with-domain-of-254" "The host of a URI is a domain, so it has at most 253 bytes."
            on(&format!("https://{}/1", long_domain(254))) => Malformed;
        "uri-with-space" "A URI holds no space." on("https://a.example/1 2") => Malformed;
        "uri-with-quote" "A URI holds no quote." on("https://a.example/\"") => Malformed;
        "uri-with-backslash" "A URI holds no backslash." on("https://a.example/\\") => Malformed;
        "uri-with-line-feed" "A line feed would add a line to the signed text."
            on("https://a.example/1\n") => Malformed;
        "tag-with-line-feed" "A line feed would shift the lines of the signed text."
            check(&post_with("/tag", "cafe\n")) => Malformed;
        "unknown-kind" "There are four kinds." check(&record("boost")) => Malformed;
        "post-without-uri" "A post has a URI."
            check(&signed(&draft("post").lacking("/uri"))) => Malformed;
        "retraction-without-hash" "A retraction has a hash."
            check(&signed(&draft("retraction").lacking("/uri_hash"))) => Malformed;
        "version-as-text" "A version is a number."
            check(&post_with("/version", NOW.to_string())) => Malformed;
        "no-signature" "A missing field is a fault of form."
            check(&post.lacking("/signature")) => Malformed;
        "short-signature" "A signature has 128 digits."
            check(&post.with("/signature", &text(&post["signature"])[2..])) => Malformed;
        "upper-case-key" "A key is in lower case."
            check(&post.with("/key", text(&post["key"]).to_uppercase())) => Malformed;
    }
}

pub(super) fn supersedes() -> Vec<Vector> {
    let by = |key: u8, record: Value, later: u64| {
        signed_by(&record.with("/version", NOW + later), NETWORK, &secret(key))
    };
    let of = |kind: &str, later| by(1, draft(kind), later);
    let confirmed = |offered: Value, held: Value| {
        json!({
            "offered": offered, "held": held, "confirmed": true,
        })
    };
    let unconfirmed = |offered, held| confirmed(offered, held).with("/confirmed", false);
    let changed = |pointer: &str, value: Value| {
        confirmed(by(1, draft("retraction").with(pointer, value), 1), of("post", 0))
    };
    cases! {
        ["REC-8"]
        "retraction-over-post" "A version higher by one wins."
            confirmed(of("retraction", 1), of("post", 0)) => true;
        "post-under-retraction" "Repair does not revive a retracted post."
            confirmed(of("post", 0), of("retraction", 1)) => false;
        "post-over-retraction" "A post can be listed again: the version decides, not the kind."
            confirmed(of("post", 2), of("retraction", 1)) => true;
        "same-record" "A record does not supersede itself."
            confirmed(of("post", 0), of("post", 0)) => false;
        "same-version" "A retraction does not win a tie."
            confirmed(of("retraction", 0), of("post", 0)) => false;
        "renewal" "A renewed subscription replaces the old one."
            confirmed(of("subscription", 1), of("subscription", 0)) => true;
        "unsubscription-over-subscription" "The two kinds share an ID."
            confirmed(of("unsubscription", 1), of("subscription", 0)) => true;
        "more-digits" "Versions are compared as numbers, not as text or in 32 bits."
            confirmed(of("post", 10_000_000_000_000 - NOW), of("post", 1_200_000_000)) => true;
        "unconfirmed-same-key" "The same key needs no confirmation."
            unconfirmed(of("retraction", 1), of("post", 0)) => true;
        "unconfirmed-same-key-older" "The same key does not excuse a lower version."
            unconfirmed(of("post", 0), of("retraction", 1)) => false;
        "confirmed-other-key" "An origin can retract after it has changed its key."
            confirmed(by(2, draft("retraction"), 1), of("post", 0)) => true;
        "unconfirmed-other-key" "Nobody can retract for an origin that is down."
            unconfirmed(by(2, draft("retraction"), 1), of("post", 0)) => false;

        ["REC-8 REC-2"]
        "other-url" "The origin's URL is no part of the ID."
            changed("/origin/url", node(2)["url"].clone()) => true;
        "other-origin" "Nobody can retract another origin's post."
            changed("/origin/domain", json!("b.example")) => false;
        "other-tag" "A retraction concerns one tag." changed("/tag", json!("tea")) => false;
        "other-uri" "A retraction concerns one URI." changed("/uri_hash", json!(n(1))) => false;
        "other-subject" "A subscription and a post have different IDs."
            confirmed(of("subscription", 1), of("post", 0)) => false;
    }
}

pub(super) fn digest() -> Vec<Vector> {
    type Entry = (Id, Id, u64);
    let within = |entries: &[Entry], first, last| {
        let entry =
            |(key, id, version): &Entry| json!({ "key": key, "id": id, "version": version });
        let entries: Vec<Value> = entries.iter().map(entry).collect();
        json!({ "entries": entries, "range": range(first, last), "since": 0 })
    };
    let all = |entries: &[Entry]| within(entries, (Id::ZERO, Id::ZERO), (Id::MAX, Id::MAX));
    let term = |(_, id, version): &Entry| Id::hash(&[&id.to_bytes(), &version.to_be_bytes()]);
    let counting = |entries: &[Entry]| {
        let sum = entries.iter().map(term).fold(Id::ZERO, |sum, term| sum + term);
        json!({ "count": entries.len(), "sum": sum })
    };
    let example = place(&record("post"));
    let [key, id] = ["key", "id"].map(|name| text(&example[name]).parse().expect(name));
    let numbered = || (1..=u64::from(u16::MAX)).map(|id| (at(0x40), n(id), NOW));
    let starting = |byte: u8| numbered().filter(move |entry| term(entry).to_bytes()[0] == byte);
    let large: Vec<Entry> = starting(0xff).take(3).collect();
    let small: Vec<Entry> = starting(0x00).take(1).collect();
    let row: Vec<Entry> = numbered().take(5).collect();
    let ends = [(Id::ZERO, Id::ZERO, 0), (Id::MAX, Id::MAX, MAX_INTEGER)];
    let ages = [(key, n(1), NOW - 1), (key, n(2), NOW), (key, n(3), NOW + 1)];
    let spread =
        [(0x10, 0x55), (0x20, 0xff), (0x30, 0x01), (0x30, 0xfe), (0x40, 0x00), (0x50, 0x56)]
            .map(|(key, id)| (at(key), at(id), NOW));
    cases! {
        ["REPAIR-1"]
        "example" "The digest of the chapter Examples."
            all(&[(key, id, NOW)]) => json!({
                "count": 1,
                "sum": "717da385e639e1d5064633a7e43467979ea3b3c54e1ca48a7057347a28a14164",
            });
        "empty" "No records sum to zero." all(&[]) => json!({ "count": 0, "sum": "0".repeat(64) });
        "sum-wraps" "Three terms near 2^256 are added modulo 2^256, not combined by XOR."
            all(&large) => counting(&large);
        "leading-zeros" "The ID is hashed as 32 bytes, and the sum keeps its leading zero byte."
            all(&small) => counting(&small);
        "first-and-last-place" "The whole range holds both its ends; any version is 8 bytes."
            all(&ends) => counting(&ends);
        "both-ends-included" "A range cut inside one key holds its ends, and not their neighbours."
            within(&row, (at(0x40), n(2)), (at(0x40), n(4))) => counting(&row[1..4]);
        "one-place" "A range with equal ends is one place, not the whole ring."
            within(&row, (at(0x40), n(3)), (at(0x40), n(3))) => counting(&row[2..3]);
        "key-before-id" "Places are ordered by key first; the IDs bound only the end keys."
            within(&spread, (at(0x20), at(0x50)), (at(0x40), at(0x60))) => counting(&spread[1..5]);
        "since" "A version equal to since counts, and the one before does not."
            all(&ages).with("/since", NOW) => counting(&ages[1..]);
    }
}
