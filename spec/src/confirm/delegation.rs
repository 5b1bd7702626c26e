//! Which nodes a post's host lets speak for it (PUBLIC-5).

use serde::Deserialize;

use super::{Failure, Fault};
use crate::message::parse_object;
use crate::{Code, Domain, Network, Problem, Record, Statement};

#[derive(Deserialize)]
struct Document {
    nodes: Vec<String>,
}

/// Where a host says to whom it delegates.
pub fn url(host: &str) -> String {
    format!("https://{host}/.well-known/tagring")
}

/// The host that has to be asked about a record, if any. A local network has a constant instead.
pub fn host<'a>(record: &'a Record, network: &Network) -> Option<&'a str> {
    match &record.statement {
        Statement::Post { uri } if network.is_public() => {
            Some(uri.host()).filter(|&host| host != record.origin.domain.as_str())
        }
        _ => None,
    }
}

/// Judges the end of a request for [`url`]: `unconfirmed` if the host may be down, `busy` if there
/// was no room to ask, and `wrong_origin` for any answer that does not list `origin`.
pub fn judge(answer: Result<Vec<u8>, Failure>, host: &str, origin: &Domain) -> Result<(), Problem> {
    // People write this document by hand.
    let is_origin = |node: &String| Domain::from_typed(node).as_ref() == Ok(origin);
    let why = match answer.map(|body| parse_object::<Document>(&body)) {
        Ok(Ok(document)) if document.nodes.iter().any(is_origin) => return Ok(()),
        Ok(Ok(_)) => "it is not among the nodes".to_owned(),
        Ok(Err(problem)) => problem.detail,
        Err(Failure { fault: Fault::NoRoom, cause }) => return Err(Code::Busy.because(cause)),
        Err(Failure { fault, cause }) if fault.is_down() => {
            return Err(Code::Unconfirmed.because(format!("cannot read {}: {cause}", url(host))));
        }
        Err(failure) => failure.cause,
    };
    Err(Code::WrongOrigin.because(format!("{} does not list {origin}: {why}", url(host))))
}
