use tagring_sim::traffic::fan_out::{Outcome, Setting, run};

const SMALL: Setting =
    Setting { subscribers: 150, posts: 60, leaves: 0.0, faulty: 0.0, crash: false, level: 0 };

fn whole(setting: Setting) -> Outcome {
    let outcome = run(setting, 1);
    assert_eq!((outcome.missed, outcome.repeated), (0, 0), "{outcome:?}");
    outcome
}

#[test]
fn followers_take_the_load_off_the_relay_and_the_holders() {
    let setting = Setting { posts: 200, ..SMALL };
    let [fed, direct] = [0.0, 1.0].map(|leaves| whole(Setting { leaves, ..setting }));
    assert!(4 * fed.busiest_host_bytes < direct.busiest_host_bytes, "{fed:?} {direct:?}");
    assert!(fed.busiest_holder_bytes < direct.busiest_holder_bytes, "{fed:?} {direct:?}");
    assert_eq!((fed.delays.within_a_minute, fed.stripes, direct.stripes), (1.0, 1, 0));
}

#[test]
fn bad_forwarders_and_a_crashed_relay_only_delay_events() {
    let outcome = whole(Setting { faulty: 0.2, crash: true, leaves: 0.2, ..SMALL });
    assert!(outcome.stripes > 1 && outcome.delays.longest_ms > 60_000, "{outcome:?}");
    assert!(outcome.delays.within_a_minute > 0.8, "{outcome:?}");
}

#[test]
fn a_follower_forwards_for_one_shard_only() {
    let outcome = whole(Setting { level: 2, ..SMALL });
    assert!(outcome.stripes >= 4 && outcome.most_stripes_of_a_forwarder == 1, "{outcome:?}");
}
