"""The events that the application reads (spec/local-api.md)."""

import sqlite3
from dataclasses import dataclass

from .clock import Clock
from .confirm import DAY
from .disk import Counter, Table
from .errors import Refusal
from .forms import Message
from .records import Record

KEPT = 30 * DAY


@dataclass(frozen=True)
class Event:
    number: int
    made: int
    record: Record
    # A retraction has only the hash, so this is from the post that it supersedes.
    uri: str | None


class Events:
    def __init__(self, clock: Clock, disk: sqlite3.Connection) -> None:
        self.clock = clock
        self.table = Table[Event](disk, "events")
        self.counter = Counter(disk, "events")

    def add(self, record: Record, uri: str | None) -> None:
        event = Event(self.counter.advance(), self.clock.later(), record, uri)
        self.table.put(str(event.number), event)

    def page(self, after: str | None, limit: int) -> Message:
        counter = self.counter
        start = 0 if after is None else counter.last if after == "now" else counter.number(after)
        if start is None:
            raise Refusal("bad_cursor", "this node did not issue the cursor")
        events = [event for event in self.table.rows.values() if event.number > start][:limit]
        return {
            "events": [self.show(event) for event in events],
            "cursor": counter.cursor(events[-1].number if events else start),
        }

    def show(self, event: Event) -> Message:
        return {
            "cursor": self.counter.cursor(event.number),
            "event": event.record.kind,
            "tag": event.record.tag,
            "uri": event.uri,
            "uri_hash": event.record.subject,
            "version": event.record.version,
            "origin": event.record.origin.domain,
        }

    def sweep(self) -> None:
        now = self.clock.earlier()
        self.table.drop_if(lambda event: event.made + KEPT < now)
