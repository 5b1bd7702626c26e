//! The ring's steps, evaluated on six IDs. The position is 4, so its intervals cross zero.

use tagring_proof::{Definition, RING, Situation};

#[derive(Clone, Copy)]
struct Step {
    member: [bool; 2],
    list: [&'static [usize]; 2],
    peer: usize,
    named: &'static [usize],
    has_closer: bool,
}

impl Situation for Step {
    fn size(&self, _: &str) -> usize {
        6
    }

    fn constant(&self, name: &str) -> usize {
        if name == "peer" { self.peer } else { 4 }
    }

    fn holds(&self, relation: &str, arguments: &[usize]) -> bool {
        let time = usize::from(relation.ends_with('+'));
        match relation.trim_end_matches('+') {
            "member" => self.member[time],
            "list" => self.list[time].contains(&arguments[0]),
            "named" => self.named.contains(&arguments[0]),
            _ => self.has_closer,
        }
    }
}

#[test]
fn a_position_adopts_a_prefix_that_is_cut_at_itself() {
    let allows = |step: Step| Definition::of(&RING, "adopt").allows(&step);
    let (member, named) = ([true; 2], &[1, 3, 4, 5]);
    let step = Step { member, list: [&[1], &[0, 1, 3]], peer: 0, named, has_closer: false };
    assert!(allows(step));
    assert!(allows(Step { list: [&[1], &[0]], ..step }));
    for list in [&[0, 3][..], &[1, 3], &[0, 1, 2], &[0, 1, 3, 4], &[0, 1, 3, 5]] {
        assert!(!allows(Step { list: [&[1], list], ..step }), "{list:?}");
    }
    assert!(!allows(Step { list: [&[5], &[0]], ..step }), "it passes over 5");
    assert!(!allows(Step { member: [false, true], ..step }), "0 is no entrance");
}

#[test]
fn a_referrer_is_an_entrance_only_if_it_names_nobody_else() {
    let allows = |step: Step| Definition::of(&RING, "learn").allows(&step);
    let step =
        Step { member: [false; 2], list: [&[], &[3]], peer: 3, named: &[], has_closer: false };
    assert!(allows(step));
    assert!(allows(Step { named: &[4], ..step }));
    assert!(!allows(Step { has_closer: true, ..step }));
    assert!(!allows(Step { list: [&[], &[5, 3]], named: &[5], ..step }));
    assert!(allows(Step { list: [&[], &[5]], named: &[5], ..step }));
}
