//! Work under way whose reason goes away before it ends.

use std::time::Duration;

use super::hand_over::displaced;
use super::relay::{relayed, subscribers};
use super::splits::holder_of;
use super::support::*;

pub(super) fn cases(s: &mut Cases) {
    for ring in Ring::ALL {
        s.needs(&[ring.into()]);
        s.add(format!("hand-over/{ring}/ends-when-the-newcomer-goes"), "REPAIR-4", |t| {
            let (records, newcomer) =
                displaced(t, |t, _| t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy)))?;
            let mut results = Vec::new();
            let held = during_a_hand_over(t, || {
                t.gone(&[newcomer]);
                t.notify(P(7))?;
                results = t.store(&[t.record(&records[0].tag, t.now())])?;
                Ok(())
            })?;
            // A node may rely on this round's lookups. It is bound once it acts as a holder.
            if held && results != [Taken] {
                let allowed = [Code::NotHolder, Code::Unavailable].map(Refused);
                let expected = "ok, not_holder or unavailable";
                return ensure(allowed.contains(&results[0]), expected, results).citing("STORE-4");
            }
            t.throughout(1, "the node holds the record", true, || t.holds(&records[0]))
        })
        .tick();
    }
    s.needs(&[Profile::Storage]);
    s.add("hand-over/storage/ends-when-the-level-falls-again", "REPAIR-4 SPLIT-7", |t| {
        let tag = holder_of(t, 0)?;
        t.on(&[], ACKS, "are busy", Act::Refuse(Code::Busy));
        let post = [t.post_in(&tag, 1, 1)];
        t.give(&post)?;
        t.impose(&tag, t.split(1, 1))?;
        during_a_hand_over(t, || t.impose(&tag, t.split(0, 1)))?;
        t.throughout(1, "the node holds the post", true, || t.holds(&post[0]))
    })
    .tick();
    s.needs(&[Profile::Relay]);
    s.add("relay/queued-delivery-obeys-an-unsubscription", "RELAY-5", |t| {
        t.member(3)?;
        // On a busy machine, a delivery that left in time can look late. A slower try settles it.
        let late = delivers_late(t, 200)? && delivers_late(t, 3000)?;
        expect("a delivery goes out after the unsubscription was acknowledged", false, late)
    })
    .tick();
}

/// Runs `meanwhile` while the node waits for acknowledgements, all of which then come. Gives
/// whether it came to that: a node need not hand over at all.
fn during_a_hand_over(t: &Rig, meanwhile: impl FnOnce() -> Check) -> Check<bool> {
    t.idle()?;
    t.on(&[], ACKS, "acknowledge everything", Act::Each(Taken));
    t.on(&[], ACKS, "hold back their acknowledgement", Act::Each(Taken).held());
    t.while_held(4, meanwhile)
}

/// A subscriber takes `millis` to answer a delivery, and meanwhile a second post is published and
/// it unsubscribes. Gives whether it is sent anything well after that.
fn delivers_late(t: &Rig, millis: u64) -> Check<bool> {
    let tag = t.tag();
    let (audience, leases) = subscribers(t, &tag, 1)?;
    t.on(&audience, &[Op::Deliver], &format!("take {millis} ms"), Act::Ideal.after(millis));
    relayed(t, &tag)?;
    t.pause(Duration::from_millis(millis / 20))?;
    relayed(t, &tag)?;
    t.give(&[t.revoke(&leases[0], leases[0].version + 1)])?;
    t.pause(Duration::from_millis(millis / 4))?;
    t.forget();
    t.round()?;
    Ok(!t.asked(|request| request.operation() == Op::Deliver).is_empty())
}
