//! Arithmetic, intervals and successor lists (chapter "Ring").

use serde_json::{Value, json};
use tagring_spec::Code::Malformed;
use tagring_spec::Id;
use tagring_spec::vector::Vector;

use super::fixtures::{Edit, address, at, ids, n, point, points};

pub(super) fn add() -> Vec<Vector> {
    let sum = |a: &str, b: &str| json!({ "a": format!("{a:0>64}"), "b": format!("{b:0>64}") });
    let hex = |digits: &str| format!("{digits:0>64}");
    let high = |digits: &str| format!("{digits:0<64}");
    let ones = |digits: usize| "f".repeat(digits);
    let max = ones(64);
    cases! {
        ["RING-1"]
        "small" "A small sum keeps its leading zeros." sum("1", "2") => hex("3");
        "past-2-53" "A double rounds 2^53 + 1."
            sum("20000000000000", "1") => hex("20000000000001");
        "carry-past-64-bits" "The carry leaves the first machine word."
            sum(&ones(16), "1") => hex("10000000000000000");
        "carry-past-160-bits" "The ring is not Chord's usual 2^160."
            sum(&ones(40), "1") => hex(&format!("1{}", "0".repeat(40)));
        "into-the-top-bit" "The carry runs through every word, and the top bit is no sign."
            sum(&format!("7{}", ones(63)), "1") => high("8");
        "reaches-the-maximum" "2^256 - 1 is a point; a modulus one too small gives zero."
            sum(&format!("{}e", ones(63)), "1") => max.clone();
        "wraps-to-zero" "The point after the maximum is zero." sum(&max, "1") => hex("0");
        "maximum-twice" "Every word overflows, and takes a carry too."
            sum(&max, &max) => format!("{}e", ones(63));
        "finger-across-zero" "The finger at three quarters of the ring wraps."
            sum(&high("9abc"), &high("c")) => high("5abc");

        ["MSG-2"]
        "upper-case" "Hex digits are lower case." sum("A", "1") => Malformed;
        "63-digits" "Leading zeros are not optional."
            sum("1", "1").with("/a", ones(63)) => Malformed;
        "65-digits" "An ID has 256 bits." sum(&ones(65), "1") => Malformed;
        "0x-prefix" "Many number parsers take a prefix, which is no hex digit."
            sum(&high("0x"), "1") => Malformed;
    }
}

pub(super) fn in_interval() -> Vec<Vector> {
    let closed =
        |key: Id, from: Id, to: Id| json!({ "key": key, "from": from, "to": to, "closed": true });
    let open = |key, from, to| closed(key, from, to).with("/closed", false);
    let (low, middle, high) = (at(0x20), at(0x70), at(0xe0));
    let (zero, one, max) = (Id::ZERO, Id::ONE, Id::MAX);
    cases! {
        ["RING-1"]
        "inside" "A key between the ends; the top bit is no sign." open(middle, low, high) => true;
        "before-from" "The point just before the start." closed(low - one, low, high) => false;
        "at-from-closed" "The start is left out of (a, b]." closed(low, low, high) => false;
        "at-from-open" "The start is left out of (a, b)." open(low, low, high) => false;
        "after-from" "Only the last bit tells the key from the start."
            open(low + one, low, high) => true;
        "before-to" "The last point of (a, b)." open(high - one, low, high) => true;
        "at-to-open" "The end is left out of (a, b)." open(high, low, high) => false;
        "after-to" "Only the last bit tells the key from the end."
            closed(high + one, low, high) => false;
        "across-zero-maximum" "An interval across zero holds the maximum."
            open(max, high, low) => true;
        "across-zero-zero" "An interval across zero holds zero." open(zero, high, low) => true;
        "across-zero-outside" "The ends are not swapped to put them in order."
            closed(middle, high, low) => false;
        "across-zero-at-from" "The start is left out across zero too."
            closed(high, high, low) => false;
        "across-zero-at-to-open" "The end is left out of (a, b) across zero too."
            open(low, high, low) => false;
        "equal-ends-closed" "(a, a] is the whole ring, not nothing."
            closed(low, middle, middle) => true;
        "equal-ends-closed-at-end" "(a, a] holds a." closed(middle, middle, middle) => true;
        "equal-ends-open" "(a, a) holds every other point." open(high, middle, middle) => true;
        "equal-ends-open-at-end" "(a, a) leaves out a." open(middle, middle, middle) => false;
        "maximum-is-not-zero" "With a modulus one too small, the key would be the end."
            open(max, zero, zero) => true;
        "maximum-to-zero" "(max, 0] is one point, and not the whole ring."
            closed(one, max, zero) => false;
        "leading-zeros" "As text without its leading zeros, 9 would sort after 100."
            open(n(0x10), n(0x9), n(0x100)) => true;

        ["RING-1 LOOK-5"]
        "at-to-closed" "A key equal to an ID belongs to that position."
            closed(high, low, high) => true;
        "across-zero-at-to-closed" "The position at zero owns the key zero."
            closed(zero, max, zero) => true;
    }
}

