"""Keeping a small tag at its deciders, whatever its level (SPLIT-14)."""

from ..holder import Holder
from ..placement import replica_keys

LEAST_CAPACITY = 256 << 20
MAX_SHELTERED = 8 << 20


def shelters(holder: Holder, capacity: int, key: str) -> bool:
    keys = replica_keys(key)[: holder.link.network.copies]
    if capacity < LEAST_CAPACITY or not holder.splits.level(key):
        return False
    if not any(map(holder.lookups().view.owns, keys)):
        return False
    records = holder.shelf.records()
    of_tag = sum(record.size for record in records if record.place.key == key)
    return of_tag <= MAX_SHELTERED and sum(record.size for record in records) <= 0.9 * capacity
