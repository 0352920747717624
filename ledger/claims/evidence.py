"""Evidence for a claim, and how a document cites it."""

from __future__ import annotations

import base64
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.digests import content_digest
from cowitness.consensus.records.content import LINES_PATTERN, URI_PATTERN, Citation, too_large

_URI = re.compile(URI_PATTERN)
_FILE_AND_LINE = re.compile(r"[^:]+\.\w+:L?[0-9]+([-:]L?[0-9]+)?")
_LINES = re.compile(LINES_PATTERN)


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """What a claim rests on: a file's `data`, a `uri`, or a tool's `output`.

    A file is stored with the event, and a URI is never fetched. `lines` is "12" or "12-20", and
    `step` says how the agent got it.
    """

    uri: str | None = None
    data: bytes | None = field(default=None, repr=False)
    name: str | None = None
    lines: str | None = None
    output: str | None = None
    step: str | None = None

    def __post_init__(self) -> None:
        if self.data is None and not self.uri and not self.output:
            raise InvalidInput("bad-evidence", "Evidence needs a file, a URI or a tool's output.")
        if not isinstance(self.data, bytes | None):
            raise InvalidInput("bad-evidence", "A file's data is bytes.", "Pass text as output.")
        if self.uri is not None and not is_uri(self.uri):
            raise InvalidInput(
                "bad-evidence",
                f"{quoted(self.uri)} is not a URI.",
                hint="To attach a file, use Evidence.file(path).",
            )

    @classmethod
    def file(
        cls, path: str | Path, *, lines: str | None = None, step: str | None = None
    ) -> Evidence:
        try:
            with Path(path).open("rb") as file:
                data = file.read(limits.EVIDENCE_BYTES + 1)
        except OSError as error:
            raise InvalidInput(
                "bad-evidence", f"Cannot read the evidence {quoted(path, 200)}: {error.strerror}."
            ) from None
        if len(data) > limits.EVIDENCE_BYTES:
            raise too_large("A claim's evidence", limits.EVIDENCE_BYTES)
        return cls(data=data, name=Path(path).name, lines=lines, step=step)

    def to_json(self) -> dict[str, Any]:
        """A file comes as `text` if it is UTF-8, and otherwise as `base64`."""
        values = {k: v for k, v in vars(self).items() if k != "data" and v is not None}
        if self.data is None:
            return values
        try:
            return values | {"text": self.data.decode()}
        except UnicodeDecodeError:
            return values | {"base64": base64.b64encode(self.data).decode()}


def is_uri(text: str) -> bool:
    return _URI.fullmatch(text) is not None


def cite(
    salt: bytes, evidence: Iterable[Evidence | Path | str]
) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """The evidence as a document lists it, and its files by digest.

    A string is always a URI: text that an agent wrote must never make this process read a file.
    """
    citations: list[dict[str, Any]] = []
    files: dict[str, bytes] = {}
    size = 0
    for given in evidence:
        item = Evidence.file(given) if isinstance(given, Path) else given
        item = Evidence(uri=item) if isinstance(item, str) else item
        _check_new(item)
        if len(citations) == limits.EVIDENCE_ITEMS:
            raise InvalidInput("too-large", f"A claim cites at most {limits.EVIDENCE_ITEMS} items.")
        size += sum(len(part) for part in vars(item).values() if part)
        if size > limits.EVIDENCE_BYTES:
            raise too_large("A claim's evidence", limits.EVIDENCE_BYTES)
        values: dict[str, Any] = {k: v for k, v in vars(item).items() if k != "data"}
        if item.data is not None:
            values |= {"file": content_digest(salt, item.data), "size": len(item.data)}
            files[values["file"]] = item.data
        citations.append(Citation(**values).model_dump(exclude_defaults=True))
    return citations, files


def _check_new(item: object) -> None:
    """Refuses likely mistakes in new evidence. A log may hold them, so readers accept them."""
    if not isinstance(item, Evidence) or not all(
        isinstance(value, str | None) for name, value in vars(item).items() if name != "data"
    ):
        raise InvalidInput(
            "bad-evidence", "Evidence is a URI, a Path, or an Evidence whose parts are text."
        )
    if item.uri and _FILE_AND_LINE.fullmatch(item.uri):
        raise InvalidInput(
            "bad-evidence",
            f"{quoted(item.uri)} looks like a file and a line, and a URI stores no file.",
            hint="Write FILE#L120, or use Evidence.file(path, lines='120').",
        )
    if item.lines and _LINES.fullmatch(item.lines):
        ends = item.lines.split("-")
        first, last = int(ends[0]), int(ends[-1])
        if not 1 <= first <= last or (item.data is not None and last > len(item.data.splitlines())):
            raise InvalidInput("bad-evidence", f"The evidence has no lines {item.lines}.")


def from_citation(citation: Citation, files: Mapping[str, bytes]) -> Evidence:
    values = citation.model_dump(exclude={"file", "size"})
    return Evidence(**values, data=files[citation.file] if citation.file else None)
