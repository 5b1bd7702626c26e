"""The splits that a member obeys on one ring, and how they spread (spec/splitting.md)."""

import asyncio
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from .agenda import Agenda
from .clock import Clock
from .disk import Table
from .errors import Refusal
from .forms import Message
from .identity import Peer
from .placement import Lookups
from .rota import Rota
from .shards import Shard, Split, shard_of
from .shelf import Shelf

MAX_SPLITS = 4096
FAVOURITES = 4

Replies = dict[str, Message | None]
"""By URL; None for a request that failed."""


class Splits:
    def __init__(
        self,
        shelf: Shelf,
        clock: Clock,
        disk: sqlite3.Connection,
        ring: str,
        lookups: Callable[[], Lookups],
        agenda: Agenda,
    ) -> None:
        self.shelf = shelf
        self.link = shelf.link
        self.clock = clock
        self.ring = ring
        self.lookups = lookups
        self.agenda = agenda
        self.table = Table[Split](disk, f"{ring} splits")
        # The tags about which a holder has answered `wrong_level` (SPLIT-7).
        self.doubts: set[str] = set()
        # The tags whose level the node itself has changed since the last round.
        self.changed: set[str] = set()
        self.attended: list[str] = []
        self.others = Rota[str]()
        # A relay says here how many records it has taken for each tag.
        self.traffic: Callable[[], Counter[str]] = Counter
        # A decider with `balance` looks at what the holders have answered to its split.
        self.review: Callable[[str, Split, Replies], None] = lambda key, split, replies: None
        # A node with `balance` says here whether it shelters a tag (SPLIT-14).
        self.shelters: Callable[[str], bool] = lambda key: False

    def get(self, key: str) -> Split | None:
        return self.table.rows.get(key)

    def level(self, key: str) -> int:
        split = self.get(key)
        return split.level if split else 0

    async def require_holder(
        self, lookups: Lookups, key: str, record_id: str, request: Message
    ) -> None:
        """SPLIT-5, for a post or retraction."""
        level = request["level"]
        self.require_level(key, level)
        await lookups.require_holder(shard_of(key, record_id, level), request.get("without", []))
        self.require_level(key, level)  # It may have changed during the lookups.

    def require_level(self, key: str, level: int) -> None:
        if level != self.level(key) and not (level == 0 and self.shelters(key)):
            raise Refusal("wrong_level", "another level is in force", levels={key: self.level(key)})

    async def answer(self, request: Message) -> Message:
        key, offered = request["key"], self.link.believable(request["split"])
        if offered and offered.is_newer(self.get(key)) and await self.may_decide(request):
            self.take(key, offered)
        return {"split": self.get(key), "held": self.held()[key]}

    def held(self) -> Counter[str]:
        return Counter(record.place.key for record in self.shelf.records())

    async def may_decide(self, request: Message) -> bool:
        """SPLIT-1."""
        lookups, deciding = self.lookups(), Shard(request["key"])
        for without in [], [self.link.document["address"]]:
            if request["from"] in [peer.node for peer in await lookups.walk(deciding, without)]:
                return True
        return False

    def take(self, key: str, split: Split) -> None:
        self.merge(key, split)
        self.agenda.note([key])

    def merge(self, key: str, split: Split) -> None:
        held = self.get(key)
        if split.is_newer(held):
            self.table.put(key, replace(split, reach=max(split.reach, held.reach if held else 0)))
        if len(self.table.rows) > MAX_SPLITS:
            # The new one goes only if the node has records of all the others.
            counts = self.held()
            if unused := next((other for other in self.table.rows if not counts[other]), None):
                self.table.drop(unused)

    def redate(self) -> None:
        for key, split in list(self.table.rows.items()):
            if self.clock.is_misdated(split.version):
                self.table.put(key, replace(split, version=self.link.now()))
                self.agenda.note([key])

    def choose(self) -> list[str]:
        """The tags to attend to in this round (SPLIT-12)."""
        self.agenda.to_share &= self.table.rows.keys()
        due = self.agenda.to_share | self.agenda.to_repair
        keys = {k for k, split in self.table.rows.items() if k in due or split.reach > split.level}
        keys, traffic, held = keys | self.doubts, self.traffic(), self.held()
        used = [key for key in sorted(keys) if traffic[key] or held[key]]
        most = sorted(used, key=lambda key: (traffic[key], held[key]), reverse=True)[:FAVOURITES]
        return most + self.others.next(keys - {*most}, 1)

    def may_repair(self, key: str) -> bool:
        return not self.level(key) or key in self.attended

    async def maintain(self) -> None:
        lookups = self.lookups()
        self.attended = self.choose()
        changed, self.changed = self.changed, set()
        for key in {*self.attended, *changed}:
            self.agenda.to_share.discard(key)
            before = self.get(key)
            try:
                deciders = await lookups.walk(Shard(key), [])
                is_decider = any(peer.node == self.link.me for peer in deciders)
                await self.consult(key, deciders, is_decider)
                if is_decider and (split := self.get(key)):
                    await self.spread(lookups, key, split)
            except Refusal:  # A lookup has failed, and the next round tries again.
                self.agenda.to_share.add(key)
            if self.get(key) != before:
                self.agenda.note([key])

    async def consult(self, key: str, deciders: list[Peer], is_decider: bool) -> None:
        """SPLIT-2."""
        own = self.get(key)
        replies = (await self.tell(deciders, key, own)).values()
        newest = max((r["split"] for r in replies if r and r["split"]), default=None)
        if any(replies):
            self.doubts.discard(key)
        # A clock that is behind hides the deciders' splits as from the future (CLOCK-1).
        if not is_decider and all(replies) and self.get(key) == own and not self.clock.is_behind():
            self.table.drop(key)
        if newest:
            self.merge(key, newest)

    async def spread(self, lookups: Lookups, key: str, split: Split) -> None:
        """SPLIT-3 and SPLIT-4."""
        holders = await lookups.all_holders(key, split.reach)
        staying = {peer.url for peer in await lookups.all_holders(key, split.level)}
        replies = await self.tell(holders, key, split)
        if self.get(key) != split:
            return
        if split.reach == split.level:
            self.review(key, split, replies)
        elif all(self.is_clear(split, r) for url, r in replies.items() if url not in staying):
            self.table.put(key, replace(split, reach=split.level))

    def is_clear(self, split: Split, reply: Message | None) -> bool:
        """Whether the host has no post of the tag, and will take none at another level."""
        if not reply or self.ring == "relay":
            return bool(reply)
        return bool(reply["split"] and reply["split"].rank == split.rank and not reply["held"])

    async def tell(self, peers: Iterable[Peer], key: str, split: Split | None) -> Replies:
        urls = list({peer.url for peer in peers} - {self.link.me.url})
        fields = {"ring": self.ring, "key": key, "split": split}
        replies = await asyncio.gather(*(self.link.call(url, "split", **fields) for url in urls))
        if not all(reply and rank(reply["split"]) == rank(split) for reply in replies):
            self.agenda.to_share.add(key)
        return dict(zip(urls, replies))


def rank(split: Split | None) -> tuple[int, int, int] | None:
    return split.rank if split else None
