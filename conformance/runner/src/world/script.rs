//! How a case overrides a scripted peer.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tagring_spec::Code;
use tagring_spec::message::{Outcome, Request, Results};

use super::{Http, Who, World};

/// Makes scripted peers act otherwise on the requests that `applies` picks. The last rule wins.
pub struct Rule {
    pub applies: Box<Applies>,
    pub act: Act,
}

type Applies = dyn Fn(Who, &Request) -> bool + Send;
type Edit = dyn Fn(&World, Who, &mut Value) + Send + Sync;
type Invent = dyn Fn(&World, Who, &Request) -> Value + Send + Sync;
type Effect = dyn Fn(&mut World, Who) + Send + Sync;

/// What a scripted peer does with a request.
#[derive(Clone)]
pub enum Act {
    /// Answers from the ideal ring.
    Ideal,
    /// Refuses the whole request.
    Refuse(Code),
    /// Gives each item this result, and does nothing.
    Each(Outcome),
    /// Changes the ideal reply.
    Edit(Arc<Edit>),
    /// Makes up a reply to fit the request.
    Invent(Arc<Invent>),
    /// Sends the ideal reply, and then changes the world.
    Then(Arc<Effect>),
    /// Sends the ideal reply under another status.
    Status(u16),
    /// Answers 200 with this body.
    Body(&'static str),
    /// Breaks the connection in the middle of the reply.
    HangUp,
    /// Sends the start of the reply, and then nothing.
    Stall,
    /// Sends the reply of the other rules in chunks of several sizes.
    Chunked,
    /// Sends the reply of the other rules with no length, and ends it by closing the connection.
    UntilClosed,
    /// Redirects to the same operation at another party.
    Redirect(Who),
    /// Makes the response at once, and sends it this much later.
    Delay(Duration, Box<Act>),
    /// Makes the response at once, and sends it when the case says so.
    Hold(Box<Act>),
}

impl Act {
    pub fn edit(edit: impl Fn(&World, Who, &mut Value) + Send + Sync + 'static) -> Self {
        Self::Edit(Arc::new(edit))
    }

    pub fn invent(reply: impl Fn(&World, Who, &Request) -> Value + Send + Sync + 'static) -> Self {
        Self::Invent(Arc::new(reply))
    }

    pub fn then(effect: impl Fn(&mut World, Who) + Send + Sync + 'static) -> Self {
        Self::Then(Arc::new(effect))
    }

    /// Replaces one field of the ideal reply.
    pub fn set(field: &'static str, value: impl serde::Serialize) -> Self {
        let value = json!(value);
        Self::edit(move |_, _, reply| reply[field] = value.clone())
    }

    pub fn held(self) -> Self {
        Self::Hold(Box::new(self))
    }

    pub fn after(self, millis: u64) -> Self {
        Self::Delay(Duration::from_millis(millis), Box::new(self))
    }
}

impl World {
    pub(super) fn act_for(&self, who: Who, request: &Request) -> Act {
        let rule = self.rules.iter().rev().find(|rule| (rule.applies)(who, request));
        rule.map_or(Act::Ideal, |rule| rule.act.clone())
    }

    pub(super) fn perform(&mut self, act: &Act, who: Who, request: &Request) -> Http {
        match act {
            Act::Ideal | Act::HangUp | Act::Stall => match self.answer(who, request) {
                Ok(reply) => Http::json(&reply),
                Err(code) => Http::refusal(code),
            },
            Act::Chunked | Act::UntilClosed => {
                let frames = |rule: &&Rule| matches!(rule.act, Act::Chunked | Act::UntilClosed);
                let mut others = self.rules.iter().rev().filter(|rule| !frames(rule));
                let rule = others.find(|rule| (rule.applies)(who, request));
                self.perform(&rule.map_or(Act::Ideal, |rule| rule.act.clone()), who, request)
            }
            Act::Refuse(code) => Http::refusal(*code),
            Act::Each(outcome) => {
                let items = request.items();
                let waits = matches!(outcome, Outcome::Refused(Code::Busy | Code::Full));
                let retry_ms = waits.then_some(self.parameters.round_ms);
                Http::json(&Results { retry_ms, ..vec![*outcome; items].into() })
            }
            Act::Invent(reply) => Http::json(&reply(self, who, request)),
            Act::Then(effect) => {
                let response = self.perform(&Act::Ideal, who, request);
                effect(self, who);
                response
            }
            Act::Edit(edit) => match self.answer(who, request) {
                Ok(reply) => {
                    let mut reply = json!(reply);
                    edit(self, who, &mut reply);
                    Http::json(&reply)
                }
                Err(code) => Http::refusal(code),
            },
            Act::Status(status) => {
                Http { status: *status, ..self.perform(&Act::Ideal, who, request) }
            }
            Act::Body(body) => Http { body: body.as_bytes().to_vec(), ..Http::json(&()) },
            Act::Redirect(to) => {
                let location = self.parties[to].node.url.operation(request.operation().name());
                Http { status: 307, location: Some(location), ..Http::json(&()) }
            }
            Act::Delay(_, act) | Act::Hold(act) => self.perform(act, who, request),
        }
    }
}
