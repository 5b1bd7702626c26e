"""The node's own records, and its attempts to get them stored (spec/publishing.md)."""

import sqlite3
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from .clock import Clock, is_during
from .disk import Table
from .errors import Refusal
from .identity import Peer
from .link import Result, Results, batches, taken
from .placement import Lookups, Target, scatter
from .receipts import Receipts
from .records import Record, tag_key
from .shards import Shard, shard_of

MAX_WAIT_ROUNDS = 32
MAX_ADVISED_ROUNDS = 64
MAX_TURNS = 2
# The results after which a holder is neither asked again nor passed over.
FINAL = ("ok", "full")

Send = Callable[[Target, list[Record]], Awaitable[Results]]


@dataclass
class Own:
    record: Record
    stored: bool = False
    relayed: bool = False
    # Whether to ask the holders for a later version that a restore has lost (API-12).
    checking: bool = False
    # None until an attempt has ended.
    copies: int | None = None
    tried_at: int = 0
    pause_ms: int = 0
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
    # Set once it is sent to holders, which are asked for a later version if it is in doubt.
    at_holders: bool = False
    checking: bool = False

    def better_level(self) -> int | None:
        """Another level, if more hosts give it than take the record or give a third (SPLIT-6)."""
        votes = Counter(r.level for r in self.results.values() if r.code == "wrong_level")
        del votes[None], votes[self.shard.level]
        for level, count in votes.items():
            rivals = [len(taken(self.results)), *(votes[n] for n in votes if n != level)]
            if count > max(rivals):
                return level
        return None

    def next_level(self) -> int | None:
        """The level of the next turn, if there is to be one (SPLIT-6, SPLIT-15)."""
        if self.record.ring == "relay" or (self.done and not self.checking):
            return None
        named = Counter(r.level for r in self.results.values() if r.level)
        if self.at_holders and self.shard.level == 0 and named and self.better_level() is None:
            return named.most_common(1)[0][0]
        return None if self.done else self.better_level()

    def advised_waits(self) -> list[int]:
        return [result.retry_ms for result in self.results.values() if result.code == "full"]


