//! Honest hosts that lack one defence. Each wraps the production machine, or changes a setting.

use serde::Serialize;
use tagring_machine::disk::MemoryDisk;
use tagring_machine::{Input, Machine, Output, PRODUCTION, Purpose, Step, Vetted};
use tagring_spec::Millis;
use tagring_spec::message::{Neighbourhood, Reply};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Variant {
    /// Each net is its own zone (PLACE-3).
    NoZones,
    /// A listed position counts only if it names a predecessor (ROSTER-12).
    NeedsPredecessor,
    /// Past an owner, only successor lists say who the holders are (ROSTER-13).
    TrustsLists,
    /// A crowd is forgotten after each step (ROSTER-14).
    ForgetsCrowds,
    /// A fixed position is given up on others' reports (BAL-14).
    TrustsReports,
    /// No decider shelters a tag (SPLIT-14).
    NoShelter,
    /// An origin goes on at the level that most holders name, and passes over the others (SPLIT-13).
    TrustsLevels,
}

impl Variant {
    pub const ALL: [Self; 7] = [
        Self::NoZones,
        Self::NeedsPredecessor,
        Self::TrustsLists,
        Self::ForgetsCrowds,
        Self::TrustsReports,
        Self::NoShelter,
        Self::TrustsLevels,
    ];

    pub fn name(self) -> &'static str {
        [
            "no-zones",
            "needs-predecessor",
            "trusts-lists",
            "forgets-crowds",
            "trusts-reports",
            "no-shelter",
            "trusts-levels",
        ][self as usize]
    }

    pub(super) fn step(self) -> Step {
        [
            PRODUCTION,
            needs_predecessor,
            trusts_lists,
            forgets_crowds,
            trusts_reports,
            PRODUCTION,
            trusts_levels,
        ][self as usize]
    }
}

type Outputs = Vec<Output>;

fn needs_predecessor(
    node: &mut Machine,
    mut input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    if let Input::Reply { ticket, reply } = &mut input
        && ticket.is_lookup()
    {
        reply.take_if(|Vetted { message, .. }| {
            matches!(message, Reply::Neighbourhood(Neighbourhood { predecessor: None, .. }))
        });
    }
    node.handle(input, now, disk)
}

fn trusts_lists(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let ends_lookup = matches!(&input, Input::Reply { ticket, .. } if ticket.is_lookup());
    without_roster(ends_lookup, disk, |disk| node.handle(input, now, disk))
}

fn forgets_crowds(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let outputs = node.handle(input, now, disk);
    node.forget_crowd();
    outputs
}

fn trusts_reports(node: &mut Machine, input: Input, now: Millis, disk: &mut MemoryDisk) -> Outputs {
    let is_report = matches!(&input, Input::Reply { ticket, .. }
        if ticket.purpose() == Purpose::Balance && !ticket.is_lookup());
    without_roster(is_report, disk, |disk| node.handle(input, now, disk))
}

/// Hears a holder that disputes a level as one that has failed.
fn trusts_levels(
    node: &mut Machine,
    mut input: Input,
    now: Millis,
    disk: &mut MemoryDisk,
) -> Outputs {
    if let Input::Reply { reply, .. } = &mut input {
        reply.take_if(|Vetted { message, .. }| {
            matches!(message, Reply::Results(reply) if reply.levels.values().any(|&level| level == 0))
        });
    }
    node.handle(input, now, disk)
}

fn without_roster(
    is_hidden: bool,
    disk: &mut MemoryDisk,
    step: impl FnOnce(&mut MemoryDisk) -> Outputs,
) -> Outputs {
    let roster = is_hidden.then(|| std::mem::take(&mut disk.roster));
    let outputs = step(disk);
    if let Some(roster) = roster {
        disk.roster = roster;
    }
    outputs
}
