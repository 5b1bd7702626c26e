"""What a member signs about itself: receipts (spec/placement.md) and entries (spec/roster.md)."""

from dataclasses import dataclass, replace
from ipaddress import IPv6Address
from itertools import pairwise
from typing import Any, Self

from . import forms
from .errors import Refusal, require
from .identity import Network, Origin, Peer, PeerUrl, node_id, read_index, read_origin, unmapped
from .records import Mark, read_mark, read_signature, read_time
from .signatures import Signer, verify

ENTRY_LIFE = 1_209_600_000


@dataclass(frozen=True, kw_only=True)
class Statement:
    address: str
    key: str = ""
    signature: str = ""

    def text(self, network: str) -> str:
        raise NotImplementedError

    def signed(self, signer: Signer, network: str) -> Self:
        keyed = replace(self, key=signer.key)
        return replace(keyed, signature=signer.sign(keyed.text(network)).hex())

    def is_signed(self, network: str) -> bool:
        try:
            verify(self.key, bytes.fromhex(self.signature), self.text(network))
        except Refusal:
            return False
        return True

    def signer_lines(self, node: Origin) -> list[str]:
        ip = unmapped(self.address)
        wide = ip if ip.version == 6 else IPv6Address(f"::ffff:{ip}")
        return [node.domain, node.url, wide.packed.hex(), self.key]


@dataclass(frozen=True)
class Receipt(Statement):
    holder: Origin
    ring: str
    level: int
    nonce: str
    entries: tuple[Mark, ...]

    def text(self, network: str) -> str:
        lines = ["tagring-receipt-1", network, *self.signer_lines(self.holder)]
        lines += [self.ring, str(self.level), self.nonce]
        return "\n".join(lines + [f"{entry.id} {entry.version}" for entry in self.entries])


@dataclass(frozen=True)
class RosterEntry(Statement):
    domain: str
    url: str
    version: int
    relay: tuple[int, ...]
    storage: tuple[int, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", PeerUrl.at(self.url, self.address))

    @property
    def node(self) -> Origin:
        return Origin(self.domain, self.url)

    @property
    def identity(self) -> tuple[Origin, str, str]:
        """What a check proves."""
        return self.node, self.address, self.key

    def text(self, network: str) -> str:
        lines = ["tagring-entry-1", network, *self.signer_lines(self.node), str(self.version)]
        return "\n".join(lines + [",".join(map(str, ring)) for ring in (self.relay, self.storage)])

    def is_live(self, now: int) -> bool:
        return now < self.version + ENTRY_LIFE

    def positions(self, ring: str, network: Network) -> list[Peer]:
        domain, address, bits = self.domain, self.address, network.prefix_bits
        return [
            Peer(node_id(domain, address, i, bits, network.kappa), address, i, domain, self.url)
            for i in (self.relay if ring == "relay" else self.storage)
        ]


def read_receipt(network: Network, value: Any) -> Receipt:
    receipt = read_unsigned_receipt(value, key=forms.hex256, signature=read_signature)
    network.check_member(receipt.holder, receipt.address)
    return receipt


def read_unsigned_receipt(value: Any, **more: forms.Form[Any]) -> Receipt:
    return forms.struct(
        Receipt,
        holder=read_origin,
        address=forms.address,
        ring=forms.ring,
        level=forms.level,
        nonce=forms.hex256,
        entries=lambda entries: tuple(forms.list_of(read_mark)(entries)),
        **more,
    )(value)


def read_roster_entry(network: Network, value: Any) -> RosterEntry:
    entry = read_unsigned_entry(value, key=forms.hex256, signature=read_signature)
    network.check_member(entry.node, entry.address)
    highest = max(entry.relay + entry.storage, default=0)
    require(highest < network.kappa, "bad_identity", "an index is not below kappa")
    return entry


def read_unsigned_entry(value: Any, **more: forms.Form[Any]) -> RosterEntry:
    return forms.struct(
        RosterEntry,
        domain=forms.domain,
        url=forms.base_url,
        address=forms.address,
        version=read_time,
        relay=read_indices,
        storage=read_indices,
        **more,
    )(value)


def read_indices(value: Any) -> tuple[int, ...]:
    indices = forms.list_of(read_index)(value)
    require(all(a < b for a, b in pairwise(indices)), "malformed", "not in rising order")
    return tuple(indices)
