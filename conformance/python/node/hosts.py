"""Asking again the hosts of posts that a holder took while they did not answer (REC-11)."""

import asyncio

from .errors import Refusal
from .holder import KEYS_A_ROUND, Holder
from .identity import Origin
from .public import PublicLink
from .records import Record
from .rota import Rota


class SilentHosts:
    def __init__(self, link: PublicLink, holder: Holder) -> None:
        self.link = link
        self.holder = holder
        self.rota = Rota[tuple[str, Origin]]()

    async def ask_again(self) -> None:
        unknown = (r for r in self.holder.shelf.records() if not self.holder.known.knows(r))
        claims = dict.fromkeys(filter(None, map(self.claim, unknown)))
        await asyncio.gather(*(self.ask(*claim) for claim in self.rota.next(claims, KEYS_A_ROUND)))

    async def ask(self, host: str, origin: Origin) -> None:
        try:
            await self.link.confirm_delegation(host, origin)
            self.holder.known.note(origin, host)
        except Refusal as refusal:
            if refusal.code == "wrong_origin":
                self.holder.shelf.drop_if(lambda record: self.claim(record) == (host, origin))

    def claim(self, record: Record) -> tuple[str, Origin] | None:
        host = record.delegator(self.link.network)
        return (host, record.origin) if host else None
