use tagring_sim::attacks::{capture, liars};

#[test]
fn further_routes_find_posts_that_liars_hide_from_one() {
    let setting = liars::Setting {
        hosts: 120,
        liars: 0.15,
        ids: 1,
        roster: false,
        routes: 3,
        rounds: 10,
        tags: 150,
    };
    let [one, three] = [1, 3].map(|routes| liars::run(liars::Setting { routes, ..setting }, 1));
    assert!(three >= 148 && one < three, "{one} on one route, {three} on three");
}

#[test]
fn a_roster_finds_posts_that_liars_on_all_their_ids_hide_from_routes() {
    let setting = liars::Setting {
        hosts: 60,
        liars: 0.1,
        ids: 16,
        roster: true,
        routes: 3,
        rounds: 4,
        tags: 100,
    };
    let [with, without] =
        [true, false].map(|roster| liars::run(liars::Setting { roster, ..setting }, 1));
    assert!(with >= 90 && without < with, "{with} with a roster, {without} without");
}

#[test]
fn a_48_takes_all_holders_only_if_its_64s_count_as_hosts() {
    let captures = capture::run(10_000, 500, 1);
    let all = |block, bits| {
        captures.iter().find(|c| (c.block, c.prefix_bits) == (block, bits)).unwrap().all_holders
    };
    assert_eq!([all(64, 48), all(64, 64), all(48, 48)], [0.0; 3]);
    assert!([all(48, 64), all(32, 48), all(32, 64)].iter().all(|&share| share > 0.9));
}
