"""The disk limit (FAIR-1 to FAIR-4, FAIR-6, FAIR-7).

A domain's own records count a quarter more against five eighths of the limit. So it can have half
of the limit, and the more it has, the more it leaves to others. The rest is for one newcomer in
30 days: at the least limit, that is room for a year of them at the greatest size.
"""

from ..circle import hashed
from ..clock import is_during
from ..confirm import DAY
from ..disk import Table
from ..errors import Refusal
from ..known import Known
from ..link import Link
from ..records import Record
from ..shelf import Shelf

RETRY_ROUNDS = 16
FULL_ROUNDS = 128


class Room:
    def __init__(self, known: Known, shelves: list[Shelf], limit: int, times: Table[int]) -> None:
        self.link = known.link
        self.known = known
        self.shelves = shelves
        self.limit = limit
        self.times = times

    def require(self, record: Record, growth: int) -> None:
        if growth <= 0:
            return  # FAIR-2
        held = [held for shelf in self.shelves for held in shelf.records()]
        used = sum(other.size for other in held) + growth
        payer = self.payer(record)
        share = [other for other in held if self.payer(other) == payer]
        own = sum(other.size for other in share)
        if 8 * used + 2 * own <= 5 * self.limit:
            return
        is_newcomer = all(payer and other.origin.domain != record.origin.domain for other in share)
        is_open = not self.is_recent("reserve used", 30 * DAY)
        if is_newcomer and used <= self.limit and is_open:
            self.times.put("reserve used", self.link.now())
            return
        if record.ring == "storage":
            self.times.put(refusal_row(record.tag), self.link.now())
        raise full(self.link)

    def payer(self, record: Record) -> str | None:
        """Records that may be forged have one share between them (FAIR-7)."""
        return registered(record) if self.known.knows(record) else None

    def is_full(self, tag: str) -> bool:
        return self.is_recent(refusal_row(tag), FULL_ROUNDS * self.link.round_ms + 1)

    def is_recent(self, row: str, length: int) -> bool:
        return row in self.times.rows and is_during(self.link.now(), self.times.rows[row], length)


def full(link: Link) -> Refusal:
    return Refusal("full", "there is no room", retry_ms=RETRY_ROUNDS * link.round_ms)


def refusal_row(tag: str) -> str:
    """Tags share 4,096 rows, so that a flood of them cannot fill the disk."""
    return hashed(tag.encode())[:3]


def registered(record: Record) -> str:
    """The last two labels stand in for the Public Suffix List."""
    return ".".join(record.origin.domain.split(".")[-2:])
