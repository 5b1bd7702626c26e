//! HTTP signatures. The bridge sends draft-cavage, and takes that or RFC 9421.

mod cavage;
mod claim;
mod key;
mod rfc9421;
#[cfg(test)]
mod tests;

pub(crate) use cavage::sign;
pub(crate) use claim::{Claim, Request};
pub(crate) use key::SecretKey;

use crate::time::Millis;

/// The request's signatures that are fit to be checked: one or more.
pub(crate) fn claims(request: &Request, now: Millis) -> Result<Vec<Claim>, String> {
    if request.headers.contains_key("signature-input") {
        rfc9421::claims(request, now)
    } else {
        cavage::claim(request, now).map(|claim| vec![claim])
    }
}
