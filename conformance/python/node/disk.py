"""What a node keeps across restarts: dictionaries that write through to SQLite."""

import pickle
import re
import secrets
import sqlite3
from collections.abc import Callable
from pathlib import Path
from typing import Generic, TypeVar

T = TypeVar("T")


def open_disk(folder: str) -> sqlite3.Connection:
    disk = sqlite3.connect(Path(folder, "node.sqlite"))
    # This survives a killed process. To survive a power cut, leave `synchronous` on.
    disk.executescript(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
        "CREATE TABLE IF NOT EXISTS rows (name, key, value, PRIMARY KEY (name, key))"
    )
    return disk


class Table(Generic[T]):
    """Read `rows` directly. Changes last once the node commits, before its next answer."""

    def __init__(self, disk: sqlite3.Connection, name: str) -> None:
        self.disk = disk
        self.name = name
        found = disk.execute("SELECT key, value FROM rows WHERE name = ? ORDER BY rowid", [name])
        self.rows: dict[str, T] = {key: pickle.loads(value) for key, value in found}

    def put(self, key: str, value: T) -> None:
        self.rows[key] = value
        row = [self.name, key, pickle.dumps(value)]
        self.disk.execute("REPLACE INTO rows VALUES (?, ?, ?)", row)

    def drop(self, key: str) -> None:
        self.rows.pop(key, None)
        self.disk.execute("DELETE FROM rows WHERE name = ? AND key = ?", [self.name, key])

    def drop_if(self, is_spent: Callable[[T], bool]) -> None:
        for key in [key for key, value in self.rows.items() if is_spent(value)]:
            self.drop(key)


class Counter:
    """Numbers arrivals from 1.

    A cursor has the random name of the run that gave out its number. So no other disk takes it,
    and neither does a backup from before that number, which gives it out again (API-13, HIST-3).
    """

    def __init__(self, disk: sqlite3.Connection, name: str) -> None:
        # Each run's last number, in order.
        self.table = Table[int](disk, f"{name} counter")
        self.run = secrets.token_hex(8)
        if not self.table.rows:
            self.table.put(self.run, 0)

    @property
    def last(self) -> int:
        return max(self.table.rows.values())

    def advance(self) -> int:
        self.table.put(self.run, self.last + 1)
        return self.last

    def cursor(self, number: int) -> str:
        run = next(run for run, last in self.table.rows.items() if number <= last)
        return f"{run}-{number}"

    def number(self, cursor: str) -> int | None:
        """None for a cursor that this counter cannot have issued."""
        found = re.fullmatch("(.+)-(0|[1-9][0-9]{0,15})", cursor)
        return (
            int(found[2]) if found and int(found[2]) <= self.table.rows.get(found[1], -1) else None
        )
