"""Nodes, set up as docs/operating.md tells an operator to."""

import json
import os
import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, field
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from world import DOCUMENTATION, WATCHDOG, World, eventually, inside

TAGRING = os.environ["TAGRING"]
ROOT = Path(__file__).parents[4]
LOCAL_PORT = 7401


@dataclass
class Node:
    world: World
    host: str
    domain: str
    program: str = TAGRING
    port: int = LOCAL_PORT
    process: subprocess.Popen[bytes] = field(init=False)

    @property
    def dir(self) -> Path:
        return self.world.folder / self.host

    @property
    def log(self) -> Path:
        return self.world.folder / f"{self.host}.log"

    @property
    def url(self) -> str:
        return f"https://{self.domain}"

    def init(self, *options: object, quick: bool = True) -> "Node":
        usual = ["--domain", self.domain, "--local-listen", f"127.0.0.1:{self.port}"]
        usual += [
            "--authorities",
            str(self.world.authority),
            *(f"--allow={r}" for r in DOCUMENTATION),
        ]
        done = self.run("init", *usual, *options, *(["--round-ms=400"] if quick else []))
        assert done.returncode == 0, done.stderr
        if quick:
            self.edit("timeout_ms = 5000", "timeout_ms = 1500")
        return self

    def tls(self, trusted: bool = True) -> list[object]:
        certificate, key = self.world.certify(self.domain, trusted)
        return ["--tls-certificate", certificate, "--tls-key", key]

    def edit(self, old: str, new: str) -> None:
        settings = self.dir / "tagring.toml"
        assert old in settings.read_text()
        settings.write_text(settings.read_text().replace(old, new))

    def delegate(self, host: str) -> None:
        with (self.dir / "tagring.toml").open("a") as settings:
            settings.write(f'[network.delegations]\n"{host}" = ["{self.domain}"]\n')

    def start(self, *wrapper: str) -> "Node":
        command = [*wrapper, self.program, "node", "--dir", str(self.dir)]
        self.process = self.world.spawn(self.host, command, self.log)
        eventually(f"{self.host} is up", self.is_up)
        return self

    def is_up(self) -> bool:
        assert self.process.poll() is None, self.log.read_text()
        try:
            return bool(self.call("/v1/status"))
        except ConnectionError:
            return False

    def stop(self) -> None:
        self.process.terminate()
        assert self.process.wait(30) == 0

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def run(self, command: str, *options: object) -> subprocess.CompletedProcess[str]:
        line = [self.program, command, "--dir", str(self.dir), *map(str, options)]
        with inside(self.host):
            return subprocess.run(line, capture_output=True, text=True, check=False)

    def fetch(self, path: str, body: object = None) -> bytes:
        headers = {"Authorization": f"Bearer {(self.dir / 'token').read_text().strip()}"}
        connection = HTTPConnection("127.0.0.1", self.port, timeout=60)
        with inside(self.host):
            connection.connect()
        text = None if body is None else json.dumps(body)
        connection.request("POST" if text else "GET", path, text, headers)
        answer = connection.getresponse().read()
        connection.close()
        return answer

    def call(self, path: str, body: object = None) -> Any:
        return json.loads(self.fetch(path, body))

    def positions(self) -> Any:
        return self.call("/v1/status")["positions"]

    def known(self) -> set[tuple[str, str]]:
        """The domains and addresses of the others in its tables."""
        peers = [peer for p in self.positions() for peer in [p["predecessor"], *p["successors"]]]
        return {(p["domain"], p["address"]) for p in peers if p and p["domain"] != self.domain}

    def publish(self, uri: str, *tags: str) -> str:
        answer = self.call("/v1/posts", {"uri": uri, "tags": tags})
        assert "records" in answer, answer
        return uri

    def subscribe(self, tag: str) -> None:
        def call() -> Any:
            return self.call("/v1/subscribe", {"tags": [tag]})["subscriptions"]

        eventually("the subscription is in force", lambda: all(s["in_force"] for s in call()))

    def history(self, tag: str) -> set[str]:
        page = self.call(f"/v1/history?tag={tag}&limit=256")
        return {post["uri"] for post in page.get("posts", [])}

    def events(self, after: str = "") -> list[str]:
        page = self.call("/v1/events" + (after and f"?after={after}"))
        uris = [event["uri"] for event in page["events"]]
        return uris and uris + self.events(page["cursor"])

    def requests(self) -> Counter[str]:
        """How many it has `received` from peers, and how many of each operation."""
        total, pattern = Counter[str](), r'received_total{operation="(\w+)".* (\d+)'
        for operation, number in re.findall(pattern, self.fetch("/metrics").decode()):
            total.update({"received": int(number), operation: int(number)})
        return total

    def held(self) -> set[bytes]:
        """The IDs of the records that it keeps for the storage ring."""
        return set(self.query("SELECT id FROM records WHERE shelf = 1"))

    def query(self, sql: str) -> list[Any]:
        with closing(sqlite3.connect(f"file:{self.dir}/tagring.db?mode=ro", uri=True)) as database:
            return [value for (value,) in database.execute(sql)]

    def peak_mib(self) -> int:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) >> 10

    def doctor(self) -> dict[str, str]:
        """The checks that fail."""
        done = self.run("doctor", "--json")
        checks = json.loads(done.stdout)["checks"]
        failed = {c["check"]: c["detail"] for c in checks if c["verdict"] == "fail"}
        assert done.returncode == bool(failed)
        return failed


def start_nginx(world: World, host: str, domain: str, upstream: str, more: str = "") -> None:
    """With the manual's own example, and `more` directives."""
    (server,) = re.findall(
        "```nginx\n(.*?)```", (ROOT / "docs/operating.md").read_text(), re.DOTALL
    )
    for name, path in zip(["fullchain", "privkey"], world.certify(domain), strict=True):
        server = re.sub(f"/etc/\\S*{name}.pem", str(path), server)
    server = server.replace("tags.example.org", domain).replace("127.0.0.1:7400", upstream)
    stem = world.folder / f"nginx-{host}"
    kinds = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
    paths = "".join(f"{kind}_temp_path {stem}-{kind}; " for kind in kinds)
    Path(f"{stem}.conf").write_text(
        f"daemon off; master_process off; pid {stem}.pid; events {{}}\n"
        f"http {{ access_log off; {more} {paths}\n{server} }}"
    )
    world.spawn(host, ["nginx", "-e", "stderr", "-c", f"{stem}.conf"], Path(f"{stem}.log"))


def stored(nodes: list[Node], within: float = WATCHDOG) -> float:
    return eventually(
        "all is stored", lambda: not any(n.call("/v1/status")["outbox"] for n in nodes), within
    )


def are_ideal(nodes: list[Node], depth: int | None = None) -> bool:
    """Whether these nodes, and no others, form both rings. `depth` limits the lists compared."""
    tables = [node.positions() for node in nodes]
    if any(len({p["ring"] for p in table}) < 2 for table in tables):
        return False
    everyone = sorted((p for table in tables for p in table), key=lambda p: p["id"])
    for ring in ("relay", "storage"):
        positions = [p for p in everyone if p["ring"] == ring]
        ids = [p["id"] for p in positions]
        for place, position in enumerate(positions):
            others = ids[place + 1 :] + ids[:place]
            listed = [peer["id"] for peer in position["successors"]]
            if listed[:depth] != others[:depth]:
                return False
            if not position["joined"] or (position["predecessor"] or {}).get("id") != others[-1]:
                return False
    return True
