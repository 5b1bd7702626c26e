//! That a node which is no member tries each of its contacts (chapter "Lookup").

use std::collections::BTreeSet;

use tagring_spec::BaseUrl;
use tagring_spec::local::Call;
use tagring_spec::message::{Reply, Request};

use super::Moment;
use crate::Rule;

/// The caller of the last lookup and the contacts that it has not asked, until one has answered.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Contacts(Option<(u64, BTreeSet<BaseUrl>)>);

impl Contacts {
    pub(super) fn judge(&mut self, Moment { seen, .. }: Moment) {
        if let Some((caller, Call::Lookup(query))) = &seen.called
            && !seen.after.is_member(query.ring)
        {
            self.0 = Some((*caller, seen.contacts(query.ring)));
        }
        if matches!(seen.heard, Some((_, Some(Reply::Referral(_))))) {
            self.0 = None;
        }
        let Some((caller, unasked)) = &mut self.0 else { return };
        for (to, _) in seen.sent.iter().filter(|(_, it)| matches!(it, Request::Lookup(_))) {
            unasked.remove(&to.url);
        }
        if let Some((_, answer)) = seen.answered.iter().find(|(to, _)| to == caller) {
            if let Some(url) = unasked.first().filter(|_| answer.is_err()) {
                seen.breach(Rule::OwnerAnswers, format!("finds no owner, and has not asked {url}"));
            }
            self.0 = None;
        }
    }
}
