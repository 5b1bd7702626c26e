"""From a publish to its event at a subscriber, beside OpenDHT's from a put to a listener."""

import asyncio
import json
import time
from collections import defaultdict
from pathlib import Path
from statistics import median, quantiles

from cluster import Node, clients, cluster, expect_copies, number_of
from measure import RUNS, BenchError, Sheet, timed

NODES, POSTS = 8, 20_000
TAGS = [f"tag{number}" for number in range(100)]
# Calls at a time to each origin, and posts that the subscriber has yet to see. With more, a relay's
# queue for the subscriber overflows, and what it drops comes a round later.
CALLS, WINDOW = 64, 8192
# Posts in one call of `/v1/batch`.
BATCH = 250
# OpenDHT is tried with each of these windows, and its best counts.
THEIR_WINDOWS = 64, 256, 1024, 4096
# It slows down as values gather under a key, so it gets fewer.
THEIR_POSTS = 5000
# A sixth of the default, which would take five minutes to settle.
ROUND_MS = 5000


class Traffic:
    """Posts from the origins in turn, and when each subscriber saw them."""

    def __init__(self, origins: list[Node], subscribers: list[Node], tags: list[str]) -> None:
        self.origins, self.subscribers, self.tags = origins, subscribers, tags
        self.cursors = dict.fromkeys(subscribers, "0")
        self.sent: list[float] = []
        self.latencies: list[float] = []
        self.room = asyncio.Semaphore(WINDOW)

    async def subscribe(self) -> None:
        for node in self.subscribers:
            await node.subscribe(self.tags)
            await node.drain()

    async def flood(self, posts: int, batch: int = 1) -> float:
        """Posts a second, until each has been seen and is known to be stored."""
        calls, began = iter(range(posts // batch)), time.monotonic()

        async def caller() -> None:
            for call in calls:
                for _ in range(batch):
                    await self.room.acquire()
                if batch == 1:
                    await self.publish(time.monotonic())
                else:
                    await self.publish_batch(self.origins[call % len(self.origins)], batch)

        callers = (caller() for _ in range(max(1, CALLS // batch) * len(self.origins)))
        await asyncio.gather(self.watch(posts), *callers)
        for node in self.origins:
            await node.drain()
        return posts / (time.monotonic() - began)

    async def pace(self, posts: int, rate: float) -> list[float]:
        """Latencies, each from the time at which its post was due."""
        self.latencies, began = [], time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.watch(posts))
            for due in (began + number / rate for number in range(posts)):
                await asyncio.sleep(due - time.monotonic())
                await self.room.acquire()
                tasks.create_task(self.publish(due))
        return self.latencies

    async def publish(self, due: float) -> None:
        number = len(self.sent)
        self.sent.append(due)
        origin = self.origins[number % len(self.origins)]
        await origin.publish(number, [self.tags[number % len(self.tags)]])

    async def publish_batch(self, origin: Node, count: int) -> None:
        numbers = range(len(self.sent), len(self.sent) + count)
        self.sent += [time.monotonic()] * count
        posts = [origin.post(number, [self.tags[number % len(self.tags)]]) for number in numbers]
        await origin.send("/v1/batch", json.dumps({"posts": posts}))

    async def watch(self, posts: int) -> None:
        async def read(node: Node) -> None:
            seen: set[int] = set()
            while len(seen) < posts:
                page = await node.call(f"events?after={self.cursors[node]}&limit=256&wait_ms=30000")
                if not page["events"]:
                    raise BenchError(f"{node.domain} saw only {len(seen)} of {posts} posts")
                self.cursors[node], now = page["cursor"], time.monotonic()
                for number in (number_of(event["uri"]) for event in page["events"]):
                    seen.add(number)
                    self.latencies.append(now - self.sent[number])
                    if node is self.subscribers[-1]:
                        self.room.release()

        await asyncio.gather(*map(read, self.subscribers))


def against_opendht(tagring: str, sheet: Sheet) -> None:
    async def run(nodes: list[Node], batch: int) -> None:
        traffic = Traffic(nodes[1:], nodes[:1], TAGS)
        await traffic.subscribe()
        # A new subscriber catches up once, and would read all posts so far again from each holder.
        await asyncio.sleep(2.2 * ROUND_MS / 1000)
        before = time.process_time()
        rate = await traffic.flood(POSTS, batch)
        rates[batch].append(rate)
        cores[batch].append((time.process_time() - before) * rate / POSTS)
        if batch == 1:
            latencies.extend(await traffic.pace(POSTS // 2, rate / 2))
        await expect_copies(nodes, 4 * len(traffic.sent))

    theirs, latencies = list[float](), list[float]()
    rates, cores = defaultdict[int, list[float]](list), defaultdict[int, list[float]](list)
    for _ in range(RUNS):
        best, window = max((opendht(window), window) for window in THEIR_WINDOWS)
        sheet.note("OpenDHT: best window", window)
        theirs.append(best)
        for batch in (1, BATCH):
            with cluster(tagring, NODES, ROUND_MS) as nodes:
                asyncio.run(run(nodes, batch))
    sheet.note("OpenDHT: posts a second", median(theirs))
    sheet.note("tagring, one post in a call: posts a second", median(rates[1]))
    sheet.note("  as a multiple of OpenDHT's", median(rates[1]) / median(theirs))
    sheet.note("  cores that the load generator takes", median(cores[1]))
    sheet.note(f"tagring, {BATCH} posts in a call: posts a second", median(rates[BATCH]))
    sheet.at_least("  times OpenDHT's", median(rates[BATCH]) / median(theirs), 1.5)
    sheet.note("  cores that the load generator takes", median(cores[BATCH]))
    note_latencies(sheet, latencies)


def fan_out(tagring: str, sheet: Sheet) -> None:
    async def run(traffic: Traffic) -> None:
        await traffic.subscribe()
        note_latencies(sheet, await traffic.pace(50, 5), "5 posts a second")
        rate = median([await traffic.flood(1000) for _ in range(RUNS)])
        sheet.at_least("Posts a second, each to 100 subscribers", rate, 450)
        sheet.note("Events a second", 100 * rate)

    with cluster(tagring, NODES, ROUND_MS) as nodes, clients(tagring, 100, nodes[0]) as followers:
        asyncio.run(run(Traffic(nodes[:1], followers, TAGS[:1])))


def opendht(window: int) -> float:
    # Debian's package is for Debian's interpreter.
    peer = str(Path(__file__).with_name("opendht_peer.py"))
    sizes = map(str, (NODES, len(TAGS), THEIR_POSTS, window))
    return float(timed("timeout", "120", "/usr/bin/python3", peer, *sizes).output)


def note_latencies(sheet: Sheet, seconds: list[float], load: str = "half that load") -> None:
    sheet.note(f"Latency at {load}: median ms", 1000 * median(seconds))
    slow = 1000 * quantiles(seconds, n=100)[98]
    sheet.at_most(f"Latency at {load}: 99th percentile ms", slow, 200)
