"""Which hosts hold a record, and how it gets to them (spec/placement.md)."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from .circle import add, distance
from .errors import Refusal, require
from .identity import Peer, Point, net
from .link import Link, Result, Results
from .lookup import Failed, find_owner
from .records import Record
from .shards import Shard, all_shards

P = TypeVar("P", bound=Point)
K = TypeVar("K")


@dataclass(frozen=True)
class Target:
    """A holder, with the level and the `without` by which it was chosen."""

    peer: Peer
    level: int
    without: tuple[str, ...] = ()


class Lookups:
    """One job's view of a ring. It looks each stretch up once, and is then thrown away."""

    def __init__(self, link: Link, ring: str, contacts: list[str]) -> None:
        self.link = link
        self.ring = ring
        # A member starts from its own referral; any other node refuses itself and goes on.
        self.contacts = [link.me.url, *contacts]
        self.failed: Failed = set()
        self.stretches: list[tuple[str, list[Peer]]] = []
        self.walks: dict[object, list[Peer]] = {}

    async def stretch(self, key: str) -> list[Peer]:
        """The key's owner and the positions that follow it."""
        # An owner counts only from the key that led to it: it may lie about its predecessor.
        for start, stretch in self.stretches:
            if distance(start, key) <= distance(start, stretch[0].id):
                return stretch
        owner, reply = await find_owner(self.link, self.ring, key, self.failed, self.contacts)
        stretch = [owner, *reply["successors"]]
        self.stretches.append((key, stretch))
        return stretch

    async def walk(self, shard: Shard, without: Sequence[str]) -> list[Peer]:
        """The shard's holders. It is refused as `unavailable` if a lookup fails."""
        copies, bits = self.link.network.copies, self.link.network.prefix_bits
        question = shard, *without
        if question not in self.walks:
            found = await choose_holders(shard.first_key, self.stretch, without, copies, bits)
            self.walks[question] = found
        return list(self.walks[question])

    async def holders(self, shard: Shard, without: Sequence[str] = ()) -> list[Peer]:
        """Like `walk`, but finds none if a lookup fails."""
        try:
            return await self.walk(shard, without)
        except Refusal:
            return []

    async def all_holders(self, key: str, level: int) -> list[Peer]:
        """One position of each node that holds a shard."""
        shards = all_shards(key, level)
        return list({p.url: p for shard in shards for p in await self.walk(shard, [])}.values())

    async def require_holder(self, shard: Shard, without: Sequence[str]) -> None:
        urls = [holder.url for holder in await self.walk(shard, without)]
        require(self.link.me.url in urls, "not_holder", f"the holders are {urls}")  # STORE-4

    async def store(self, to: Target, records: Sequence[Record]) -> Results:
        return await self.submit(to, "store", records)

    async def supply(self, to: Target, records: Sequence[Record]) -> Results:
        """Like `store`, but offers first and sends only what is missing."""
        offered = await self.submit(to, "offer", records)
        missing = [record for record in records if offered[record].code == "missing"]
        return offered | await self.store(to, missing)

    async def submit(self, to: Target, operation: str, records: Sequence[Record]) -> Results:
        fields = {"ring": self.ring, "level": to.level, "without": to.without}
        return await self.link.submit(to.peer.url, operation, records, **fields)


async def choose_holders(
    key: str,
    stretch: Callable[[str], Awaitable[Sequence[P]]],
    without: Sequence[str],
    copies: int,
    prefix_bits: int,
) -> list[P]:
    """The walk of PLACE-2, from `key(0)`."""
    taken = {net(address, prefix_bits) for address in without}

    async def first_free(start: str) -> P | None:
        passed: set[str] = set()
        while True:
            for point in await stretch(start):
                if point.id in passed:
                    return None
                if net(point.address, prefix_bits) not in taken:
                    return point
                passed.add(point.id)
            start = add(point.id, 1)

    holders = []
    for replica_key in replica_keys(key)[:copies]:
        if holder := await first_free(replica_key):
            holders.append(holder)
            taken.add(net(holder.address, prefix_bits))
    return holders


def replica_keys(key: str) -> list[str]:
    return [add(key, q * 2**254) for q in range(4)]


async def scatter(
    plan: Iterable[tuple[K, Record]], send: Callable[[K, list[Record]], Awaitable[Results]]
) -> dict[Record, dict[K, Result]]:
    """Sends each receiver its records, all at once. Returns what each said of each record."""
    parcels: dict[K, list[Record]] = defaultdict(list)
    for receiver, record in plan:
        parcels[receiver].append(record)
    replies = await asyncio.gather(*(send(*parcel) for parcel in parcels.items()))
    answers: dict[Record, dict[K, Result]] = defaultdict(dict)
    for receiver, results in zip(parcels, replies):
        for record, result in results.items():
            answers[record][receiver] = result
    return answers
