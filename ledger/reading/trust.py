"""Reads the keys that a reader trusts, from text or from a file."""

import os
import re
from pathlib import Path

from cowitness.common.errors import InvalidInput
from cowitness.common.text import decode_text, quoted
from cowitness.signing.notes import MAX_NOTE_BYTES
from cowitness.signing.trust import Trust

Given = str | bytes | os.PathLike[str]
"""The text itself, or the path of a file that holds it."""

_IN_PLACE = re.compile(r"[\n\r]|^\s*\{|^\s*\S+\+[0-9a-f]{8}\+\S+\s*$|PRIVATE\+KEY\+")


def read_trust(given: Given) -> Trust:
    return Trust.parse(given_text(given, "bad-trust", "the trust file"))


def given_text(given: Given, code: str, what: str) -> str:
    if not isinstance(given, str | bytes | os.PathLike):
        raise InvalidInput(code, f"{what.capitalize()} is given as text or as a path.")
    if isinstance(given, os.PathLike) or (isinstance(given, str) and not _IN_PLACE.search(given)):
        try:
            with Path(given).open("rb") as file:
                given = file.read(MAX_NOTE_BYTES + 1)
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "That is no path"
            raise InvalidInput(code, f"Cannot read {what} {quoted(given, 200)}: {why}.") from None
    return decode_text(given, code, what.capitalize())
