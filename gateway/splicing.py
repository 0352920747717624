"""Reads and changes one value in a line of JSON, and leaves every other byte as it was.

Decoding and encoding the line again would round its numbers. Each line must be valid JSON.
"""

import json
import re
from collections.abc import Iterator, Sequence

_BEFORE_A_VALUE = re.compile(r'\s*[{\[,]\s*(?:("(?:[^"\\]|\\.)*")\s*:\s*)?(?=[^\s\]}])')
_SKIPPING = json.JSONDecoder(parse_float=len, parse_int=len)


def text_at(line: bytes, *path: str) -> bytes:
    """The JSON text under those keys. Empty if there is none."""
    for key in path:
        line = next((line[start:end] for name, start, end in _values(line) if name == key), b"")
    return line


def items(array: bytes) -> list[bytes]:
    """The JSON text of each item."""
    return [array[start:end] for _, start, end in _values(array)]


def replaced(line: bytes, path: Sequence[str], value: object) -> bytes:
    """The line with `value` under those keys, which are added if missing. Bytes are JSON text."""
    if not path:
        return value if isinstance(value, bytes) else json.dumps(value, default=float).encode()
    if not line.lstrip().startswith(b"{"):
        line = b"{}"
    comma = b""
    for name, start, end in _values(line):
        if name == path[0]:
            return line[:start] + replaced(line[start:end], path[1:], value) + line[end:]
        comma = b","
    members, brace, rest = line.rpartition(b"}")
    added = json.dumps(path[0]).encode() + b":" + replaced(b"", path[1:], value)
    return members + comma + added + brace + rest


def without(line: bytes, key: str) -> bytes:
    """An object without one of its members."""
    kept, after = [], 0
    for name, _, end in _values(line):
        if name != key:
            kept.append(line[after:end].lstrip()[1:])
        after = end
    return b"{" + b",".join(kept) + b"}"


def _values(container: bytes) -> Iterator[tuple[str | None, int, int]]:
    """Each value's key, if it has one, and where it starts and ends."""
    text, end = container.decode("latin-1"), 0  # one character to a byte
    while before := _BEFORE_A_VALUE.match(text, end):
        _, end = _SKIPPING.raw_decode(text, before.end())
        key = json.loads(container[slice(*before.span(1))]) if before[1] else None
        yield key, before.end(), end
