//! Every measurement of the comparison, and the files that show them.

mod plots;
mod published;
mod tables;

use serde::{Deserialize, Serialize};
use tagring_spec::Parameters;

use self::published::Figure;
use super::{CanOptions, Design, Lookups, Measures, Partitioning, Trial};

/// The size at which everything is compared.
const HOSTS: usize = 4096;
const SIZES: [usize; 7] = [256, 512, 1024, 2048, 4096, 8192, 16_384];
/// Enough to see the skew of the traffic.
const LOOKUPS_PER_HOST: u64 = 10;
const LOOKUPS: u64 = 10_000;
const FAILED: [f64; 5] = [0.1, 0.2, 0.3, 0.4, 0.5];
/// The share that fails before upkeep is put to the test.
const REPAIRED: f64 = 0.3;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    seed: u64,
    overlays: Vec<Entry>,
    can_options: Vec<Entry>,
    published: Vec<Figure>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Entry {
    name: String,
    measures: Measures,
    failures: Vec<Lookups>,
    repaired: Lookups,
    growth: Vec<Measures>,
}

impl Report {
    /// Takes some minutes. `progress` hears what is being measured.
    pub fn measure(seed: u64, progress: &mut dyn FnMut(&str)) -> Self {
        let mut designs = Design::ALL.map(|design| (design.name(), design)).to_vec();
        // As many neighbours as the leaf sets of the others hold.
        designs.insert(
            1,
            ("Chord, 16 successors", Design::Chord { successors: 16, routes: 1, roster: false }),
        );
        let Parameters { successors, routes, .. } = Parameters::default();
        designs.push(("Chord, 3 routes", Design::Chord { successors, routes, roster: false }));
        designs.push(("Chord with a roster", Design::Chord { successors, routes, roster: true }));
        let mut entry = |name, design, sizes| {
            progress(name);
            Entry::measure(name, design, sizes, seed)
        };
        Self {
            seed,
            overlays: designs
                .into_iter()
                .map(|(name, design)| entry(name, design, &SIZES[..]))
                .collect(),
            can_options: can_options().map(|(name, can)| entry(name, Design::Can(can), &[])).into(),
            published: published::measure(seed, progress),
        }
    }

    /// Each with its name: a page of tables, the same as JSON, and plots.
    pub fn files(&self) -> Vec<(&'static str, String)> {
        let json = serde_json::to_string_pretty(self).expect("numbers and text serialise");
        let mut files = vec![("README.md", tables::page(self)), ("results.json", json + "\n")];
        files.extend(plots::plots(&self.overlays));
        files
    }
}

impl Entry {
    fn measure(name: &str, design: Design, sizes: &[usize], seed: u64) -> Self {
        let at = |trial: &mut Trial, hosts| {
            trial.grow_to(hosts);
            trial.measure(LOOKUPS_PER_HOST * hosts as u64, 0.0)
        };
        let mut trial = Trial::new(design, seed);
        let growth = sizes.iter().map(|&hosts| at(&mut trial, hosts)).collect();
        let measures = at(&mut Trial::new(design, seed), HOSTS);

        let mut trial = Trial::new(design, seed);
        trial.grow_to(HOSTS);
        let failures = FAILED.map(|share| trial.lookups(LOOKUPS, share)).into();
        let repaired = trial.repaired(LOOKUPS, REPAIRED);
        Self { name: name.into(), measures, failures, repaired, growth }
    }
}

fn can_options() -> [(&'static str, CanOptions); 8] {
    let plain = CanOptions::PLAIN;
    let uniform = CanOptions { partitioning: Partitioning::Uniform, ..plain };
    [
        ("4 dimensions", CanOptions { dimensions: 4, ..plain }),
        ("10 dimensions", CanOptions { dimensions: 10, ..plain }),
        ("4 realities", CanOptions { realities: 4, ..plain }),
        ("4 peers a zone", CanOptions { peers: 4, ..plain }),
        ("4 hash functions", CanOptions { hashes: 4, ..plain }),
        ("Latency-aware", CanOptions { latency_aware: true, ..plain }),
        ("Uniform partitioning", uniform),
        (
            "10 dimensions, 4 peers, latency-aware, uniform",
            CanOptions { dimensions: 10, peers: 4, latency_aware: true, ..uniform },
        ),
    ]
}
