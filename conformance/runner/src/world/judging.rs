//! Shows the checker's rules what the running nodes send and are sent, whatever the case is about.

use tagring_onlooker::{Breach, Onlooker};
use tagring_spec::Endpoint;
use tagring_spec::message::{Reply, Request};

use super::{Who, World};
use crate::Failure;

impl World {
    pub fn onlooker(&mut self, who: Who) -> &mut Onlooker {
        self.onlookers.entry(who).or_default()
    }

    /// Fails the case if a running node has broken a rule.
    pub fn uphold(&mut self, who: Who, verdict: Result<(), Breach>) {
        if let Err(Breach { rule, how }) = verdict {
            let (expected, came) = (format!("that {}", rule.text()), format!("{who:?} {how}"));
            self.violation.get_or_insert(Failure::new(rule.requirement(), expected, came));
        }
    }

    pub(super) fn judge_request(&mut self, from: Who, to: Who, request: &Request) {
        let (own, url) = (self.parties[&from].node.clone(), self.parties[&to].node.url.clone());
        let verdict = self.onlooker(from).sent(&own, &url, request);
        self.uphold(from, verdict);
        if to.is_real() {
            self.onlooker(to).got(request);
        }
    }

    /// `by` has given this reply.
    pub fn judge_reply(&mut self, by: Who, request: &Request, reply: &Reply) {
        let verdict = self.onlooker(by).served(request, reply);
        self.uphold(by, verdict);
    }

    /// One running node has answered another.
    pub(super) fn judge_exchange(&mut self, from: Who, to: Who, request: &Request, body: &[u8]) {
        if request.items() == 0 {
            return;
        }
        let Ok(reply) = request.operation().parse_reply(body) else { return };
        self.judge_reply(to, request, &reply);
        let document = &self.parties[&to].document;
        let holder = Endpoint { url: document.url.clone(), address: document.address };
        self.onlookers.entry(from).or_default().heard(&self.network, &holder, request, &reply);
    }
}
