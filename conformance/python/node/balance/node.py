"""A node that also protects itself from load."""

from functools import partial

from ..disk import Table
from ..forms import Message
from ..member import Member
from ..node import Node
from .allowance import Allowance
from .levels import Levels
from .load import Meter, stored
from .moves import Mover
from .room import Room
from .shelter import shelters
from .traffic import Traffic


class BalancedNode(Node):
    def __init__(self, start: Message, url: str) -> None:
        super().__init__(start, url)
        capacity = start["capacity"]
        self.link.document["profiles"].append("balance")

        traffic = Traffic(self.relay, capacity["relay"])
        self.relay.carry = traffic.carry
        self.forwarder.capacity = capacity["relay"]
        if limit := capacity.get("disk_limit"):
            shelves = [holder.shelf for holder in self.holders.values()]
            room = Room(self.known, shelves, limit, Table(self.disk, "room"))
            for shelf in shelves:
                shelf.require_room = room.require
            self.holders["storage"].is_full = room.is_full
            self.subscriber.seen.require_room = Allowance(self.subscriber, limit).require

        storage = self.holders["storage"]
        storage.splits.shelters = partial(shelters, storage, capacity["storage"])

        demands = {"relay": traffic.demand, "storage": lambda: stored(self.holders["storage"])}
        self.levels: dict[str, Levels] = {}
        self.movers: dict[str, Mover] = {}
        for ring, member in self.members.items():
            meter = Meter(member, self.holders[ring], capacity[ring], demands[ring])
            self.levels[ring] = levels = Levels(meter)
            levels.splits.review = levels.review
            self.movers[ring] = Mover(meter, levels, self.peer)
            self.jobs.insert(0, self.movers[ring].run)

    def seat(self, member: Member) -> None:
        """A founder has nobody to ask. Any other node leaves a free choice to its first round."""
        if not member.positions:
            for index in self.movers[member.ring].fixed():
                member.take(index)
        if not self.seeds:
            super().seat(member)

    async def handle(self, operation: str, request: Message) -> Message:
        if operation in ("load", "split") and self.is_member(request["ring"]):
            levels = self.levels[request["ring"]]
            return await (levels.meter if operation == "load" else levels).answer(request)
        return await super().handle(operation, request)
