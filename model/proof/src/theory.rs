//! The declarations and definitions in a proof's files.

use crate::syntax::{self, Term};

#[derive(Default)]
pub(crate) struct Theory {
    pub(crate) sorts: Vec<&'static str>,
    pub(crate) symbols: Vec<Symbol>,
    pub(crate) functions: Vec<Function>,
    pub(crate) axioms: Vec<Term<'static>>,
}

/// A relation or a constant, which a state or a step gives its value.
pub(crate) struct Symbol {
    pub(crate) name: &'static str,
    pub(crate) arguments: Vec<&'static str>,
    pub(crate) sort: &'static str,
}

/// A formula with a name.
pub(crate) struct Function {
    pub(crate) name: &'static str,
    pub(crate) parameters: Term<'static>,
    pub(crate) body: Term<'static>,
}

impl Theory {
    /// The files are part of this crate, so a fault in one is a bug, which a test finds.
    pub(crate) fn read(files: &[&'static str]) -> Self {
        use Term::Word;
        let mut theory = Self::default();
        for command in files.iter().flat_map(|file| syntax::parse(file).expect("brackets match")) {
            match command.items() {
                [Word("declare-sort"), Word(name), Word("0")] => theory.sorts.push(name),
                [Word("declare-const"), Word(name), Word(sort)] => {
                    theory.symbols.push(Symbol { name, arguments: Vec::new(), sort });
                }
                [Word("declare-fun"), Word(name), arguments, Word(sort @ "Bool")] => {
                    let arguments = arguments.items().iter().map(Term::word).collect();
                    theory.symbols.push(Symbol { name, arguments, sort });
                }
                [Word("define-fun"), Word(name), parameters, Word("Bool"), body] => {
                    let (parameters, body) = (parameters.clone(), body.clone());
                    theory.functions.push(Function { name, parameters, body });
                }
                [Word("assert"), axiom] => theory.axioms.push(axiom.clone()),
                _ => panic!("a proof cannot have {command}"),
            }
        }
        theory
    }

    pub(crate) fn function(&self, name: &str) -> Option<&Function> {
        self.functions.iter().find(|function| function.name == name)
    }

    /// The sort that `below` orders.
    pub(crate) fn ordered_sort(&self) -> &'static str {
        let below = self.symbols.iter().find(|symbol| symbol.name == "below");
        below.expect("each proof declares it").arguments[0]
    }

    /// The theory as SMT-LIB. With `elements`, each sort has those and no others, in that order.
    pub(crate) fn script(&self, elements: Option<&[Vec<String>]>) -> String {
        let mut lines = vec!["(set-option :produce-models true)\n(set-logic ALL)".to_owned()];
        lines.extend(self.sorts.iter().map(|sort| format!("(declare-sort {sort} 0)")));
        for Symbol { name, arguments, sort } in &self.symbols {
            lines.push(format!("(declare-fun {name} ({}) {sort})", arguments.join(" ")));
        }
        for Function { name, parameters, body } in &self.functions {
            lines.push(format!("(define-fun {name} {parameters} Bool {body})"));
        }
        lines.extend(self.axioms.iter().map(|axiom| format!("(assert {axiom})")));
        let ordered = self.ordered_sort();
        lines.push(format!(
            "(assert (forall ((a {ordered}) (b {ordered})) (= (below a b) (not (or (= a b) (below b a))))))\n\
             (assert (forall ((a {ordered}) (b {ordered}) (c {ordered})) (=> (and (below a b) (below b c)) (below a c))))"
        ));
        for (sort, names) in self.sorts.iter().zip(elements.unwrap_or_default()) {
            lines.extend(names.iter().map(|name| format!("(declare-const {name} {sort})")));
            let choices: String = names.iter().map(|name| format!(" (= x {name})")).collect();
            lines.push(format!("(assert (forall ((x {sort})) (or false{choices})))"));
            if names.len() > 1 {
                lines.push(format!("(assert (distinct {}))", names.join(" ")));
            }
            for pair in names.windows(2).filter(|_| *sort == ordered) {
                lines.push(format!("(assert (below {} {}))", pair[0], pair[1]));
            }
        }
        lines.join("\n") + "\n"
    }
}
