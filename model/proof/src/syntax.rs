//! Reads and writes the S-expressions of SMT-LIB.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Term<'a> {
    Word(&'a str),
    List(Vec<Term<'a>>),
}

/// `None` if the brackets do not match.
pub(crate) fn parse(text: &str) -> Option<Vec<Term<'_>>> {
    let mut open = vec![Vec::new()];
    let code = text.lines().flat_map(|line| line.split(';').next());
    for piece in code.flat_map(|line| line.split_inclusive(['(', ')'])) {
        let words = piece.trim_end_matches(['(', ')']).split_whitespace();
        open.last_mut()?.extend(words.map(Term::Word));
        if piece.ends_with('(') {
            open.push(Vec::new());
        } else if piece.ends_with(')') {
            let list = open.pop()?;
            open.last_mut()?.push(Term::List(list));
        }
    }
    open.pop().filter(|_| open.is_empty())
}

impl<'a> Term<'a> {
    /// Empty for a list.
    pub(crate) fn word(&self) -> &'a str {
        match self {
            Self::Word(word) => word,
            Self::List(_) => "",
        }
    }

    /// Empty for a word.
    pub(crate) fn items(&self) -> &[Self] {
        match self {
            Self::Word(_) => &[],
            Self::List(items) => items,
        }
    }

    pub(crate) fn renamed(&self, rename: &impl Fn(&'a str) -> &'a str) -> Self {
        match self {
            Self::Word(word) => Self::Word(rename(word)),
            Self::List(items) => {
                Self::List(items.iter().map(|item| item.renamed(rename)).collect())
            }
        }
    }
}

impl fmt::Display for Term<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Word(word) => f.write_str(word),
            Self::List(items) => {
                let items: Vec<String> = items.iter().map(Self::to_string).collect();
                write!(f, "({})", items.join(" "))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_brackets_have_to_match() {
        let terms = parse("(a (b\n c)) ; (d\n()").unwrap();
        assert_eq!(terms.iter().map(Term::to_string).collect::<Vec<_>>(), ["(a (b c))", "()"]);
        assert_eq!((parse("(a"), parse("a)")), (None, None));
    }
}
