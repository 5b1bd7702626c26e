//! The suite against the specification's index of requirements.

use std::collections::BTreeSet;

use tagring_runner::{Case, Kind, Suite};
use tagring_spec::requirement;

fn cases() -> Vec<Case> {
    Suite::load(tagring_cases::all(), None, 1).unwrap().cases
}

#[test]
fn each_requirement_is_the_main_subject_of_a_case_or_a_vector() {
    let cases = cases();
    let scripted = cases.iter().filter(|case| case.kind() != Kind::Scenario && !case.is_optional());
    let subjects: BTreeSet<&str> = scripted.map(|case| case.requirements[0].as_str()).collect();
    let ids = requirement::all().iter().map(|requirement| requirement.id);
    let untested: BTreeSet<_> = ids.filter(|id| !subjects.contains(id)).collect();
    assert_eq!(untested, BTreeSet::new());
}

/// A vector shows that a node can judge an address or a document, not that it does so.
#[test]
fn each_requirement_on_public_networks_is_the_main_subject_of_a_case() {
    let cases = cases();
    for requirement in requirement::all().iter().filter(|r| r.chapter == "public.md") {
        let tests =
            |case: &Case| case.kind() == Kind::Case && case.requirements[0] == requirement.id;
        assert!(cases.iter().any(tests), "{}", requirement.id);
    }
}

#[test]
fn each_cited_requirement_exists() {
    for case in cases() {
        for id in &case.requirements {
            assert_eq!(
                requirement::find(id).map(|found| found.id),
                Some(id.as_str()),
                "{}",
                case.id
            );
        }
    }
}

#[test]
fn ids_are_unique_and_need_no_quoting() {
    let mut seen = BTreeSet::new();
    for Case { id, .. } in cases() {
        assert!(id.bytes().all(|b| b.is_ascii_alphanumeric() || b"/-_.".contains(&b)), "{id}");
        assert!(seen.insert(id.to_lowercase()), "{id} is there twice");
    }
}
