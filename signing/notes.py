"""Signed notes (c2sp.org/signed-note) and their cosignatures (c2sp.org/tlog-cosignature)."""

from __future__ import annotations

import hashlib
import re
from dataclasses import dataclass, field

from cowitness.common.errors import InvalidInput, VerificationFailed
from cowitness.common.text import quoted, unfenced
from cowitness.signing.keys import KEY_BYTES, ML_DSA_KEY_BYTES, MlDsaKey, PublicKey, Signer
from cowitness.signing.syntax import (
    MAX_DECIMAL,
    parse_base64,
    parse_decimal,
    parse_hash,
    parse_utf8,
    to_base64,
)

MAX_NOTE_BYTES = 1 << 20
MAX_SIGNATURES = 100
MAX_NAME_CHARACTERS = 1024

_DASH = "\N{EM DASH}"
_SIGNATURE_TYPE = b"\x01"
_COSIGNATURE_TYPE = b"\x04"
_ML_DSA_COSIGNATURE_TYPE = b"\x06"
_KEY_ID_BYTES = 4
_TIMESTAMP_BYTES = 8
_NOT_IN_NAME = re.compile(r"[\s+\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_NOT_IN_NOTE = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")


@dataclass(frozen=True, slots=True)
class VerifierKey:
    """A public key with the name it signs under. A cosigner's signatures also carry a time."""

    name: str
    key: PublicKey
    cosigner: bool = False
    key_id: bytes = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        _check_name(self.name, "bad-key-name")
        digest = hashlib.sha256(self.name.encode() + b"\n" + self._typed_key()).digest()
        object.__setattr__(self, "key_id", digest[:_KEY_ID_BYTES])

    @classmethod
    def parse(cls, text: str) -> VerifierKey:
        parts = text.split("+", 2)
        if parts[:2] == ["PRIVATE", "KEY"]:
            raise InvalidInput("bad-key", "This is a private key.", "Give its verifier key.")
        if len(parts) != 3:
            raise InvalidInput(
                "bad-key",
                "A verifier key is a name, a key ID and a key, joined by '+'.",
                hint="A ledger prints its own with: cowitness key show",
            )
        name, key_id, encoded = parts
        typed = parse_base64(encoded, "bad-key", "The last part of the verifier key")
        kind, raw = typed[:1], typed[1:]
        if kind in (_SIGNATURE_TYPE, _COSIGNATURE_TYPE) and len(raw) == KEY_BYTES:
            vkey = cls(name, PublicKey(raw), cosigner=kind == _COSIGNATURE_TYPE)
        elif kind == _ML_DSA_COSIGNATURE_TYPE and len(raw) == ML_DSA_KEY_BYTES:
            vkey = cls(name, MlDsaKey(raw), cosigner=True)
        else:
            message = f"The key of {quoted(name)} is not an Ed25519 key, nor an ML-DSA-44 key."
            raise InvalidInput("bad-key", message)
        if vkey.key_id.hex() != key_id:
            raise InvalidInput(
                "bad-key",
                f"The key ID of {quoted(name)} does not match its name and key.",
                hint="Copy the whole line again from its owner.",
            )
        if not vkey.key.is_sound():
            raise InvalidInput("bad-key", f"The key of {quoted(name)} is not a sound Ed25519 key.")
        return vkey

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{to_base64(self._typed_key())}"

    def _typed_key(self) -> bytes:
        if isinstance(self.key, MlDsaKey):
            return _ML_DSA_COSIGNATURE_TYPE + self.key.raw
        return (_COSIGNATURE_TYPE if self.cosigner else _SIGNATURE_TYPE) + self.key.raw

    def verifies(self, text: str, signature: bytes) -> bool:
        if not self.cosigner:
            return self.key.verifies(text.encode(), signature)
        time = int.from_bytes(signature[:_TIMESTAMP_BYTES])
        message = (
            _subtree_message(text, time, self.name)
            if isinstance(self.key, MlDsaKey)
            else _cosigned_message(text, time)
        )
        if message is None or time > MAX_DECIMAL:
            return False
        return self.key.verifies(message, signature[_TIMESTAMP_BYTES:])


