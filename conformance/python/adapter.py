"""Attaches the node to the conformance runner (spec/adapter.md)."""

import asyncio
import json
import os
import sys

from node.balance.node import BalancedNode
from node.errors import Refusal
from node.forms import Message, encode
from node.functions import evaluate
from node.local_api import LocalApi
from node.node import Node
from node.transport import Listener

HELLO = {
    "name": "tagring-python",
    "version": "0.2.0",
    "contract": 1,
    "spec_versions": ["0.2"],
    "profiles": ["client", "ring", "relay", "storage", "balance", "forward", "public", "roster"],
    "clocks": ["real", "tick"],
}


class Adapter:
    async def run(self) -> None:
        while line := await asyncio.to_thread(sys.stdin.buffer.readline):
            command = json.loads(line)
            try:
                response = {"ok": await self.perform(command)}
            except Refusal as refusal:
                response = {"error": refusal.code, "detail": refusal.detail}
            except OSError as error:
                response = {"error": "failed", "detail": str(error)}
            sys.stdout.buffer.write(encode({"id": command["id"]} | response) + b"\n")
            sys.stdout.buffer.flush()
        # All that the node has promised is on its disk, so open connections need no farewell.
        os._exit(0)

    async def perform(self, command: Message) -> object:
        match command["op"]:
            case "hello":
                return HELLO
            case "eval":
                return await evaluate(command["function"], command["input"])
            case "start":
                return await self.start(command)
            case "tick":
                return {"worked": await self.node.tick(command["now"], command["round"])}
            case "stop":
                return await self.stop()
        raise Refusal("unsupported", "there is no such operation")

    async def start(self, command: Message) -> Message:
        self.peers, self.local = Listener(command["listen"]), Listener("127.0.0.1:0")
        kind = BalancedNode if command.get("capacity") else Node
        self.node = node = kind(command, command.get("url") or self.peers.url)
        node.begin()
        api = LocalApi(node, command["token"])
        await self.peers.serve(lambda request: node.spawn(node.answer(request)))
        await self.local.serve(lambda request: node.spawn(api.answer(request)))
        return {"listen_url": self.peers.url, "local_url": self.local.url}

    async def stop(self) -> Message:
        await self.node.leave()
        self.peers.close()
        self.local.close()
        await self.node.close()
        return {}


if __name__ == "__main__":
    asyncio.run(Adapter().run())
