"""Bad requests in bulk, at a node with a memory cap."""

import json
import random
import re
import select
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256

import pytest

from nodes import ROOT, Node
from visitor import Json, Visitor
from world import World, attach, eventually

REQUESTS = 100_000
MEMORY_CAP = 256 << 20
MAX_BODY = 1 << 20
ADDRESS = "2001:db8:30::1"
# From one net, nearly all would be refused for their rate, before any parser saw them.
SOURCES = [f"2001:db8:31{net:02x}::1" for net in range(128)]
LOOKUP = {"ring": "relay", "key": "0" * 64}


@pytest.fixture(scope="module")
def node(world: World) -> Node:
    world.add_host("flooded", [ADDRESS])
    world.add_name("flooded.example", [ADDRESS])
    attach("near", SOURCES)
    node = Node(world, "flooded", "flooded.example")
    node.init("--address", ADDRESS, "--copies", 1, *node.tls())
    # Once it has joined and signed its entry, nothing but a request can change its state.
    node.edit("round_ms = 400", "round_ms = 3600000")
    node.start("prlimit", f"--data={MEMORY_CAP}")
    eventually("it has signed its entry", lambda: node.query("SELECT domain FROM roster"))
    return node


@pytest.fixture(scope="module")
def honest(world: World) -> Visitor:
    return Visitor(world, "honest.example", "2001:db8:32::1", copies=1)


class Line:
    """One connection, made anew whenever the node has closed it."""

    def __init__(self, trust: ssl.SSLContext, source: str) -> None:
        self.trust, self.source = trust, source
        self.open()

    def open(self) -> None:
        plain = socket.create_connection((ADDRESS, 443), 30, (self.source, 0))
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = self.trust.wrap_socket(plain, server_hostname="flooded.example")
        self.reader = self.socket.makefile("rb")

    def answer(self) -> str:
        """The problem's code, or else the status."""
        status, length = self.reader.readline().split()[1].decode(), 0
        while (line := self.reader.readline()) != b"\r\n":
            length = int(line[15:]) if line.startswith(b"content-length:") else length
        return str(json.loads(self.reader.read(length) or "{}").get("code", status))

    def close(self) -> None:
        self.reader.close()
        self.socket.close()


def request(path: str, headers: Json, body: bytes) -> bytes:
    fields = {"host": "flooded.example", "content-length": len(body)} | headers
    head = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"POST {path} HTTP/1.1\r\n{head}\r\n".encode() + body


def malformed(sender: Visitor, rng: random.Random) -> Iterator[bytes]:
    """The spec's example requests, each with one fault, and signed unless that is the fault."""
    found = re.findall(
        "## `(\\w+)`\n\n```json\n(.*?)```", (ROOT / "spec/examples.md").read_text(), re.DOTALL
    )
    schemas = ROOT / "spec/schemas"
    examples = [
        (
            operation,
            fields,
            json.loads((schemas / f"{operation}-request.json").read_text())["required"],
        )
        for operation, text in found
        for fields in [json.loads(text) | json.loads(sender.body({}))]
    ]
    assert len(examples) >= 11
    wrong = [-1, 1.5, True, 2**64, "\0", "\ud800", [[None]], None]
    while True:
        operation, fields, required = rng.choice(examples)
        body, field, fault = sender.body(fields), rng.choice(required), rng.randrange(9)
        if fault == 0:
            body = rng.randbytes(rng.randrange(300))
        elif fault == 1:
            body = body[: rng.randrange(len(body))]
        elif fault == 2:
            body = json.dumps({k: v for k, v in fields.items() if k != field}).encode()
        elif fault in (3, 4):
            body = sender.body(fields | {field: rng.choice(wrong)})
        elif fault == 5:
            body = b'{"x":' + rng.choice([b"[", b'{"x":']) * rng.choice([200, 2000]) + body
        elif fault == 6:
            place = rng.randrange(len(body))
            body = body[:place] + rng.choice([b"\xff", b"\0"]) + body[place:]
        path = f"/v1/{operation}"
        headers = sender.sign(f"https://flooded.example{path}", body)
        name = rng.choice(["content-digest", "tagring-network", "signature-input", "signature"])
        if fault == 7:
            headers[name] = headers[name][: rng.randrange(len(headers[name]))]
        elif fault == 8:
            del headers[name]
        yield request(path, headers, body)


