"""The follower: which batches count, and what it does when one does not come."""

import asyncio
from collections.abc import Awaitable, Callable

from ..errors import Refusal
from ..forms import Message
from ..identity import Origin
from ..records import Record
from ..subscriber import Subscriber
from .batch import Batch, record_hash
from .forwarder import Forwarder
from .watch import FeedWatch


class Follower:
    def __init__(
        self,
        subscriber: Subscriber,
        forwarder: Forwarder,
        spawn: Callable[[Awaitable[object]], object],
    ) -> None:
        self.link = subscriber.link
        self.subscriber = subscriber
        self.forwarder = forwarder
        self.spawn = spawn
        # By tag, and then by relay.
        self.watches = subscriber.watches

    async def deliver(self, request: Message) -> Message:
        reply = await self.subscriber.deliver(request)
        if not request.get("batches"):
            return reply
        by_hash = {record_hash(r, self.link.network.name): r for r in request["records"]}
        for batch in sorted(request["batches"], key=lambda batch: batch.number):
            if await self.counts(batch, by_hash):
                self.take(batch, [by_hash[h] for h in batch.hashes])
        return reply | {"forwards": True}

    async def counts(self, batch: Batch, by_hash: dict[str, Record]) -> bool:
        try:
            batch.verify(self.link.network.name)
            await self.link.confirm(batch.relay, batch.key, former=False)
        except Refusal:
            return False
        is_whole = all(h in by_hash and by_hash[h].tag == batch.tag for h in batch.hashes)
        return is_whole and batch.tag in self.subscriber.tags.rows

    def take(self, batch: Batch, records: list[Record]) -> None:
        watches, now = self.watches[batch.tag], self.link.now()
        if batch.relay in watches and watches[batch.relay].is_too_far(batch):
            self.break_off(batch.tag, batch.relay)
        watch = watches.setdefault(batch.relay, FeedWatch(batch, now))
        if watch.is_new(batch):
            watch.note(batch, now)
            self.spawn(self.forwarder.pass_on(watch, batch, records))
        if watch.has_ended:
            del watches[batch.relay]

    async def forward(self, request: Message) -> Message:
        return await self.forwarder.take_group(self.watches.get(request["tag"], {}), request)

    async def look_for_missed(self) -> None:
        feeds = [(tag, relay) for tag, watches in self.watches.items() for relay in watches]
        await asyncio.gather(*(self.ask_if_late(*feed) for feed in feeds))

    async def ask_if_late(self, tag: str, relay: Origin) -> None:
        watch, now = self.watches[tag].get(relay), self.link.now()
        if not watch or not watch.has_waited(now, self.link.timeout_ms):
            return
        if watch.asked_at is None:
            watch.asked_at = now
            if await self.link.call(relay.url, "missed", tag=tag, after=watch.number) is not None:
                return
        # Another watch may have taken its place while the request was on its way.
        if self.watches[tag].get(relay) is watch:
            self.break_off(tag, relay)

    def break_off(self, tag: str, relay: Origin) -> None:
        del self.watches[tag][relay]
        self.subscriber.note_gap(tag)
