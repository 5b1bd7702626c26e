"""What a restart, a join and a crash cost a network of two copies that has many records."""

import asyncio
import random
import shutil
import time
from collections import Counter
from contextlib import AbstractContextManager
from itertools import pairwise
from pathlib import Path

from cluster import Node, cluster, cpu_seconds, expect_copies, init_member, member, quiet, scratch
from measure import BenchError, Costs, Sheet, timed
from placement import Ring
from scale import TAGS_IN_A_CALL, fill

RECORDS, COPIES, ROUND_MS = 100_000, 2, 500
# Repair follows a change within 4 rounds.
REST = 5 * ROUND_MS / 1000


def restart_join_and_crash(tagring: str, sheet: Sheet) -> None:
    async def grow(nodes: list[Node], numbers: range) -> None:
        posts.update(await fill(nodes[0], numbers, dice))
        await expect_copies(nodes, COPIES * posts.total())

    small, large = sheet.tenfold(RECORDS // TAGS_IN_A_CALL)
    dice, posts, costs = random.Random(1), Counter[str](), []
    with scratch() as folder:
        for first, end in pairwise((0, small, large)):
            with cluster(tagring, COPIES, ROUND_MS, folder) as nodes:
                asyncio.run(grow(nodes, range(first, end)))
            # On a copy, so that the next filling finds no dead member in the roster.
            with scratch() as copy:
                shutil.copytree(folder, copy, dirs_exist_ok=True)
                # Otherwise a node's first synced write would wait for the whole copy.
                timed("sync", *map(str, Path(copy).glob("*/tagring.db")))
                costs.append(asyncio.run(run(tagring, Path(copy), posts, sheet)))
    sheet.growth((small * TAGS_IN_A_CALL, large * TAGS_IN_A_CALL), "records", costs)


async def run(tagring: str, folder: Path, posts: Counter[str], sheet: Sheet) -> Costs:
    def start(number: int) -> AbstractContextManager[Node]:
        return member(tagring, f"node{number}.example", folder / f"node{number}")

    costs, began = Costs(), time.monotonic()
    with start(1) as first:
        await until_held({first: posts.total()})
        costs["Restart, until it answers: ms"] = 1000 * (time.monotonic() - began)
        with start(2) as second:
            nodes = [first, second]
            await quiet(nodes, REST)
            costs["Restart, until at rest: s of CPU"] = first.cpu_seconds()

            place = f"--domain=node3.example --address=2001:db8:3::1 --seed={first.url}"
            init_member(
                tagring, folder / "node3", f"{place} --copies={COPIES} --round-ms={ROUND_MS}"
            )
            began, before = time.monotonic(), cpu_seconds(nodes)
            with start(3) as third:
                shares = await until_moved(third, nodes, posts)
                costs["Join: s"] = time.monotonic() - began
                costs["Join: s of CPU"] = cpu_seconds([*nodes, third]) - before
                sheet.note(f"Records that move, of {posts.total():,}", shares[third])
                await quiet([*nodes, third], REST)

            # The third has just been killed.
            began, before = time.monotonic(), cpu_seconds(nodes)
            await until_held(dict.fromkeys(nodes, posts.total()))
            costs["Crash: s"] = time.monotonic() - began
            costs["Crash: s of CPU"] = cpu_seconds(nodes) - before
    return costs


async def until_moved(new: Node, old: list[Node], posts: Counter[str]) -> Counter[Node]:
    """Returns how many records each node holds. The new one takes its positions one by one."""
    nodes, deadline = [*old, new], time.monotonic() + 1200
    positions, shares = None, Counter[Node]()
    while time.monotonic() < deadline:
        if (ring := await Ring.of("storage", nodes)).positions != positions:
            positions, shares = ring.positions, Counter()
            for tag, count in posts.items():
                shares.update(dict.fromkeys(ring.holders(tag, COPIES), count))
        if shares[new] and all([await node.held() == shares[node] for node in nodes]):
            return shares
        await asyncio.sleep(0.2)
    raise BenchError(f"{new.domain} does not join, or does not get its records")


async def until_held(shares: dict[Node, int]) -> None:
    deadline = time.monotonic() + 1200
    for node, share in shares.items():
        while (held := await node.held()) != share:
            if time.monotonic() > deadline:
                raise BenchError(f"{node.domain} holds {held} records, and not {share}")
            await asyncio.sleep(0.1)
