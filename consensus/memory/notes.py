"""A memory's text, title, key and tags. They are kept beside the log, never in it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, field_validator

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format import limits
from cowitness.consensus.format.model import Id, Name, StrictModel
from cowitness.consensus.records import content
from cowitness.consensus.records.memory import NewMemory
from cowitness.signing.canonical import canonical


class MemoryNote(StrictModel):
    model_config = {"title": "Note"}

    text: str
    title: Id | None = None
    key: Id | None = None
    tags: Annotated[tuple[Name, ...], Field(max_length=limits.TAGS)] = ()
    metadata: dict[str, Any] = {}

    @field_validator("text")
    @classmethod
    def _says_something(cls, text: str) -> str:
        if not text.strip():
            raise ValueError("a memory needs some text")
        return text

    def check_size(self) -> None:
        if len(self.text) > limits.MEMORY_CHARACTERS:
            raise InvalidInput(
                "too-large",
                f"A memory's text may have at most {limits.MEMORY_CHARACTERS:,} characters.",
                hint="Store the facts as memories, and attach the document as evidence.",
            )
        if len(canonical(self.metadata)) > limits.METADATA_BYTES:
            raise InvalidInput(
                "too-large",
                f"A memory's metadata may have at most {limits.METADATA_BYTES:,} bytes.",
            )


def check_note(record: NewMemory, blobs: Mapping[str, bytes]) -> MemoryNote:
    document = content.read_document(record, blobs[record.content])
    content.check_evidence(record, document.get("evidence", []), blobs)
    note = MemoryNote(**document.get("memory", {}))
    note.check_size()
    return note
