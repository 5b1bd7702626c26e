"""Noticing that a ring has changed, and alerting the other holders (REPAIR-8)."""

import asyncio
from contextlib import suppress

from .circle import add, distance, span
from .clock import Rest
from .errors import Refusal
from .holder import Holder
from .identity import Peer
from .member import Member
from .placement import Lookups

# Well within 64, which leaves a decider the time to lower a level (BAL-10).
SWEEP_ROUNDS = 48
MAX_STEPS = 32


class Watch:
    def __init__(self, member: Member, holder: Holder) -> None:
        self.member = member
        self.holder = holder
        self.sweep = Rest(holder.link)
        self.neighbours: object = None
        # Each position's last predecessor, also while it has none.
        self.predecessors: dict[Peer, Peer] = {}

    async def notice(self) -> None:
        neighbours = [(p.me, p.predecessor, p.successors) for p in self.member.joined()]
        if self.sweep.renew(SWEEP_ROUNDS) or neighbours != self.neighbours:
            self.holder.note_all()
        self.neighbours = neighbours

    async def alert(self) -> None:
        lookups, joined = self.holder.lookups(), self.member.joined()
        last = {p.me: self.predecessors[p.me] for p in joined if p.me in self.predecessors}
        self.predecessors = last | {p.me: p.predecessor for p in joined if p.predecessor}
        urls: set[str] = set()
        for own, predecessor in self.predecessors.items():
            if predecessor != last.get(own):
                urls.update(peer.url for peer in await concerned(lookups, own, predecessor))
        calls = (lookups.link.call(url, "alert", ring=lookups.ring) for url in urls)
        await asyncio.gather(*calls)


async def concerned(lookups: Lookups, own: Peer, predecessor: Peer) -> list[Peer]:
    met = await go_back(lookups, own, predecessor)
    if met[-1].id == own.id:
        return met  # A whole turn has met every owner.
    found: list[Peer] = []
    for quarters in (1, 2, 3):
        start = add(met[-1].id, quarters * 2**254)
        found += await owners(lookups, start, span(met[-1].id, own.id))
    return met + found


async def go_back(lookups: Lookups, own: Peer, predecessor: Peer) -> list[Peer]:
    network, met = lookups.link.network, [predecessor]
    while len(set(map(network.zone, met))) < network.copies and len(met) < MAX_STEPS:
        last = met[-1]
        if last.id == own.id:
            break
        reply = await lookups.link.call(last.url, "neighbours", ring=lookups.ring, to=last.id)
        before = reply["predecessor"] if reply else None
        if not before or distance(own.id, before.id) >= distance(own.id, last.id):
            break
        met.append(before)
    return met


async def owners(lookups: Lookups, start: str, length: int) -> list[Peer]:
    """Of the keys in (start, start + length]."""
    found: list[Peer] = []
    with suppress(Refusal):
        while length > 0 and len(found) < MAX_STEPS:
            owner = (await lookups.stretch(add(start, 1)))[0]
            found.append(owner)
            start, length = owner.id, length - span(start, owner.id)
    return found
