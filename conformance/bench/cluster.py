"""Real node processes, and a light client of their local API."""

import asyncio
import json
import subprocess
import tempfile
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from measure import BenchError, timed


class Node:
    def __init__(self, domain: str, folder: Path, pid: int) -> None:
        self.domain, self.folder, self.pid = domain, folder, pid
        settings = tomllib.loads((folder / "tagring.toml").read_text(encoding="utf-8"))
        self.host, _, self.port = settings["local_listen"].rpartition(":")
        self.url = f"http://{settings['listen']}"
        self.token = (folder / "token").read_text(encoding="utf-8").strip()
        self.idle: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def call(self, path: str, body: object = None) -> Any:
        return json.loads(await self.send(f"/v1/{path}", "" if body is None else json.dumps(body)))

    async def send(self, path: str, text: str) -> bytes:
        """A POST if there is a body. A general client would take more of the cores than a node."""
        while self.idle and self.idle[-1][0].at_eof():
            self.idle.pop()
        reader, writer = link = (
            self.idle.pop() if self.idle else await asyncio.open_connection(self.host, self.port)
        )
        method = "POST" if text else "GET"
        writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: {self.host}\r\n"
            f"Authorization: Bearer {self.token}\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()
        )
        head = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(head.split(b"content-length:")[1].split()[0]))
        self.idle.append(link)
        if not head.startswith(b"HTTP/1.1 200"):
            raise BenchError(f"{self.domain} refused {path}: {answer!r}")
        return answer

    async def publish(self, number: int, tags: list[str]) -> None:
        await self.send("/v1/posts", json.dumps(self.post(number, tags)))

    def post(self, number: int, tags: list[str]) -> object:
        uri = f"https://{self.domain}/users/someone/statuses/{110_000_000_000_000_000 + number}"
        return {"uri": uri, "tags": tags}

    async def publish_all(self, uris: list[str], tag: str) -> None:
        for start in range(0, len(uris), 128):
            calls = ({"uri": uri, "tags": [tag]} for uri in uris[start : start + 128])
            await asyncio.gather(*(self.call("posts", call) for call in calls))
            await self.drain(left=1000)
        await self.drain()

    async def held(self) -> int:
        return int((await self.call("status"))["held"]["storage"])

    async def subscribe(self, tags: list[str]) -> None:
        for start in range(0, len(tags), 64):
            await self.call("subscribe", {"tags": tags[start : start + 64], "only_named": True})

    async def drain(self, left: int = 0) -> None:
        """Waits until all but `left` of the node's records are stored."""
        try:
            async with asyncio.timeout(120):
                while (await self.call("status"))["outbox"] > left:
                    await asyncio.sleep(0.02)
        except TimeoutError as error:
            raise BenchError(f"the outbox of {self.domain} does not empty") from error

    def cpu_seconds(self) -> float:
        threads = Path(f"/proc/{self.pid}/task").glob("*/schedstat")
        return sum(int(path.read_text(encoding="ascii").split()[0]) for path in threads) / 1e9

    def peak_bytes(self) -> int:
        status = Path(f"/proc/{self.pid}/status").read_text(encoding="utf-8")
        return int(status.split("VmHWM:")[1].split()[0]) * 1024

    def disk_bytes(self) -> int:
        return (self.folder / "tagring.db").stat().st_size


def number_of(uri: str) -> int:
    return int(uri[-15:])


async def expect_copies(nodes: list[Node], copies: int) -> None:
    for node in nodes:
        await node.drain()
    held = sum([await node.held() for node in nodes])
    if held < copies:
        raise BenchError(f"the nodes hold {held} copies, and not {copies}")


async def quiet(nodes: list[Node], seconds: float) -> None:
    """Waits until the nodes have used under a fifth of a core for that long."""
    deadline = time.monotonic() + 300
    while time.monotonic() < deadline:
        before = cpu_seconds(nodes)
        await asyncio.sleep(seconds)
        if cpu_seconds(nodes) - before < seconds / 5:
            return
    raise BenchError("the nodes do not come to rest")


def cpu_seconds(nodes: list[Node]) -> float:
    return sum(node.cpu_seconds() for node in nodes)


def scratch() -> tempfile.TemporaryDirectory[str]:
    # /tmp may be in memory.
    return tempfile.TemporaryDirectory(dir="/var/tmp")


@contextmanager
def cluster(tagring: str, nodes: int, round_ms: int, folder: str = "") -> Iterator[list[Node]]:
    """A settled network, whose capacities are so large that no node refuses or moves."""
    with ExitStack() as stack:
        options = f"--nodes {nodes} --round-ms {round_ms} --storage 1TB --relay 1PB --json".split()
        command = [tagring, "cluster", "--dir", folder or stack.enter_context(scratch()), *options]
        process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        stack.callback(process.terminate)
        assert process.stdout
        if not (line := process.stdout.readline()):
            raise BenchError("the cluster did not start")
        started = json.loads(line)["nodes"]
        yield [Node(node["domain"], Path(node["dir"]), node["pid"]) for node in started]


@contextmanager
def clients(
    tagring: str, count: int, seed: Node, edit: Callable[[int, Path], None] | None = None
) -> Iterator[list[Node]]:
    """Nodes that join no ring. `edit` is given the number and the folder of each before it starts."""
    with ExitStack() as stack:
        nodes = []
        for number in range(count):
            domain = f"client{number}.example"
            folder = seed.folder.with_name(domain)
            options = f"--local --client --domain={domain} --seed={seed.url}"
            timed(tagring, "init", f"--dir={folder}", *options.split())
            if edit:
                edit(number, folder)
            nodes.append(stack.enter_context(member(tagring, domain, folder)))
        yield nodes


@contextmanager
def running(command: list[str], folder: Path, ready: str) -> Iterator[int]:
    """Gives the process's ID once it has logged `ready`. A pipe would fill up, and stop it."""
    log = folder / "bench.log"
    with ExitStack() as stack:
        errors = stack.enter_context(log.open("wb"))
        process = subprocess.Popen([*command, f"--dir={folder}"], stderr=errors)
        stack.enter_context(process)
        stack.callback(process.kill)
        deadline = time.monotonic() + 120
        while ready not in log.read_text("utf-8"):
            if process.poll() is not None or time.monotonic() > deadline:
                raise BenchError(f"{folder.name} did not start: {log.read_text('utf-8')}")
            time.sleep(0.001)
        yield process.pid


def init_member(tagring: str, folder: Path, options: str) -> None:
    """With the capacities that `cluster` gives."""
    timed(tagring, "init", f"--dir={folder}", "--local", *options.split())
    settings = folder / "tagring.toml"
    capacity = '[capacity]\nstorage = "1TB"\nrelay = "1PB"\n'
    settings.write_text(settings.read_text("utf-8").replace("[capacity]\n", "") + capacity, "utf-8")


@contextmanager
def member(tagring: str, domain: str, folder: Path) -> Iterator[Node]:
    """A node outside `tagring cluster`. It ends as in a crash."""
    with running([tagring, "node"], folder, "started") as pid:
        yield Node(domain, folder, pid)
