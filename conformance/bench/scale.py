"""What ten times the stored posts cost a node."""

import asyncio
import random
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path
from statistics import median

from cluster import Node, cluster, expect_copies, scratch
from measure import MIB, BenchError, Sheet, timed

SIZES = 100_000, 1_000_000
ROUND_MS, ROUNDS, PAGES = 500, 20, 24
TAGS_IN_A_CALL = 50


def storage(tagring: str, sheet: Sheet) -> None:
    async def grow(nodes: list[Node], stored: int, size: int) -> int:
        """Returns the time at which half of the posts were there."""
        first, middle, last = (posts // TAGS_IN_A_CALL for posts in (stored, size // 2, size))
        await fill(nodes[0], range(first, middle), dice)
        until = int(1000 * time.time())
        await fill(nodes[0], range(middle, last), dice)
        await expect_copies(nodes, len(nodes) * size)
        sheet.note(f"Just after filling to {size:,}: page, ms", await history_page(nodes[1], until))
        sheet.note(f"Just after filling to {size:,}: round, ms", await repair_round(nodes))
        return until

    dice, costs = random.Random(1), []
    with scratch() as folder:
        for stored, size in pairwise((0, *SIZES)):
            # With two nodes, each holds every post.
            with cluster(tagring, 2, ROUND_MS, folder) as nodes:
                until, memory = asyncio.run(grow(nodes, stored, size)), peak(nodes)
            # A restart forgets the traffic of the filling, and leaves what is stored.
            with cluster(tagring, 2, ROUND_MS, folder) as nodes:
                a_round = asyncio.run(repair_round(nodes))
                # Brings the files into the system's cache, where the smaller ones are already.
                timed("cksum", *map(str, Path(folder).glob("*/tagring.db")))
                page = asyncio.run(history_page(nodes[1], until))
                costs.append((page, a_round, max(memory, peak(nodes))))
    names = "History page: ms", "Round with repair: ms of CPU", "Peak resident MiB"
    for name, small, large in zip(names, *costs, strict=True):
        sheet.note(f"{name}, {SIZES[0]:,} posts", small)
        sheet.note(f"{name}, {SIZES[1]:,} posts", large)
        sheet.at_most("  ratio", large / small, 1.5)
    sheet.at_most("Peak resident MiB", costs[1][2], 100)


async def fill(origin: Node, numbers: range, dice: random.Random) -> Counter[str]:
    """Returns each tag's posts. Its share falls as 1 / rank, so the tags grow with the posts."""
    posts = Counter[str]()
    for start in numbers[::16]:
        calls = []
        for number in range(start, min(start + 16, numbers.stop)):
            ranks: set[int] = set()
            while len(ranks) < TAGS_IN_A_CALL:
                ranks.add(int(1_000_000 ** dice.random()))
            posts.update(tags := [f"tag{rank}" for rank in ranks])
            calls.append(origin.publish(number, tags))
        await asyncio.gather(*calls)
        await origin.drain(left=1000)
    return posts


async def history_page(reader: Node, until: int) -> float:
    """Two pages of each of the most used tags, so old that no cache has their records."""
    times, cursor = [], ""
    for number in range(PAGES):
        began = time.monotonic()
        query = f"tag=tag{1 + number // 2}&until={until}{cursor if number % 2 else ''}"
        page = await reader.call(f"history?{query}")
        times.append(time.monotonic() - began)
        if len(page["posts"]) != 100 or not page["complete"]:
            raise BenchError(f"a page of #{page['tag']} is not whole")
        cursor = f"&cursor={page['next']}"
    return 1000 * median(times)


async def repair_round(nodes: list[Node]) -> float:
    await asyncio.sleep(10 * ROUND_MS / 1000)
    before = sum(node.cpu_seconds() for node in nodes)
    await asyncio.sleep(ROUNDS * ROUND_MS / 1000)
    return 1000 * (sum(node.cpu_seconds() for node in nodes) - before) / ROUNDS / len(nodes)


def peak(nodes: list[Node]) -> float:
    return max(node.peak_bytes() for node in nodes) / MIB
