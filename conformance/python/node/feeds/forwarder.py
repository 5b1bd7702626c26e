"""The forwarder: takes a group, and serves it within its capacity (FEED-10 to FEED-12)."""

import asyncio

from ..confirm import HOUR
from ..disk import Table
from ..errors import require
from ..forms import Message
from ..identity import Origin
from ..known import Known
from ..records import Record
from ..shelf import results
from .batch import Batch
from .watch import FeedWatch


class Forwarder:
    def __init__(self, known: Known, spent: Table[int]) -> None:
        self.link = known.link
        self.known = known
        # Bytes a day. Only a node with `balance` has one.
        self.capacity: int | None = None
        # By the number of the hour: the bytes that it has passed on.
        self.spent = spent

    async def take_group(self, watches: dict[Origin, FeedWatch], request: Message) -> Message:
        """`watches` are those of the request's tag."""
        relay, group = request["from"], []

        async def judge(lease: Record) -> str:
            await self.known.admit(lease)
            group.append(lease)
            return "ok"

        # Judging waits for documents, so it comes before the look at the watches.
        reply = await results(request["subscriptions"], judge) if relay in watches else {}
        require(reply and relay in watches, "not_subscribed", "no watch for this feed")
        is_taken = any(watch.group for other, watch in watches.items() if other != relay)
        require(not (is_taken and request["subscriptions"]), "busy", "it forwards another feed")
        watches[relay].group, watches[relay].depth = group, request["depth"]
        return reply

    async def pass_on(self, watch: FeedWatch, batch: Batch, records: list[Record]) -> None:
        urls = {lease.origin.url for lease in watch.group if lease.is_live(self.link.now())}
        records = [record for record in records if not self.link.is_blocked(record)]
        if not self.spend(len(urls) * sum(record.size for record in records)):
            watch.group = []
            return
        fields = {"records": records, "batches": [batch]}
        await asyncio.gather(*(self.link.call(url, "deliver", **fields) for url in urls))

    def spend(self, cost: int) -> bool:
        """Whole hours count, so the sum covers at least the last day."""
        if self.capacity is None or not cost:
            return True
        hour = self.link.now() // HOUR
        for old in [key for key in self.spent.rows if int(key) < hour - 24]:
            self.spent.drop(old)
        if sum(self.spent.rows.values()) + cost > self.capacity:
            return False
        self.spent.put(str(hour), self.spent.rows.get(str(hour), 0) + cost)
        return True
