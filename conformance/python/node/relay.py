"""The relay: passes new posts on to holders and subscribers (spec/publishing.md)."""

from collections import Counter
from collections.abc import Awaitable, Callable

from .errors import require
from .forms import Message
from .holder import Holder
from .link import Link, Results
from .placement import Target, scatter
from .records import Mark, Record, tag_key
from .shelf import results

MAX_REMEMBERED = 16_384


class Relay:
    def __init__(
        self, link: Link, holders: dict[str, Holder], spawn: Callable[[Awaitable[object]], object]
    ) -> None:
        self.link = link
        self.leases = holders["relay"]
        self.posts = holders["storage"]
        # A node with `balance` counts each record here, and may refuse it as `busy`.
        self.carry: Callable[[Record], None] = lambda record: None
        self.spawn = spawn
        # The versions that it has taken, oldest first, each with its tag's key.
        self.passed: dict[Mark, str] = {}
        self.leases.splits.traffic = lambda: Counter(self.passed.values())

    async def publish(self, request: Message) -> Message:
        lookups = self.leases.lookups()
        taken = []

        async def take(record: Record) -> str:
            require(record.origin == request["from"], "wrong_origin", "not the sender's record")
            await self.leases.known.admit(record)
            key = tag_key("relay", record.tag)
            await self.leases.splits.require_holder(lookups, key, record.id, request)
            if record.mark in self.passed:
                return "ok"  # BAL-11
            self.carry(record)
            taken.append(record)
            self.passed[record.mark] = key
            if len(self.passed) > MAX_REMEMBERED:
                del self.passed[next(iter(self.passed))]
            return "ok"

        reply = await results(request["records"], take)
        # The origin waits for the holders, which saves it a `store`, but not for subscribers.
        self.spawn(self.deliver(taken))
        await self.store(taken)
        return reply

    async def store(self, records: list[Record]) -> None:
        lookups = self.posts.lookups()
        plan = [
            (Target(peer, shard.level), record)
            for shard, of_shard in self.posts.by_shard(records).items()
            for peer in await lookups.holders(shard)
            for record in of_shard
        ]
        await scatter(plan, lookups.store)

    async def deliver(self, records: list[Record]) -> None:
        async def send(url: str, parcel: list[Record]) -> Results:
            return await self.link.submit(url, "deliver", parcel)

        live = self.subscriptions()
        await scatter([(s.origin.url, r) for s in live for r in records if s.tag == r.tag], send)

    def subscriptions(self) -> list[Record]:
        return [held for held in self.leases.shelf.shown() if held.kind == "subscription"]
