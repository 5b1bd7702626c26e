"""Whom a node believes on a public network (spec/public.md)."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from urllib.parse import urljoin

from . import pages
from .confirm import may_reuse
from .dialling import Guarded, PublicDialler
from .errors import Refusal, require
from .forms import Message
from .identity import Origin, Peer, claimed_address
from .link import Link
from .pages import Page, document_in
from .records import Record
from .transport import BROKEN, Request

MAX_PAGE = 65_536
MAX_REDIRECTS = 3
MAX_HEARSAY = 64
REDIRECTS = {301, 302, 303, 307, 308}
# An answer that is neither a node document nor a list of nodes.
NO_USE = Page(200, "")

Read = Callable[[Request], Awaitable[Page]]


class PublicLink(Link):
    def __init__(
        self, start: Message, url: str, handle: Callable[[str, Message], Awaitable[Message]]
    ) -> None:
        super().__init__(start, url, handle)
        self.dialler = PublicDialler(start, self.now)
        # By URL and claimed address, since what one address says proves nothing of another.
        self.copies: dict[tuple[str, str | None], tuple[int, Page | None]] = {}

    async def call(self, url: str, operation: str, **fields: object) -> Message | None:
        address = claimed_address(url)
        if url == self.me.url and address and not pages.has_address(self.document, address):
            return None  # Or a liar could have this node count as several holders.
        reply = await super().call(url, operation, **fields)
        if reply and operation == "notify":  # The only list that is adopted.
            hearsay = reply["successors"][:MAX_HEARSAY]
            proofs = await asyncio.gather(*map(self.is_at_its_address, hearsay))
            reply["successors"] = [peer for peer, proof in zip(hearsay, proofs) if proof]
        return reply

    async def is_at_its_address(self, peer: Peer) -> bool:
        with suppress(Refusal):
            await self.confirm_address(peer.node, peer.address, None)
            return True
        return False

    async def confirm_address(self, node: Origin, address: str, key: str | None) -> None:
        """PUBLIC-3."""

        def judge(document: Message | None) -> None:
            is_there = pages.is_at(document, node, address, self.network.name)
            require(is_there, "bad_identity", f"{node.domain} is not at {address}")
            if key:
                self.keys.judge(document, node, key, former=False)

        if node.url == self.me.url:
            return judge(self.document)
        with suppress(Refusal):
            return judge(self.stand_in(node.domain))
        target = f"{node.url}/v1/node"
        await self.judge_copy(target, address, self.read_rationed, lambda p: judge(document_in(p)))

    async def confirm(
        self, origin: Origin, key: str, former: bool, address: str | None = None
    ) -> None:
        def judge(page: Page | None) -> None:
            document = document_in(page)
            if former and not document:
                pages.require_gone(origin.url, page)
            self.keys.judge(document, origin, key, former)

        if address:
            return await self.confirm_address(origin, address, key)
        if origin.url == self.me.url:
            return await super().confirm(origin, key, former)
        with suppress(Refusal):
            self.keys.judge(self.stand_in(origin.domain), origin, key, former)
            return
        # Strangers must not use up the dials for an origin, whose records would then be refused.
        read = self.read if former else self.read_rationed
        await self.judge_copy(f"{origin.url}/v1/node", None, read, judge)

    async def admit(self, record: Record) -> bool:
        """A refusal by the origin or by the post's host outweighs the other's silence."""
        confirmed = await super().admit(record)
        if host := record.delegator(self.network):
            try:
                await self.confirm_delegation(host, record.origin)
            except Refusal as refusal:
                if refusal.code != "unconfirmed":
                    raise
                return False
        return confirmed

    async def confirm_delegation(self, host: str, origin: Origin) -> None:
        judge = partial(pages.require_listed, host, origin.domain)
        await self.judge_copy(pages.delegation_url(host), None, self.follow, judge)

    async def recent_document(self, url: str) -> Message | None:
        """For the check of a roster's entry, so at the address that the entry claims."""
        with suppress(Refusal):
            target, address = f"{url}/v1/node", claimed_address(url)
            return document_in(await self.recent(target, address, self.read_rationed))
        return None

    async def judge_copy(
        self, url: str, address: str | None, read: Read, judge: Callable[[Page | None], None]
    ) -> None:
        """A copy may confirm for a day. Only a recent one refuses (ID-5)."""
        read_at, copy = self.copies.get((url, address), (0, None))
        if may_reuse(self.now() - read_at, self.round_ms, confirmed=True):
            with suppress(Refusal):
                return judge(copy)
        judge(await self.recent(url, address, read))

    async def recent(self, url: str, address: str | None, read: Read) -> Page | None:
        """At most a round old. A lack of room is raised as `busy`, and is not kept."""
        read_at, page = self.copies.get((url, address), (0, None))
        if not may_reuse(self.now() - read_at, self.round_ms, confirmed=False):
            page = await self.within_time(read(Request("GET", url, {}, b"", address)))
            self.copies[url, address] = self.now(), page
        return page

    async def within_time(self, reading: Awaitable[Page]) -> Page | None:
        self.worked = True
        try:
            async with asyncio.timeout(self.timeout_ms / 2000):
                return await reading
        except BROKEN:
            return None
        except Refusal as refusal:
            if refusal.code == "too_large":
                return NO_USE
            raise

    async def read_rationed(self, request: Request) -> Page:
        return await self.read(replace(request, is_rationed=True))

    async def read(self, request: Request) -> Page:
        status, _, body = await self.dialler.exchange(request)
        return page_of(status, body)

    async def follow(self, request: Request) -> Page:
        """Reads a host's list of nodes."""
        for _ in range(1 + MAX_REDIRECTS):
            try:
                status, headers, body = await self.dialler.exchange(request)
            except Guarded:
                break
            if int(status) not in REDIRECTS or "location" not in headers:
                return page_of(status, body)
            request = Request("GET", urljoin(request.target, headers["location"]), {}, b"")
            if not request.target.startswith("https://"):
                break
        return NO_USE


def page_of(status: str, body: bytes) -> Page:
    return Page(int(status), body.decode(errors="replace") if len(body) <= MAX_PAGE else "")
