"""Leases, deliveries, catching up and events (spec/subscriptions.md)."""

import sqlite3
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

from .bookmark import REFUSED_FOR_NOW, Bookmark
from .clock import Clock, Rest
from .confirm import DAY
from .disk import Table
from .errors import require
from .events import Events
from .feeds.watch import FeedWatch
from .forms import MAX_BATCH, Message
from .have import Have, have_of
from .identity import Origin
from .known import Known
from .outbox import Outbox
from .placement import Lookups
from .reader import Canvass
from .records import CLOCK_SKEW, LIFETIME, Record
from .shards import Split
from .shelf import Shelf, results

MAX_PAGES_A_ROUND = 64
REST_ROUNDS = 128
RECORDS_WORTH_A_HAVE = 16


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
        # By tag: the wait until it catches up again. A gap ends it.
        self.rests: dict[str, Rest] = defaultdict(lambda: Rest(self.link))
        self.is_cut_off = False
        # By tag, and then by relay.
        self.watches: dict[str, dict[Origin, FeedWatch]] = defaultdict(dict)

    def subscribe(self, tag: str) -> None:
        if tag not in self.tags.rows:
            self.tags.put(tag, Following(self.clock.later()))
            self.outbox.accept("subscription", tag)

    def unsubscribe(self, tag: str) -> None:
        if tag in self.tags.rows:
            self.tags.drop(tag)
            self.rests.pop(tag, None)
            self.watches[tag].clear()
            self.outbox.accept("unsubscription", tag)

    def on_stored(self, record: Record) -> None:
        if record.kind == "subscription":
            if self.tags.rows[record.tag].in_force_until <= self.link.now():
                self.note_gap(record.tag)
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
                self.note_gap(tag)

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
        reply = await results(request["records"], self.take)
        for record, result in zip(request["records"], reply["results"]):
            if result in REFUSED_FOR_NOW:
                self.note_gap(record.tag)
        return reply

    async def take(self, record: Record, asked: int | None = None) -> str:
        """`asked` is the time of the subscription for which a page was asked for."""
        confirmed = await self.known.admit_known(record)
        require(record.tag in self.tags.rows, "not_subscribed", "the tag is not followed")
        if asked not in (None, self.tags.rows[record.tag].since):
            return "ok"  # The application has subscribed anew, and that reads for itself (SUB-8).
        if record.version < self.tags.rows[record.tag].since - CLOCK_SKEW:
            return "ok"  # SUB-9
        earlier = self.seen.get(record.id)
        if self.seen.merge(record, confirmed):
            self.events.add(record, record.uri or (earlier.uri if earlier else None))
        return "ok"

    def note_gap(self, tag: str) -> None:
        if tag in self.rests:
            self.rests[tag].end()

    async def notice_outage(self) -> None:
        """Looks back on a round's requests."""
        outcomes, self.link.outcomes = self.link.outcomes, set()
        if self.is_cut_off and True in outcomes:
            self.rests.clear()
        if outcomes:
            self.is_cut_off = True not in outcomes

    async def catch_up(self) -> None:
        lookups = self.lookups("storage")
        for tag, following in list(self.tags.rows.items()):
            rest = self.rests[tag]
            rounds = 2 * REST_ROUNDS if self.watches[tag] else REST_ROUNDS  # FEED-9
            # A rest that began with a watch is cut short once the feed has ended.
            rest.end(at=rest.start + rounds * self.link.round_ms)
            if rest.renew(rounds):
                canvass = Canvass(lookups, tag)
                await canvass.run(partial(self.read_changes, tag, following))
                if not all(canvass.groups):  # A lookup has found no owner.
                    self.note_gap(tag)

    def have(self, tag: str, following: Following) -> Have | None:
        if not self.watches[tag]:
            return None
        now = self.link.now()
        since = max(following.since, now - DAY)
        recent = [r for r in self.seen.records() if r.tag == tag and r.version >= since]
        return have_of(recent, since, now + 1) if len(recent) >= RECORDS_WORTH_A_HAVE else None

    async def read_changes(self, tag: str, following: Following, url: str) -> Split | None:
        query = {"tag": tag, "since": following.since, "limit": MAX_BATCH}
        if have := self.have(tag, following):
            query["have"] = have
        bookmark = following.bookmarks.setdefault(url, Bookmark())
        split: Split | None = None
        for _ in range(MAX_PAGES_A_ROUND):
            reply = await self.link.call(url, "changes", cursor=bookmark.cursor, **query)
            if not reply:
                self.note_gap(tag)
                break
            split = reply["split"]
            answer = await results(reply["records"], partial(self.take, asked=following.since))
            bookmark.advance(reply["cursor"], answer["results"], self.link.now())
            if not reply["more"] and not bookmark.go_back(self.link.now(), self.link.round_ms):
                if bookmark.refused:
                    self.rests[tag].end(at=bookmark.refused[0] + bookmark.wait_ms)
                break
        else:
            self.note_gap(tag)  # Pages are left.
        return split
