"""All positions of a small storage ring, on which the walk can be run ahead of a move (BAL-13)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from ..circle import add, distance, to_id
from ..errors import Refusal
from ..identity import Network, Peer, Point, node_id
from ..placement import Lookups, choose_holders
from ..shards import Shard

MAX_HOSTS = 16


@dataclass(frozen=True)
class Survey:
    network: Network
    positions: list[Peer]

    def hosts(self) -> dict[str, Peer]:
        return {self.network.host(peer): peer for peer in self.positions}

    def claimant(self, ids: list[str]) -> Peer | None:
        """A position of the host that has all of these among its candidate IDs."""
        bits, kappa = self.network.prefix_bits, self.network.kappa
        for peer in self.positions:
            own = {node_id(peer.domain, peer.address, i, bits, kappa) for i in range(kappa)}
            if own.issuperset(ids):
                return peer
        return None

    async def holders(
        self, shard: Shard, taken: Point | None = None, dropped: Point | None = None
    ) -> set[str]:
        """The hosts that would hold the shard after such a move."""
        points = [point for point in [*self.positions, taken] if point and point != dropped]

        async def stretch(key: str) -> Sequence[Point]:
            return sorted(points, key=lambda point: distance(key, point.id))

        copies, bits = self.network.copies, self.network.prefix_bits
        chosen = await choose_holders(
            shard.first_key, stretch, [], copies, bits, self.network.zone_width
        )
        return {self.network.host(point) for point in chosen}


async def survey(lookups: Lookups) -> Survey | None:
    """Follows successor lists once round. Gives up on a large ring, or if a lookup fails."""
    found, start = Survey(lookups.link.network, []), to_id(0)
    with suppress(Refusal):
        while lookups.ring == "storage":
            for peer in await lookups.stretch(start):
                if peer in found.positions:
                    return found
                found.positions.append(peer)
                # One net can name any number of domains, so positions need a bound too.
                is_crowded = len(found.positions) > MAX_HOSTS * found.network.kappa
                if is_crowded or len(found.hosts()) > MAX_HOSTS:
                    return None
            start = add(peer.id, 1)
    return None
