//! The application beside each host. It outlives a restore of the node's disk.

use std::collections::{BTreeMap, BTreeSet};

use tagring_machine::Disk;
use tagring_spec::local::{Answer, Call, EventsQuery, PublishCall};
use tagring_spec::{Id, Millis, Record, Statement};

use crate::network::Network;

#[derive(Default)]
pub(super) struct Applications {
    /// By host: its cursor, and the number and time of the last event on its disk when it got that.
    /// A restore can bring the number back.
    cursors: BTreeMap<usize, (String, (u64, Millis))>,
    /// Each host's events that it has read: their cursors, versions and the hashes of their URIs.
    read: BTreeSet<(usize, String, Millis, Id)>,
    /// The posts that a restored host is to publish again. Its backup has them, and the network their retractions.
    pub(super) repeats: Vec<(usize, PublishCall)>,
    /// By host: when its application comes back after a restore. By then there are new events to skip.
    pub(super) away_until: BTreeMap<usize, Millis>,
}

impl Applications {
    pub(super) fn read_events(&mut self, network: &mut Network) {
        for host in network.up() {
            let (after, then) = self.cursors.get(&host).cloned().unzip();
            let disk = &network.hosts[host].disk;
            let last =
                (disk.last_event(), disk.events.values().next_back().map_or(0, |event| event.time));
            if then.unwrap_or_default() == last || self.away_until.get(&host) > Some(&network.now())
            {
                continue;
            }
            let query = EventsQuery { after, ..EventsQuery::default() };
            // A cursor that is refused is no silent skip: the application starts again.
            self.cursors.remove(&host);
            if let Some(Ok(Answer::Events(answer))) = network.ask(host, Call::Events(query)) {
                let is_all =
                    answer.events.is_empty() || answer.cursor.starts_with(&format!("{}-", last.0));
                self.cursors.insert(host, (answer.cursor, if is_all { last } else { (0, 0) }));
                self.read.extend(
                    answer.events.into_iter().map(|e| (host, e.cursor, e.version, e.uri_hash)),
                );
            }
        }
    }

    pub(super) fn have_read_all(&self, network: &Network, host: usize) -> Result<(), String> {
        for (number, event) in network.hosts[host].disk.events(0, usize::MAX) {
            let (record, hash) =
                (&event.record, event.record.statement.uri_hash().unwrap_or_default());
            if !self.read.contains(&(
                host,
                format!("{number}-{}", event.time),
                record.version,
                hash,
            )) {
                return Err(format!("the application of host {host} has skipped the {record:?}"));
            }
        }
        Ok(())
    }
}

/// Whether the newest records of the post list it.
pub(super) fn is_listed(post: &PublishCall, records: &BTreeMap<Id, Record>) -> bool {
    let lists = |tag: &String, record: &Record| {
        record.tag.as_str() == tag
            && matches!(&record.statement, Statement::Post { uri } if uri.as_str() == post.uri)
    };
    post.tags.iter().all(|tag| records.values().any(|record| lists(tag, record)))
}
