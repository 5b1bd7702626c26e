"""The vectors' functions that judge documents (spec/vectors.md). They are given every answer."""

from dataclasses import dataclass
from typing import Any

from . import forms
from .confirm import Keys
from .errors import Refusal
from .forms import Message
from .identity import Origin, Peer
from .messages import Messages
from .pages import (
    Page,
    delegation_url,
    document_in,
    has_address,
    is_at,
    require_gone,
    require_listed,
)
from .records import Record
from .signatures import verify, verify_request


@dataclass(frozen=True)
class Answer(Page):
    url: str
    address: str | None


def get(answers: list[Answer], url: str, address: str | None = None) -> Answer | None:
    return next((a for a in answers if (a.url, a.address) == (url, address)), None)


def document_of(
    own: Message, answers: list[Answer], url: str, address: str | None = None
) -> Message | None:
    if url == own["url"]:
        return own
    return document_in(get(answers, f"{url}/v1/node", address))


def is_at_its_address(own: Message, answers: list[Answer], peer: Peer) -> bool:
    """PUBLIC-3."""
    document = document_of(own, answers, peer.url, peer.address)
    return is_at(document, peer.node, peer.address, own["network"].name)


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
    if document is None and own["network"].kind == "public":
        require_gone(url, get(answers, f"{url}/v1/node"))
    Keys(own).judge(document, record.origin, record.key, former=True)


def confirm_delegation(own: Message, record: Record, answers: list[Answer]) -> None:
    if host := record.delegator(own["network"]):
        require_listed(host, record.origin.domain, get(answers, delegation_url(host)))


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
