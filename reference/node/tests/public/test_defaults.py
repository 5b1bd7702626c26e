"""Members with the default settings, each in its own zone. These runs mostly wait."""

import json
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest

from nodes import TAGRING, Node, are_ideal, start_nginx, stored
from visitor import Visitor, name
from world import World, eventually, ip, sent_by

pytestmark = pytest.mark.long
HOSTS, COPIES, MINUTE = 12, 4, 60
NO_RESUMPTION = "ssl_protocols TLSv1.3; ssl_session_tickets off;"
NUMBERS = count()


def member(world: World, seeds: list[Node], proxy: bool = False) -> Node:
    number = next(NUMBERS)
    node, address = Node(world, f"host{number}", f"host{number}.example"), f"3fff:{number:x}0::1"
    world.add_host(node.host, [address])
    world.add_name(node.domain, [address])
    if proxy:
        start_nginx(world, node.host, node.domain, "127.0.0.1:7400", NO_RESUMPTION)
    front = ["--listen", "127.0.0.1:7400"] if proxy else node.tls()
    return node.init("--address", address, *front, *(f"--seed={s.url}" for s in seeds), quick=False)


def network(world: World, proxy: bool = False) -> list[Node]:
    """Host `n` starts at second `n`. Returns at second 12."""
    first = member(world, [], proxy)
    nodes = [first, *(member(world, [first], proxy) for _ in range(1, HOSTS))]
    for node, _ in zip(nodes, every(1, HOSTS), strict=True):
        node.start()
    return nodes


def settle(nodes: list[Node]) -> None:
    eventually("all have their true neighbours", lambda: are_ideal(nodes, depth=1), 30 * MINUTE)


def every(seconds: float, times: int) -> Iterator[int]:
    began = time.monotonic()
    for number in range(times):
        yield number
        time.sleep(max(0, began + (number + 1) * seconds - time.monotonic()))


def post(node: Node, number: int, tag: str) -> None:
    node.publish(f"{node.url}/users/someone/statuses/11{number:016}", tag)


def counts(nodes: list[Node]) -> Counter[str]:
    total = Counter[str]()
    for node in nodes:
        snmp = Path(f"/proc/{node.process.pid}/net/snmp").read_text()
        names, values = (line.split() for line in snmp.split("Tcp:")[1:3])
        total.update(opened=int(values[names.index("ActiveOpens")]), bytes=sent_by(node.host))
        total.update(node.requests())
    return total


@pytest.mark.parametrize("proxy", [False, True], ids=["direct", "nginx"])
def test_the_wire_agrees_with_the_simulator(world: World, proxy: bool) -> None:
    """The scenario of `tagring sim wire`. Only without the proxy do nodes resume TLS sessions."""
    nodes = network(world, proxy)
    time.sleep(2 * MINUTE - HOSTS)
    for number, node in enumerate(nodes):
        node.call("/v1/subscribe", {"tags": [f"wire{number}"]})
    time.sleep(4 * MINUTE)
    before = counts(nodes)
    for number in every(10, 90):
        post(nodes[number % HOSTS], number, f"wire{(5 * number + 1) % HOSTS}")
    real = counts(nodes) - before
    # The test's own calls and the proxy's are on loopback.
    proxied = real.pop("received") if proxy else 0
    real["connections"] = real.pop("opened") - 90 - HOSTS - proxied
    command = [TAGRING, "sim", "wire", "--json"]
    simulated = json.loads(subprocess.check_output(command))
    print(f"real: {dict(real)}\nsimulated: {simulated}")
    assert sum(len(node.events()) for node in nodes) == 90
    assert abs(real["bytes"] / simulated["bytes"] - 1) <= 0.25


def test_a_node_joins_within_seconds(world: World) -> None:
    nodes = network(world)
    time.sleep(2 * MINUTE)
    for _ in every(2 * MINUTE, 5):
        node, began = member(world, nodes[:1]), time.monotonic()
        nodes.append(node.start())
        eventually("it has joined", lambda: nodes[-1].fetch("/health") == b"ok\n")
        joined = time.monotonic() - began
        eventually("it has its positions", lambda: len(nodes[-1].positions()) == 5, 30 * MINUTE)
        settle(nodes)
        print(f"joined after {joined:.1f} s, and in place after {time.monotonic() - began:.1f} s")
        assert joined < 15


