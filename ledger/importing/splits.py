"""Warns of false disagreements in a table: a column of ids, or values that only look alike."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

from cowitness.common.text import counted, fold, listing, quoted
from cowitness.consensus.format.forms import Form

_MOSTLY = 0.75
_LONGEST = 1000
_QUOTES_AND_DASHES = str.maketrans("‘’‚ʼ“”„«»‐‑‒–—−", '\'\'\'\'"""""------')  # noqa: RUF001
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_SPACING = re.compile(r"(?:\s|_x000[9AD]_)+")


def _visible(text: str) -> str:
    text = _COLOURS.sub("", text)
    return "".join(c for c in text if unicodedata.category(c) != "Cf" and c not in "\ufe0e\ufe0f")


_LIKENESSES: dict[str, Callable[[str], str]] = {
    "invisible characters": _visible,
    "spacing or line breaks": lambda text: _SPACING.sub(" ", text).strip(),
    "the style of quotation marks or dashes": lambda text: text.translate(_QUOTES_AND_DASHES),
    "case or the width of letters": fold,
}


class SplitVotes:
    """Counts how each field's votes split, event by event, and then names the causes."""

    def __init__(self, form: Form) -> None:
        self._may_differ = {
            n for n, spec in form.specs.items() if spec.tolerance or not spec.required
        }
        self._votes: Counter[str] = Counter()
        self._split: Counter[str] = Counter()
        self._alike: Counter[str] = Counter()
        self._examples: dict[str, str] = {}

    def add(self, event: str, claims: Iterable[Mapping[str, Any]]) -> None:
        holders: dict[str, Counter[object]] = defaultdict(Counter)
        for claim in claims:
            for field, value in claim.items():
                holders[field][repr(value) if isinstance(value, dict | list) else value] += 1
        for field, camps in holders.items():
            sizes = camps.values()
            if sum(sizes) > 1 and field not in self._may_differ:
                self._votes[field] += 1
                self._split[field] += 2 * max(sizes) <= sum(sizes)
                if len(camps) > 1:
                    self._compare(event, field, camps)

    def notes(self, written: Callable[[str], str]) -> Iterator[str]:
        """`written` gives a field's column as its header spells it."""
        split = [field for field, n in self._votes.items() if self._split[field] >= _MOSTLY * n]
        if split and len(self._votes) > 1:
            yield (
                "These columns differ from row to row within most events, as ids and timestamps "
                f"do, and so escalate them: {listing(map(written, split), 40)}. "
                "Read the table with --ignore COLUMN, or with --field COLUMN for each one to keep. "
                "Events that are already imported stay as they are, so that takes another ledger."
            )
        for field, events in self._alike.most_common(5):
            yield (
                f"In {counted(events, 'event')}, values of {quoted(written(field))} look alike "
                f"but count as different. {self._examples[field]}"
            )

    def _compare(self, event: str, field: str, values: Collection[object]) -> None:
        texts = [value for value in values if isinstance(value, str) and len(value) <= _LONGEST]
        forms = texts
        for cause, likeness in _LIKENESSES.items():
            forms = list(map(likeness, forms))
            if len(set(forms)) < len(forms):
                twice = Counter(forms).most_common(1)[0][0]
                one, other, *_ = (t for t, form in zip(texts, forms, strict=True) if form == twice)
                example = (
                    f"In {quoted(event)}, {quoted(one)} and {quoted(other)} differ by {cause}."
                )
                self._examples.setdefault(field, example)
                self._alike[field] += 1
                return