@dataclass(frozen=True, slots=True)
class Signature:
    """One signature line. It is unverified until `Note.verify` has passed."""

    name: str
    key_id: bytes
    value: bytes

    def __bytes__(self) -> bytes:
        return f"{_DASH} {self.name} {to_base64(self.key_id + self.value)}\n".encode()

    def names(self, vkey: VerifierKey) -> bool:
        return self.name == vkey.name and self.key_id == vkey.key_id


@dataclass(frozen=True, slots=True)
class Note:
    """A text and its signature lines, well formed but not yet verified."""

    text: str
    signatures: tuple[Signature, ...]

    @classmethod
    def parse(cls, data: bytes) -> Note:
        text, blank, lines = _decode(data).rpartition("\n\n")
        if not blank:
            raise InvalidInput("bad-note", "The note has no blank line before its signatures.")
        return cls(text + "\n", _parse_signatures(lines))

    def __bytes__(self) -> bytes:
        return self.text.encode() + b"\n" + b"".join(map(bytes, self.signatures))

    def signers(self, *vkeys: VerifierKey) -> list[VerifierKey]:
        """Like `verify`, but returns an empty list if none of `vkeys` signed."""
        signers: dict[PublicKey, VerifierKey] = {}
        for signature in dict.fromkeys(self.signatures):
            # A key ID is only a hint: two keys of one name may share it.
            named = [vkey for vkey in vkeys if signature.names(vkey)]
            if not named:
                continue
            signer = next((k for k in named if k.verifies(self.text, signature.value)), None)
            if signer is None:
                raise VerificationFailed(
                    "bad-signature",
                    f"The signature by {quoted(signature.name)} does not match the text.",
                    hint="The text or the signature was changed after signing.",
                )
            signers.setdefault(signer.key, signer)
        return list(signers.values())

    def verify(self, *vkeys: VerifierKey) -> list[VerifierKey]:
        """Those of `vkeys` that signed, each public key once. Lines by other keys are ignored.

        Raises `bad-signature` if a line by one of them fails, and `unknown-key` if none signed.
        """
        signers = self.signers(*vkeys)
        if not signers:
            raise self.unknown_key()
        return signers

    def unknown_key(self) -> VerificationFailed:
        found = ", ".join(f"{quoted(s.name)} (key {s.key_id.hex()})" for s in self.signatures[:3])
        return VerificationFailed(
            "unknown-key",
            f"No trusted key signed this. It names {found}.",
            hint="Check that you hold the right key for this log.",
        )

    def cosigned_at(self, cosigner: VerifierKey) -> int:
        """The latest time, in Unix seconds, at which `cosigner` verifiably signed.

        It is 0 if an ML-DSA-44 cosigner chose to state no time.
        """
        if not cosigner.cosigner:
            raise InvalidInput("bad-key", f"{quoted(cosigner.name)} is not a cosigner's key.")
        self.verify(cosigner)
        return max(
            int.from_bytes(s.value[:_TIMESTAMP_BYTES]) for s in self.signatures if s.names(cosigner)
        )

    def merge(self, lines: bytes) -> Note:
        """This note with more signature lines, unverified. A line replaces any by the same key."""
        added = _parse_signatures(_decode(lines))
        merged = {(s.name, s.key_id): s for s in self.signatures + added}
        return Note.parse(bytes(Note(self.text, tuple(merged.values()))))

    def only(self, *vkeys: VerifierKey) -> Note:
        """This note with just the lines by `vkeys`, verified."""
        self.verify(*vkeys)
        ours = (s for s in dict.fromkeys(self.signatures) if any(map(s.names, vkeys)))
        return Note(self.text, tuple(ours))


def pasted_note(text: str) -> bytes:
    """Repairs a note that was copied by hand: drops padding, and restores the last newline."""
    lines = map(str.strip, unfenced(text).strip().split("\n"))
    return "\n".join(lines).encode(errors="replace") + b"\n"


