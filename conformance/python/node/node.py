"""The node: joins the parts, answers peers, and runs the rounds."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from .circle import to_id
from .clock import Clock
from .disk import Table, open_disk
from .errors import require
from .exchange import Exchange
from .feeds.follower import Follower
from .feeds.forwarder import Forwarder
from .forms import Message
from .holder import Holder
from .hosts import SilentHosts
from .identity import Peer, node_id
from .known import Known
from .link import Link, T
from .member import Member
from .placement import Lookups
from .public import PublicLink
from .relay import Relay
from .repair import leave, repair
from .ring import Position
from .roster import Roster
from .signatures import is_fresh, verify_request
from .subscriber import Subscriber
from .transport import Request
from .view import View
from .watch import Watch

LEAVE_SECONDS = 10

Job = Callable[[], Awaitable[None]]


class Node:
    def __init__(self, start: Message, url: str) -> None:
        kind = PublicLink if start["network"]["kind"] == "public" else Link
        self.link = link = kind(start, url, self.handle)
        self.disk = disk = open_disk(start["dir"])
        self.clock = Clock(link, Table(disk, "clock"))
        self.known = Known(link, Table(disk, "known"))
        self.seeds = [seed for seed in start["seeds"] if seed != url]
        self.memory = Table[list[str]](disk, "contacts")
        self.reach = start["parameters"]["successors"]
        self.roster = Roster(self.clock, disk)
        self.views = {
            ring: View(self.roster, ring, partial(self.predecessors, ring))
            for ring in ("relay", "storage")
        }
        indices = Table[list[int]](disk, "indices")
        self.members = {
            ring: Member(ring, partial(self.place, ring), indices) for ring in start["rings"]
        }
        self.holders = {
            ring: Holder(self.known, self.clock, disk, ring, partial(self.lookups, ring))
            for ring in ("relay", "storage")
        }
        self.relay = Relay(link, self.holders, self.spawn)
        self.subscriber = Subscriber(self.known, self.clock, disk, self.lookups)
        self.forwarder = Forwarder(self.known, Table(disk, "forwarded"))
        self.follower = Follower(self.subscriber, self.forwarder, self.spawn)
        link.document["profiles"].append("forward")
        self.accepted: set[tuple[str, int, str]] = set()
        self.tasks: set[asyncio.Task[object]] = set()
        exchange = Exchange(self.roster, disk, self.seeds, list(self.members.values()))
        watches = [Watch(member, self.holders[ring]) for ring, member in self.members.items()]
        self.jobs: list[Job] = [
            self.subscriber.notice_outage,
            self.keep_time,
            *(member.maintain for member in self.members.values()),
            exchange.run,
            *(watch.notice for watch in watches),
            *(watch.alert for watch in watches),
            *(partial(self.spread_splits, ring) for ring in self.members),
            self.relay.deliver_again,
            self.relay.feeds.maintain,
            self.follower.look_for_missed,
            self.renew_leases,
            partial(self.subscriber.outbox.attempt, "storage"),
            self.subscriber.catch_up,
            *(partial(self.repair, ring) for ring in self.members),
            self.holders["storage"].confirm_again,
            self.sweep,
        ]
        if isinstance(link, PublicLink):
            self.jobs.append(SilentHosts(link, self.holders["storage"]).ask_again)

    def begin(self) -> None:
        for member in self.members.values():
            self.seat(member)
        if self.link.ticked is None:
            for job in self.jobs:
                self.spawn(self.repeat(job))

    def seat(self, member: Member) -> None:
        if not member.positions:
            member.take(0)

    def place(self, ring: str, index: int) -> Position:
        return Position(self.views[ring], self.peer(index), self.reach, self.seeds, self.memory)

    def predecessors(self, ring: str) -> dict[Peer, Peer | None]:
        joined = self.members[ring].joined() if ring in self.members else []
        return {position.me: position.predecessor for position in joined}

    def peer(self, index: int) -> Peer:
        me, network, address = self.link.me, self.link.network, self.link.document["address"]
        own_id = node_id(me.domain, address, index, network.prefix_bits, network.kappa)
        return Peer(own_id, address, index, me.domain, me.url)

    def contacts(self) -> list[str]:
        return self.seeds + [url for urls in self.memory.rows.values() for url in urls]

    def lookups(self, ring: str) -> Lookups:
        return Lookups(self.views[ring], self.contacts())

    async def answer(self, http: Request) -> Message:
        """Authenticates a peer's request, and handles it."""
        link = self.link
        if (http.method, http.target) == ("GET", "/v1/node"):
            return link.document
        require(http.method == "POST", "not_found", "there is no such operation")
        operation = http.target.removeprefix("/v1/")
        request = link.messages.read_request(operation, http.body)
        target = link.me.url + http.target
        signed = verify_request(target, http.body, http.headers, link.network.name, link.now())
        await link.confirm(request["from"], signed[0], former=False)
        self.known.note(request["from"], signed[0])
        require(signed not in self.accepted, "replayed", "the nonce was used before")
        self.accepted.add(signed)
        if peer := request.get("peer"):
            await link.confirm(peer.node, signed[0], former=False, address=peer.address)  # ID-3
        return await self.handle(operation, request)

    async def handle(self, operation: str, request: Message) -> Message:
        if operation == "deliver":
            return await self.follower.deliver(request)
        if operation == "forward":
            return await self.follower.forward(request)
        if operation == "roster":
            return await self.roster.answer(request)
        ring = request.get("ring", "relay" if operation in ("publish", "missed") else "storage")
        require(self.is_member(ring), "not_member", f"this node is not on the {ring} ring")
        if operation in ("lookup", "neighbours", "notify"):
            return self.members[ring].answer(operation, request)
        holder = self.holders[ring]
        handlers = {
            "publish": self.relay.publish,
            "missed": self.relay.feeds.missed,
            "store": holder.store,
            "offer": holder.offer,
            "compare": holder.compare,
            "alert": holder.alert,
            "history": holder.history,
            "changes": holder.changes,
            "fetch": holder.fetch,
            "split": holder.splits.answer,
        }
        require(operation in handlers, "not_found", "this node does not run `balance`")
        return await handlers[operation](request)

    def is_member(self, ring: str) -> bool:
        return ring in self.members and bool(self.members[ring].joined())

    async def tick(self, now: int, run_round: bool) -> bool:
        self.link.ticked = now
        await self.idle()
        for job in self.jobs if run_round else []:
            await self.spawn(job())
            await self.idle()
        worked, self.link.worked = self.link.worked, False
        return worked

    async def repeat(self, job: Job) -> None:
        """With the real clock each job has its own loop, so a slow peer delays only one."""
        while True:
            next_round = time.monotonic() + self.link.round_ms / 1000
            await self.spawn(job())
            await asyncio.sleep(next_round - time.monotonic())

    async def keep_time(self) -> None:
        await self.clock.read(self.peers_agree)
        self.subscriber.redate()
        for holder in self.holders.values():
            holder.splits.redate()

    async def peers_agree(self) -> bool:
        """A node that answers has compared its clock. Any request would do."""
        contacts = dict.fromkeys(self.contacts())
        for url in contacts:
            for ring in self.holders:
                if await self.link.call(url, "lookup", ring=ring, key=to_id(0)):
                    return True
        return not contacts

    async def renew_leases(self) -> None:
        self.subscriber.renew()
        await self.subscriber.outbox.attempt("relay")

    async def spread_splits(self, ring: str) -> None:
        if self.is_member(ring):
            await self.holders[ring].splits.maintain()

    async def repair(self, ring: str) -> None:
        if self.is_member(ring):
            await repair(self.holders[ring])

    async def sweep(self) -> None:
        """Frees memory and disk; nothing that it removes could still be used."""
        now = self.clock.earlier()
        self.accepted = {s for s in self.accepted if 1000 * s[1] > now or is_fresh(s[1], now)}
        self.subscriber.sweep()
        self.roster.sweep(now)
        for holder in self.holders.values():
            holder.shelf.sweep(now)

    async def leave(self) -> None:
        await self.cancel()
        holders = [self.holders[ring] for ring in self.members if self.is_member(ring)]
        self.members = {}
        address = self.link.document.get("address", "")
        with suppress(TimeoutError):
            async with asyncio.timeout(LEAVE_SECONDS):
                await asyncio.gather(*(leave(holder, address) for holder in holders))

    async def close(self) -> None:
        await self.cancel()
        self.disk.close()

    def spawn(self, work: Awaitable[T]) -> Awaitable[T]:
        """Starts work that `tick` waits for. Its changes are on disk before its result is out."""

        async def durably() -> T:
            result = await work
            self.disk.commit()  # STORE-3, SUB-4, API-2, API-6
            return result

        task = asyncio.create_task(durably())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)
        return task

    async def idle(self) -> None:
        while self.tasks:
            await asyncio.wait(self.tasks)

    async def cancel(self) -> None:
        for task in self.tasks:
            task.cancel()
        await asyncio.gather(*self.tasks, return_exceptions=True)
