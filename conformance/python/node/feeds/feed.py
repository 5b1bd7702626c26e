"""One feed at its relay: its batches, and the requests that keep its tree."""

import asyncio
from collections import deque
from collections.abc import Callable

from ..clock import is_during
from ..confirm import DAY
from ..identity import Origin
from ..link import Link
from ..records import Record
from .batch import Batch
from .tree import Leases, Tree

KEPT_BATCHES = 8
WITHIN_ROUNDS = 16


class Feed:
    def __init__(
        self,
        link: Link,
        tag: str,
        live: Callable[[], Leases],
        try_again: Callable[[Origin, list[Record]], None],
    ) -> None:
        self.link = link
        self.tag = tag
        self.live = live
        self.try_again = try_again
        self.tree = Tree()
        self.regrouping = asyncio.Lock()
        self.kept: deque[tuple[Batch, list[Record]]] = deque(maxlen=KEPT_BATCHES)
        self.number = link.now() * 1000 - 1
        self.last_batch_at = self.last_record_at = link.now()
        # By subscriber: the last batch before it was handed over to its forwarder.
        self.handed_over_after: dict[Origin, int] = {}
        # By follower: when a forwarder was last replaced on its word.
        self.believed_at: dict[Origin, int] = {}

    def is_spent(self) -> bool:
        return self.link.now() >= self.last_record_at + DAY

    async def maintain(self) -> None:
        # Two rounds early, since the next round may be late.
        rest_ms = (WITHIN_ROUNDS - 2) * self.link.round_ms
        if not is_during(self.link.now(), self.last_batch_at, rest_ms):
            await self.send([])
        await self.regroup()

    async def send(self, records: list[Record], is_last: bool = False) -> None:
        link, live = self.link, self.live()
        self.number += 1
        self.last_batch_at = link.now()
        if records:
            self.last_record_at = link.now()
        within_ms = 0 if is_last else WITHIN_ROUNDS * link.round_ms
        batch = Batch(link.me, self.tag, self.number, within_ms)
        batch = batch.signed(records, link.signer, link.network.name)
        self.kept.append((batch, records))
        handed_over = self.tree.handed_over(live)

        async def serve(subscriber: Origin) -> None:
            if not await self.deliver(subscriber, batch, records):
                self.try_again(subscriber, records)
                await self.replace(subscriber, batch.number - 1)

        await asyncio.gather(*(serve(s) for s in live if s not in handed_over))

    async def deliver(self, subscriber: Origin, batch: Batch, records: list[Record]) -> bool:
        reply = await self.link.call(subscriber.url, "deliver", records=records, batches=[batch])
        self.tree.introduced.add(subscriber)
        if reply and reply.get("forwards"):
            self.tree.followers.add(subscriber)
        elif reply:
            self.tree.followers.discard(subscriber)
        return reply is not None

    def has_all_after(self, after: int) -> bool:
        return self.number - len(self.kept) <= after <= self.number

    async def resend(self, subscriber: Origin, after: int) -> None:
        for batch, records in list(self.kept):
            if batch.number > after and subscriber in self.live():
                await self.deliver(subscriber, batch, records)

    async def make_up_for(self, follower: Origin, after: int) -> None:
        """After a `missed` (FEED-5, FEED-6)."""
        now = self.link.now()
        forwarder = self.tree.handed_over(self.live()).get(follower)
        is_believed = not is_during(now, self.believed_at.get(follower, -DAY), DAY)
        if forwarder and is_believed and self.handed_over_after[follower] <= after < self.number:
            self.believed_at[follower] = now
            await self.replace(forwarder, after)
        else:
            await self.resend(follower, after)

    async def replace(self, forwarder: Origin, after: int) -> None:
        group = [s for s, f in self.tree.handed_over(self.live()).items() if f == forwarder]
        self.tree.unfit.add(forwarder)
        await asyncio.gather(*(self.resend(subscriber, after) for subscriber in group))

    async def regroup(self) -> None:
        async with self.regrouping:
            plan = self.tree.plan(self.live())
            changed = {
                f: group for f, group in plan.items() if group != self.tree.groups.get(f, [])
            }
            await asyncio.gather(*(self.hand_over(*item) for item in changed.items()))

    async def hand_over(self, forwarder: Origin, group: list[Record]) -> None:
        fields = {"tag": self.tag, "depth": 1, "subscriptions": group}
        reply = await self.link.call(forwarder.url, "forward", **fields)
        before = {lease.origin for lease in self.tree.groups.pop(forwarder, [])}
        if not reply:
            self.tree.unfit.add(forwarder)
            return
        for lease, result in zip(group, reply["results"]):
            if result != "ok":
                self.tree.declined.add(lease.origin)
                continue
            self.tree.groups.setdefault(forwarder, []).append(lease)
            if lease.origin not in before:
                self.handed_over_after[lease.origin] = self.number
