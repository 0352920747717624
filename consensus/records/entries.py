"""Statements, and the entries that give them a place in the log."""

from __future__ import annotations

import re
from binascii import unhexlify
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Final, Generic, TypeGuard, TypeVar, cast

from pydantic import ValidationError

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.model import invalid
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.records.admin import Genesis, Upgrade
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.kinds import KINDS
from cowitness.signing.canonical import parse_json
from cowitness.signing.envelope import Envelope, Verified
from cowitness.signing.keys import PublicKey, Signer
from cowitness.signing.passkeys import parse_key

R_co = TypeVar("R_co", bound=Record, covariant=True)
R = TypeVar("R", bound=Record)

NO_PREVIOUS = bytes(32)

Parts = tuple[int, int, bytes, Envelope, bytes]
"""An entry's index, time, previous hash, unverified envelope and bytes."""

_NAMES_RULES = re.compile(r"application/vnd\.cowitness\.(genesis|upgrade)\.v[0-9]+\+json")
_ENTRY = re.compile(
    rb"cowitness/1 (0|[1-9][0-9]{0,14}) (0|[1-9][0-9]{0,15}) ([0-9a-f]{64})\n"
    rb"([!-~]{1,100})\n"
    rb"(?:ed25519:([0-9a-f]{64}) ([0-9a-f]{128})|(passkey:[!-~]+) ((?:[0-9a-f]{2})+))\n"
)


@dataclass(slots=True)
class Statement(Generic[R_co]):
    """A record whose signature holds. Its fields are `Final`, as a frozen class is slow to make."""

    envelope: Final[Verified]
    record: Final[R_co]  # type: ignore[misc]
    id: Final[str]
    subjects: tuple[str, ...] = field(init=False)
    """Its record's, which the rules ask for at every step."""

    def __post_init__(self) -> None:
        self.subjects = self.record.subjects()

    @staticmethod
    def sign(record: R, key: Signer) -> Statement[R]:
        payload = record.payload()
        check_size(payload)
        envelope = Envelope.sign(record.payload_type(record.rulebook()), payload, key)
        return Statement(envelope, record, envelope.digest())

    @staticmethod
    def open(envelope: Verified) -> Statement[Record]:
        return Statement(envelope, _read_record(envelope), envelope.digest())


@dataclass(slots=True)
class Entry(Statement[R_co]):
    """A statement in the log. `time` is in microseconds since 1970, and `raw` is what is stored."""

    index: Final[int]
    time: Final[int]
    previous: Final[bytes]
    raw: Final[bytes]

    @staticmethod
    def place(statement: Statement[R], index: int, time: int, previous: bytes) -> Entry[R]:
        envelope = statement.envelope
        header = (
            f"cowitness/1 {index} {time} {previous.hex()}\n"
            f"{envelope.payload_type}\n"
            f"{envelope.key} {envelope.signature.hex()}\n"
        )
        raw = header.encode() + envelope.payload
        if len(raw) > limits.ENTRY_BYTES:  # a passkey's header is longer than PAYLOAD_BYTES allows
            message = f"With its signature, the statement has over {limits.ENTRY_BYTES:,} bytes."
            raise InvalidInput("too-large", message, "Use fewer or shorter names.")
        return Entry(envelope, statement.record, statement.id, index, time, previous, raw)

    @staticmethod
    def parse(raw: bytes, *, verified: bool = False) -> Entry[Record]:
        """`verified` says that the caller has checked the signature in these very bytes."""
        parts = split_entry(raw)
        envelope = parts[3] if verified else parts[3].verify()
        return Entry.of(parts, envelope.digest())

    @staticmethod
    def of(parts: Parts, digest: str) -> Entry[Record]:
        """The caller has checked the envelope's signature, and gives its digest."""
        index, time, previous, envelope, raw = parts
        signed = Verified(envelope)
        return Entry(signed, _read_record(signed), digest, index, time, previous, raw)


def split_entry(raw: bytes) -> Parts:
    header = _ENTRY.match(raw)
    if header is None or len(raw) > limits.ENTRY_BYTES:
        raise InvalidInput("bad-entry", "The entry is not in format cowitness/1.")
    index, time, previous, payload_type, key, signature, passkey, assertion = header.groups()
    signer = PublicKey(unhexlify(key)) if key else parse_key(passkey.decode())
    payload = raw[header.end() :]
    envelope = Envelope(payload_type.decode(), payload, signer, unhexlify(signature or assertion))
    return int(index), int(time), unhexlify(previous), envelope, raw


def holds(entry: Entry[Record], kind: type[R]) -> TypeGuard[Entry[R]]:
    return isinstance(entry.record, kind)


def narrowed(entry: Entry[Record], record: R) -> Entry[R]:
    """The entry, typed as its record is once a match has narrowed that."""
    return cast("Entry[R]", entry)


def _read_record(envelope: Verified) -> Record:
    check_size(envelope.payload)
    kind = KINDS.get(envelope.payload_type)
    if (kind is None or kind in (Genesis, Upgrade)) and (later := _later_rules(envelope)):
        return later
    if kind is None:
        message = f"There is no record of type {quoted(envelope.payload_type)}."
        raise InvalidInput("unknown-kind", message)
    try:
        record = kind.model_validate_json(envelope.payload, strict=True)
    except ValidationError as error:
        raise invalid(kind, error) from None
    # One comparison rules out duplicate keys, other spellings and text that is not in NFC.
    if record.payload() != envelope.payload:
        raise InvalidInput(
            "not-canonical",
            f"The {kind.kind} is not in canonical form.",
            hint="Sign RFC 8785 JSON with text in NFC, leaving out fields at their default.",
        )
    if (expected := kind.payload_type(record.rulebook())) != envelope.payload_type:
        raise InvalidInput("not-canonical", f"With these fields, its type is {expected}.")
    return record


def _later_rules(envelope: Verified) -> Record | None:
    """As much of a later rulebook's genesis or upgrade as it takes to say that it is one."""
    if named := _NAMES_RULES.match(envelope.payload_type):
        with suppress(InvalidInput):
            match parse_json(envelope.payload):
                case {"origin": str(origin), "by": str(by), "rules": int(rules)}:
                    if rules > LATEST_RULEBOOK:
                        kind: type[Record] = Genesis if named[1] == "genesis" else Upgrade
                        return kind.model_construct(origin=origin, by=by, rules=rules)  # type: ignore[call-arg]
    return None


def check_size(payload: bytes) -> None:
    if len(payload) > limits.PAYLOAD_BYTES:
        raise InvalidInput(
            "too-large",
            f"The statement has {len(payload):,} bytes; the limit is {limits.PAYLOAD_BYTES:,}.",
            hint="Use fewer or shorter names.",
        )
