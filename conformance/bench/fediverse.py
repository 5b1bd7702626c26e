"""A real bridge and node, and mock servers on loopback. Each server has one user."""

import asyncio
import json
import re
import resource
import subprocess
import time
from base64 import b64encode
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from email.utils import formatdate
from hashlib import sha256
from pathlib import Path
from typing import Any

from cluster import Node, init_member, member, running, scratch
from measure import BenchError, timed

PUBLIC = "https://www.w3.org/ns/activitystreams#Public"
TAG, PORT = "hot", 7480
BRIDGE = f"http://localhost:{PORT}"


class Fediverse:
    """The servers check no signature, which would take more of the cores than the bridge does."""

    def __init__(self, tagring: str, node: Node) -> None:
        self.tagring, self.node = tagring, node
        self.key = str(node.folder / "servers.pem")
        timed("openssl", "genrsa", "-out", self.key, "2048")
        self.pem = openssl("pkey", "-in", self.key, "-pubout").decode()
        self.servers: list[str] = []
        self.accepted: set[str] = set()
        # The server and the post of each Announce.
        self.announced: list[tuple[str, str]] = []
        self.fetched = 0

    @contextmanager
    def bridge(self, *options: str) -> Iterator[None]:
        """Without the waits that spare other servers, which would hide its own cost."""
        folder = self.node.folder / "bridge"
        places = f"--dir={folder}", f"--node-dir={self.node.folder}", f"--url={BRIDGE}"
        timed(self.tagring, "bridge", "init", *places, "--allow=127.0.0.1/32", *options)
        settings = folder / "bridge.toml"
        text = re.sub(r"(gather_ms|fetch_gap_ms) = \d+", r"\1 = 1", settings.read_text("utf-8"))
        settings.write_text(text, "utf-8")
        with running([self.tagring, "bridge", "run"], folder, "listens"):
            yield

    def document(self, url: str) -> dict[str, Any]:
        user, is_post, _ = url.partition("/posts/")
        if is_post:
            tags = [{"type": "Hashtag", "name": f"#{TAG}"}]
            return {"id": url, "type": "Note", "attributedTo": user, "to": [PUBLIC], "tag": tags}
        key = {"id": f"{url}#key", "owner": url, "publicKeyPem": self.pem}
        inbox = f"{url}/inbox"
        return {"id": url, "type": "Person", "inbox": inbox, "publicKey": key, "indexable": True}

    def signed(self, server: str, kind: str, target: object) -> bytes:
        """A request to the bridge's inbox."""
        name = f"{server}/activities/{time.monotonic_ns()}"
        body = json.dumps({"id": name, "type": kind, "actor": f"{server}/user", "object": target})
        lines = [
            f"host: localhost:{PORT}",
            f"date: {formatdate(usegmt=True)}",
            f"digest: SHA-256={b64encode(sha256(body.encode()).digest()).decode()}",
        ]
        text = "\n".join(["(request-target): post /inbox", *lines])
        signature = b64encode(openssl("dgst", "-sha256", "-sign", self.key, text=text)).decode()
        key = f'keyId="{server}/user#key",headers="(request-target) host date digest"'
        lines += [f'signature: {key},signature="{signature}"', f"content-length: {len(body)}"]
        return "\r\n".join(["POST /inbox HTTP/1.1", *lines, "connection: close", "", body]).encode()

    async def answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        server = f"http://localhost:{writer.get_extra_info('sockname')[1]}"
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                if head.startswith(b"GET"):
                    self.fetched += b"/posts/" in (path := head.split()[1])
                    status, body = "200 OK", json.dumps(self.document(server + path.decode()))
                else:
                    length = int(head.split(b"content-length:")[1].split()[0])
                    activity = json.loads(await reader.readexactly(length))
                    if activity["type"] == "Accept":
                        self.accepted.add(server)
                    elif activity["type"] == "Announce":
                        self.announced.append((server, activity["object"]))
                    status, body = "202 Accepted", ""
                writer.write(
                    f"HTTP/1.1 {status}\r\nContent-Type: application/activity+json\r\n"
                    f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
                )
        writer.close()

    async def time(self, requests: list[bytes], count: Callable[[], int], goal: int) -> float:
        """Seconds from the first of the requests until the count has reached its goal."""
        began = time.monotonic()
        for request in requests:
            reader, writer = await asyncio.open_connection("127.0.0.1", PORT)
            writer.write(request)
            if not (answer := await reader.read()).startswith(b"HTTP/1.1 202"):
                raise BenchError(f"the bridge refused an activity: {answer!r}")
            writer.close()
        while count() < goal:
            if time.monotonic() - began > 600:
                raise BenchError(f"the bridge delivered {count()} of {goal} activities")
            await asyncio.sleep(0.001)
        return time.monotonic() - began

    def expect(self, servers: list[str], posts: list[str]) -> None:
        if sorted(self.announced) != sorted((s, post) for s in servers for post in posts):
            raise BenchError("the servers did not each get one Announce of each post")
        if self.fetched != len(posts):
            raise BenchError(f"the bridge made {self.fetched} checks of {len(posts)} posts")


@asynccontextmanager
async def fediverse(tagring: str, servers: int) -> AsyncIterator[Fediverse]:
    # Each server has a listener and a connection, and the usual limit is 1,024.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(scratch()), "node")
        # With this domain the node speaks for the posts of every mock server.
        options = "--domain=localhost --address=2001:db8:1::1 --copies=1 --round-ms=5000"
        init_member(tagring, folder, options)
        mocks = Fediverse(tagring, stack.enter_context(member(tagring, "localhost", folder)))
        for _ in range(servers):
            listener = await asyncio.start_server(mocks.answer, "127.0.0.1", 0)
            stack.callback(listener.close)
            mocks.servers.append(f"http://localhost:{listener.sockets[0].getsockname()[1]}")
        yield mocks


def openssl(*arguments: str, text: str = "") -> bytes:
    command = ["openssl", *arguments]
    return subprocess.run(command, input=text.encode(), stdout=subprocess.PIPE, check=True).stdout
