//! The trust in each record of a message.

use futures_util::{StreamExt, stream};

use super::{Purpose, Sources, Trust, delegation, document, reuse_for};
use crate::{Code, NodeRef, Problem, PublicKey, Record};

/// How many claims of one message are checked at once. Each takes up to two reads.
const CLAIMS_AT_ONCE: usize = 64;

/// What a record asks a node to believe, besides its signature.
#[derive(Clone, Copy, PartialEq)]
struct Claim<'a> {
    origin: &'a NodeRef,
    key: PublicKey,
    /// The host that has to delegate to the origin, if any.
    host: Option<&'a str>,
}

/// Verifies each record, and confirms its key and its origin's right to the URI (REC-3, REC-7,
/// PUBLIC-5).
///
/// If there is no room to check one of them, the whole message fails with `busy`. A reply without
/// that record would pass for whole, and a refusal of it for final.
pub async fn records(
    sources: &impl Sources,
    records: &[Record],
    purpose: Purpose,
) -> Result<Vec<Trust>, Problem> {
    if records.is_empty() {
        return Ok(Vec::new());
    }
    // Records that make the same claim share one check.
    let (mut claims, mut places) = (Vec::new(), Vec::new());
    for (record, verdict) in records.iter().zip(sources.verify(records)) {
        let host = delegation::host(record, &sources.own().network);
        let claim = Claim { origin: &record.origin, key: record.key, host };
        places.push(verdict.map(|()| {
            claims.iter().position(|other| *other == claim).unwrap_or_else(|| {
                claims.push(claim);
                claims.len() - 1
            })
        }));
    }
    let mut checks = Vec::new();
    for (place, claim) in claims.into_iter().enumerate() {
        checks.push(async move { (place, check(sources, claim, purpose).await) });
    }
    let mut found: Vec<_> = stream::iter(checks).buffer_unordered(CLAIMS_AT_ONCE).collect().await;
    found.sort_unstable_by_key(|&(place, _)| place);
    if found.iter().any(|&(_, trust)| trust == Trust::Refused(Code::Busy)) {
        return Err(Code::Busy.because("too many origins are being asked for their keys"));
    }
    let trust = |place: Result<usize, Problem>| match place {
        Ok(place) => found[place].1,
        Err(problem) => Trust::Refused(problem.code),
    };
    Ok(places.into_iter().map(trust).collect())
}

async fn check(sources: &impl Sources, claim: Claim<'_>, purpose: Purpose) -> Trust {
    let key = document::key(sources, claim.origin, claim.key, purpose);
    let delegation = async {
        let Some(host) = claim.host else { return Ok(()) };
        let keeps = |found: &Result<(), Code>| reuse_for(found.is_ok(), sources.round_ms());
        let found = sources.delegation(host, &claim.origin.domain, purpose, keeps).await;
        found.map_err(|no_room| no_room.code)?
    };
    let (key, delegation) = futures_util::future::join(key, delegation).await;
    // A refusal by either outweighs the other's silence.
    match (key.map_err(|problem| problem.code), delegation) {
        (Ok(_), Ok(())) => Trust::Confirmed,
        (Err(code), _) | (_, Err(code)) if code != Code::Unconfirmed => Trust::Refused(code),
        _ => Trust::Unconfirmed,
    }
}
