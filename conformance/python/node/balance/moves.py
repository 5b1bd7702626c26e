"""Choosing positions (BAL-3 to BAL-7, BAL-14).

A node joins at its fixed positions, or else where it relieves the most overloaded host. On a small
storage ring it then makes any move that relieves a host by the walk. Elsewhere it moves only while
it is overloaded itself: it takes a lighter position, and then gives up the heavier. It never goes
back to an index, so it comes to rest whatever the others report.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

from ..errors import Refusal
from ..forms import Message
from ..identity import Peer
from ..ring import Position
from .levels import Levels
from .load import Meter, Share, total
from .relief import ask_all, best_move
from .survey import survey

# Time for the ring and repair to follow a move. 15 swaps then fit BAL-5 twice.
PAUSE_ROUNDS = 4
FIXED = 4
FIXED_CAPACITY = 256 * 2**20


@dataclass(frozen=True)
class Candidate:
    index: int
    owner: Peer
    # The owner's reply to `load`, if it runs `balance`.
    report: Message | None


class Mover:
    def __init__(self, meter: Meter, levels: Levels, peer: Callable[[int], Peer]) -> None:
        self.meter = meter
        self.member = meter.member
        self.link = meter.holder.link
        self.levels = levels
        self.peer = peer
        self.spent: set[int] = set()
        # The position that a swap gives up, once the new one has joined.
        self.leaving: Peer | None = None
        self.rounds = 0

    async def run(self) -> None:
        self.rounds += 1
        if not self.member.positions:
            await self.enter()
        elif self.rounds % PAUSE_ROUNDS == 0 and self.member.joined() == self.member.positions:
            shares = await self.meter.shares()
            is_overloaded = total(shares) > self.meter.capacity
            if self.leaving:
                self.leave()
            elif is_overloaded and await self.levels.wish(shares):
                return
            elif not await self.relieve(shares) and is_overloaded:
                await self.shed(shares)

    def fixed(self) -> range:
        """The indices of BAL-14."""
        applies = self.member.ring == "storage" and self.meter.capacity >= FIXED_CAPACITY
        return range(min(FIXED, self.link.network.kappa) if applies else 0)

    def loose(self, own: list[Peer], shares: list[Share]) -> list[Peer]:
        """The positions that the node may give up."""
        entries = len(self.meter.holder.lookups().view.roster.arrivals())
        keeps = entries > 16 and 10 * total(shares) <= 9 * self.meter.capacity
        return [peer for peer in own if not (keeps and peer.index in self.fixed())]

    async def enter(self) -> None:
        """BAL-6. A node that reaches nobody asks again in the next round."""
        if candidates := await self.candidates():
            self.member.take(max(candidates, key=self.appeal).index)

    def appeal(self, candidate: Candidate) -> tuple[bool, int]:
        if not (report := candidate.report):
            return True, 0
        [arc], excess = report["arcs"], max(0, report["load"] - report["capacity"])
        fits = arc <= self.meter.capacity
        return fits, min(arc, excess) if fits else -arc

    async def relieve(self, shares: list[Share]) -> bool:
        """Makes the best move by the walk, if there is one. Says whether the walk could tell."""
        own, free = [position.me for position in self.member.positions], self.free()
        if len(own + free) == 1 or not (ring := await survey(self.meter.holder.lookups())):
            return False
        if {peer for peer in ring.positions if peer.node == self.link.me} != set(own):
            return True  # The ring has yet to follow the last move.
        # Arcs cost each host a survey, so they are asked for only when they could matter.
        reports = await ask_all(self.link, ring, [])
        if reports and any(report["load"] > report["capacity"] for report in reports.values()):
            reports = await ask_all(self.link, ring, free)
            loose = self.loose(own, shares)
            if reports and (move := await best_move(ring, reports, shares, own, loose, free)):
                self.leaving = move.dropped
                if move.taken:
                    self.member.take(move.taken.index)
                else:
                    self.leave()
        return reports is not None

    def leave(self) -> None:
        [position] = [position for position in self.member.positions if position.me == self.leaving]
        self.leaving = None
        self.give_up(position)

    def give_up(self, heaviest: Position) -> bool:
        if may_go := len(self.member.joined()) > 1:  # BAL-3
            self.spent.add(heaviest.me.index)
            self.member.give_up(heaviest)
        return may_go

    async def shed(self, shares: list[Share]) -> None:
        def carried(position: Position) -> int:
            return total([share for share in shares if share.position == position.me])

        heaviest = max(self.member.positions, key=carried)
        load = carried(heaviest)
        heir = next((peer for peer in heaviest.successors if peer.node != self.link.me), None)
        if not heir or not await self.has_room(heir, load) or self.give_up(heaviest):
            return
        lighter = [
            (c.report["arcs"][0], c.index)
            for c in await self.candidates()
            # A position just before the heir would inherit the load in its place.
            if c.report and c.report["settled"] and c.report["arcs"][0] < load and c.owner != heir
        ]
        if lighter:
            self.member.take(min(lighter)[1])

    async def has_room(self, heir: Peer, load: int) -> bool:
        """A host without `balance` has no capacity to exceed."""
        report = await self.link.call(heir.url, "load", ring=self.member.ring, ids=[])
        return not report or (report["settled"] and report["load"] + load <= report["capacity"])

    def free(self) -> list[Peer]:
        used = self.spent | {position.me.index for position in self.member.positions}
        return [self.peer(index) for index in range(self.link.network.kappa) if index not in used]

    async def candidates(self) -> list[Candidate]:
        lookups, found = self.meter.holder.lookups(), []
        for peer in self.free():
            with suppress(Refusal):
                owner = (await lookups.stretch(peer.id))[0]
                report = await self.link.call(owner.url, "load", ring=lookups.ring, ids=[peer.id])
                found.append(Candidate(peer.index, owner, report))
        return found
