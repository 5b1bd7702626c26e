//! The profile `public`: TLS, DNS and the address guard, on a network of the runner's own.
//!
//! Unless a case changes it, each party has a site with a valid certificate. DNS leads there, and
//! a member's site is at the address that it claims.

mod claims;
mod delegation;
mod dialling;
mod guard;
mod origins;
mod ration;
mod stage;
mod urls;

use super::support::*;
use crate::Case;
use tagring_runner::prerequisites::DIALS;

pub(super) fn cases(s: &mut Cases) {
    s.needs(&[Profile::Public, Profile::Client]);
    s.add(DIALS, "PUBLIC-2 LOOK-5", |t| {
        t.client(1)?;
        expect("the owner", P(1), t.app().owner(Id::ZERO)?)
    });
    urls::cases(s);
    dialling::cases(s);
    claims::cases(s);
    guard::cases(s);
    delegation::cases(s);
    origins::cases(s);
    ration::cases(s);
}

impl Cases {
    /// Adds the case `public/{id}`, for a node that also has `profile`.
    fn public(
        &mut self,
        profile: Profile,
        id: &str,
        requirements: &str,
        script: impl Fn(&Rig) -> Check + Send + Sync + 'static,
    ) -> &mut Case {
        self.needs(&[Profile::Public, profile]);
        self.add(format!("public/{id}"), requirements, move |t| {
            t.after(DIALS)?;
            script(t)
        })
    }
}
