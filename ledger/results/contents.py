"""Content that was fetched, checked against the log before anyone sees it or acts on it."""

from collections.abc import Mapping
from typing import Any

from cowitness.common.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.common.text import quoted
from cowitness.consensus import rulebook
from cowitness.consensus.format.digests import content_digest, field_digests, salt_digest
from cowitness.consensus.records import content
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.subjects import SubjectState


class Contents:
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
            signed = getattr(record, "fields", {})
            if (
                field_digests(self.salt(state), state.voted(document.get("claim", {}), entry))
                != signed
            ):
                raise InvalidInput("wrong-content", "The claim does not match its field digests.")
        except CowitnessError as error:
            raise rulebook.failure(entry.index, error) from None
        return document
