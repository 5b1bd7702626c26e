//! Spares a record a second verification. Each holder returns the same page of history, and a relay
//! is often a holder too.

use std::num::NonZeroUsize;
use std::sync::{Mutex, MutexGuard};

use lru::LruCache;
use tagring_spec::{Id, Network, Problem, Record};

const MAX_RECORDS: NonZeroUsize = NonZeroUsize::new(50_000).unwrap();

/// The hash of the signature and the signed text of each record that has passed.
pub(crate) struct Verified(Mutex<LruCache<Id, ()>>);

impl Default for Verified {
    fn default() -> Self {
        Self(Mutex::new(LruCache::sparse(MAX_RECORDS)))
    }
}

impl Verified {
    /// As [`Record::verify`] for each, on one network.
    pub(crate) fn check(&self, records: &[Record], network: &Network) -> Vec<Result<(), Problem>> {
        let (mut places, mut new) = (Vec::new(), Vec::new());
        for (place, record) in records.iter().enumerate() {
            let hash = hash(record, network);
            if self.passed().get(&hash).is_none() {
                places.push((place, hash));
                new.push(record);
            }
        }
        let mut verdicts = vec![Ok(()); records.len()];
        for ((place, hash), verdict) in places.into_iter().zip(Record::verify_each(&new, network)) {
            if verdict.is_ok() {
                self.keep(hash);
            }
            verdicts[place] = verdict;
        }
        verdicts
    }

    pub(crate) fn add(&self, record: &Record, network: &Network) {
        self.keep(hash(record, network));
    }

    fn keep(&self, hash: Id) {
        self.passed().put(hash, ());
    }

    fn passed(&self) -> MutexGuard<'_, LruCache<Id, ()>> {
        crate::lock(&self.0)
    }
}

fn hash(record: &Record, network: &Network) -> Id {
    Id::hash(&[&record.signature.0, record.signed_text(&network.name).as_bytes()])
}

#[cfg(test)]
mod tests {
    use tagring_spec::record::RecordFields;
    use tagring_spec::{NodeRef, SecretKey, Signature, Statement};

    use super::*;

    #[test]
    fn a_full_set_forgets_only_its_oldest_record() {
        let verified = Verified::default();
        let hash = |number: usize| Id::hash(&[&number.to_be_bytes()]);
        (0..=MAX_RECORDS.get()).for_each(|number| verified.keep(hash(number)));
        assert_eq!([0, 1].map(|number| verified.passed().contains(&hash(number))), [false, true]);
    }

    #[test]
    fn a_record_vouches_for_no_changed_copy_of_itself() {
        let (verified, network) = (Verified::default(), Network::local("test"));
        let (domain, url) = ("a.example".parse().unwrap(), "http://127.0.0.1:1".parse().unwrap());
        let (origin, secret) = (NodeRef { domain, url }, SecretKey::from_seed([1; 32]));
        let tag = "a".parse().unwrap();
        let record = Record::sign(Statement::Subscription, tag, 1, origin, "test", &secret);
        let later = RecordFields { version: 2, ..RecordFields::clone(&record) };
        let unsigned =
            RecordFields { signature: Signature([0; 64]), ..RecordFields::clone(&record) };
        let records = [record, later.into(), unsigned.into()];
        for _ in 0..2 {
            let verdicts = verified.check(&records, &network);
            assert_eq!(Vec::from_iter(verdicts.iter().map(Result::is_ok)), [true, false, false]);
        }
    }
}
