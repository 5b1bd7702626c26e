"""What a feed saves a real relay, and that killing forwarders loses nothing."""

import asyncio
import os
import re
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from cluster import Node, clients, cluster, number_of, scratch
from measure import BenchError, Sheet

NODES, SUBSCRIBERS, POSTS, TAG = 8, 100, 100, "hot"
ROUND_MS = 1000
# A follower catches up within 310 rounds.
PATIENCE = 330


def killed_forwarders(tagring: str, sheet: Sheet) -> None:
    direct = run(tagring, sheet, has_feed=False)
    fed = run(tagring, sheet, has_feed=True)
    sheet.note("Bytes that the relay sends for a post, without a feed", direct)
    sheet.note("  with a feed", fed)
    sheet.at_most("  as a share", fed / direct, 0.25)


def run(tagring: str, sheet: Sheet, has_feed: bool) -> float:
    """Half of the subscribers are leaves. Returns the relay's bytes for a post."""

    def edit(number: int, folder: Path) -> None:
        configure(folder, forward=number % 2 == 0)

    with scratch() as folder:
        with cluster(tagring, NODES, ROUND_MS, folder) as nodes:
            folders = [node.folder for node in nodes]
        for member in folders:
            configure(member, forward=has_feed)
        with (
            cluster(tagring, NODES, ROUND_MS, folder) as nodes,
            clients(tagring, SUBSCRIBERS, nodes[0], edit) as subscribers,
        ):
            return asyncio.run(exercise(nodes, subscribers, sheet, has_feed))


def configure(folder: Path, forward: bool) -> None:
    path = folder / "tagring.toml"
    text = re.sub(r"(?m)^#? ?round_ms = .*$", f"round_ms = {ROUND_MS}", path.read_text("utf-8"))
    path.write_text(re.sub(r"(?m)^forward = .*$", f"forward = {forward}".lower(), text), "utf-8")


async def exercise(nodes: list[Node], subscribers: list[Node], sheet: Sheet, kills: bool) -> float:
    for subscriber in subscribers:
        await subscriber.subscribe([TAG])
        await subscriber.drain()
    # The feed's start counts too.
    before = sent(nodes)
    await publish(nodes[0], range(POSTS))
    await arrive(subscribers, POSTS)
    after = sent(nodes)
    if kills:
        forwarders = [node for node in subscribers if await has_been_asked(node)]
        killed = forwarders[::2]
        for number, victim in enumerate(killed):
            os.kill(victim.pid, signal.SIGKILL)
            await publish(nodes[0], range(POSTS + number, POSTS + number + 1))
        await publish(nodes[0], range(POSTS + len(killed), 2 * POSTS))
        began = time.monotonic()
        repeated = await arrive([node for node in subscribers if node not in killed], 2 * POSTS)
        sheet.at_least(f"Forwarders killed, of {len(forwarders)}", len(killed), 1)
        sheet.note("Seconds from the last post until all have all events", time.monotonic() - began)
        sheet.at_most("Events that came twice", repeated, 0)
    return max((after - before).values()) / POSTS


async def publish(origin: Node, numbers: range) -> None:
    for number in numbers:
        await origin.publish(number, [TAG])
        await asyncio.sleep(0.1)


async def arrive(subscribers: list[Node], posts: int) -> int:
    """Waits until each has an event of each post. Returns how many more they have."""
    deadline, repeated = time.monotonic() + PATIENCE * ROUND_MS / 1000, 0
    for subscriber in subscribers:
        while len(set(numbers := await events(subscriber))) < posts:
            if time.monotonic() > deadline:
                raise BenchError(f"{subscriber.domain} has {len(set(numbers))} of {posts} posts")
            await asyncio.sleep(0.2)
        repeated += len(numbers) - posts
    return repeated


async def events(node: Node) -> list[int]:
    return [number_of(event["uri"]) for event in (await node.call("events?limit=256"))["events"]]


async def has_been_asked(node: Node) -> bool:
    return b'received_total{operation="forward"' in await node.send("/metrics", "")


def sent(nodes: list[Node]) -> Counter[int]:
    """The bytes sent on the open connections of each node. None closes within 45 s of its last use."""
    listing = subprocess.run(["ss", "-tinpHO"], capture_output=True, text=True, check=True).stdout
    pids, total = {node.pid for node in nodes}, Counter[int]()
    for pid, count in re.findall(r"pid=(\d+).* bytes_sent:(\d+)", listing):
        if int(pid) in pids:
            total[int(pid)] += int(count)
    return total
