//! Keys and holders (chapter "Placement").

use serde_json::{Value, json};
use tagring_spec::Code::Malformed;
use tagring_spec::Id;
use tagring_spec::vector::Vector;

use super::fixtures::{Edit, address, at, hash, ids, point, points};

pub(super) fn replica_keys() -> Vec<Vector> {
    const TAG: &str = "activitypubconf";
    const POST: &str = "https://social.example.org/posts/1";
    let of = |ring: &str, tag: &str| json!({ "ring": ring, "tag": tag, "level": 0 });
    let split = |level: u8, uri: &str| of("storage", TAG).with("/level", level).with("/uri", uri);
    let quarters = |first: Id| [0x00, 0x40, 0x80, 0xc0].map(|q| first + at(q)).to_vec();
    let stated = |first: &str| quarters(first.parse().expect(first));
    let keys = |ring: &str, tag: &str| quarters(hash(&format!("{ring}\0{tag}")));
    let shard_keys = |level: u8, shard| {
        quarters(hash(&format!("storage\0{TAG}")) + Id::shifted(shard, 254 - level))
    };
    let zero_tag = search("tag", "relay\0", 0x00);
    let uri = |first_byte| search("https://social.example.org/posts/", "", first_byte);
    let astral = |count| "\u{20000}".repeat(count);
    cases! {
        ["PLACE-1"]
        "example-relay" "The chapter's example. key(3) wraps past zero."
            of("relay", TAG)
            => stated("6adf90931d17306dbfc0f288e7913b65324d81aed7826fb4161d291084efe719");
        "example-level-3" "The chapter's example of a split tag."
            split(3, POST)
            => stated("4018d7525aadcdedf8aaff8bf84dfce85d5a6faef951faf92c18ad5e18e89657");
        "storage" "The ring's name is hashed, so a tag has other keys on each ring."
            of("storage", TAG) => keys("storage", TAG);
        "leading-zero-byte" "A key that starts with a zero byte still has 64 digits."
            of("relay", &zero_tag) => keys("relay", &zero_tag);
        "level-1-shard-0" "H(uri) starts with 0x7f, so the post keeps its keys of level 0."
            split(1, &uri(0x7f)) => keys("storage", TAG);
        "level-1-shard-1" "H(uri) starts with 0x80, so the post moves by an eighth of the ring."
            split(1, &uri(0x80)) => shard_keys(1, 1);
        "level-6-last-shard" "H(uri) starts with 0xff: the last shard of the highest level."
            split(6, &uri(0xff)) => shard_keys(6, 63);
        "level-6-leading-zeros" "H(uri) starts with 0x07; its top bits include the zeros."
            split(6, &uri(0x07)) => shard_keys(6, 1);

        ["PLACE-1 TAG-3"]
        "tag-not-normalised" "A tag is hashed as it came, with its capital, accent and #."
            of("relay", "#Café") => keys("relay", "#Café");
        "tag-not-composed" "A tag is hashed as it came, without NFC."
            of("relay", "cafe\u{301}") => keys("relay", "cafe\u{301}");
        "tag-of-128-astral" "The longest tag is hashed as 512 bytes of UTF-8."
            of("storage", &astral(128)) => keys("storage", &astral(128));

        ["PLACE-1 MSG-2"]
        "tag-of-129-astral" "A tag has at most 128 code points."
            of("storage", &astral(129)) => Malformed;
        "tag-with-nul" "A tag cannot hold the byte that parts it from the ring."
            of("relay", "a\0b") => Malformed;
        "level-7" "The highest level is 6." split(7, POST) => Malformed;
        "split-without-uri" "Above level 0 the keys depend on the URI."
            split(1, POST).lacking("/uri") => Malformed;
        "unknown-ring" "There are two rings." of("balance", TAG) => Malformed;
    }
}

/// The first text of `stem` and a number whose hash, after `prefix`, starts with `first_byte`.
fn search(stem: &str, prefix: &str, first_byte: u8) -> String {
    (1..=u16::MAX)
        .map(|number| format!("{stem}{number}"))
        .find(|text| hash(&format!("{prefix}{text}")).to_bytes()[0] == first_byte)
        .expect("one text in 256 fits")
}

pub(super) fn holders() -> Vec<Vector> {
    [hosts(), zones()].concat()
}

