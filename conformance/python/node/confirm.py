"""What a node makes of others' documents (spec/identity.md, spec/public.md)."""

from .errors import Refusal, require
from .forms import Message
from .identity import Origin

HOUR = 3_600_000
DAY = 24 * HOUR


def may_reuse(age: int, round_ms: int, confirmed: bool) -> bool:
    """ID-5. A copy from the future was read by a wrong clock."""
    return 0 <= age <= (DAY if confirmed else round_ms)


def require_own(document: Message | None, origin: Origin, network: str) -> Message:
    """The document, if it could be read and is this node's."""
    if document is None:
        raise Refusal("unconfirmed", "the node document could not be read")
    named = Origin(document["domain"], document["url"]), document["network"].name
    require(named == (origin, network), "bad_identity", "another node's document")
    return document


class Keys:
    """Confirms keys by documents, and on a local network pins their domains."""

    def __init__(self, own: Message) -> None:
        self.network = own["network"]
        self.pins = {own["domain"]: own["url"]}

    def judge(self, document: Message | None, origin: Origin, key: str, former: bool) -> Message:
        if self.network.kind == "local":
            pinned = self.pins.get(origin.domain, origin.url)
            require(origin.url == pinned, "bad_identity", f"the domain is at {pinned}")  # NET-2
        document = require_own(document, origin, self.network.name)
        listed = key == document["key"] or (former and key in document["former_keys"])
        require(listed, "unknown_key", "the node document does not list the key")
        self.pins[origin.domain] = origin.url
        return document
