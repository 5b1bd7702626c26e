//! Compares the requirements and the cases of two bundles.

use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{Error, folder};

/// Requirements by their IDs, and then cases by theirs. `Display` gives a line for each.
#[derive(Debug, Default, PartialEq, Eq, Serialize)]
pub struct Diff {
    pub added: Vec<String>,
    pub changed: Vec<String>,
    pub removed: Vec<String>,
    /// The cases that were changed or removed although the version of the specification is the same.
    pub broken: Vec<String>,
}

#[derive(Default)]
struct Bundle {
    requirements: BTreeMap<String, Fields>,
    /// Each with its version of the specification.
    cases: BTreeMap<String, (String, Fields)>,
}

type Fields = Map<String, Value>;

/// A requirement or a case, of any version.
#[derive(Deserialize)]
struct Named {
    #[serde(alias = "id")]
    name: String,
    #[serde(flatten)]
    fields: Fields,
}

#[derive(Deserialize)]
struct Vectors {
    spec_version: String,
    function: String,
    cases: Vec<Named>,
}

#[derive(Deserialize)]
struct Scenario {
    spec_version: String,
    #[serde(flatten)]
    case: Named,
}

pub fn diff(old: &Path, new: &Path) -> Result<Diff, Error> {
    let (old, new, mut diff) = (Bundle::read(old)?, Bundle::read(new)?, Diff::default());
    diff.compare(&old.requirements, &new.requirements, |a, b| a == b);
    diff.compare(&old.cases, &new.cases, |a, b| a.1 == b.1);
    let is_current = |version| new.cases.values().any(|(other, _)| other == version);
    let was_permanent = |name: &&String| old.cases.get(*name).is_some_and(|it| is_current(&it.0));
    diff.broken = diff.changed.iter().chain(&diff.removed).filter(was_permanent).cloned().collect();
    Ok(diff)
}

impl Bundle {
    fn read(dir: &Path) -> Result<Self, Error> {
        let (mut bundle, vectors) = (Self::default(), dir.join("vectors"));
        for Named { name, fields } in read::<Vec<Named>>(&dir.join("requirements.json"))? {
            bundle.requirements.insert(name, fields);
        }
        for path in folder::entries(&vectors) {
            let path = path?;
            if path.extension().is_none_or(|extension| extension != "json") {
                continue;
            } else if path.starts_with("scenarios") {
                let Scenario { spec_version, case } = read(&vectors.join(path))?;
                bundle.cases.insert(format!("scenario/{}", case.name), (spec_version, case.fields));
                continue;
            }
            let Vectors { spec_version, function, cases } = read(&vectors.join(path))?;
            for Named { name, fields } in cases {
                bundle
                    .cases
                    .insert(format!("vector/{function}/{name}"), (spec_version.clone(), fields));
            }
        }
        Ok(bundle)
    }
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let limit = folder::MAX_FILE >> 20;
    let content =
        folder::read(path)?.ok_or(format!("it is not a plain file of at most {limit} MiB"));
    let parsed = content.and_then(|it| serde_json::from_slice(&it).map_err(|e| e.to_string()));
    // A fault may quote a value as long as the whole file.
    parsed.map_err(|fault| Error::Content {
        path: path.into(),
        fault: fault.chars().take(300).collect(),
    })
}

impl Diff {
    fn compare<T>(
        &mut self,
        old: &BTreeMap<String, T>,
        new: &BTreeMap<String, T>,
        same: fn(&T, &T) -> bool,
    ) {
        for (name, item) in new {
            match old.get(name) {
                None => self.added.push(name.clone()),
                Some(earlier) if !same(earlier, item) => self.changed.push(name.clone()),
                Some(_) => {}
            }
        }
        self.removed.extend(old.keys().filter(|name| !new.contains_key(*name)).cloned());
    }
}

impl fmt::Display for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { added, changed, removed, broken } = self;
        for (change, names) in [("added", added), ("changed", changed), ("removed", removed)] {
            names.iter().try_for_each(|name| writeln!(f, "{change}: {}", name.escape_debug()))?;
        }
        let [added, changed, removed] = [added, changed, removed].map(Vec::len);
        write!(f, "{added} added, {changed} changed, {removed} removed.")?;
        if !broken.is_empty() {
            let count = broken.len();
            write!(
                f,
                "\nA case is permanent within a version of the specification. That is broken for {count}."
            )?;
        }
        Ok(())
    }
}
