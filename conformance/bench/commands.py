"""Each command that talks to a node, when that node follows many tags and has a post under each."""

import asyncio
import json
import subprocess
import time
from statistics import median

from cluster import Node, cluster, expect_copies, quiet
from measure import BenchError, Costs, Sheet, timed

NODES, TAGS, ROUND_MS, REPEATS = 4, 1000, 5000, 5


def with_many_tags(tagring: str, sheet: Sheet) -> None:
    sizes, costs = sheet.tenfold(TAGS), []
    for size in sizes:
        with cluster(tagring, NODES, ROUND_MS) as nodes:
            filling = asyncio.run(fill(nodes, [f"tag{number}" for number in range(size)]))
            runs = [commands(tagring, nodes[0], size, number) for number in range(REPEATS)]
        costs.append(filling | {f"{name}: ms": median(r[name] for r in runs) for name in runs[0]})
    sheet.growth(sizes, "tags", costs)


async def fill(nodes: list[Node], tags: list[str]) -> Costs:
    node = nodes[0]
    for start in range(0, len(tags), 64):
        await node.publish(start, tags[start : start + 64])
    await expect_copies(nodes, NODES * len(tags))
    began = time.monotonic()
    await node.subscribe(tags)
    await node.drain()
    seconds = time.monotonic() - began
    answer = await node.send("/v1/subscribe", json.dumps({"tags": tags[:1], "only_named": True}))
    # A new subscription catches up two rounds later.
    await asyncio.sleep(2 * ROUND_MS / 1000)
    await quiet(nodes, 1)
    return {
        "Following all, 64 in a call: s": seconds,
        "Answer to one subscribe: bytes": len(answer),
    }


def commands(tagring: str, node: Node, size: int, number: int) -> Costs:
    def run(name: str, *arguments: str, has: str, times: int = 1) -> None:
        done = timed(tagring, name, folder, *arguments)
        if done.output.count(has) != times:
            raise BenchError(f"{name} did not print {has!r} {times} times: {done.output[-2000:]}")
        costs[name] = 1000 * done.seconds

    folder, tag, uri = f"--dir={node.folder}", f"new{number}", f"https://{node.domain}/{number}"
    began, command = time.monotonic(), ["timeout", "120", tagring, "subscribe", folder, tag]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr
        line, costs = process.stderr.readline(), {"subscribe": 1000 * (time.monotonic() - began)}
        process.terminate()
    if b"subscribed to" not in line:
        raise BenchError(f"subscribe failed: {line!r}")
    run("publish", "--wait", uri, tag, has="post stored")
    run("history", tag, has=uri)
    run("retract", "--wait", uri, has="retraction stored")
    run("status", has=": in force", times=size + 1)
    run("unsubscribe", tag, has=f"still followed: {size}.")
    run("doctor", "--json", has='"check":"settings"')
    return costs
