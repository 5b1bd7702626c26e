"""Leases, deliveries, catching up and events (spec/subscriptions.md)."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from .bookmark import Bookmark
from .clock import Clock
from .disk import Table
from .errors import require
from .events import Events
from .forms import MAX_BATCH, Message
from .known import Known
from .outbox import Outbox
from .placement import Lookups
from .reader import Canvass
from .records import CLOCK_SKEW, LIFETIME, Record
from .shards import Split
from .shelf import Shelf, results

MAX_PAGES_A_ROUND = 64


@dataclass
class Following:
    since: int
    in_force_until: int = 0
    # By URL.
    bookmarks: dict[str, Bookmark] = field(default_factory=dict)


class Subscriber:
    def __init__(
        self,
        known: Known,
        clock: Clock,
        disk: sqlite3.Connection,
        lookups: Callable[[str], Lookups],
    ) -> None:
        self.link = known.link
        self.known = known
        self.clock = clock
        self.lookups = lookups
        self.outbox = Outbox(clock, disk, lookups, self.on_stored)
        self.tags = Table[Following](disk, "following")
        self.seen = Shelf(self.link, disk, "seen")
        self.events = Events(clock, disk)

    def subscribe(self, tag: str) -> None:
        if tag not in self.tags.rows:
            self.tags.put(tag, Following(self.clock.later()))
            self.outbox.accept("subscription", tag)

    def unsubscribe(self, tag: str) -> None:
        if tag in self.tags.rows:
            self.tags.drop(tag)
            self.outbox.accept("unsubscription", tag)

    def on_stored(self, record: Record) -> None:
        if record.kind == "subscription":
            following = replace(self.tags.rows[record.tag], in_force_until=record.expiry)
            self.tags.put(record.tag, following)

    def renew(self) -> None:
        for record in [own.record for own in self.outbox.table.rows.values()]:
            left = record.expiry - self.link.now()
            is_due = record.kind == "subscription" and left <= LIFETIME["relay"] // 4  # SUB-2
            if is_due and not self.link.is_blocked(record):
                self.outbox.accept("subscription", record.tag)

    def redate(self) -> None:
        self.outbox.redate()
        for tag, following in list(self.tags.rows.items()):
            if self.clock.is_misdated(following.since):
                # The cursors may have passed over what the wrong time left out.
                self.tags.put(tag, replace(following, since=self.clock.steady, bookmarks={}))

    def sweep(self) -> None:
        now = self.clock.earlier()
        # After twice the skew, SUB-9 keeps a new subscription from repeating an event.
        left = {
            own.record.tag
            for own in self.outbox.table.rows.values()
            if own.record.kind == "unsubscription" and own.record.version + 2 * CLOCK_SKEW < now
        }
        self.seen.drop_if(lambda record: record.tag in left)
        self.seen.sweep(now)
        self.events.sweep()

    async def deliver(self, request: Message) -> Message:
        return await results(request["records"], self.take)

    async def take(self, record: Record) -> str:
        confirmed = await self.known.admit_known(record)
        require(record.tag in self.tags.rows, "not_subscribed", "the tag is not followed")
        if record.version < self.tags.rows[record.tag].since - CLOCK_SKEW:
            return "ok"  # SUB-9
        earlier = self.seen.get(record.id)
        if self.seen.merge(record, confirmed):
            self.events.add(record, record.uri or (earlier.uri if earlier else None))
        return "ok"

    async def catch_up(self) -> None:
        lookups = self.lookups("storage")
        for tag, following in list(self.tags.rows.items()):
            await Canvass(lookups, tag).run(partial(self.read_changes, tag, following))

    async def read_changes(self, tag: str, following: Following, url: str) -> Split | None:
        query = {"tag": tag, "since": following.since, "limit": MAX_BATCH}
        bookmark = following.bookmarks.setdefault(url, Bookmark())
        split: Split | None = None
        for _ in range(MAX_PAGES_A_ROUND):
            reply = await self.link.call(url, "changes", cursor=bookmark.cursor, **query)
            if not reply:
                break
            split = reply["split"]
            answer = await self.deliver(reply)
            bookmark.advance(reply["cursor"], answer["results"], self.link.now())
            if not reply["more"] and not bookmark.go_back(self.link.now(), self.link.round_ms):
                break
        return split
