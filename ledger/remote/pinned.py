"""Checks that a server's checkpoints are signed by the pinned ledger, and extend earlier ones."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from cowitness.common.errors import CowitnessError, InvalidInput, VerificationFailed
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.ledger.reading.stored import open_stored
from cowitness.ledger.remote import messages
from cowitness.ledger.remote.lineage import Lineage
from cowitness.ledger.remote.messages import H, Route
from cowitness.ledger.remote.pins import PinFile
from cowitness.ledger.remote.transport import Transport
from cowitness.signing.checkpoints import Checkpoint
from cowitness.signing.notes import VerifierKey
from cowitness.storage import merkle

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class SignedHead:
    """A checkpoint whose signature holds, with the key that made it."""

    key: VerifierKey
    note: bytes
    checkpoint: Checkpoint

    @property
    def size(self) -> int:
        return self.checkpoint.size

    def __bytes__(self) -> bytes:
        return f"{self.key}\n".encode() + self.note

    def require(self, raw: bytes, index: int, proof: bytes) -> None:
        """Raises `not-included` unless the proof shows that this tree holds the entry."""
        try:
            hashes, root = messages.split_hashes(proof), self.checkpoint.root
            merkle.verify_inclusion(merkle.leaf_hash(raw), index, self.size, hashes, root)
        except VerificationFailed:
            message = f"The server gave an entry {index} that its checkpoint does not cover."
            raise VerificationFailed("not-included", message, index=index) from None

    def open(self, proven: messages.ProvenEntry) -> Entry[Record]:
        entry = open_stored(proven.entry)
        self.require(entry.raw, entry.index, proven.proof)
        return entry


class PinnedServer:
    """Holds a server to the key that is pinned for it, and to the checkpoints it has shown."""

    _last: PinFile
    """Holds the latest checkpoint. It is named after the ledger, so `identify` sets it."""

    def __init__(self, transport: Transport, folder: Path, trust: Sequence[VerifierKey]) -> None:
        self._transport, self._folder, self._trust = transport, folder, trust
        self._pin = PinFile(folder, transport.url, "key")
        self._lineage: Lineage | None = None

    @property
    def lineage(self) -> Lineage:
        return self._lineage or self.identify()

    def identify(self) -> Lineage:
        """Asks who the server is, and accepts it only as the pinned ledger or its continuation."""
        identity = self._transport.get(messages.IDENTITY)
        lineage = Lineage([open_stored(each.entry) for each in identity.lineage])
        head = _open(lineage, identity.checkpoint.encode())
        for each in identity.lineage:
            head.open(each)
        while True:
            pinned = self._pin.get()
            if self._lineage:
                self._require_key(lineage, self._lineage.keys[-1], "that it had before")
            if self._trust:
                key = next((key for key in self._trust if key in lineage.keys), self._trust[0])
                self._require_key(lineage, key, "that you trust")
            elif pinned:
                key = _parsed(self._pin, pinned, lambda b: VerifierKey.parse(b.decode().strip()))
                self._require_key(lineage, key, f"remembered in {self._pin.path}")
            current = f"{lineage.keys[-1]}\n".encode()
            if pinned == current or self._pin.swap(pinned, current):
                break
        if self._lineage is None:
            self._last = PinFile(self._folder, lineage.genesis, "checkpoint")
        self._lineage = lineage
        return lineage

    def ask(
        self, route: Route[H], query: Mapping[str, Any], send: Callable[..., bytes]
    ) -> tuple[H, SignedHead]:
        """An answer whose checkpoint extends all seen before. `send` takes a path and a query."""
        if self._lineage is None:
            self.identify()
        floor = self._held()
        query = {**query, "since": floor.size if floor else 0}
        answer = self._transport.parse(route, send(route.path, query))
        note = answer.checkpoint.encode()
        try:
            head = _open(self.lineage, note)
        except VerificationFailed:
            head = _open(self.identify(), note)  # the key may have been rotated
        if floor and floor.key not in self.lineage.keys:
            self.identify()  # another process may have seen a rotation
        if floor and self._lost_rotation(floor):
            self._warn_of_loss(floor, head)
            self._last.swap(bytes(floor), bytes(head))
        elif floor:
            self._require_key(self.lineage, floor.key, f"remembered in {self._last.path}")
            self._require_growth(floor, head, answer.consistency)
        # Other threads and processes may have moved on meanwhile, so join theirs as well.
        held = floor
        while held is None or self._is_later(head, held):
            if self._last.swap(bytes(held or b""), bytes(head)):
                break
            if held := self._held():
                self._require_joined(held, head)
        return answer, head

    def consistency(self, old: int, new: int) -> bytes:
        return self._transport.get(messages.CONSISTENCY, old=old, new=new).proof

    def joins(self, old: Checkpoint, new: Checkpoint) -> bool:
        """Whether the server proves that the new tree begins with the old."""
        try:
            proof = self.consistency(old.size, new.size) if old.size < new.size else b""
        except InvalidInput:  # it denies having the larger tree
            proof = b""
        return _extends(old, new, proof)

    def _lost_rotation(self, floor: SignedHead) -> bool:
        """Whether a trusted successor has lost the rotation to a key that was seen here.

        A thief of the older key could claim that too, so the user must trust the successor's key.
        """
        keys = self.lineage.keys
        if floor.key in keys or all(key.name != floor.key.name for key in keys):
            return False
        origins = list(dict.fromkeys(key.name for key in keys))
        later = origins[origins.index(floor.key.name) + 1 :]
        return any(key in keys and key.name in later for key in self._trust)

    def _is_later(self, one: SignedHead, other: SignedHead) -> bool:
        if one.key.name == other.key.name:
            return one.size > other.size
        keys = self.lineage.keys  # a key that is not among them is newer than all
        return other.key in keys and (
            one.key not in keys or other.key in keys[: keys.index(one.key)]
        )

    def _require_joined(self, held: SignedHead, head: SignedHead) -> None:
        if held.key.name == head.key.name:
            old, new = sorted((held, head), key=lambda each: each.size)
            if not self.joins(old.checkpoint, new.checkpoint):
                raise self._split_view(held, head)

    def _require_growth(self, floor: SignedHead, head: SignedHead, proof: bytes) -> None:
        if floor.key.name != head.key.name and self._is_later(head, floor):
            if not _extends(floor.checkpoint, head.checkpoint, proof):
                self._warn_of_loss(floor, head)
        elif head.size < floor.size or floor.key.name != head.key.name:
            raise VerificationFailed(
                "rollback",
                f"Rollback: the ledger signed {floor.size} entries, but now shows {head.size}. "
                "Actions in the lost tail may have run.",
                hint=self._last.keep_conflict(floor.note, head.note),
            )
        elif not _extends(floor.checkpoint, head.checkpoint, proof):
            raise self._split_view(floor, head)

    def _require_key(self, lineage: Lineage, key: VerifierKey, source: str) -> None:
        if key not in lineage.keys:
            raise VerificationFailed(
                "unknown-key",
                f"{self._transport.url} is not the ledger with the key {source}, {key}.",
                hint="It is another ledger, or has lost a rotation of its key. If that was meant, "
                "get its new or its successor's key from the operator and set COWITNESS_TRUST.",
            )

    def _held(self) -> SignedHead | None:
        """The latest checkpoint of this ledger that was seen with this keyring."""
        data = self._last.get()
        return _parsed(self._last, data, _parse_head) if data else None

    def _warn_of_loss(self, held: SignedHead, head: SignedHead) -> None:
        logging.getLogger("cowitness").warning(
            "The ledger lost entries that you had seen, and goes on as a successor. %s",
            self._last.keep_conflict(held.note, head.note),
        )

    def _split_view(self, held: SignedHead, head: SignedHead) -> VerificationFailed:
        return VerificationFailed(
            "split-view",
            f"The ledger has shown two histories: its tree of {head.size} entries does not join "
            f"the one of {held.size} that it signed before.",
            hint=self._last.keep_conflict(held.note, head.note),
        )


def _extends(old: Checkpoint, new: Checkpoint, proof: bytes) -> bool:
    """Whether the proof shows that the new tree begins with the old."""
    hashes = messages.split_hashes(proof)
    try:
        merkle.verify_extension(old.size, new.size, hashes, old.root, new.root)
    except CowitnessError:
        return False
    return True


def _parsed(file: PinFile, data: bytes, parse: Callable[[bytes], T]) -> T:
    try:
        return parse(data)
    except (CowitnessError, ValueError):
        raise VerificationFailed(
            "bad-pin",
            f"{file.path} is damaged.",
            hint="Check the ledger's key with its operator, then delete the file.",
        ) from None


@lru_cache(maxsize=64)
def _parse_head(data: bytes) -> SignedHead:
    line, _, note = data.partition(b"\n")
    return SignedHead(VerifierKey.parse(line.decode()), note, Checkpoint.peek(note))


@lru_cache(maxsize=64)
def _open(lineage: Lineage, note: bytes) -> SignedHead:
    try:
        checkpoint = lineage.open(note)
    except CowitnessError as error:
        raise VerificationFailed(error.code, f"The server's checkpoint: {error.message}") from None
    return SignedHead(lineage.key_at(checkpoint.size), note, checkpoint)
