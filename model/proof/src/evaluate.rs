//! Evaluates a proved step on what a real host did.

use crate::Proof;
use crate::syntax::Term;
use crate::theory::Theory;

/// One host before and after a step, in the words of a proof's `steps.smt2`.
///
/// The elements of a sort are numbered from 0, in the order of `below`. It is enough to have those
/// that are in some relation or constant, since no step says anything of the others.
pub trait Situation {
    fn size(&self, sort: &str) -> usize;
    fn constant(&self, name: &str) -> usize;
    /// A constant of sort `Bool` is a relation with no arguments.
    fn holds(&self, relation: &str, arguments: &[usize]) -> bool;
}

/// One step of a proof, with the definitions that it uses written out.
pub struct Definition {
    pub name: &'static str,
    formula: Formula,
}

enum Formula {
    Relation(&'static str, Vec<Element>),
    Below(Element, Element),
    Same(Element, Element),
    Not(Box<Formula>),
    All(Vec<Formula>),
    Any(Vec<Formula>),
    Iff(Box<[Formula; 2]>),
    If(Box<[Formula; 3]>),
    /// Over a sort, with the number of its variable.
    ForAll(&'static str, usize, Box<Formula>),
}

#[derive(Clone, Copy)]
enum Element {
    Variable(usize),
    Constant(&'static str),
}

/// How many variables may be bound at once, and how many arguments a relation may have.
const VARIABLES: usize = 4;

impl Definition {
    /// # Panics
    ///
    /// If the proof has no such step.
    pub fn of(proof: &Proof, name: &'static str) -> Self {
        let theory = Theory::read(&[proof.steps]);
        assert!(theory.function(name).is_some(), "{} has no step {name}", proof.name);
        let scope = Scope { theory: &theory, names: Vec::new(), bound: 0 };
        Self { name, formula: scope.formula(&Term::Word(name)) }
    }

    pub fn allows(&self, situation: &impl Situation) -> bool {
        self.formula.holds(situation, &mut [0; VARIABLES])
    }
}

impl Formula {
    fn holds(&self, at: &impl Situation, variables: &mut [usize; VARIABLES]) -> bool {
        let value = |element: &Element| match *element {
            Element::Variable(number) => variables[number],
            Element::Constant(name) => at.constant(name),
        };
        match self {
            Self::Relation(name, elements) => {
                let mut arguments = [0; VARIABLES];
                for (argument, element) in arguments.iter_mut().zip(elements) {
                    *argument = value(element);
                }
                at.holds(name, &arguments[..elements.len()])
            }
            Self::Below(a, b) => value(a) < value(b),
            Self::Same(a, b) => value(a) == value(b),
            Self::Not(inner) => !inner.holds(at, variables),
            Self::All(parts) => parts.iter().all(|part| part.holds(at, variables)),
            Self::Any(parts) => parts.iter().any(|part| part.holds(at, variables)),
            Self::Iff(sides) => sides[0].holds(at, variables) == sides[1].holds(at, variables),
            Self::If(parts) => {
                parts[if parts[0].holds(at, variables) { 1 } else { 2 }].holds(at, variables)
            }
            Self::ForAll(sort, number, body) => (0..at.size(sort)).all(|element| {
                variables[*number] = element;
                body.holds(at, variables)
            }),
        }
    }

    fn not(self) -> Self {
        Self::Not(self.into())
    }
}

/// What the names in a formula stand for.
#[derive(Clone)]
struct Scope<'a> {
    theory: &'a Theory,
    names: Vec<(&'static str, Element)>,
    bound: usize,
}

impl Scope<'_> {
    fn formula(&self, term: &Term<'static>) -> Formula {
        let (head, rest) = match term.items().split_first() {
            Some((head, rest)) => (head.word(), rest),
            None => (term.word(), &[][..]),
        };
        let parts = || rest.iter().map(|part| self.formula(part)).collect();
        match (head, rest) {
            ("and", _) => Formula::All(parts()),
            ("or", _) => Formula::Any(parts()),
            ("not", [a]) => self.formula(a).not(),
            ("=>", [a, b]) => Formula::Any(vec![self.formula(a).not(), self.formula(b)]),
            ("ite", [a, b, c]) => Formula::If([a, b, c].map(|part| self.formula(part)).into()),
            ("=", [a, b]) => match self.element(a).zip(self.element(b)) {
                Some((a, b)) => Formula::Same(a, b),
                None => Formula::Iff([a, b].map(|side| self.formula(side)).into()),
            },
            ("forall", [variables, body]) => self.for_all(variables.items(), body, false),
            ("exists", [variables, body]) => self.for_all(variables.items(), body, true).not(),
            _ => self.application(head, rest),
        }
    }

    fn for_all(&self, variables: &[Term<'static>], body: &Term<'static>, negated: bool) -> Formula {
        let Some((first, rest)) = variables.split_first() else {
            return if negated { self.formula(body).not() } else { self.formula(body) };
        };
        let mut inner = Self { bound: self.bound + 1, ..self.clone() };
        inner.names.push((first.items()[0].word(), Element::Variable(self.bound)));
        let body = inner.for_all(rest, body, negated);
        Formula::ForAll(first.items()[1].word(), self.bound, body.into())
    }

    fn application(&self, name: &'static str, arguments: &[Term<'static>]) -> Formula {
        let element = |term| self.element(term).expect("an argument is a variable or a constant");
        let elements: Vec<Element> = arguments.iter().map(element).collect();
        match self.theory.function(name) {
            Some(function) => {
                let parameters = function.parameters.items().iter().map(|p| p.items()[0].word());
                Self { names: parameters.zip(elements).collect(), ..*self }.formula(&function.body)
            }
            None if name == "below" => Formula::Below(elements[0], elements[1]),
            None => Formula::Relation(name, elements),
        }
    }

    fn element(&self, term: &Term<'static>) -> Option<Element> {
        if let Some((_, element)) = self.names.iter().rfind(|(name, _)| *name == term.word()) {
            return Some(*element);
        }
        let symbol = self.theory.symbols.iter().find(|symbol| symbol.name == term.word())?;
        (symbol.sort != "Bool").then_some(Element::Constant(symbol.name))
    }
}
