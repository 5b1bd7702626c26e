"""Reading all that a hot tag has, which in a network that has run for long is a year's posts."""

import asyncio
import json
import time
from itertools import pairwise

from cluster import Node, clients, cluster, expect_copies, quiet
from measure import MIB, BenchError, Costs, Sheet, timed

NODES, POSTS, ROUND_MS, TAG = 4, 10_000, 5000, "hot"


def of_a_hot_tag(tagring: str, sheet: Sheet) -> None:
    async def run(nodes: list[Node], readers: list[Node]) -> list[Costs]:
        uris = [f"https://{nodes[0].domain}/users/someone/statuses/{n}" for n in range(sizes[1])]
        costs = []
        for stored, size in pairwise((0, *sizes)):
            await nodes[0].publish_all(uris[stored:size], TAG)
            await expect_copies(nodes, NODES * size)
            await quiet(nodes, 1)
            costs.append(await read(tagring, readers.pop(), readers.pop(), uris[:size]))
        return costs

    sizes = sheet.tenfold(POSTS)
    # Each reading has a new reader. Another would remember the signatures of only the smaller size.
    with cluster(tagring, NODES, ROUND_MS) as nodes, clients(tagring, 4, nodes[0]) as readers:
        sheet.growth(sizes, "posts", asyncio.run(run(nodes, readers)))


async def read(tagring: str, api: Node, cli: Node, uris: list[str]) -> Costs:
    began, query = time.monotonic(), f"history?tag={TAG}&limit=256"
    pages = [await api.call(query)]
    while cursor := pages[-1]["next"]:
        pages.append(await api.call(f"{query}&cursor={cursor}"))
    seconds = time.monotonic() - began
    command = timed(tagring, "history", f"--dir={cli.folder}", "--json", TAG)
    for answers in pages, [json.loads(command.output)]:
        found = sorted(post["uri"] for page in answers for post in page["posts"])
        if found != sorted(uris) or not all(page["complete"] for page in answers):
            raise BenchError(f"a history is not whole: it has {len(found)} of {len(uris)} posts")
    return {
        "Local API: s": seconds,
        "tagring history: s": command.seconds,
        "tagring history: resident MiB": command.peak_bytes / MIB,
    }
