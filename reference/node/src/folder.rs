//! A node's folder: its settings, its keys, its token and its database.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tagring_folder::{Layout, at, create, read, refuse};
use tagring_spec::limits::MAX_FORMER_KEYS;
use tagring_spec::{PublicKey, SecretKey};

use crate::settings::FromTyped;
use crate::{Clock, Error, Settings, Setup};

pub const SETTINGS: &str = "tagring.toml";
pub const SECRET_KEY: &str = "secret.key";
pub const FORMER_KEYS: &str = "former.keys";
pub const TOKEN: &str = "token";
pub const DATABASE: &str = "tagring.db";
/// The identity is "tgrg".
pub const LAYOUT: Layout = Layout { settings: SETTINGS, database: DATABASE, identity: 0x7467_7267 };

/// Permission bits.
pub(crate) const OTHERS: u32 = 0o007;
const GROUP_AND_OTHERS: u32 = 0o077;

/// Writes settings, a new key and a new token. It replaces nothing.
pub fn init(dir: &Path, settings: &Settings) -> Result<(), Error> {
    settings.validate()?;
    let files = [
        (SECRET_KEY, format!("{}\n", SecretKey::from_seed(random()))),
        (TOKEN, format!("{}\n", hex::encode(random::<32>()))),
        (SETTINGS, settings.to_toml()),
    ];
    Ok(tagring_folder::init(dir, &files)?)
}

/// Everything that the node in `dir` starts from.
pub fn load(dir: &Path) -> Result<Setup, Error> {
    let settings = settings(dir)?;
    if dir.join(DATABASE).exists() {
        require_private(&dir.join(DATABASE), GROUP_AND_OTHERS)?;
    }
    Ok(Setup {
        settings,
        secret: read_secret(&dir.join(SECRET_KEY), SecretKey::from_typed)?,
        former_keys: former_keys(dir)?,
        token: token(dir)?,
        dir: dir.to_owned(),
        clock: Clock::Real,
    })
}

/// Gives the node a new key for its next start. The old one goes on vouching for the records that
/// it signed, unless it was stolen.
pub fn change_key(dir: &Path, stolen: bool) -> Result<PublicKey, Error> {
    let old = read(&dir.join(SECRET_KEY), SecretKey::from_typed)?.public();
    let mut former = former_keys(dir)?;
    former.retain(|key| *key != old);
    if !stolen {
        former.insert(0, old);
    }
    if former.len() > MAX_FORMER_KEYS {
        let fault = format!(
            "peers read {MAX_FORMER_KEYS} keys; delete the last if it is a year out of use"
        );
        return Err(refuse(&dir.join(FORMER_KEYS), fault).into());
    }
    // In this order, a crash between the two leaves no record without its key.
    replace(dir, FORMER_KEYS, &former.iter().map(|key| format!("{key}\n")).collect::<String>())?;
    let new = SecretKey::from_seed(random());
    replace(dir, SECRET_KEY, &format!("{new}\n")).map(|()| new.public())
}

pub fn settings(dir: &Path) -> Result<Settings, Error> {
    Ok(read(&dir.join(SETTINGS), Settings::parse)?)
}

/// The local API's bearer token.
pub fn token(dir: &Path) -> Result<String, Error> {
    read_secret(&dir.join(TOKEN), |text| match text.trim() {
        token if token.len() >= 16 && token.bytes().all(|b| b.is_ascii_graphic()) => {
            Ok(token.into())
        }
        _ => Err("expected at least 16 ASCII characters, with no space among them".into()),
    })
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system has a random source");
    bytes
}

pub(crate) fn require_private(path: &Path, forbidden: u32) -> Result<(), Error> {
    if fs::metadata(path).map_err(at(path))?.permissions().mode() & forbidden == 0 {
        return Ok(());
    }
    let whom = if forbidden == OTHERS { "o" } else { "go" };
    let fault = format!("other users have access to it; end that with `chmod {whom}=`");
    Err(refuse(path, fault).into())
}

/// One a line, newest first.
fn former_keys(dir: &Path) -> Result<Vec<PublicKey>, Error> {
    let path = dir.join(FORMER_KEYS);
    if !path.try_exists().map_err(at(&path))? {
        return Ok(Vec::new());
    }
    let keys = read(&path, |text| {
        let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
        lines
            .map(|(n, line)| PublicKey::from_typed(line).map_err(|e| format!("line {n}: {e}")))
            .collect()
    });
    Ok(keys?)
}

/// The file is whole at every moment, and belongs to the key's owner even if root does this.
fn replace(dir: &Path, name: &str, content: &str) -> Result<(), Error> {
    let (path, new) = (dir.join(name), dir.join(format!("{name}.new")));
    let _ = fs::remove_file(&new);
    create(&new, content)?;
    let put_in_place = || {
        std::os::unix::fs::lchown(&new, Some(fs::metadata(dir.join(SECRET_KEY))?.uid()), None)?;
        fs::rename(&new, &path)?;
        fs::File::open(dir)?.sync_all()
    };
    Ok(put_in_place().map_err(at(&path))?)
}

fn read_secret<T>(path: &Path, parse: impl Fn(&str) -> Result<T, String>) -> Result<T, Error> {
    require_private(path, GROUP_AND_OTHERS)?;
    Ok(read(path, parse)?)
}