def test_a_failed_post_is_tried_again_within_seconds(world: World) -> None:
    origin, *others = nodes = network(world)[::-1]
    settle(nodes)
    times = []
    for seconds in 10, 30, 60:
        time.sleep(2 * MINUTE)
        world.move([origin.host], "far")
        post(origin, seconds, f"outage{seconds}")
        time.sleep(seconds)
        assert origin.call("/v1/status")["outbox"] == 1
        world.move([origin.host], "near")
        times.append(stored([origin], 30 * MINUTE))
        print(f"stored {times[-1]:.1f} s after the origin's outage of {seconds} s")
    time.sleep(2 * MINUTE)
    world.move([others[0].host], "far")
    for number in range(20):
        post(origin, number, f"lost{number}")
    times.append(stored([origin], 30 * MINUTE))
    print(f"20 posts stored {times[-1]:.1f} s after a host fell silent")
    assert max(times) < MINUTE


@pytest.mark.parametrize("loss", ["host", "disk"])
def test_copies_are_restored_within_half_an_hour(world: World, loss: str) -> None:
    nodes, posts, began = network(world), 240, time.monotonic()
    settle(nodes)
    for number in range(posts):
        post(nodes[number % HOSTS], number, f"kept{number}")
    stored(nodes)
    # A round has just begun, which is the worst time. Repair's second pass after the start is over.
    time.sleep(began + 25.5 * MINUTE - time.monotonic())

    def short() -> int:
        copies = Counter(record for node in nodes for record in node.held())
        return posts - sum(number >= COPIES for number in copies.values())

    assert short() == 0
    victim = max(nodes[1:], key=lambda node: len(node.held()))
    lost = len(victim.held())
    if loss == "host":
        world.move([victim.host], "far")
        nodes.remove(victim)
    victim.kill()
    if loss == "disk":
        for file in victim.dir.glob("tagring.db*"):
            file.unlink()
        victim.start()
    seconds = eventually("each post has four copies", lambda: short() == 0, 30 * MINUTE)
    print(f"{lost} copies restored after {seconds:.0f} s")


def test_a_roster_of_30000_fits_in_memory_and_outlasts_a_restart(world: World) -> None:
    """The seed's database is filled. The joiner reads it, and checks each entry against nginx."""
    size, groups, crowd, gateway = 30_000, 500, "3fff:800::/21", "3fff:7f0::1"
    signer = Visitor(world, "signer.example", "3fff:7e0::1")
    document = signer.document | name("$host") | {"address": "$server_addr"}
    document["profiles"] = ["client", "ring", "relay", "storage", "roster"]
    server = "server {{ listen [::]:443 ssl; server_name {}; ssl_certificate {}; "
    server += "ssl_certificate_key {}; location = /v1/node {{ return 200 '{}'; }} "
    server += "location / {{ return 404; }} }}\n"
    wildcards = (f"*.group{number}.example" for number in range(groups))
    servers = "".join(server.format(w, *world.certify(w), json.dumps(document)) for w in wildcards)
    world.add_host("crowd", [gateway])
    ip(f"route add local {crowd} dev lo", host="crowd")
    start_nginx(world, "crowd", "crowd.example", "127.0.0.1:7400", NO_RESUMPTION + servers)

    seed = member(world, [])
    joiner = member(world, [seed])
    for node in seed, joiner:
        ip(f"route add {crowd} via {gateway}", host=node.host)
    seed.start().stop()
    arrival = int(1000 * (time.time() - 2 * 24 * 60 * MINUTE))
    with closing(sqlite3.connect(seed.dir / "tagring.db")) as database, database:
        for n in range(size):
            domain, address = (
                f"tags{n}.group{n % groups}.example",
                f"3fff:{2048 + n % 2048:x}:{n + 1:x}::1",
            )
            row = domain, arrival + n, json.dumps(signer.entry(domain, address))
            database.execute("INSERT INTO roster VALUES (?, ?, ?)", row)
    seed.start()

    def sent() -> int:
        return sum(map(sent_by, ["crowd", seed.host, joiner.host]))

    def is_whole() -> bool:
        return joiner.query("SELECT count(*) FROM roster WHERE domain LIKE 'tags%'") == [size]

    joiner.start()
    seconds, filled = eventually("the roster is whole", is_whole, 20 * MINUTE), sent()
    peaks = {"seed": seed.peak_mib(), "filling": joiner.peak_mib()}
    print(f"filled in {seconds:.0f} s, with {filled / 1e6:.0f} MB")
    joiner.stop()
    before = sent()
    joiner.start()
    time.sleep(6 * MINUTE)
    again, peaks["restarted"] = sent() - before, joiner.peak_mib()
    print(f"{again / 1e6:.2f} MB in 6 minutes after a restart; peak resident MiB: {peaks}")
    # The entries alone are over 10 MB.
    assert is_whole() and again < 5e6 and max(peaks.values()) < 100
