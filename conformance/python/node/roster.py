"""The table of all members, and the node's own entry in it (spec/roster.md)."""

import sqlite3
from dataclasses import replace

from .clock import Clock
from .confirm import DAY
from .disk import Table
from .forms import MAX_BATCH, Message
from .identity import zone
from .records import CLOCK_SKEW
from .statements import RosterEntry

MAX_ENTRIES = 65_536
RENEWAL = 7 * DAY


class Roster:
    def __init__(self, clock: Clock, disk: sqlite3.Connection) -> None:
        self.link = clock.link
        self.clock = clock
        # By domain, each with its arrival.
        self.table = Table[tuple[int, RosterEntry]](disk, "roster")
        # The last arrival outlives its entry, or a partner's `next` could pass over a new one.
        self.last = Table[int](disk, "roster arrival")
        self.link.stand_in = self.stand_in

    def get(self, domain: str) -> RosterEntry | None:
        _, entry = self.table.rows.get(domain, (0, None))
        return entry if entry and entry.is_live(self.link.now()) else None

    def arrivals(self) -> list[tuple[int, RosterEntry]]:
        now = self.link.now()
        return [row for row in self.table.rows.values() if row[1].is_live(now)]

    def others(self) -> list[RosterEntry]:
        return [entry for _, entry in self.arrivals() if entry.domain != self.link.me.domain]

    def is_broad(self) -> bool:
        network = self.link.network
        zones = {zone(entry.address, network.zone_width) for _, entry in self.arrivals()}
        return len(zones) >= 2 * network.copies

    def stand_in(self, domain: str) -> Message | None:
        """As much of a member's document as its entry shows."""
        if not (entry := self.get(domain)):
            return None
        return vars(entry) | {"former_keys": [], "network": self.link.network}

    def sign(self, relay: tuple[int, ...], storage: tuple[int, ...]) -> RosterEntry:
        """The node's own entry: the last one, while that is true and fresh (ROSTER-1)."""
        link, now = self.link, self.clock.later()
        me, address = link.me, link.document["address"]
        true = RosterEntry(me.domain, me.url, 0, relay, storage, address=address)
        last = self.get(me.domain)
        if last and not self.clock.is_misdated(last.version):
            is_true = replace(last, version=0, signature="") == replace(true, key=link.signer.key)
            if is_true and now < last.version + RENEWAL:
                return last
            now = max(now, last.version + 1)
        entry = replace(true, version=now).signed(link.signer, link.network.name)
        self.put(entry)
        return entry

    async def take(self, entry: RosterEntry) -> bool | None:
        """The steps of ROSTER-2. Says whether the check has passed; None if there was none."""
        if not self.is_news(entry) or not entry.is_signed(self.link.network.name):
            return None
        held = self.get(entry.domain)
        if held and held.identity == entry.identity:
            self.put(entry)
            return None
        passed = await self.check(entry)
        if passed and self.is_news(entry):  # A later one may have come meanwhile.
            self.put(entry)
        return passed

    def is_news(self, entry: RosterEntry) -> bool:
        now, held = self.link.now(), self.get(entry.domain)
        if not entry.is_live(now) or entry.version > now + CLOCK_SKEW:
            return False
        if entry.domain == self.link.me.domain:
            return False
        if not held:
            return len(self.table.rows) < MAX_ENTRIES
        return held.key != entry.key or held.version < entry.version

    async def check(self, entry: RosterEntry) -> bool:
        document = await self.link.recent_document(entry.url)
        if not document or document["network"].name != self.link.network.name:
            return False
        fields = "domain", "url", "address", "key"
        return all(document[field] == getattr(entry, field) for field in fields)

    def put(self, entry: RosterEntry) -> None:
        arrival = max(self.link.now(), self.last.rows.get("arrival", 0) + 1)
        self.last.put("arrival", arrival)
        self.table.put(entry.domain, (arrival, entry))

    async def answer(self, request: Message) -> Message:
        """ROSTER-4."""
        if request["entry"]:
            await self.take(request["entry"])
        found = sorted(row for row in self.arrivals() if row[0] >= request["since"])
        page = found[:MAX_BATCH]
        return {
            "entries": [entry for _, entry in page],
            "next": page[-1][0] + 1 if page else request["since"],
            "more": len(found) > len(page),
        }

    def sweep(self, now: int) -> None:
        self.table.drop_if(lambda row: not row[1].is_live(now))
