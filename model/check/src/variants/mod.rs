//! Known-bad variants. Each wraps the production machine and makes one mistake, to show that a
//! check can fail and that the requirement it breaks is needed.

mod answers;
mod balance;
mod deadlines;
mod feeds;
mod history;
mod lookup;
mod placement;
mod publishing;
mod receipts;
mod repair;
mod ring;
mod roster;
mod subscriptions;
mod wrap;

use tagring_machine::Step;
use tagring_watch::{Rule, judges, tie_broken_by};

use crate::properties::Property;
use crate::{Bounds, Faults, MODELS, Model};

/// A model, with the members, joins and faults that are enough there.
type Stage = (&'static str, u8, u8, Faults);

pub struct Variant {
    pub name: &'static str,
    pub about: &'static str,
    pub step: Step,
    shown_by: Stage,
    /// The property that fails, and the requirements that the mistake breaks unless that is a rule.
    pub(crate) fails: Property,
    pub(crate) requirements: &'static [&'static str],
    /// Properties that would fail too, and sooner. They are switched off, and tested one by one.
    pub(crate) also_fails: &'static [Property],
    /// Whether its trace is recorded as a scenario.
    pub(crate) is_scenario: bool,
}

/// A mistake that a rule for single steps catches.
const fn breach(
    name: &'static str,
    about: &'static str,
    rule: Rule,
    shown_by: Stage,
    step: Step,
) -> Variant {
    harm(name, about, &[], Property::Rule(rule), shown_by, step)
}

/// A mistake that is checked without the rules, so that its trace runs on to the harm that it does.
const fn harm(
    name: &'static str,
    about: &'static str,
    requirements: &'static [&'static str],
    fails: Property,
    shown_by: Stage,
    step: Step,
) -> Variant {
    Variant {
        name,
        about,
        step,
        shown_by,
        fails,
        requirements,
        also_fails: &[],
        is_scenario: false,
    }
}

impl Variant {
    /// Every variant, by chapter.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        let chapters = [
            ring::VARIANTS,
            lookup::VARIANTS,
            placement::VARIANTS,
            publishing::VARIANTS,
            receipts::VARIANTS,
            subscriptions::VARIANTS,
            feeds::VARIANTS,
            history::VARIANTS,
            repair::VARIANTS,
            balance::VARIANTS,
            roster::VARIANTS,
            deadlines::VARIANTS,
            answers::VARIANTS,
        ];
        chapters.into_iter().flatten()
    }

    /// The variant with this name, in any letter case.
    pub fn named(name: &str) -> Option<&'static Self> {
        Self::all().find(|variant| variant.name.eq_ignore_ascii_case(name.trim()))
    }

    /// A small model that the production machine passes and this variant fails.
    pub fn model(&self) -> Model {
        let (name, members, joins, faults) = self.shown_by;
        let model = Model::named(name).expect("a test runs each variant");
        Model {
            bounds: Bounds { members, joins, faults, ..model.bounds },
            about: self.about,
            ..model
        }
    }

    pub(crate) fn is_excused(&self, property: Property) -> bool {
        // The tie overlaps the other rules, which name a mistake more closely.
        matches!(property, Property::Rule(Rule::RingProof | Rule::HandOverProof))
            || self.also_fails.contains(&property)
            || property.rule().is_some() && self.fails.rule().is_none()
    }

    /// The properties that it fails. What a proof rejects has to break that proof's tie too.
    pub(crate) fn failures(&self) -> impl Iterator<Item = Property> {
        let tie = tie_broken_by(self.name).map(Property::Rule);
        [self.fails].into_iter().chain(self.also_fails.iter().copied()).chain(tie)
    }

    const fn also(self, also_fails: &'static [Property]) -> Self {
        Self { also_fails, ..self }
    }

    const fn recorded(self) -> Self {
        Self { is_scenario: true, ..self }
    }
}

/// The rules for this requirement, which the checker and `sim faults` both hold each step to.
pub fn rules_for(id: &str) -> Vec<&'static str> {
    let rules = Rule::ALL.iter().filter(|rule| judges(**rule, id) && !rule.is_over_rounds());
    rules.map(|rule| rule.text()).collect()
}

/// The properties that some variant fails by breaking this requirement, each with where it is
/// checked and the variants that show it.
pub fn properties_for(id: &str) -> Vec<String> {
    let mut shown: Vec<(Property, Vec<&str>)> = Vec::new();
    for variant in Variant::all() {
        let is_about = |property: &Property| match property.rule() {
            Some(rule) => judges(rule, id),
            None => variant.requirements.contains(&id),
        };
        for property in variant.failures().filter(is_about) {
            match shown.iter_mut().find(|(known, _)| *known == property) {
                Some((_, variants)) => variants.push(variant.name),
                None => shown.push((property, vec![variant.name])),
            }
        }
    }
    let describe = |(property, variants): (Property, Vec<&str>)| {
        let models = MODELS.iter().filter(|model| Property::of(model).contains(&property));
        let models: Vec<&str> = models.map(|model| model.name).collect();
        let places = match property {
            Property::Rule(rule) if rule.is_over_rounds() => "each step of every story".to_owned(),
            Property::Rule(_) => "each step of every model, and of `sim faults`".to_owned(),
            _ if models.len() == MODELS.len() => "every model".to_owned(),
            _ => models.join(", "),
        };
        format!("{} ({places}); fails for {}", property.text(), variants.join(", "))
    };
    shown.into_iter().map(describe).collect()
}
