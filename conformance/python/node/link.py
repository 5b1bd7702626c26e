"""A node's own identity and clock, the requests that it sends, and whom it believes."""

import secrets
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from . import forms
from .blocks import read_blocks
from .confirm import Keys, may_reuse
from .errors import Refusal, require
from .forms import MAX_BATCH, Message
from .identity import Origin, claimed_address, read_network
from .messages import Messages, read_document
from .records import CLOCK_SKEW, Record, tag_key
from .shards import Split
from .signatures import Signer
from .statements import Receipt
from .transport import Dialler, Request

T = TypeVar("T")


@dataclass(frozen=True)
class Result:
    """What a receiver has said of one record."""

    code: str
    level: int | None = None
    retry_ms: int = 0
    # Those of the whole reply.
    receipts: tuple[Receipt, ...] = ()


Results = dict[Record, Result]


class Link:
    def __init__(
        self, start: Message, url: str, handle: Callable[[str, Message], Awaitable[Message]]
    ) -> None:
        self.handle = handle
        self.me = Origin(start["domain"], url)
        self.network = read_network(start["network"])
        self.signer = Signer(start["secret_key"])
        self.round_ms: int = start["parameters"]["round_ms"]
        self.timeout_ms: int = start["parameters"]["timeout_ms"]
        self.routes: int = start["parameters"].get("routes", 3)
        self.blocks = read_blocks(start.get("blocks") or {})
        self.ticked: int | None = start["now"] if start["clock"] == "tick" else None
        self.document: Message = {
            "domain": self.me.domain,
            "url": url,
            "key": self.signer.key,
            "former_keys": start.get("former_keys", []),
            "network": self.network,
            "versions": ["0.2"],
            "profiles": ["client", "roster"],
        }
        if start["rings"]:
            self.document["address"] = forms.address(start["address"])
            self.document["profiles"] += ["ring", *start["rings"]]
        self.messages = Messages(self.network)
        self.dialler = Dialler()
        self.documents: dict[str, tuple[int, Message | None]] = {}
        self.keys = Keys(self.document)
        # The roster gives a member's entry here, in place of its document.
        self.stand_in: Callable[[str], Message | None] = lambda domain: None
        # The URLs to which the last request has failed.
        self.doubtful: set[str] = set()
        # For the requests since the subscriber last looked: whether they were answered.
        self.outcomes: set[bool] = set()
        self.worked = False

    def now(self) -> int:
        return time.time_ns() // 1_000_000 if self.ticked is None else self.ticked

    async def call(self, url: str, operation: str, **fields: object) -> Message | None:
        """The valid reply, or None if the request fails."""
        request = {"from": self.me, **fields}
        try:
            if url == self.me.url:
                return await self.handle(operation, request)
            target, body = f"{url}/v1/{operation}", forms.encode(request)
            headers = self.signer.sign_request(
                target, body, self.network.name, self.now() // 1000, secrets.token_hex(16)
            )
            headers["content-type"] = "application/json"
            timeout_ms = self.timeout_ms * (3 if operation == "publish" else 1)
            http = Request("POST", target, headers, body, claimed_address(url))
            body = await self.send(http, timeout_ms)
            reply = self.messages.read_reply(operation, request, body)
        except Refusal:
            if url != self.me.url:
                self.doubtful.add(url)
                if operation != "roster":  # A peer need not run that profile.
                    self.outcomes.add(False)
            return None
        self.doubtful.discard(url)
        self.outcomes.add(True)
        return reply | {"split": self.believable(reply.get("split"))}

    async def submit(
        self, url: str, operation: str, records: Sequence[Record], **fields: object
    ) -> Results:
        """Sends records in batches. Each record of a batch that fails is `unavailable`."""
        results = dict.fromkeys(records, Result("unavailable"))
        ring, nonce = str(fields.get("ring", "relay")), fields.pop("nonce", None)
        for batch in batches(records):
            if operation == "offer":
                fields["entries"] = [record.entry for record in batch]
            else:
                fields["records"] = batch
            if operation == "store" and nonce:
                fields["nonces"] = [nonce] * len(batch)
            elif nonce:
                fields["nonce"] = nonce
            if reply := await self.call(url, operation, **fields):
                receipts = tuple(reply.get("receipts", []))
                for record, code in zip(batch, reply["results"]):
                    level = reply.get("levels", {}).get(tag_key(ring, record.tag))
                    results[record] = Result(code, level, reply.get("retry_ms", 0), receipts)
        return results

    async def send(self, request: Request, timeout_ms: float) -> bytes:
        self.worked = True
        return await self.dialler.send(request, timeout_ms)

    def believable(self, split: Split | None) -> Split | None:
        """A split from the future counts as absent."""
        return split if split and split.version <= self.now() + CLOCK_SKEW else None

    def is_blocked(self, record: Record) -> bool:
        return self.blocks.cover(record.tag, record.origin.domain, record.uri, self.me.domain)

    def require_unblocked(self, tags: set[str], uri: str | None = None) -> None:
        """SEC-2, for records that the node is asked to sign."""
        own = self.me.domain
        require(
            not any(self.blocks.cover(tag, own, uri, own) for tag in tags),
            "blocked",
            "the operator blocks this",
        )

    async def admit(self, record: Record) -> bool:
        """Makes every check of a record, and says whether its key is confirmed (REC-7)."""
        record.check(self.network, self.now())
        require(not self.is_blocked(record), "blocked", "the operator blocks this")  # SEC-2
        try:
            await self.confirm(record.origin, record.key, former=True)
        except Refusal as refusal:
            if refusal.code == "unconfirmed" and record.ring == "storage":
                return False
            raise
        return True

    async def confirm(
        self, origin: Origin, key: str, former: bool, address: str | None = None
    ) -> None:
        """Confirms the key, and the address if one is given. Only a recent copy refuses (ID-5)."""

        def judge(document: Message | None) -> None:
            found = self.keys.judge(document, origin, key, former).get("address")
            require(address in (None, found), "bad_identity", "another address")

        if origin.url == self.me.url:
            return judge(self.document)
        read_at, copy = self.documents.get(origin.url, (0, None))
        is_usable = may_reuse(self.now() - read_at, self.round_ms, confirmed=True)
        for document in self.stand_in(origin.domain), copy if is_usable else None:
            with suppress(Refusal):
                return judge(document)
        return judge(await self.recent_document(origin.url))

    async def recent_document(self, url: str) -> Message | None:
        """At most a round old. None if it could not be read."""
        if url in self.documents:
            read_at, document = self.documents[url]
            if may_reuse(self.now() - read_at, self.round_ms, confirmed=False):
                return document
        try:
            request = Request("GET", f"{url}/v1/node", {}, b"")
            document = read_document(forms.decode(await self.send(request, self.timeout_ms / 2)))
        except Refusal:
            document = None
        self.documents[url] = self.now(), document
        return document


def taken(results: dict[T, Result]) -> list[T]:
    return [key for key, result in results.items() if result.code == "ok"]


def batches(items: Sequence[T], size: int = MAX_BATCH) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
