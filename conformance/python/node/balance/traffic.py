"""What is published to a relay: its demand, and when it is busy (BAL-8, BAL-12)."""

from collections import Counter
from dataclasses import dataclass

from ..confirm import DAY, HOUR
from ..errors import Refusal
from ..records import Record, tag_key
from ..relay import Relay
from ..shards import Shard, shard_of
from .room import registered

# In rounds, so that a steady rate soon gives a steady figure (BAL-5).
RECENT_ROUNDS = 16


@dataclass(frozen=True)
class Arrival:
    at: int
    key: str
    id: str
    domain: str
    cost: int
    carried: bool


class Traffic:
    def __init__(self, relay: Relay, capacity: int) -> None:
        self.relay = relay
        self.link = relay.link
        self.capacity = capacity
        self.recent_ms = RECENT_ROUNDS * self.link.round_ms
        self.arrivals: list[Arrival] = []

    def carry(self, record: Record) -> None:
        subscribers = sum(held.tag == record.tag for held in self.relay.subscriptions())
        subscribers -= self.relay.feeds.handed_over(record.tag)
        cost = record.size * (self.link.network.copies + subscribers)
        key, domain = tag_key("relay", record.tag), registered(record)
        is_busy = self.is_busy(domain)
        arrival = Arrival(self.link.now(), key, record.id, domain, cost, not is_busy)
        self.arrivals = [*self.within(max(HOUR, self.recent_ms)), arrival]
        if is_busy:
            raise Refusal("busy", "the hour's capacity is spent", retry_ms=self.recent_ms)

    def is_busy(self, domain: str) -> bool:
        """A domain's own part counts twice against two hours' capacity."""
        daily: Counter[str] = Counter()
        for arrival in self.within(HOUR):
            # Capped, so that one costly record cannot use up what is left for the others.
            part = daily[arrival.domain] + 24 * arrival.cost * arrival.carried
            daily[arrival.domain] = min(part, self.capacity)
        return daily.total() + daily[domain] >= 2 * self.capacity

    def demand(self) -> Counter[Shard]:
        costs: Counter[Shard] = Counter()
        for arrival in self.within(self.recent_ms):
            level = self.relay.leases.splits.level(arrival.key)
            costs[shard_of(arrival.key, arrival.id, level)] += arrival.cost * DAY // self.recent_ms
        return costs

    def within(self, last_ms: int) -> list[Arrival]:
        now = self.link.now()
        return [arrival for arrival in self.arrivals if 0 <= now - arrival.at <= last_ms]
