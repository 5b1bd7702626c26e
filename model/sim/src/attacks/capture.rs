//! Which tags the holder of some blocks of addresses can take, by choosing among its IDs.

use std::net::Ipv6Addr;

use serde::Serialize;
use tagring_spec::placement::replica_keys;
use tagring_spec::{Domain, Net, Network};

use crate::Dice;

/// A larger block is tried only this far, so its figures are lower bounds.
const MAX_NETS: u32 = 1 << 18;
const ZONE_BITS: u8 = 28;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Captures {
    /// One block, under both prefix lengths.
    pub captures: Vec<Capture>,
    /// A block in each of several zones.
    pub coalitions: Vec<Capture>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Capture {
    pub zones: usize,
    /// The length of the attacker's prefix in each.
    pub block: u8,
    pub prefix_bits: u8,
    /// In each block.
    pub nets: u64,
    pub nets_tried: u32,
    /// The shares of tags of which it can become one holder, and all four.
    pub one_holder: f64,
    pub all_holders: f64,
    /// Of any tag.
    pub most_holders: usize,
}

/// For each key of a tag: the key, and how far it is from its honest owner.
type Gaps = [(u64, u64); 4];

/// Each attacker against `honest` positions, which are all in different zones.
pub fn run(honest: usize, tags: usize, seed: u64) -> Captures {
    let mut dice = Dice::new(seed);
    let mut honest: Vec<u64> = (0..honest).map(|_| dice.id().slot()).collect();
    honest.sort_unstable();
    let gap = |key: u64| {
        let owner = honest[honest.partition_point(|&id| id < key) % honest.len()];
        (key, owner.wrapping_sub(key))
    };
    let tags: Vec<_> = (0..tags).map(|_| replica_keys(dice.id()).map(|k| gap(k.slot()))).collect();
    let alone = [48, 64].into_iter().flat_map(|bits| [64, 48, 32, 29].map(|block| (block, bits)));
    let together = [40, 32].into_iter().flat_map(|block| [2, 4, 8].map(|zones| (zones, block)));
    Captures {
        captures: alone.map(|(block, bits)| capture(1, block, bits, &tags)).collect(),
        coalitions: together.map(|(zones, block)| capture(zones, block, 48, &tags)).collect(),
    }
}

fn capture(zones: usize, block: u8, prefix_bits: u8, tags: &[Gaps]) -> Capture {
    let nets = 1u64 << prefix_bits.saturating_sub(block);
    let nets_tried = nets.min(MAX_NETS.into()) as u32;
    let ids: Vec<Vec<u64>> = (0..zones).map(|zone| ids(zone, nets_tried, prefix_bits)).collect();
    let counts: Vec<usize> = tags.iter().map(|gaps| holders(gaps, &ids, 0)).collect();
    let share =
        |least| counts.iter().filter(|&&count| count >= least).count() as f64 / tags.len() as f64;
    let (one_holder, all_holders) = (share(1), share(4));
    let most_holders = counts.into_iter().max().unwrap_or(0);
    Capture { zones, block, prefix_bits, nets, nets_tried, one_holder, all_holders, most_holders }
}

/// The slots of the first nets in a zone, in order.
fn ids(zone: usize, nets: u32, prefix_bits: u8) -> Vec<u64> {
    let domain: Domain = "attacker.example".parse().expect("a valid domain");
    let (first, kappa) =
        (0x3fff << 112 | (zone as u128) << (128 - ZONE_BITS), Network::local("sim").kappa);
    let mut ids = Vec::new();
    for number in 0..nets {
        let bits = first | u128::from(number) << (128 - prefix_bits);
        let net = Net::masked(Ipv6Addr::from_bits(bits).into(), prefix_bits);
        ids.extend((0..kappa).map(|index| net.id(&domain, index).slot()));
    }
    ids.sort_unstable();
    ids
}

/// How many of these keys can each get a zone of its own (PLACE-3). `taken` has a bit for each zone.
fn holders(gaps: &[(u64, u64)], zones: &[Vec<u64>], taken: u32) -> usize {
    let Some((&(key, gap), rest)) = gaps.split_first() else { return 0 };
    let mut most = holders(rest, zones, taken);
    for (zone, ids) in zones.iter().enumerate().filter(|(zone, _)| taken & 1 << zone == 0) {
        let nearest = ids[ids.partition_point(|&id| id < key) % ids.len()];
        if most < gaps.len() && nearest.wrapping_sub(key) < gap {
            most = most.max(1 + holders(rest, zones, taken | 1 << zone));
        }
    }
    most
}
