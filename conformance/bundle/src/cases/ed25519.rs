//! The signatures on which Ed25519 libraries differ (ID-6).
//!
//! No signer makes these, so they are written out. Each has `A = [a]B + T`, `R = [r]B + U` and
//! `S = r + k a`, with `T` and `U` of small order. `a` and `r` are 0 for a point of small order.
//! Otherwise they are small numbers, tried until `U + [k]T` was the identity, or for a case that
//! needs the cofactor, until it was not.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tagring_spec::Code::BadSignature;
use tagring_spec::vector::{Expected, Vector};

use super::fixtures::{Edit, NOW, network, place, record, secret, text};

struct Edge {
    name: &'static str,
    reason: &'static str,
    is_valid: bool,
    /// `A`, `R` and `S` for the record of the chapter "Examples", under the key `A`.
    record: [&'static str; 3],
    /// The same for its request.
    request: [&'static str; 3],
}

impl Edge {
    fn vector(&self, requirement: &str, input: Value, value: Value) -> Vector {
        Vector {
            name: format!("ed25519-{}", self.name),
            requirements: vec!["ID-6".to_owned(), requirement.to_owned()],
            reason: self.reason.to_owned(),
            input,
            expected: if self.is_valid {
                Expected::Value(value)
            } else {
                Expected::Error(BadSignature)
            },
        }
    }
}

pub(super) fn records() -> Vec<Vector> {
    let vector = |edge: &Edge| {
        let [key, r, s] = edge.record;
        let post = record("post").with("/key", key).with("/signature", [r, s].concat());
        let input = json!({ "record": post, "network": network(), "now": NOW });
        edge.vector("REC-3", input, place(&post))
    };
    EDGES.iter().map(vector).collect()
}

/// `example` is the input of `verify_request` with an honest signature.
pub(super) fn requests(example: &Value) -> Vec<Vector> {
    let vector = |edge: &Edge| {
        let [key, r, s] = edge.request;
        let signature = BASE64_STANDARD.encode(hex::decode([r, s].concat()).expect("hex"));
        let parameters = text(&example["headers"]["signature-input"]);
        let input = example
            .with(
                "/headers/signature-input",
                parameters.replace(&secret(1).public().to_string(), key),
            )
            .with("/headers/signature", format!("tagring=:{signature}:"));
        edge.vector("SIG-2", input, json!(key))
    };
    EDGES.iter().map(vector).collect()
}

const EDGES: &[Edge] = &[
    Edge {
        name: "key-of-order-1",
        reason: "Under the identity one signature would fit every text.",
        is_valid: false,
        record: [
            "0100000000000000000000000000000000000000000000000000000000000000",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "0100000000000000000000000000000000000000000000000000000000000000",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "key-of-order-2",
        reason: "The equation holds, but anybody can sign for this key.",
        is_valid: false,
        record: [
            "ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "ecffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
            "c9a3f86aae465f0e56513864510f3997561fa2c9e85ea21dc2292309f3cd6022",
            "0200000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "key-of-order-4",
        reason: "A list of small points has to have every order.",
        is_valid: false,
        record: [
            "0000000000000000000000000000000000000000000000000000000000000000",
            "edc876d6831fd2105d0b4389ca2e283166469289146e2ce06faefe98b22548df",
            "0500000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "0000000000000000000000000000000000000000000000000000000000000000",
            "d4b4f5784868c3020403246717ec169ff79e26608ea126a1ab69ee77d1b16712",
            "0300000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "key-of-order-8",
        reason: "One of the two values of y that have order 8.",
        is_valid: false,
        record: [
            "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
            "edc876d6831fd2105d0b4389ca2e283166469289146e2ce06faefe98b22548df",
            "0500000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
            "eb2767c137ab7ad8279c078eff116ab0786ead3a2e0f989f72c37f82f2969670",
            "1000000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "other-key-of-order-8",
        reason: "The other value of y that has order 8.",
        is_valid: false,
        record: [
            "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "c7176a703d4dd84fba3c0b760d10670f2a2053fa2c39ccc64ec7fd7792ac037a",
            "f9e42d2edc81d23367967352b47e4856b82578634e6c1de72280ce8b60ce70c0",
            "0c00000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "key-with-y-over-p",
        reason: "The identity, with p added to y.",
        is_valid: false,
        record: [
            "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "key-with-negative-zero",
        reason: "The identity, with the sign bit of x set.",
        is_valid: false,
        record: [
            "0100000000000000000000000000000000000000000000000000000000000080",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
        request: [
            "0100000000000000000000000000000000000000000000000000000000000080",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
        ],
    },
    Edge {
        name: "r-of-order-1",
        reason: "The key's holder can make the equation hold with the identity as R.",
        is_valid: false,
        record: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
            "a42e49b9721440796350fc4e10533b9ba7f4c4f3e92558ac6f4eb37003028601",
        ],
        request: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "0100000000000000000000000000000000000000000000000000000000000000",
            "48f6688cf7663745cb4827e6a9dd0d823536a979a53b70dbec326332fadfe00c",
        ],
    },
    Edge {
        name: "r-of-order-8",
        reason: "Under a key of mixed order, R can have any small order.",
        is_valid: false,
        record: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
            "4fb675aa4183eab233ec359a03ddffecf8bbfe0085764174b753052f5006da02",
        ],
        request: [
            "05e1dbc711070bb71fdfa9ee201150e4419dac77051e5f1ad4b811d498570c97",
            "26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05",
            "86fe44ab6466a3f91b3c5d8a647cd1585f5ef3014505690bf9f9034a40b30a02",
        ],
    },
    Edge {
        name: "r-with-y-over-p",
        reason: "R is the identity, with p added to y.",
        is_valid: false,
        record: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
            "ddbafad536f53e5a33f3d92564dcaca7b305c7052fd3edd21201e4b8d81b6d0a",
        ],
        request: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "eeffffffffffffffffffffffffffffffffffffffffffffffffffffffffffff7f",
            "c2a75a77e68274218c2b425c081a0aca1c40e6ddeaeb2381b8389f02e050e503",
        ],
    },
    Edge {
        name: "s-plus-l",
        reason: "The equation holds for S + L too.",
        is_valid: false,
        record: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "5feb1e8d7fca4a10f1208a425cbe44433f7c953a6d9b9105b6e6612502d48e13",
        ],
        request: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "5866666666666666666666666666666666666666666666666666666666666666",
            "7bd3e3f6f57fc796f299a842c7b087d08531941085b60e008172d0ac5281b013",
        ],
    },
    Edge {
        name: "mixed-r-needs-cofactor",
        reason: "The equation holds only when it is multiplied by 8.",
        is_valid: false,
        record: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "a7f48b8aa407984f02ad6ed2f34c3c7957323fc118ff462d4f391a33f9bd060b",
        ],
        request: [
            "5866666666666666666666666666666666666666666666666666666666666666",
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "5476498951d84f39b80bfc2619c1be80b6023b91d305882ce0ec33f1635cb505",
        ],
    },
    Edge {
        name: "mixed-key-needs-cofactor",
        reason: "It holds only when multiplied by 8, or if k is not reduced.",
        is_valid: false,
        record: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "d4b4f5784868c3020403246717ec169ff79e26608ea126a1ab69ee77d1b16712",
            "d4a660f2f1bdd110816934d348123d365cf01c040d21605b15301f87a410880d",
        ],
        request: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "d4b4f5784868c3020403246717ec169ff79e26608ea126a1ab69ee77d1b16712",
            "9ebca465423e61373124ecbf5fe4d19341c780277841cb6ffbaacf6e486d010c",
        ],
    },
    Edge {
        name: "mixed-key",
        reason: "A key of mixed order is not refused. The equation needs k reduced.",
        is_valid: true,
        record: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "edc876d6831fd2105d0b4389ca2e283166469289146e2ce06faefe98b22548df",
            "5df49dbb77ff14eb57afa518e540e2a06ac73c3ab7e824e538b52d699283ef02",
        ],
        request: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "f47e49f9d07ad2c1606b4d94067c41f9777d4ffda709b71da1d88628fce34d85",
            "5e9522bcfca274a95e311de21ef89dab04ab3bb73ee7f79cc136f9b669a3a40d",
        ],
    },
    Edge {
        name: "mixed-key-and-r",
        reason: "R may have mixed order too, if the equation holds.",
        is_valid: true,
        record: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "2224104c31292fde7d23ffbaf8569c4c0768ad6bdfe733a04e9eac866e752efe",
            "4f3d0fa18bdab0bb28af6ee06adf2c058f362047a077c45ffb7f8975895adf04",
        ],
        request: [
            "da99e28ba529cdde35a25fba9059e78ecaee239f99755b9b1aa4f65df00803e2",
            "ef2efac2021a85e089d4aaa44baf56506854e6298b10b6eb4d9348a25c557584",
            "0323d391d7a4f24b1c86ec9ea493dfe95b6608653c00b3d17acbcea8ab454200",
        ],
    },
];
