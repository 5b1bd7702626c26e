//! The node as the relay of a hot tag, and the tree that its requests show.
//!
//! Scripted followers pass nothing on. Whom they would serve follows from the groups that they took.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tagring_spec::Batch;

use crate::support::*;

/// From this many subscribers on, a relay should hand some over (FEED-4).
pub(super) const HOT_TAG: usize = 64;

pub(super) struct Audience<'a> {
    pub(super) t: &'a Rig<'a>,
    pub(super) tag: Tag,
    /// The live subscriptions. The order of the names is that in which they were made.
    pub(super) leases: BTreeMap<Who, Record>,
    pub(super) leaves: Vec<Who>,
    /// The subscribers whose subscriptions no forwarder takes.
    pub(super) declined: Vec<Who>,
    /// No feed of the tag is older.
    pub(super) began: Millis,
}

/// What a forwarder has taken of its last `forward`.
pub(super) struct Group {
    pub(super) forwarder: Who,
    pub(super) depth: u8,
    pub(super) members: BTreeMap<Who, Record>,
}

impl<'a> Audience<'a> {
    /// Starts the node. Nobody subscribes yet.
    pub(super) fn new(t: &'a Rig<'a>) -> Check<Self> {
        t.member(1)?;
        t.on(&[], &[Op::Deliver, Op::Forward], "answer as followers", as_followers());
        let (leases, began) = (BTreeMap::new(), t.now());
        Ok(Self { t, tag: t.tag(), leases, leaves: Vec::new(), declined: Vec::new(), began })
    }

    /// A hot tag whose subscribers are all followers, and whose relay has had time to make its tree.
    pub(super) fn of_followers(t: &'a Rig<'a>) -> Check<Self> {
        let mut audience = Self::new(t)?;
        audience.subscribe(HOT_TAG, t.now())?;
        audience.warm_up()?;
        Ok(audience)
    }

    /// New subscribers, a millisecond apart and ending at `version`.
    pub(super) fn subscribe(&mut self, count: usize, version: Millis) -> Check<Vec<Who>> {
        let lease = |age| self.t.record(&self.tag, version - age);
        let leases: Vec<Record> = (0..count as u64).rev().map(lease).collect();
        self.store(&leases)?;
        Ok(leases.iter().map(|lease| self.t.origin(lease)).collect())
    }

    /// Gives the node subscriptions or unsubscriptions.
    pub(super) fn store(&mut self, records: &[Record]) -> Check {
        for record in records {
            let who = self.t.origin(record);
            if record.statement == Statement::Subscription {
                self.leases.insert(who, record.clone());
            } else {
                self.leases.remove(&who);
            }
        }
        self.t.give(records)
    }

    pub(super) fn make_leaves(&mut self, leaves: Vec<Who>) {
        let (step, named) = (format!("{} subscribers are leaves", leaves.len()), leaves.clone());
        self.t.rule(&step, Act::Ideal, move |who, _| named.contains(&who));
        self.leaves = leaves;
    }

    /// A first post, the two rounds of FEED-4, and a second post, which it gives.
    pub(super) fn warm_up(&self) -> Check<Record> {
        self.post()?;
        self.t.rounds(2)?;
        self.post()
    }

    pub(super) fn post(&self) -> Check<Record> {
        let post = self.t.post(&self.tag, self.t.now());
        self.publish(std::slice::from_ref(&post))?;
        Ok(post)
    }

    /// Publishes records, and checks that the relay serves all whom it has not handed over.
    pub(super) fn publish(&self, records: &[Record]) -> Check {
        let (t, before) = (self.t, self.handed_over());
        expect("the results of `publish`", vec![Taken; records.len()], t.publish(records)?)
            .citing("RELAY-1")?;
        t.idle()?;
        let what = "the subscribers that are neither handed over nor sent the records by `deliver`";
        t.within(1, what, NOBODY, || {
            let mut left: Vec<Who> = self.leases.keys().copied().collect();
            let after = self.handed_over();
            left.retain(|who| !before.contains(who) && !after.contains(who));
            let served: Vec<_> = records.iter().map(|record| self.served(record)).collect();
            left.retain(|who| served.iter().any(|served| !served.contains(who)));
            Ok(left)
        })
        .citing("FEED-2")?;
        self.none_is_handed_over_without_a_batch()
    }

