//! Holds each position to the steps of `model/proof/ring/steps.smt2`.

use std::borrow::Cow;
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashSet;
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
pub(crate) struct Lists {
    lists: Vec<List>,
    /// Replies are many, and come in few shapes. These have passed since the lists last changed.
    allowed: FxHashSet<(&'static str, Scene)>,
}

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
        Self { lists: positions(machine).map(list).collect(), allowed: FxHashSet::default() }
    }

    pub(crate) fn follow(
        &mut self,
        machine: &Machine,
        step: &Step,
        requests: &Requests,
    ) -> Result<(), Breach> {
        // Only a joiner's entrances can change without its position moving.
        let has_moved = !Arc::ptr_eq(&step.before.positions, &step.after.positions);
        if (has_moved || self.lists.iter().any(|list| !list.is_member)) && !self.is_current(machine)
        {
            let before = std::mem::replace(self, Self::of(machine));
            let ended = ended(step, requests);
            for &List { ring, own, .. } in before.lists.iter().chain(&self.lists) {
                judge_change(&before.get(ring, own), &self.get(ring, own), ended.as_ref())?;
            }
        }
        served(step, requests).try_for_each(|(request, reply)| self.judge_reply(request, reply))
    }

    fn is_current(&self, machine: &Machine) -> bool {
        let mut known = self.lists.iter();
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
    fn get(&self, ring: Ring, own: Id) -> Cow<'_, List> {
        match self.lists.iter().find(|list| (list.ring, list.own) == (ring, own)) {
            Some(known) => Cow::Borrowed(known),
            None => Cow::Owned(List { ring, own, is_member: false, entries: Vec::new() }),
        }
    }

    fn judge_reply(&mut self, request: &Request, reply: &Reply) -> Result<(), Breach> {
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
        let scene = (definition.name, Scene::new(&list, &list, &exchange));
        if self.allowed.contains(&scene) {
            return Ok(());
        }
        if definition.allows(&scene.1) {
            self.allowed.insert(scene);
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
#[derive(PartialEq, Eq, Hash)]
struct Scene {
    has_closer: bool,
    /// Before and after.
    is_member: [bool; 2],
    /// By rank, the parts that each ID plays.
    parts: Vec<u8>,
}

const BEFORE: u8 = 1;
const AFTER: u8 = 2;
const NAMED: u8 = 4;
const OWN: u8 = 8;
const PEER: u8 = 16;
const KEY: u8 = 32;

impl Scene {
    fn new(before: &List, after: &List, exchange: &Exchange) -> Self {
        let mut ids = Vec::with_capacity(before.entries.len() + exchange.named.len() + 3);
        ids.push((&before.own, OWN));
        if before.entries == after.entries {
            ids.extend(before.entries.iter().map(|id| (id, BEFORE | AFTER)));
        } else {
            ids.extend(before.entries.iter().map(|id| (id, BEFORE)));
            ids.extend(after.entries.iter().map(|id| (id, AFTER)));
        }
        ids.extend(exchange.named.iter().map(|peer| (&peer.id, NAMED)));
        ids.extend(exchange.peer.iter().map(|id| (id, PEER)));
        ids.extend(exchange.key.iter().map(|id| (id, KEY)));
        // The slot nearly always decides, and is much quicker to compare.
        ids.sort_unstable_by_key(|&(id, _)| (id.slot(), id));
        let together = |same: &[(&Id, u8)]| same.iter().fold(0, |all, (_, part)| all | part);
        Self {
            has_closer: exchange.has_closer,
            is_member: [before.is_member, after.is_member],
            parts: ids.chunk_by(|a, b| a.0 == b.0).map(together).collect(),
        }
    }
}

impl Situation for Scene {
    fn size(&self, _: &str) -> usize {
        self.parts.len()
    }

    fn constant(&self, name: &str) -> usize {
        let part = match name {
            "self" => OWN,
            "peer" => PEER,
            "key" => KEY,
            _ => 0,
        };
        let rank = self.parts.iter().position(|parts| parts & part != 0);
        rank.unwrap_or_else(|| unreachable!("this step of the ring has no {name}"))
    }

    fn holds(&self, relation: &str, arguments: &[usize]) -> bool {
        match (relation, arguments) {
            ("list", &[id]) => self.parts[id] & BEFORE != 0,
            ("list+", &[id]) => self.parts[id] & AFTER != 0,
            ("named", &[id]) => self.parts[id] & NAMED != 0,
            ("member", []) => self.is_member[0],
            ("member+", []) => self.is_member[1],
            ("has-closer", []) => self.has_closer,
            _ => unreachable!("the ring's steps have no relation {relation}"),
        }
    }
}
