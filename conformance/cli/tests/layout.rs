//! Dependencies between the crates run one way.

use std::process::Command;

use serde_json::Value;

#[test]
fn each_crate_uses_only_what_it_may() {
    let metadata = Command::new(env!("CARGO"))
        .args(["metadata", "--no-deps", "--format-version=1"])
        .output()
        .unwrap();
    let metadata: Value = serde_json::from_slice(&metadata.stdout).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    for package in packages {
        let (name, dependencies) =
            (package["name"].as_str().unwrap(), package["dependencies"].as_array().unwrap());
        let allowed: &[&str] = match name {
            "tagring" => continue,
            "tagring-spec" | "tagring-vectors" | "tagring-folder" => &[],
            "tagring-machine" | "tagring-outbound" => &["spec"],
            "tagring-node" => &["spec", "machine", "folder", "outbound"],
            "tagring-bridge" => &["spec", "folder", "outbound"],
            "tagring-rules" => &["spec"],
            "tagring-watch" => &["spec", "machine", "rules"],
            "tagring-check" | "tagring-sim" => &["spec", "machine", "watch"],
            "tagring-runner" | "tagring-bundle" => &["spec", "vectors"],
            other => panic!("give {other} its place in this test"),
        };
        for used in dependencies.iter().map(|dependency| dependency["name"].as_str().unwrap()) {
            assert!(
                used.strip_prefix("tagring-").is_none_or(|ours| allowed.contains(&ours)),
                "{name} uses {used}"
            );
            let pure = matches!(name, "tagring-spec" | "tagring-machine");
            assert!(
                !(pure && matches!(used, "tokio" | "getrandom" | "rusqlite" | "reqwest")),
                "{name} uses {used}"
            );
        }
    }
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    assert_eq!(
        targets.filter(|target| target["kind"][0] == "bin").count(),
        1,
        "`cargo install --git` needs one binary"
    );
}
