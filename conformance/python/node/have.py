"""What a subscriber has of a tag, so that a holder need not send it again (HIST-12)."""

from dataclasses import dataclass
from typing import Any

from . import forms
from .errors import require
from .forms import Message
from .records import Entry, Place, Range, Record, digest, read_time

MAX_PARTS = 64
EVERYWHERE = Range(Place("0" * 64, "0" * 64), Place("f" * 64, "f" * 64))


@dataclass(frozen=True)
class Have:
    since: int
    until: int
    digests: list[Message]

    def part(self, record: Record) -> int | None:
        if not self.since <= record.version < self.until:
            return None
        return int(record.id[:2], 16) * len(self.digests) // 256

    def of(self, records: list[Record]) -> "Have":
        """The same time and parts, with the digests of these records."""
        parts: list[list[Entry]] = [[] for _ in self.digests]
        for record in records:
            if (part := self.part(record)) is not None:
                parts[part].append(record.entry)
        return Have(self.since, self.until, [digest(part, EVERYWHERE, 0) for part in parts])

    def covered(self, records: list[Record]) -> set[Record]:
        """Of all of a tag's records, those in a part whose digest is the same."""
        own = self.of(records).digests
        same = {part for part, theirs in enumerate(self.digests) if own[part] == theirs}
        return {record for record in records if self.part(record) in same}


def have_of(records: list[Record], since: int, until: int) -> Have:
    """With the most parts, so that no part spans two shards."""
    return Have(since, until, [{}] * MAX_PARTS).of(records)


def read_have(value: Any) -> Have:
    digests = forms.list_of(read_digest)
    have = forms.struct(Have, since=read_time, until=read_time, digests=digests)(value)
    parts = len(have.digests)
    require(parts.bit_count() == 1 and parts <= MAX_PARTS, "malformed", "not 1, 2, 4 ... 64 parts")
    return have


read_digest: forms.Form[Message] = forms.struct(dict, count=forms.integer(), sum=forms.hex256)
