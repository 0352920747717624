"""A call's arguments as a person reads them: each value under its path, and a text as its lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.interfaces.console.differences import marked
from cowitness.signing.canonical import parse_json

_GIST_CHARACTERS = 160
_PLAIN_KEY = re.compile(r"[\w-]+", re.ASCII)
_LIKE_JSON = re.compile(r'["[{]|(?:true|false|null|-?\d[\d.eE+-]*)\Z')


def argument_rows(value: Any, earlier: Any = None) -> list[dict[str, Any]]:
    """Each value's `path` and its text in `runs`, marked against the one that it `was` before.

    Its `change` is "new", "changed", "dropped" or None. Nothing is cut.
    """
    now = dict(texts_in(value))
    before = now if earlier is None else dict(texts_in(earlier))
    rows = []
    for path in now | before:
        text, old = now.get(path), before.get(path)
        row: dict[str, Any] = {"path": path, "runs": [text], "was": None, "change": None}
        if text is None:
            row |= {"runs": None, "was": [old], "change": "dropped"}
        elif old is None:
            row |= {"change": "new"}
        elif old != text:
            row |= {"runs": marked(text, [old]), "was": marked(old, [text]), "change": "changed"}
        rows.append(row)
    return rows


def result_rows(result: Any) -> list[dict[str, Any]]:
    """The gateway keeps a tool's `answer` as JSON in a text, beside its start. That is unpacked."""
    match result:
        case {"answer": str(answer), **start} if start.keys() in ({"output"}, {"error"}):
            with suppress(InvalidInput):
                return argument_rows(parse_json(answer))
    return argument_rows(result)


def gist(value: Any) -> str:
    """Its start on one line, for a list."""
    pairs = (f"{path}: {text}" if path else text for path, text in texts_in(value))
    line = ", ".join(pairs)
    return line[:_GIST_CHARACTERS].replace("\n", " ↵ ") + ("…" if line[_GIST_CHARACTERS:] else "")


def texts_in(value: Any, path: str = "") -> Iterator[tuple[str, str]]:
    """No two values give the same: a text that could pass for another value keeps its quotes."""
    if isinstance(value, dict) and value:
        for key, each in value.items():
            step = f".{key}" if _PLAIN_KEY.fullmatch(key) else f"[{_as_json(key)}]"
            yield from texts_in(each, (path + step).removeprefix("."))
    elif isinstance(value, list) and not all(map(_reads_as_json, value)):
        for at, each in enumerate(value):
            yield from texts_in(each, f"{path}[{at}]")
    elif isinstance(value, str) and ("\n" in value or _needs_no_quotes(value)):
        yield path, value
    elif path or value is not None:
        yield path, _as_json(value)


def _needs_no_quotes(text: str) -> bool:
    return bool(text) and text == text.strip() and not _LIKE_JSON.match(text)


def _reads_as_json(item: Any) -> bool:
    """Whether it can stay in its list, where an escape or a nested value would be hard to read."""
    return not isinstance(item, dict | list) and "\\" not in _as_json(item)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
