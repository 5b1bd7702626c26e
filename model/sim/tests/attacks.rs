use tagring_sim::attacks::liars::{self, Outcome, Setting};
use tagring_sim::attacks::{Gang, Strategy, Variant, capture};

const SMALL: Setting = Setting {
    hosts: 80,
    gang: Gang::Scattered { share: 0.15, ids: 16 },
    strategy: Strategy::Swallow,
    variant: None,
    roster: true,
    routes: 3,
    rounds: 4,
    tags: 200,
};

const FLOOD: Gang = Gang::Flood { nets: 1000, zones: 1 };

fn with_and_without(setting: Setting, variant: Variant) -> [Outcome; 2] {
    [None, Some(variant)].map(|variant| liars::run(Setting { variant, ..setting }, 1))
}

#[test]
fn further_routes_find_posts_that_liars_hide_from_one() {
    let gang = Gang::Scattered { share: 0.15, ids: 1 };
    let setting = Setting { hosts: 120, gang, roster: false, rounds: 5, tags: 150, ..SMALL };
    let [one, three] = [1, 3].map(|routes| liars::run(Setting { routes, ..setting }, 1).found);
    assert!(one < three, "{one} on one route, {three} on three");
}

#[test]
fn a_roster_finds_posts_that_liars_on_all_their_ids_hide_from_routes() {
    let [with, without] = [true, false].map(|roster| liars::run(Setting { roster, ..SMALL }, 1));
    assert!(
        with.found >= with.with_honest_holder && with.found_by_joiner == with.found,
        "{with:?}"
    );
    assert!(without.found < without.with_honest_holder, "{without:?}");
}

#[test]
fn a_false_level_hides_no_post() {
    let setting = Setting { strategy: Strategy::Refuse, ..SMALL };
    let [with, without] = with_and_without(setting, Variant::TrustsLevels);
    assert!(with.found + 2 >= with.with_honest_holder, "{with:?}");
    assert!(without.found < with.found, "{with:?} {without:?}");
}

#[test]
fn a_needless_split_hides_no_post() {
    for strategy in [Strategy::Split, Strategy::SplitFirst] {
        let setting = Setting { strategy, rounds: 8, ..SMALL };
        let [with, without] = with_and_without(setting, Variant::NoShelter);
        assert!(with.found + 2 >= with.with_honest_holder, "{strategy:?} {with:?}");
        assert!(without.found + 4 < with.found, "{strategy:?} {with:?} {without:?}");
    }
}

#[test]
fn a_listed_owner_needs_no_predecessor() {
    let setting = Setting { strategy: Strategy::Mute, gang: FLOOD, tags: 50, rounds: 2, ..SMALL };
    let [with, without] = with_and_without(setting, Variant::NeedsPredecessor);
    assert!(
        with.found >= with.with_honest_holder && without.found < with.found,
        "{with:?} {without:?}"
    );
}

#[test]
fn a_block_takes_one_holder_of_a_chosen_tag_and_hides_nothing() {
    let block = Setting { gang: Gang::Blocks { zones: 1 }, tags: 10, ..SMALL };
    for (strategy, variant) in
        [(Strategy::Swallow, Variant::NoZones), (Strategy::Invent, Variant::TrustsLists)]
    {
        let [with, without] = with_and_without(Setting { strategy, ..block }, variant);
        assert!((with.found, with.most_lying_holders) == (10, 1), "{strategy:?} {with:?}");
        assert!(without.found < 10, "{strategy:?} {without:?}");
    }
    assert_eq!(liars::run(Setting { strategy: Strategy::TwoFaced, ..block }, 1).found, 10);
}

#[test]
#[ignore = "it takes over a minute"]
fn a_flood_is_passed_over() {
    let setting = Setting { gang: FLOOD, rounds: 8, ..SMALL };
    let [with, without] = with_and_without(setting, Variant::ForgetsCrowds);
    assert!(with.found == 200 && without.delivered < with.delivered, "{with:?} {without:?}");
}

#[test]
#[ignore = "it takes two minutes"]
fn false_loads_do_not_make_a_host_hand_its_records_to_liars() {
    let gang = Gang::Scattered { share: 0.1, ids: 16 };
    let lure =
        Setting { hosts: 200, gang, strategy: Strategy::Lure, rounds: 32, tags: 4000, ..SMALL };
    let [with, without] = with_and_without(lure, Variant::TrustsReports);
    assert!(with.found >= with.with_honest_holder, "{with:?}");
    assert!(without.found + 20 < without.with_honest_holder, "{without:?}");
}

#[test]
fn it_takes_four_zones_to_have_all_holders() {
    let found = capture::run(10_000, 500, 1);
    assert!(found.captures.iter().all(|alone| alone.most_holders <= 1));
    let large = found.coalitions.iter().filter(|coalition| coalition.block == 32);
    let taken: Vec<_> = large.map(|it| (it.zones, it.most_holders, it.all_holders > 0.9)).collect();
    assert_eq!(taken, [(2, 2, false), (4, 4, true), (8, 4, true)]);
}