    pub(super) fn none_is_handed_over_without_a_batch(&self) -> Check {
        let mut strangers = self.handed_over();
        for (to, deliver) in self.deliveries() {
            if !deliver.batches.is_empty() {
                strangers.remove(&to);
            }
        }
        let what = "the subscribers in a `forward` that the relay has never sent a batch";
        expect(what, NOBODY, strangers.into_iter().collect()).citing("FEED-2")
    }

    /// The subscribers to which the relay itself has sent this record.
    pub(super) fn served(&self, record: &Record) -> Vec<Who> {
        self.t.recipients(Op::Deliver, record)
    }

    pub(super) fn deliveries(&self) -> Vec<(Who, wire::Deliver)> {
        self.t.seen(|seen| match &seen.request {
            Request::Deliver(deliver) => Some((seen.to, deliver.clone())),
            _ => None,
        })
    }

    /// Each batch that the relay has sent, once, by rising number.
    pub(super) fn batches(&self) -> Vec<Arc<Batch>> {
        let mut batches = Vec::new();
        for batch in self.deliveries().into_iter().flat_map(|(_, deliver)| deliver.batches) {
            if !batches.contains(&batch) {
                batches.push(batch);
            }
        }
        batches.sort_by_key(|batch| batch.number);
        batches
    }

    /// The last batch, while the relay runs a feed.
    pub(super) fn running(&self) -> Option<Arc<Batch>> {
        self.batches().pop().filter(|batch| batch.within_ms > 0)
    }

    /// The groups that are not empty, with the one that was sent last at the end.
    pub(super) fn groups(&self) -> Vec<Group> {
        let mut groups: Vec<Group> = Vec::new();
        for (to, request) in self.t.seen(|seen| Some((seen.to, seen.request.clone()))) {
            match request {
                Request::Forward(forward) if !self.leaves.contains(&to) => {
                    let named = forward.subscriptions.into_iter().map(|s| (self.t.origin(&s), s));
                    let members = named.filter(|(who, _)| !self.declined.contains(who)).collect();
                    groups.retain(|group| group.forwarder != to);
                    groups.push(Group { forwarder: to, depth: forward.depth, members });
                }
                Request::Deliver(deliver) if deliver.batches.iter().any(|b| b.within_ms == 0) => {
                    groups.clear();
                }
                _ => {}
            }
        }
        groups.retain(|group| !group.members.is_empty());
        groups
    }

    pub(super) fn handed_over(&self) -> BTreeSet<Who> {
        self.groups().into_iter().flat_map(|group| group.members.into_keys()).collect()
    }

    /// The group that a subscriber was last put in.
    pub(super) fn group_of(&self, member: Who) -> Option<Group> {
        self.groups().into_iter().rfind(|group| group.members.contains_key(&member))
    }

    /// Whom a batch reaches from these subscribers on, if `silent` passes nothing on. Each has the
    /// depth that it would have as a forwarder.
    pub(super) fn reached(&self, from: &[Who], silent: Option<Who>) -> BTreeMap<Who, u8> {
        let mut depths: BTreeMap<Who, u8> = from.iter().map(|&who| (who, 1)).collect();
        let groups = self.groups();
        for depth in 1..=tagring_spec::limits::MAX_DEPTH {
            for Group { forwarder, members, .. } in &groups {
                if Some(*forwarder) != silent && depths.get(forwarder) == Some(&depth) {
                    members.keys().for_each(|&who| _ = depths.entry(who).or_insert(depth + 1));
                }
            }
        }
        depths
    }

    pub(super) fn missed(&self, after: u64) -> wire::Missed {
        wire::Missed { tag: self.tag.clone(), after }
    }

    pub(super) fn hash(&self, record: &Record) -> Id {
        self.t.with(|w| Batch::hash(record, &w.network.name))
    }
}

/// Takes every record and every group.
pub(super) fn as_followers() -> Act {
    Act::invent(|_, _, request| {
        let results = vec![Taken; request.items()];
        let forwards = matches!(request, Request::Deliver(sent) if !sent.batches.is_empty());
        json!(wire::Results { forwards, ..results.into() })
    })
}
