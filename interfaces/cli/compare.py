"""`cowitness memory compare`: runs the detector over pairs of texts, without a ledger."""

import json
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cowitness.common.errors import InvalidInput

MAX_LINE_BYTES = 2**20
_HINT = 'Each line must be an object such as {"a": "one text", "b": "another"}.'


def compare(
    file: Annotated[
        Path, typer.Argument(help='JSON Lines of {"a": TEXT, "b": TEXT}, or - for standard input.')
    ],
    as_json: Annotated[
        bool, typer.Option("--json", help="The output is JSON Lines with or without this.")
    ] = False,
) -> None:
    """Say for each pair of texts whether they contradict each other."""
    from cowitness.memory.detection import default_judge

    judge = default_judge()
    # All lines are read first, so that a bad one is reported before any model is loaded.
    for a, b in list(_pairs(file)):
        judgement = judge.compare(a, b)
        row = {
            "conflict": judgement.conflict,
            "score": round(judgement.score, 4),
            "reason": judgement.reason,
            "detector": f"{judge.name}/{judge.version}",
        }
        print(json.dumps(row), flush=True)


def _pairs(file: Path) -> Iterator[tuple[str, str]]:
    piped = str(file) == "-"
    try:
        with nullcontext(sys.stdin.buffer) if piped else file.open("rb") as stream:
            for number, line in enumerate(
                iter(partial(stream.readline, MAX_LINE_BYTES + 1), b""), 1
            ):
                if line.strip() or len(line) > MAX_LINE_BYTES:
                    yield _pair(line, f"Line {number} of {'standard input' if piped else file}")
    except OSError as error:
        raise InvalidInput(
            "unreadable-file", f"{file} cannot be read: {error.strerror}."
        ) from error


def _pair(line: bytes, where: str) -> tuple[str, str]:
    if len(line) > MAX_LINE_BYTES:
        raise InvalidInput("bad-pair", f"{where} is longer than {MAX_LINE_BYTES:,} bytes.")
    try:
        row = json.loads(line.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InvalidInput("bad-pair", f"{where} is not UTF-8.") from error
    except (ValueError, RecursionError) as error:
        cause = error.msg if isinstance(error, json.JSONDecodeError) else "too large or too deep"
        raise InvalidInput("bad-pair", f"{where} is not JSON: {cause}.", _HINT) from error
    if not isinstance(row, dict):
        raise InvalidInput("bad-pair", f"{where} is not an object.", _HINT)
    for side in "ab":
        if not isinstance(row.get(side), str):
            raise InvalidInput("bad-pair", f'{where} has no text under "{side}".', _HINT)
    return row["a"], row["b"]
