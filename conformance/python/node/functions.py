"""The pure functions of the vectors (spec/vectors.md), run on the node's own code."""

from collections.abc import Awaitable
from typing import Any

from . import (
    answers,
    circle,
    forms,
    guard,
    identity,
    placement,
    records,
    ring,
    signatures,
    statements,
)
from .blocks import Blocks, read_blocks
from .confirm import may_reuse
from .errors import Refusal, require
from .feeds.batch import Batch, read_unsigned_batch
from .forms import Message, address, boolean, hex256, integer, list_of, optional, read, text
from .hashtags import normalise
from .identity import Network, Point, read_network, read_network_name, read_prefix_bits
from .messages import Messages, read_document
from .records import Record, read_record, read_time
from .shards import Shard, Split, read_split, shard_of
from .signatures import Headers, Signer


async def evaluate(name: str, value: Any) -> object:
    require(name in FUNCTIONS, "unsupported", "there is no such function")
    function, inputs = FUNCTIONS[name]
    result = function(*read(value, **inputs).values())
    return await result if isinstance(result, Awaitable) else result


def in_interval(key: str, start: str, end: str, closed: bool) -> bool:
    return (circle.up_to if closed else circle.between)(key, start, end)


def replica_keys(ring: str, tag: str, level: int, uri: str | None) -> list[str]:
    key = records.tag_key(ring, tag)
    if level:
        if not uri:
            raise Refusal("malformed", "a level above 0 needs a URI")
        key = shard_of(key, circle.hashed(uri.encode()), level).first_key
    return placement.replica_keys(key)


def shard_range(key: str, level: int, number: int) -> Message:
    require(number < 2**level, "malformed", "no such shard")
    shard = Shard(key, level, number)
    return {"key": shard.first_key, "range": shard.range}


def blocked(record: Record, blocks: Blocks, own: str) -> bool:
    return blocks.cover(record.tag, record.origin.domain, record.uri, own)


async def holders(
    key: str,
    positions: list[Point],
    without: list[str],
    copies: int,
    prefix_bits: int,
    zone_bits: int | None,
) -> list[str]:
    async def stretch(start: str) -> list[Point]:
        return sorted(positions, key=lambda point: circle.distance(start, point.id))

    zone_bits = zone_bits or prefix_bits
    require(zone_bits <= prefix_bits, "malformed", "a zone is smaller than a net")
    chosen = await placement.choose_holders(key, stretch, without, copies, prefix_bits, zone_bits)
    return [point.id for point in chosen]


def successor_list(own: Point, candidates: list[Point], reach: int, bits: int) -> list[str]:
    return [point.id for point in ring.successor_list(own, candidates, reach, bits)]


def sign(unsigned: Record | statements.Statement, network: str, secret_key: str) -> Message:
    signed = unsigned.signed(Signer(secret_key), network)
    return {"text": signed.text(network), "signature": signed.signature}


def sign_batch(unsigned: Batch, records: list[Record], network: str, secret_key: str) -> Message:
    batch = unsigned.signed(records, Signer(secret_key), network)
    return {"text": batch.text(network), "signature": batch.signature}


def check_record(record: Record, network: Network, now: int) -> records.Place:
    record.check(network, now)
    return record.place


def sign_request(
    target: str, body: bytes, network: str, created: int, nonce: str, secret_key: str
) -> Message:
    headers = Signer(secret_key).sign_request(target, body, network, created, nonce)
    return {"base": signatures.signature_base(target, headers), "headers": headers}


def verify_request(target: str, body: bytes, headers: Headers, network: str, now: int) -> str:
    return signatures.verify_request(target, body, headers, network, now)[0]


def check_request(operation: str, body: bytes, network: Network) -> bool:
    Messages(network).read_request(operation, body)
    return True


def check_reply(operation: str, request: bytes, body: bytes, network: Network) -> bool:
    messages = Messages(network)
    messages.read_reply(operation, messages.read_request(operation, request), body)
    return True


def utf8(value: Any) -> bytes:
    return text(value).encode()


point = forms.struct(Point, id=hex256, address=address)
signing = {"network": read_network_name, "secret_key": hex256}

