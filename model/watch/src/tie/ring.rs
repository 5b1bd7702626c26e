//! Holds each position to the steps of `model/proof/ring/steps.smt2`.

use std::sync::LazyLock;

use tagring_machine::{Machine, Position};
use tagring_proof::{Definition, RING, Situation};
use tagring_rules::{Breach, Rule};
use tagring_spec::message::{Lookup, Neighbours, Notify, Reply, Request};
use tagring_spec::{Id, Peer, Ring};

use super::{Ended, Requests, Step, ended, served};

static ANSWER: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "answer"));
static REFER: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "refer"));
static LEARN: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "learn"));
static ADOPT: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "adopt"));
static REMOVE: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "remove"));
static STOP: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "stop"));
static FOUND: LazyLock<Definition> = LazyLock::new(|| Definition::of(&RING, "found"));

/// What the proof knows of a machine's positions, after its last step.
pub(crate) struct Lists(Vec<List>);

#[derive(Clone, PartialEq)]
struct List {
    ring: Ring,
    own: Id,
    is_member: bool,
    entries: Vec<Id>,
}

/// The exchange that a step of the proof is about.
#[derive(Default)]
struct Exchange<'a> {
    peer: Option<Id>,
    named: &'a [Peer],
    key: Option<Id>,
    has_closer: bool,
}

impl Lists {
    pub(crate) fn of(machine: &Machine) -> Self {
        let list = |(ring, position): (Ring, &Position)| List {
            ring,
            own: position.own().id,
            is_member: position.is_joined(),
            entries: entries(position).collect(),
        };
        Self(positions(machine).map(list).collect())
    }

    pub(crate) fn follow(
        &mut self,
        machine: &Machine,
        step: &Step,
        requests: &Requests,
    ) -> Result<(), Breach> {
        if !self.is_current(machine) {
            let before = std::mem::replace(self, Self::of(machine));
            let ended = ended(step, requests);
            for &List { ring, own, .. } in before.0.iter().chain(&self.0) {
                judge_change(&before.get(ring, own), &self.get(ring, own), ended.as_ref())?;
            }
        }
        served(step, requests).try_for_each(|(request, reply)| self.judge_reply(request, reply))
    }

    fn is_current(&self, machine: &Machine) -> bool {
        let mut known = self.0.iter();
        let is_same = |(ring, position): (Ring, &Position)| {
            known.next().is_some_and(|list| {
                (list.ring, list.own, list.is_member)
                    == (ring, position.own().id, position.is_joined())
                    && entries(position).eq(list.entries.iter().copied())
            })
        };
        positions(machine).all(is_same) && known.next().is_none()
    }

    /// A position that the machine does not have is one that has not begun to join.
    fn get(&self, ring: Ring, own: Id) -> List {
        let known = self.0.iter().find(|list| (list.ring, list.own) == (ring, own));
        known.cloned().unwrap_or(List { ring, own, is_member: false, entries: Vec::new() })
    }

    fn judge_reply(&self, request: &Request, reply: &Reply) -> Result<(), Breach> {
        let (definition, list, exchange) = match (request, reply) {
            (
                &Request::Neighbours(Neighbours { ring, to })
                | &Request::Notify(Notify { ring, to, .. }),
                Reply::Neighbourhood(view),
            ) => {
                let exchange = Exchange { named: &view.successors, ..Exchange::default() };
                (&ANSWER, self.get(ring, to), exchange)
            }
            (&Request::Lookup(Lookup { ring, key }), Reply::Referral(referral)) => {
                let (named, has_closer) = (&referral.beyond, !referral.closer.is_empty());
                let exchange = Exchange { peer: None, named, key: Some(key), has_closer };
                (&REFER, self.get(ring, referral.at.id), exchange)
            }
            _ => return Ok(()),
        };
        if definition.allows(&Scene::new(&list, &list, &exchange)) {
            return Ok(());
        }
        let how = format!("names {:?}, which `{}` does not allow", exchange.named, definition.name);
        Err(Breach { rule: Rule::RingProof, how })
    }
}

