"""Reads TOML that anyone may have written."""

import re
import tomllib
from decimal import Decimal
from typing import Any

from cowitness.common.text import unfenced

# tomllib takes memory by the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")
_LOOKALIKES = {
    "\r": "a carriage return with no line feed; save it with LF or CRLF line ends",
    r"[^\S\x00-\x7f]|[\u200b\u2060\ufeff]": "a no-break or invisible space; type a plain one",
    r"[\u2018-\u201f]": "a curly quote; type a straight one",
    r"=\s*(?:True|TRUE|False|FALSE|yes|no)\b": "a yes or a no; write true or false",
}


def read_toml(text: str) -> dict[str, Any]:
    """A number with a fraction is the Decimal that was written. Raises ValueError."""
    text = unfenced(text)
    if _LONG_KEY.search(text):
        raise ValueError("a dotted key has more than 64 parts")
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{error}{_unseen_cause(text, str(error))}") from None
    except (ArithmeticError, RecursionError) as error:
        raise ValueError(str(error)) from None


def _unseen_cause(text: str, message: str) -> str:
    """Names what was pasted in, where reading stopped or else on that line."""
    if re.search(r"(?m)^ *+(?:```|~~~)", text):
        return ", and it has a code fence; remove that, and any words around it"
    place = re.search(r"line (\d+), column (\d+)\)$", message)
    line = text.split("\n")[int(place[1]) - 1] if place else text
    for part in (line[int(place[2]) - 1 :][:1] if place else "", line):
        for pattern, cause in _LOOKALIKES.items():
            if re.search(pattern, part):
                return f", where there is {cause}"
    return ""
