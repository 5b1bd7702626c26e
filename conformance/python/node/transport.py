"""Just enough HTTP/1.1 with keep-alive. The standard library has none for asyncio."""

import asyncio
import socket
from asyncio import StreamReader, StreamWriter
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from .errors import STATUS, Refusal, require
from .forms import MAX_BODY, encode
from .signatures import Headers

BROKEN = (OSError, EOFError, ValueError, asyncio.LimitOverrunError)

Connection = tuple[StreamReader, StreamWriter]


@dataclass
class Request:
    method: str
    target: str
    headers: Headers
    body: bytes
    # For a public network: where to dial in place of DNS, and whether a stranger chose the place.
    address: str | None = None
    is_rationed: bool = False


class Listener:
    def __init__(self, listen: str) -> None:
        host, _, port = listen.rpartition(":")
        family = socket.AF_INET6 if "[" in host else socket.AF_INET
        self.socket = socket.create_server((host.strip("[]"), int(port)), family=family)
        # Accepted connections inherit the option; without it a request can take 40 ms.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.url = f"http://{host}:{self.socket.getsockname()[1]}"
        self.writers: set[StreamWriter] = set()

    async def serve(self, answer: Callable[[Request], Awaitable[object]]) -> None:
        self.answer = answer
        self.server = await asyncio.start_server(self.converse, sock=self.socket)

    def close(self) -> None:
        self.server.close()
        for writer in self.writers:
            writer.close()

    async def converse(self, reader: StreamReader, writer: StreamWriter) -> None:
        self.writers.add(writer)
        with closing(writer), suppress(*BROKEN, asyncio.CancelledError):
            while await self.exchange(reader, writer):
                await writer.drain()
            # Closing with input unread would reset the connection before the answer is read.
            writer.write_eof()
            while await reader.read(MAX_BODY):
                pass
        self.writers.remove(writer)

    async def exchange(self, reader: StreamReader, writer: StreamWriter) -> bool:
        """Answers one request, and says whether the connection can take another."""
        (method, target, _), headers = await read_head(reader)
        status, media, reusable = 200, "application/json", False
        try:
            body = await read_body(reader, {"content-length": "0"} | headers)
            reusable = headers.get("connection") != "close"
            value = await self.answer(Request(method, target, headers, body))
        except Refusal as refusal:
            status, media = STATUS[refusal.code], "application/problem+json"
            value = refusal.problem()
        headers = {"content-type": media, "connection": "keep-alive" if reusable else "close"}
        write(writer, f"HTTP/1.1 {status} ", headers, encode(value))
        return reusable


class Dialler:
    def __init__(self) -> None:
        # A connection to one address proves nothing of another (PUBLIC-2).
        self.idle: dict[tuple[str, str | None], list[Connection]] = defaultdict(list)

    async def connect(self, request: Request) -> Connection:
        """On a local network, where an address is only a label."""
        url = urlsplit(request.target)
        return await asyncio.open_connection(url.hostname, url.port or 80)

    async def send(self, request: Request, timeout_ms: float) -> bytes:
        """The body of a 200 response. Anything else is refused, redirects too (NET-3)."""
        try:
            async with asyncio.timeout(timeout_ms / 1000):
                status, _, body = await self.exchange(request)
        except BROKEN as error:
            raise Refusal("unavailable", f"{request.target}: {error!r}") from error
        require(status == "200", "unavailable", f"{request.target}: status {status}")
        return body

    async def exchange(self, request: Request) -> tuple[str, Headers, bytes]:
        url = urlsplit(request.target)
        idle = self.idle[url.netloc, request.address]
        idle[:] = [(r, w) for r, w in idle if not r.at_eof() and not w.is_closing()]
        reader, writer = idle.pop() if idle else await self.connect(request)
        path = (url.path or "/") + (f"?{url.query}" if url.query else "")
        try:
            headers = {"host": url.netloc} | request.headers
            write(writer, f"{request.method} {path} HTTP/1.1", headers, request.body)
            (_, status, *_), headers = await read_head(reader)
            body = await read_body(reader, headers)
        except BaseException:
            writer.close()
            raise
        if headers.get("connection") != "close":
            idle.append((reader, writer))
        return status, headers, body


def write(writer: StreamWriter, start: str, headers: Headers, body: bytes) -> None:
    lines = [start, *(f"{name}: {value}" for name, value in headers.items())]
    writer.write("\r\n".join([*lines, f"content-length: {len(body)}\r\n\r\n"]).encode() + body)


async def read_head(reader: StreamReader) -> tuple[list[str], Headers]:
    start, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").strip().split("\r\n")
    pairs = (line.split(":", 1) for line in lines)
    return start.split(), {name.lower(): value.strip() for name, value in pairs}


async def read_body(reader: StreamReader, headers: Headers) -> bytes:
    body = bytearray()

    async def take(size: int) -> None:
        require(len(body) + size <= MAX_BODY, "too_large", "the body is over 1 MiB")
        body.extend(await reader.readexactly(size))

    if headers.get("transfer-encoding") == "chunked":
        while size := int((await reader.readline()).partition(b";")[0], 16):
            await take(size)
            await reader.readline()
        await reader.readline()
    elif "content-length" in headers:
        await take(int(headers["content-length"]))
    else:
        while len(body) <= MAX_BODY and (more := await reader.read(MAX_BODY)):
            body.extend(more)
    return bytes(body)
