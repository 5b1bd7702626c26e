//! Who posts and follows what. The figures are those of 30,000 hosts, and shrink with their number.

use tagring_spec::Tag;

use crate::Dice;

pub(crate) const POSTS_FOR_EACH_HOST: f64 = 5e6 / 30_000.0;
const TAGS_FOR_EACH_HOST: usize = 33;
/// The share of the hosts that leaves in a day. As many join.
pub(super) const CHURN: f64 = 0.003;

pub(super) const SMALL: Habits = Habits { posts: 20.0, follows: 10, events: 1000.0 };
pub(super) const LARGE: Habits = Habits { posts: 250_000.0, follows: 1000, events: 500_000.0 };

/// What a host's application does in a day.
pub(super) struct Habits {
    pub(super) posts: f64,
    pub(super) follows: usize,
    pub(super) events: f64,
}

pub(super) struct Workload {
    hosts: f64,
    /// A tag's posts fall as 1 / (rank + 10). Its followers fall as the root of that, so that a
    /// host which follows ten tags gets about a thousand events.
    posts: Skewed,
    followers: Skewed,
}

/// Weights by rank, each summed with those before it.
pub(crate) struct Skewed(Vec<f64>);

impl Workload {
    pub(super) fn new(hosts: usize) -> Self {
        let tags = hosts * TAGS_FOR_EACH_HOST;
        Self {
            hosts: hosts as f64,
            posts: Skewed::new(tags, |rank| 1.0 / (rank + 10.0)),
            followers: Skewed::new(tags, |rank| 1.0 / (rank + 10.0).sqrt()),
        }
    }

    /// Each tag, with its posts in a day and its followers.
    pub(super) fn tags(&self) -> impl Iterator<Item = (Tag, f64, f64)> {
        let (posts, follows) =
            (self.hosts * POSTS_FOR_EACH_HOST, self.hosts * SMALL.follows as f64);
        (0..self.posts.0.len()).map(move |rank| {
            (tag("tag", rank), posts * self.posts.share(rank), follows * self.followers.share(rank))
        })
    }

    /// The tag of a random post.
    pub(super) fn draw(&self, dice: &mut Dice) -> Tag {
        tag("tag", self.posts.draw(dice))
    }
}

impl Skewed {
    pub(super) fn new(count: usize, weight: impl Fn(f64) -> f64) -> Self {
        let sums = (1..=count).scan(0.0, |sum, rank| {
            *sum += weight(rank as f64);
            Some(*sum)
        });
        Self(sums.collect())
    }

    /// Ranks count from 0 here.
    pub(crate) fn draw(&self, dice: &mut Dice) -> usize {
        let point = dice.fraction() * self.0[self.0.len() - 1];
        self.0.partition_point(|&sum| sum < point)
    }

    fn share(&self, rank: usize) -> f64 {
        let before = rank.checked_sub(1).map_or(0.0, |before| self.0[before]);
        (self.0[rank] - before) / self.0[self.0.len() - 1]
    }
}

pub(super) fn tag(family: &str, number: usize) -> Tag {
    format!("{family}{number}").parse().expect("letters and digits make a tag")
}

/// A whole number with this mean.
pub(super) fn about(mean: f64, dice: &mut Dice) -> usize {
    (mean + dice.fraction()) as usize
}
