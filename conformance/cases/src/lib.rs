//! The behaviour cases: one node among scripted peers, a file for each subject.
//!
//! A case judges only what a requirement demands. It sets its faults before it acts, since a node
//! may start work at once, and it allows the requirement's rounds, since a node may also wait.
//!
//! The cases are a crate of their own so that they can be built unoptimised. They are long, and the
//! runner does their work.

mod alerts;
mod api;
mod awkward;
mod blocks;
mod caches;
mod catching_up;
mod changes;
mod clocks;
mod contents;
mod copies;
mod crowds;
mod delivery;
mod entries;
mod events;
mod fairness;
mod feeds;
mod floods;
mod forgeries;
mod framing;
mod gaps;
mod guessing;
mod hand_over;
mod holders;
mod hot_tags;
mod identity;
mod joining;
mod leases;
mod levels;
mod liars;
mod load;
mod lookups;
mod merging;
mod messages;
mod mixed_splits;
mod moves;
mod outbox;
mod overlaps;
mod overtaken;
mod padding;
mod partners;
mod passage;
mod placement;
mod planted_splits;
mod public;
mod readers;
mod receipts;
mod records;
mod rectifying;
mod redelivery;
mod referrals;
mod relay;
mod relayed_receipts;
mod repair;
mod resharding;
mod restarts;
mod resting;
mod restores;
mod retries;
mod roster_lookups;
mod routes;
mod shard_readers;
mod shard_writers;
mod sheltering;
mod signatures;
mod spikes;
mod splits;
mod stabilising;
mod support;
mod sweeps;
mod timers;
mod volume;
mod waiting;
mod zones;

use tagring_runner::Case;
use tagring_runner::error::Check;
use tagring_runner::rig::Rig;
use tagring_spec::Profile;

/// All cases, in the suite's order.
pub fn all() -> Vec<Case> {
    let subjects = [
        identity::cases,
        signatures::cases,
        messages::cases,
        framing::cases,
        waiting::cases,
        timers::cases,
        joining::cases,
        stabilising::cases,
        rectifying::cases,
        referrals::cases,
        lookups::cases,
        records::cases,
        merging::cases,
        placement::cases,
        outbox::cases,
        retries::cases,
        relay::cases,
        leases::cases,
        delivery::cases,
        catching_up::cases,
        holders::cases,
        readers::cases,
        repair::cases,
        hand_over::cases,
        api::cases,
        events::cases,
        routes::cases,
        blocks::cases,
        splits::cases,
        levels::cases,
        shard_writers::cases,
        resharding::cases,
        shard_readers::cases,
        sheltering::cases,
        load::cases,
        moves::cases,
        resting::cases,
        hot_tags::cases,
        spikes::cases,
        fairness::cases,
        mixed_splits::cases,
        copies::cases,
        forgeries::cases,
        padding::cases,
        floods::cases,
        planted_splits::cases,
        overtaken::cases,
        clocks::cases,
        restores::cases,
        zones::cases,
        receipts::cases,
        relayed_receipts::cases,
        redelivery::cases,
        alerts::cases,
        changes::cases,
        gaps::cases,
        sweeps::cases,
        entries::cases,
        partners::cases,
        guessing::cases,
        roster_lookups::cases,
        liars::cases,
        crowds::cases,
        overlaps::cases,
        restarts::cases,
        volume::cases,
        awkward::cases,
        caches::cases,
        public::cases,
        feeds::cases,
    ];
    let mut cases = Cases { list: Vec::new(), needs: Vec::new() };
    for subject in subjects {
        cases.needs(&[]);
        subject(&mut cases);
    }
    cases.list
}

struct Cases {
    list: Vec<Case>,
    needs: Vec<Profile>,
}

impl Cases {
    /// Sets the profiles that the cases added from now on need.
    fn needs(&mut self, profiles: &[Profile]) {
        self.needs = profiles.to_vec();
    }

    /// Adds a case. `requirements` has IDs between spaces, the main one first.
    fn add(
        &mut self,
        id: impl Into<String>,
        requirements: &str,
        script: impl Fn(&Rig) -> Check + Send + Sync + 'static,
    ) -> &mut Case {
        self.list.push_mut(Case::scripted(id.into(), requirements, &self.needs, Box::new(script)))
    }
}
