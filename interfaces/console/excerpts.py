"""The text of evidence, marked where it departs from the same evidence for other claims."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import accumulate
from typing import Any

from cowitness.common.errors import CowitnessError
from cowitness.interfaces.console.differences import Runs, marked

Item = Mapping[str, Any]
Cited = tuple[str, Sequence[Item]]
"""What a rival is called, and its evidence."""
Span = tuple[int, int | None]
"""The numbers of a first line and a last."""

_MOST_FILES = 12
_MOST_SHOWN = 256 * 1024
_WHOLE: Span = (1, None)
_SOURCE = ("name", "uri", "step")


class Excerpts:
    """With `load`, which takes a digest, it reads the first few files that are small or cited.

    The files are then of one event, in which equal digests mean equal bytes.
    """

    def __init__(self, load: Callable[[str], bytes] | None = None) -> None:
        self._load = load
        self._lines: dict[str, list[str] | None] = {}
        self._marked = cache(marked)  # witnesses who agree often cite the very same file

    def shown(self, own: Sequence[Item], rivals: Sequence[Cited]) -> list[dict[str, Any]]:
        """Each item with its `output` in runs, and its file's `text`, which begins at `first`.

        It names the rivals whose like item is the `same`, and those whose like item `differs`.
        """
        return [self._shown(item, list(_counterparts(item, own, rivals))) for item in own]

    def _shown(self, item: Item, alike: list[tuple[str, Item]]) -> dict[str, Any]:
        output, others = item.get("output"), [other for _, other in alike]
        outputs = (other["output"] for other in others if other.get("output"))
        known = alike if self._load or "file" not in item else []
        same = {by for by, other in known if _content(other) == _content(item)}
        return {
            **item,
            "output": output and marked(output, outputs),
            "text": self._runs(item, others),
            "first": _cited(item)[0],
            "binary": self._lines.get(item.get("file", ""), []) is None,
            "same": sorted(same),
            "differs": sorted({by for by, other in known if _content(other) != _content(item)}),
        }

    def _runs(self, item: Item, others: list[Item]) -> Runs | None:
        """Whole files are compared, whatever lines each cites. Of a large one, the same lines."""
        cited = _cited(item)
        if (text := self._text(item, cited)) is None:
            return None
        span = _WHOLE if all(map(_is_small, (item, *others))) else cited
        texts = dict.fromkeys(filter(None, (self._text(other, span) for other in others)))
        runs = self._marked(self._text(item, span) or "", tuple(texts))
        skipped = (self._lines[item["file"]] or [])[span[0] - 1 : cited[0] - 1]
        start = sum(len(line) + 1 for line in skipped)
        return _between(runs, start, start + len(text))

    def _text(self, item: Item, span: Span) -> str | None:
        digest = item.get("file")
        if not digest or (span == _WHOLE and not _is_small(item)):
            return None
        if self._load and digest not in self._lines and len(self._lines) < _MOST_FILES:
            self._lines[digest] = []
            with suppress(CowitnessError):  # the file keeps its buttons, which then say why
                self._lines[digest] = _lines_of(self._load(digest))
        text = "\n".join((self._lines.get(digest) or [])[span[0] - 1 : span[1]])
        return text if 0 < len(text) <= _MOST_SHOWN else None


def _between(runs: Runs, start: int, stop: int) -> Runs:
    """The runs of a stretch of their text."""
    text, ends = "".join(runs), list(accumulate(map(len, runs)))
    cuts = [start]
    for first, last in zip(ends[:-1:2], ends[1::2], strict=True):
        if max(first, start) < min(last, stop) or start <= first == last <= stop:
            cuts += [max(first, start), min(last, stop)]
    return [text[first:last] for first, last in zip(cuts, [*cuts[1:], stop], strict=True)]


def _lines_of(data: bytes) -> list[str] | None:
    try:
        return None if b"\0" in data else data.decode().replace("\r\n", "\n").split("\n")
    except UnicodeDecodeError:
        return None


def _cited(item: Item) -> Span:
    if not item.get("lines"):
        return _WHOLE
    first, _, last = item["lines"].partition("-")
    return max(int(first), 1), int(last or first)


def _is_small(item: Item) -> bool:
    return bool(item.get("size", 0) <= _MOST_SHOWN)


def _content(item: Item) -> tuple[str | None, str | None]:
    return item.get("file"), item.get("output")


def _counterparts(
    item: Item, own: Sequence[Item], rivals: Iterable[Cited]
) -> Iterable[tuple[str, Item]]:
    """Each rival's item from the same source, where there is no doubt which one that is."""
    if not any(_content(item)):
        return  # a URI alone, which is never fetched
    for by, items in rivals:
        for source in (_source, _exact_source):
            ours, theirs = ([e for e in each if source(e) == source(item)] for each in (own, items))
            if len(set(map(_content, ours))) == len(set(map(_content, theirs))) == 1:
                yield by, theirs[0]
                break


def _source(item: Item) -> tuple[object, ...]:
    """What it holds, and its name, or else its URI, or else its step."""
    return *map(bool, _content(item)), next(filter(None, map(item.get, _SOURCE)), None)


def _exact_source(item: Item) -> tuple[object, ...]:
    return *_source(item), *map(item.get, _SOURCE)
