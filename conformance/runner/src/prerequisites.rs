//! The cases that others build on. If one fails, those that need it are skipped.

pub const STARTS: &str = "node/serves-its-document";
pub const SIGNS: &str = "node/signs-its-requests";
pub const ACCEPTS: &str = "node/accepts-a-signed-request";
pub const JOINS: &str = "node/joins-a-ring";
pub const DIALS: &str = "public/reaches-its-seed";
/// In the order in which they run.
pub const PREREQUISITES: [&str; 5] = [STARTS, SIGNS, ACCEPTS, JOINS, DIALS];
