"""One page of a tag's history, merged from its holders (spec/history.md)."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable

from .confirm import DAY
from .draft import Draft, Source
from .errors import Refusal, require
from .forms import MAX_BATCH, Message
from .identity import Peer
from .known import Known
from .link import batches
from .placement import Lookups
from .records import Mark, Record, tag_key
from .shards import Split, all_shards

MAX_LONE = 256
MAX_REQUESTS = 8


class Canvass:
    """Asks a tag's deciders, and then all holders as far as any split reaches (SPLIT-10)."""

    def __init__(self, lookups: Lookups, tag: str) -> None:
        self.lookups = lookups
        self.key = tag_key("storage", tag)
        self.splits: list[Split] = []
        self.found_all = True
        # The holders of each shard.
        self.groups: list[list[Peer]] = []
        # By URL, of every holder so far.
        self.domains: dict[str, str] = {}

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
        self.groups = groups
        self.domains |= {peer.url: peer.domain for holders in groups for peer in holders}
        if min(map(len, groups)) < self.lookups.link.network.copies:
            self.found_all = False  # HIST-7
        shards = all_shards(self.key, self.reach)
        listed = [peer for shard in shards for peer in await self.lookups.listed_holders(shard)]
        self.domains |= {peer.url: peer.domain for peer in listed}
        return {peer.url for group in [*groups, listed] for peer in group}


class Reader:
    def __init__(
        self, lookups: Lookups, known: Known, tag: str, since: int, lone: int | None
    ) -> None:
        self.link = lookups.link
        self.known = known
        self.canvass = Canvass(lookups, tag)
        self.query = {"tag": tag, "since": since}
        # How many lone posts the pages so far have had; None if nobody is to be deferred.
        self.lone = lone
        self.failed = False
        self.sources: dict[str, Source] = {}
        # By record ID: each valid version seen, and whether its key is confirmed.
        self.seen: dict[str, dict[Record, bool]] = defaultdict(dict)
        self.refused: dict[Record, str] = {}

    async def page(self, before: Mark | None, limit: int) -> tuple[list[Record], Mark | None]:
        """The posts, and the mark below which the next page starts."""

        async def ask_for_page(url: str) -> Split | None:
            page = await self.read(url, before, limit)
            return page["split"] if page else None

        await self.canvass.run(ask_for_page)
        if self.canvass.is_unsettled(self.link.now()):
            await self.canvass.run(ask_for_page)
        require(self.sources, "unavailable", "no holder answered")

        draft = self.draft()
        while await self.unblock(draft, limit):
            draft = self.draft()
        ids = {post.id for post in draft.posts}
        await asyncio.gather(*(self.fetch_others(s, ids) for s in self.sources.values()))

        live = list(filter(self.stands, draft.posts))
        if self.lone is not None:
            self.lone += draft.count_lone(live[:limit]).total()
        return live[:limit], live[limit - 1].mark if len(live) > limit else draft.floor

    def draft(self) -> Draft:
        return Draft(list(self.sources.values()), self.stands)

    async def unblock(self, draft: Draft, limit: int) -> bool:
        """Reads on at a holder that holds the page back, or defers it. Says whether it did."""
        cutting = draft.cut_short_by(limit, set(self.refused))
        source = cutting or draft.crowded_by(limit)
        if not source or self.lone is None:
            return False
        is_flood = self.lone + draft.count_lone(draft.posts)[source] > MAX_LONE
        if not is_flood and source.last and source.requests < MAX_REQUESTS:
            last, source.last = source.last, None
            if not await self.read(source.url, last.mark, MAX_BATCH):
                source.last, source.requests = last, MAX_REQUESTS
            return True
        # Lone posts alone are no reason, even on a short page: theirs may be the only copies.
        source.deferred = is_flood or source is cutting
        return source.deferred

    async def read(self, url: str, before: Mark | None, limit: int) -> Message | None:
        page = await self.ask(url, "history", before=before, limit=limit, **self.query)
        if page:
            source = self.sources.setdefault(url, Source(url))
            source.requests += 1
            source.records.update(page["records"])
            source.full |= page["full"]
            if page["more"] and self.refused.get(page["records"][-1]) != "bad_signature":  # SEC-1
                # Of two passes, the one that ends sooner counts.
                ends = filter(None, [source.last, page["records"][-1]])
                source.last = max(ends, key=lambda record: record.mark)
        return page

    async def fetch_others(self, source: Source, ids: set[str]) -> None:
        """A holder that left a post out may have its retraction on another page (HIST-6)."""
        for batch in batches(sorted(ids - {record.id for record in source.records})):
            await self.ask(source.url, "fetch", ids=batch)

    def stands(self, post: Record) -> bool:
        versions = self.seen[post.id]
        is_superseded = any(r.supersedes(post, confirmed) for r, confirmed in versions.items())
        return post.kind == "post" and post in versions and not is_superseded

    def deferred(self) -> list[str]:
        """The domains of the deferred holders."""
        urls = {source.url for source in self.sources.values() if source.deferred}
        return sorted(self.canvass.domains[url] for url in urls)

    def is_complete(self) -> bool:
        """HIST-7."""
        full = {source.url for source in self.sources.values() if source.full}
        lacks_room = any(
            2 * sum(peer.url in full for peer in group) > len(group)
            for group in self.canvass.groups
        )
        return self.canvass.found_all and not (self.failed or self.deferred() or lacks_room)

    async def ask(self, url: str, operation: str, **fields: object) -> Message | None:
        reply = await self.link.call(url, operation, **fields)
        if not reply:
            self.failed = True
            return None
        for record in reply["records"]:
            if record not in self.seen[record.id] and record not in self.refused:
                try:
                    self.seen[record.id][record] = await self.known.admit_known(record)
                except Refusal as refusal:
                    self.refused[record] = refusal.code
        return reply
