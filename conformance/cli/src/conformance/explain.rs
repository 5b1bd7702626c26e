//! `explain`: from a requirement to what covers it, and from a case to what it does.

use std::process::ExitCode;

use serde_json::json;
use tagring_proof::PROOFS;
use tagring_runner::report::printable;
use tagring_runner::{Case, Kind, Suite};
use tagring_sim::faults::{PROPERTIES, Property};
use tagring_spec::requirement::{self, Requirement};

use super::Session;

/// How many steps of a case are shown, and how many characters of each.
const SHOWN_STEPS: usize = 60;
const STEP_WIDTH: usize = 160;

pub(super) fn run(id: &str, as_json: bool) -> anyhow::Result<ExitCode> {
    let suite = Suite::load(tagring_cases::all(), None, super::RANDOM.into())?;
    let case = suite.cases.iter().find(|case| case.id.eq_ignore_ascii_case(id.trim()));
    let text = match (requirement::find(id), case) {
        (Some(requirement), _) => coverage(requirement, &suite, as_json),
        (None, Some(case)) => description(case, &suite, as_json)?,
        (None, None) => {
            eprintln!(
                "error: there is no requirement or case {id:?}. A requirement's ID is such as \
                 RING-10, and `tagring test --list` shows the cases"
            );
            return Ok(ExitCode::FAILURE);
        }
    };
    super::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

/// The steps come from a run on the reference node, so they cannot differ from the case.
fn description(case: &Case, suite: &Suite, as_json: bool) -> anyhow::Result<String> {
    let cited: Vec<_> = case.requirements.iter().filter_map(|id| requirement::find(id)).collect();
    let mut options = Session::for_a_transcript().options(&["test"])?;
    options.selection.filters = vec![case.id.clone()];
    let run = tagring_runner::run(suite, &options, &|_, _| ());
    let steps = run.as_ref().map_or(&[][..], |report| &report.results[0].steps);
    if as_json {
        let fields = json!({ "id": case.id, "requirements": cited, "steps": steps });
        return Ok(format!("{fields:#}\n"));
    }
    let paragraphs: Vec<_> = cited.into_iter().map(paragraph).collect();
    let mut text = format!("{} tests:\n\n{}\n", case.id, paragraphs.join("\n"));
    if let Err(error) = &run {
        return Ok(text + &format!("Its steps cannot be shown here, since {error}\n"));
    }
    text += "With the reference node, it goes like this:\n\n";
    for line in steps.iter().take(SHOWN_STEPS).flat_map(|step| step.lines()) {
        let cut = if line.chars().count() > STEP_WIDTH { "..." } else { "" };
        text += &printable(&format!("  {line:.STEP_WIDTH$}{cut}\n"));
    }
    if steps.len() > SHOWN_STEPS {
        text += &format!("  and {} more steps\n", steps.len() - SHOWN_STEPS);
    }
    Ok(text
        + &format!("\n`tagring test --filter {} --transcript` shows every exchange.\n", case.id))
}

fn coverage(requirement: &Requirement, suite: &Suite, as_json: bool) -> String {
    let citing = |kind: Kind| -> Vec<String> {
        let of_kind = suite.cases.iter().filter(|case| case.kind() == kind);
        let cases = of_kind.filter(|case| case.requirements.iter().any(|id| id == requirement.id));
        cases.map(|case| case.id.clone()).collect()
    };
    let proofs = || PROOFS.into_iter().filter(|proof| proof.requirements.contains(&requirement.id));
    let proved: Vec<_> = proofs().map(|proof| format!("{}: {}", proof.name, proof.claim)).collect();
    let assumed = proofs().flat_map(|proof| proof.assumptions).map(ToString::to_string).collect();
    let checked = tagring_check::properties_for(requirement.id);
    let rules = tagring_check::variants::rules_for(requirement.id).into_iter().map(String::from);
    let scenes = PROPERTIES.iter().filter(|property| property.requirement == requirement.id);
    let scenes = scenes.map(|Property { text, variant, .. }| {
        format!("{text} (a scene of `sim faults`); fails for {variant}")
    });
    let simulated: Vec<String> = rules.chain(scenes).collect();
    let answer = |is_empty: bool| if is_empty { "no" } else { "yes" };
    let standing = format!(
        "\nPart of a proof: {}. Checked within bounds: {}. Simulated: {}.\n",
        answer(proved.is_empty()),
        answer(checked.is_empty()),
        answer(simulated.is_empty())
    );
    let lists = [
        ("proofs", proved),
        ("assumed", assumed),
        ("properties", checked),
        ("simulated", simulated),
        ("cases", citing(Kind::Case)),
        ("scenarios", citing(Kind::Scenario)),
        ("vectors", citing(Kind::Vector)),
    ];
    if as_json {
        let mut fields = json!(requirement);
        lists.iter().for_each(|(name, ids)| fields[name] = json!(ids));
        return format!("{fields:#}\n");
    }
    let section = |(name, ids): &(&str, Vec<String>)| {
        (!ids.is_empty()).then(|| format!("\n{name} ({}):\n  {}\n", ids.len(), ids.join("\n  ")))
    };
    paragraph(requirement) + &standing + &lists.iter().filter_map(section).collect::<String>()
}

fn paragraph(Requirement { id, profiles, chapter, text, .. }: &Requirement) -> String {
    let profiles: Vec<_> = profiles.iter().map(|profile| profile.as_str()).collect();
    format!("{id} ({}), in spec/{chapter}\n{text}\n", profiles.join(", "))
}
