"""Content that was fetched, checked against the log before anyone sees it or acts on it."""

from collections.abc import Iterable, Mapping
from typing import Any

from cowitness.consensus import content, rulebook
from cowitness.consensus.digests import content_digest, field_digests, salt_digest
from cowitness.consensus.entries import Entry
from cowitness.consensus.files import File
from cowitness.consensus.records.base import Record
from cowitness.ledger.backend import Backend
from cowitness.signing.errors import CowitnessError, InvalidInput, Refused, VerificationFailed
from cowitness.signing.text import quoted


class Contents:
    def __init__(self, blobs: Mapping[str, bytes]) -> None:
        self._blobs = blobs

    @classmethod
    def fetch(
        cls, backend: Backend, files: Iterable[File], reader: str | None, *, documents: bool = True
    ) -> "Contents":
        """The files' salts and documents, with one request. Evidence files are left behind."""
        wanted: set[tuple[str, str]] = set()
        for file in files:
            if file.salt and not file.erased:
                wanted.add((file.subject, file.salt))
                for entry in file.entries.values() if documents else ():
                    wanted.update((file.subject, digest) for digest in entry.record.digests()[:1])
        return cls(backend.content(wanted, reader) if wanted else {})

    def salt(self, file: File) -> bytes:
        name = quoted(file.subject.partition(":")[2])
        if file.erased:
            raise Refused("erased", f"The content of {name} was erased.")
        salt = self._blobs.get(file.salt or "")
        if salt is None or salt_digest(salt) != file.salt:
            raise VerificationFailed(
                "missing-content" if salt is None else "wrong-content",
                f"The salt of {name} is missing or wrong, with no erasure on record.",
                hint="Audit the ledger with: cowitness verify",
            )
        return salt

    def blob(self, file: File, digest: str) -> bytes:
        data = self._blobs.get(digest)
        if data is None:
            raise VerificationFailed("missing-content", "Content that the log names is missing.")
        if content_digest(self.salt(file), data) != digest:
            raise VerificationFailed("wrong-content", "The content does not match its digest.")
        return data

    def document(self, file: File, entry: Entry[Record]) -> dict[str, Any]:
        """Empty for an entry without content, and after erasure."""
        record = entry.record
        if file.erased or not record.digests():
            return {}
        try:
            document = content.read_document(record, self.blob(file, record.digests()[0]))
            signed = getattr(record, "fields", {})
            if field_digests(self.salt(file), document.get("claim", {})) != signed:
                raise InvalidInput("wrong-content", "The claim does not match its field digests.")
        except CowitnessError as error:
            raise rulebook.failure(entry.index, error) from None
        return document
