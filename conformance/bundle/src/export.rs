//! Writes the published bundle.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tagring_spec::{requirement, schema, tag};

use crate::manifest::{self, Manifest};
use crate::{Error, folder};

/// Writes the bundle to `dir`, and gives the number of files in its manifest.
///
/// `dir` must be new, empty or an earlier bundle. Nothing is written unless all that would be
/// replaced is as an export left it.
pub fn export(dir: &Path) -> Result<usize, Error> {
    let files = contents();
    let manifest = Manifest::of(&files);
    fs::create_dir_all(dir).map_err(Error::at(dir))?;
    for path in replaceable(dir, &manifest)? {
        fs::remove_file(&path).map_err(Error::at(&path))?;
    }
    // The manifest comes last, so that an export that is cut short can be run again.
    let last = (manifest::NAME.to_owned(), format!("{:#}\n", json!(manifest)));
    for (path, text) in files.into_iter().chain([last]) {
        let path = dir.join(path);
        let parent = path.parent().unwrap_or(dir);
        fs::create_dir_all(parent).map_err(Error::at(parent))?;
        fs::write(&path, text).map_err(Error::at(&path))?;
    }
    Ok(manifest.files.len())
}

/// Each file but the manifest. `spec/` keeps its layout, so that the chapters' links hold.
fn contents() -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    // Git may have given the embedded files CRLF line ends.
    let mut add = |path: String, text: &str| files.insert(path, text.replace("\r\n", "\n"));
    for (path, text) in tagring_vectors::FILES {
        add(format!("vectors/{path}"), text);
    }
    for (path, text) in requirement::CHAPTERS {
        add(format!("spec/{path}"), text);
    }
    for (path, text) in schema::files() {
        add(format!("spec/{path}"), &text);
    }
    add("spec/unicode.json".into(), tag::UNICODE_JSON);
    add("requirements.json".into(), &format!("{:#}\n", json!(requirement::all())));
    add("README.md".into(), &include_str!("../guide.md").replace("](../", "]("));
    add("LICENSE-MIT".into(), include_str!("../LICENSE-MIT"));
    add("LICENSE-APACHE".into(), include_str!("../LICENSE-APACHE"));
    add("LICENSE-UNICODE".into(), tag::UNICODE_LICENCE);
    files
}

/// The files in `dir` that an export wrote. Others may stay beside an earlier bundle, out of the way.
fn replaceable(dir: &Path, next: &Manifest) -> Result<Vec<PathBuf>, Error> {
    let earlier = Manifest::read(dir)?;
    let mut ours = Vec::new();
    for path in folder::entries(dir) {
        let path = path?;
        let full = dir.join(&path);
        let mut exported = false;
        for sum in earlier.iter().chain([next]).filter_map(|manifest| manifest.sum(&path)) {
            exported |= folder::has_sum(&full, sum)?;
        }
        // A link or a file may also stand where the bundle needs a folder.
        let needed = next.files.keys().any(|file| Path::new(file).starts_with(&path));
        if exported {
            ours.push(full);
        } else if needed || earlier.is_none() {
            return Err(Error::InTheWay(full));
        }
    }
    match next.files.keys().map(|file| dir.join(file)).find(|path| path.is_dir()) {
        Some(folder) => Err(Error::InTheWay(folder)),
        None => Ok(ours),
    }
}
