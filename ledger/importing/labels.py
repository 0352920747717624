"""Splits a cell into the labels of a set."""

import csv
import re
from contextlib import suppress
from typing import Any

from cowitness.common.errors import InvalidInput
from cowitness.consensus.format.forms import FieldSpec
from cowitness.ledger.claims.fields import option_for
from cowitness.ledger.claims.normalising.conventions import Ambiguous
from cowitness.signing.canonical import parse_json

_SEPARATORS = {
    "#": re.compile(r"#(?=\w)|(?<=\s)#(?=\s)"),  # not the one in C#
    ";": re.compile(";"),
    "|": re.compile(r"\|"),
    ",": re.compile(r"[,\uff0c\u3001]"),
    "\n": re.compile(r"[\n\t]"),
}
_WITH_OPTIONS = (re.compile("/"), re.compile(r"\+"), re.compile(r"\s"), re.compile(r"[#;|,\n\t]"))
"""These are too common within labels to part any but known ones."""


def split_labels(text: str, spec: FieldSpec, stated: str | None) -> tuple[list[Any], str | None]:
    """The labels, and the separator if one had to be assumed. Raises `Ambiguous`."""
    if stated:
        return _trimmed(text.split(stated)), None
    if option_for(spec, text) is not None:
        return [text], None
    if text[:1] + text[-1:] in ("[]", "{}"):
        return _listed(text), None
    for pattern in (*_SEPARATORS.values(), *_WITH_OPTIONS) if spec.of else ():
        labels = _trimmed(pattern.split(text))
        if labels and all(option_for(spec, label) is not None for label in labels):
            return labels, None
    found = [name for name, pattern in _SEPARATORS.items() if pattern.search(text)]
    if len(found) > 1:
        either = " or ".join(map(repr, found))
        raise Ambiguous(f"{either} could part its labels", "Name one with --separator.")
    return (_trimmed(_SEPARATORS[found[0]].split(text)), found[0]) if found else ([text], None)


def _listed(text: str) -> list[Any]:
    """As JSON, Python or PostgreSQL prints a list."""
    with suppress(InvalidInput):
        if isinstance(labels := parse_json(text), list):
            return labels
    inner = " ".join(text[1:-1].splitlines()).strip()
    mark = "'" if inner.startswith("'") else '"'
    return _trimmed(next(csv.reader([inner], quotechar=mark, skipinitialspace=True)))


def _trimmed(labels: list[str]) -> list[str]:
    return list(filter(None, map(str.strip, labels)))
