"""Finding an owner by a broad roster, whatever the routes would say (ROSTER-12, ROSTER-14).

It takes no member for silent: a job's lookups already ask one that fails only once.
"""

from .forms import Message
from .identity import Peer
from .lookup import Route
from .view import View

MAX_TRIED = 8
# When verifying gives way to the routes: with predecessors from two zones, and with any.
MIXED_REQUESTS = 4
MAX_REQUESTS = 24


async def listed_owner(view: View, route: Route) -> tuple[Peer, Message] | None:
    """The owner and its neighbours. None if the lookup has to take routes."""
    listed = view.all_from(route.key)
    for peer in listed[:MAX_TRIED]:
        if view.crowd.has(peer):
            return peer, {"predecessor": None, "successors": view.all_from(peer.id)[1:]}
        if reply := await route.ask(peer.url, "neighbours", to=peer.id):
            if reply["predecessor"]:
                view.crowd.hear(peer, reply["predecessor"], listed)
            return await verify(view, route, peer, view.uncrowded(peer, reply))
    return None


async def verify(
    view: View, route: Route, peer: Peer, reply: Message
) -> tuple[Peer, Message] | None:
    listed, first = view.all_from(route.key), (peer, reply)
    zones: set[tuple[int, int]] = set()
    run: list[Peer] = []
    for requests in range(1, MAX_REQUESTS + 1):
        before = reply["predecessor"]
        if not before or route.past_key(before) >= route.past_key(peer):
            return peer, reply
        if requests == MAX_REQUESTS or (requests >= MIXED_REQUESTS and len(zones) > 1):
            break
        if not (theirs := await route.ask(before.url, "neighbours", to=before.id)):
            return peer, reply
        zones.add(view.link.network.zone(before))
        run = view.crowd.extend(run, before, listed)
        peer, reply = first if view.is_crowded_out(before) else (before, theirs)
        reply = view.uncrowded(peer, reply)
    return None
