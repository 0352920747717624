"""Options that many commands share, and readers for their values."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cowitness.common.errors import InvalidInput
from cowitness.common.text import decode_text, quoted, unfenced
from cowitness.consensus.format import limits
from cowitness.consensus.records.content import too_large
from cowitness.interfaces.cli.output import hinting
from cowitness.signing.canonical import parse_json

LedgerOption = Annotated[
    str | None,
    Option(
        "--ledger",
        metavar="FOLDER|URL",
        help="A folder, a PostgreSQL URL, a server's URL or, to read, an export. Default: "
        "$COWITNESS_LEDGER, or .cowitness",
    ),
]
KeysOption = Annotated[
    Path | None,
    Option(
        "--keys",
        metavar="FOLDER",
        help="The keyring. Default: $COWITNESS_KEYS, or the ledger's folder with -keys added.",
    ),
]
SignersOption = Annotated[
    list[str] | None,
    Option(
        "--signer",
        metavar="NAME=SIGNER",
        help="A key outside the keyring: ssh-agent:FILE.pub, pkcs11:URI or command:PROGRAM. "
        "Repeatable. It adds to $COWITNESS_SIGNERS.",
    ),
]
AsOption = Annotated[
    str | None, Option("--as", metavar="NAME", help="Who is asking. Default: the first admin.")
]
SignerOption = Annotated[str, Option("--as", metavar="NAME", help="Who signs.")]
JsonOption = Annotated[bool, Option("--json", help="Print JSON; for a list, one object a line.")]
ReasonOption = Annotated[
    str, Option("--reason", metavar="TEXT", help="Why. It is signed and kept.")
]
EventArgument = Annotated[str, Argument(metavar="EVENT", help="The event's id.")]

PERSON_HINT = "An admin enrols a person with: cowitness enroll NAME --human"

_JSON_HINT = """Quote it like '{"status": "down"}', or name a file as @FILE."""
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = re.compile(r"([0-9]{1,9}(?:\.[0-9]{1,6})?)(ms|s|m|h|d)")
_JSON_TEXT_BYTES = 8 * limits.CLAIM_BYTES  # escapes and indentation take room


def duration(text: str) -> float:
    """The seconds in "90s", "10m" or "1h30m"."""
    if not text or _PART.sub("", text):
        raise InvalidInput(
            "bad-duration", f"{quoted(text)} is not a duration.", "Write it like 30s, 10m or 1h30m."
        )
    return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))


def json_object(text: str) -> Any:
    """As `json_value`, for a claim. A null would count as no claim, and turn its check off."""
    if (value := json_value(text)) is None:
        raise InvalidInput("bad-claim", "A claim is a JSON object with at least one field.")
    return value


def json_value(text: str) -> Any:
    """JSON given in place, in a file as @FILE, or on standard input as -."""
    if text != "-" and not text.startswith("@"):
        with hinting({"bad-json": _JSON_HINT}):
            return parse_json(unfenced(text))
    if text == "-":
        data = sys.stdin.buffer.read(_JSON_TEXT_BYTES + 1)
    else:
        with Path(text[1:]).open("rb") as file:
            data = file.read(_JSON_TEXT_BYTES + 1)
    if len(data) > _JSON_TEXT_BYTES:
        raise too_large("A claim", limits.CLAIM_BYTES)
    return parse_json(unfenced(decode_text(data, "bad-json", quoted(text))))
