"""Where values differ, by path, and where texts differ, by line and then by word."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import SequenceMatcher
from itertools import accumulate, islice
from typing import Any

Runs = list[str]
"""A text in pieces, of which every second one differs. An empty one is where another has more."""
Sides = Mapping[int, Any]
"""A value for each of those that are compared."""
Block = tuple[int, int, int, int]

_MOST_RIVALS = 8
_MOST_PAIRS = 20_000  # of equal items, which is what difflib's time grows with
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_WORD = re.compile(r"\w+|\r\n|.(?:[\ufe0f\U0001f3fb-\U0001f3ff]|\u200d\W)*", re.DOTALL)
_PLAIN_KEY = re.compile(r"[\w-]+")


def leaves(path: str, values: Sides) -> Iterator[tuple[str, Sides]]:
    """Each path inside the values, with what those that reach it have there.

    It goes no deeper than all have one shape. A list of plain values is one value. In another list,
    an item that has different places is at a path such as `hosts[2 or 1]`.
    """
    kinds = set(map(type, values.values()))
    if kinds == {dict} and all(values.values()):
        for key in dict.fromkeys(key for value in values.values() for key in value):
            step = f".{key}" if _PLAIN_KEY.fullmatch(key) else f"[{spelled(key)}]"
            yield from leaves(path + step, {s: v[key] for s, v in values.items() if key in v})
    elif kinds == {list} and all(any(type(e) in (dict, list) for e in v) for v in values.values()):
        for places in _aligned(values):
            step = f"[{' or '.join(dict.fromkeys(map(str, places.values())))}]"
            yield from leaves(path + step, {side: values[side][at] for side, at in places.items()})
    else:
        yield path, values


def _aligned(lists: Sides) -> list[dict[int, int]]:
    """For each item, its place in each list that has it, so that a missing one shifts no other."""
    rows: list[dict[int, int]] = []
    for side, items in lists.items():
        known = [next(spelled(lists[first][at]) for first, at in row.items()) for row in rows]
        row_of = dict(_pairs(known, list(map(spelled, items))))
        merged, done = [], 0
        for at in range(len(items)):
            if at in row_of:
                merged += rows[done : (done := row_of[at] + 1)]
                merged[-1][side] = at
            else:
                merged.append({side: at})
        rows = merged + rows[done:]
    return rows


def _pairs(known: Sequence[str], new: Sequence[str]) -> Iterator[tuple[int, int]]:
    """The place of each new text that is equal to a known one or stands for it, and that one's."""
    done = known_done = 0
    end = (len(new), len(new), len(known), len(known))
    for start, stop, known_start, known_stop in (*_unequal(new, known), end):
        yield from zip(range(done, start), range(known_done, known_start), strict=True)
        ours, theirs = new[start:stop], known[known_start:known_stop]
        if len(ours) <= len(theirs):
            yield from enumerate((known_start + at for at in _likest(ours, theirs)), start)
        else:
            yield from ((start + at, k) for k, at in enumerate(_likest(theirs, ours), known_start))
        done, known_done = stop, known_stop


def _likest(few: Sequence[str], many: Sequence[str]) -> Iterator[int]:
    """For each of a few texts in turn, the place among many of the one with most of its words."""
    spare, start = len(many) - len(few), 0
    spare = spare if spare * len(few) <= _MOST_PAIRS else 0
    words = [set(_WORD.findall(text)) for text in many]
    for at, text in enumerate(few):
        own = set(_WORD.findall(text))
        unlike = [len(own ^ each) for each in words[start : at + spare + 1]]
        start += unlike.index(min(unlike)) + 1
        yield start - 1


def spelled(value: Any) -> str:
    """As JSON, so that "1" and 1 do not look alike, except that a text keeps its lines."""
    if isinstance(value, str) and "\n" in value:
        return f'"{value}"'
    return json.dumps(value, ensure_ascii=False, sort_keys=True)


def marked_value(value: Any, others: Iterable[str]) -> Runs:
    """`others` are spelled. A number differs as a whole."""
    text = spelled(value)
    if isinstance(value, str | list | dict):
        return marked(text, others)
    return ["", text, ""] if any(other != text for other in others) else [text]


def marked(text: str, others: Iterable[str]) -> Runs:
    """Marks what `text` does not share, in its place, with each of `others`."""
    rivals = islice((other for other in dict.fromkeys(others) if other != text), _MOST_RIVALS)
    cuts: list[int] = []
    for start, stop in sorted(span for rival in rivals for span in _spans(text, rival)):
        if cuts and start <= cuts[-1]:
            cuts[-1] = max(cuts[-1], stop)
        else:
            cuts += [start, stop]
    return [text[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(text)], strict=True)]


def _spans(text: str, rival: str) -> Iterator[tuple[int, int]]:
    lines, rival_lines = _LINE.findall(text), _LINE.findall(rival)
    line_at = [0, *accumulate(map(len, lines))]
    for first, stop, rival_first, rival_stop in _unequal(lines, rival_lines):
        words = _WORD.findall("".join(lines[first:stop]))
        rival_words = _WORD.findall("".join(rival_lines[rival_first:rival_stop]))
        word_at = list(accumulate(map(len, words), initial=line_at[first]))
        yield from ((word_at[a], word_at[b]) for a, b, _, _ in _unequal(words, rival_words))


def _unequal(ours: Sequence[str], theirs: Sequence[str]) -> list[Block]:
    """Where aligning the two would take long, it marks more than differs, and never less."""
    start = _shared(ours, theirs)
    end = _shared(ours[start:][::-1], theirs[start:][::-1])
    a, b = ours[start : len(ours) - end], theirs[start : len(theirs) - end]
    counts = Counter(b)
    blocks: list[Block]
    pairs = [counts[item] for item in a]
    # With `autojunk`, difflib begins no match at an item that is frequent in a long sequence.
    rare = [count for count in pairs if len(b) < 200 or count <= len(b) // 100 + 1]
    if (is_cheap := sum(pairs) <= _MOST_PAIRS) or (len(a) != len(b) and sum(rare) <= _MOST_PAIRS):
        changes = SequenceMatcher(None, a, b, autojunk=not is_cheap).get_opcodes()
        blocks = [change[1:] for change in changes if change[0] != "equal"]
    elif len(a) == len(b):
        blocks = [(at, at + 1, at, at + 1) for at in range(len(a)) if a[at] != b[at]]
    else:
        blocks = [(0, len(a), 0, len(b))]
    return [(i + start, j + start, k + start, m + start) for i, j, k, m in blocks]


def _shared(ours: Sequence[str], theirs: Sequence[str]) -> int:
    """How many items the two begin with alike."""
    unlike = (at for at, pair in enumerate(zip(ours, theirs, strict=False)) if pair[0] != pair[1])
    return next(unlike, min(len(ours), len(theirs)))


def excerpt(text: str, rival: str, width: int = 48) -> str:
    """A stretch of `text` around the first place where it departs from `rival`."""
    start = max(0, _shared(text, rival) - width // 2) if len(text) > width else 0
    before, after = "…" if start else "", "…" if start + width < len(text) else ""
    return before + text[start : start + width] + after
