//! Single requests between running nodes that a scenario has dropped, held or repeated.

use tagring_spec::message::{Operation, Request};

use super::Who;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mishap {
    Drop,
    Hold,
    Repeat,
}

#[derive(Default)]
pub struct Mishaps {
    /// Each befalls the next request with its sender, receiver and operation.
    pub awaited: Vec<((Who, Who, Operation), Mishap)>,
    /// What arrives at the next `release`, with its sender and receiver.
    pub kept: Vec<(Who, Who, Request)>,
}

impl Mishaps {
    /// Whether this request fails for its sender.
    pub(super) fn stops(&mut self, from: Who, to: Who, request: &Request) -> bool {
        let exchange = (from, to, request.operation());
        let Some(place) = self.awaited.iter().position(|(other, _)| *other == exchange) else {
            return false;
        };
        let (_, mishap) = self.awaited.remove(place);
        if mishap != Mishap::Drop {
            self.kept.push((from, to, request.clone()));
        }
        mishap != Mishap::Repeat
    }
}
