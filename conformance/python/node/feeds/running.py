"""A relay's feeds: when one starts and ends, and the answer to `missed`."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from ..errors import require
from ..forms import Message
from ..identity import Origin
from ..link import Link, batches
from ..records import Record
from .feed import Feed
from .tree import Leases

LEAST_SUBSCRIBERS = 64


class Feeds:
    def __init__(
        self,
        link: Link,
        subscriptions: Callable[[], list[Record]],
        try_again: Callable[[Origin, list[Record]], None],
        spawn: Callable[[Awaitable[object]], object],
    ) -> None:
        self.link = link
        self.subscriptions = subscriptions
        self.try_again = try_again
        self.spawn = spawn
        self.running: dict[str, Feed] = {}

    def live(self, tag: str) -> Leases:
        return {lease.origin: lease for lease in self.subscriptions() if lease.tag == tag}

    def handed_over(self, tag: str) -> int:
        return len(self.running[tag].tree.handed_over(self.live(tag))) if tag in self.running else 0

    def take(self, records: list[Record]) -> list[Record]:
        """Sends the records of tags with a feed, and gives back the others."""
        for tag in {record.tag for record in records}:
            if tag not in self.running and len(self.live(tag)) >= LEAST_SUBSCRIBERS:
                self.running[tag] = Feed(self.link, tag, partial(self.live, tag), self.try_again)
            if tag in self.running:
                for part in batches([record for record in records if record.tag == tag]):
                    self.spawn(self.running[tag].send(list(part)))
        return [record for record in records if record.tag not in self.running]

    async def maintain(self) -> None:
        spent = [self.running.pop(tag) for tag, f in list(self.running.items()) if f.is_spent()]
        await asyncio.gather(
            *(feed.send([], is_last=True) for feed in spent),
            *(feed.maintain() for feed in self.running.values()),
        )

    async def missed(self, request: Message) -> Message:
        follower, tag, after = request["from"], request["tag"], request["after"]
        require(follower in self.live(tag), "not_subscribed", "no live subscription")
        require(tag in self.running, "not_found", "the tag has no feed")
        feed = self.running[tag]
        require(feed.has_all_after(after), "not_found", "the next batch is not kept")
        self.spawn(feed.make_up_for(follower, after))
        return {}
