"""What a post costs real nodes: requests, with the repair that follows, and disk."""

import asyncio
import random
import re
import time
from collections import Counter

from cluster import Node, cluster, expect_copies
from measure import Sheet
from scale import TAGS_IN_A_CALL, fill

NODES, POSTS, COPIES = 24, 40, 4
ROUND_MS = 500
# Self-lookups come every 16 rounds and balancing every 56, so each count has as many of both.
# Repair's sweeps come every 60 rounds from the start, so exactly one follows the posts.
WARM_UP, ROUNDS = 132, 112
STORED = 50_000


def requests(tagring: str, sheet: Sheet) -> None:
    async def run(nodes: list[Node]) -> list[Counter[str]]:
        await asyncio.sleep(started + WARM_UP * ROUND_MS / 1000 - time.monotonic())
        counts = [await count(nodes, posts) for posts in (0, POSTS)]
        await expect_copies(nodes, COPIES * POSTS)
        return counts

    started = time.monotonic()
    with cluster(tagring, NODES, ROUND_MS) as nodes:
        idle, busy = asyncio.run(run(nodes))
    sheet.note("Requests of an idle node in a round", idle.total() / NODES / ROUNDS)
    busy.subtract(idle)
    sheet.at_most("Requests for a post, over the idle ring's", busy.total() / POSTS, 30)
    for operation, number in busy.most_common():
        sheet.note(f"  {operation}", number / POSTS)


def disk(tagring: str, sheet: Sheet) -> None:
    async def run(nodes: list[Node]) -> float:
        await fill(nodes[0], range(STORED // TAGS_IN_A_CALL), random.Random(1))
        await expect_copies(nodes, len(nodes) * STORED)
        return nodes[1].disk_bytes() / STORED

    with cluster(tagring, 2, ROUND_MS) as nodes:
        sheet.note("Bytes on a holder's disk for each post", asyncio.run(run(nodes)))


async def count(nodes: list[Node], posts: int) -> Counter[str]:
    """The requests of `ROUNDS` rounds, of which the first have a post each."""
    began, before = time.monotonic(), await received(nodes)
    for number in range(ROUNDS):
        if number < posts:
            await nodes[number % NODES].publish(number, [f"new{number}"])
        await asyncio.sleep(began + (number + 1) * ROUND_MS / 1000 - time.monotonic())
    return await received(nodes) - before


async def received(nodes: list[Node]) -> Counter[str]:
    total = Counter[str]()
    for metrics in await asyncio.gather(*(node.send("/metrics", "") for node in nodes)):
        for name, number in re.findall(rb'received_total{operation="(\w+)".* (\d+)', metrics):
            total[name.decode()] += int(number)
    return total
