//! Mistakes in referring and looking up.

use tagring_machine::Ticket;
use tagring_spec::message::{Neighbourhood, Reply};
use tagring_watch::Rule;

use super::wrap::step;
use super::{Variant, breach, harm};
use crate::catalogue::{CRASH, NONE};
use crate::properties::Property::{self, Convergence, NoMemberSkipped};

pub(super) const VARIANTS: &[Variant] = &[
    breach(
        "short-referral",
        "a referral names only the first position past the key",
        Rule::Referral,
        ("joins", 3, 1, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Referral(referral) = reply {
                referral.beyond.truncate(1);
            }
        })),
    ),
    breach(
        "unsorted-referral",
        "a referral has the farthest of `closer` first",
        Rule::Closer,
        ("joins", 4, 0, NONE),
        step!(|run| run.misreplying(|reply| {
            if let Reply::Referral(referral) = reply {
                referral.closer.reverse();
            }
        })),
    ),
    harm(
        "second-owner",
        "a lookup takes the second position past the key for the first",
        &["LOOK-5"],
        NoMemberSkipped,
        ("lookup", 5, 0, NONE),
        step!(|run| run.mishearing(|ticket, reply| {
            forget_predecessor(ticket, reply);
            if let Some(Reply::Referral(referral)) = reply.as_mut().filter(|_| ticket.is_lookup()) {
                referral.beyond.drain(..referral.beyond.len().min(1));
            }
        })),
    )
    .also(&[Convergence, Property::Rule(Rule::NearestOwner)]),
    breach(
        "unverified-owner",
        "a lookup returns an owner that has failed",
        Rule::OwnerAnswers,
        ("lookup", 4, 0, CRASH),
        step!(|run| run.mishearing(|ticket, reply| {
            if ticket.is_lookup() {
                let view = Neighbourhood { predecessor: None, successors: Vec::new() };
                reply.get_or_insert(Reply::Neighbourhood(view));
            }
        })),
    ),
    breach(
        "no-step-back",
        "a lookup ignores the owner's predecessor",
        Rule::OwnersPredecessor,
        ("lookup", 3, 1, NONE),
        step!(|run| run.mishearing(forget_predecessor)),
    ),
];

fn forget_predecessor(ticket: &Ticket, reply: &mut Option<Reply>) {
    if let Some(Reply::Neighbourhood(view)) = reply.as_mut().filter(|_| ticket.is_lookup()) {
        view.predecessor = None;
    }
}
