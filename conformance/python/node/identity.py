"""Nets, IDs, peers and the rules of a network (spec/identity.md)."""

import re
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any
from urllib.parse import urlsplit

from . import forms
from .circle import hashed
from .errors import Refusal, require

LOOPBACK_URL = re.compile(r"http://(127\.[0-9.]+|\[::1\])([:/].*)?")


class PeerUrl(str):
    """A peer's URL. It carries the claimed address, so no request can miss that (PUBLIC-2)."""

    address: str

    @classmethod
    def at(cls, url: str, address: str) -> "PeerUrl":
        claimed = cls(url)
        claimed.address = address
        return claimed


def claimed_address(url: str) -> str | None:
    """None for the URL of a seed, a sender or an origin."""
    return url.address if isinstance(url, PeerUrl) else None


@dataclass(frozen=True)
class Origin:
    """Names a node: the sender of a request, or the signer of a record."""

    domain: str
    url: str


@dataclass(frozen=True)
class Point:
    id: str
    address: str


@dataclass(frozen=True)
class Peer(Point):
    index: int
    domain: str
    url: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "url", PeerUrl.at(self.url, self.address))

    @property
    def node(self) -> Origin:
        return Origin(self.domain, self.url)


@dataclass(frozen=True)
class Network:
    name: str
    kind: str
    prefix_bits: int
    kappa: int
    copies: int
    delegations: dict[str, list[str]] | None
    zone_bits: int | None

    def __post_init__(self) -> None:
        require(self.zone_width <= self.prefix_bits, "malformed", "a zone is smaller than a net")

    @property
    def zone_width(self) -> int:
        """`zone_bits`, or its default."""
        return self.zone_bits or (self.prefix_bits if self.kind == "local" else 28)

    def zone(self, point: Point) -> tuple[int, int]:
        return zone(point.address, self.zone_width)

    def host(self, point: Point) -> str:
        return net(point.address, self.prefix_bits)

    def check_url(self, node: Origin) -> None:
        if self.kind == "local":  # NET-1
            require(LOOPBACK_URL.fullmatch(node.url), "bad_identity", "not HTTP on loopback")
        else:  # PUBLIC-1
            url = urlsplit(node.url)
            on_domain = (url.scheme, url.hostname) == ("https", node.domain)
            require(on_domain and not url.path, "bad_identity", "not HTTPS on the domain alone")

    def check_member(self, node: Origin, address: str) -> None:
        """The URL and address have to be such as a peer could have."""
        self.check_url(node)
        try:
            net(self.read_address(address), self.prefix_bits)
        except Refusal as refusal:
            raise Refusal("bad_identity", refusal.detail) from refusal

    def check_uri(self, uri: str, domain: str) -> None:
        host = forms.post_host(uri)
        speakers = [host, *(self.delegations or {}).get(host, [])]
        require(domain in speakers, "wrong_origin", f"{domain} does not speak for {host}")

    def read_address(self, value: Any) -> str:
        address = forms.address(value)
        allowed = self.kind != "local" or address.startswith("2001:db8:")
        require(allowed, "bad_identity", "the address is outside 2001:db8::/32")  # NET-1
        return address

    def read_sender(self, value: Any) -> Origin:
        sender = read_origin(value)
        self.check_url(sender)
        return sender

    def read_peer(self, value: Any) -> Peer:
        peer = forms.struct(
            Peer,
            id=forms.hex256,
            index=read_index,
            domain=forms.domain,
            url=forms.base_url,
            address=self.read_address,
        )(value)
        self.check_url(peer.node)
        derived = node_id(peer.domain, peer.address, peer.index, self.prefix_bits, self.kappa)
        require(peer.id == derived, "bad_identity", f"the ID should be {derived}")  # ID-2
        return peer


def unmapped(address: str) -> IPv4Address | IPv6Address:
    ip = ip_address(address)
    return ip.ipv4_mapped or ip if isinstance(ip, IPv6Address) else ip


@lru_cache
def net(address: str, prefix_bits: int) -> str:
    ip = unmapped(address)
    if isinstance(ip, IPv4Address):
        return f"00000000{ip.packed[:3].hex()}00"
    require(int(ip) >> 125 == 1, "bad_address", "the address is outside 2000::/3")
    return ip.packed[: prefix_bits // 8].ljust(8, b"\0").hex()


@lru_cache
def zone(address: str, zone_bits: int) -> tuple[int, int]:
    """The IP version, and the address's first bits."""
    ip = unmapped(address)
    bits = zone_bits if ip.version == 6 else min(zone_bits - 12, 24)
    return ip.version, int(ip) >> (ip.max_prefixlen - bits)


@lru_cache(4096)
def node_id(domain: str, address: str, index: int, prefix_bits: int, kappa: int) -> str:
    require(index < kappa, "bad_identity", "the index is not below kappa")
    of_net = hashed(bytes.fromhex(net(address, prefix_bits)) + bytes([index]))
    of_domain = hashed(domain.encode() + bytes([index]))
    return of_net[:16] + of_domain[:32] + of_net[16:32]


read_index = forms.integer(0, 255)
read_prefix_bits = forms.checked(lambda bits: bits in (48, 64), "48 or 64")
read_zone_bits = forms.optional(forms.integer(20, 64))
read_network_name = forms.matching("[a-z0-9.-]{1,64}")
read_origin = forms.struct(Origin, domain=forms.domain, url=forms.base_url)
read_network = forms.struct(
    Network,
    name=read_network_name,
    kind=forms.one_of("local", "public"),
    prefix_bits=read_prefix_bits,
    kappa=forms.integer(1, 16),
    copies=forms.integer(1, 4),
    delegations=forms.optional(forms.mapping),
    zone_bits=read_zone_bits,
)
