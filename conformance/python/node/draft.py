"""What the holders' pages add up to, and who holds the page back (spec/history.md)."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from .records import Record


@dataclass(eq=False)
class Source:
    """What one holder has answered to `history`."""

    url: str
    records: set[Record] = field(default_factory=set)
    # Its last record, while it says that there are more.
    last: Record | None = None
    requests: int = 0
    full: bool = False
    deferred: bool = False


class Draft:
    """The page after step 1. `stands` is true of a valid post that nothing seen supersedes."""

    def __init__(self, sources: list[Source], stands: Callable[[Record], bool]) -> None:
        returns = Counter(record for source in sources for record in source.records)
        self.lone = {
            record: source
            for source in sources
            for record in source.records
            if returns[record] == 1 and len(sources) > 1
        }
        ends = {source: source.last.mark for source in sources if source.last}
        self.floor = max((mark for s, mark in ends.items() if not s.deferred), default=None)
        self.highest = [s for s, mark in ends.items() if mark == self.floor and not s.deferred]
        posts = {
            record.mark: record
            for record in filter(stands, returns)
            if not self.floor or record.mark >= self.floor
            if record not in self.lone or not self.lone[record].deferred
        }
        self.posts = [posts[mark] for mark in sorted(posts, reverse=True)]

    def cut_short_by(self, limit: int, refused: set[Record]) -> Source | None:
        suspects = (s for s in self.highest if s.last in self.lone or s.last in refused)
        return next(suspects, None) if len(self.posts) < limit else None

    def crowded_by(self, limit: int) -> Source | None:
        page = self.posts[:limit]
        counts = self.count_lone(page)
        return counts.most_common(1)[0][0] if 2 * counts.total() > len(page) else None

    def count_lone(self, posts: list[Record]) -> Counter[Source]:
        return Counter(self.lone[post] for post in posts if post in self.lone)
