"""Ed25519, and the signatures of requests (spec/requests.md)."""

import re
from base64 import b64decode, b64encode
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from .errors import Refusal, require

MAX_AGE_SECONDS = 300
NONCE = "[A-Za-z0-9_-]{16,64}"
COMPONENTS = '("@method" "@target-uri" "content-digest" "tagring-network")'
SIGNATURE_INPUT = re.compile(
    f"tagring={re.escape(COMPONENTS)};created=(0|[1-9][0-9]{{0,15}})"
    f';nonce="({NONCE})";keyid="([0-9a-f]{{64}})"'
)
SIGNATURE = re.compile("tagring=:([A-Za-z0-9+/]{85}[AQgw]==):")

# ID-6: the field's prime, and the y of each point of small order.
P = 2**255 - 19
ORDER_8 = 0x05FC536D880238B13933C6D305ACDFD5F098EFF289F4C345B027B2C28F95E826
SMALL_ORDER = {0, 1, P - 1, ORDER_8, P - ORDER_8}

Headers = dict[str, str]


class Signer:
    def __init__(self, secret_key: str) -> None:
        self.secret = Ed25519PrivateKey.from_private_bytes(bytes.fromhex(secret_key))
        self.key = self.secret.public_key().public_bytes_raw().hex()

    def sign(self, text: str) -> bytes:
        return self.secret.sign(text.encode())

    def sign_request(
        self, target: str, body: bytes, network: str, created: int, nonce: str
    ) -> Headers:
        parameters = f'{COMPONENTS};created={created};nonce="{nonce}";keyid="{self.key}"'
        headers = {
            "content-digest": content_digest(body),
            "tagring-network": network,
            "signature-input": f"tagring={parameters}",
        }
        signature = self.sign(signature_base(target, headers))
        return headers | {"signature": f"tagring=:{b64encode(signature).decode()}:"}


def verify(key: str, signature: bytes, text: str) -> None:
    """ID-6. OpenSSL checks S and the equation, but not these points."""
    for point in (bytes.fromhex(key), signature[:32]):
        y = int.from_bytes(point, "little") % 2**255
        require(y < P and y not in SMALL_ORDER, "bad_signature", "a point is not allowed")
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(key)).verify(signature, text.encode())
    except InvalidSignature as error:
        raise Refusal("bad_signature", f"the signature does not cover {text!r}") from error


def verify_request(
    target: str, body: bytes, headers: Headers, network: str, now: int
) -> tuple[str, int, str]:
    """SIG-2 to SIG-4. Returns the key, `created` and the nonce."""
    parameters = SIGNATURE_INPUT.fullmatch(headers.get("signature-input", ""))
    signature = SIGNATURE.fullmatch(headers.get("signature", ""))
    if not parameters or not signature or "tagring-network" not in headers:
        raise Refusal("bad_signature", "a signature header is missing or ill-formed")
    digest = content_digest(body)
    require(headers.get("content-digest") == digest, "bad_signature", f"expected {digest}")
    created, nonce, key = parameters.groups()
    verify(key, b64decode(signature[1]), signature_base(target, headers))
    require(headers["tagring-network"] == network, "wrong_network", f"this is {network}")
    require(is_fresh(int(created), now), "stale", f"the time here is {now} ms")
    return key, int(created), nonce


def is_fresh(created: int, now: int) -> bool:
    return abs(created - now // 1000) <= MAX_AGE_SECONDS


def signature_base(target: str, headers: Headers) -> str:
    return (
        '"@method": POST\n'
        f'"@target-uri": {target}\n'
        f'"content-digest": {headers["content-digest"]}\n'
        f'"tagring-network": {headers["tagring-network"]}\n'
        f'"@signature-params": {headers["signature-input"].removeprefix("tagring=")}'
    )


def content_digest(body: bytes) -> str:
    return f"sha-256=:{b64encode(sha256(body).digest()).decode()}:"
