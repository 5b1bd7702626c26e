//! The commands that need no node: their output, their JSON fields and their exit statuses.

use std::process::Command;

use serde_json::Value;

fn run(line: &str) -> (i32, String) {
    let output = Command::new(env!("CARGO_BIN_EXE_tagring"))
        .args(shlex::split(line).unwrap())
        .output()
        .unwrap();
    let printed = [output.stdout, output.stderr].concat();
    (output.status.code().unwrap(), String::from_utf8(printed).unwrap())
}

fn json(line: &str) -> (i32, Value) {
    let (status, printed) = run(&format!("{line} --json"));
    (status, serde_json::from_str(&printed).unwrap())
}

#[test]
fn derivations_and_their_refusals() {
    let lines = [
        "id --domain ' Tags.Example.ORG. ' --address 2001:DB8:1234:5678::1",
        "id --domain tags.example.org --address 2001:db8:1234:5678::1 --index 3 --prefix-bits 64 --json",
        "id --domain tags.example.org --address fe80::1",
        "id --domain tags.example.org --address 192.0.2.77 --index 16",
        "id --domain https://tags.example.org --address 192.0.2.77",
        "key '#ActivityPubConf'",
        "key activitypubconf --level 3 --uri https://social.example.org/posts/1 --json",
        "key activitypubconf --level 3",
        "key '#'",
        "check nonesuch",
        "check --members 3",
        "check joins --members 9",
        "check --variant credulous",
        "sim faults --variant nonesuch",
    ];
    let session = lines.map(|line| {
        let (status, printed) = run(line);
        format!("$ tagring {line}\n{printed}[{status}]\n")
    });
    insta::assert_snapshot!(session.join("\n"));
}

#[test]
fn check_exits_0_on_a_pass_1_on_a_failure_and_2_when_capped() {
    for (line, status, verdict, exhausted) in [
        ("check joins --joins 1", 0, "pass", true),
        ("check --variant original-chord", 1, "fail", false),
        ("check joins --max-states 100", 2, "capped", false),
    ] {
        let (code, report) = json(line);
        let model = &report["models"][0];
        assert_eq!(
            (code, model["verdict"].as_str(), model["exhausted"].as_bool()),
            (status, Some(verdict), Some(exhausted))
        );
        assert_eq!(model["trace"].as_array().unwrap().is_empty(), verdict != "fail");
        assert!(model["states"].as_u64() > Some(100));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn check_stops_before_memory_runs_out() {
    let script =
        "ulimit -v 300000; exec \"$0\" check joins --members 4 --joins 2 --timeouts 2 --threads 1";
    let output =
        Command::new("sh").args(["-c", script, env!("CARGO_BIN_EXE_tagring")]).output().unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && said.contains("too little memory"), "{said}");
}

#[test]
fn one_model_can_run_without_the_rules() {
    let properties = |flag| {
        let (status, report) = json(&format!("check all-restart {flag}"));
        assert_eq!(status, 0);
        report["models"][0]["properties"].as_array().unwrap().len()
    };
    assert!((1..properties("")).contains(&properties("--no-rules")));
    assert_eq!(run("check --no-rules").0, 2);
}

#[test]
fn a_shard_is_a_part_of_the_tier() {
    let parts = tagring_check::MODELS.iter().filter(|m| m.tier == tagring_check::Tier::Ci).count();
    let (status, report) = json(&format!("check --shard {parts}/{parts}"));
    assert_eq!((status, report["models"].as_array().map(Vec::len)), (0, Some(1)));
    for part in ["0/4", "5/4", "4", &format!("1/{}", parts + 1)] {
        assert_eq!(run(&format!("check --shard {part}")).0, 2);
    }
}

#[test]
fn pinning_one_model_keeps_the_counts_of_the_others() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "joins 7\nrejoin 8\n").unwrap();
    let (status, report) = json(&format!("check rejoin --pin {:?}", file.path()));
    let expected = format!("joins 7\nrejoin {}\n", report["models"][0]["states"]);
    assert_eq!((status, std::fs::read_to_string(&file).unwrap()), (0, expected));
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "Zsh", "fish"] {
        let (status, script) = run(&format!("completions {shell}"));
        assert!(status == 0 && script.contains("known-failures"), "{script}");
    }
}

#[test]
fn a_failed_seed_prints_the_command_that_repeats_it() {
    let (status, report) =
        json("sim faults --hosts 8 --seed 2 --seeds 2 --variant drop-before-ack");
    assert_eq!(status, 1);
    let failure = &report["failures"][0];
    let (status, again) =
        json(failure["rerun"].as_str().unwrap().strip_prefix("tagring ").unwrap());
    assert_eq!((status, &again["failures"][0]), (1, failure));
}

#[test]
fn the_committed_scenarios_are_the_checkers() {
    // Walks are recorded once for a version of the specification, and hold for any later machine.
    let is_trace = |path: &str| path.starts_with("scenarios/") && !path.contains("/walk-");
    let committed = tagring_vectors::FILES.iter().filter(|(path, _)| is_trace(path));
    let committed: Vec<_> =
        committed.map(|&(path, text)| (path.to_owned(), text.to_owned())).collect();
    let mut recorded = tagring_check::scenarios();
    recorded.sort();
    assert!(committed == recorded, "run `cargo run -- vectors generate`");
}
