"""A small internet: hosts in network namespaces on one bridge, names, and a CA."""

import ctypes
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

WATCHDOG = 90
ETHERNET_HEADER = 14
ROOT_CA, ISSUING_CA = "Test CA", "Test issuer"
# Brings a certificate to about 1,300 bytes, as with an RSA key and a public CA's extensions.
PADDING = x509.UnrecognizedExtension(x509.ObjectIdentifier("2.999.1"), bytes(950))
DOCUMENTATION = ["2001:db8::/32", "3fff::/20", "192.0.2.0/24", "198.51.100.0/24", "203.0.113.0/24"]


def ip(*commands: str, host: str = "") -> None:
    batch = ["ip", *(["-netns", host] if host else []), "-batch", "-"]
    subprocess.run(batch, input="\n".join(commands), text=True, check=True)


def sent_by(host: str) -> int:
    """The bytes of its packets, from their IP headers on."""
    size, packets = Path("/proc/net/dev").read_text().split(f"to-{host}:")[1].split()[:2]
    return int(size) - ETHERNET_HEADER * int(packets)


def eventually(what: str, holds: Callable[[], object], within: float = WATCHDOG) -> float:
    """Returns the seconds that it took."""
    began = time.monotonic()
    while not holds():
        assert time.monotonic() < began + within, f"it never came about that {what}"
        time.sleep(max(0.1, (time.monotonic() - began) / 50))
    return time.monotonic() - began


@contextmanager
def inside(host: str) -> Iterator[None]:
    """Sockets and processes that this thread makes meanwhile are the host's."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{host}") as away:
        assert setns(away.fileno(), 0) == 0
        try:
            yield
        finally:
            assert setns(home.fileno(), 0) == 0


def attach(device: str, addresses: list[str], host: str = "") -> None:
    """Every other address of these families is on the link."""
    families = {ip_address(address).version for address in addresses}
    ip(
        "link set lo up",
        f"link set {device} up",
        *(f"address add {a} dev {device} {'nodad' if ':' in a else ''}" for a in addresses),
        *(f"route replace {'::/0' if v == 6 else '0.0.0.0/0'} dev {device}" for v in families),
        host=host,
    )


class World:
    def __init__(self, folder: Path) -> None:
        assert os.getpid() == 1, "run these tests with .ci/public, which confines them"
        self.folder = folder
        self.processes: list[subprocess.Popen[bytes]] = []
        self.hosts = folder / "hosts"
        self.hosts.write_text("127.0.0.1 localhost\n")
        (folder / "resolv.conf").write_text("nameserver 127.0.0.1\n")
        for mount in (
            ["-t", "tmpfs", "run", "/run"],
            ["--bind", str(self.hosts), "/etc/hosts"],
            ["--bind", str(folder / "resolv.conf"), "/etc/resolv.conf"],
        ):
            subprocess.run(["mount", *mount], check=True)
        for bridge in ("near", "far"):
            ip(f"link add name {bridge} type bridge mcast_snooping 0")
            ip(f"link set {bridge} address 02:00:00:00:00:0{len(bridge)} up")
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.authority = folder / "ca.pem"
        self.authority.write_bytes(self.sign(ROOT_CA, self.key, ROOT_CA, self.key))
        self.issuer = ec.generate_private_key(ec.SECP256R1())
        self.intermediate = self.sign(ISSUING_CA, self.issuer, ROOT_CA, self.key)

    def add_host(self, host: str, addresses: list[str]) -> None:
        ip(
            f"netns add {host}",
            # Without offloading, its counters are those of a real link with an MTU of 1,500.
            f"link add name to-{host} type veth peer name eth0 gso_max_segs 1 netns {host}",
            f"link set to-{host} master near up",
        )
        attach("eth0", addresses, host)

    def add_name(self, domain: str, addresses: list[str]) -> None:
        with self.hosts.open("a") as hosts:
            hosts.writelines(f"{address} {domain}\n" for address in addresses)

    def move(self, hosts: list[str], bridge: str) -> None:
        ip(*(f"link set to-{host} master {bridge}" for host in hosts))

    def spawn(self, host: str, command: list[str], log: Path) -> subprocess.Popen[bytes]:
        with inside(host), log.open("ab") as output:
            self.processes.append(subprocess.Popen(command, stdout=output, stderr=output))
        return self.processes[-1]

    def certify(self, domain: str, trusted: bool = True, days: int = 1) -> tuple[Path, Path]:
        """A new certificate with its issuer's, and its key."""
        key = ec.generate_private_key(ec.SECP256R1())
        stem = self.folder / f"{domain}-{os.urandom(4).hex()}"
        paths = Path(f"{stem}.pem"), Path(f"{stem}.key")
        leaf = self.sign(domain, key, ISSUING_CA, self.issuer if trusted else key, days)
        paths[0].write_bytes(leaf + self.intermediate)
        paths[1].touch(0o600)
        paths[1].write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        return paths

    @staticmethod
    def sign(
        name: str,
        key: ec.EllipticCurvePrivateKey,
        issuer: str,
        signer: ec.EllipticCurvePrivateKey,
        days: int = 1,
    ) -> bytes:
        now, ca = datetime.now(UTC), issuer == ROOT_CA
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(days=9),
            not_valid_after=now + timedelta(days=days),
        ).add_extension(x509.BasicConstraints(ca, None), critical=True)
        builder = builder.add_extension(PADDING, critical=False)
        if not ca:
            builder = builder.add_extension(
                x509.SubjectAlternativeName([x509.DNSName(name)]), False
            )
        return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)
