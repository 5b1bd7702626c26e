"""Restoring copies, handing over and leaving (spec/repair.md)."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from .errors import Refusal
from .holder import Holder
from .link import Result, Results, batches, taken
from .placement import Lookups, Target, scatter
from .records import CLOCK_SKEW, LIFETIME, Range, Record, digest
from .shards import Shard, shard_of

# The results after which a range is due again. A request that fails gives `unavailable`.
PASSING = {"not_holder", "unavailable", "busy", "wrong_level"}


async def repair(holder: Holder) -> None:
    lookups = holder.lookups()
    shared: list[tuple[Target, Record]] = []
    foreign: list[tuple[Target, Record]] = []
    keys = set(filter(holder.splits.may_repair, holder.agenda.to_repair))
    holder.agenda.to_repair -= keys
    due = [record for record in holder.shelf.shown() if record.place.key in keys]
    for shard, records in holder.by_shard(due).items():
        try:
            is_holder, others = await holder.fellows(lookups, shard)
            plan = shared if is_holder else foreign
            plan += [(Target(peer, shard.level), record) for peer in others for record in records]
        except Refusal:  # A lookup has failed, and the next round tries again.
            holder.agenda.note([shard.key])
    blocked = [record for record in holder.shelf.records() if holder.link.is_blocked(record)]
    repaired = await scatter(shared, partial(reconcile, lookups, blocked))

    holder.handing_over = {record.id for _, record in foreign}
    handed = await scatter(foreign, lookups.supply)
    afresh = holder.lookups()  # The ring may have changed while the answers were on their way.
    for record, answers in handed.items():
        takers = [to for to in taken(answers) if to.level == holder.shard(record).level]
        safe = len(takers) == lookups.link.network.copies  # REPAIR-4
        if safe:  # If the record has to stay after all, the next round tries again.
            holder.agenda.to_repair.add(record.place.key)
        safe = safe and await is_foreign(holder, afresh, record)
        if safe and record.id in holder.handing_over and holder.shelf.get(record.id) == record:
            holder.shelf.table.drop(record.id)

    holder.lacking &= holder.splits.held().keys() - keys
    for record, answers in (repaired | handed).items():
        codes = {answer.code for answer in answers.values()}
        if codes != {"ok"}:
            holder.lacking.add(record.place.key)
        if codes & PASSING:
            holder.agenda.note([record.place.key])
        if "wrong_level" in codes:
            holder.splits.doubts.add(record.place.key)  # SPLIT-7
    holder.in_step = not (repaired or foreign or holder.lacking)


async def is_foreign(holder: Holder, lookups: Lookups, record: Record) -> bool:
    shard = holder.shard(record)
    try:
        is_holder, _ = await holder.fellows(lookups, shard)
    except Refusal:
        return False
    if any(failed for _, failed in await lookups.owners(shard)):
        return False  # ROSTER-13
    return not is_holder and shard == holder.shard(record)


async def reconcile(
    lookups: Lookups, blocked: list[Record], to: Target, records: list[Record]
) -> Results:
    """Supplies the parts whose digests differ. A part has at most 256 records (REPAIR-3)."""
    since = max(0, lookups.link.now() - LIFETIME[lookups.ring] + CLOCK_SKEW + 1)
    parts = [part for of_shard in cut(records, to.level) for part in batches(of_shard)]
    differing: list[Record] = []
    failed: Results = {}
    for batch in batches(parts, 16):
        ranges = [Range(part[0].place, part[-1].place) for part in batch]
        fields = {"ring": lookups.ring, "since": since, "ranges": ranges}
        if reply := await lookups.link.call(to.peer.url, "compare", **fields):
            for part, within, theirs in zip(batch, ranges, reply["digests"]):
                entries = (record.entry for record in [*part, *blocked])  # REPAIR-1
                if digest(entries, within, since) != theirs:
                    differing += part
        else:
            failed |= {record: Result("unavailable") for part in batch for record in part}
    return failed | await lookups.supply(to, differing)


async def leave(holder: Holder, address: str) -> None:
    """REPAIR-7."""
    lookups = holder.lookups()
    plan = [
        (Target(peer, shard.level, (address,)), record)
        for shard, records in holder.by_shard(holder.shelf.shown()).items()
        for peer in await lookups.holders(shard, [address])
        for record in records
    ]
    await scatter(plan, lookups.supply)


def cut(records: Sequence[Record], level: int) -> list[list[Record]]:
    """The records in order of place, cut wherever their holders may change."""
    runs: dict[Shard, list[Record]] = defaultdict(list)
    for record in sorted(records, key=lambda record: record.place):
        runs[shard_of(record.place.key, record.id, level)].append(record)
    return list(runs.values())
