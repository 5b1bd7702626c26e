"""The node's own records, and its attempts to get them stored (spec/publishing.md)."""

import sqlite3
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import partial

from .disk import Table
from .link import Link, Result, Results, taken
from .placement import Lookups, Target, scatter
from .records import Record, tag_key
from .shards import Shard, shard_of

MAX_WAIT_ROUNDS = 32
MAX_ADVISED_ROUNDS = 64
MAX_TURNS = 2


@dataclass
class Own:
    record: Record
    stored: bool = False
    due: int = 0
    wait_rounds: int = 1


@dataclass
class Sending:
    """A record on its way to one ring, at one level."""

    record: Record
    shard: Shard
    # By host.
    results: dict[str, Result] = field(default_factory=dict)
    without: tuple[str, ...] = ()
    done: bool = False

    def better_level(self) -> int | None:
        """Another level, if more hosts give it than take the record or give a third (SPLIT-6)."""
        votes = Counter(r.level for r in self.results.values() if r.code == "wrong_level")
        del votes[None], votes[self.shard.level]
        for level, count in votes.items():
            rivals = [len(taken(self.results)), *(votes[n] for n in votes if n != level)]
            if count > max(rivals):
                return level
        return None

    def advised_waits(self) -> list[int]:
        return [result.retry_ms for result in self.results.values() if result.code == "full"]


class Outbox:
    def __init__(
        self,
        link: Link,
        disk: sqlite3.Connection,
        lookups: Callable[[str], Lookups],
        on_stored: Callable[[Record], None],
    ) -> None:
        self.link = link
        self.lookups = lookups
        self.on_stored = on_stored
        self.table = Table[Own](disk, "own")

    def live(self) -> list[Own]:
        return [own for own in self.table.rows.values() if own.record.is_live(self.link.now())]

    def waiting(self) -> list[Own]:
        return [own for own in self.live() if not own.stored]

    def accept(
        self, kind: str, tag: str, uri: str | None = None, uri_hash: str | None = None
    ) -> Record:
        """Signs a record, which takes the place of its earlier versions (REC-9, PUB-9)."""
        record = Record(kind, tag, self.link.now(), self.link.me, uri, uri_hash)
        if last := self.table.rows.get(record.id):
            record = replace(record, version=max(record.version, last.record.version + 1))
        record = record.signed(self.link.signer, self.link.network.name)
        self.table.put(record.id, Own(record))
        return record

    async def attempt(self, ring: str) -> None:
        now = self.link.now()
        due = [own for own in self.waiting() if own.record.ring == ring and own.due <= now]
        due = [own for own in due if not self.is_withheld(own.record)]
        for own in due:
            own.due = now + own.wait_rounds * self.link.round_ms  # PUB-5, PUB-6
            own.wait_rounds = min(2 * own.wait_rounds, MAX_WAIT_ROUNDS)
        records = [own.record for own in due]
        if ring == "storage":
            records = [s.record for s in await turns("relay", records, self.publish) if s.done]
        for sending in await turns(ring, records, partial(self.secure, self.lookups(ring))):
            record, own = sending.record, self.table.rows[sending.record.id]
            if own.record != record:
                continue
            if sending.done:
                self.table.put(record.id, Own(record, stored=True))
                self.on_stored(record)
            for retry_ms in sending.advised_waits():  # FAIR-5
                own.due = max(own.due, now + min(retry_ms, MAX_ADVISED_ROUNDS * self.link.round_ms))

    def is_withheld(self, record: Record) -> bool:
        """SEC-2. A block never keeps the node from taking back what it has said."""
        return record.kind in ("post", "subscription") and self.link.is_blocked(record)

    async def publish(self, sendings: list[Sending]) -> None:
        """Tries each record's relays in order, until one takes it."""

        async def send(to: Target, parcel: list[Record]) -> Results:
            return await self.link.submit(to.peer.url, "publish", parcel, level=to.level)

        lookups = self.lookups("relay")
        relays = [(sending, await lookups.holders(sending.shard)) for sending in sendings]
        while plan := [
            (Target(left.pop(0), s.shard.level), s) for s, left in relays if left and not s.done
        ]:
            await self.dispatch(plan, send)
            for sending in sendings:
                sending.done = bool(taken(sending.results))

    async def secure(self, lookups: Lookups, sendings: list[Sending]) -> None:
        """Collects acknowledgements from enough hosts, passing over those that fail."""
        is_lease = lookups.ring == "relay"
        host, copies = self.link.network.host, self.link.network.copies
        true = {s.record: await lookups.holders(s.shard) for s in sendings}
        while plan := [
            (Target(holder, s.shard.level, s.without), s)
            for s in sendings
            if len(s.without) <= 3 and any(peer.address not in s.without for peer in true[s.record])
            if is_lease or s.better_level() is None
            for holder in await lookups.holders(s.shard, s.without)
            if host(holder) not in s.results
        ]:
            await self.dispatch(plan, lookups.store if is_lease else lookups.supply)
            for to, sending in plan:
                if sending.results[host(to.peer)].code not in ("ok", "full"):
                    sending.without += (to.peer.address,)  # PUB-8, SEC-4, FAIR-5
        for s in sendings:
            needed = len(true[s.record]) if is_lease else copies
            s.done = 0 < needed <= len(taken(s.results)) and not s.advised_waits()

    async def dispatch(
        self,
        plan: list[tuple[Target, Sending]],
        send: Callable[[Target, list[Record]], Awaitable[Results]],
    ) -> None:
        answers = await scatter([(to, sending.record) for to, sending in plan], send)
        for to, sending in plan:
            sending.results[self.link.network.host(to.peer)] = answers[sending.record][to]


async def turns(
    ring: str, records: list[Record], send: Callable[[list[Sending]], Awaitable[None]]
) -> list[Sending]:
    """Sends records at level 0, and again at the level that their refusals give (SPLIT-6)."""
    latest: dict[Record, Sending] = {}
    levels = dict.fromkeys(records, 0)
    for _ in range(1 + MAX_TURNS):
        sendings = [
            Sending(record, shard_of(tag_key(ring, record.tag), record.id, level))
            for record, level in levels.items()
        ]
        await send(sendings)
        latest |= {sending.record: sending for sending in sendings}
        levels = {
            s.record: level
            for s in sendings
            if not s.done and s.record.ring == "storage" and (level := s.better_level()) is not None
        }
    return list(latest.values())
