//! The proofs, and the known-bad variants that each has to reject.

pub struct Proof {
    pub name: &'static str,
    pub claim: &'static str,
    pub assumptions: &'static [&'static str],
    /// The requirements that its steps state, in whole or in part.
    pub requirements: &'static [&'static str],
    pub variants: &'static [Variant],
    pub(crate) steps: &'static str,
    pub(crate) system: &'static str,
    pub(crate) invariant: &'static str,
}

/// A mistake that the checker knows by the same name, as a change to one definition.
pub struct Variant {
    pub name: &'static str,
    pub(crate) definition: &'static str,
    pub(crate) becomes: &'static str,
}

pub const PROOFS: [&Proof; 2] = [&RING, &HAND_OVER];

pub const RING: Proof = Proof {
    name: "ring",
    claim: "the members form one ordered ring, which all of them reach",
    assumptions: &[
        "hosts are honest, and no two positions share a slot",
        "each crash or false timeout leaves a member that nobody skips, and a live entry in every other member's list",
        "only the founder starts alone",
    ],
    requirements: &[
        "RING-1", "RING-2", "RING-3", "RING-4", "RING-10", "RING-18", "LOOK-1", "LOOK-2",
    ],
    variants: &[
        variant("original-chord", "peer-has-answered", "(forall ((x Id)) (not (named x)))"),
        variant("any-successor", "passes-no-entry", "true"),
        variant("enter-behind", "referrer-is-entrance", "true"),
    ],
    steps: include_str!("../ring/steps.smt2"),
    system: include_str!("../ring/system.smt2"),
    invariant: include_str!("../ring/invariant.smt2"),
};

pub const HAND_OVER: Proof = Proof {
    name: "hand-over",
    claim: "a stored record, or a version that supersedes it, is on `copies` disks less those lost",
    assumptions: &[
        "hosts are honest, and a restart keeps the disk",
        "records are genuine, and no two share an ID and a version",
        "clocks agree, and the record has not expired",
    ],
    requirements: &["REC-8", "STORE-3", "PUB-3", "REPAIR-4", "REPAIR-5"],
    variants: &[
        variant("drop-before-ack", "handed-over", "true"),
        variant("quick-ack", "discards", "true"),
        variant("ack-by-non-holder", "is-on-disk", "true"),
        variant("last-write-wins", "supersedes", "true"),
        variant("hopeful-origin", "enough-have-it", "true"),
    ],
    steps: include_str!("../hand-over/steps.smt2"),
    system: include_str!("../hand-over/system.smt2"),
    invariant: include_str!("../hand-over/invariant.smt2"),
};

const fn variant(name: &'static str, definition: &'static str, becomes: &'static str) -> Variant {
    Variant { name, definition, becomes }
}

impl Proof {
    /// The variant with this name, in any letter case.
    pub fn variant(&self, name: &str) -> Option<&'static Variant> {
        self.variants.iter().find(|variant| variant.name.eq_ignore_ascii_case(name.trim()))
    }
}
