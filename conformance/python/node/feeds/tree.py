"""Who serves whom in one feed (FEED-2 to FEED-4). Every forwarder has depth 1."""

import secrets
from math import ceil

from ..circle import hashed
from ..identity import Origin
from ..records import Record

GROUP_SIZE = 16

# The live subscriptions of a tag, by subscriber.
Leases = dict[Origin, Record]


class Tree:
    def __init__(self) -> None:
        self.secret = secrets.token_hex(16)
        # Those that the relay has sent a batch itself.
        self.introduced: set[Origin] = set()
        self.followers: set[Origin] = set()
        # Followers that have failed, refused a group or been replaced. They are not asked again.
        self.unfit: set[Origin] = set()
        # Subscribers that a forwarder would not take. The relay keeps them.
        self.declined: set[Origin] = set()
        # By forwarder: what it has taken of the last `forward`.
        self.groups: dict[Origin, list[Record]] = {}

    def may_forward(self, subscriber: Origin, live: Leases) -> bool:
        return subscriber in live and subscriber in self.followers and subscriber not in self.unfit

    def handed_over(self, live: Leases) -> dict[Origin, Origin]:
        """The forwarder of each subscriber that has one."""
        return {
            lease.origin: forwarder
            for forwarder, group in self.groups.items()
            if self.may_forward(forwarder, live)
            for lease in group
            if lease.origin in live
        }

    def plan(self, live: Leases) -> dict[Origin, list[Record]]:
        """The groups as they should be. Nobody moves who has a forwarder."""
        handed_over = self.handed_over(live)
        groups: dict[Origin, list[Record]] = {
            forwarder: [] for forwarder in self.groups if self.may_forward(forwarder, live)
        }
        for subscriber, forwarder in handed_over.items():
            groups[forwarder].append(live[subscriber])
        placed = {*handed_over, *groups, *self.declined}
        loose = [s for s in live if s in self.introduced and s not in placed]
        loose.sort(key=lambda subscriber: hashed(f"{self.secret}{subscriber.domain}".encode()))
        room = sum(GROUP_SIZE - len(group) for group in groups.values())
        needed = max(0, ceil((len(loose) - room) / (GROUP_SIZE + 1)))
        for forwarder in [s for s in loose if self.may_forward(s, live)][:needed]:
            loose.remove(forwarder)
            groups[forwarder] = []
        for group in groups.values():
            while loose and len(group) < GROUP_SIZE:
                group.append(live[loose.pop()])
        released: dict[Origin, list[Record]] = {f: [] for f in self.groups if f in self.followers}
        return released | groups
