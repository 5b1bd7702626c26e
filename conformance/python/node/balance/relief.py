"""Finding the move that most relieves the hosts of a small ring (BAL-7)."""

import asyncio
from collections import Counter
from dataclasses import dataclass

from ..forms import Message
from ..identity import Peer
from ..link import Link
from .load import Share
from .survey import Survey

Reports = dict[str, Message]


@dataclass(frozen=True)
class Move:
    taken: Peer | None
    dropped: Peer | None


async def ask_all(link: Link, ring: Survey, free: list[Peer]) -> Reports | None:
    """Each host's reply to `load`. Without one of them, what a move would bring is unknown."""
    hosts, ids = ring.hosts(), [peer.id for peer in free]
    calls = (link.call(peer.url, "load", ring="storage", ids=ids) for peer in hosts.values())
    reports = {host: reply for host, reply in zip(hosts, await asyncio.gather(*calls)) if reply}
    return reports if len(reports) == len(hosts) else None


async def best_move(
    ring: Survey,
    reports: Reports,
    shares: list[Share],
    own: list[Peer],
    loose: list[Peer],
    free: list[Peer],
) -> Move | None:
    me = ring.network.host(own[0])
    before = [await ring.holders(share.shard) for share in shares]

    async def changes(move: Move) -> Counter[str]:
        """The node walks for the records that it holds. The others' arcs cover all the rest."""
        change: Counter[str] = Counter()
        for share, old in zip(shares, before):
            new = await ring.holders(share.shard, move.taken, move.dropped)
            change.update(dict.fromkeys(new - old, share.load))
            change.subtract(dict.fromkeys(old - new, share.load))
        for host, report in reports.items():
            if move.taken and host != me:
                arc = report["arcs"][free.index(move.taken)]
                change.update({host: -arc, me: arc})
        return change

    def relief(change: Counter[str]) -> int:
        gain = 0
        for host, report in reports.items():
            room = report["capacity"] - report["load"]
            # The node's own repair may be stuck for as long as it is overloaded.
            is_unsettled = host != me and not report["settled"]
            if change[host] and (is_unsettled or change[host] > max(0, room)):
                return 0
            gain += max(0, min(-change[host], -room))
        return gain

    # A swap comes last, and so loses a tie.
    moves = [Move(None, peer) for peer in loose if len(own) > 1]  # BAL-3
    moves += [Move(taken, dropped) for dropped in [None, *loose] for taken in free]
    gains = {move: relief(await changes(move)) for move in moves}
    return max((move for move in moves if gains[move]), key=gains.__getitem__, default=None)
