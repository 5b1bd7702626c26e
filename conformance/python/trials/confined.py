"""Runs the adapter beside it within limits, since a mutant may lack any of the node's guards."""

import asyncio
import resource
import runpy
import socket
from ipaddress import ip_address
from pathlib import Path
from typing import Any

open_connection = asyncio.open_connection


async def open_on_loopback(host: str, port: int, **options: Any) -> Any:
    if not ip_address(host).is_loopback or port < 1024:
        raise OSError(f"a trial does not dial {host}:{port}")
    return await open_connection(host, port, **options)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
    # With no other device, as in the runner's namespaces, no connection can leave.
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        vars(asyncio)["open_connection"] = open_on_loopback
    runpy.run_path(str(Path(__file__).with_name("adapter.py")), run_name="__main__")
