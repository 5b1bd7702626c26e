"""Giving receipts, passing them on and judging them (spec/placement.md, spec/publishing.md)."""

import secrets
from collections import defaultdict
from collections.abc import Iterable

from .errors import Refusal
from .forms import MAX_BATCH, Message
from .link import Link, Results
from .messages import MAX_RECEIPT_ENTRIES
from .placement import Target
from .records import Mark, Record
from .statements import Receipt


def give(link: Link, request: Message, results: list[str]) -> list[Receipt]:
    """For the reply to a `store` (STORE-6, STORE-7)."""
    acknowledged: dict[str, list[Mark]] = defaultdict(list)
    for record, nonce, result in zip(request["records"], request.get("nonces", []), results):
        if nonce and result == "ok":
            acknowledged[nonce].append(record.mark)
    ring, level, address = request["ring"], request["level"], link.document["address"]
    unsigned = (
        Receipt(link.me, ring, level, nonce, tuple(marks), address=address)
        for nonce, marks in acknowledged.items()
    )
    return [receipt.signed(link.signer, link.network.name) for receipt in unsigned]


def pass_on(receipts: Iterable[Receipt], nonce: str | None) -> list[Receipt]:
    """For the reply to a `publish`. No holder may push that over its limits."""
    kept: list[Receipt] = []
    room = MAX_RECEIPT_ENTRIES
    for receipt in dict.fromkeys(receipts):
        if receipt.nonce == nonce and len(receipt.entries) <= room:
            kept.append(receipt)
            room -= len(receipt.entries)
    return kept[:MAX_BATCH]


class Receipts:
    """Those that an origin has collected in one attempt."""

    def __init__(self, link: Link) -> None:
        self.link = link
        self.nonce = secrets.token_hex(32)
        self.collected: set[Receipt] = set()

    def collect(self, results: Results) -> None:
        for receipts in {result.receipts for result in results.values()}:
            self.collected.update(receipts)

    async def covered(self, to: Target, records: list[Record]) -> list[Record]:
        """The records for which this holder has given a good receipt. A stand-in is no holder."""
        marks: set[Mark] = set()
        for receipt in () if to.without else self.collected:
            if await self.is_good(receipt, to):
                marks.update(receipt.entries)
        return [record for record in records if record.mark in marks]

    async def is_good(self, receipt: Receipt, to: Target) -> bool:
        if (receipt.holder, receipt.address) != (to.peer.node, to.peer.address):
            return False
        if receipt.nonce != self.nonce or (receipt.ring, receipt.level) != ("storage", to.level):
            return False
        try:
            await self.link.confirm(receipt.holder, receipt.key, False, receipt.address)
        except Refusal:
            return False
        return receipt.is_signed(self.link.network.name)
