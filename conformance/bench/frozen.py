"""How long a post takes to be stored while one member is frozen."""

import asyncio
import os
import signal
import time
from statistics import median

from cluster import Node, cluster, expect_copies
from measure import BenchError, Sheet
from placement import Ring

NODES, COPIES, ROUND_MS = 8, 4, 5000
# The default of spec/limits.md, which `tagring cluster` keeps.
TIMEOUT_MS, MARGIN_MS = 5000, 500
TAGS_OF_A_KIND = 20
# A tag's later posts come while its first waits for the timeout, and after that.
POSTS_OF_A_TAG, SECONDS = 4, 10
RELAYED, HELD, OTHER = "Tags that it relays", "Tags that it only holds", "Other tags"


def until_stored(tagring: str, sheet: Sheet) -> None:
    with cluster(tagring, NODES, ROUND_MS) as nodes:
        before, after = asyncio.run(run(nodes, sheet.scaled(TAGS_OF_A_KIND)))
    for kind in RELAYED, HELD, OTHER:
        sheet.note(f"{kind}: median ms, before", median(before[kind]))
        sheet.note("  frozen", median(after[kind]))
        sheet.note(f"{kind}: slowest ms, before", max(before[kind]))
        most = max(before[kind]) + 100 if kind == OTHER else TIMEOUT_MS + MARGIN_MS
        sheet.at_most("  frozen", max(after[kind]), round(most))
    sheet.at_most(
        "Other tags: ms more at the median", median(after[OTHER]) - median(before[OTHER]), 10
    )


async def run(nodes: list[Node], count: int) -> list[dict[str, list[float]]]:
    *origins, victim = nodes
    kinds = await choose_tags(nodes, victim, count)
    # The first requests between two nodes also read their documents.
    await publish(origins, kinds, 0)
    before = await publish(origins, kinds, 1)
    held = sum([await node.held() for node in origins])
    os.kill(victim.pid, signal.SIGSTOP)
    after = await publish(origins, kinds, 2)
    await expect_copies(origins, held + COPIES * POSTS_OF_A_TAG * len(kinds))
    return [before, after]


async def choose_tags(nodes: list[Node], victim: Node, count: int) -> dict[str, str]:
    """As many of each kind, in turn. Only a tag's first relay counts, since the others stand by."""
    relays, storage = await Ring.of("relay", nodes), await Ring.of("storage", nodes)
    tags: dict[str, list[str]] = {RELAYED: [], HELD: [], OTHER: []}
    for tag in (f"tag{number}" for number in range(10_000)):
        kind = HELD if victim in storage.holders(tag, COPIES) else OTHER
        tags[RELAYED if [victim] == relays.holders(tag, 1) else kind].append(tag)
    if min(map(len, tags.values())) < count:
        raise BenchError(f"{victim.domain} has too few tags of some kind")
    return {tags[kind][place]: kind for place in range(count) for kind in tags}


async def publish(origins: list[Node], kinds: dict[str, str], turn: int) -> dict[str, list[float]]:
    """Milliseconds until stored, by kind. All of a tag's posts come from one origin."""

    async def post(number: int, tag: str) -> None:
        await asyncio.sleep(SECONDS * number / len(tags))
        origin, began = origins[number % len(kinds) % len(origins)], time.monotonic()
        uri = f"https://{origin.domain}/{turn}/{number}"
        answer = await origin.call("posts", {"uri": uri, "tags": [tag]})
        while answer["records"][0]["state"] != "stored":
            if (waited := time.monotonic() - began) > 120:
                raise BenchError(f"{uri} is not stored")
            # Asking more often about the posts that wait would itself delay the others.
            await asyncio.sleep(min(waited / 4, 0.1))
            answer = await origin.call(f"posts?uri={uri}")
        times[kinds[tag]].append(1000 * (time.monotonic() - began))

    tags = [*kinds] * POSTS_OF_A_TAG
    times: dict[str, list[float]] = {kind: [] for kind in kinds.values()}
    await asyncio.gather(*(post(number, tag) for number, tag in enumerate(tags)))
    return times
