//! What a check reports.

use tagring_check::{Model, Options, Report, Variant, Verdict, check, junit};

fn run(model: Model, variant: Option<&Variant>) -> Report {
    check(model, Options { variant, ..Options::default() }).unwrap()
}

#[test]
fn traces_read_as_steps() {
    for name in ["original-chord", "trusting-holder", "lowest-horizon", "restless", "no-fall-back"]
    {
        let variant = Variant::named(name).unwrap();
        let report = Report { seconds: 0.0, ..run(variant.model(), Some(variant)) };
        insta::assert_snapshot!(name, report);
        assert!(junit(&[report]).contains("<failure"));
    }
}

#[test]
fn a_run_that_is_cut_short_is_not_a_pass() {
    let report =
        check(Model::named("joins").unwrap(), Options { max_states: 500, ..Options::default() })
            .unwrap();
    assert_eq!((report.verdict, report.exhausted), (Verdict::Capped, false));
}

#[test]
fn a_count_that_differs_from_the_pinned_one_fails() {
    let mut report = run(Model::named("rejoin").unwrap(), None);
    report.hold_to_pinned_count();
    assert_eq!(report.verdict, Verdict::Pass, "{report}");
    assert_eq!(report.to_string().lines().count(), 1);
    assert!(format!("{report:#}").contains("assumes"));
    report.states -= 1;
    report.hold_to_pinned_count();
    assert_eq!(report.verdict, Verdict::Fail);
    assert!(report.to_string().contains("does not show that the change is right"));
}
