"""Reading other nodes' rosters (ROSTER-5 to ROSTER-7)."""

import asyncio
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from random import SystemRandom

from .clock import Rest
from .confirm import DAY
from .disk import Table
from .link import batches
from .member import Member
from .roster import Roster
from .statements import RosterEntry

DRAWN = 4
TURN_ROUNDS = 4
NEIGHBOUR_ROUNDS = 64
PAUSE_ROUNDS = 64
MAX_FAILED = 32
CHECKS_AT_ONCE = 64
# Enough for a full roster, and an end to a partner that always has more.
MAX_PAGES = 256


@dataclass
class Tally:
    """The checks that one partner's pages have caused."""

    passed: int = 0
    failed: int = 0


class Exchange:
    def __init__(
        self, roster: Roster, disk: sqlite3.Connection, seeds: list[str], members: list[Member]
    ) -> None:
        self.link = roster.link
        self.roster = roster
        self.seeds = seeds
        self.members = members
        # By URL: each partner's last `next`, and when it was last read to the end.
        self.cursors = Table[int](disk, "partners")
        self.ended = Table[int](disk, "partners read")
        self.own: RosterEntry | None = None
        self.drawn: list[str] = []
        self.turn, self.draw = Rest(self.link), Rest(self.link)
        self.asked: dict[str, Rest] = defaultdict(lambda: Rest(self.link))
        self.pauses: dict[str, Rest] = defaultdict(lambda: Rest(self.link))
        self.tallies: dict[str, Tally] = defaultdict(Tally)

    async def run(self) -> None:
        self.sign()
        seeds = [url for url in self.seeds if url not in self.ended.rows]
        due = [url for url in seeds if self.asked[url].renew(TURN_ROUNDS)]
        due += [url for url in self.unlisted() if self.asked[url].renew(NEIGHBOUR_ROUNDS)]
        await asyncio.gather(*map(self.read, due), self.read_drawn())

    def sign(self) -> None:
        indices = {m.ring: tuple(sorted(p.me.index for p in m.joined())) for m in self.members}
        if any(indices.values()):
            last = self.own
            self.own = self.roster.sign(indices.get("relay", ()), indices.get("storage", ()))
            if self.own != last:
                self.turn.end()

    def unlisted(self) -> set[str]:
        """The neighbours that have no entry."""
        return {
            peer.url
            for member in self.members
            for position in member.joined()
            for peer in [position.predecessor, *position.successors[:1]]
            if peer and not self.roster.get(peer.domain)
        }

    async def read_drawn(self) -> None:
        """One drawn member in turn. If it fails, others take its place until one answers."""
        urls = [entry.url for entry in self.roster.others() if self.pauses[entry.url].is_over()]
        if not urls or not self.turn.renew(TURN_ROUNDS):
            return
        if self.draw.renew(7 * DAY // self.link.round_ms):
            del self.drawn[:1]
        SystemRandom().shuffle(urls)
        urls.sort(key=lambda url: url in self.link.doubtful)
        first, *others = dict.fromkeys([*(url for url in self.drawn if url in urls), *urls])
        self.drawn = others[: DRAWN - 1]
        for batch in [[first], *batches(others, DRAWN)]:
            answers = await asyncio.gather(*map(self.read, batch))
            if any(answers):
                self.drawn.append(batch[answers.index(True)])
                return

    async def read(self, url: str) -> bool:
        """Reads on to the partner's last page. Says whether it has answered."""
        for page in range(MAX_PAGES):
            if not self.pauses[url].is_over():
                return page > 0
            since = self.cursors.rows.get(url, self.first_since(url))
            reply = await self.link.call(url, "roster", since=since, entry=self.own)
            if not reply:
                return page > 0
            await self.take_page(url, reply["entries"])
            self.cursors.put(url, reply["next"])
            if not reply["more"]:
                self.ended.put(url, self.roster.clock.earlier())
                break
        return True

    def first_since(self, url: str) -> int:
        return 0 if url in self.seeds else max([DAY, *self.ended.rows.values()]) - DAY

    async def take_page(self, url: str, entries: list[RosterEntry]) -> None:
        """A liar is paused only after a whole page, so no good entry is lost (ROSTER-7)."""
        tally = self.tallies[url]
        for batch in batches(entries, CHECKS_AT_ONCE):
            checks = await asyncio.gather(*map(self.roster.take, batch))
            tally.passed += checks.count(True)
            tally.failed += checks.count(False)
        if tally.failed > max(MAX_FAILED, tally.passed):
            self.pauses[url].renew(PAUSE_ROUNDS)
            self.tallies[url] = Tally()