fn hosts() -> Vec<Vector> {
    // The four keys start with 0x10, 0x50, 0x90 and 0xd0.
    let among = |positions: Vec<Value>| {
        json!({
            "key": at(0x10), "positions": positions, "without": [], "copies": 4, "prefix_bits": 48,
        })
    };
    let of = |list: &[(u8, u8)]| among(points(list));
    let even = of(&[(0x20, 1), (0x60, 2), (0x70, 5), (0xa0, 3), (0xe0, 4)]);
    let exact = of(&[(0x10, 1), (0x11, 5), (0x50, 2), (0x51, 6), (0x90, 3), (0xd0, 4)]);
    let pair = |first: &str, second: &str| {
        even.with("/positions/0/address", first).with("/positions/1/address", second)
    };
    let subnets = pair("2001:db8:1:1::1", "2001:db8:1:2::1");
    let ends = among(vec![point(Id::ZERO, &address(1)), point(Id::MAX, &address(2))]);
    let (plain, second_skipped) = ([0x20, 0x60, 0xa0, 0xe0], [0x20, 0x70, 0xa0, 0xe0]);
    let first_passed = [0x60, 0x70, 0xa0, 0xe0];
    cases! {
        ["PLACE-2"]
        "one-in-each-quarter" "Each key has its own owner; holders are not one owner's successors."
            even.clone() => ids(&plain);
        "any-order" "The positions are not given in order."
            of(&[(0xe0, 4), (0x70, 5), (0x20, 1), (0xa0, 3), (0x60, 2)]) => ids(&plain);
        "order-of-q" "Holders are in order of q, and the keys wrap past zero."
            even.with("/key", at(0xd0)) => ids(&[0xe0, 0x20, 0x60, 0xa0]);
        "owner-across-zero" "A key past the last position belongs to the first."
            even.with("/key", at(0xf0)) => ids(&[0x20, 0x60, 0x70, 0xe0]);
        "one-owner-of-all-keys" "When one position owns every key, the walk finds three more hosts."
            of(&[(1, 1), (2, 2), (3, 3), (4, 4), (5, 5)]) => ids(&[1, 2, 3, 4]);
        "walk-across-zero" "A walk past a host that is taken goes on past zero."
            of(&[(0x05, 4), (0x20, 1), (0x60, 2), (0xf0, 3)]) => ids(&[0x20, 0x60, 0xf0, 0x05]);
        "positions-are-not-hosts" "One host owns all four keys by four positions, and holds once."
            of(&[(0x20, 1), (0x60, 1), (0x70, 2), (0xa0, 1), (0xb0, 2), (0xc0, 3), (0xe0, 1), (0xf0, 4)])
            => ids(&[0x20, 0x70, 0xc0, 0xf0]);
        "one-48-is-one-host" "Two addresses of one net are one host."
            subnets.clone() => ids(&second_skipped);
        "two-64s-are-two-hosts" "With prefix_bits 64 the same addresses are two hosts."
            subnets.with("/prefix_bits", 64) => ids(&plain);
        "one-24-is-one-host" "A plain and a mapped IPv4 address of one /24 are one host."
            pair("192.0.2.1", "::ffff:192.0.2.200") => ids(&second_skipped);
        "two-24s-are-two-hosts" "Mapped addresses are not all in one net."
            pair("::ffff:192.0.2.1", "::ffff:198.51.100.1") => ids(&plain);
        "fewer-hosts-than-copies" "Four positions on two hosts give two holders."
            of(&[(0x20, 1), (0x60, 1), (0xa0, 2), (0xe0, 2)]) => ids(&[0x20, 0xa0]);
        "one-position" "A position that is alone holds once." of(&[(0x08, 1)]) => ids(&[0x08]);
        "two-copies" "Two copies use key(0) and key(1), not opposite keys."
            even.with("/copies", 2) => ids(&[0x20, 0x60]);

        ["PLACE-2 LOOK-5"]
        "key-equal-to-id" "A key equal to an ID belongs to that position."
            exact.clone() => ids(&[0x10, 0x50, 0x90, 0xd0]);
        "key-one-past-id" "A key one past an ID belongs to the next position."
            exact.with("/key", at(0x10) + Id::ONE) => ids(&[0x11, 0x51, 0xd0, 0x10]);
        "key-zero" "Zero is a key and an ID like any other."
            ends.with("/key", Id::ZERO) => vec![Id::ZERO, Id::MAX];
        "key-maximum" "The maximum is a point of its own, apart from zero."
            ends.with("/key", Id::MAX) => vec![Id::MAX, Id::ZERO];

        ["PLACE-2 STORE-5"]
        "without-first-holder" "A host passed over counts as taken, which moves later holders too."
            even.with("/without", [address(1)]) => ids(&first_passed);
        "without-by-net" "Any address of a net, in any spelling, passes over that host."
            even.with("/without", ["2001:0DB8:0001:00FF::9"]) => ids(&first_passed);
        "without-every-position" "All positions of a host are passed over."
            of(&[(0x20, 1), (0x30, 2), (0x60, 1), (0x70, 3), (0xa0, 4), (0xe0, 1), (0xf0, 5)])
                .with("/without", [address(1)])
            => ids(&[0x30, 0x70, 0xa0, 0xf0]);
        "without-a-stranger" "An address that is not on the ring uses up no copy."
            even.with("/without", [address(9)]) => ids(&plain);
        "without-three" "Hosts passed over are not taken even when too few remain."
            even.with("/without", [1, 2, 3].map(address)) => ids(&[0x70, 0xe0]);
        "without-the-only-host" "With every host passed over, the walk ends with no holder."
            of(&[(0x20, 1)]).with("/without", [address(1)]) => ids(&[]);
    }
}

