"""The text of evidence, marked where it departs from like evidence for other claims."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from cowitness.common.errors import CowitnessError
from cowitness.interfaces.console.differences import marked

Item = Mapping[str, Any]

_MOST_FILES = 12
_MOST_SHOWN = 256 * 1024
_SOURCE = ("name", "step", "uri")


class Excerpts:
    """With `load`, which takes a digest, it reads the first few files that are small or cited."""

    def __init__(self, load: Callable[[str], bytes] | None = None) -> None:
        self._load = load
        self._lines: dict[str, list[str] | None] = {}

    def shown(self, item: Item, others: Iterable[Item]) -> dict[str, Any]:
        """The item with its `output` in runs, and its file's `text`, which begins at `first`."""
        alike = [other for other in others if _alike(item, other)]
        output, text = item.get("output"), self._text(item)
        outputs = (other["output"] for other in alike if other.get("output"))
        texts = (each for each in map(self._text, alike) if each is not None)
        return {
            **item,
            "output": output and marked(output, outputs),
            "text": None if text is None else marked(text, texts),
            "first": _cited(item)[0],
            "binary": self._lines.get(item.get("file", ""), []) is None,
        }

    def _text(self, item: Item) -> str | None:
        digest = item.get("file")
        if not digest or not (item.get("lines") or item.get("size", 0) <= _MOST_SHOWN):
            return None
        if self._load and digest not in self._lines and len(self._lines) < _MOST_FILES:
            self._lines[digest] = []
            with suppress(CowitnessError):  # the file keeps its buttons, which then say why
                self._lines[digest] = _lines_of(self._load(digest))
        first, last = _cited(item)
        text = "\n".join((self._lines.get(digest) or [])[first - 1 : last])
        return text if 0 < len(text) <= _MOST_SHOWN else None


def _lines_of(data: bytes) -> list[str] | None:
    try:
        return None if b"\0" in data else data.decode().replace("\r\n", "\n").split("\n")
    except UnicodeDecodeError:
        return None


def _cited(item: Item) -> tuple[int, int | None]:
    if not item.get("lines"):
        return 1, None
    first, _, last = item["lines"].partition("-")
    return max(int(first), 1), int(last or first)


def _alike(item: Item, other: Item) -> bool:
    named = [key for key in _SOURCE if item.get(key) or other.get(key)]
    return not named or any(item.get(key) == other.get(key) for key in named)
