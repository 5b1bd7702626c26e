"""A scripted peer with a domain, a certificate and a key. It says whatever a test wants."""

import json
import os
import socket
import ssl
import threading
import time
from base64 import b64encode
from hashlib import sha256
from http.client import HTTPSConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from world import World, attach

COMPONENTS = '("@method" "@target-uri" "content-digest" "tagring-network")'
Json = dict[str, Any]


def name(domain: str) -> Json:
    return {"domain": domain, "url": f"https://{domain}"}


def peer(domain: str, address: str) -> Json:
    """The position with index 0."""
    packed = ip_address(address).packed
    net = packed[:6] + bytes(2) if len(packed) == 16 else bytes(4) + packed[:3] + bytes(1)
    a, d = (sha256(part + b"\0").digest() for part in (net, domain.encode()))
    return name(domain) | {"id": (a[:8] + d[:16] + a[8:16]).hex(), "index": 0, "address": address}


class Visitor:
    def __init__(self, world: World, domain: str, address: str, copies: int = 4) -> None:
        self.domain, self.address = domain, address
        self.secret = Ed25519PrivateKey.generate()
        self.trust = ssl.create_default_context(cafile=world.authority)
        network = {"name": "public", "kind": "public", "prefix_bits": 48, "kappa": 16}
        self.document: Json = name(domain) | {
            "address": address,
            "key": self.key,
            "former_keys": [],
            "network": network | {"copies": copies},
            "versions": ["0.2"],
            "profiles": ["client"],
        }
        # For each path: a JSON object, the URL to redirect to, or a status.
        self.pages: dict[str, Json | str | int] = {"/v1/node": self.document}
        self.clock_offset = 0
        attach("near", [address])
        world.add_name(domain, [address])
        self.serve(world)

    @property
    def key(self) -> str:
        return self.secret.public_key().public_bytes_raw().hex()

    def serve(self, world: World) -> None:
        visitor, context = self, ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(*world.certify(self.domain))

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def do_GET(self) -> None:
                self.rfile.read(int(self.headers.get("Content-Length", 0)))
                page = visitor.pages.get(self.path, 404)
                body = json.dumps(page).encode()
                status = 302 if isinstance(page, str) else 200
                self.send_response_only(page if isinstance(page, int) else status)
                self.send_header("Date", self.date_time_string(time.time() + visitor.clock_offset))
                self.send_header("Content-Length", str(len(body)))
                self.send_header("Connection", "close")
                if isinstance(page, str):
                    self.send_header("Location", page)
                self.end_headers()
                self.wfile.write(body)

            do_POST = do_GET

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6
            request_queue_size = 128

            def handle_error(self, *_: object) -> None:
                """Nodes break off the handshake when the certificate is not the one they want."""

        server = Server((self.address, 443), Handler)
        server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def sign(self, target: str, body: bytes, network: str = "public", age: int = 0) -> Json:
        created, nonce = int(time.time()) - age, os.urandom(12).hex()
        parameters = f'{COMPONENTS};created={created};nonce="{nonce}";keyid="{self.key}"'
        digest = f"sha-256=:{b64encode(sha256(body).digest()).decode()}:"
        base = (
            f'"@method": POST\n"@target-uri": {target}\n"content-digest": {digest}\n'
            f'"tagring-network": {network}\n"@signature-params": {parameters}'
        )
        return {
            "content-type": "application/json",
            "content-digest": digest,
            "tagring-network": network,
            "signature-input": f"tagring={parameters}",
            "signature": f"tagring=:{b64encode(self.secret.sign(base.encode())).decode()}:",
        }

    def body(self, fields: Json) -> bytes:
        return json.dumps({"from": name(self.domain)} | fields).encode()

    def ask(self, to: str, operation: str, fields: Json, headers: Json | None = None) -> Any:
        body, path = self.body(fields), f"/v1/{operation}"
        connection = HTTPSConnection(to, source_address=(self.address, 0), context=self.trust)
        connection.request("POST", path, body, headers or self.sign(f"https://{to}{path}", body))
        answer = json.load(connection.getresponse())
        connection.close()
        return answer

    def post(self, uri: str, tag: str) -> Json:
        source, version = name(self.domain), int(time.time() * 1000)
        lines = [
            "tagring-record-1",
            "public",
            "post",
            tag,
            version,
            *source.values(),
            self.key,
            uri,
        ]
        signature = self.secret.sign("\n".join(map(str, lines)).encode()).hex()
        fields = {"kind": "post", "uri": uri, "tag": tag, "version": version, "origin": source}
        return fields | {"key": self.key, "signature": signature}

    def entry(self, domain: str, address: str) -> Json:
        """For a member with this key, and a default host's five positions."""
        version, packed = int(time.time() * 1000), ip_address(address).packed.hex()
        lines = ["tagring-entry-1", "public", *name(domain).values(), packed, self.key, version]
        signature = self.secret.sign("\n".join(map(str, [*lines, "0", "0,1,2,3"])).encode()).hex()
        fields = {"address": address, "key": self.key, "version": version, "signature": signature}
        return name(domain) | fields | {"relay": [0], "storage": [0, 1, 2, 3]}

    def store(self, to: str, *records: Json) -> Any:
        answer = self.ask(to, "store", {"ring": "storage", "level": 0, "records": records})
        return answer.get("results", answer)
