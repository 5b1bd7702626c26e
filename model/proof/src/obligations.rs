//! What a solver has to decide for a proof to stand.

use crate::solver::Answer;
use crate::syntax::{self, Term};
use crate::theory::{Function, Theory};
use crate::{Error, Proof, Solver, Variant, counterexample};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Proved,
    Failed,
    /// The solver gave up.
    Unknown,
}

pub struct Outcome {
    pub verdict: Verdict,
    /// How many obligations held.
    pub obligations: usize,
    /// The obligation that failed or is undecided.
    pub failure: Option<String>,
    /// A state and a step that break it, one relation a line.
    pub counterexample: Vec<String>,
}

struct Obligation {
    text: String,
    assertions: String,
    /// Whether the assertions have to be satisfiable. If not, they describe a counterexample.
    is_guard: bool,
}

/// Decides a proof, or a variant of it, up to the first obligation that does not hold.
/// `progress` gets how many have held, and how many there are.
pub fn prove(
    proof: &Proof,
    variant: Option<&Variant>,
    solver: Solver,
    progress: impl Fn(usize, usize),
) -> Result<Outcome, Error> {
    let theory = theory(proof, variant);
    let (script, obligations) = (theory.script(None), obligations(proof, &theory));
    let mut outcome = Outcome {
        verdict: Verdict::Proved,
        obligations: 0,
        failure: None,
        counterexample: Vec::new(),
    };
    for Obligation { text, assertions, is_guard } in &obligations {
        progress(outcome.obligations, obligations.len());
        outcome.verdict =
            match (solver.ask(&format!("{script}{assertions}(check-sat)\n"))?, is_guard) {
                (Answer::Sat(_), true) | (Answer::Unsat, false) => {
                    outcome.obligations += 1;
                    continue;
                }
                (Answer::Unknown, _) => Verdict::Unknown,
                (Answer::Unsat, true) => Verdict::Failed,
                (Answer::Sat(_), false) => {
                    outcome.counterexample = counterexample::find(&theory, assertions, solver)?;
                    Verdict::Failed
                }
            };
        outcome.failure = Some(text.clone());
        break;
    }
    Ok(outcome)
}

fn theory(proof: &Proof, variant: Option<&Variant>) -> Theory {
    let mut theory = Theory::read(&[proof.steps, proof.system, proof.invariant]);
    if let Some(Variant { definition, becomes, .. }) = variant {
        let changed = theory.functions.iter_mut().find(|function| function.name == *definition);
        changed.expect("a test reads each variant").body =
            syntax::parse(becomes).expect("brackets match").remove(0);
    }
    theory
}

fn obligations(proof: &Proof, theory: &Theory) -> Vec<Obligation> {
    let mut conjuncts = Theory::read(&[proof.invariant]).functions;
    conjuncts.retain(|conjunct| conjunct.name != "goal");
    let invariant: String = conjuncts.iter().map(|c| format!("(assert {})\n", c.name)).collect();
    let mut all = Vec::new();
    let mut add = |text, assertions, is_guard| all.push(Obligation { text, assertions, is_guard });

    add("there is a start".to_owned(), "(assert start)\n".to_owned(), true);
    for Function { name, .. } in &conjuncts {
        add(
            format!("the start has {name}"),
            format!("(assert start)\n(assert (not {name}))\n"),
            false,
        );
    }
    for step in theory.functions.iter().filter_map(|function| function.name.strip_prefix("do-")) {
        let taken = format!("{invariant}(assert do-{step})\n");
        // A step that can never be taken would keep any invariant.
        add(format!("`{step}` can be taken"), taken.clone(), true);
        for Function { name, body, .. } in &conjuncts {
            let after = after(theory, step, body);
            // The step changes nothing that this conjunct reads.
            if after != *body {
                add(
                    format!("`{step}` keeps {name}"),
                    format!("{taken}(assert (not {after}))\n"),
                    false,
                );
            }
        }
    }
    add("the invariant gives the goal".to_owned(), invariant + "(assert (not goal))\n", false);
    all
}

/// The formula, about the state after a step. So an invariant may read the state only directly,
/// and not through a definition.
fn after(theory: &Theory, step: &str, formula: &Term<'static>) -> Term<'static> {
    formula.renamed(&|word| {
        let update = |prefix| theory.function(&format!("{prefix}.{word}"));
        update(step).or_else(|| update("each")).map_or(word, |function| function.name)
    })
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;
    use crate::PROOFS;

    fn words(term: &Term<'static>) -> Vec<&'static str> {
        let words = RefCell::new(Vec::new());
        term.renamed(&|word| {
            words.borrow_mut().push(word);
            word
        });
        words.into_inner()
    }

    /// No solver would notice these mistakes: the relation would silently stay as it was.
    #[test]
    fn updates_reach_the_invariant() {
        for proof in PROOFS {
            let theory = theory(proof, None);
            let updates = || theory.functions.iter().filter_map(|f| f.name.split_once('.'));
            for (step, relation) in updates() {
                assert!(
                    step == "each" || theory.function(&format!("do-{step}")).is_some(),
                    "{step}"
                );
                assert!(theory.symbols.iter().any(|symbol| symbol.name == relation), "{relation}");
            }
            let own = Theory::read(&[proof.steps]).symbols;
            let conjuncts = Theory::read(&[proof.invariant]).functions;
            let mut read: Vec<_> = conjuncts.iter().flat_map(|c| words(&c.body)).collect();
            while let Some(word) = read.pop() {
                assert!(own.iter().all(|s| s.name.strip_suffix('+') != Some(word)), "{word}");
                for inner in theory.function(word).map(|f| words(&f.body)).unwrap_or_default() {
                    assert!(
                        updates().all(|(_, relation)| relation != inner),
                        "{word} reads {inner}"
                    );
                    read.push(inner);
                }
            }
        }
    }

    #[test]
    fn each_variant_changes_its_proof() {
        for proof in PROOFS {
            for variant in proof.variants {
                assert_ne!(
                    theory(proof, Some(variant)).script(None),
                    theory(proof, None).script(None)
                );
            }
        }
    }
}
