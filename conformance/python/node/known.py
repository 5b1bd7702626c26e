"""The keys and delegations that a node has ever confirmed (REC-10)."""

from .disk import Table
from .errors import require
from .identity import Origin
from .link import Link
from .records import Record

MAX_KEYS = 65_536


class Known:
    def __init__(self, link: Link, table: Table[None]) -> None:
        self.link = link
        self.table = table

    def note(self, origin: Origin, key: str) -> None:
        """A host that delegates to the origin is noted like one of its keys."""
        if (row := row_of(origin, key)) not in self.table.rows:
            self.table.put(row, None)
        if len(self.table.rows) > MAX_KEYS:
            self.table.drop(next(iter(self.table.rows)))

    def knows(self, record: Record) -> bool:
        host = record.delegator(self.link.network)
        if host and row_of(record.origin, host) not in self.table.rows:
            return False
        return row_of(record.origin, record.key) in self.table.rows

    async def admit(self, record: Record) -> bool:
        """Makes every check of a record, and says whether its key is confirmed now."""
        if confirmed := await self.link.admit(record):
            self.note(record.origin, record.key)
            if host := record.delegator(self.link.network):
                self.note(record.origin, host)
        return confirmed

    async def admit_known(self, record: Record) -> bool:
        """Like `admit`, for a record that the application is to see."""
        confirmed = await self.admit(record)
        require(self.knows(record), "unconfirmed", "the key has never been confirmed")
        return confirmed


def row_of(origin: Origin, key: str) -> str:
    return f"{origin.domain} {origin.url} {key}"
