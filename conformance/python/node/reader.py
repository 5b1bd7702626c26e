"""One page of a tag's history, merged from its holders (spec/history.md)."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from .errors import Refusal, require
from .forms import Message
from .link import DAY, batches
from .placement import Lookups
from .records import Mark, Record, tag_key
from .shards import Split, all_shards


class Canvass:
    """Asks a tag's deciders, and then all holders as far as any split reaches (SPLIT-10)."""

    def __init__(self, lookups: Lookups, tag: str) -> None:
        self.lookups = lookups
        self.key = tag_key("storage", tag)
        self.splits: list[Split] = []
        self.found_all = True

    @property
    def reach(self) -> int:
        return max((split.reach for split in self.splits), default=0)

    def is_unsettled(self, now: int) -> bool:
        """Whether posts may be on the move (SPLIT-11)."""
        return any(s.reach > s.level or now - s.version < DAY for s in self.splits)

    async def run(self, ask: Callable[[str], Awaitable[Split | None]]) -> None:
        asked: set[str] = set()
        while urls := await self.holders() - asked:
            asked |= urls
            self.splits += filter(None, await asyncio.gather(*map(ask, urls)))

    async def holders(self) -> set[str]:
        groups = [await self.lookups.holders(shard) for shard in all_shards(self.key, self.reach)]
        if min(map(len, groups)) < self.lookups.link.network.copies:
            self.found_all = False  # HIST-7
        return {peer.url for group in groups for peer in group}


class Reader:
    def __init__(self, lookups: Lookups) -> None:
        self.lookups = lookups
        self.link = lookups.link
        self.complete = True
        # By record ID: each valid version seen, and whether its key is confirmed.
        self.seen: dict[str, dict[Record, bool]] = defaultdict(dict)

    async def page(
        self, tag: str, since: int, before: Mark | None, limit: int
    ) -> tuple[list[Record], Mark | None]:
        """The posts, and the mark below which the next page starts."""
        pages = await self.collect(tag, since=since, before=before, limit=limit)
        require(pages, "unavailable", "no holder answered")

        floor = max((p["records"][-1].mark for _, p in pages if p["more"]), default=None)
        posts = {
            record.mark: record
            for versions in self.seen.values()
            for record in versions
            if record.kind == "post" and (not floor or record.mark >= floor)
        }
        ids = {mark.id for mark in posts}
        await asyncio.gather(*(self.fetch_others(u, page, ids) for u, page in dict(pages).items()))

        live = [posts[mark] for mark in sorted(posts, reverse=True) if self.stands(posts[mark])]
        return live[:limit], live[limit - 1].mark if len(live) > limit else floor

    async def collect(self, tag: str, **query: object) -> list[tuple[str, Message]]:
        """The holders' pages, each with its holder's URL."""
        pages = []

        async def ask_for_page(url: str) -> Split | None:
            if page := await self.ask(url, "history", tag=tag, **query):
                pages.append((url, page))
            return page["split"] if page else None

        canvass = Canvass(self.lookups, tag)
        await canvass.run(ask_for_page)
        if canvass.is_unsettled(self.link.now()):
            await canvass.run(ask_for_page)
        self.complete &= canvass.found_all
        return pages

    async def fetch_others(self, url: str, page: Message, ids: set[str]) -> None:
        """A holder that left a post out may have its retraction on another page (HIST-6)."""
        for batch in batches(sorted(ids - {record.id for record in page["records"]})):
            await self.ask(url, "fetch", ids=batch)

    def stands(self, post: Record) -> bool:
        versions = self.seen[post.id].items()
        return not any(record.supersedes(post, confirmed) for record, confirmed in versions)

    async def ask(self, url: str, operation: str, **fields: object) -> Message | None:
        reply = await self.link.call(url, operation, **fields)
        if not reply:
            self.complete = False
            return None
        for record in reply["records"]:
            try:
                confirmed = await self.link.admit(record)
                self.seen[record.id][record] = confirmed
            except Refusal as refusal:
                if refusal.code == "bad_signature" and record is reply["records"][-1]:
                    reply["more"] = False  # SEC-1
        return reply
