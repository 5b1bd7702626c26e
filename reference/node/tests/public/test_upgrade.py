"""Five members of 0.1 take the changelog's steps while posts flow. TAGRING_0_1 is their program."""

import os
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path
from threading import Event

import pytest

from nodes import LOCAL_PORT, TAGRING, Node, are_ideal, stored
from world import World, eventually

pytestmark = pytest.mark.long
TAGS = [f"tag{number}" for number in range(16)]
# The first two share a zone, so on a public network no record may end on both.
ADDRESSES = ["3fff:700:1::1", "3fff:700:2::1", "3fff:710::1", "3fff:720::1", "3fff:730::1"]
PATIENCE = 30 * 60


def released(world: World, kind: str, number: int) -> Node:
    program = os.path.abspath(os.environ["TAGRING_0_1"])
    node = Node(world, f"{kind}{number}", f"{kind}{number}.example", program, LOCAL_PORT + number)
    if kind == "public":
        world.add_host(node.host, [ADDRESSES[number]])
        world.add_name(node.domain, [ADDRESSES[number]])
        seeds = ["--seed=https://public0.example"] if number else []
        return node.init("--address", ADDRESSES[number], *node.tls(), *seeds, quick=False)
    if number:
        Path(f"/run/netns/{node.host}").symlink_to("local0")
    else:
        world.add_host(node.host, [])
    options = [f"--domain={node.domain}", f"--address=2001:db8:{number}::1"]
    options += [f"--listen=127.0.0.1:{7500 + number}", f"--local-listen=127.0.0.1:{node.port}"]
    options += ["--seed=http://127.0.0.1:7500"] if number else []
    assert node.run("init", "--local", *options).returncode == 0
    return node


@pytest.mark.parametrize("kind", ["public", "local"])
def test_an_upgrade_loses_and_repeats_nothing(world: World, kind: str) -> None:
    nodes = [released(world, kind, number).start() for number in range(len(ADDRESSES))]
    eventually("the rings are ideal", lambda: are_ideal(nodes), PATIENCE)
    for node in nodes:
        for tag in TAGS:
            node.subscribe(tag)
    posts, done = list[tuple[str, str]](), Event()
    down: Node | None = None

    def publish() -> None:
        """Two a second, from the nodes that are up."""
        for number in count():
            if done.wait(0.5):
                return
            node, tag = nodes[number % len(nodes)], TAGS[number % len(TAGS)]
            if node is not down:
                posts.append((tag, node.publish(f"{node.url}/{number}", tag)))

    def check(stage: str) -> None:
        """Every node reads each post that had been accepted, at the first try once it is stored."""
        so_far = posts.copy()
        seconds = stored(nodes, PATIENCE)
        for node in nodes:
            read = {(tag, uri) for tag in TAGS for uri in node.history(tag)}
            assert read >= set(so_far), f"{stage}: {node.host} lacks {set(so_far) - read}"
        print(f"{stage}: {len(so_far)} posts in each history, after {seconds:.0f} s", flush=True)

    def restart(node: Node, edits: dict[str, str]) -> None:
        nonlocal down
        down = node
        time.sleep(1)
        node.stop()
        if node.program != TAGRING:
            node.program = TAGRING
            assert node.run("backup", f"{node.dir}-backup").returncode == 0
        for old, new in edits.items():
            node.edit(old, new)
        time.sleep(5)
        node.start()
        down = None
        eventually("it has joined", lambda: node.fetch("/health") == b"ok\n", PATIENCE)
        time.sleep(30)

    def misplaced() -> int:
        return len(nodes[0].held() & nodes[1].held()) if kind == "public" else 0

    line = "zone_bits = 48\n" if kind == "public" else ""
    with ThreadPoolExecutor() as pool:
        flow = pool.submit(publish)
        try:
            time.sleep(30)
            check("0.1")
            pages = [node.call("/v1/events?limit=10") for node in nodes]
            for node in nodes:
                restart(node, {"[network]\n": f"[network]\n{line}"})
                check(f"step 1, {node.host}")
            to_move = misplaced()
            for node in nodes:
                restart(node, {line: "", "round_ms = 30000\n": ""})
                check(f"steps 2 and 3, {node.host}")
        finally:
            done.set()
        flow.result()
    check("the end")

    def is_placed() -> bool:
        copies = Counter(record for node in nodes for record in node.held())
        return list(copies.values()) == [4] * len(posts) and not misplaced()

    uris = {uri for _, uri in posts}
    seconds = eventually(
        "all events came", lambda: all(set(node.events()) == uris for node in nodes), PATIENCE
    )
    print(f"{len(posts)} events at each node after {seconds:.0f} s", flush=True)
    seconds += eventually("each record is on exactly its holders", is_placed, PATIENCE)
    print(f"four copies of each after {seconds:.0f} s; {to_move} records had to leave a zone")
    assert to_move or kind == "local"
    for node, page in zip(nodes, pages, strict=True):
        seen = [event["uri"] for event in page["events"]] + node.events(page["cursor"])
        assert sorted(seen) == sorted(uris)
        assert node.doctor() == {}
