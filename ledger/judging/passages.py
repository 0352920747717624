"""A brief's evidence as text, for a model to read, search and quote."""

import re
from itertools import islice
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import nfc
from cowitness.ledger.claims.evidence import Evidence
from cowitness.ledger.judging.interface import shown_claims
from cowitness.ledger.results.briefs import Brief

PAGE_CHARACTERS = 8000
SHORTEST_QUOTE = 8
"""A shorter passage is found almost anywhere, so it counts only as a whole line."""

_HITS, _AROUND_A_HIT = 10, 200


class Passages:
    """The text of each item of evidence, named after its claim: "A-1", "A-2", "B-1"."""

    def __init__(self, brief: Brief) -> None:
        self._brief = brief
        self.texts = {
            f"{each.label}-{number}": text
            for each in brief.claims
            for number, item in enumerate(each.evidence, 1)
            if (text := _text(item)).strip()
        }

    def claims(self) -> list[dict[str, Any]]:
        """The claims, with the start of each item of evidence. Together those fill one page."""
        return shown_claims(self._brief, self._opening)

    def read_evidence(self, item: str, offset: int = 0) -> str:
        """Reads a page of one item of evidence, such as "A-1", from a character's offset on."""
        if item not in self.texts:
            return f"There is no such text. These can be read: {', '.join(self.texts)}."
        return self.texts[item][max(offset, 0) :][:PAGE_CHARACTERS]

    def search_evidence(self, text: str) -> list[dict[str, Any]]:
        """Finds the first places where a text stands in each item of evidence, in any case."""
        pattern = re.compile(re.escape(text), re.IGNORECASE)
        return [
            {"item": name, "offset": start, "text": whole[start : hit.start() + _AROUND_A_HIT]}
            for name, whole in self.texts.items()
            for hit in islice(pattern.finditer(whole), max(_HITS // len(self.texts), 1))
            for start in [max(hit.start() - _AROUND_A_HIT, 0)]
        ]

    def source_of(self, quote: str) -> str:
        """The item that has these whole words, in any spacing. "paid 48" is not in "paid 480"."""
        words = _spaced(quote)
        for name, text in self.texts.items():
            if len(words) >= SHORTEST_QUOTE and is_quoted(words, text):
                return name
            if 0 < len(words) < SHORTEST_QUOTE and words in map(_spaced, text.splitlines()):
                return name
        raise InvalidInput(
            "bad-evidence",
            "The quote is not in the evidence.",
            f"Copy a line, or whole words of at least {SHORTEST_QUOTE} characters.",
        )

    def _opening(self, name: str, item: Evidence) -> dict[str, Any]:
        cited = {"name": item.name, "uri": item.uri, "lines": item.lines, "step": item.step}
        shown: dict[str, Any] = {"item": name} | {k: v for k, v in cited.items() if v}
        if text := self.texts.get(name):
            shown |= {"characters": len(text), "text": text[: PAGE_CHARACTERS // len(self.texts)]}
        return shown


def is_quoted(quote: str, text: str) -> bool:
    """Whether the text has these whole words, in any spacing."""
    words = _spaced(quote)
    pattern = rf"(?<![0-9A-Za-z]){re.escape(words)}(?![0-9A-Za-z])"
    return bool(words and re.search(pattern, _spaced(text)))


def _text(item: Evidence) -> str:
    """A URI is never fetched, and a file that is not UTF-8 is not read."""
    return "\n".join(filter(None, (item.to_json().get("text"), item.output)))


def _spaced(text: str) -> str:
    return " ".join(nfc(text).split())
