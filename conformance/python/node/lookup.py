"""Finding the owner of a key (spec/lookup.md)."""

from contextlib import suppress

from .circle import between, distance, span, up_to
from .errors import Refusal, require
from .forms import Message
from .identity import Peer
from .link import Link

MAX_REQUESTS = 128
# For verifying a position that the roster lists, before the routes.
LISTED_REQUESTS = 4

Failed = set[tuple[str, ...]]
"""Lookups that share this do not wait for the same dead peer twice."""


async def find_owner(
    direct: "Route", contacts: list[str], listed: Peer | None
) -> tuple[Peer, Message]:
    """The verified owner, and its reply to `neighbours`. `direct` counts the roster's requests."""
    link, ring, key, failed = direct.link, direct.ring, direct.key, direct.failed
    with suppress(Refusal):
        if listed and (found := await direct.verify(listed)):
            before = found[1]["predecessor"]
            if before and up_to(key, before.id, found[0].id):
                return found
    share = (MAX_REQUESTS - direct.requests) // link.routes
    asked: set[str] = set()
    named: list[tuple[Peer, Route]] = []
    for _ in range(link.routes):
        route = Route(link, ring, key, failed, share)
        # The node's own referral stands for its tables, from which every route starts.
        asked.discard(link.me.url)
        named += [(peer, route) for peer in await route.follow(contacts, asked)]
    # A route pays for verifying what it has named, so invented positions waste only its share.
    for peer, route in sorted(named, key=lambda pair: distance(key, pair[0].id)):
        with suppress(Refusal):
            if found := await route.verify(peer):
                return found
    raise Refusal("unavailable", "no position answered")


async def positions_from(link: Link, ring: str, key: str, contact: str) -> list[Peer]:
    """For a self-lookup: what one route names, clockwise from the key."""
    route = Route(link, ring, key, set(), MAX_REQUESTS)
    return sorted(await route.follow([contact], set()), key=route.past_key)


async def entrances(link: Link, ring: str, key: str, contact: str) -> list[Peer] | None:
    """Where a joiner may enter, clockwise from its ID; None if no route answers (RING-18)."""
    route = Route(link, ring, key, set(), MAX_REQUESTS)
    try:
        referrals = await route.referrals([contact], set())
    except Refusal:
        return None
    found: list[Peer] = []
    for referral in referrals:
        found += referral["beyond"]
        if all(peer.id == key for peer in referral["closer"] + referral["beyond"]):
            found.append(referral["at"])
    return sorted(found, key=route.past_key) if referrals else None


class Route:
    def __init__(self, link: Link, ring: str, key: str, failed: Failed, share: int) -> None:
        self.link = link
        self.ring = ring
        self.key = key
        self.failed = failed
        self.share = share
        self.requests = 0

    async def follow(self, contacts: list[str], tried: set[str]) -> list[Peer]:
        """The positions named as `at` or in `beyond`; none without an end."""
        try:
            referrals = await self.referrals(contacts, tried)
        except Refusal:
            return []
        listed = [peer for referral in referrals for peer in referral["beyond"]]
        return listed + [referral["at"] for referral in referrals]

    async def referrals(self, contacts: list[str], tried: set[str]) -> list[Message]:
        referrals: list[Message] = []
        candidates: list[Peer] = []
        while urls := [u for u in [*(p.url for p in candidates), *contacts] if u not in tried]:
            tried.add(urls[0])
            if referral := await self.ask(urls[0], "lookup", key=self.key):
                at, leads = referral["at"].id, referral["closer"]
                referral["closer"] = [p for p in leads if between(p.id, at, self.key)]
                candidates = sorted(candidates + referral["closer"], key=self.before_key)
                referrals = sorted([*referrals, referral], key=lambda r: self.before_key(r["at"]))
            if referrals and self.is_last(referrals[0], candidates, tried):
                break
        return referrals

    def is_last(self, referral: Message, candidates: list[Peer], tried: set[str]) -> bool:
        if any(
            p.url not in tried and between(p.id, referral["at"].id, self.key) for p in candidates
        ):
            return False
        return bool(referral["beyond"]) or not referral["closer"]

    async def verify(self, peer: Peer) -> tuple[Peer, Message] | None:
        reply = await self.ask(peer.url, "neighbours", to=peer.id)
        if not reply:
            return None
        predecessor = reply["predecessor"]
        if predecessor and self.past_key(predecessor) < self.past_key(peer):
            return await self.verify(predecessor) or (peer, reply)  # LOOK-7
        return peer, reply

    async def ask(self, url: str, operation: str, **fields: str) -> Message | None:
        question = url, operation, fields.get("to", "")
        if question in self.failed:
            return None
        self.requests += 1
        require(self.requests <= self.share, "unavailable", "the route does not end")
        reply = await self.link.call(url, operation, ring=self.ring, **fields)
        if not reply:
            self.failed.add(question)
        return reply

    def before_key(self, peer: Peer) -> int:
        return span(peer.id, self.key)

    def past_key(self, peer: Peer) -> int:
        return distance(self.key, peer.id)
