//! `tagring prove`. Only the ignored tests need a solver; `.ci/run` runs them.

use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tagring_proof::PROOFS;

/// With `folder` as the whole PATH, if one is given.
fn run(line: &str, folder: Option<&Path>) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tagring"));
    command.args(line.split(' ')).envs(folder.map(|folder| ("PATH", folder)));
    let output = command.output().unwrap();
    let printed = [output.stdout, output.stderr].concat();
    (output.status.code().unwrap(), String::from_utf8(printed).unwrap())
}

fn json(line: &str, folder: Option<&Path>) -> (i32, Value) {
    let (status, printed) = run(&format!("{line} --json"), folder);
    (status, serde_json::from_str(&printed).unwrap_or_else(|_| panic!("{printed}")))
}

/// A folder with a `cvc5` that gives this answer to everything.
fn solver_that_says(answer: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let script = format!("#!/bin/sh\nwhile read -r _; do :; done; echo '{answer}'");
    // A file that this process had open for writing could still be busy when it is run.
    let write = ["-c", r#"printf '%s\n' "$0" >cvc5 && chmod +x cvc5"#, &script];
    assert!(Command::new("sh").args(write).current_dir(&folder).status().unwrap().success());
    folder
}

#[test]
fn a_missing_solver_or_variant_is_named() {
    let empty = tempfile::tempdir().unwrap();
    for (line, complaint) in [
        ("prove", "z3 or cvc5 is not on the PATH"),
        ("prove --solver CVC5", "error: cvc5 is not on the PATH"),
        ("prove --solver yices", "possible values: z3, cvc5"),
        (
            "prove --variant hoarding",
            "no proof has a variant \"hoarding\"; there are original-chord",
        ),
    ] {
        let (status, printed) = run(line, Some(empty.path()));
        assert!(status == 2 && printed.contains(complaint), "{line}: {printed}");
    }
}

#[test]
fn only_the_right_answers_make_a_proof() {
    // A solver that calls everything impossible stands for a proof whose guards are.
    for (answer, status, verdict) in [("unknown", 2, "unknown"), ("unsat", 1, "failed")] {
        let (exit, report) = json("prove", Some(solver_that_says(answer).path()));
        let proof = &report["proofs"][0];
        assert_eq!((exit, &proof["verdict"]), (status, &verdict.into()));
        assert_eq!(proof["failure"], "there is a start");
    }
    let (status, printed) = run("prove", Some(solver_that_says("(error x)\nunsat").path()));
    assert!(status == 2 && printed.contains("cvc5 gave no answer that can be read: (error x)"));
}

#[test]
fn proofs_name_real_requirements_and_the_checkers_variants() {
    for proof in PROOFS {
        for id in proof.requirements {
            assert!(tagring_spec::requirement::find(id).is_some(), "{id}");
        }
        // The checker's own tests then show that each of these breaks the tie.
        for variant in proof.variants {
            assert!(tagring_check::Variant::named(variant.name).is_some(), "{}", variant.name);
        }
    }
}

#[test]
fn explain_says_how_far_a_requirement_is_verified() {
    for (id, expected) in [
        ("REPAIR-5", [true; 4]),
        ("HIST-5", [false, false, true, true]),
        ("RING-14", [false, false, true, false]),
        ("CLOCK-1", [false, false, false, true]),
        ("PUBLIC-2", [false; 4]),
    ] {
        let report = json(&format!("explain {id}"), None).1;
        let has = |list: &str| !report[list].as_array().unwrap().is_empty();
        assert_eq!(["proofs", "assumed", "properties", "simulated"].map(has), expected, "{id}");
    }
    let printed = run("explain RING-14", None).1;
    assert!(printed.contains("Part of a proof: no. Checked within bounds: yes. Simulated: no."));
    let printed = run("explain CLOCK-1", None).1;
    assert!(printed.contains("(a scene of `sim faults`); fails for hasty-expiry"));
}

fn accepts_the_proofs_and_rejects_each_variant(solver: &str) {
    let (status, report) = json(&format!("prove --solver {solver}"), None);
    assert_eq!(status, 0, "{report}");
    for (place, proof) in PROOFS.into_iter().enumerate() {
        assert_eq!(report["proofs"][place]["name"], proof.name);
        assert_eq!(report["proofs"][place]["verdict"], "proved");
        for variant in proof.variants {
            let line = format!("prove --solver {solver} --variant {}", variant.name);
            let (status, report) = json(&line, None);
            let outcome = &report["proofs"][0];
            assert_eq!((status, &outcome["verdict"]), (1, &"failed".into()), "{report}");
            assert!(outcome["counterexample"][0].is_string(), "{report}");
        }
    }
}

#[test]
#[ignore = "needs z3"]
fn z3_decides_as_it_should() {
    accepts_the_proofs_and_rejects_each_variant("z3");
}

#[test]
#[ignore = "needs cvc5"]
fn cvc5_decides_as_it_should() {
    accepts_the_proofs_and_rejects_each_variant("cvc5");
}
