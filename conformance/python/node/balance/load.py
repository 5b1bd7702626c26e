"""What a node carries on one ring (BAL-1, BAL-2, BAL-13)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from ..circle import between, up_to
from ..forms import Message
from ..holder import Holder
from ..identity import Peer, Point
from ..member import Member
from ..placement import replica_keys
from ..shards import Shard
from .survey import Survey, survey


@dataclass(frozen=True)
class Share:
    """The load of a shard that the node holds, with the `key(q)` and position that hold it."""

    shard: Shard
    load: int
    key: str
    position: Peer


class Meter:
    def __init__(
        self, member: Member, holder: Holder, capacity: int, demand: Callable[[], Counter[Shard]]
    ) -> None:
        self.member = member
        self.holder = holder
        self.capacity = capacity
        # The load of each shard that the node has anything of, whether or not it holds it.
        self.demand = demand

    async def shares(self) -> list[Share]:
        lookups = self.holder.lookups()
        return [
            Share(shard, load, key, peer)
            for shard, load in self.demand().items()
            for key, peer in zip(replica_keys(shard.first_key), await lookups.holders(shard))
            if peer.node == lookups.link.me
        ]

    def greatest(self, key: str) -> int:
        """The load of the tag's largest shard here."""
        return max((load for shard, load in self.demand().items() if shard.key == key), default=0)

    async def answer(self, request: Message) -> Message:
        shares = await self.shares()
        return {
            "capacity": self.capacity,
            "load": total(shares),
            "arcs": await self.arcs(shares, request["ids"]),
            "settled": self.is_settled(),
        }

    async def arcs(self, shares: list[Share], ids: list[str]) -> list[int]:
        ring = await survey(self.holder.lookups()) if ids and shares else None
        other = ring.claimant(ids) if ring else None
        if ring and other and other.node != self.holder.link.me:
            return [await walked_arc(ring, shares, Point(new_id, other.address)) for new_id in ids]
        return [self.arc(shares, new_id) for new_id in ids]

    def arc(self, shares: list[Share], new_id: str) -> int:
        for position in self.member.joined():
            start = position.predecessor or (None if position.successors else position.me)
            if start and between(new_id, start.id, position.me.id):
                return total([share for share in shares if up_to(share.key, start.id, new_id)])
        return 0

    def is_settled(self) -> bool:
        return self.holder.in_step and self.member.joined() == self.member.positions


async def walked_arc(ring: Survey, shares: list[Share], new: Point) -> int:
    host = ring.network.host
    lost = [
        share
        for share in shares
        if host(new) not in await ring.holders(share.shard)
        and host(share.position) not in await ring.holders(share.shard, new)
    ]
    return total(lost)


def total(shares: list[Share]) -> int:
    return sum(share.load for share in shares)


def stored(holder: Holder) -> Counter[Shard]:
    """The demand on the storage ring."""
    shards = holder.by_shard(holder.shelf.records())
    return Counter({shard: sum(r.size for r in records) for shard, records in shards.items()})
