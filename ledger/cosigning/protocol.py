"""The tlog-witness request format and limits, shared by the cosigner and its client."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

from cowitness.common.errors import InvalidInput, Refused
from cowitness.signing.syntax import parse_decimal, parse_hash, parse_utf8, to_base64

MAX_BODY_BYTES = 1 << 17
MAX_PROOF_HASHES = 63
SIZE_CONTENT_TYPE = "text/x.tlog.size"

_CODE = "bad-request"


class WrongOldSize(Refused):
    """The request's proof starts from another size than the one last cosigned, which is `size`."""

    def __init__(self, size: int) -> None:
        super().__init__(
            "wrong-old-size",
            f"The last checkpoint cosigned has size {size}.",
            hint="Send a proof from that size.",
        )
        self.size = size


@dataclass(frozen=True, slots=True)
class AddCheckpoint:
    """The body of add-checkpoint: a signed checkpoint, and a proof that it extends size `old`."""

    old: int
    proof: Sequence[bytes]
    checkpoint: bytes

    @classmethod
    def parse(cls, body: bytes) -> AddCheckpoint:
        if len(body) > MAX_BODY_BYTES:
            raise InvalidInput(_CODE, f"A request has at most {MAX_BODY_BYTES:,} bytes.")
        head, blank, checkpoint = body.partition(b"\n\n")
        first, *lines = parse_utf8(head, _CODE, "The request").split("\n")
        if not blank or not first.startswith("old "):
            raise InvalidInput(
                _CODE, "A request is 'old SIZE', a proof, a blank line and a checkpoint."
            )
        if len(lines) > MAX_PROOF_HASHES:
            raise InvalidInput(_CODE, f"A proof has at most {MAX_PROOF_HASHES} hashes.")
        old = parse_decimal(first.removeprefix("old "), _CODE, "The old size")
        return cls(old, [parse_hash(line, _CODE, "A proof line") for line in lines], checkpoint)

    def __bytes__(self) -> bytes:
        head = "\n".join([f"old {self.old}", *map(to_base64, self.proof)])
        return head.encode() + b"\n\n" + self.checkpoint


def origin_hash(origin: str) -> str:
    """How a log is named in a monitoring URL."""
    return hashlib.sha256(origin.encode()).hexdigest()
