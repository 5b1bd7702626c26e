//! The names of lanes, and which of them are the operator's.

use crate::settings::Settings;

pub(crate) const NODE: &str = "node";
pub(super) const HISTORY: &str = "history";
/// Jobs of one lane in a row, before other lanes get a turn.
pub(crate) const BATCH: usize = 20;

/// The lanes that lead to the node or to one of the operator's servers.
pub(crate) fn own_lanes(settings: &Settings) -> Vec<String> {
    let of_server = |server| [format!("fetch {server}"), format!("deliver {server}")];
    let servers = settings.servers.iter().flat_map(|server| of_server(&server.0));
    servers.chain([NODE.into(), HISTORY.into()]).collect()
}
