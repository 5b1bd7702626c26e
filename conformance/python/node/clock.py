"""A steadier time than the clock's, for what cannot be undone (spec/clocks.md)."""

from collections.abc import Awaitable, Callable

from .disk import Table
from .link import Link
from .records import CLOCK_SKEW

READINGS = 5


class Clock:
    def __init__(self, link: Link, table: Table[int]) -> None:
        self.link = link
        self.table = table
        if not table.rows:
            table.put("latest", link.now())
        self.readings = [self.latest] * READINGS

    @property
    def steady(self) -> int:
        return sorted(self.readings)[READINGS // 2]

    @property
    def latest(self) -> int:
        return self.table.rows["latest"]

    async def read(self, peers_agree: Callable[[], Awaitable[bool]]) -> None:
        reading = self.link.now()
        is_near = abs(reading - self.steady) <= CLOCK_SKEW + 3 * self.link.round_ms
        if is_near or await peers_agree():
            self.readings = [*self.readings[1:], reading]
            self.table.put("latest", max(self.latest, self.steady))

    def earlier(self) -> int:
        """The time by which to delete."""
        return min(self.link.now(), self.steady)

    def later(self) -> int:
        """The time by which to sign."""
        return max(self.link.now(), self.steady)

    def is_behind(self) -> bool:
        return self.link.now() < self.steady - CLOCK_SKEW

    def is_misdated(self, time: int) -> bool:
        return time > max(self.link.now(), self.latest) + CLOCK_SKEW and not self.is_behind()


class Rest:
    """A wait between two turns of some work. It is over until the first turn."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.start = self.length = 0

    def is_over(self) -> bool:
        return not is_during(self.link.now(), self.start, self.length)

    def renew(self, rounds: int) -> bool:
        """Starts the next wait if this one is over, and says whether it was."""
        if is_over := self.is_over():
            self.start, self.length = self.link.now(), rounds * self.link.round_ms
        return is_over

    def end(self, at: int = 0) -> None:
        """Ends the wait at that time at the latest, or at once."""
        self.length = min(self.length, at - self.start)


def is_during(now: int, start: int, length: int) -> bool:
    """A wait that starts in the future is over: a wrong clock has set it."""
    return start <= now < start + length
