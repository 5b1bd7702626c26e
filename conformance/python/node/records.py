"""Records: their signature, place, checks and digests (spec/records.md)."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from . import forms
from .circle import hashed, to_id
from .errors import require
from .identity import Network, Origin, read_origin
from .signatures import Signer, verify

CLOCK_SKEW = 300_000
LIFETIME = {"storage": 31_536_000_000, "relay": 86_400_000}
RING_OF = {
    "post": "storage",
    "retraction": "storage",
    "subscription": "relay",
    "unsubscription": "relay",
}


@dataclass(frozen=True, order=True)
class Place:
    key: str
    id: str


@dataclass(frozen=True, order=True)
class Mark:
    version: int
    id: str


@dataclass(frozen=True)
class Entry:
    key: str
    id: str
    version: int


@dataclass(frozen=True)
class Range:
    first: Place
    last: Place


@dataclass(frozen=True)
class Record:
    kind: str
    tag: str
    version: int
    origin: Origin
    uri: str | None = None
    uri_hash: str | None = None
    key: str = ""
    signature: str = ""

    @property
    def ring(self) -> str:
        return RING_OF[self.kind]

    @property
    def subject(self) -> str | None:
        """H(uri), for a post and for its retraction."""
        return hashed(self.uri.encode()) if self.uri else self.uri_hash

    @cached_property
    def id(self) -> str:
        about = f"{self.tag}\0{self.origin.domain}"
        if self.subject:
            whole = hashed(f"post\0{about}\0".encode() + bytes.fromhex(self.subject))
            return self.subject[:2] + whole[2:]
        return hashed(f"subscription\0{about}".encode())

    @cached_property
    def place(self) -> Place:
        return Place(tag_key(self.ring, self.tag), self.id)

    @property
    def mark(self) -> Mark:
        return Mark(self.version, self.id)

    @property
    def entry(self) -> Entry:
        return Entry(self.place.key, self.id, self.version)

    @cached_property
    def size(self) -> int:
        return 1536 + 2 * len(f"{self.tag}{self.origin.domain}{self.uri or ''}".encode())

    @property
    def expiry(self) -> int:
        return self.version + LIFETIME[self.ring]

    def is_live(self, now: int) -> bool:
        return now < self.expiry

    def text(self, network: str) -> str:
        lines = ["tagring-record-1", network, self.kind, self.tag, str(self.version)]
        lines += [self.origin.domain, self.origin.url, self.key]
        return "\n".join([*lines, self.uri or self.uri_hash or ""])

    def signed(self, signer: Signer, network: str) -> "Record":
        record = replace(self, key=signer.key)
        return replace(record, signature=signer.sign(record.text(network)).hex())

    def check(self, network: Network, now: int) -> None:
        """NET-1 or PUBLIC-1, and REC-3 to REC-6: all that needs no node document."""
        verify(self.key, bytes.fromhex(self.signature), self.text(network.name))
        network.check_url(self.origin)
        if self.uri and network.kind == "local":
            network.check_uri(self.uri, self.origin.domain)
        require(self.is_live(now), "expired", "the record has expired")
        require(self.version <= now + CLOCK_SKEW, "from_future", "the version is too far ahead")

    def delegator(self, network: Network) -> str | None:
        """The host that has to be asked whether the origin speaks for it, if any (PUBLIC-5)."""
        host = forms.post_host(self.uri) if self.uri and network.kind == "public" else None
        return None if host == self.origin.domain else host

    def supersedes(self, held: "Record", confirmed: bool) -> bool:
        newer = self.id == held.id and self.version > held.version
        return newer and (confirmed or self.key == held.key)


def tag_key(ring: str, tag: str) -> str:
    """`K`."""
    return hashed(f"{ring}\0{tag}".encode())


def digest(entries: Iterable[Entry], within: Range, since: int) -> dict[str, object]:
    terms = [
        int(hashed(bytes.fromhex(entry.id) + entry.version.to_bytes(8, "big")), 16)
        for entry in entries
        if entry.version >= since and within.first <= Place(entry.key, entry.id) <= within.last
    ]
    return {"count": len(terms), "sum": to_id(sum(terms))}


def read_record(value: Any) -> Record:
    return read_unsigned(value, key=forms.hex256, signature=read_signature)


def read_unsigned(value: Any, **more: forms.Form[Any]) -> Record:
    kind = forms.read(value, kind=read_kind)["kind"]
    if kind == "post":
        more["uri"] = forms.post_uri
    if kind == "retraction":
        more["uri_hash"] = forms.hex256
    fields = forms.read(value, tag=forms.tag, version=read_time, origin=read_origin, **more)
    return Record(kind, **fields)


def read_range(value: Any) -> Range:
    within = Range(**forms.read(value, first=read_place, last=read_place))
    require(within.first <= within.last, "malformed", "a range never wraps")
    return within


read_time = forms.integer()
read_kind = forms.one_of(*RING_OF)
read_signature = forms.matching("[0-9a-f]{128}")
read_place = forms.struct(Place, key=forms.hex256, id=forms.hex256)
read_mark = forms.struct(Mark, version=read_time, id=forms.hex256)
read_entry = forms.struct(Entry, key=forms.hex256, id=forms.hex256, version=read_time)
