"""Leases, deliveries, catching up and events (spec/subscriptions.md)."""

import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from .disk import Table
from .errors import Refusal, require
from .forms import MAX_BATCH, Message
from .link import Link
from .outbox import Outbox
from .placement import Lookups
from .reader import Canvass
from .records import LIFETIME, Record
from .shards import Split
from .shelf import Shelf, results

MAX_PAGES_A_ROUND = 64


@dataclass
class Following:
    since: int
    in_force_until: int = 0
    cursors: dict[str, str] = field(default_factory=dict)


class Subscriber:
    def __init__(
        self, link: Link, disk: sqlite3.Connection, lookups: Callable[[str], Lookups]
    ) -> None:
        self.link = link
        self.lookups = lookups
        self.outbox = Outbox(link, disk, lookups, self.on_stored)
        self.tags = Table[Following](disk, "following")
        self.seen = Shelf(link, disk, "seen")
        self.log = Table[Message](disk, "events")

    def subscribe(self, tag: str) -> None:
        if tag not in self.tags.rows:
            self.tags.put(tag, Following(self.link.now()))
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

    async def deliver(self, request: Message) -> Message:
        return await results(request["records"], self.take)

    async def take(self, record: Record) -> str:
        confirmed = await self.link.admit(record)
        require(record.tag in self.tags.rows, "not_subscribed", "the tag is not followed")
        earlier = self.seen.get(record.id)
        if self.seen.merge(record, confirmed):
            # Each arrival makes one event, so the shelf's numbers are those of the events.
            cursor = self.seen.counter.cursor(self.seen.counter.last)
            event = {
                "cursor": cursor,
                "event": record.kind,
                "tag": record.tag,
                "uri": record.uri or (earlier and earlier.uri),
                "uri_hash": record.subject,
                "version": record.version,
                "origin": record.origin.domain,
            }
            self.log.put(cursor, event)
        return "ok"

    def events(self, after: str | None, limit: int) -> Message:
        counter = self.seen.counter
        start = 0 if after is None else counter.last if after == "now" else counter.number(after)
        if start is None:
            raise Refusal("bad_cursor", "this node did not issue the cursor")
        events = list(self.log.rows.values())[start : start + limit]
        return {"events": events, "cursor": counter.cursor(start + len(events))}

    async def catch_up(self) -> None:
        lookups = self.lookups("storage")
        for tag, following in list(self.tags.rows.items()):
            await Canvass(lookups, tag).run(partial(self.read_changes, tag, following))

    async def read_changes(self, tag: str, following: Following, url: str) -> Split | None:
        query = {"tag": tag, "since": following.since, "limit": MAX_BATCH}
        split: Split | None = None
        for _ in range(MAX_PAGES_A_ROUND):
            reply = await self.link.call(url, "changes", cursor=following.cursors.get(url), **query)
            if not reply:
                break
            split = reply["split"]
            await self.deliver(reply)
            following.cursors[url] = reply["cursor"]
            if not reply["more"]:
                break
        return split
