"""With `run --secret NAME` a command gets the value, and the ledger only a digest of it."""

import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from cowitness.common.text import fold, quoted
from cowitness.ledger import InvalidInput

DIGESTS = "withheld_secrets"
"""The recorded argument that names each secret, with its digest."""

_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_PLACEHOLDER = re.compile(rf"\{{({_NAME})\}}")


def read_secrets(names: Iterable[str]) -> dict[str, str]:
    """The variables' values. An error repeats no name, which may be a secret given by mistake."""
    secrets = {name: os.environ.get(name, "") for name in names}
    if not all(re.fullmatch(_NAME, name) and value for name, value in secrets.items()):
        raise InvalidInput(
            "bad-secret",
            "--secret takes the name of a variable that is exported and not empty.",
            hint="Write it like --secret TOKEN, without a $.",
        )
    return secrets


def with_digests(
    arguments: dict[str, Any], secrets: Mapping[str, str], event: str, action: str
) -> dict[str, Any]:
    """The arguments to record. An approval or a retry is bound to them, and so to each secret."""
    recorded = json.dumps([value for name, value in arguments.items() if name != DIGESTS])
    for name, value in secrets.items():
        if json.dumps(value)[1:-1] in recorded:
            raise InvalidInput(
                "bad-secret",
                f"The value of {quoted(name)} is in the command or in --arguments, "
                "which go on record.",
                hint=f"Write {{{name}}} in the command, without a $.",
            )
    digests = {name: _digest(value, event, fold(action), name) for name, value in secrets.items()}
    return arguments | {DIGESTS: digests} if digests else arguments


def filled_in(command: list[str], secrets: Mapping[str, str]) -> list[str]:
    """The command to start. The program itself is never a secret: an approver must see it."""
    program, *words = command
    filled = (_PLACEHOLDER.sub(lambda found: secrets.get(found[1], found[0]), w) for w in words)
    return [program, *filled]


@lru_cache(1024)  # a follower looks at an event many times
def _digest(value: str, *context: str) -> str:
    """A secret's digest. It is slow, since whoever reads the event can test guesses against it.

    The salt is not random, because the run after an approval must arrive at the same digest.
    """
    salt = json.dumps(["cowitness secret v1", *context]).encode()
    digest = hashlib.scrypt(os.fsencode(value), salt=salt, n=2**17, r=8, p=1, maxmem=2**28)
    return f"scrypt:{digest[:32].hex()}"
