"""What a node knows of one ring without asking anyone (spec/roster.md)."""

from collections.abc import Callable

from .circle import distance, up_to
from .crowd import Crowd
from .forms import Message
from .identity import Peer
from .roster import Roster

MAX_FOUND = 1024


class View:
    def __init__(
        self, roster: Roster, ring: str, own: Callable[[], dict[Peer, Peer | None]]
    ) -> None:
        self.link = roster.link
        self.roster = roster
        self.ring = ring
        # The node's joined positions, each with its predecessor.
        self.own = own
        # The holders that lookups have found, the latest first.
        self.found: list[Peer] = []
        self.crowd = Crowd(self.link)

    def listed(self) -> list[Peer]:
        """The positions of other members that the roster lists."""
        network = self.link.network
        return [p for entry in self.roster.others() for p in entry.positions(self.ring, network)]

    def undoubted(self, peers: list[Peer]) -> list[Peer]:
        return [peer for peer in peers if peer.url not in self.link.doubtful]

    def clockwise(self, key: str, also: list[Peer]) -> list[Peer]:
        """The positions from the key on. The node's own alone would be no picture of the ring."""
        if not (listed := self.listed()):
            return []
        peers = {peer.id: peer for peer in self.undoubted([*also, *listed, *self.own()])}
        return sorted(peers.values(), key=lambda peer: distance(key, peer.id))

    def all_from(self, key: str) -> list[Peer]:
        """The listed positions and the node's own, doubtful or not."""
        return sorted([*self.listed(), *self.own()], key=lambda peer: distance(key, peer.id))

    def is_crowded_out(self, peer: Peer) -> bool:
        return self.crowd.has(peer) and peer not in self.all_from(peer.id)

    def uncrowded(self, peer: Peer, reply: Message) -> Message:
        """A position's neighbours, as if the crowd had only its listed positions (ROSTER-14)."""
        if not any(map(self.crowd.has, filter(None, [reply["predecessor"], *reply["successors"]]))):
            return reply
        others = [other for other in self.all_from(peer.id) if other != peer]
        before = reply["predecessor"]
        if before and others and self.is_crowded_out(before):
            before = others[-1]
        return {"predecessor": before, "successors": others}

    def owns(self, key: str) -> bool:
        return any(before and up_to(key, before.id, own.id) for own, before in self.own().items())

    def note_owner(self, key: str, owner: Peer) -> None:
        """No position is left between a key and its owner."""
        self.found = [p for p in self.found if distance(key, p.id) >= distance(key, owner.id)]

    def note_holders(self, holders: list[Peer]) -> None:
        self.found = list(dict.fromkeys(holders + self.found))[:MAX_FOUND]
