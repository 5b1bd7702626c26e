//! The chapters agree with the code, and with their own rules.

use std::collections::BTreeSet;

use tagring_spec::placement::replica_keys;
use tagring_spec::requirement::{self, CHAPTERS};
use tagring_spec::{Code, Id, Network, PostUri, Ring, Tag};

/// The cells of each row of the table under this heading.
fn table(file: &str, first_heading: &str) -> Vec<Vec<&'static str>> {
    let (_, text) = CHAPTERS.iter().find(|(name, _)| *name == file).unwrap();
    let rows: Vec<Vec<_>> = (text.lines())
        .skip_while(|line| !line.starts_with(&format!("| {first_heading} |")))
        .skip(2)
        .take_while(|line| line.starts_with('|'))
        .map(|line| line.split('|').skip(1).map(|cell| cell.trim().trim_matches('`')).collect())
        .collect();
    assert!(!rows.is_empty(), "{file} has no table headed {first_heading}");
    rows
}

#[test]
fn every_must_and_should_has_an_id() {
    let mut numbered = 0;
    for (file, text) in CHAPTERS {
        for paragraph in text.split("\n\n").filter(|p| p.contains("MUST") || p.contains("SHOULD")) {
            let id = paragraph.split("**").nth(1).unwrap_or_default();
            assert!(requirement::find(id).is_some(), "{file}: no ID on: {paragraph}");
            numbered += 1;
        }
    }
    let ids: BTreeSet<_> = requirement::all().iter().map(|r| r.id).collect();
    assert_eq!((ids.len(), requirement::all().len()), (numbered, numbered));
    assert!(requirement::all().iter().all(|r| !r.profiles.is_empty()));
}

#[test]
fn example_ids_come_out_right() {
    for row in table("identity.md", "Domain, address, index, prefix_bits") {
        let [domain, address, index, bits] = row[0].split(", ").collect::<Vec<_>>()[..] else {
            panic!("{row:?}")
        };
        let network = Network { prefix_bits: bits.parse().unwrap(), ..Network::local("test") };
        let id =
            network.id(&domain.parse().unwrap(), address.parse().unwrap(), index.parse().unwrap());
        assert_eq!(id.unwrap().to_string(), row[1]);
    }
}

#[test]
fn example_keys_come_out_right() {
    for row in table("placement.md", "Ring, tag, q, L, URI") {
        let input: Vec<_> = row[0].split(", ").collect();
        let ring = Ring::ALL.into_iter().find(|ring| ring.as_str() == input[0]).unwrap();
        let hash = input.get(4).map_or(Id::ZERO, |uri| uri.parse::<PostUri>().unwrap().uri_hash());
        let first = ring.shard_key(&input[1].parse().unwrap(), input[3].parse().unwrap(), hash);
        assert_eq!(replica_keys(first)[input[2].parse::<usize>().unwrap()].to_string(), row[1]);
    }
}

#[test]
fn example_tags_come_out_right() {
    for row in table("hashtags.md", "Typed") {
        assert_eq!(Tag::normalise(row[0]).unwrap().as_str(), row[1]);
    }
}

#[test]
fn the_table_of_errors_lists_every_code() {
    let listed: Vec<_> =
        table("requests.md", "Code").iter().map(|row| (row[0], row[1].parse().unwrap())).collect();
    let known: Vec<(&str, u16)> = Code::ALL.iter().map(|c| (c.as_str(), c.status())).collect();
    assert_eq!(listed, known);
}

#[test]
fn the_table_of_functions_lists_every_function() {
    let listed: Vec<_> = table("vectors.md", "Function").iter().map(|row| row[0]).collect();
    let known: Vec<_> = tagring_spec::eval::FUNCTIONS.iter().map(|(name, _)| *name).collect();
    assert_eq!(listed, known);
}