fn zones() -> Vec<Vector> {
    // The four keys start with 0x10, 0x50, 0x90 and 0xd0.
    let among = |positions: Vec<Value>, zone_bits: u8| {
        json!({
            "key": at(0x10), "positions": positions, "without": [], "copies": 4, "prefix_bits": 48,
            "zone_bits": zone_bits,
        })
    };
    let net = |zone: u8, host: u8| format!("2001:db8:{zone:x}{host:02x}::1");
    // Each position is the first byte of its ID, its zone, and its host within that.
    let of = |list: &[(u8, u8, u8)]| {
        among(
            list.iter().map(|&(byte, zone, host)| point(at(byte), &net(zone, host))).collect(),
            40,
        )
    };
    let shared = of(&[(0x20, 1, 1), (0x60, 1, 2), (0x70, 5, 1), (0xa0, 3, 1), (0xe0, 4, 1)]);
    let pair = |first: &str, second: &str, zone_bits: u8| {
        let addresses = [first, second, "2400::1", "2600::1", "2800::1"];
        let positions = [0x20, 0x60, 0x70, 0xa0, 0xe0].into_iter().zip(addresses);
        among(positions.map(|(byte, address)| point(at(byte), address)).collect(), zone_bits)
    };
    let (plain, second_skipped) = ([0x20, 0x60, 0xa0, 0xe0], [0x20, 0x70, 0xa0, 0xe0]);
    cases! {
        ["PLACE-3 PLACE-2"]
        "zone-is-taken" "The second owner is another host, but of the first one's zone."
            shared.clone() => ids(&second_skipped);
        "zones-are-nets" "With zone_bits at prefix_bits each net is its own zone."
            shared.with("/zone_bits", 48) => ids(&plain);
        "zone-after-a-whole-turn" "The only other zone lies just behind key(1), and comes before any host."
            of(&[(0x20, 1, 1), (0x4f, 2, 1), (0x60, 1, 2), (0xa0, 1, 3), (0xe0, 1, 4)])
            => ids(&[0x20, 0x4f, 0xa0, 0xe0]);

        ["PLACE-2 PLACE-3"]
        "one-zone" "With no other zone, hosts are enough."
            of(&[(0x20, 1, 1), (0x60, 1, 2), (0x70, 1, 5), (0xa0, 1, 3), (0xe0, 1, 4)]) => ids(&plain);
        "hosts-are-sought-from-the-key" "Step 2 starts at the owner again, and passes over taken hosts."
            of(&[(0x20, 1, 1), (0x60, 1, 2), (0xa0, 1, 1), (0xb0, 1, 3), (0xc0, 2, 1), (0xe0, 2, 1)])
            => ids(&[0x20, 0xc0, 0xb0, 0x60]);
        "fewer-zones-and-hosts" "Three hosts in two zones give three holders."
            of(&[(0x20, 1, 1), (0x60, 1, 2), (0xa0, 2, 1), (0xe0, 1, 1)]) => ids(&[0x20, 0xa0, 0x60]);
        "without-takes-no-zone" "A host that is passed over leaves its zone free."
            shared.with("/without", [net(1, 1)]) => ids(&[0x60, 0x70, 0xa0, 0xe0]);
        "last-net-of-a-28" "A zone need not end on a byte."
            pair("2001:db0::1", "2001:dbf:ffff::1", 28) => ids(&second_skipped);
        "first-net-past-a-28" "The 28th bit counts."
            pair("2001:da0::1", "2001:db0::1", 28) => ids(&plain);
        "zone-of-64-bit-nets" "With prefix_bits 64, a /48 can be the zone."
            pair("2001:db8:1:1::1", "2001:db8:1:2::1", 48).with("/prefix_bits", 64)
            => ids(&second_skipped);
        "one-16-is-one-zone" "An IPv4 zone has 12 bits fewer, for a plain or a mapped address."
            pair("198.18.0.1", "::ffff:198.18.255.1", 28) => ids(&second_skipped);
        "two-16s-are-two-zones" "The 16th bit counts." pair("198.18.0.1", "198.19.0.1", 28) => ids(&plain);
        "one-8-is-one-zone" "The widest zone." pair("198.18.0.1", "198.51.100.1", 20) => ids(&second_skipped);
        "ipv4-zone-is-at-most-a-24" "Two /24s are two zones from zone_bits 36 on."
            pair("198.18.0.1", "198.18.1.1", 36) => ids(&plain);
    }
}
