//! Verdicts, reports and the choice of cases.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use super::Desk;

/// Fails on a node that keeps four successors whatever it is told.
const LONG_LIST: &str = "ring/list/8-of-12-peers";

fn short_lists() -> Desk {
    Desk::with_edits(r#"s/"successors":8/"successors":4/"#, "")
}

#[test]
fn a_profile_passes_only_if_all_of_its_cases_ran() {
    let desk = Desk::new();
    let whole = desk.run("test --profile ' Ring' --json").exits(0).json();
    assert_eq!(whole["profiles"], json!({ "ring": "pass" }));
    assert_eq!(whole["untested"], json!({}));
    assert!(whole["vectors"]["passed"].as_u64() > Some(100) && whole["vectors"]["failed"] == 0);
    let part = desk.run("test --profile ring --filter 'NODE/*' ring-6 --json").exits(0).json();
    assert_eq!(part["profiles"], json!({ "ring": "incomplete" }));
}

#[test]
fn a_failure_says_what_broke_and_how_to_rerun_it() {
    let desk = short_lists();
    let run =
        desk.test(&format!("--filter {LONG_LIST} --seed 5 --html r.html --junit r.xml")).exits(1);
    // The last exchanges and the time taken are the node's own business.
    let (head, rest) = run.stdout.split_once("  last       round ").unwrap();
    let rerun = rest.lines().find(|line| line.starts_with("  rerun")).unwrap();
    let totals = rest.split_once(" s\n").unwrap().1;
    insta::assert_snapshot!(format!("{head}{rerun}\n{totals}"));
    desk.run(rerun.split_once("tagring ").unwrap().1).exits(1).says(head);
    assert!(desk.read("r.xml").contains("<failure"));
    assert!(
        desk.read("r.html").contains("The last exchanges")
            && desk.read("r.html").contains("The ring")
    );
}

#[test]
fn a_failed_prerequisite_is_reported_once() {
    let desk = Desk::with_edits(r#"s/"name":"conformance"/"name":"other"/"#, "");
    let run = desk.test("--filter 'node/*' 'referral/*' --json").exits(1);
    let verdicts = run.verdicts();
    assert_eq!(verdicts[..2], ["pass", "fail"]);
    assert!(verdicts.len() > 10 && verdicts[2..].iter().all(|verdict| verdict == "skipped"));
    let failure = &run.json()["cases"][1]["failure"];
    assert_eq!(failure["requirement"], "SIG-1");
    assert!(failure["expected"].as_str().unwrap().contains("\"@target-uri\": http://127.0.0.1:"));
}

#[test]
fn known_failures_are_expected_and_must_still_fail() {
    let desk = short_lists();
    let filter = format!("--filter {LONG_LIST},ring/found/alone --json");
    desk.test(&format!("{filter} --write-known-failures known")).exits(1);
    assert!(desk.read("known").ends_with(&format!("\n{LONG_LIST}\n")));
    desk.write(
        "known",
        &format!("\u{feff}# mine\r\n\r\n  {} # soon\r\n", LONG_LIST.to_uppercase()),
    );
    let run = desk.test(&format!("{filter} --known-failures known")).exits(0);
    assert_eq!(run.verdicts(), ["pass", "expected_failure"]);
    assert_eq!(run.json()["profiles"]["ring"], "fail");
    let mended = desk.run(&format!("test {filter} --known-failures known")).exits(1);
    assert_eq!(mended.verdicts(), ["pass", "unexpected_pass"]);
    desk.write("known", "\nring/none\n");
    desk.test("--known-failures known")
        .exits(2)
        .complains("line 2: there is no case \"ring/none\"");
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let run = short_lists()
        .test(&format!("--filter {LONG_LIST} referral/when-alone --jobs 1 --fail-fast --json"));
    assert_eq!(run.exits(1).verdicts(), ["fail", "skipped"]);
}

#[test]
fn an_adapter_with_only_eval_gets_a_verdict_on_the_vectors() {
    let desk = Desk::with_edits("", r#"s/"profiles":\[[^]]*\]/"profiles":[]/"#);
    let run = desk.test("--filter 'vector/add/*' 'node/*' --json").exits(0);
    assert!(run.json()["vectors"]["passed"].as_u64() > Some(0));
    assert_eq!(run.json()["profiles"], json!({}));
    assert_eq!(run.verdicts(), ["unsupported"; 4]);
    desk.test("--filter 'node/*'").exits(2).complains("none of the selected cases can run");
    desk.test("--profile relay").exits(2).complains("without relay");
}

#[test]
fn an_adapter_earns_a_profile_without_the_optional_functions() {
    let lacking = |function: &str| {
        let desk = Desk::with_edits(&format!(r#"s/"function":"{function}"/"function":"x"/"#), "");
        let report = desk.test("--profile ring --random 0 --json").exits(0).json();
        assert!(report["vectors"]["unsupported"].as_u64() > Some(0));
        report["profiles"]["ring"].clone()
    };
    assert_eq!([lacking("receive"), lacking("add")], ["pass", "incomplete"]);
}

#[test]
fn a_node_without_balance_is_not_judged_by_it() {
    let desk = Desk::with_edits("", r#"s/,"balance"//"#);
    let run = desk.test("--filter node/joins-a-ring 'load/arcs/*' 'vector/record_size/*' --json");
    let report = run.json();
    assert_eq!(run.exits(0).verdicts(), [&["pass"][..], &["unsupported"; 4]].concat());
    assert_eq!(
        [&report["vectors"]["passed"], &report["profiles"]["balance"]],
        [&json!(0), &Value::Null]
    );
}

#[test]
fn only_a_node_that_claims_roster_is_judged_by_it() {
    let filter = "--filter node/joins-a-ring roster/own/after-joining 'vector/*/roster*' --json";
    let report = Desk::new().run(&format!("test {filter}")).exits(0).json();
    assert!(report["vectors"]["passed"].as_u64() > Some(0));
    assert_eq!(report["profiles"]["roster"], "incomplete");
    let run = Desk::with_edits("", r#"s/,"roster"//"#).test(filter).exits(0);
    assert_eq!(run.verdicts(), ["pass", "unsupported"]);
    assert_eq!(
        [&run.json()["vectors"]["passed"], &run.json()["profiles"]["roster"]],
        [&json!(0), &Value::Null]
    );
}

#[test]
fn a_should_beside_a_must_only_warns() {
    // This node has a far greater capacity than it is told, so it is never busy.
    let desk = Desk::with_edits(r#"s/"relay":[0-9][0-9]*/&000/"#, "");
    let run = desk.test("--filter spike/busy-before-a-days-capacity --json").exits(0);
    assert_eq!(run.verdicts(), ["warn"]);
    let desk = Desk::with_edits(r#"s/"disk_limit":[0-9]*/&0/"#, "");
    let run = desk.test("--filter fair/subdomains-count-as-one-origin --json").exits(1);
    assert_eq!(run.json()["cases"][0]["failure"]["requirement"], "FAIR-1");
}

#[test]
fn a_node_without_tick_runs_on_the_real_clock() {
    let desk = Desk::with_edits("", r#"s/"clocks":\[[^]]*\]/"clocks":["real"]/"#);
    let run = desk.test("--filter node/joins-a-ring renew/in-time --json").exits(0);
    assert_eq!(run.verdicts(), ["pass", "unsupported"]);
}

#[test]
fn a_filter_that_matches_nothing_is_an_error() {
    Desk::new().run("test --filter 'ring/*' rnig").exits(2).complains("no case matches \"rnig\"");
}

#[test]
fn vectors_come_from_a_folder() {
    let desk = Desk::new();
    desk.run("test --vectors .").exits(2).complains("no vector file");
    let zero = "0".repeat(64);
    let case = |name: &str, value: &str| json!({ "name": name, "requirements": ["RING-1"], "reason": "", "input": { "a": zero, "b": zero }, "value": value });
    let cases = [case("right", &zero), case("wrong", "1")];
    let file = json!({ "schema": "tagring-vectors/1", "spec_version": "0.1", "function": "add", "cases": cases });
    desk.write("add.json", &file.to_string());
    let report = desk.run("test --vectors . --filter 'vector/*' --json").exits(1).json();
    assert_eq!([&report["vectors"]["passed"], &report["vectors"]["failed"]], [1, 1]);
    desk.write("add.json", &file.to_string().replace("vectors/1", "vectors/2"));
    desk.run("test --vectors .")
        .exits(2)
        .complains("add.json: its schema is \"tagring-vectors/2\"");
}

#[test]
fn explain_goes_both_ways() {
    let desk = Desk::new();
    desk.run("explain ' ring-2'")
        .exits(0)
        .says("MUST build successor lists")
        .says(LONG_LIST)
        .says("vector/successor_list/");
    desk.run(&format!("explain {LONG_LIST}")).exits(0).says("RING-2 (ring)");
    desk.run("explain PUBLIC-2").exits(0).says("public/dial/peer/expired-certificate");
    desk.run("explain RING-99").exits(1).complains("no requirement or case");
    assert!(desk.run("explain RING-2 --json").json()["properties"].is_array());
}

#[test]
fn a_running_node_is_probed() {
    let desk = Desk::new();
    let mut command = desk.command("adapter");
    let mut adapter =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let start = json!({
        "id": 1, "op": "start", "domain": "a.example", "address": "2001:db8::1", "rings": ["storage"],
        "secret_key": "1".repeat(64), "token": "2".repeat(32), "seeds": [], "clock": "real", "now": 0,
        "network": tagring_spec::Network::local("probed"), "parameters": tagring_spec::Parameters::default(),
        "dir": desk.path(), "listen": "127.0.0.1:0",
    });
    writeln!(adapter.stdin.as_mut().unwrap(), "{start}").unwrap();
    let line = BufReader::new(adapter.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let urls = &serde_json::from_str::<Value>(&line).unwrap()["ok"];
    let probe =
        |name: &str| desk.run(&format!("test --json --url {}/", urls[name].as_str().unwrap()));
    assert_eq!(probe("listen_url").exits(0).verdicts(), ["pass"; 8]);
    assert_eq!(probe("local_url").exits(1).verdicts()[..2], ["fail", "skipped"]);
    adapter.wait().unwrap();
}