def sign_note(text: str, name: str, *keys: Signer) -> bytes:
    """The whole note: `text`, which ends in a newline, signed under `name` by each key."""
    _check_text(text)
    _check_count(len(keys))
    message = text.encode()
    lines = [Signature(name, VerifierKey(name, k.public).key_id, k.sign(message)) for k in keys]
    note = message + b"\n" + b"".join(map(bytes, lines))
    _check_size(note)
    return note


def cosign(text: str, name: str, key: Signer, time: int) -> bytes:
    """One cosignature/v1 line over a checkpoint's text, made at `time` in Unix seconds."""
    _check_text(text)
    if not 0 < time <= MAX_DECIMAL:
        raise InvalidInput("bad-time", f"A cosignature cannot be dated {time}.")
    key_id = VerifierKey(name, key.public, cosigner=True).key_id
    value = time.to_bytes(_TIMESTAMP_BYTES) + key.sign(_cosigned_message(text, time))
    return bytes(Signature(name, key_id, value))


def _cosigned_message(text: str, time: int) -> bytes:
    return f"cosignature/v1\ntime {time}\n{text}".encode()


def _subtree_message(text: str, time: int, cosigner: str) -> bytes | None:
    """What ML-DSA-44 signs of a checkpoint. None for a text that this format cannot hold."""
    try:
        origin, size, root, _ = text.split("\n", 3)
        signer, log = (bytes([len(name)]) + name for name in (cosigner.encode(), origin.encode()))
        end = parse_decimal(size, "bad-note", "The size")
        tree = bytes(8) + end.to_bytes(8) + parse_hash(root, "bad-note", "The root")
    except (ValueError, InvalidInput):
        return None
    return b"subtree/v1\n\0" + signer + time.to_bytes(_TIMESTAMP_BYTES) + log + tree


def _decode(data: bytes) -> str:
    _check_size(data)
    text = parse_utf8(data, "bad-note", "The note")
    _check_text(text)
    return text


def _parse_signatures(block: str) -> tuple[Signature, ...]:
    _check_count(block.count("\n"))
    signatures = []
    for line in block.split("\n")[:-1]:
        words = line.split(" ", 2)
        if len(words) != 3 or words[0] != _DASH:
            raise InvalidInput("bad-note", f"This is not a signature line: {quoted(line)}.")
        _check_name(words[1], "bad-note")
        data = parse_base64(words[2], "bad-note", "A signature")
        if len(data) <= _KEY_ID_BYTES:
            raise InvalidInput("bad-note", f"The signature by {quoted(words[1])} is empty.")
        signatures.append(Signature(words[1], data[:_KEY_ID_BYTES], data[_KEY_ID_BYTES:]))
    return tuple(signatures)


def _check_size(note: bytes) -> None:
    if len(note) > MAX_NOTE_BYTES:
        raise InvalidInput("bad-note", f"A note has at most {MAX_NOTE_BYTES:,} bytes.")


def _check_count(count: int) -> None:
    if not 1 <= count <= MAX_SIGNATURES:
        raise InvalidInput("bad-note", f"A note has 1 to {MAX_SIGNATURES} signatures, not {count}.")


def _check_text(text: str) -> None:
    if found := _NOT_IN_NOTE.search(text):
        hint = "Signed notes keep LF line ends. Copy the file as binary." if "\r" in text else ""
        raise InvalidInput("bad-note", f"A note may not hold the character {found[0]!r}.", hint)
    if not text.endswith("\n"):
        raise InvalidInput("bad-note", "The note does not end in a newline.")


def _check_name(name: str, code: str) -> None:
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or _NOT_IN_NAME.search(name):
        raise InvalidInput(
            code,
            f"{quoted(name)} cannot name a key.",
            hint=f"A name has 1 to {MAX_NAME_CHARACTERS:,} characters, and no spaces, control "
            "characters or '+', such as example.com/ledger.",
        )