fn positions(machine: &Machine) -> impl Iterator<Item = (Ring, &Position)> {
    Ring::ALL.into_iter().flat_map(|ring| machine.positions(ring).map(move |p| (ring, p)))
}

fn entries(position: &Position) -> impl Iterator<Item = Id> {
    position.successors().iter().chain(position.entrances()).map(|peer| peer.id)
}

fn judge_change(before: &List, after: &List, ended: Option<&Ended>) -> Result<(), Breach> {
    let allows = |definition: &Definition, exchange: &Exchange| {
        definition.allows(&Scene::new(before, after, exchange))
    };
    if before == after
        || ended.and_then(|ended| prompted(before, ended)).is_some_and(|(d, e)| allows(d, &e))
        || allows(&STOP, &Exchange::default())
        || allows(&FOUND, &Exchange::default())
    {
        return Ok(());
    }
    let words = |List { is_member, entries, .. }: &List| {
        let ids: Vec<String> = entries.iter().map(|id| format!("{id:.6}")).collect();
        format!("the {} [{}]", if *is_member { "list" } else { "entrances" }, ids.join(" "))
    };
    let how = format!("goes from {} to {} by no proved step", words(before), words(after));
    Err(Breach { rule: Rule::RingProof, how })
}

/// The step that the end of a request lets a position take.
fn prompted<'a>(list: &List, ended: &Ended<'a>) -> Option<(&'static Definition, Exchange<'a>)> {
    match (ended.request, ended.reply) {
        (&Request::Notify(Notify { ring, to, .. }), reply) if ring == list.ring => {
            let exchange = Exchange { peer: Some(to), ..Exchange::default() };
            match reply {
                Some(Reply::Neighbourhood(view)) => {
                    Some((&ADOPT, Exchange { named: &view.successors, ..exchange }))
                }
                _ => Some((&REMOVE, exchange)),
            }
        }
        (&Request::Lookup(Lookup { ring, key }), Some(Reply::Referral(referral)))
            if (ring, key) == (list.ring, list.own) =>
        {
            let (named, has_closer) = (&referral.beyond, !referral.closer.is_empty());
            Some((&LEARN, Exchange { peer: Some(referral.at.id), named, key: None, has_closer }))
        }
        _ => None,
    }
}

/// One step of one position, with each ID replaced by its rank.
struct Scene {
    own: usize,
    peer: usize,
    key: usize,
    has_closer: bool,
    /// Before and after.
    is_member: [bool; 2],
    /// By rank: whether it is in the list before, in the list after, and named.
    ids: Vec<[bool; 3]>,
}

impl Scene {
    fn new(before: &List, after: &List, exchange: &Exchange) -> Self {
        let named: Vec<Id> = exchange.named.iter().map(|peer| peer.id).collect();
        let [peer, key] = [exchange.peer, exchange.key].map(|id| id.unwrap_or(before.own));
        let sets = [&before.entries[..], &after.entries, &named, &[before.own, peer, key]];
        let mut ids = sets.concat();
        ids.sort_unstable();
        ids.dedup();
        let rank = |id| ids.partition_point(|other| *other < id);
        Self {
            own: rank(before.own),
            peer: rank(peer),
            key: rank(key),
            has_closer: exchange.has_closer,
            is_member: [before.is_member, after.is_member],
            ids: ids.iter().map(|id| [0, 1, 2].map(|set| sets[set].contains(id))).collect(),
        }
    }
}

impl Situation for Scene {
    fn size(&self, _: &str) -> usize {
        self.ids.len()
    }

    fn constant(&self, name: &str) -> usize {
        match name {
            "self" => self.own,
            "peer" => self.peer,
            "key" => self.key,
            _ => unreachable!("the ring's steps have no constant {name}"),
        }
    }

    fn holds(&self, relation: &str, arguments: &[usize]) -> bool {
        match (relation, arguments) {
            ("list", &[id]) => self.ids[id][0],
            ("list+", &[id]) => self.ids[id][1],
            ("named", &[id]) => self.ids[id][2],
            ("member", []) => self.is_member[0],
            ("member+", []) => self.is_member[1],
            ("has-closer", []) => self.has_closer,
            _ => unreachable!("the ring's steps have no relation {relation}"),
        }
    }
}
