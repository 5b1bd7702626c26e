//! Replaying scenarios, and shrinking a random one.

use serde_json::{Value, json};

use super::Desk;

fn scenario(steps: Value) -> String {
    let hosts = [1, 2].map(
        |n| json!({ "domain": format!("h{n}.example"), "address": format!("2001:db8:{n}::1") }),
    );
    let file = json!({
        "schema": "tagring-scenario/1", "spec_version": "0.1", "name": "mine", "requirements": ["SUB-7"],
        "reason": "", "copies": 2, "hosts": hosts, "steps": steps,
    });
    format!("{file:#}\n").replace('\n', "\r\n")
}

#[test]
fn replay_checks_the_promises() {
    // This node has a new disk at each start, so it forgets its subscription.
    let desk = Desk::with_edits(r#"s|"dir":"[^"]*"|"dir":"'"$(mktemp -d)"'"|"#, "");
    desk.write(
        "s.json",
        &scenario(json!([
            { "do": "start", "host": 0, "seeds": [] },
            { "do": "start", "host": 1, "seeds": [0] },
            { "do": "subscribe", "host": 1, "tag": "tea" },
            { "do": "settle" },
            { "do": "crash", "host": 1 },
            { "do": "publish", "host": 0, "tag": "tea", "post": 1 },
            { "do": "start", "host": 1, "seeds": [0] },
        ])),
    );
    assert_eq!(desk.run("replay s.json --json").exits(0).verdicts(), ["pass"]);
    let run = desk.run("replay s.json --adapter 'sh adapter'").exits(1);
    run.says("the posts that host1 has not seen")
        .says("tagring replay s.json --adapter 'sh adapter'\n");
}

#[test]
fn a_scenario_that_cannot_be_played_is_refused() {
    let desk = Desk::new();
    let start = json!({ "do": "start", "host": 0, "seeds": [] });
    for (steps, complaint) in [
        (json!([start, { "do": "crash", "host": 1 }]), "step 2 names a host that does not run"),
        (
            json!([start, { "do": "round", "host": 2 }]),
            "step 2 names a host that is not in the list",
        ),
        (json!([start, start]), "step 2 starts a host that runs"),
        (json!([start, { "do": "dance" }]), "unknown variant `dance`"),
        (json!([]), "nothing to check"),
    ] {
        desk.write("s.json", &scenario(steps));
        desk.run("replay s.json").exits(2).complains("s.json: ").complains(complaint);
    }
}

#[test]
fn files_that_would_fill_the_memory_are_refused() {
    let desk = Desk::new();
    desk.write("big.json", &format!("[{}0]", "0,".repeat(1 << 20)));
    for command in ["replay big.json", "test --vectors .", "test --known-failures big.json"] {
        desk.run(command).exits(2).complains("big.json: it is over the limit of 2 MiB");
    }
    let desk = Desk::new();
    for number in 0..5 {
        desk.write(&format!("{number}.json"), &" ".repeat(2 << 20));
    }
    desk.run("test --vectors .").exits(2).complains("over the limit of 8 MiB in all");
}

#[test]
fn a_random_scenario_that_fails_is_shrunk_and_saved() {
    // Host 1 runs on another network, so it takes two starts to go wrong.
    let desk = Desk::with_edits(r#"/"domain":"host1/s/"name":"conformance"/"name":"other"/"#, "");
    let report = desk.test("--filter random/1 --save saved --json").exits(1).json();
    let rerun = shlex::split(report["cases"][0]["rerun"].as_str().unwrap()).unwrap();
    let saved: Value = serde_json::from_str(&desk.read(&rerun[2])).unwrap();
    assert_eq!(
        saved["steps"],
        json!([{ "do": "start", "host": 0, "seeds": [] }, { "do": "start", "host": 1, "seeds": [0] }])
    );
    desk.run(&shlex::try_join(rerun[1..].iter().map(String::as_str)).unwrap())
        .exits(1)
        .says("SIG-1");
    desk.run(&format!("replay {}", rerun[2])).exits(0);
}
