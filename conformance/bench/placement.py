"""Which nodes hold a tag, by the walk of spec/placement.md. Each node is a zone of its own."""

from hashlib import sha256

from cluster import Node

TURN = 1 << 256


class Ring:
    def __init__(self, name: str, positions: dict[int, Node]) -> None:
        self.name, self.positions = name, positions

    @staticmethod
    async def of(name: str, nodes: list[Node]) -> "Ring":
        positions = {}
        for node in nodes:
            for position in (await node.call("status"))["positions"]:
                if position["ring"] == name and position["joined"]:
                    positions[int(position["id"], 16)] = node
        return Ring(name, positions)

    def holders(self, tag: str, copies: int) -> list[Node]:
        key = int.from_bytes(sha256(f"{self.name}\0{tag}".encode()).digest())
        taken: list[Node] = []
        for quarter in range(copies):
            start = key + quarter * TURN // 4
            free = {(at - start) % TURN: n for at, n in self.positions.items() if n not in taken}
            taken.append(free[min(free)])
        return taken
