"""The relay: passes new posts on to holders and subscribers (spec/publishing.md)."""

from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial

from .errors import require
from .feeds.running import Feeds
from .forms import Message
from .holder import Holder
from .identity import Origin
from .link import Link, Results
from .placement import Target, scatter
from .receipts import pass_on
from .records import Mark, Record, tag_key
from .shelf import results
from .statements import Receipt

MAX_REMEMBERED = 16_384
MAX_DELIVERIES = 16
MAX_UNDELIVERED = 65_536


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
        # How often each record has failed to reach a subscriber's URL.
        self.undelivered: dict[tuple[str, Record], int] = {}
        self.feeds = Feeds(link, self.subscriptions, self.try_again, spawn)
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
        # The origin waits for the holders' receipts, but not for subscribers.
        self.spawn(self.deliver(taken))
        nonce = request.get("nonce")
        return reply | {"receipts": pass_on(await self.store(taken, nonce), nonce)}

    async def store(self, records: list[Record], nonce: str | None) -> list[Receipt]:
        """At the guessed holders, and then by lookups where those were not enough (ROSTER-9)."""
        lookups, shards = self.posts.lookups(), self.posts.by_shard(records)
        send = partial(lookups.store, nonce=nonce)
        plan = [
            (Target(peer, shard.level), record)
            for shard, of_shard in shards.items()
            for peer in await lookups.guess(shard)
            for record in of_shard
        ]
        guessed = await scatter(plan, send)
        plan = []
        for shard, of_shard in shards.items():
            for record in of_shard:
                codes = {to.peer.url: result.code for to, result in guessed[record].items()}
                if list(codes.values()).count("ok") < self.link.network.copies:
                    found = await lookups.holders(shard) + await lookups.listed_holders(shard)
                    plan += [
                        (Target(peer, shard.level), record)
                        for peer in dict.fromkeys(found)
                        if codes.get(peer.url) in (None, "not_holder")
                    ]
        answers = [*guessed.values(), *(await scatter(plan, send)).values()]
        replies = dict.fromkeys(result.receipts for a in answers for result in a.values())
        return [receipt for receipts in replies for receipt in receipts]

    async def deliver(self, records: list[Record]) -> None:
        live, records = self.subscriptions(), self.feeds.take(records)
        await self.send({(s.origin.url, r): 0 for s in live for r in records if s.tag == r.tag})

    def try_again(self, subscriber: Origin, records: list[Record]) -> None:
        """After a batch has failed. Its records go alone, since a follower asks for the batch."""
        for record in records[: MAX_UNDELIVERED - len(self.undelivered)]:
            self.undelivered[subscriber.url, record] = 1

    async def deliver_again(self) -> None:
        """RELAY-7."""
        live = {(s.origin.url, s.tag) for s in self.subscriptions()}
        waiting, self.undelivered = self.undelivered, {}
        await self.send({(url, r): n for (url, r), n in waiting.items() if (url, r.tag) in live})

    async def send(self, failures: dict[tuple[str, Record], int]) -> None:
        async def send(url: str, parcel: list[Record]) -> Results:
            return await self.link.submit(url, "deliver", parcel)

        answers = await scatter(failures, send)
        for (url, record), count in failures.items():
            may_wait = count + 1 < MAX_DELIVERIES and len(self.undelivered) < MAX_UNDELIVERED
            if answers[record][url].code == "unavailable" and may_wait:
                self.undelivered[url, record] = count + 1

    def subscriptions(self) -> list[Record]:
        return [held for held in self.leases.shelf.shown() if held.kind == "subscription"]
