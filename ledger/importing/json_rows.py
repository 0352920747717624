"""Reads JSON a row at a time: objects one after another, a list, or a list inside an object."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.common.text import fold, listing, quoted
from cowitness.ledger.importing.cells import JSON, MAX_ROW, Place, Row, json_row, too_long
from cowitness.ledger.importing.pages import ExportPages
from cowitness.ledger.importing.selection import RowSelection
from cowitness.signing.canonical import unique_keys

Keys = tuple[str, ...]
"""The way to a list, through the objects around it. With none, the rows are at the top."""

_GAP = re.compile(r"(?:[\s\ufeff\u200b\0]++|(?:```++|~~~++) ?\w*+|(?://|#).*+\n)*+")
"""Spaces, code fences and lines of comment."""
LOOKS_LIKE_JSON = re.compile(rf'{_GAP.pattern}(?:\[\s*+)*+(?:\{{\s*+["}}]|(?<=[\[\s])\])')


class _Scanner:
    """Steps through the outer lists and objects, and has `json` decode each value within them."""

    def __init__(self, chunks: Iterator[str], file: str) -> None:
        self._chunks, self._file = chunks, file
        self._text, self._at, self._line = "", 0, 1
        self.pages = ExportPages(file)

    @property
    def place(self) -> Place:
        return Place(self._file, self._line)

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while True:
            while len(self._text) - self._at <= MAX_ROW and (more := next(self._chunks, "")):
                self._text, self._at = self._text[self._at :] + more, 0
            gap = _GAP.match(self._text, self._at)
            if not (gap and gap[0]):
                return self._text[self._at : self._at + 1]
            self._advance(gap.end())

    def value(self) -> Any:
        self.peek()
        try:
            value, end = JSON.raw_decode(self._text, self._at)
        except json.JSONDecodeError as error:
            end = len(self._text) if error.msg.startswith("Unterminated") else error.pos
            if end - self._at <= MAX_ROW:
                self._advance(error.pos)
                raise
        if end - self._at > MAX_ROW:
            raise too_long(self.place)
        self._advance(end)
        return value

    def members(self) -> Iterator[str]:
        """Stops before each value of the next list or object, with its key if it has one."""
        close = "]" if self._take("[{") == "[" else "}"
        if self.peek() == close:
            self._take(close)
            return
        while True:
            key = ""
            if close == "}":
                key = str(self.value())
                self._take(":")
            yield key
            if self._take("," + close) == close:
                return

    def outline(self) -> Any:
        """The next value, with each of its lists cut to its first item."""
        if self.peek() == "{":
            return unique_keys([(key, self.outline()) for key in self.members()])
        if self.peek() != "[":
            return self.value()
        items = (self.value() for _ in self.members())
        return [item for place, item in enumerate(items) if not place]

    def rows(
        self, keys: Keys, *, listed: bool = False, is_page: bool = True
    ) -> Iterator[tuple[dict[str, Any], bool]]:
        """The objects at those keys of the next value, each with whether it is in a list."""
        if self.peek() == "[":
            for _ in self.members():
                yield from self.rows(keys, listed=True, is_page=is_page)
        elif self.peek() != "{":
            raise ValueError("a JSON object or a list of them should begin here")
        elif not keys:
            yield self.value(), listed
        else:
            found = 0
            for key in self.members():
                found += key == keys[0]
                if key == keys[0]:
                    yield from self.rows(keys[1:], is_page=False)
                else:
                    self.pages.note({key: self.outline()})
            if found != 1:
                raise ValueError(f"the object that ends here needs one {quoted(keys[0])}")
            if is_page:
                self.pages.end_page()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Gives a fault in the JSON its line."""
        try:
            yield
        except InvalidInput as error:
            if error.code != "duplicate-key":
                raise
            raise InvalidInput(error.code, f"{self.place}: {error.message}") from None
        except (ValueError, ArithmeticError, RecursionError) as error:
            cause = getattr(error, "msg", str(error)).removesuffix(" at").removesuffix(" starting")
            found = self._text[self._at : self._at + 30].partition("\n")[0]
            where = f"at {quoted(found)}" if found else "where the line or the file ends"
            message = f"{self._file}, line {self._line} is not JSON, {where}: {cause}."
            raise InvalidInput("malformed-table", message, "Export it again, whole.") from None

    def _take(self, wanted: str) -> str:
        if not (found := self.peek()) or found not in wanted:
            raise ValueError(f"{' or '.join(map(repr, wanted))} should come next")
        self._at += 1
        return found

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to


def open_json(
    chunks: Callable[[], Iterator[str]], file: str, wanted: Sequence[str], sheet: str | None
) -> Callable[[], Iterator[Row]]:
    """Finds the rows, which are the objects that have the most of the `wanted` columns."""
    first = _Scanner(chunks(), file)
    with first.explaining():
        is_listed = first.peek() == "["
        while first.peek() == "[":
            next(first.members(), None)
        top = first.outline() if first.peek() == "{" else {}
        is_alone = not (is_listed or first.peek())
        keys = _choose(top, first.place, wanted, sheet, is_alone=is_alone)

    def rows() -> Iterator[Row]:
        scanner, count = _Scanner(chunks(), file), 0
        with scanner.explaining():
            while scanner.peek():
                line = scanner.place
                for record, listed in scanner.rows(keys):
                    count += 1
                    if (row := json_row(Place(file, count) if listed else line, record)).cells:
                        yield row
        if is_alone and not keys and _reaches_a_list(top, wanted):
            scanner.pages.note(top)
            scanner.pages.end_page()
        scanner.pages.require_all(count if keys else None)

    return rows


def _choose(
    top: dict[str, Any], place: Place, wanted: Sequence[str], sheet: str | None, *, is_alone: bool
) -> Keys:
    """Decides whether the file's first object is a row, or holds the rows in one of its lists."""

    def count_columns(record: dict[str, Any]) -> int:
        selection = RowSelection(wanted)
        list(selection.rows([json_row(place, record)]))
        return sum(map(selection.has, wanted))

    lists = dict(_lists(top, ()))
    names = {".".join(keys): keys for keys in lists} | {".": ()}
    if sheet in names:
        return names[sheet]
    if (own := count_columns(top)) and not is_alone:
        return ()
    counts = {keys: count_columns(record) for keys, record in lists.items()}
    most = max([own, *counts.values()])
    best = [keys for keys, count in counts.items() if count == most]
    if not best or not (most or is_alone):
        return ()
    if sheet is None and len(best) == 1 and (own < most or not own):
        return best[0]
    raise InvalidInput(
        "ambiguous-sheet" if sheet is None else "unknown-sheet",
        f"The rows of {place.file} could be in: {listing(map('.'.join, best))}.",
        "Name one of these lists with --sheet. If the object itself is the row, pass --sheet .",
    )


def _reaches_a_list(record: dict[str, Any], wanted: Sequence[str]) -> bool:
    """Whether a column such as data.id makes the object a page of rows, and not one row."""
    starts = tuple(fold(".".join((*keys, ""))) for keys, _ in _lists(record, ()))
    return any(fold(name).startswith(starts) for name in wanted)


def _lists(record: dict[str, Any], keys: Keys) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """Each list that may hold rows, with its first."""
    for key, value in record.items():
        if isinstance(value, dict):
            yield from _lists(value, (*keys, key))
        elif isinstance(value, list) and all(isinstance(item, dict) for item in value):
            yield (*keys, key), value[0] if value else {}
