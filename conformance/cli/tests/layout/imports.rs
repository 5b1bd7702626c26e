//! Which of a crate's files import which, read from the tokens in its `src` folder.
//!
//! Any path counts, also in an expression or a macro. A name that is imported from a module that
//! itself imports it counts for the file that defines it. Tests do not count, and neither does a
//! method call on a type whose `impl` is in another file.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path from the crate's root.
type Name = Vec<String>;
type Graph = BTreeMap<Name, BTreeSet<Name>>;

#[derive(Default)]
struct File {
    /// As they are written.
    paths: Vec<Name>,
    /// The path behind each name that a `use` brings in.
    uses: BTreeMap<String, Name>,
}

pub(crate) struct Imports(Graph);

impl Imports {
    pub(crate) fn of(src: &Path) -> Self {
        let mut files = BTreeMap::new();
        let root =
            ["lib.rs", "main.rs"].map(|name| src.join(name)).into_iter().find(|p| p.exists());
        load(&root.expect("a crate's root"), src, Name::new(), &mut files);
        let imported = |(module, file): (&Name, &File)| {
            let homes = file.paths.iter().filter_map(|path| home(&files, module, path));
            (module.clone(), homes.filter(|home| home != module).collect())
        };
        Self(files.iter().map(imported).collect())
    }

    /// Each import, as two modules such as `http::inbox`. The root is `crate`.
    pub(crate) fn pairs(&self) -> Vec<(String, String)> {
        self.0.iter().flat_map(|(from, all)| all.iter().map(|to| (show(from), show(to)))).collect()
    }

    /// A circle among the files, or among the files and folders that lie side by side.
    pub(crate) fn circle(&self) -> Option<String> {
        let mut siblings = Graph::new();
        for (from, all) in &self.0 {
            for to in all {
                if let Some(fork) = from.iter().zip(to).position(|(a, b)| a != b) {
                    siblings.entry(from[..=fork].into()).or_default().insert(to[..=fork].into());
                }
            }
        }
        circle(self.0.clone()).or_else(|| circle(siblings))
    }
}

fn circle(mut graph: Graph) -> Option<String> {
    // When all that imports nothing more has been taken away, any walk comes round.
    while let Some((leaf, _)) =
        graph.iter().find(|(_, all)| all.iter().all(|to| !graph.contains_key(to)))
    {
        graph.remove(&leaf.clone());
    }
    let mut walk = vec![graph.keys().next()?];
    loop {
        let next = graph[*walk.last()?].iter().find(|to| graph.contains_key(*to))?;
        let start = walk.iter().position(|seen| *seen == next);
        walk.push(next);
        if let Some(start) = start {
            return Some(
                walk[start..].iter().map(|name| show(name)).collect::<Vec<_>>().join(" -> "),
            );
        }
    }
}

fn show(name: &[String]) -> String {
    if name.is_empty() { "crate".into() } else { name.join("::") }
}

/// The file that defines what `path` names in `module`. None if it is another crate's.
fn home(files: &BTreeMap<Name, File>, module: &Name, path: &[String]) -> Option<Name> {
    let mut at = module.clone();
    for (place, step) in path.iter().enumerate() {
        let child = [&at[..], std::slice::from_ref(step)].concat();
        match step.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if files.contains_key(&child) => at = child,
            _ => {
                return match files[&at].uses.get(step).filter(|used| used[0] != *step) {
                    Some(used) => home(files, &at, &[used, &path[place + 1..]].concat()),
                    None => (place > 0).then_some(at),
                };
            }
        }
    }
    Some(at)
}

fn load(path: &Path, dir: &Path, module: Name, files: &mut BTreeMap<Name, File>) {
    let tokens = std::fs::read_to_string(path).unwrap().parse().unwrap();
    let (mut file, mut children) = (File::default(), Vec::new());
    scan(tokens, &mut file, &mut children);
    for child in children {
        let (plain, dir) = (dir.join(format!("{child}.rs")), dir.join(&child));
        let path = if plain.exists() { plain } else { dir.join("mod.rs") };
        load(&path, &dir, [module.clone(), vec![child]].concat(), files);
    }
    files.insert(module, file);
}

fn scan(tokens: TokenStream, file: &mut File, children: &mut Vec<String>) {
    let tokens: Vec<_> = tokens.into_iter().collect();
    let is_end = |token: &TokenTree| is(token, ";");
    let mut rest = &tokens[..];
    while let [token, after @ ..] = rest {
        rest = after;
        match (token, after) {
            (TokenTree::Group(group), _) if group.stream().to_string() == "cfg (test)" => {
                let is_use = after.iter().take(3).any(|token| is(token, "use"));
                let is_body = |token: &TokenTree| matches!(token, TokenTree::Group(body) if body.delimiter() == Delimiter::Brace);
                let end =
                    after.iter().position(|token| is_end(token) || (!is_use && is_body(token)));
                rest = end.map_or(&[], |end| &after[end + 1..]);
            }
            (TokenTree::Group(group), _) => scan(group.stream(), file, children),
            (_, [name, end, ..]) if is(token, "mod") && is_end(end) => {
                children.push(name.to_string())
            }
            (_, [next, ..]) if is(token, "use") && !is(next, "<") => {
                let end = after.iter().position(is_end).unwrap_or(after.len());
                use_tree(Name::new(), &after[..end], file);
                rest = &after[end..];
            }
            (TokenTree::Ident(first), _) => {
                let mut path = vec![first.to_string()];
                while let [a, b, TokenTree::Ident(step), after @ ..] = rest
                    && is(a, ":")
                    && is(b, ":")
                {
                    path.push(step.to_string());
                    rest = after;
                }
                if path.len() > 1 {
                    file.paths.push(path);
                }
            }
            _ => {}
        }
    }
}

fn use_tree(mut path: Name, tokens: &[TokenTree], file: &mut File) {
    let (tree, alias) = match tokens {
        [] => return,
        [tree @ .., word, alias] if is(word, "as") => (tree, Some(alias.to_string())),
        tree => (tree, None),
    };
    for token in tree {
        match token {
            TokenTree::Ident(step) if step != "self" => path.push(step.to_string()),
            TokenTree::Group(group) => {
                let inner: Vec<_> = group.stream().into_iter().collect();
                let branches = inner.split(|token| is(token, ","));
                return branches.for_each(|branch| use_tree(path.clone(), branch, file));
            }
            _ => {}
        }
    }
    if !tree.last().is_some_and(|last| is(last, "*")) {
        file.uses.extend(alias.or(path.last().cloned()).map(|name| (name, path.clone())));
    }
    file.paths.push(path);
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}
