"""What a member keeps for a ring, and its answers (spec/placement.md, spec/history.md)."""

import asyncio
import sqlite3
from collections import defaultdict
from collections.abc import Callable
from itertools import zip_longest

from . import receipts
from .agenda import Agenda
from .clock import Clock
from .errors import Refusal, require
from .forms import Message
from .identity import Origin, Peer
from .known import Known
from .placement import Lookups
from .records import Entry, Record, digest, tag_key
from .rota import Rota
from .shards import Shard, shard_of
from .shelf import Shelf, results
from .splits import Splits

KEYS_A_ROUND = 16


class Holder:
    def __init__(
        self,
        known: Known,
        clock: Clock,
        disk: sqlite3.Connection,
        ring: str,
        lookups: Callable[[], Lookups],
    ) -> None:
        self.link = known.link
        self.known = known
        self.clock = clock
        self.ring = ring
        self.lookups = lookups
        self.shelf = Shelf(self.link, disk, ring)
        self.agenda = Agenda()
        self.splits = Splits(self.shelf, clock, disk, ring, lookups, self.agenda)
        self.unknown_keys = Rota[tuple[Origin, str]]()
        # A node with a disk limit says here whether it has lately refused the tag's posts.
        self.is_full: Callable[[str], bool] = lambda tag: False
        # Whether the last repair found nothing to do.
        self.in_step = True
        # The tags of which another holder lacked a record when they were last repaired.
        self.lacking: set[str] = set()
        # The IDs for which acknowledgements from other holders still count (REPAIR-5).
        self.handing_over: set[str] = set()

    def note_all(self) -> None:
        self.agenda.note(record.place.key for record in self.shelf.records())
        self.agenda.note(self.splits.table.rows)

    async def alert(self, request: Message) -> Message:
        self.note_all()
        return {}

    def shard(self, record: Record) -> Shard:
        """At the level in force. A subscription is sent as at level 0, whatever the level."""
        level = self.splits.level(record.place.key) if self.ring == "storage" else 0
        return shard_of(record.place.key, record.id, level)

    def by_shard(self, records: list[Record]) -> dict[Shard, list[Record]]:
        shards = defaultdict(list)
        for record in records:
            shards[self.shard(record)].append(record)
        return shards

    def is_everywhere(self, key: str) -> bool:
        """The subscriptions of a split tag live at every shard (SPLIT-8)."""
        return self.ring == "relay" and self.splits.level(key) > 0

    async def fellows(self, lookups: Lookups, shard: Shard) -> tuple[bool, list[Peer]]:
        """Whether the node is a holder of the shard's records, and their other holders."""
        holders = await lookups.walk(shard, [])
        is_holder = any(peer.node == self.link.me for peer in holders)
        if self.is_everywhere(shard.key):
            if is_holder:
                holders = await lookups.all_holders(shard.key, self.splits.level(shard.key))
            is_holder = True
        is_holder = is_holder or self.splits.shelters(shard.key)
        return is_holder, [peer for peer in holders if peer.node != self.link.me]

    async def require_holder(self, lookups: Lookups, entry: Entry, request: Message) -> None:
        if self.ring == "storage":
            await self.splits.require_holder(lookups, entry.key, entry.id, request)
        elif not self.is_everywhere(entry.key):
            await lookups.require_holder(Shard(entry.key), request["without"])

    def levels(self, request: Message, entries: list[Entry]) -> Message:
        """The levels that differ from the request's, also of tags that it shelters (SPLIT-14)."""
        keys = [entry.key for entry in entries if self.ring == "storage"]
        other = {key: n for key in keys if (n := self.splits.level(key)) != request["level"]}
        return {"levels": other} if other else {}

    async def store(self, request: Message) -> Message:
        lookups = self.lookups()

        async def take(item: tuple[Record, str | None]) -> str:
            record, nonce = item
            confirmed = await self.known.admit(record)
            await self.require_holder(lookups, record.entry, request)
            held = self.shelf.get(record.id)
            if held and self.clock.is_misdated(held.version):
                self.shelf.put(record)  # CLOCK-3
            elif held and self.is_doubtful(held, record.version) and held.key != record.key:
                require(self.known.knows(record), "unconfirmed", "signed with another key")
                self.shelf.put(record)
            else:
                self.shelf.merge(record, confirmed)
            is_renewal = held and held.kind == record.kind == "subscription"
            is_seen_to = nonce or (is_renewal and not self.is_everywhere(record.place.key))
            if self.shelf.get(record.id) != held and not is_seen_to:
                self.agenda.note([record.place.key])
            return self.acknowledge(record.id)

        reply = await results(zip_longest(request["records"], request.get("nonces", [])), take)
        reply |= self.levels(request, [record.entry for record in request["records"]])
        return reply | {"receipts": receipts.give(self.link, request, reply["results"])}

    async def offer(self, request: Message) -> Message:
        lookups = self.lookups()

        async def answer(entry: Entry) -> str:
            await self.require_holder(lookups, entry, request)
            held = self.shelf.get(entry.id)
            if not held or self.clock.is_misdated(held.version):
                return "missing"
            is_covered = held.place.key == entry.key and held.version >= entry.version
            if is_covered and not self.is_doubtful(held, entry.version):
                require(not self.link.is_blocked(held), "blocked", "the operator blocks this")
                return self.acknowledge(entry.id)
            return "missing"

        reply = await results(request["entries"], answer)
        return reply | self.levels(request, request["entries"])

    def is_doubtful(self, held: Record, version: int) -> bool:
        """Whether the record may be a forgery that hides this version (REC-12)."""
        return version <= held.version and not self.known.knows(held)

    async def confirm_again(self) -> None:
        """REC-11. Records share the fate of their key."""

        async def confirm(origin: Origin, key: str) -> None:
            try:
                await self.link.confirm(origin, key, former=True)
                self.known.note(origin, key)
            except Refusal as refusal:
                if refusal.code == "unknown_key":
                    self.shelf.drop_if(lambda record: (record.origin, record.key) == (origin, key))

        keys = {(r.origin, r.key): None for r in self.shelf.records() if not self.known.knows(r)}
        await asyncio.gather(*(confirm(*key) for key in self.unknown_keys.next(keys, KEYS_A_ROUND)))

    def acknowledge(self, record_id: str) -> str:
        self.handing_over.discard(record_id)
        return "ok"

    async def compare(self, request: Message) -> Message:
        entries = [record.entry for record in self.shelf.records()]
        return {"digests": [digest(entries, r, request["since"]) for r in request["ranges"]]}

    async def history(self, request: Message) -> Message:
        before, limit = request["before"], request["limit"]
        found = [r for _, r in self.matching(request) if not before or r.mark < before]
        found.sort(key=lambda record: record.mark, reverse=True)
        page = {"records": found[:limit], "more": len(found) > limit}
        return page | {"full": self.is_full(request["tag"])} | self.split(request)

    async def changes(self, request: Message) -> Message:
        after = self.shelf.counter.number(request["cursor"] or "") or 0  # HIST-3
        found = [(number, r) for number, r in self.matching(request) if number > after]
        last = found[-1][0] if found else after
        if have := request.get("have"):
            covered = have.covered([r for _, r in self.matching(request | {"since": 0})])
            found = [(number, r) for number, r in found if r not in covered]
        page = found[: request["limit"]]
        return {
            "records": [record for _, record in page],
            "cursor": self.shelf.counter.cursor(page[-1][0] if page != found else last),
            "more": len(found) > len(page),
        } | self.split(request)

    async def fetch(self, request: Message) -> Message:
        found = map(self.shelf.get, dict.fromkeys(request["ids"]))
        return {"records": [r for r in found if r and not self.link.is_blocked(r)]}

    def split(self, request: Message) -> Message:
        return {"split": self.splits.get(tag_key(self.ring, request["tag"]))}  # SPLIT-9

    def matching(self, request: Message) -> list[tuple[int, Record]]:
        return [
            (number, record)
            for number, record in self.shelf.arrivals()
            if record.tag == request["tag"] and record.version >= request["since"]
            if not self.link.is_blocked(record)
        ]
