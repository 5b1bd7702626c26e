//! Each property holds for the machine, and fails for its known-bad variant.

use tagring_machine::PRODUCTION;
use tagring_sim::faults::{PROPERTIES, VARIANTS, Variant};

#[test]
fn the_machine_has_each_property() {
    let checks =
        PROPERTIES.iter().flat_map(|p| (1..=4).map(|seed| (seed, p.check(seed, PRODUCTION))));
    let failures: Vec<_> = checks.filter(|(_, verdict)| verdict.is_err()).collect();
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn each_property_fails_for_its_variant() {
    let mut wrong = Vec::new();
    for property in PROPERTIES {
        let step = Variant::named(property.variant).unwrap().step;
        for seed in 1..=2 {
            let verdict = property.check(seed, step);
            if !verdict.as_ref().is_err_and(|failure| failure.contains(property.text)) {
                wrong.push((property.variant, seed, verdict));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn each_property_cites_a_requirement_and_each_variant_has_a_property() {
    for id in PROPERTIES.iter().map(|property| property.requirement) {
        assert!(tagring_spec::requirement::find(id).is_some(), "{id}");
    }
    for name in VARIANTS.iter().map(|variant| variant.name) {
        assert!(PROPERTIES.iter().any(|property| property.variant == name), "{name}");
    }
}
