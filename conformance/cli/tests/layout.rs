//! Dependencies run one way, between the crates and within them.

#[path = "layout/imports.rs"]
mod imports;

use std::path::{Path, PathBuf};
use std::process::Command;

use imports::Imports;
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
            "tagring-spec" | "tagring-vectors" | "tagring-folder" | "tagring-proof" => &[],
            "tagring-machine" | "tagring-outbound" => &["spec"],
            "tagring-node" => &["spec", "machine", "folder", "outbound"],
            "tagring-bridge" => &["spec", "folder", "outbound"],
            "tagring-onlooker" => &["spec"],
            "tagring-rules" => &["spec", "onlooker"],
            "tagring-watch" => &["spec", "machine", "rules", "proof"],
            "tagring-check" | "tagring-sim" => &["spec", "machine", "watch"],
            "tagring-runner" => &["spec", "vectors", "onlooker"],
            "tagring-cases" => &["spec", "runner"],
            "tagring-bundle" => &["spec", "vectors"],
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

fn src(folder: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder).join("src")
}

#[test]
fn imports_have_no_circle() {
    for folder in ["model/machine", "reference/bridge", "reference/folder"] {
        assert_eq!(Imports::of(&src(folder)).circle(), None, "in {folder}");
    }
}

#[test]
fn the_bridge_keeps_to_the_layers_that_its_root_lists() {
    let root = std::fs::read_to_string(src("reference/bridge").join("lib.rs")).unwrap();
    let layer = |module: &str| {
        let top = module.split("::").next().unwrap();
        root[..root.find(&format!("mod {top};")).unwrap_or(root.len())].matches("\n// ").count()
    };
    assert!(layer("time") < layer("worker"));
    for (from, to) in Imports::of(&src("reference/bridge")).pairs() {
        assert!(layer(&to) <= layer(&from), "{from} imports {to}");
    }
}

#[test]
fn a_circle_is_found_however_its_imports_are_written() {
    let circle = |inner: &str| {
        let src = tempfile::tempdir().unwrap();
        std::fs::create_dir(src.path().join("b")).unwrap();
        for (name, text) in [
            ("lib.rs", "mod a; pub mod b; mod c; pub use a::A; pub use c::C;"),
            ("a.rs", "use crate::b::{self, outer::Outer};"),
            ("b/mod.rs", "mod inner; pub mod outer;"),
            ("b/outer.rs", "use std::fmt;"),
            ("b/inner.rs", inner),
            ("c.rs", ""),
        ] {
            std::fs::write(src.path().join(name), text).unwrap();
        }
        Imports::of(src.path()).circle()
    };
    for inner in [
        "use crate::a::A;",
        "use crate::{C, a::{self as other}};",
        "use super::super::a::*;",
        "#[cfg(test)] use x::{y, z}; use crate::A;",
        "fn f() { println!(\"{}\", crate::a::g()); }",
    ] {
        assert_eq!(circle(inner).as_deref(), Some("a -> b -> a"), "{inner}");
    }
    for inner in ["use crate::C; // crate::a", "#[cfg(test)] mod tests { use crate::A; }"] {
        assert_eq!(circle(inner), None, "{inner}");
    }
}
