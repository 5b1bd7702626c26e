"""Noticing a zone that has joined with many nets and no entries (ROSTER-14)."""

from .confirm import DAY
from .identity import Peer
from .link import Link

RUN = 8


class Crowd:
    def __init__(self, link: Link) -> None:
        self.link = link
        # The latest finding: a zone, and when it ends.
        self.zones: dict[tuple[int, int], int] = {}
        # The run among the predecessors that listed positions have named.
        self.told: list[Peer] = []

    def has(self, peer: Peer) -> bool:
        return self.link.now() < self.zones.get(self.link.network.zone(peer), 0)

    def hear(self, teller: Peer, predecessor: Peer, listed: list[Peer]) -> None:
        zone = self.link.network.zone
        if zone(teller) not in map(zone, [predecessor, *self.told]):
            self.told = self.extend(self.told, predecessor, listed)

    def extend(self, run: list[Peer], peer: Peer, listed: list[Peer]) -> list[Peer]:
        """The run after one more predecessor. One that is long enough is a finding."""
        network = self.link.network
        if peer in listed:
            return []
        if run and network.zone(run[0]) != network.zone(peer):
            run = []
        run = list({network.host(member): member for member in [*run, peer]}.values())
        if len(run) < RUN:
            return run
        self.zones = {network.zone(peer): self.link.now() + DAY}
        return []