def oversized(sender: Visitor) -> list[tuple[bytes, set[str]]]:
    """Requests after which the connection may be of no more use, and their right answers."""

    def signed(operation: str, fields: Json) -> bytes:
        body, path = sender.body(fields), f"/v1/{operation}"
        return request(path, sender.sign(f"https://flooded.example{path}", body), body)

    chunk = b"%x\r\n%s\r\n0\r\n\r\n" % (MAX_BODY + 1, b" " * (MAX_BODY + 1))
    chunked = b"POST /v1/store HTTP/1.1\r\ntransfer-encoding: chunked\r\n\r\n"
    post = sender.post(f"https://{sender.domain}/1", "a")
    return [
        (signed("lookup", LOOKUP | {"x": " " * MAX_BODY}), {"too_large"}),
        (signed("store", {"ring": "storage", "level": 0, "records": [post] * 257}), {"too_large"}),
        (signed("lookup", {"x": [0] * (MAX_BODY // 4)}), {"malformed"}),
        (chunked + chunk, {"too_large"}),
        (chunked + b"zz\r\n", {"malformed"}),
        (request("/v1/store", {"content-length": 10**15}, b""), {"too_large"}),
        (request("/v1/store", {"content-length": -1}, b""), {"400"}),
        (request("/v1/store", {f"x{n}": n for n in range(200)}, b""), {"431"}),
        (request("/v1/" + "x" * 9000, {}, b""), {"not_found"}),
        (b"\x16\x03\x01 no HTTP\r\n\r\n", {"400"}),
    ]


def state(node: Node) -> object:
    # This comes first, since it has the node write the digests of its newest records.
    # Its own positions are still learning of one another.
    status = node.call("/v1/status") | {"positions": [p["id"] for p in node.positions()]}
    # SQLite's -shm file holds no data, and readers write to it too.
    kept = [path for path in node.dir.iterdir() if path.name != "tagring.db-shm"]
    files = {path.name: sha256(path.read_bytes()).digest() for path in kept}
    return files, status, node.known(), node.events()


def test_a_flood_changes_nothing_and_honest_requests_are_served(
    world: World, node: Node, honest: Visitor
) -> None:
    sender = Visitor(world, "flood.example", "2001:db8:33::1", copies=1)
    assert honest.store(node.domain, honest.post("https://honest.example/1", "a")) == ["ok"]
    silent, dawdler = socket.create_connection((ADDRESS, 443)), Line(sender.trust, sender.address)
    dawdler.socket.sendall(b"POST /v1/store HTTP/1.1\r\nx: ")
    before, done, served = state(node), threading.Event(), list[bool]()

    def keep_asking() -> None:
        while not done.wait(0.1):
            served.append(False)
            served[-1] = "at" in honest.ask(node.domain, "lookup", LOOKUP)

    asker = threading.Thread(target=keep_asking, daemon=True)
    asker.start()
    started, answers, rng = time.monotonic(), Counter[str](), random.Random(1)
    bad, large = malformed(sender, rng), oversized(sender)
    try:
        for turn in range(1000):
            line = Line(sender.trust, SOURCES[turn % len(SOURCES)])
            small = REQUESTS // 1000 - 1
            line.socket.sendall(b"".join(next(bad) for _ in range(small)))
            codes = [line.answer() for _ in range(small)]
            assert set(codes) <= {"malformed", "bad_signature"}
            raw, right = large[turn % len(large)]
            line.socket.sendall(raw)
            answers.update([*codes, last := line.answer()])
            assert last in right, raw[:80]
            line.close()
    finally:
        done.set()
        asker.join()
    print(f"{answers.total()} requests in {time.monotonic() - started:.0f} s: {dict(answers)}")
    print(f"{sum(served)} of {len(served)} honest ones served; {node.peak_mib()} MiB at most")
    assert answers.total() == REQUESTS and served and all(served)
    assert state(node) == before
    assert honest.store(node.domain, honest.post("https://honest.example/2", "a")) == ["ok"]
    assert state(node) != before
    silent.settimeout(30)
    assert silent.recv(1) == b"" and dawdler.reader.read() == b"", "slow callers are cut off"


def test_one_net_is_limited_and_others_are_not(node: Node, honest: Visitor) -> None:
    source = "2001:db8:34::1"
    attach("near", [source])
    line, codes = Line(honest.trust, source), Counter[str]()
    while not codes["busy"]:
        assert codes.total() < 200_000
        line.socket.sendall(b"GET /none HTTP/1.1\r\n\r\n" * 500)
        codes.update(line.answer() for _ in range(500))
    assert codes["not_found"] >= 9_990
    assert "at" in honest.ask(node.domain, "lookup", LOOKUP)

    attach("near", [source := "2001:db8:35::1"])
    idle = [socket.create_connection((ADDRESS, 443), 30, (source, 0)) for _ in range(140)]
    eventually("those past 128 are closed", lambda: len(select.select(idle, [], [], 0)[0]) == 12)
    assert "at" in honest.ask(node.domain, "lookup", LOOKUP)


def test_unfinished_bodies_of_twice_the_cap_do_not_crowd_others_out(
    node: Node, honest: Visitor
) -> None:
    unfinished, lines = request("/v1/store", {}, b" " * MAX_BODY)[:-1], []
    for number in range(2 * MEMORY_CAP // MAX_BODY):
        lines.append(Line(honest.trust, SOURCES[number % len(SOURCES)]))
        try:
            lines[-1].socket.sendall(unfinished)
        except OSError:
            lines.pop().close()
    assert "at" in honest.ask(node.domain, "lookup", LOOKUP)
    assert 'operation="store",result="busy"' in node.fetch("/metrics").decode()
    print(f"{node.peak_mib()} MiB resident at most")
