"""The address guard (spec/public.md)."""

from ipaddress import IPv4Address, IPv4Network, IPv6Network, ip_network
from typing import Any

from . import forms
from .errors import Refusal, require
from .identity import unmapped

AddressRange = IPv4Network | IPv6Network

NOT_GLOBAL = """
    0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24
    192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24
    224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20
"""


def may_dial(address: str, allowed: list[AddressRange]) -> bool:
    """PUBLIC-4."""
    ip = unmapped(address)
    unicast = isinstance(ip, IPv4Address) or ip in ip_network("2000::/3")
    is_global = unicast and not any(ip in ip_network(text) for text in NOT_GLOBAL.split())
    return is_global or any(ip in listed for listed in allowed)


def read_address_range(value: Any) -> AddressRange:
    address, _ = forms.matching("[0-9a-fA-F:.]+/(0|[1-9][0-9]*)")(value).split("/")
    try:
        listed = ip_network(value, strict=False)
    except ValueError as error:
        raise Refusal("malformed", "expected a range of addresses") from error
    require(unmapped(address).version == listed.version, "malformed", "an IPv4-mapped address")
    return listed
