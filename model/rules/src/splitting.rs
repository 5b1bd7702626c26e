//! Whose split a node takes (chapter "Splitting").

use tagring_spec::message::{Request, SplitRequest};

use crate::Rule;
use crate::step::{Got, Seen};
use crate::walks::Walks;

pub(crate) fn judge(seen: &Seen, walks: &Walks) {
    if !seen.wrote() {
        return;
    }
    for (&(ring, tag), split) in &seen.after.disk.splits {
        let before = seen.before.split(ring, tag);
        if before.is_some_and(|before| before.age() == split.age()) {
            continue;
        }
        let brought_it = |got: &&Got| {
            matches!(&got.request, Request::Split(SplitRequest { ring: on, key, split: Some(offered), .. })
                if (*on, *key, offered.age()) == (ring, tag, split.age()))
        };
        let served = seen.served.iter().map(|served| &served.got);
        let senders: Vec<&Got> = served.filter(brought_it).collect();
        if senders.is_empty() {
            continue;
        }
        // The second kind is a decider that the node has just displaced.
        let own: Vec<_> = seen.after.joined(ring).take(1).map(|p| p.own.address).collect();
        let decides = |got: &&Got| {
            walks.may_hold(seen, ring, tag, &[], &got.from.url)
                || walks.may_hold(seen, ring, tag, &own, &got.from.url)
        };
        if !split.is_newer_than(before) {
            seen.breach(Rule::OnlyDeciders, "takes an older split from a request");
        } else if !senders.iter().any(decides) {
            let how = format!(
                "takes a split from {}, which no lookup makes a decider",
                senders[0].from.domain
            );
            seen.breach(Rule::OnlyDeciders, how);
        }
    }
}
