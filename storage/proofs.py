"""Offline proofs that an entry is in a log (c2sp.org/tlog-proof)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from cowitness.common.errors import InvalidInput
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import MAX_NOTE_BYTES
from cowitness.signing.syntax import parse_base64, parse_decimal, parse_hash, parse_utf8, to_base64

MAX_PROOF_BYTES = 2 * MAX_NOTE_BYTES
MAX_PROOF_HASHES = 63

_HEADER = "c2sp.org/tlog-proof@v1"
_CODE = "bad-proof"


@dataclass(frozen=True, slots=True)
class InclusionProof:
    """`checkpoint` is the signed note, verbatim. Nothing vouches for `extra`."""

    index: int
    hashes: Sequence[bytes]
    checkpoint: bytes
    extra: bytes | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "hashes", tuple(self.hashes))

    @classmethod
    def parse(cls, data: bytes) -> InclusionProof:
        if len(data) > MAX_PROOF_BYTES:
            raise InvalidInput(_CODE, f"A proof has at most {MAX_PROOF_BYTES:,} bytes.")
        head, blank, checkpoint = data.partition(b"\n\n")
        header, *lines = parse_utf8(head, _CODE, "The proof").split("\n")
        if header != _HEADER:
            hint = "Proofs keep LF line ends. Copy the file as binary." if "\r" in header else ""
            raise InvalidInput(_CODE, f"A proof starts with the line {_HEADER}.", hint)
        if not blank:
            raise InvalidInput(_CODE, "The proof has no checkpoint.")
        extra = None
        if lines and lines[0].startswith("extra "):
            extra = parse_base64(lines.pop(0).removeprefix("extra "), _CODE, "The extra data")
        if not lines or not lines[0].startswith("index "):
            raise InvalidInput(_CODE, "The proof has no index line.")
        index = parse_decimal(lines.pop(0).removeprefix("index "), _CODE, "The proof's index")
        if len(lines) > MAX_PROOF_HASHES:
            raise InvalidInput(_CODE, f"A proof has at most {MAX_PROOF_HASHES} hashes.")
        hashes = [parse_hash(line, _CODE, "A hash of the proof") for line in lines]
        Checkpoint.peek(checkpoint)
        return cls(index, hashes, checkpoint, extra)

    def __bytes__(self) -> bytes:
        extra = [] if self.extra is None else [f"extra {to_base64(self.extra)}"]
        lines = [_HEADER, *extra, f"index {self.index}", *map(to_base64, self.hashes)]
        return "\n".join(lines).encode() + b"\n\n" + self.checkpoint
