"""The bound on what a node keeps as a subscriber (FAIR-8)."""

from ..records import Record
from ..subscriber import Subscriber
from .room import full, registered


class Allowance:
    def __init__(self, subscriber: Subscriber, limit: int) -> None:
        self.subscriber = subscriber
        self.limit = limit

    def require(self, record: Record, growth: int) -> None:
        """A new version makes an event even if it needs no more room than the old."""
        seen, events = self.subscriber.seen, self.subscriber.events
        held = seen.get(record.id)
        if held and (held.kind, record.kind) == ("post", "retraction"):
            return
        # A record counts once as seen and once as an event, so against twice the limit.
        kept = [*seen.records(), *(event.record for event in events.table.rows.values())]
        used = sum(other.size for other in kept) + 2 * record.size
        own = sum(other.size for other in kept if registered(other) == registered(record))
        if used + own > 2 * self.limit:
            raise full(seen.link)
