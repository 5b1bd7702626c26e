"""From a server's Follow of the relay until it has the earlier posts of a relay tag."""

import asyncio

from fediverse import PUBLIC, TAG, fediverse
from measure import Costs, Sheet

# Ten times this is the most that `backfill` may be set to.
POSTS = 1000


def to_a_new_server(tagring: str, sheet: Sheet) -> None:
    sizes = sheet.tenfold(POSTS)
    sheet.growth(sizes, "posts", [asyncio.run(run(tagring, size)) for size in sizes])


async def run(tagring: str, size: int) -> Costs:
    async with fediverse(tagring, 2) as mocks:
        home, origin = mocks.servers
        posts = [f"{origin}/user/posts/{number}" for number in range(size)]
        await mocks.node.publish_all(posts, TAG)
        # Otherwise the first page may wait for `retry_ms`, until the node follows the tag.
        await mocks.node.subscribe([TAG])
        # Only an own server is read with no gap at all.
        own = f"--server={home}", f"--server={origin}"
        with mocks.bridge(*own, f"--relay-tag={TAG}", f"--backfill={size}"):
            follow = mocks.signed(home, "Follow", PUBLIC)
            seconds = await mocks.time([follow], mocks.announced.__len__, size)
        mocks.expect([home], posts)
    return {"Backfill: s": seconds}