pub(super) fn successor_list() -> Vec<Vector> {
    let own = point(at(0x10), &address(9));
    let from = |candidates: Vec<Value>| {
        json!({
            "own": own, "candidates": candidates, "successors": 4, "prefix_bits": 48,
        })
    };
    let of = |list: &[(u8, u8)]| from(points(list));
    let on = |id: Id, host: u8| point(id, &address(host));
    let slot = |offset: u64| at(0x20) + n(offset);
    let five = [(0x20, 1), (0x30, 2), (0x40, 3), (0x50, 4), (0x60, 5)];
    let many: Vec<(u8, u8)> = (0x20..0x40).map(|byte| (byte, byte)).collect();
    let flood = (1..=6).map(|offset| on(slot(offset), 1)).chain(points(&five[1..]));
    let mut subnets = points(&five);
    subnets[1]["address"] = json!("2001:db8:1:2::1");
    let (same_slot, next_slot) = (at(0x20) + Id::shifted(1, 191), at(0x20) + Id::shifted(1, 192));
    cases! {
        ["RING-2"]
        "one-candidate" "A successor that is alone gives an empty list, and is kept itself."
            of(&five[..1]) => ids(&[0x20]);
        "exactly-r-hosts" "The last candidate is not dropped to make room."
            of(&five[..4]) => ids(&[0x20, 0x30, 0x40, 0x50]);
        "stops-at-r-hosts" "The list reaches r other hosts and no further."
            of(&five) => ids(&[0x20, 0x30, 0x40, 0x50]);
        "greatest-r" "r is a parameter, here at its greatest."
            of(&many).with("/successors", 31) => (0x20..0x3f).map(at).collect::<Vec<_>>();
        "across-zero" "The list goes on past zero."
            from(vec![on(at(0xf0), 1), on(Id::MAX, 2), on(Id::ZERO, 3), on(at(0x08), 4)])
            => vec![at(0xf0), Id::MAX, Id::ZERO, at(0x08)];
        "cut-at-self" "On a small ring the list ends before the position itself."
            of(&[(0x20, 1), (0x30, 2), (0x10, 9), (0x20, 1)]) => ids(&[0x20, 0x30]);
        "cut-past-self" "The list is cut where it passes the position, even if that is not listed."
            of(&[(0x40, 1), (0x80, 2), (0x18, 3), (0x30, 4)]) => ids(&[0x40, 0x80]);
        "only-self" "A position is never its own successor." of(&[(0x10, 9)]) => ids(&[]);
        "just-before-self" "The point before the position is the last that a list can hold."
            from(vec![on(at(0x20), 1), on(at(0x10) - Id::ONE, 2)])
            => vec![at(0x20), at(0x10) - Id::ONE];
        "out-of-order" "A candidate out of order ends the list; it is not skipped or sorted in."
            of(&[(0x20, 1), (0x40, 2), (0x30, 3), (0x50, 4)]) => ids(&[0x20, 0x40]);
        "repeated-candidate" "A repeat fails step 2, before step 3 could skip it."
            of(&[(0x20, 1), (0x20, 1), (0x30, 2)]) => ids(&[0x20]);
        "positions-are-not-hosts" "Several positions of one host are kept, and count once."
            of(&[(0x20, 1), (0x28, 1), (0x30, 2), (0x38, 1), (0x40, 3), (0x50, 4), (0x60, 5)])
            => ids(&[0x20, 0x28, 0x30, 0x38, 0x40, 0x50]);
        "nothing-after-the-last-host" "After the r-th host, not even a known host is appended."
            of(&[(0x20, 1), (0x30, 2), (0x40, 3), (0x50, 4), (0x58, 1)])
            => ids(&[0x20, 0x30, 0x40, 0x50]);
        "own-host-does-not-count" "Another position of the own host is kept, but is not one of r."
            of(&[(0x18, 9), (0x20, 1), (0x30, 2), (0x40, 3), (0x50, 4), (0x60, 5)])
            => ids(&[0x18, 0x20, 0x30, 0x40, 0x50]);
        "one-48-is-one-host" "Hosts are compared by net, not by address."
            from(subnets.clone()) => ids(&[0x20, 0x30, 0x40, 0x50, 0x60]);
        "two-64s-are-two-hosts" "With prefix_bits 64 the same addresses are two hosts."
            from(subnets).with("/prefix_bits", 64) => ids(&[0x20, 0x30, 0x40, 0x50]);
        "flooded-slot" "Of many subdomains in one slot only the first is kept."
            from(flood.collect()) => vec![slot(1), at(0x30), at(0x40), at(0x50)];
        "slot-is-8-bytes" "IDs that first differ in byte 9 share a slot; in byte 8 they do not."
            from(vec![on(at(0x20), 1), on(same_slot, 1), on(next_slot, 1)])
            => vec![at(0x20), next_slot];
        "own-slot" "Step 3 looks at the list's last entry, so a neighbour in the own slot is kept."
            from(vec![on(at(0x10) + n(1), 9), on(at(0x10) + n(2), 9), on(at(0x20), 1)])
            => vec![at(0x10) + n(1), at(0x20)];
        "order-follows-skipped-candidates" "In step 2, p is the candidate before, even if skipped."
            from(vec![on(slot(1), 1), on(slot(5), 1), on(slot(3), 1), on(at(0x30), 2)])
            => vec![slot(1)];
    }
}
