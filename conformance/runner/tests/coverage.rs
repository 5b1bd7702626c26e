//! The suite against the specification's index of requirements.

use std::collections::BTreeSet;

use tagring_runner::{Case, Kind, Suite, UNSEEN};
use tagring_spec::requirement;

fn cases() -> Vec<Case> {
    Suite::load(None, 1).unwrap().cases
}

/// The only exceptions are those that say why they cannot be seen.
#[test]
fn each_requirement_is_the_main_subject_of_a_case_or_a_vector() {
    let cases = cases();
    let scripted = cases.iter().filter(|case| case.kind() != Kind::Scenario && !case.is_optional());
    let subjects: BTreeSet<&str> = scripted.map(|case| case.requirements[0].as_str()).collect();
    let ids = requirement::all().iter().map(|requirement| requirement.id);
    let untested: BTreeSet<_> = ids.filter(|id| !subjects.contains(id)).collect();
    assert_eq!(untested, UNSEEN.map(|(id, _)| id).into());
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
