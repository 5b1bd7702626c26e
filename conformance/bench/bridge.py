"""From a Create in the bridge's inbox to its Announce at every following server."""

import asyncio
from statistics import median

from fediverse import BRIDGE, TAG, fediverse
from measure import Costs, Sheet

SERVERS, SINGLE, BURST = 100, 5, 20


def inbox_to_delivery(tagring: str, sheet: Sheet) -> None:
    sizes = sheet.tenfold(SERVERS)
    sheet.growth(sizes, "servers", [asyncio.run(run(tagring, size)) for size in sizes])


async def run(tagring: str, size: int) -> Costs:
    async def create(first: int, end: int) -> float:
        requests = [mocks.signed(home, "Create", mocks.document(uri)) for uri in posts[first:end]]
        return await mocks.time(requests, mocks.announced.__len__, size * end)

    async with fediverse(tagring, 1 + size) as mocks:
        home, *followers = mocks.servers
        posts = [f"{home}/user/posts/{number}" for number in range(SINGLE + BURST)]
        follows = [mocks.signed(server, "Follow", f"{BRIDGE}/tags/{TAG}") for server in followers]
        with mocks.bridge(f"--server={home}", "--open"):
            following = await mocks.time(follows, mocks.accepted.__len__, size)
            # A post that overtakes the subscription would wait for catching up.
            await mocks.node.drain()
            single = median([await create(number, number + 1) for number in range(SINGLE)])
            burst = await create(SINGLE, len(posts))
        mocks.expect(followers, posts)
    return {
        "All Follows accepted: s": following,
        "One post to all: ms": 1000 * single,
        f"{BURST} posts to all: s": burst,
    }
