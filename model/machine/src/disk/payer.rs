//! Whose share of a disk, or of a relay, a record uses.

use tagring_spec::Domain;

/// The domain that somebody had to register. Names that a provider gives away under its own, which
/// the Public Suffix List has in its private section, count as that provider's.
pub fn registered(domain: &Domain) -> &str {
    let is_public = |name: &str| {
        let suffix = psl::suffix(name.as_bytes());
        suffix.is_some_and(|suffix| suffix == name && suffix.typ() != Some(psl::Type::Private))
    };
    let mut name = domain.as_str();
    while let Some((_, parent)) = name.split_once('.').filter(|(_, parent)| !is_public(parent)) {
        name = parent;
    }
    name
}

#[cfg(test)]
mod tests {
    #[test]
    fn free_names_count_as_the_domain_that_was_registered() {
        for (domain, registered) in [
            ("a.b.example.org", "example.org"),
            ("tags.example.co.uk", "example.co.uk"),
            ("a.b.duckdns.org", "duckdns.org"),
            ("a.node1.example", "node1.example"),
            ("example", "example"),
        ] {
            assert_eq!(super::registered(&domain.parse().unwrap()), registered);
        }
    }
}
