//! The tie: each step of the machine has to be made of steps that the proofs cover.
//!
//! This code only says which step the machine seems to have taken, and with what. Whether that step
//! is allowed is decided by the definition that the solver gets.

mod hand_over;
mod ring;

pub(crate) use hand_over::HandOver;
pub(crate) use ring::Lists;
use tagring_machine::Ticket;
use tagring_proof::{HAND_OVER, Proof, RING};
use tagring_rules::{Cause, Effect, Rule};
use tagring_spec::Endpoint;
use tagring_spec::message::{Reply, Request};

type Step<'a> = tagring_rules::Step<'a, Ticket>;
/// It knows the requests that were under way before a step.
type Requests = tagring_rules::Judge<Ticket>;

const TIES: [(&Proof, Rule); 2] = [(&RING, Rule::RingProof), (&HAND_OVER, Rule::HandOverProof)];

/// Whether a rule is about a requirement. A tie is about all those of its proof.
pub fn judges(rule: Rule, requirement: &str) -> bool {
    rule.requirement() == requirement
        || TIES.iter().any(|(proof, tie)| *tie == rule && proof.requirements.contains(&requirement))
}

/// The tie of the proof that rejects the known-bad variant with this name.
pub fn tie_broken_by(variant: &str) -> Option<Rule> {
    TIES.into_iter().find(|(proof, _)| proof.variant(variant).is_some()).map(|(_, rule)| rule)
}

/// A request of the host's that ends in a step.
struct Ended<'a> {
    exchange: &'a Ticket,
    to: &'a Endpoint,
    request: &'a Request,
    reply: Option<&'a Reply>,
}

fn ended<'a>(step: &'a Step, requests: &'a Requests) -> Option<Ended<'a>> {
    let Cause::Reply { exchange, reply } = &step.cause else { return None };
    let (to, request) = requests.asked(exchange)?;
    Some(Ended { exchange, to, request, reply: reply.as_ref() })
}

/// The requests that the host answers in a step, without those that it refuses.
fn served<'a>(
    step: &'a Step,
    requests: &'a Requests,
) -> impl Iterator<Item = (&'a Request, &'a Reply)> {
    step.effects.iter().filter_map(move |effect| {
        let Effect::Reply { caller, reply: Ok(reply) } = effect else { return None };
        match &step.cause {
            Cause::Request { caller: new, request, .. } if new == caller => Some((request, reply)),
            _ => Some((requests.got(*caller)?, reply)),
        }
    })
}
