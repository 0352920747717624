"""Checks fetched content against the log's digests before anyone sees it or acts on it."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, cast

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus import rulebook
from cowitness.consensus.events.state import EventState
from cowitness.consensus.format.digests import content_digest, field_digests, salt_digest
from cowitness.consensus.records import content
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import Testimony
from cowitness.consensus.subjects import SubjectState
from cowitness.signing.canonical import parse_canonical

START_BYTES = 16 * 1024

_CLAIM = '{"claim":'  # a document's keys are sorted, so its claim comes first


class Contents:
    """Fetched salts, documents and files by digest. Each is checked when it is asked for."""

    def __init__(self, blobs: Mapping[str, bytes]) -> None:
        self._blobs = blobs

    def including(self, other: "Contents") -> "Contents":
        return Contents({**self._blobs, **other._blobs})  # noqa: SLF001

    def salt(self, state: SubjectState) -> bytes:
        name = quoted(state.subject.partition(":")[2])
        if state.erased:
            raise Refused("erased", f"The content of {name} was erased.")
        if state.withheld:
            raise Refused("redacted", f"The content of {name} is withheld from this export.")
        salt = self._blobs.get(state.salt or "")
        if salt is None or salt_digest(salt) != state.salt:
            raise VerificationFailed(
                "missing-content" if salt is None else "wrong-content",
                f"The salt of {name} is missing or wrong, with no erasure on record.",
                hint="Audit the ledger with: cowitness verify",
            )
        return salt

    def blob(self, state: SubjectState, digest: str) -> bytes:
        data = self._blobs.get(digest)
        if data is None:
            raise VerificationFailed("missing-content", "Content that the log names is missing.")
        if content_digest(self.salt(state), data) != digest:
            raise VerificationFailed("wrong-content", "The content does not match its digest.")
        return data

    def document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        """Empty for an entry without content, and for content that is erased or withheld."""
        record = entry.record
        if state.erased or state.withheld or not record.digests():
            return {}
        try:
            document = content.read_document(record, self.blob(state, record.digests()[0]))
            self._voted(state, entry, document.get("claim", {}))
        except CowitnessError as error:
            raise rulebook.failure(entry.index, error) from None
        return document

    def asked(self, state: EventState) -> tuple[str | None, dict[str, Any]]:
        """The present question, and the arguments, which stay as the event was opened."""
        present, first = self.document(state, state.manifest), state.rounds[0].start
        told = (self.document(state, first) if state.rounds[1:] else present).get("arguments")
        return present.get("question"), told if isinstance(told, dict) else {}

    def _voted(self, state: SubjectState, entry: Entry[Record], claim: Any) -> Mapping[str, Any]:
        """The claim's fields that are voted on, provided that they are the ones that it signed."""
        voted = state.voted(claim, entry)
        if field_digests(self.salt(state), voted) != getattr(entry.record, "fields", {}):
            raise InvalidInput("wrong-content", "The claim does not match its field digests.")
        return voted


class Abridged(Contents):
    """Content in which a document of just `START_BYTES` is taken for the start of a longer one.

    Its digest cannot be checked, so it gives only the values that the record has signed one by one.
    """

    def cut(self, state: EventState) -> list[Entry[Record]]:
        """The entries whose document is not here in full."""
        absent = state.erased or state.withheld
        return [] if absent else list(filter(self._is_cut, state.entries.values()))

    def can_spare(self, state: EventState, entry: Entry[Record]) -> bool:
        """Whether a status can do without the rest. Tolerances and conditions need values."""
        needs_values = not state.policy.built_in
        return isinstance(entry.record, Testimony) and not (
            needs_values and entry.record.fields and self._claim(entry) is None
        )

    def document(self, state: SubjectState, entry: Entry[Record]) -> dict[str, Any]:
        if state.erased or not isinstance(entry.record, Testimony) or not self._is_cut(entry):
            return super().document(state, entry)
        if (claim := self._claim(entry)) is None:
            return {}
        try:
            voted = self._voted(state, entry, parse_canonical(claim))
        except CowitnessError as error:
            raise rulebook.failure(entry.index, error) from None
        policy = cast(EventState, state).round_at(entry.index).version.policy
        return {"claim": policy.form.nested(voted)}

    def _is_cut(self, entry: Entry[Record]) -> bool:
        return any(len(self._blobs.get(d, b"")) == START_BYTES for d in entry.record.documents())

    def _claim(self, entry: Entry[Record]) -> bytes | None:
        """Its JSON, if it ends within the start."""
        text = self._blobs[entry.record.digests()[0]].decode(errors="replace")
        if text.startswith(_CLAIM + "{"):
            with suppress(ValueError, RecursionError):
                _, end = json.JSONDecoder().raw_decode(text, len(_CLAIM))
                return text[len(_CLAIM) : end].encode()
        return None
