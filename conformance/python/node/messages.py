"""The form of each request and reply between nodes (MSG-2 to MSG-6)."""

from functools import partial
from itertools import pairwise
from typing import Any

from . import forms
from .errors import STATUS, require
from .feeds.batch import read_batch
from .forms import MAX_BATCH, Form, Message, hex256, list_of, optional
from .have import read_digest, read_have
from .identity import Network, read_network
from .records import read_entry, read_mark, read_range, read_record, read_time
from .shards import read_load, read_split
from .statements import read_receipt, read_roster_entry

MAX_RECEIPT_ENTRIES = 1024

Fields = dict[str, Form[Any]]


class Messages:
    def __init__(self, network: Network) -> None:
        self.sender: Fields = {"from": network.read_sender}
        peer, ring, level = forms.remembering(network.read_peer), forms.ring, forms.level
        records = list_of(read_record, MAX_BATCH)
        without = optional(list_of(network.read_address, 3), [])
        placed: Fields = {"ring": ring, "level": level, "without": without}
        query: Fields = {"tag": forms.tag, "since": read_time, "limit": forms.page_limit}
        split: Fields = {"split": optional(read_split)}
        wish: Form[Message] = forms.struct(dict, shard=forms.integer(), load=read_load)
        nonces: Fields = {"nonces": optional(list_of(optional(hex256), MAX_BATCH), [])}
        entry = forms.remembering(partial(read_roster_entry, network))
        batches = optional(list_of(partial(read_batch, network), 32), [])
        group = list_of(read_record, 128)
        self.requests: dict[str, Fields] = {
            "neighbours": {"ring": ring, "to": hex256},
            "notify": {"ring": ring, "to": hex256, "peer": peer},
            "lookup": {"ring": ring, "key": hex256},
            "store": placed | nonces | {"records": records},
            "offer": placed | {"entries": list_of(read_entry, MAX_BATCH)},
            "publish": {"level": level, "records": records, "nonce": optional(hex256)},
            "deliver": {"records": records, "batches": batches},
            "forward": {"tag": forms.tag, "depth": forms.integer(1, 7), "subscriptions": group},
            "missed": {"tag": forms.tag, "after": forms.integer()},
            "history": query | {"before": optional(read_mark)},
            "changes": query | {"cursor": optional(read_cursor), "have": optional(read_have)},
            "fetch": {"ids": list_of(hex256, MAX_BATCH)},
            "compare": {"ring": ring, "since": read_time, "ranges": list_of(read_range, 16)},
            "split": split | {"ring": ring, "key": hex256, "wish": optional(wish)},
            "load": {"ring": ring, "ids": list_of(hex256, 16)},
            "alert": {"ring": ring},
            "roster": {"since": read_time, "entry": optional(entry)},
        }
        successors = list_of(peer, 512)
        neighbourhood: Fields = {"predecessor": optional(peer), "successors": successors}
        results: Fields = {
            "results": list_of(forms.one_of("ok", "missing", *STATUS), MAX_BATCH),
            "levels": optional(read_levels, {}),
            "retry_ms": optional(read_time, 0),
        }
        receipt = partial(read_receipt, network)
        receipts: Fields = {"receipts": optional(list_of(receipt, MAX_BATCH), [])}
        full: Fields = {"full": optional(forms.boolean, False)}
        self.replies: dict[str, Fields] = {
            "neighbours": neighbourhood,
            "notify": neighbourhood,
            "lookup": {"at": peer, "closer": list_of(peer, 32), "beyond": successors},
            "store": results | receipts,
            "offer": results,
            "publish": results | receipts,
            "deliver": results | {"forwards": optional(forms.boolean, False)},
            "forward": results,
            "missed": {},
            "history": split | full | {"records": records, "more": forms.boolean},
            "changes": split | {"records": records, "more": forms.boolean, "cursor": read_cursor},
            "fetch": {"records": records},
            "compare": {"digests": list_of(read_digest, 16)},
            "split": split | {"held": forms.integer(), "load": optional(read_load, 0)},
            "load": {
                "capacity": forms.integer(1),
                "load": read_load,
                "arcs": list_of(read_load, 16),
                "settled": forms.boolean,
            },
            "alert": {},
            "roster": {
                "entries": list_of(entry, MAX_BATCH),
                "next": read_time,
                "more": forms.boolean,
            },
        }

    def read_request(self, operation: str, body: bytes) -> Message:
        require(operation in self.requests, "not_found", "there is no such operation")
        request = forms.read(forms.decode(body), **self.sender, **self.requests[operation])
        check_kinds(request)
        if wish := request.get("wish"):
            level = request["split"].level if request["split"] else 0
            require(wish["shard"] < 2**level, "malformed", "no such shard")
        if peer := request.get("peer"):
            require(peer.node == request["from"], "bad_identity", "not the sender's peer")  # ID-3
        if entry := request.get("entry"):
            require(entry.node == request["from"], "bad_identity", "not the sender's entry")
        if nonces := request.get("nonces"):
            require(len(nonces) == len(request["records"]), "malformed", "not a nonce a record")
        hashes = sum(len(batch.hashes) for batch in request.get("batches", []))
        require(hashes <= MAX_BATCH, "too_large", "too many hashes in the batches")
        for lease in request.get("subscriptions", []):
            is_lease = (lease.kind, lease.tag) == ("subscription", request["tag"])
            require(is_lease, "malformed", "not a subscription to the tag")
        return request

    def read_reply(self, operation: str, request: Message, body: bytes) -> Message:
        reply = forms.read(forms.decode(body), **self.replies[operation])
        check_kinds(reply)
        named = sum(len(receipt.entries) for receipt in reply.get("receipts", []))
        require(named <= MAX_RECEIPT_ENTRIES, "too_large", "too many entries in the receipts")
        require(fits(operation, request, reply), "malformed", "the reply does not fit")
        return reply


