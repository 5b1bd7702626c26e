//! Reading vector files, and putting a vector to an adapter.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tagring_spec::SPEC_VERSION;
use tagring_spec::adapter::{Op, UNSUPPORTED};
use tagring_spec::vector::{Expected, SCHEMA, Vector, VectorFile};

use crate::adapter::Pool;
use crate::error::{Check, Stop, excerpt};
use crate::suite::Body;
use crate::{Case, Error, Failure, scenario};

/// Parsed JSON can take 50 times its size, so a file and a folder of them are bounded.
const MAX_FILE: usize = 2 << 20;
const MAX_FOLDER: usize = 8 << 20;

/// Reads a file that a user has named.
pub(crate) fn read_file(path: &Path) -> Result<String, Error> {
    let mut bytes = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(MAX_FILE as u64 + 1).read_to_end(&mut bytes))
        .map_err(|cause| Error::file(path, cause))?;
    if bytes.len() > MAX_FILE {
        return Err(Error::file(path, format!("it is over the limit of {} MiB", MAX_FILE >> 20)));
    }
    String::from_utf8(bytes).map_err(|cause| Error::file(path, format!("not UTF-8: {cause}")))
}

/// The vectors and the scenarios of a bundle or a plain folder, or else the embedded ones.
pub(crate) fn load(folder: Option<&Path>) -> Result<(Vec<Case>, Vec<Case>), Error> {
    let embedded = || tagring_vectors::FILES.iter().map(|&(path, text)| (path.into(), text.into()));
    let files = folder.map_or_else(|| Ok(embedded().collect()), read_folder)?;
    let (mut vectors, mut scenarios) = (Vec::new(), Vec::new());
    let mut ids = BTreeSet::new();
    for (path, text, is_scenario) in files.into_iter().map(|(path, text): (PathBuf, String)| {
        let is_scenario = path.parent().is_some_and(|parent| parent.ends_with("scenarios"));
        (path, text, is_scenario)
    }) {
        let cases =
            if is_scenario { scenario::read(&text).map(|case| vec![case]) } else { read(&text) };
        for case in cases.map_err(|cause| Error::file(&path, cause))? {
            if !ids.insert(case.id.clone()) {
                return Err(Error::file(path, format!("{:?} is there twice", case.id)));
            }
            if is_scenario { &mut scenarios } else { &mut vectors }.push(case);
        }
    }
    Ok((vectors, scenarios))
}

pub(crate) async fn judge(pool: &Pool, function: &str, vector: &Vector) -> Check {
    let mut adapter = pool.take().await?;
    adapter.send(Op::Eval { function: function.to_owned(), input: vector.input.clone() });
    let response = adapter.response().await?;
    pool.give_back(adapter);
    let came = match (&vector.expected, response) {
        (Expected::Value(expected), Ok(value)) if *expected == value => return Ok(()),
        (Expected::Error(code), Err((error, _))) if code.as_str() == error => return Ok(()),
        (_, Err((error, _))) if error == UNSUPPORTED => {
            return Err(Stop::Unsupported(format!("the adapter lacks the function {function}")));
        }
        (_, Ok(value)) => show(&value),
        (_, Err((error, detail))) => excerpt(format!("the error {error}: {detail}").as_bytes()),
    };
    let mut failure = Failure::new("", expectation(vector), came);
    failure.sent.push(question(function, vector));
    Err(Stop::Failed(Box::new(failure)))
}

/// What [`judge`] does with this vector.
pub(crate) fn steps(function: &str, vector: &Vector) -> Vec<String> {
    vec![question(function, vector), format!("check: {}", expectation(vector))]
}

fn question(function: &str, vector: &Vector) -> String {
    format!("eval {function} {}", show(&vector.input))
}

fn expectation(vector: &Vector) -> String {
    match &vector.expected {
        Expected::Value(value) => format!("{}\n{}", show(value), vector.reason),
        Expected::Error(code) => format!("the error {code}\n{}", vector.reason),
    }
}

fn show(value: &Value) -> String {
    excerpt(value.to_string().as_bytes())
}

/// The versions whose files the runner reads, and whose adapters it holds to today's requirements.
pub(crate) const READS: [&str; 2] = ["0.1", SPEC_VERSION];

/// Checks the `schema` and `spec_version` of a file, and reads it.
pub(crate) fn read_versioned<T: serde::de::DeserializeOwned>(
    text: &str,
    schema: &str,
) -> Result<T, String> {
    let text = text.trim_start_matches('\u{feff}');
    let file: Value = serde_json::from_str(text).map_err(|cause| format!("not JSON: {cause}"))?;
    for (field, known) in [("schema", &[schema][..]), ("spec_version", &READS)] {
        if !known.iter().any(|&known| file[field] == known) {
            let (found, known) = (excerpt(file[field].to_string().as_bytes()), known.join(" or "));
            return Err(format!("its {field} is {found}, and this runner reads {known}"));
        }
    }
    drop(file);
    // serde quotes the offending value, which may be as long as the file.
    serde_json::from_str(text).map_err(|cause| excerpt(cause.to_string().as_bytes()))
}

fn read(text: &str) -> Result<Vec<Case>, String> {
    let VectorFile { function, cases, .. } = read_versioned(text, SCHEMA)?;
    let case = |vector: Vector| Case {
        id: format!("vector/{function}/{}", vector.name),
        requirements: vector.requirements.clone(),
        needs: Vec::new(),
        needs_tick: false,
        advises: false,
        body: Body::Vector { function: function.clone(), vector: Box::new(vector) },
    };
    Ok(cases.into_iter().map(case).collect())
}

fn read_folder(folder: &Path) -> Result<Vec<(PathBuf, String)>, Error> {
    let is_bundle = folder.join("manifest.json").exists();
    let folder = if is_bundle { folder.join("vectors") } else { folder.to_owned() };
    let scenarios = Some(folder.join("scenarios")).filter(|path| path.exists());
    let (mut files, mut bytes) = (Vec::new(), 0);
    for folder in scenarios.iter().chain([&folder]) {
        for entry in fs::read_dir(folder).map_err(|cause| Error::file(folder, cause))? {
            let path = entry.map_err(|cause| Error::file(folder, cause))?.path();
            if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
                let text = read_file(&path)?;
                bytes += text.len();
                if bytes > MAX_FOLDER {
                    let limit = MAX_FOLDER >> 20;
                    return Err(Error::file(
                        folder,
                        format!("its files are over the limit of {limit} MiB in all"),
                    ));
                }
                files.push((path, text));
            }
        }
    }
    if files.is_empty() {
        return Err(Error::file(folder, "there is no vector file (*.json) in this folder"));
    }
    files.sort();
    Ok(files)
}