# Each function, and the fields of its input in the order of its parameters.
FUNCTIONS: dict[str, tuple[Any, dict[str, forms.Form[Any]]]] = {
    "net": (identity.net, {"address": address, "prefix_bits": read_prefix_bits}),
    "node_id": (
        identity.node_id,
        {
            "domain": forms.domain,
            "address": address,
            "index": identity.read_index,
            "prefix_bits": read_prefix_bits,
            "kappa": integer(1, 16),
        },
    ),
    "add": (lambda a, b: circle.add(a, int(b, 16)), {"a": hex256, "b": hex256}),
    "in_interval": (in_interval, {"key": hex256, "from": hex256, "to": hex256, "closed": boolean}),
    "normalise_tag": (normalise, {"text": text}),
    "replica_keys": (
        replica_keys,
        {
            "ring": forms.ring,
            "tag": forms.tag,
            "level": forms.level,
            "uri": optional(forms.post_uri),
        },
    ),
    "holders": (
        holders,
        {
            "key": hex256,
            "positions": list_of(point),
            "without": optional(list_of(address), []),
            "copies": integer(1, 4),
            "prefix_bits": read_prefix_bits,
            "zone_bits": identity.read_zone_bits,
        },
    ),
    "successor_list": (
        successor_list,
        {
            "own": point,
            "candidates": list_of(point),
            "successors": integer(),
            "prefix_bits": read_prefix_bits,
        },
    ),
    "sign_record": (sign, {"record": records.read_unsigned, **signing}),
    "sign_receipt": (sign, {"receipt": statements.read_unsigned_receipt, **signing}),
    "sign_batch": (
        sign_batch,
        {"batch": read_unsigned_batch, "records": list_of(read_record), **signing},
    ),
    "sign_entry": (sign, {"entry": statements.read_unsigned_entry, **signing}),
    "check_record": (
        check_record,
        {"record": read_record, "network": read_network, "now": read_time},
    ),
    "supersedes": (
        Record.supersedes,
        {"offered": read_record, "held": read_record, "confirmed": boolean},
    ),
    "digest": (
        records.digest,
        {"entries": list_of(records.read_entry), "range": records.read_range, "since": read_time},
    ),
    "record_size": (lambda record: record.size, {"record": read_record}),
    "newer_split": (Split.is_newer, {"offered": read_split, "held": optional(read_split)}),
    "shard_range": (shard_range, {"key": hex256, "level": forms.level, "shard": integer()}),
    "blocked": (blocked, {"record": read_record, "blocks": read_blocks, "own": forms.domain}),
    "may_dial": (
        guard.may_dial,
        {"address": address, "allowed": optional(list_of(guard.read_address_range), [])},
    ),
    "sign_request": (
        sign_request,
        {
            "target": text,
            "body": utf8,
            "network": read_network_name,
            "created": read_time,
            "nonce": forms.matching(signatures.NONCE),
            "secret_key": hex256,
        },
    ),
    "verify_request": (
        verify_request,
        {
            "target": text,
            "body": utf8,
            "headers": forms.mapping,
            "network": read_network_name,
            "now": read_time,
        },
    ),
    "check_request": (check_request, {"operation": text, "body": utf8, "network": read_network}),
    "check_reply": (
        check_reply,
        {"operation": text, "request": utf8, "body": utf8, "network": read_network},
    ),
    "receive": (
        answers.receive,
        {"own": read_document, "now": read_time, "requests": list_of(answers.read_arrival)},
    ),
    "confirm_record": (
        answers.confirm_record,
        {"own": read_document, "record": read_record, "answers": answers.read_answers},
    ),
    "verify_successors": (
        answers.verify_successors,
        {
            "own": read_document,
            "successors": list_of(forms.mapping),
            "answers": answers.read_answers,
        },
    ),
    "is_receiver": (
        answers.is_receiver,
        {"own": read_document, "url": forms.base_url, "address": optional(address)},
    ),
    "may_reuse": (may_reuse, {"age": read_time, "round_ms": read_time, "confirmed": boolean}),
}
