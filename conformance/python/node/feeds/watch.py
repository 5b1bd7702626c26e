"""What a follower knows of one feed, and when it has to ask for a batch (FEED-7)."""

from ..records import Record
from .batch import Batch

DEPTH_WITHOUT_GROUP = 8
MAX_AHEAD = 1024


class FeedWatch:
    def __init__(self, first: Batch, now: int) -> None:
        # It has had all batches up to this one.
        self.number = first.number - 1
        # By number: the `within_ms` of each later batch that has come.
        self.ahead: dict[int, int] = {}
        self.due = now
        self.asked_at: int | None = None
        self.has_ended = False
        self.group: list[Record] = []
        self.depth = DEPTH_WITHOUT_GROUP

    def is_too_far(self, batch: Batch) -> bool:
        return batch.number > self.number + MAX_AHEAD

    def is_new(self, batch: Batch) -> bool:
        return batch.number > self.number and batch.number not in self.ahead

    def note(self, batch: Batch, now: int) -> None:
        self.ahead[batch.number] = batch.within_ms
        while self.number + 1 in self.ahead and not self.has_ended:
            self.number += 1
            within_ms = self.ahead.pop(self.number)
            self.due, self.asked_at, self.has_ended = now + within_ms, None, within_ms == 0
        if self.ahead:
            self.due = min(self.due, now)

    def has_waited(self, now: int, timeout_ms: int) -> bool:
        """For the batch that is due, or for the one that it has asked for."""
        depth = self.depth if self.group else DEPTH_WITHOUT_GROUP
        return now >= (self.asked_at or self.due) + 2 * depth * timeout_ms
