"""Six members: three on IPv6 and three on IPv4, one of them behind nginx. A client behind a CDN."""

import pytest

from nodes import Node, are_ideal, start_nginx, stored
from visitor import Visitor
from world import World, eventually

V6 = [f"2001:db8:{n}::1" for n in range(1, 7)]
V4 = ["192.0.2.11", "192.0.2.12", "192.0.2.13", "192.0.2.1", "198.51.100.1", "203.0.113.1"]
CLAIMS = {f"n{n + 1}.example": address for n, address in enumerate(V6[:3] + V4[3:])}
WELL_KNOWN = "/.well-known/tagring"
SEED = ["--seed", "https://n1.example"]


@pytest.fixture(scope="module")
def members(world: World) -> list[Node]:
    nodes = [Node(world, domain.split(".")[0], domain) for domain in CLAIMS]
    for node, *addresses in zip(nodes, V6, V4, strict=True):
        world.add_host(node.host, addresses)
        world.add_name(node.domain, [CLAIMS[node.domain]])
    start_nginx(world, "n3", "n3.example", "127.0.0.1:7400")
    for node in nodes:
        front = ["--listen", "127.0.0.1:7400"] if node.host == "n3" else node.tls()
        node.init("--address", CLAIMS[node.domain], *front, *SEED)
        if node.host == "n4":
            node.edit("[blocks]\n", '[blocks]\ntags = ["shunned"]\n')
        node.start()
    eventually("the rings are ideal", lambda: are_ideal(nodes))
    return nodes


def test_they_form_one_network_and_the_doctor_finds_nothing(members: list[Node]) -> None:
    for node in members:
        assert node.known() | {(node.domain, CLAIMS[node.domain])} == set(CLAIMS.items())
        assert node.doctor() == {}


def test_a_partition_loses_nothing(world: World, members: list[Node]) -> None:
    tags = [f"tag{n}" for n in range(8)]

    def publish(phase: str) -> set[str]:
        return {node.publish(f"{node.url}/{phase}", *tags) for node in members}

    subscribers = members[:2]
    for node in subscribers:
        node.subscribe(tags[0])
    posts = publish("before")
    stored(members)
    sides = [members[:1] + members[2:5], [members[1], members[5]]]
    world.move([node.host for node in sides[1]], "far")
    posts |= publish("as-it-splits")
    eventually("each side has rings of its own", lambda: all(map(are_ideal, sides)))
    posts |= publish("apart")
    stored(sides[0])
    assert all(node.call("/v1/status")["outbox"] for node in sides[1]), "two hosts are not four"

    world.move([node.host for node in sides[1]], "near")
    eventually("the rings have merged", lambda: are_ideal(members))
    stored(members)
    copies = 4 * len(posts) * len(tags)

    def held() -> object:
        return sum(n.call("/v1/status")["held"]["storage"] for n in members)

    eventually("each record has four copies", lambda: held() == copies)
    assert all(node.history(tag) == posts for node in members for tag in tags)
    eventually("all events came", lambda: all(set(n.events()) == posts for n in subscribers))
    assert [len(node.events()) for node in subscribers] == [len(posts)] * 2


def test_a_host_that_is_a_whole_zone_can_be_passed_over(members: list[Node]) -> None:
    """There are four zones, so a second host on IPv6 has to stand in for n4."""
    members[0].publish(f"{members[0].url}/shunned", "shunned")
    stored(members[:1])


def test_nodes_that_claim_anothers_address_or_domain_stay_out(
    world: World, members: list[Node]
) -> None:
    world.add_host("thief", ["2001:db8:a::1", "192.0.2.21"])
    world.add_name("thief.example", ["2001:db8:a::1"])
    thief = Node(world, "thief", "thief.example")
    thief.init("--address", V6[1], *thief.tls(), *SEED).start()
    world.add_host("twin", ["2001:db8:b::1", "192.0.2.22"])
    twin = Node(world, "twin", "n2.example")
    twin.init("--address", "2001:db8:b::1", *twin.tls(trusted=False), *SEED).start()
    for node, code in [(thief, "bad_identity"), (twin, "unknown_key")]:
        eventually(code, lambda: f"refuses this node ({code})" in node.log.read_text())  # noqa: B023
        assert not any(position["joined"] for position in node.positions())
    assert all(node.known() <= set(CLAIMS.items()) for node in members)
    thief.kill()
    twin.kill()


@pytest.mark.parametrize("to", ["n1.example", "n3.example"])
def test_signatures_hold_directly_and_through_a_proxy(
    world: World, members: list[Node], to: str
) -> None:
    visitor = Visitor(world, f"caller.{to}", f"2001:db8:d::{to[1]}")
    lookup = {"ring": "relay", "key": "0" * 64}
    target, body = f"https://{to}/v1/lookup", visitor.body(lookup)
    good = visitor.sign(target, body)
    for headers, code in [
        (good, None),
        (good, "replayed"),
        (visitor.sign(target, body, age=400), "stale"),
        (visitor.sign(target, body, network="other"), "wrong_network"),
        (visitor.sign("https://n2.example/v1/lookup", body), "bad_signature"),
    ]:
        assert visitor.ask(to, "lookup", lookup, headers).get("code") == code


def test_a_client_behind_a_cdn_publishes_for_a_host_and_changes_its_key(
    world: World, members: list[Node]
) -> None:
    world.add_host("cdn", ["2001:db8:e::1", "10.0.0.1"])
    world.add_host("client", ["2001:db8:f::1", "192.0.2.23", "10.0.0.2"])
    world.add_name("client.example", ["2001:db8:e::1"])
    start_nginx(world, "cdn", "client.example", "10.0.0.2:7400")
    blog = Visitor(world, "blog.example", "2001:db8:10::1")
    blog.pages = {WELL_KNOWN: "/moved", "/moved": {"nodes": ["client.example"]}}
    client = Node(world, "client", "client.example")
    client.init("--client", "--listen", "10.0.0.2:7400", *SEED).delegate("blog.example")
    client.start().subscribe("news")
    assert client.doctor() == {}

    posts = {client.publish("https://blog.example/1", "news")}
    stored([client])
    client.kill()
    assert client.run("rekey").returncode == 0
    posts.add(client.start().publish("https://blog.example/2", "news"))
    posts.add(members[2].publish("https://n3.example/3", "news"))
    stored([client, members[2]])
    assert client.history("news") == members[5].history("news") == posts
    eventually("the client has its events", lambda: set(client.events()) == posts)
