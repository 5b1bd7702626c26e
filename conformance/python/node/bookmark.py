"""How far a subscriber has read one holder's changes, and when it goes back (SUB-7)."""

from dataclasses import dataclass

from .clock import is_during
from .confirm import DAY

REFUSED_FOR_NOW = {"from_future", "unconfirmed", "unknown_key", "full"}
LEAST_WAIT_ROUNDS = 4


@dataclass
class Bookmark:
    cursor: str | None = None
    # When a record was first refused for now, and the cursor that gave its page.
    refused: tuple[int, str | None] | None = None
    wait_ms: int = 0

    def advance(self, cursor: str, results: list[str], now: int) -> None:
        if not self.refused and REFUSED_FOR_NOW.intersection(results):
            self.refused = now, self.cursor
        self.cursor = cursor

    def go_back(self, now: int, round_ms: int) -> bool:
        """After the last page. Says whether there are pages to read again."""
        if not self.refused:
            self.wait_ms = 0
            return False
        refused_at, cursor = self.refused
        if is_during(now, refused_at, self.wait_ms):
            return False
        self.cursor, self.refused = cursor, None
        self.wait_ms = min(max(2 * self.wait_ms, LEAST_WAIT_ROUNDS * round_ms), DAY)
        return True
