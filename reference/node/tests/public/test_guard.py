"""No URL or address from a peer leads a node inwards (PUBLIC-3, PUBLIC-4).

The node allows no range, so its peer needs an address that counts as global. Like every address
here, it exists only within the tests' namespaces.
"""

import select
import socket

import pytest

from nodes import Node
from visitor import Visitor, name, peer
from world import World, eventually, inside, ip

ADDED = ["10.9.9.9", "172.16.9.9", "192.168.9.9", "169.254.9.9", "100.64.9.9", "fd00::9"]
INNER = ["127.0.0.1", "::1", "::ffff:10.9.9.9", *ADDED]
WAYS = {"sender", "claim", "origin", "host", "redirect", "referral", "list"}


@pytest.mark.parametrize("allow", [[], ["0.0.0.0/0", "::/0"]], ids=["default", "all-allowed"])
def test_every_way_inwards_is_shut_unless_the_operator_opens_it(
    world: World, allow: list[str]
) -> None:
    number = len(allow)
    liar = Visitor(world, f"liar{number}.example", f"2400:{number}:1::1", copies=1)
    node, address = Node(world, f"guard{number}", f"guard{number}.example"), f"2400:{number}:2::1"
    world.add_host(node.host, [address])
    world.add_name(node.domain, [address])
    ip(*(f"address add {inner} dev lo" for inner in ADDED), host=node.host)
    domains = {f"inner{n}.guard{number}.example": inner for n, inner in enumerate(INNER)}
    for domain, inner in domains.items():
        world.add_name(f"{domain} sender.{domain}", [inner])
    with inside(node.host):
        trap = socket.create_server(("::", 443), family=socket.AF_INET6, dualstack_ipv6=True)
    reached = set()

    def note(way: str) -> None:
        while select.select([trap], [], [], 0)[0]:
            trap.accept()[0].close()
            reached.add(way)

    options = ["--listen", "[::]:8443", "--copies", 1, "--seed", f"https://{liar.domain}"]
    node.init("--address", address, *node.tls(), *options, allow=allow)
    node.edit("timeout_ms = 1500", f"timeout_ms = {300 if allow else 1500}")
    node.start()
    to, own = f"{node.domain}:8443", peer(liar.domain, liar.address)
    claims = [peer(domain, inner) for domain, inner in domains.items() if "::" not in inner]

    def failures() -> int:
        lines = node.fetch("/metrics").decode().splitlines()
        return sum(int(line.split()[1]) for line in lines if 'neighbours",result="failed' in line)

    liar.pages["/v1/lookup"] = {"at": own, "closer": [], "beyond": claims}
    eventually("the node has tried the referral's peers", lambda: failures() >= 4)
    liar.pages["/v1/lookup"] = {"at": own, "closer": [], "beyond": []}
    liar.pages["/v1/notify"] = liar.pages["/v1/neighbours"] = {
        "predecessor": None,
        "successors": [],
    }
    eventually("the node has joined", lambda: node.fetch("/health") == b"ok\n")
    note("referral")

    # The true peer shows when the list has been adopted.
    candidates = (peer(f"true{number}.example", f"2400:{number}:{n:x}::1") for n in range(3, 9999))
    first = {p["id"] for p in node.positions()}

    def offset(id: str) -> int:
        return (int(id, 16) - int(own["id"], 16)) % 2**256

    true = next(p for p in candidates if offset(p["id"]) < min(map(offset, first)))
    Visitor(world, true["domain"], true["address"], copies=1)
    invented = sorted([true, *claims], key=lambda p: offset(p["id"]))
    liar.pages["/v1/notify"] = {"predecessor": None, "successors": invented}
    eventually("the list is adopted", lambda: (true["domain"], true["address"]) in node.known())
    assert {domain for domain, _ in node.known()} == {liar.domain, true["domain"]}
    liar.pages["/v1/notify"] = {"predecessor": None, "successors": []}
    eventually("the list is empty again", lambda: node.known() == {(liar.domain, liar.address)})
    note("list")

    position = node.positions()[0]
    for domain, inner in list(domains.items())[: 1 if allow else None]:
        lookup = {"from": name(f"sender.{domain}"), "ring": "relay", "key": "0" * 64}
        assert liar.ask(to, "lookup", lookup)["code"] == "unconfirmed"
        note("sender")
        notify = {"ring": position["ring"], "to": position["id"], "peer": peer(liar.domain, inner)}
        assert liar.ask(to, "notify", notify)["code"] == "bad_identity"
        note("claim")
        liar.ask(to, "deliver", {"records": [liar.post(f"https://{domain}/1", "a", domain)]})
        note("origin")
        liar.ask(to, "deliver", {"records": [liar.post(f"https://{domain}/1", "a")]})
        note("host")
        for n, url in enumerate([domain, f"[{inner}]" if ":" in inner else inner]):
            host = Visitor(world, f"to{n}.{domain}", f"2400:{number}:f::{n}:{INNER.index(inner)}")
            host.pages["/.well-known/tagring"] = f"https://{url}/"
            liar.ask(to, "deliver", {"records": [liar.post(f"https://{host.domain}/1", "a")]})
            note("redirect")
    node.kill()
    assert reached == (WAYS if allow else set())
