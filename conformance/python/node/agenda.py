"""The tags that changes and sweeps have made due on one ring (REPAIR-2, REPAIR-9, SPLIT-2)."""

from collections.abc import Iterable


class Agenda:
    """Names tags by their keys. A change to one record makes its whole tag due."""

    def __init__(self) -> None:
        self.to_repair: set[str] = set()
        self.to_share: set[str] = set()

    def note(self, keys: Iterable[str]) -> None:
        for key in keys:
            self.to_repair.add(key)
            self.to_share.add(key)
