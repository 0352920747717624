"""Prints text, JSON, tables and progress. Text is escaped, so it cannot drive the terminal."""

import json
import logging
import sys
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from cowitness.common.errors import CowitnessError
from cowitness.common.text import clipped, printable


class HasJson(Protocol):
    def to_json(self) -> dict[str, Any]: ...


Result = HasJson | dict[str, Any]


def say(*lines: str, err: bool = False) -> None:
    stream = sys.stderr if err else sys.stdout
    encoding = stream.encoding or "utf-8"
    for line in lines:
        print(printable(line).encode(encoding, "backslashreplace").decode(encoding), file=stream)


def say_json(value: object) -> None:
    """ASCII only, which is as safe on a terminal as in a pipe."""
    print(json.dumps(value).replace("\x7f", "\\u007f"))


def say_bytes(data: bytes) -> None:
    """For signed notes and files, whose bytes must not pass through any encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(data)


def say_file(data: bytes) -> None:
    """A user's file: as it is into a pipe, and as harmless text to a terminal."""
    if sys.stdout.isatty():
        say(*data.decode(errors="backslashreplace").expandtabs().splitlines())
    else:
        say_bytes(data)


def report(result: Result, as_json: bool, *lines: str) -> None:
    if as_json:
        say_json(result if isinstance(result, dict) else result.to_json())
    else:
        say(*lines)


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    padded = (
        (cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        for row in cells
    )
    return [(indent + "  ".join(row)).rstrip() for row in padded]


def shown(value: object, limit: int = 60) -> str:
    """A JSON value in one line. Text keeps its quotes, so "1" and 1 do not look alike."""
    return clipped(json.dumps(value, ensure_ascii=False), limit)


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """A bar on standard error, if that is a terminal. Call it with the work done and in all."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def hinting(hints: Mapping[str, str | None]) -> Iterator[None]:
    """Gives errors, by their code, a way out that is put in this command's own flags."""
    try:
        yield
    except CowitnessError as error:
        error.hint = hints.get(error.code) or error.hint
        raise


@contextmanager
def logged_warnings() -> Iterator[None]:
    """Prints the library's warnings as the command's own."""
    logger, handler = logging.getLogger("cowitness"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter("warning: %(message)s"))
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    visible = (character for character in text if not unicodedata.combining(character))
    return sum(2 if unicodedata.east_asian_width(each) in "WF" else 1 for each in visible)
