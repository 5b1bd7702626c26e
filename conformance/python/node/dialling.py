"""Connections on a public network: DNS, the address guard and TLS (spec/public.md)."""

import asyncio
import socket
import ssl
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from .errors import require
from .forms import Message
from .guard import may_dial, read_address_range
from .identity import unmapped
from .transport import Connection, Dialler, Request

MAX_DIALS = 128
MINUTE = 60_000


class Guarded(OSError):
    """The address guard has refused every address of a host."""


class Ration:
    """The last minute's connections for documents (PUBLIC-7)."""

    def __init__(self, now: Callable[[], int]) -> None:
        self.now = now
        self.dials: deque[tuple[int, str]] = deque()

    def take(self, address: str) -> None:
        now = self.now()
        # A time in the future is from a wrong clock, and would never pass.
        while self.dials and not 0 <= now - self.dials[0][0] <= MINUTE:
            self.dials.popleft()
        count = sum(dialled == address for _, dialled in self.dials)
        require(count < MAX_DIALS, "busy", "that address has been dialled too often")
        self.dials.append((now, address))


class PublicDialler(Dialler):
    def __init__(self, start: Message, now: Callable[[], int]) -> None:
        super().__init__()
        self.tls = ssl.create_default_context(cafile=start.get("authorities"))
        self.allowed = [read_address_range(text) for text in start.get("allow") or []]
        self.ration = Ration(now)

    async def connect(self, request: Request) -> Connection:
        url = urlsplit(request.target)
        host, port = url.hostname or "", url.port or 443
        found = [request.address] if request.address else await resolve(host)
        # Only these are dialled, never the name: DNS could answer otherwise the next time.
        admitted = [str(unmapped(address)) for address in found if may_dial(address, self.allowed)]
        if not admitted:
            raise Guarded("no global address")
        for address in admitted:
            if request.is_rationed:
                self.ration.take(address)
            with suppress(OSError):
                return await asyncio.open_connection(
                    address, port, ssl=self.tls, server_hostname=host
                )
        raise OSError("no address has a valid certificate")


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(address[0]) for *_, address in found]
