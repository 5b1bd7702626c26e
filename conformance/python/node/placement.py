"""Which hosts hold a record, and how it gets to them (spec/placement.md)."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from .circle import add, distance
from .errors import Refusal, require
from .forms import Message
from .identity import Peer, Point, net, zone
from .link import Result, Results
from .listed import listed_owner
from .lookup import LISTED_REQUESTS, MAX_REQUESTS, Failed, Route, find_owner
from .records import Record
from .shards import Shard, all_shards
from .view import View

P = TypeVar("P", bound=Point)
K = TypeVar("K")

# One for the owner, and 32 to go on (PLACE-3).
MAX_LOOKUPS = 33


@dataclass(frozen=True)
class Target:
    """A holder, with the level and the `without` by which it was chosen."""

    peer: Peer
    level: int
    without: tuple[str, ...] = ()


class Lookups:
    """One job's view of a ring. It looks each stretch up once, and is then thrown away."""

    def __init__(self, view: View, contacts: list[str]) -> None:
        self.view = view
        self.link = link = view.link
        self.ring = view.ring
        # A member starts from its own referral; any other node refuses itself and goes on.
        self.contacts = [link.me.url, *contacts]
        self.failed: Failed = set()
        self.stretches: list[tuple[str, list[Peer]]] = []
        # As each owner has named it.
        self.predecessors: dict[Peer, Peer | None] = {}
        self.walks: dict[object, list[Peer]] = {}
        self.guesses: dict[Shard, list[Peer]] = {}

    async def stretch(self, key: str) -> list[Peer]:
        """The key's owner and the positions that follow it."""
        # An owner counts only from the key that led to it: it may lie about its predecessor.
        for start, stretch in self.stretches:
            if distance(start, key) <= distance(start, stretch[0].id):
                return stretch
        owner, reply = await self.find(key)
        self.predecessors[owner] = reply["predecessor"]
        self.view.note_owner(key, owner)
        stretch = [owner, *reply["successors"]]
        self.stretches.append((key, stretch))
        return stretch

    async def find(self, key: str) -> tuple[Peer, Message]:
        if self.view.roster.is_broad():
            direct = Route(self.link, self.ring, key, self.failed, MAX_REQUESTS)
            found = await listed_owner(self.view, direct)
            return found or await find_owner(direct, self.contacts, None)
        direct = Route(self.link, self.ring, key, self.failed, LISTED_REQUESTS)
        listed = next(iter(self.view.clockwise(key, [])), None)
        return await find_owner(direct, self.contacts, listed)

    async def owners(self, shard: Shard) -> list[tuple[Peer, Peer | None]]:
        """With a broad roster: each key's owner, and a nearer predecessor that has failed."""
        owners: list[tuple[Peer, Peer | None]] = []
        copies = self.link.network.copies if self.view.roster.is_broad() else 0
        for key in replica_keys(shard.first_key)[:copies]:
            with suppress(Refusal):
                owner = (await self.stretch(key))[0]
                before = self.predecessors[owner]
                is_nearer = before and distance(key, before.id) < distance(key, owner.id)
                owners.append((owner, before if is_nearer else None))
        return owners

    async def listed_holders(self, shard: Shard) -> list[Peer]:
        """ROSTER-13."""
        zone_of = self.link.network.zone
        holders: dict[tuple[int, int], Peer] = {}
        met = set()
        for owner, failed in await self.owners(shard):
            if failed:
                met.add(zone_of(failed))
            for peer in [owner, *self.view.all_from(owner.id)]:
                holders.setdefault(zone_of(peer), peer)
                if zone_of(peer) not in met:
                    met.add(zone_of(peer))
                    break
        return list(holders.values())

    async def walk(self, shard: Shard, without: Sequence[str]) -> list[Peer]:
        """The shard's holders. It is refused as `unavailable` if a lookup fails."""
        question = shard, *without
        if question not in self.walks:
            self.walks[question] = await self.choose(shard, self.stretch, without)
            self.view.note_holders(self.walks[question])
        return list(self.walks[question])

    async def guess(self, shard: Shard) -> list[Peer]:
        """The holders by the roster. Only a receiver that checks may be chosen so (ROSTER-9)."""

        async def stretch(key: str) -> list[Peer]:
            return self.view.clockwise(key, self.view.found)

        if shard not in self.guesses and self.view.listed():
            self.guesses[shard] = await self.choose(shard, stretch, [])
        return list(self.guesses.get(shard, []))

    async def choose(
        self, shard: Shard, stretch: Callable[[str], Awaitable[list[Peer]]], without: Sequence[str]
    ) -> list[Peer]:
        network = self.link.network
        bits = network.prefix_bits, network.zone_width
        return await choose_holders(shard.first_key, stretch, without, network.copies, *bits)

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
        network = self.link.network
        hosts = {net(address, network.prefix_bits) for address in without}
        is_passed_over = not hosts.isdisjoint(map(network.host, self.view.own()))
        keys = replica_keys(shard.first_key)[: network.copies]
        if any(map(self.view.owns, keys)) and not is_passed_over:
            return  # An owner needs no lookup (ROSTER-8).
        listed = [] if is_passed_over else await self.listed_holders(shard)
        if any(peer.node == self.link.me for peer in listed):
            return
        urls = [holder.url for holder in await self.walk(shard, without)]
        require(self.link.me.url in urls, "not_holder", f"the holders are {urls}")  # STORE-4

    async def store(
        self, to: Target, records: Sequence[Record], nonce: str | None = None
    ) -> Results:
        return await self.submit(to, "store", records, nonce)

    async def supply(self, to: Target, records: Sequence[Record]) -> Results:
        """Like `store`, but offers first and sends only what is missing."""
        offered = await self.submit(to, "offer", records)
        missing = [record for record in records if offered[record].code == "missing"]
        return offered | await self.store(to, missing)

    async def submit(
        self, to: Target, operation: str, records: Sequence[Record], nonce: str | None = None
    ) -> Results:
        fields = {"ring": self.ring, "level": to.level, "without": to.without}
        return await self.link.submit(to.peer.url, operation, records, nonce=nonce, **fields)


async def choose_holders(
    key: str,
    stretch: Callable[[str], Awaitable[Sequence[P]]],
    without: Sequence[str],
    copies: int,
    prefix_bits: int,
    zone_bits: int,
) -> list[P]:
    """The walk of PLACE-2 and PLACE-3, from `key(0)`."""
    taken = {net(address, prefix_bits) for address in without}
    zones: set[tuple[int, int]] = set()

    async def first_free(origin: str) -> P | None:
        spare: P | None = None
        start, walked = origin, -1
        for _ in range(MAX_LOOKUPS):
            for point in await stretch(start):
                if distance(origin, point.id) <= walked:
                    return spare  # A whole turn has shown no new zone.
                if net(point.address, prefix_bits) not in taken:
                    if zone(point.address, zone_bits) not in zones:
                        return point
                    spare = spare or point
                start, walked = add(point.id, 1), distance(origin, point.id)
        return None

    holders = []
    for replica_key in replica_keys(key)[:copies]:
        if holder := await first_free(replica_key):
            holders.append(holder)
            taken.add(net(holder.address, prefix_bits))
            zones.add(zone(holder.address, zone_bits))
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
