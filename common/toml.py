"""Reads TOML that anyone may have written."""

import re
import tomllib
from decimal import Decimal
from typing import Any

# tomllib takes memory by the square of a dotted key's length.
_LONG_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")


def read_toml(text: str) -> dict[str, Any]:
    """A number with a fraction is the Decimal that was written. Raises ValueError."""
    if _LONG_KEY.search(text):
        raise ValueError("a dotted key has more than 64 parts")
    try:
        return tomllib.loads(text, parse_float=Decimal)
    except (ArithmeticError, RecursionError) as error:
        raise ValueError(str(error)) from None
