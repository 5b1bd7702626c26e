"""Wishing for a split, and changing a level as a decider (BAL-7, BAL-9, BAL-10)."""

import asyncio
from collections import Counter

from ..forms import Message
from ..shards import Shard, Split
from ..splits import Replies
from .load import Meter, Share

MAX_LEVEL = 6
# A tag has to be cool this often in a row, so that one quiet round moves no posts.
COOL_ROUNDS = 8


class Levels:
    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.splits = meter.holder.splits
        self.link = meter.holder.link
        # Deciders without `balance` ignore a wish, and BAL-5 forbids asking them for ever.
        self.wished: set[tuple[str, int]] = set()
        self.cool: Counter[tuple[str, Split]] = Counter()

    async def wish(self, shares: list[Share]) -> bool:
        """Asks for each large shard to be split, and says whether there was one to ask for."""
        before = len(self.wished)
        for share in shares:
            key, split = share.shard.key, self.splits.get(share.shard.key)
            subject = key, split.version if split else 0
            is_large = 10 * share.load >= self.meter.capacity and share.shard.level < MAX_LEVEL
            is_current = share.shard.level == self.splits.level(key)
            if is_large and is_current and subject not in self.wished:
                wish = {"shard": share.shard.number, "load": share.load}
                if await self.send(key, split=split, wish=wish):
                    self.wished.add(subject)
        return len(self.wished) > before

    async def send(self, key: str, **fields: object) -> bool:
        fields |= {"ring": self.splits.ring, "key": key}
        deciders = await self.splits.lookups().holders(Shard(key))
        calls = (self.link.call(peer.url, "split", **fields) for peer in deciders)
        return any(await asyncio.gather(*calls))

    async def answer(self, request: Message) -> Message:
        key = request["key"]
        reply = await self.splits.answer(request)
        if request["wish"]:
            await self.grant(key, self.link.believable(request["split"]), request)
        return reply | {"split": self.splits.get(key), "load": self.meter.greatest(key)}

    async def grant(self, key: str, theirs: Split | None, request: Message) -> None:
        level, wish = theirs.level if theirs else 0, request["wish"]
        if level == MAX_LEVEL or wish["shard"] >= 2**level:
            return
        lookups = self.splits.lookups()
        deciders = await lookups.walk(Shard(key), [])
        holders = await lookups.walk(Shard(key, level, wish["shard"]), [])
        is_decider = self.link.me in [peer.node for peer in deciders]
        from_holder = request["from"] in [peer.node for peer in holders]
        own = self.splits.get(key)
        is_current = (own and (own.version, own.level)) == (theirs and (theirs.version, level))
        if is_decider and from_holder and is_current:
            self.change(key, level + 1, wish["load"])

    def review(self, key: str, split: Split, replies: Replies) -> None:
        """Called at a decider whose `reach` equals its level."""
        loads = [self.meter.greatest(key), *(r["load"] for r in replies.values() if r)]
        rounds = self.cool.pop((key, split), 0) + 1
        if split.level and all(replies.values()) and 4 * max(loads) <= split.load:
            if rounds < COOL_ROUNDS:
                self.cool[key, split] = rounds
                self.splits.agenda.to_share.add(key)
            else:
                self.change(key, split.level - 1, split.load)

    def change(self, key: str, level: int, load: int) -> None:
        held = self.splits.get(key)
        version = max(self.link.now(), held.version + 1 if held else 0)
        self.splits.take(key, Split(version, level, load, reach=level))
        self.splits.changed.add(key)
