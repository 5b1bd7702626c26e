"""What an operator gets wrong, and what befalls a node."""

import shutil
import socket
import ssl
import subprocess
import tomllib

from nodes import Node
from visitor import Visitor
from world import World, eventually, inside


def founder(world: World, host: str, address: str, *options: object) -> Node:
    world.add_host(host, [address])
    world.add_name(f"{host}.example", [address])
    node = Node(world, host, f"{host}.example")
    return node.init("--address", address, "--copies", 1, *node.tls(), *options)


def renew(node: Node, files: tuple[object, object]) -> None:
    tls = tomllib.loads((node.dir / "tagring.toml").read_text())["tls"]
    for new, old in zip(files, [tls["certificate"], tls["key"]], strict=True):
        shutil.copy(str(new), old)


def test_the_doctor_names_each_fault(world: World) -> None:
    seed = Visitor(world, "seed.example", "2001:db8:20::1", copies=1)
    seed.pages["/v1/lookup"] = {"code": "unconfirmed", "status": 403, "detail": "no way back"}
    node = founder(world, "patient", "2001:db8:21::1").start()
    eventually("all is well", lambda: node.doctor() == {})

    def findings(old: str, new: str) -> dict[str, str]:
        node.edit(old, new)
        found = node.doctor()
        node.edit(new, old)
        return found

    assert findings("2001:db8:21::1", "2001:db8:21::2").keys() == {"address"}
    assert "line 2" in findings("2001:db8:21::1", "10.0.0.1")["settings"]
    assert findings("seeds = []", 'seeds = ["https://gone.example"]').keys() == {"seed"}
    delegation = '[network.delegations]\n"seed.example" = ["patient.example"]\n[parameters]'
    assert findings("[parameters]", delegation).keys() == {"delegation"}
    seeded = ("seeds = []", 'seeds = ["https://seed.example"]')
    assert "no way back" in findings(*seeded)["seed"]
    seed.clock_offset, seed.document["address"] = 400, "192.0.2.99"
    assert findings(*seeded).keys() == {"seed", "clock", "ipv4"}
    seed.document["network"]["copies"] = 2
    assert "copies 2" in findings(*seeded)["seed"]

    for files, cause in [
        (world.certify(node.domain, days=-1), "expired"),
        (world.certify("other.example"), "not valid for name"),
    ]:
        renew(node, files)
        eventually(cause, lambda: cause in node.doctor().get("certificate", ""))  # noqa: B023
    node.kill()
    assert "is it running?" in node.doctor()["node"]


def test_a_renewed_certificate_is_served_once_its_key_is_there(world: World) -> None:
    node = founder(world, "renewer", "2001:db8:22::1").start()
    trust = ssl.create_default_context(cafile=world.authority)

    def served() -> str:
        with inside(node.host), socket.create_connection((node.domain, 443)) as plain:
            der = trust.wrap_socket(plain, server_hostname=node.domain).getpeercert(True)
        return ssl.DER_cert_to_PEM_cert(der or b"")

    old, new = served(), world.certify(node.domain)
    renew(node, (new[0], world.certify(node.domain)[1]))
    eventually(
        "the mismatch is seen", lambda: served() == old and "old cert" in node.log.read_text()
    )
    renew(node, new)
    eventually("the new one is served", lambda: new[0].read_text().startswith(served()))


def test_a_full_or_damaged_disk_stops_the_node_with_the_cause(world: World) -> None:
    disk = world.folder / "cramped"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "disk", disk], check=True)
    node = founder(world, "cramped", "2001:db8:23::1").start()
    accepted = []
    for number in range(10_000):
        uri = f"{node.url}/{number}"
        try:
            if "records" not in node.call("/v1/posts", {"uri": uri, "tags": ["a"]}):
                break
        except ConnectionError:
            break
        accepted.append(uri)
    assert node.process.wait(30) == 2 and "the disk is full" in node.log.read_text()
    subprocess.run(["mount", "-o", "remount,size=64m", disk], check=True)
    node.start()
    eventually("all is stored", lambda: node.call("/v1/status")["outbox"] == 0)
    assert accepted and node.history("a") >= set(accepted)

    node.stop()
    database = disk / "tagring.db"
    whole = database.read_bytes()
    for damaged in (whole[: len(whole) // 2], whole[:4096] + b"\xff" * (len(whole) - 4096)):
        database.write_bytes(damaged)
        refusal = node.run("node")
        assert refusal.returncode == 2 and "it is damaged" in refusal.stderr
        assert database.read_bytes() == damaged
