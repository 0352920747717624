"""Checkpoints (c2sp.org/tlog-checkpoint): a log's signed statement of its size and root."""

from __future__ import annotations

from dataclasses import dataclass

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.common.text import quoted
from cowitness.signing.keys import Signer
from cowitness.signing.notes import Note, VerifierKey, sign_note
from cowitness.signing.syntax import HASH_BYTES, MAX_DECIMAL, parse_decimal, parse_hash, to_base64


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A log's name, its number of entries, and the root hash of its Merkle tree."""

    origin: str
    size: int
    root: bytes

    def __post_init__(self) -> None:
        if not self.origin or "\n" in self.origin:
            raise InvalidInput("bad-checkpoint", "A checkpoint's origin is one line, not empty.")
        if not 0 <= self.size <= MAX_DECIMAL:
            raise InvalidInput("bad-checkpoint", f"A tree cannot have {self.size} entries.")
        if len(self.root) != HASH_BYTES:
            raise InvalidInput("bad-checkpoint", f"A root has 32 bytes, not {len(self.root)}.")

    def sign(self, *keys: Signer) -> bytes:
        """The signed note. Every key signs under the origin's name."""
        text = f"{self.origin}\n{self.size}\n{to_base64(self.root)}\n"
        return sign_note(text, self.origin, *keys)

    @classmethod
    def peek(cls, note: bytes) -> Checkpoint:
        """What the note says, with no signature checked."""
        return cls._from_text(Note.parse(note).text)

    @classmethod
    def open(cls, note: bytes, *vkeys: VerifierKey, origin: str | None = None) -> Checkpoint:
        """What the note says, provided that one of `vkeys` signed it as the log.

        The origin must be that key's name, or `origin` for a log that is not named like its key.
        Cosigners among `vkeys` are checked too, but never stand in for the log.
        """
        parsed = Note.parse(note)
        logs = [vkey.name for vkey in parsed.signers(*vkeys) if not vkey.cosigner]
        if not logs:
            raise parsed.unknown_key()
        checkpoint = cls._from_text(parsed.text)
        expected = logs if origin is None else [origin]
        if checkpoint.origin not in expected:
            raise VerificationFailed(
                "wrong-origin",
                f"The checkpoint is of {quoted(checkpoint.origin)}, not {quoted(expected[0])}.",
            )
        return checkpoint

    @classmethod
    def _from_text(cls, text: str) -> Checkpoint:
        lines = text.split("\n", 3)
        if len(lines) < 4 or "\n\n" in text:
            raise InvalidInput(
                "bad-checkpoint",
                "A checkpoint has an origin, a size and a root, a line each, and no blank line.",
            )
        return cls(
            lines[0],
            parse_decimal(lines[1], "bad-checkpoint", "The checkpoint's size"),
            parse_hash(lines[2], "bad-checkpoint", "The checkpoint's root"),
        )
