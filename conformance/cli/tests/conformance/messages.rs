//! What a report tells someone who knows the protocol, and no Rust.

use serde_json::Value;

use super::Desk;

/// Between them, these cases show every kind of value that a check compares.
const SAMPLE: &str = "'ring/rectify/*' 'deliver/*' 'api/retract/*' 'split/relay/*' 'compare/*' \
    'roster/replaces/*' 'receipt/holder/*' 'load/storage/*' identity/client-has-no-position";

/// The reference node, told to block the author of the cases' posts.
fn refusing_posts() -> Desk {
    Desk::with_edits(r#"s/"clock":/"blocks":{"domains":["author.example"]},"clock":/"#, "")
}

/// The first word outside quotes that is written like a Rust type or variant.
fn rust_in(text: &str) -> Option<String> {
    let unescaped = text.replace("\\\"", "");
    let outside = unescaped.split('"').step_by(2);
    let mut words = outside.flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()));
    let is_rust = |word: &&str| {
        let mut letters = word.chars();
        letters.next().is_some_and(|c| c.is_ascii_uppercase())
            && letters.next().is_some_and(|c| c.is_ascii_lowercase())
            && *word != "MiB"
    };
    words.find(is_rust).map(String::from)
}

fn lines(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}

#[test]
fn no_step_and_no_failure_shows_rust() {
    assert_eq!(rust_in(r#"["Some"] or [Refused(Busy)]"#).as_deref(), Some("Refused"));
    let report = refusing_posts().test(&format!("--filter {SAMPLE} --transcript --json")).json();
    let cases = report["cases"].as_array().unwrap();
    let count = |verdict: &str| cases.iter().filter(|case| case["verdict"] == verdict).count();
    assert!(count("pass") > 10 && count("fail") > 10);
    for case in cases {
        let failure = &case["failure"];
        let values = ["expected", "came"].map(|field| failure[field].as_str().unwrap_or_default());
        for text in lines(&case["steps"]).chain(lines(&failure["sent"])).chain(values) {
            assert_eq!(rust_in(text), None, "{}: {text}", case["id"]);
        }
    }
}

#[test]
fn a_post_is_called_by_its_uri_and_numbers_have_units() {
    let desk = Desk::new();
    let event = r#"the events: ["post https://author.example/posts/1 of #tag0 v"#;
    desk.run("explain sweep/catches-up-without-a-gap").exits(0).says(event);
    let split = "{ level: 1, version: 1800000060250 ms, load: 400000 bytes, reach: 1 }";
    desk.run("explain split/relay/survives-a-crash").exits(0).says(split);
}

#[test]
fn a_refusal_names_its_operation() {
    let desk = Desk::with_edits(r#"s/"token":"./"token":"x/"#, "");
    desk.test("--filter deliver/makes-an-event").exits(1).says("came       401 for `subscribe` {");
}

#[test]
fn a_good_signature_that_is_called_stale_cites_that_rule() {
    let desk = Desk::with_edits(r#"s/"now":18/"now":17/"#, "");
    for case in ["in-order-of-arrival", "refuses-anothers-entry"] {
        let report = desk.test(&format!("--filter roster/answers/{case} --json")).exits(1).json();
        assert_eq!(report["cases"][0]["failure"]["requirement"], "SIG-4");
    }
}

#[test]
fn a_case_that_passes_can_show_all_that_happened() {
    let desk = Desk::new();
    let line = "test --filter node/joins-a-ring";
    assert!(!desk.run(line).exits(0).stdout.contains("notify"));
    desk.run(&format!("{line} --transcript"))
        .exits(0)
        .says("PASS node/joins-a-ring")
        .says("check: within 3 rounds, the first successor: p1")
        .says("node > p1 notify")
        .says(r#"response {"predecessor":"#);
}

#[test]
fn explain_says_what_a_case_or_a_vector_does() {
    let desk = Desk::new();
    desk.run("explain ring/rectify/forgets-a-dead-predecessor")
        .exits(0)
        .says("on every operation, [p10]")
        .says("check: within 3 rounds, the predecessor: none");
    let vector =
        desk.run("test --list --json --filter 'vector/add/*'").json()["cases"][0]["id"].take();
    let steps = desk.run(&format!("explain {vector} --json")).exits(0).json()["steps"].take();
    assert!(steps[0].as_str().unwrap().starts_with("eval add {"));
}
