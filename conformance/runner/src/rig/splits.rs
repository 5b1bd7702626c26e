//! Setting the stage for split tags.

use tagring_spec::message::{Holding, Outcome, SplitRequest, Store};
use tagring_spec::{Id, PostUri, Record, Ring, Shard, Split, Statement, Tag};

use super::Rig;
use crate::error::{Check, Citing, expect};
use crate::world::Who;

/// The load for whose sake a scripted decider has raised a level.
pub const HOT: u64 = 400_000;

impl Rig<'_> {
    /// A split that is newer than any that the case has made.
    pub fn split(&self, level: u8, reach: u8) -> Split {
        let last = self.with(|w| w.splits.values().map(|split| split.version).max());
        let version = self.now().max(last.map_or(0, |version| version + 1));
        Split { level, version, load: HOT, reach }
    }

    /// Gives all scripted peers this split. They move no records.
    pub fn decide(&self, ring: Ring, tag: &Tag, split: Split) {
        self.note(format!("on {ring}, the peers have {split:?} for {tag}"));
        self.with(|w| {
            w.splitting = true;
            w.splits.insert((ring, ring.key(tag)), split);
        });
    }

    /// Sends the node a split, and gives the one in its reply.
    pub fn tell(&self, from: Who, tag: &Tag, split: Split) -> Check<Option<Split>> {
        self.with(|w| w.splitting = true);
        let request = SplitRequest { split: Some(split), ..self.share_request(tag) };
        Ok(self.ask::<Holding>(from, request).citing("SPLIT-1")?.split)
    }

    /// Puts a split in force on the case's ring: at the peers, and through a decider at the node.
    pub fn impose(&self, tag: &Tag, split: Split) -> Check {
        self.decide(self.ring(), tag, split);
        // If the node is the only decider, this is the one that it has displaced.
        let decider = self.holders_without(self.ring(), tag, &[Who::Node]).into_iter().min();
        let decider = self
            .other_holders(self.ring(), tag)
            .first()
            .copied()
            .or(decider)
            .expect("the case has peers");
        let taken = self.tell(decider, tag, split)?.map(|split| Change::of(&split));
        expect("the node's split", Some(Change::of(&split)), taken).citing("SPLIT-1")
    }

    pub fn share_request(&self, tag: &Tag) -> SplitRequest {
        SplitRequest { ring: self.ring(), key: self.ring().key(tag), split: None, wish: None }
    }

    /// What the node has of a tag on the case's ring.
    pub fn holding(&self, tag: &Tag) -> Check<Holding> {
        self.observe(self.share_request(tag)).citing("SPLIT-1")
    }

    /// The node's level in force on the case's ring.
    pub fn level(&self, tag: &Tag) -> Check<u8> {
        Ok(self.holding(tag)?.split.map_or(0, |split| split.level))
    }

    /// The holders of one shard, in order of `q`.
    pub fn shard_holders(&self, ring: Ring, tag: &Tag, level: u8, number: u8) -> Vec<Who> {
        self.with(|w| w.holders(ring, Shard { tag: ring.key(tag), level, number }.key(), &[]))
    }

    /// The scripted holders of all shards, each once and in order of name.
    pub fn all_holders(&self, ring: Ring, tag: &Tag, level: u8) -> Vec<Who> {
        let shards = (0..1 << level).flat_map(|n| self.shard_holders(ring, tag, level, n));
        let holders: std::collections::BTreeSet<Who> = shards.collect();
        holders.into_iter().filter(|&who| who != Who::Node).collect()
    }

    /// A new tag of whose shards at this level no host holds two. The node holds this one, if any.
    pub fn spread_tag(&self, ring: Ring, level: u8, own: Option<u8>) -> Tag {
        let hosts = usize::from(self.with(|w| w.network.copies)) << level;
        self.tag_where(|tag| {
            own.is_none_or(|n| self.shard_holders(ring, tag, level, n).contains(&Who::Node))
                && self.all_holders(ring, tag, level).len() == hosts - usize::from(own.is_some())
        })
    }

    /// A new URI of `origin` in this shard.
    pub fn uri_in(&self, origin: Who, level: u8, number: u8) -> PostUri {
        let fits = |uri: &PostUri| {
            Shard::of(Id::ZERO, level, Id::hash(&[uri.as_str().as_bytes()])).number == number
        };
        std::iter::repeat_with(|| self.uri(origin)).find(fits).expect("the search has no end")
    }

    /// A new post by the author in this shard.
    pub fn post_in(&self, tag: &Tag, level: u8, number: u8) -> Record {
        let uri = self.uri_in(Who::Author, level, number);
        self.sign(Who::Author, Statement::Post { uri }, tag, self.now())
    }

    /// Stores posts at the node at this level. It must acknowledge them.
    pub fn give_at(&self, level: u8, posts: &[Record]) -> Check {
        let request = Store { level, ..self.store_request(posts, &[]) };
        let results = self.results(Who::Visitor, request)?;
        expect("the results of `store`", vec![Outcome::Ok; posts.len()], results).citing("SPLIT-5")
    }
}

/// A split apart from its reach, which is each node's own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Change {
    pub level: u8,
    pub version: u64,
    pub load: u64,
}

impl Change {
    pub fn of(&Split { level, version, load, .. }: &Split) -> Self {
        Self { level, version, load }
    }
}
