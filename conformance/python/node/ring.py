"""One position on one ring (spec/ring.md)."""

from collections.abc import Sequence
from itertools import cycle

from .circle import add, between, span
from .disk import Table
from .errors import Refusal
from .forms import Message
from .identity import Peer, net
from .lookup import entrances, positions_from
from .placement import Lookups, P
from .rota import Rota
from .view import View

REMEMBERED = 8
FINGER_OFFSETS = [3 * 2**254, *(2**i for i in range(255, 247, -1))]


class Position:
    def __init__(
        self,
        view: View,
        me: Peer,
        reach: int,
        seeds: list[str],
        memory: Table[list[str]],
    ) -> None:
        self.view = view
        self.link = view.link
        self.ring = view.ring
        self.me = me
        self.reach = reach
        self.seeds = seeds
        # Has a row for the ring once the node has been a member of it.
        self.memory = memory
        self.joined = False
        self.predecessor: Peer | None = None
        self.successors: list[Peer] = []
        self.fingers: dict[int, Peer] = {}
        self.hidden = Rota[Peer]()
        self.offsets = cycle(FINGER_OFFSETS)
        self.turns: list[str] = []

    def neighbours(self) -> Message:
        return {"predecessor": self.predecessor, "successors": self.successors}

    def rectify(self, peer: Peer) -> None:
        known = self.predecessor
        if peer.id == self.me.id:
            return
        if not known or peer.id == known.id or between(peer.id, known.id, self.me.id):
            self.predecessor = peer
            self.remember(peer)

    def referral(self, key: str) -> Message:
        leads = [*self.shortcut(key), *self.fingers.values(), *self.successors]
        known = {peer.id: peer for peer in leads}
        closer = [peer for peer in known.values() if between(peer.id, self.me.id, key)]
        return {
            "at": self.me,
            "closer": sorted(closer, key=lambda peer: span(peer.id, key))[:32],
            "beyond": [peer for peer in self.successors if peer not in closer],
        }

    def shortcut(self, key: str) -> list[Peer]:
        """ROSTER-10. A position that is alone names nobody, or it would be no entrance."""
        if not self.successors or not between(self.successors[-1].id, self.me.id, key):
            return []
        listed = self.view.undoubted(self.view.listed())
        return sorted(listed, key=lambda peer: span(peer.id, key))[:1]

    async def maintain(self) -> None:
        """One round. Its requests go one at a time, so no late reply undoes a newer one."""
        if not self.joined:
            await self.join()
            return
        await self.check_predecessor()
        await self.stabilise()
        await self.approach_listed()
        await self.look_up_self()
        await self.refresh_finger()

    async def join(self) -> None:
        answered = False
        # The node itself is the nearest contact, if another of its positions has joined.
        for contact in [self.link.me.url, *self.contacts()]:
            found = await entrances(self.link, self.ring, self.me.id, contact)
            answered = answered or found is not None
            for peer in found or []:
                if peer.id != self.me.id and await self.approach(peer):
                    self.joined = True
                    return
        if answered:  # RING-18
            return
        if not self.seeds or self.ring in self.memory.rows:  # RING-6, RING-8
            self.memory.put(self.ring, self.remembered())
            self.joined = True

    async def check_predecessor(self) -> None:
        asked = self.predecessor
        if asked and not await self.answers(asked) and self.predecessor is asked:
            self.predecessor = None

    async def answers(self, peer: Peer) -> bool:
        return bool(await self.link.call(peer.url, "neighbours", ring=self.ring, to=peer.id))

    async def stabilise(self) -> None:
        while self.successors:
            first = self.successors[0]
            if reply := await self.approach(first):
                nearer = reply["predecessor"]
                if nearer and between(nearer.id, self.me.id, first.id):
                    await self.approach(nearer)
                return
            self.successors = self.successors[1:]
        if self.predecessor:
            await self.approach(self.predecessor)  # RING-12

    async def approach_listed(self) -> None:
        """ROSTER-11."""
        first = self.successors[0] if self.successors else self.me
        hidden = [peer for peer in self.view.listed() if between(peer.id, self.me.id, first.id)]
        hidden.sort(key=lambda peer: span(self.me.id, peer.id))
        for peer in self.hidden.next(hidden, 1):
            await self.approach(peer)

    async def look_up_self(self) -> None:
        # A queue, so that new contacts cannot keep an old one from its turn.
        contacts = self.contacts()
        self.turns = [url for url in dict.fromkeys(self.turns + contacts) if url in contacts]
        if not self.turns:
            return
        found = await positions_from(self.link, self.ring, self.me.id, self.turns.pop(0))
        if not found or found[0].id == self.me.id:
            return
        if not self.successors or between(found[0].id, self.me.id, self.successors[0].id):
            await self.approach(found[0])
        else:
            await self.notify(found[0])

    async def refresh_finger(self) -> None:
        offset = next(self.offsets)
        try:
            stretch = await Lookups(self.view, []).stretch(add(self.me.id, offset))
            self.fingers[offset] = stretch[0]
        except Refusal:
            self.fingers.pop(offset, None)

    async def approach(self, peer: Peer) -> Message | None:
        """Notifies the peer, and adopts it if it answers."""
        if reply := await self.notify(peer):
            candidates = [peer, *reply["successors"]]
            bits = self.link.network.prefix_bits
            self.successors = successor_list(self.me, candidates, self.reach, bits)
            self.remember(peer)
        return reply

    async def notify(self, peer: Peer) -> Message | None:
        return await self.link.call(peer.url, "notify", ring=self.ring, to=peer.id, peer=self.me)

    def contacts(self) -> list[str]:
        return self.seeds + self.remembered()

    def remembered(self) -> list[str]:
        return self.memory.rows.get(self.ring, [])

    def remember(self, peer: Peer) -> None:
        urls = dict.fromkeys([peer.url, *self.remembered()])
        latest = [url for url in urls if url != self.link.me.url]
        self.memory.put(self.ring, latest[:REMEMBERED])  # RING-16


def successor_list(own: P, candidates: Sequence[P], reach: int, prefix_bits: int) -> list[P]:
    """RING-2, with `reach` for `r`."""
    chosen: list[P] = []
    hosts = {net(own.address, prefix_bits)}
    for before, candidate in zip([own, *candidates], candidates):
        if len(hosts) > reach or not between(candidate.id, before.id, own.id):
            break
        if not chosen or candidate.id[:16] != chosen[-1].id[:16]:
            chosen.append(candidate)
            hosts.add(net(candidate.address, prefix_bits))
    return chosen
