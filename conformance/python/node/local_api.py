"""What the application beside the node calls (spec/local-api.md)."""

import hmac
import re
from typing import Any
from urllib.parse import parse_qsl

from . import forms
from .circle import hashed, to_id
from .errors import Refusal, require
from .forms import Form, Message, optional, read
from .hashtags import normalise
from .node import Node
from .outbox import Own
from .reader import Reader
from .records import Mark, read_time
from .transport import Request

# Above every record.
TOP = Mark(10**15 - 1, to_id(0))


class LocalApi:
    def __init__(self, node: Node, token: str) -> None:
        self.node = node
        self.link = node.link
        self.subscriber = node.subscriber
        self.outbox = node.subscriber.outbox
        self.authorization = f"Bearer {token}".encode()
        self.calls = {
            "POST /v1/posts": self.publish,
            "POST /v1/retract": self.retract,
            "GET /v1/posts": self.posts,
            "POST /v1/subscribe": self.subscribe,
            "POST /v1/unsubscribe": self.unsubscribe,
            "GET /v1/subscriptions": self.subscriptions,
            "GET /v1/events": self.events,
            "GET /v1/history": self.history,
            "GET /v1/lookup": self.lookup,
            "GET /v1/status": self.status,
        }

    async def answer(self, request: Request) -> Message:
        given = request.headers.get("authorization", "").encode("latin-1")
        require(hmac.compare_digest(given, self.authorization), "bad_token", "wrong token")
        path, _, query = request.target.partition("?")
        name = f"{request.method} {path}"
        require(name in self.calls, "not_found", "there is no such call")
        if request.method == "POST":
            return await self.calls[name](forms.decode(request.body))
        # Bytes that are not UTF-8 become surrogates, which no form accepts.
        pairs = parse_qsl(query, keep_blank_values=True, errors="surrogateescape")
        return await self.calls[name](dict(pairs))

    async def publish(self, value: Any) -> Message:
        call = read(value, uri=self.own_uri, tags=typed_tags)
        self.link.require_unblocked(call["tags"], call["uri"])
        self.state("post", call["tags"], call["uri"], uri=call["uri"])
        return await self.posts(call)

    async def retract(self, value: Any) -> Message:
        call = read(value, uri=self.own_uri, tags=optional(typed_tags))
        uri = call["uri"]
        tags = call["tags"] or {own.record.tag for own in self.listings(uri)}
        self.state("retraction", tags, uri, uri_hash=hashed(uri.encode()))
        return await self.posts(call)

    def state(self, kind: str, tags: set[str], uri: str, /, **subject: str) -> None:
        """Signs for each tag what the node has not said already (API-2, API-4)."""
        said = {own.record.tag: own for own in self.listings(uri) if own.record.kind == kind}
        for tag in sorted(tags):
            if tag in said:
                self.outbox.repeat(said[tag])
            else:
                self.outbox.accept(kind, tag, **subject)

    async def posts(self, value: Any) -> Message:
        listings = self.listings(read(value, uri=typed_uri)["uri"])
        require(listings, "unknown_post", "this node has no record of the URI")
        return {
            "records": [
                {
                    "tag": own.record.tag,
                    "kind": own.record.kind,
                    "version": own.record.version,
                    "state": "stored" if own.stored else "accepted",
                    "copies": own.copies or 0,
                }
                for own in sorted(listings, key=lambda own: own.record.tag)
            ]
        }

    async def subscribe(self, value: Any) -> Message:
        tags = read(value, tags=typed_tags)["tags"]
        self.link.require_unblocked(tags)
        for tag in sorted(tags):
            self.subscriber.subscribe(tag)
        return await self.subscriptions(value)

    async def unsubscribe(self, value: Any) -> Message:
        for tag in sorted(read(value, tags=typed_tags)["tags"]):
            self.subscriber.unsubscribe(tag)
        return await self.subscriptions(value)

    async def subscriptions(self, _: Any) -> Message:
        return {
            "subscriptions": [
                {"tag": tag, "in_force": self.link.now() < following.in_force_until}
                for tag, following in sorted(self.subscriber.tags.rows.items())
            ]
        }

    async def events(self, value: Any) -> Message:
        # Holding the call is optional, so `wait_ms` is only checked.
        wait_ms = number(forms.integer(0, 30_000))
        call = read(value, after=optional(forms.text), limit=read_limit, wait_ms=wait_ms)
        return self.subscriber.events.page(call["after"], call["limit"])

    async def history(self, value: Any) -> Message:
        call = read(
            value,
            tag=normalise,
            cursor=optional(read_cursor, (None, 0)),
            limit=read_limit,
            since=number(read_time, 0),
            until=number(lambda until: Mark(read_time(until), to_id(0))),
        )
        mark, lone = call["cursor"]
        before = min(filter(None, [mark, call["until"]]), default=None)
        reader = Reader(
            self.node.lookups("storage"), self.node.known, call["tag"], call["since"], lone
        )
        posts, last = await reader.page(before, call["limit"])
        deferred = [{"domain": d, "cursor": cursor(mark or TOP, None)} for d in reader.deferred()]
        return {
            "tag": call["tag"],
            "posts": [
                {"uri": p.uri, "version": p.version, "origin": p.origin.domain} for p in posts
            ],
            "next": last and cursor(last, reader.lone),
            "complete": reader.is_complete(),
        } | ({"deferred": deferred} if deferred else {})

    async def lookup(self, value: Any) -> Message:
        call = read(value, ring=forms.ring, key=forms.hex256)
        return {"owner": (await self.node.lookups(call["ring"]).stretch(call["key"]))[0]}

    async def status(self, _: Any) -> Message:
        posts = [own for own in self.outbox.waiting() if own.record.ring == "storage"]
        copies = [own.copies for own in posts if own.copies is not None]
        return {
            "domain": self.link.me.domain,
            "url": self.link.me.url,
            "positions": [
                {"ring": ring, "id": p.me.id, "index": p.me.index, "joined": p.joined}
                | p.neighbours()
                for ring, member in self.node.members.items()
                for p in member.positions
            ],
            "outbox": len(self.outbox.waiting()),
            "held": {ring: len(h.shelf.records()) for ring, h in self.node.holders.items()},
            "splits": [
                {"ring": ring, "key": key, "split": split}
                for ring, holder in self.node.holders.items()
                for key, split in holder.splits.table.rows.items()
            ],
        } | ({"copies": min(copies)} if copies else {})

    def own_uri(self, value: Any) -> str:
        self.link.network.check_uri(typed_uri(value), self.link.me.domain)
        return str(value)

    def listings(self, uri: str) -> list[Own]:
        subject = hashed(uri.encode())
        return [own for own in self.outbox.live() if own.record.subject == subject]


def typed_uri(value: Any) -> str:
    uri = forms.text(value)
    try:
        return forms.post_uri(uri)
    except Refusal as refusal:
        raise Refusal("bad_uri", refusal.detail) from refusal


def typed_tags(value: Any) -> set[str]:
    tags = set(forms.list_of(normalise, 64)(value))
    require(tags, "malformed", "name at least one tag")
    return tags


def cursor(before: Mark, lone: int | None) -> str:
    return f"{before.version}-{before.id}-{'all' if lone is None else lone}"


def read_cursor(value: str) -> tuple[Mark, int | None]:
    found = re.fullmatch("([1-9][0-9]{0,14})-([0-9a-f]{64})-(all|0|[1-9][0-9]{0,14})", value)
    if not found:
        raise Refusal("bad_cursor", "this node did not issue the cursor")
    return Mark(int(found[1]), found[2]), None if found[3] == "all" else int(found[3])


def number(form: Form[object], default: int | None = None) -> Form[Any]:
    """An optional number in a query."""
    digits = forms.matching("[0-9]{1,16}")
    return optional(lambda value: form(int(digits(value))), default)


read_limit = number(forms.page_limit, 100)