def check_kinds(message: Message) -> None:
    ring = message.get("ring", "storage")
    for record in message.get("records", []):
        require(record.ring == ring, "malformed", f"a {record.kind} does not belong here")


def fits(operation: str, request: Message, reply: Message) -> bool:
    match operation:
        case "store" | "publish" | "deliver":
            return len(reply["results"]) == len(request["records"])
        case "forward":
            return len(reply["results"]) == len(request["subscriptions"])
        case "offer":
            return len(reply["results"]) == len(request["entries"])
        case "compare":
            return len(reply["digests"]) == len(request["ranges"])
        case "load":
            return len(reply["arcs"]) == len(request["ids"])
        case "roster":
            more = int(reply["more"])
            return bool(reply["next"] >= request["since"] + more and len(reply["entries"]) >= more)
        case "fetch":
            ids = [record.id for record in reply["records"]]
            return len(ids) <= len(request["ids"]) and set(ids) <= set(request["ids"])
        case "changes":
            return page_fits(request, reply)
        case "history":
            marks = [request["before"], *(record.mark for record in reply["records"])]
            falling = all(a > b for a, b in pairwise(filter(None, marks)))
            return falling and page_fits(request, reply)
    return True


def page_fits(request: Message, reply: Message) -> bool:
    records = reply["records"]
    asked_for = all(r.tag == request["tag"] and r.version >= request["since"] for r in records)
    return asked_for and int(reply["more"]) <= len(records) <= int(request["limit"])


def read_levels(value: Any) -> dict[str, int]:
    keys = list_of(hex256, MAX_BATCH)(list(forms.mapping(value)))
    return {key: forms.level(value[key]) for key in keys}


def read_cursor(value: Any) -> str:
    require(len(forms.text(value).encode()) <= 256, "too_large", "over 256 bytes")
    return str(value)


read_document: Form[Message] = forms.struct(
    dict,
    domain=forms.domain,
    url=forms.base_url,
    address=optional(forms.address),
    key=hex256,
    former_keys=optional(list_of(hex256), []),
    network=read_network,
    versions=list_of(forms.text),
    profiles=list_of(forms.text),
)
