use tagring_sim::traffic::measure_work;

#[test]
fn with_a_roster_work_costs_little_more_than_its_own_requests() {
    let [post, subscription, catch_up] = measure_work(1000, 1);
    // A publish and four stores; four stores; four owners to verify and to ask.
    assert!((5.0..6.0).contains(&post.requests) && post.bytes > 5.0 * 400.0, "{post:?}");
    assert!((4.0..5.0).contains(&subscription.requests), "{subscription:?}");
    assert!((7.9..8.5).contains(&catch_up.requests), "{catch_up:?}");
}
