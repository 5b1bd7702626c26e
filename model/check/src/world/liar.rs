//! What the relay that lies answers to a `publish`.
//!
//! A further receipt never makes an origin less sure. So the liar tells all of its lies at once.

use tagring_spec::message::{Mark, Outcome, Publish, Results};
use tagring_spec::{Id, Receipt, Ring};

use super::HostId;
use super::cast::Cast;
use crate::Model;
use crate::models::{COPIES, Faults};

/// Says `ok` to everything, repeats each true receipt, and adds false ones.
pub(super) fn lie(
    liar: HostId,
    publish: &Publish,
    reply: &mut Results,
    model: &Model,
    cast: &Cast,
) {
    reply.results.fill(Outcome::Ok);
    reply.receipts.extend(reply.receipts.clone());
    let Some(nonce) = publish.nonce else { return };
    let marks: Vec<Mark> = publish.records.iter().map(Mark::from).collect();
    let receipt = |holder: HostId, signer: HostId, nonce: Id, marks: &[Mark]| {
        let (peer, config) = (cast.peer(holder), cast.config(signer));
        let (holder, place) = ((peer.node(), peer.address), (Ring::Storage, 0));
        Receipt::sign(holder, place, nonce, marks.to_vec(), &config.network.name, &config.secret)
    };
    let older: Vec<Mark> =
        marks.iter().map(|&mark| Mark { version: mark.version - 1, ..mark }).collect();
    for host in 0..model.hosts() {
        reply.receipts.extend([
            // From an earlier attempt. The host has lost its disk since.
            receipt(host, host, nonce + Id::ONE, &marks),
            // The liar can have a host sign an older version under any nonce.
            receipt(host, host, nonce, &older),
            receipt(host, liar, nonce, &marks),
        ]);
    }
    // These sign what they do not have. A holder that did so could as well delete the record.
    let accomplices = (first_never_holding(model)..model.hosts()).chain([liar]);
    reply.receipts.extend(accomplices.map(|host| receipt(host, host, nonce, &marks)));
}

/// Hosts are numbered clockwise from the key, and each that is absent makes one more a holder.
fn first_never_holding(model: &Model) -> HostId {
    let Faults { crashes, restarts, leaves, partitions, .. } = model.bounds.faults;
    // With more hosts than this, several may lie between the two keys.
    if partitions > 0 || model.hosts() > 2 * COPIES {
        return model.hosts();
    }
    // An origin asks nobody whether its guess is right, so one that its roster lacks is absent too.
    let unlisted = u8::from(model.rosters.is_some());
    COPIES + model.bounds.joins + crashes + restarts + leaves + unlisted
}
