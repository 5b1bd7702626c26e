"""A batch: a relay's signed word on which records of a tag come next."""

from dataclasses import dataclass, replace
from typing import Any

from .. import forms
from ..circle import hashed
from ..confirm import DAY
from ..identity import Network, Origin, read_origin
from ..records import Record, read_signature
from ..signatures import Signer, verify


@dataclass(frozen=True)
class Batch:
    relay: Origin
    tag: str
    number: int
    within_ms: int
    hashes: tuple[str, ...] = ()
    key: str = ""
    signature: str = ""

    def text(self, network: str) -> str:
        lines = ["tagring-batch-1", network, self.relay.domain, self.relay.url, self.key, self.tag]
        return "\n".join([*lines, str(self.number), str(self.within_ms), *self.hashes])

    def signed(self, records: list[Record], signer: Signer, network: str) -> "Batch":
        hashes = tuple(record_hash(record, network) for record in records)
        batch = replace(self, hashes=hashes, key=signer.key)
        return replace(batch, signature=signer.sign(batch.text(network)).hex())

    def verify(self, network: str) -> None:
        verify(self.key, bytes.fromhex(self.signature), self.text(network))


def record_hash(record: Record, network: str) -> str:
    return hashed(record.text(network).encode() + bytes.fromhex(record.signature))


def read_batch(network: Network, value: Any) -> Batch:
    batch = read_unsigned_batch(
        value,
        hashes=lambda hashes: tuple(forms.list_of(forms.hex256)(hashes)),
        key=forms.hex256,
        signature=read_signature,
    )
    network.check_url(batch.relay)
    return batch


def read_unsigned_batch(value: Any, **more: forms.Form[Any]) -> Batch:
    return forms.struct(
        Batch,
        relay=read_origin,
        tag=forms.tag,
        number=forms.integer(),
        within_ms=forms.integer(0, DAY),
        **more,
    )(value)
