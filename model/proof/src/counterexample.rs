//! Finds a small state in which an obligation fails, and writes it the same way for either solver.

use crate::solver::Answer;
use crate::syntax::{self, Term};
use crate::theory::{Symbol, Theory};
use crate::{Error, Solver};

/// The most elements of one sort that a reader could follow.
const LARGEST: usize = 6;

/// One line for each sort, and for each symbol that holds of anything. Empty if there is no small one.
pub(crate) fn find(
    theory: &Theory,
    assertions: &str,
    solver: Solver,
) -> Result<Vec<String>, Error> {
    let within = |sizes: &[usize]| Universe::new(theory, sizes, assertions);
    for size in 1..=LARGEST {
        let mut sizes = vec![size; theory.sorts.len()];
        let Some(mut truths) = within(&sizes).solve("true", solver)? else { continue };
        for sort in 0..sizes.len() {
            while sizes[sort] > 1 {
                let mut fewer = sizes.clone();
                fewer[sort] -= 1;
                let Some(found) = within(&fewer).solve("true", solver)? else { break };
                (sizes, truths) = (fewer, found);
            }
        }
        // A solver fills relations freely, so ask for less until all that is left matters.
        let universe = within(&sizes);
        while let Some(found) = universe.solve(&universe.less_than(&truths), solver)? {
            truths = found;
        }
        return Ok(universe.describe(theory, &truths));
    }
    Ok(Vec::new())
}

/// An obligation, with a given number of elements in each sort.
struct Universe {
    elements: Vec<Vec<String>>,
    facts: Vec<Fact>,
    script: String,
}

/// That a constant is a certain element, or that a relation holds of certain elements.
struct Fact {
    symbol: &'static str,
    is_relation: bool,
    elements: String,
    formula: String,
}

impl Universe {
    fn new(theory: &Theory, sizes: &[usize], assertions: &str) -> Self {
        let names = |sort: &str| -> Vec<String> {
            let size = theory.sorts.iter().position(|s| *s == sort).map_or(0, |place| sizes[place]);
            (1..=size).map(|number| format!("{}{number}", sort[..1].to_lowercase())).collect()
        };
        let mut facts = Vec::new();
        for Symbol { name, arguments, sort } in theory.symbols.iter().filter(|s| s.name != "below")
        {
            let is_relation = *sort == "Bool";
            let mut tuples = if is_relation { vec![String::new()] } else { names(sort) };
            for sort in arguments {
                let longer = |start| names(sort).into_iter().map(move |e| format!("{start} {e}"));
                tuples = tuples.iter().flat_map(longer).collect();
            }
            for tuple in tuples {
                let formula = match (is_relation, arguments.is_empty()) {
                    (false, _) => format!("(= {name} {tuple})"),
                    (true, false) => format!("({name}{tuple})"),
                    (true, true) => name.to_string(),
                };
                let elements = if tuple.is_empty() { "yes" } else { tuple.trim() }.to_owned();
                facts.push(Fact { symbol: name, is_relation, elements, formula });
            }
        }
        let elements: Vec<_> = theory.sorts.iter().map(|sort| names(sort)).collect();
        Self { script: theory.script(Some(&elements)) + assertions, elements, facts }
    }

    /// Whether each fact is true, in some state that meets the condition too.
    fn solve(&self, condition: &str, solver: Solver) -> Result<Option<Vec<bool>>, Error> {
        let formulas: String = self.facts.iter().map(|fact| format!(" {}", fact.formula)).collect();
        let query = format!("(assert {condition})\n(check-sat)\n(get-value ({formulas}))\n");
        let Answer::Sat(printed) = solver.ask(&(self.script.clone() + &query))? else {
            return Ok(None);
        };
        let terms = syntax::parse(&printed).unwrap_or_default();
        let pairs = terms.first().map(Term::items).unwrap_or_default();
        let truths: Vec<bool> =
            pairs.iter().filter_map(|pair| pair.items().last()?.word().parse().ok()).collect();
        if truths.len() != self.facts.len() {
            return Err(Error::Unreadable(solver.name(), printed));
        }
        Ok(Some(truths))
    }

    /// That the relations hold of nothing new, and not of all that they held of.
    fn less_than(&self, truths: &[bool]) -> String {
        let those = |wanted: bool| -> String {
            let facts = self.facts.iter().zip(truths);
            let facts = facts.filter(|(fact, truth)| fact.is_relation && **truth == wanted);
            facts.map(|(fact, _)| format!(" {}", fact.formula)).collect()
        };
        format!("(not (or (and true true{}){} false))", those(true), those(false))
    }

    fn describe(&self, theory: &Theory, truths: &[bool]) -> Vec<String> {
        let mut lines = Vec::new();
        for (&sort, names) in theory.sorts.iter().zip(&self.elements) {
            let gap = if sort == theory.ordered_sort() { " < " } else { ", " };
            lines.push(format!("{sort}: {}", names.join(gap)));
        }
        let held = self.facts.iter().zip(truths).filter(|(_, truth)| **truth);
        let held: Vec<&Fact> = held.map(|(fact, _)| fact).collect();
        for facts in held.chunk_by(|a, b| a.symbol == b.symbol) {
            let tuples: Vec<&str> = facts.iter().map(|fact| fact.elements.as_str()).collect();
            lines.push(format!("{}: {}", facts[0].symbol, tuples.join(", ")));
        }
        lines
    }
}
