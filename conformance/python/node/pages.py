"""What a node makes of the answer to a `GET`, or of its lack (spec/public.md).

The running node and the vectors share these. `None` stands for no answer.
"""

from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

from . import forms
from .confirm import require_own
from .errors import Refusal, require
from .forms import Message
from .identity import Origin, unmapped
from .messages import read_document


@dataclass(frozen=True)
class Page:
    status: int
    body: str


def is_silent(page: Page | None) -> bool:
    """Whether the host may be down, or gone."""
    return page is None or page.status == 429 or 500 <= page.status <= 599


def content(page: Page | None, form: forms.Form[Message]) -> Message | None:
    if page and page.status == 200:
        with suppress(Refusal):
            return form(forms.decode(page.body.encode()))
    return None


def document_in(page: Page | None) -> Message | None:
    return content(page, read_document)


def has_address(document: Message, address: str) -> bool:
    return bool(document.get("address")) and unmapped(document["address"]) == unmapped(address)


def is_at(document: Message | None, node: Origin, address: str, network: str) -> bool:
    """PUBLIC-3, for the document that was read at that address."""
    with suppress(Refusal):
        return has_address(require_own(document, node, network), address)
    return False


def require_gone(url: str, page: Page | None) -> None:
    """PUBLIC-6, for an origin that gave no document. A forger could name a closed port."""
    may_be_gone = is_silent(page) and not urlsplit(url).port
    require(may_be_gone, "bad_identity", "the domain is live, and has no such node")


def delegation_url(host: str) -> str:
    return f"https://{host}/.well-known/tagring"


def require_listed(host: str, domain: str, page: Page | None) -> None:
    """PUBLIC-5."""
    require(not is_silent(page), "unconfirmed", f"{host} cannot be reached")
    listing = content(page, forms.struct(dict, nodes=forms.list_of(forms.text))) or {"nodes": []}
    listed = domain in map(typed_domain, listing["nodes"])
    require(listed, "wrong_origin", f"{host} does not list the origin")


def typed_domain(text: str) -> str | None:
    """Python has only IDNA 2003, which differs from UTS 46 in a few letters such as the sharp s."""
    with suppress(UnicodeError):
        return text.strip().encode("idna").decode().lower().removesuffix(".")
    return None
