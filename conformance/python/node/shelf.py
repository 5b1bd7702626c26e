"""A set of records on disk that merges by version (REC-8) and forgets what expires."""

import sqlite3
from collections.abc import Awaitable, Callable, Iterable

from .disk import Counter, Table
from .errors import Refusal, require
from .forms import Message
from .link import Link, T
from .records import Record


class Shelf:
    def __init__(self, link: Link, disk: sqlite3.Connection, name: str) -> None:
        self.link = link
        self.table = Table[tuple[int, Record]](disk, name)
        self.counter = Counter(disk, name)
        # A node with a disk limit refuses here a record that needs so many bytes more.
        self.require_room: Callable[[Record, int], None] = lambda record, growth: None

    def get(self, record_id: str) -> Record | None:
        _, record = self.table.rows.get(record_id, (None, None))
        return record if record and record.is_live(self.link.now()) else None

    def arrivals(self) -> list[tuple[int, Record]]:
        """The live records, each with its number in the order of arrival."""
        now = self.link.now()
        return sorted(row for row in self.table.rows.values() if row[1].is_live(now))

    def records(self) -> list[Record]:
        return [record for _, record in self.arrivals()]

    def shown(self) -> list[Record]:
        """A record that was blocked after it came stays on disk, but goes nowhere (SEC-2)."""
        return [record for record in self.records() if not self.link.is_blocked(record)]

    def merge(self, record: Record, confirmed: bool) -> bool:
        """Says whether the record was news."""
        if held := self.get(record.id):
            if record.version <= held.version:
                return False
            require(record.supersedes(held, confirmed), "unconfirmed", "signed with another key")
        self.put(record)
        return True

    def put(self, record: Record) -> None:
        held = self.get(record.id)
        self.require_room(record, record.size - (held.size if held else 0))
        self.table.put(record.id, (self.counter.advance(), record))

    def sweep(self, now: int) -> None:
        self.drop_if(lambda record: not record.is_live(now))

    def drop_if(self, is_spent: Callable[[Record], bool]) -> None:
        self.table.drop_if(lambda row: is_spent(row[1]))


async def results(items: Iterable[T], take: Callable[[T], Awaitable[str]]) -> Message:
    """The reply to a batch: a refusal concerns one item alone."""
    outcomes = []
    advice: Message = {}
    for item in items:
        try:
            outcomes.append(await take(item))
        except Refusal as refusal:
            outcomes.append(refusal.code)
            if refusal.levels:
                advice["levels"] = advice.get("levels", {}) | refusal.levels
            if refusal.retry_ms:
                advice["retry_ms"] = refusal.retry_ms
    return {"results": outcomes} | advice