class Outbox:
    def __init__(
        self,
        clock: Clock,
        disk: sqlite3.Connection,
        lookups: Callable[[str], Lookups],
        on_stored: Callable[[Record], None],
    ) -> None:
        self.link = clock.link
        self.clock = clock
        self.lookups = lookups
        self.on_stored = on_stored
        self.table = Table[Own](disk, "own")
        self.inherited = {own.record for own in self.table.rows.values()}

    def live(self) -> list[Own]:
        return [own for own in self.table.rows.values() if own.record.is_live(self.link.now())]

    def waiting(self) -> list[Own]:
        return [own for own in self.live() if not own.stored]

    def accept(
        self, kind: str, tag: str, uri: str | None = None, uri_hash: str | None = None
    ) -> Record:
        return self.sign(Record(kind, tag, 0, self.link.me, uri, uri_hash))

    def sign(self, statement: Record, above: int = 0) -> Record:
        """The new record takes the place of its earlier versions (REC-9, PUB-9)."""
        last = self.table.rows.get(statement.id)
        if last and not self.clock.is_misdated(last.record.version):
            above = max(above, last.record.version)
        record = replace(statement, version=max(self.clock.later(), above + 1))
        record = record.signed(self.link.signer, self.link.network.name)
        self.table.put(record.id, Own(record))
        return record

    def repeat(self, own: Own) -> None:
        """The application says it again, so it has to hold even after a restore (API-12)."""
        if own.record in self.inherited:
            relayed = own.relayed or own.stored
            again = Own(own.record, relayed=relayed, checking=True, copies=own.copies)
            self.table.put(own.record.id, again)

    def redate(self) -> None:
        for own in self.live():
            if self.clock.is_misdated(own.record.version):
                self.sign(own.record)

    async def attempt(self, ring: str) -> None:
        now, round_ms = self.link.now(), self.link.round_ms
        due = {
            own.record: own
            for own in self.waiting()
            if own.record.ring == ring and not self.is_withheld(own.record)
            if not is_during(now, own.tried_at, own.pause_ms)
        }
        for own in due.values():
            own.tried_at, own.pause_ms = now, own.wait_rounds * round_ms  # PUB-5, PUB-6
            own.wait_rounds = min(2 * own.wait_rounds, MAX_WAIT_ROUNDS)
        receipts = Receipts(self.link)
        if ring == "storage":
            unrelayed = [record for record, own in due.items() if not own.relayed]  # PUB-11
            for sending in await turns("relay", unrelayed, partial(self.publish, receipts)):
                due[sending.record].relayed = sending.done
        secure = partial(self.secure, self.lookups(ring), receipts)
        for sending in await turns(ring, list(due), secure):
            record, own = sending.record, due[sending.record]
            if self.table.rows[record.id] is not own:
                continue
            own.stored = sending.done
            own.copies = min(len(taken(sending.results)), self.link.network.copies)
            for retry_ms in sending.advised_waits():  # FAIR-5
                own.pause_ms = max(own.pause_ms, min(retry_ms, MAX_ADVISED_ROUNDS * round_ms))
            self.table.put(record.id, own)
            if own.stored:
                self.on_stored(record)

    def is_withheld(self, record: Record) -> bool:
        """SEC-2. A block never keeps the node from taking back what it has said."""
        return record.kind in ("post", "subscription") and self.link.is_blocked(record)

    async def publish(self, receipts: Receipts, sendings: list[Sending]) -> None:
        """Tries each record's guessed first relay, and then its relays in order."""

        async def send(to: Target, parcel: list[Record]) -> Results:
            fields = {"level": to.level, "nonce": receipts.nonce}
            results = await self.link.submit(to.peer.url, "publish", parcel, **fields)
            receipts.collect(results)
            return results

        async def try_in_order(relays: list[tuple[Sending, list[Peer]]]) -> None:
            while plan := [
                (Target(left.pop(0), s.shard.level), s) for s, left in relays if left and not s.done
            ]:
                await self.dispatch(plan, send)
                for sending in sendings:
                    sending.done = bool(taken(sending.results))

        async def untried(s: Sending) -> list[Peer]:
            tried = [host for host, result in s.results.items() if result.code != "not_holder"]
            relays = await lookups.holders(s.shard)
            return [peer for peer in relays if self.link.network.host(peer) not in tried]

        lookups = self.lookups("relay")
        await try_in_order([(s, (await lookups.guess(s.shard))[:1]) for s in sendings])
        await try_in_order([(s, await untried(s)) for s in sendings if not s.done])

    async def secure(self, lookups: Lookups, receipts: Receipts, sendings: list[Sending]) -> None:
        """Tries the guessed holders, and makes lookups if they are not enough (ROSTER-9)."""
        is_lease = lookups.ring == "relay"
        send: Send = lookups.store if is_lease else partial(self.supply, lookups, receipts)
        guessed = [
            (Target(holder, s.shard.level), s)
            for s in sendings
            for holder in await lookups.guess(s.shard)
        ]
        await self.dispatch(guessed, send)
        unsure = []
        for s in sendings:
            s.at_holders, s.checking = True, self.table.rows[s.record.id].checking
            s.done = len(taken(s.results)) >= self.link.network.copies
            if not s.done and (is_lease or s.better_level() is None):
                s.results = {host: r for host, r in s.results.items() if r.code in FINAL}
                unsure.append(s)
        await self.collect(lookups, send, unsure)

    async def collect(self, lookups: Lookups, send: Send, sendings: list[Sending]) -> None:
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
            await self.dispatch(plan, send)
            for to, sending in plan:
                if to.level and sending.results[host(to.peer)].code == "wrong_level":
                    continue  # SPLIT-13
                if sending.results[host(to.peer)].code not in FINAL:
                    sending.without += (to.peer.address,)  # PUB-8, SEC-4, FAIR-5
        listed = [
            (Target(peer, s.shard.level), s)
            for s in sendings
            if is_lease or s.better_level() is None
            for peer in await lookups.listed_holders(s.shard)
            if host(peer) not in s.results
        ]
        await self.dispatch(listed, send)  # ROSTER-13
        for s in sendings:
            acknowledged = set(taken(s.results))
            if is_lease:
                relays = set(map(host, await lookups.holders(s.shard, s.without)))
                s.done = bool(relays) and relays <= acknowledged
            else:
                s.done = len(acknowledged) >= copies and not s.advised_waits()

    async def supply(
        self, lookups: Lookups, receipts: Receipts, to: Target, records: list[Record]
    ) -> Results:
        """An `ok` may stand for a higher version, so a record in doubt is fetched as well."""
        results = dict.fromkeys(await receipts.covered(to, records), Result("ok"))  # PUB-12
        results |= await lookups.supply(to, [r for r in records if r not in results])
        for batch in batches([r for r in taken(results) if self.table.rows[r.id].checking]):
            if reply := await self.link.call(to.peer.url, "fetch", ids=[r.id for r in batch]):
                for held in reply["records"]:
                    await self.outbid(held)
            else:
                results |= dict.fromkeys(batch, Result("unavailable"))
        return results

    async def outbid(self, held: Record) -> None:
        with suppress(Refusal):
            if held.origin == self.link.me and await self.link.admit(held):
                record = self.table.rows[held.id].record
                if held.version > record.version:
                    self.sign(record, above=held.version)

    async def dispatch(self, plan: list[tuple[Target, Sending]], send: Send) -> None:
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
        levels = {s.record: level for s in sendings if (level := s.next_level()) is not None}
    return list(latest.values())
