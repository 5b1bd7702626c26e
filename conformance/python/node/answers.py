"""The vectors' functions that judge documents (spec/vectors.md).

They are given every answer. Only they see a public network: this node runs local ones.
"""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from . import forms
from .confirm import Keys, require_own
from .errors import Refusal, require
from .forms import Message
from .identity import Origin, Peer, unmapped
from .messages import Messages, read_document
from .records import Record
from .signatures import verify, verify_request


@dataclass(frozen=True)
class Answer:
    url: str
    address: str | None
    status: int
    body: str


def get(answers: list[Answer], url: str, address: str | None = None) -> Answer | None:
    return next((a for a in answers if (a.url, a.address) == (url, address)), None)


def is_silent(answer: Answer | None) -> bool:
    return answer is None or answer.status == 429 or 500 <= answer.status <= 599


def content(answer: Answer | None, form: forms.Form[Message]) -> Message | None:
    if answer and answer.status == 200:
        with suppress(Refusal):
            return form(forms.decode(answer.body.encode()))
    return None


def document_of(
    own: Message, answers: list[Answer], url: str, address: str | None = None
) -> Message | None:
    if url == own["url"]:
        return own
    return content(get(answers, f"{url}/v1/node", address), read_document)


def has_address(document: Message, address: str) -> bool:
    return bool(document["address"]) and unmapped(document["address"]) == unmapped(address)


def is_at_its_address(own: Message, answers: list[Answer], peer: Peer) -> bool:
    """PUBLIC-3."""
    document = document_of(own, answers, peer.url, peer.address)
    with suppress(Refusal):
        return has_address(require_own(document, peer.node, own["network"].name), peer.address)
    return False


def receive(own: Message, now: int, requests: list[Message]) -> list[str]:
    network, keys = own["network"], Keys(own)
    accepted: set[tuple[str, int, str]] = set()

    def result(operation: str, body: str, headers: Any, answers: list[Answer]) -> str:
        target = f"{own['url']}/v1/{operation}"
        try:
            signed = verify_request(target, body.encode(), headers, network.name, now)
            request = Messages(network).read_request(operation, body.encode())
            sender: Origin = request["from"]
            document = keys.judge(document_of(own, answers, sender.url), sender, signed[0], False)
        except Refusal as refusal:
            return refusal.code
        if signed in accepted:
            return "replayed"
        accepted.add(signed)
        if not (peer := request.get("peer")):
            return "ok"
        if network.kind == "public":
            return "ok" if is_at_its_address(own, answers, peer) else "bad_identity"
        return "ok" if has_address(document, peer.address) else "bad_identity"

    return [result(**request) for request in requests]


def confirm_record(own: Message, record: Record, answers: list[Answer]) -> bool:
    network = own["network"]
    verify(record.key, bytes.fromhex(record.signature), record.text(network.name))
    network.check_url(record.origin)
    refusals = []
    for check in (confirm_origin, confirm_delegation):
        try:
            check(own, record, answers)
        except Refusal as refusal:
            refusals.append(refusal)
    if refusals:
        raise min(refusals, key=lambda refusal: refusal.code == "unconfirmed")
    return True


def confirm_origin(own: Message, record: Record, answers: list[Answer]) -> None:
    url = record.origin.url
    document = document_of(own, answers, url)
    if document is None and own["network"].kind == "public":  # PUBLIC-6
        may_be_gone = is_silent(get(answers, f"{url}/v1/node")) and not urlsplit(url).port
        require(may_be_gone, "bad_identity", "the domain is live, and has no such node")
    Keys(own).judge(document, record.origin, record.key, former=True)


def confirm_delegation(own: Message, record: Record, answers: list[Answer]) -> None:
    """PUBLIC-5."""
    host = forms.post_host(record.uri) if record.uri else record.origin.domain
    if own["network"].kind == "local" or host == record.origin.domain:
        return
    answer = get(answers, f"https://{host}/.well-known/tagring")
    require(not is_silent(answer), "unconfirmed", f"{host} cannot be reached")
    listing = content(answer, forms.struct(dict, nodes=forms.list_of(forms.text))) or {"nodes": []}
    listed = record.origin.domain in map(typed_domain, listing["nodes"])
    require(listed, "wrong_origin", f"{host} does not list the origin")


def typed_domain(text: str) -> str | None:
    """Python has only IDNA 2003, which differs from UTS 46 in a few letters such as the sharp s."""
    with suppress(UnicodeError):
        return text.strip().encode("idna").decode().lower().removesuffix(".")
    return None


def verify_successors(own: Message, successors: list[Any], answers: list[Answer]) -> list[str]:
    peers = map(own["network"].read_peer, successors)
    is_local = own["network"].kind == "local"
    return [peer.id for peer in peers if is_local or is_at_its_address(own, answers, peer)]


def is_receiver(own: Message, url: str, address: str | None) -> bool:
    return url == own["url"] and (address is None or has_address(own, address))


read_answers = forms.list_of(
    forms.struct(
        Answer,
        url=forms.text,
        address=forms.optional(forms.address),
        status=forms.integer(),
        body=forms.text,
    )
)
read_arrival: forms.Form[Message] = forms.struct(
    dict, operation=forms.text, body=forms.text, headers=forms.mapping, answers=read_answers
)
