"""Turns what a caller passes into normal forms, documents and their digests."""

import secrets
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from cowitness.common.errors import InvalidInput
from cowitness.common.text import nfc, quoted
from cowitness.consensus.format import limits
from cowitness.consensus.format.digests import SALT_BYTES, content_digest, salt_digest
from cowitness.consensus.format.fields import spelled_time
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.consensus.records.content import too_large
from cowitness.signing.canonical import MAX_DEPTH, SAFE_INTEGER, canonical, is_exact, normal

Claim = Mapping[str, Any]
Duration = float | timedelta
"""A number is in seconds."""

_MOST_ZEROS = 30


def new_salt() -> tuple[str, bytes]:
    salt = secrets.token_bytes(SALT_BYTES)
    return salt_digest(salt), salt


def new_nonce() -> str:
    return secrets.token_hex(16)


def seconds(duration: Duration, what: str, most: int = limits.TIMEOUT_SECONDS) -> float:
    value = duration.total_seconds() if isinstance(duration, timedelta) else duration
    if not isinstance(value, int | float) or not 0 <= value <= most:
        years = most // (366 * 86_400)
        raise InvalidInput(
            "bad-duration", f"{what} is a timedelta or a number of seconds, up to {years} years."
        )
    return value


def timeout(deadline: Duration) -> int:
    """A deadline as a record has it, in microseconds."""
    return max(1, round(seconds(deadline, "A deadline") * 10**6))


def question(salt: bytes, text: str | None, arguments: Any = None) -> dict[str, bytes]:
    """By digest, the content that holds what witnesses are asked and told, if there is any."""
    if text is not None and not (isinstance(text, str) and text.strip()):
        raise InvalidInput("bad-record", "A question is text, and not blank.")
    told = told_arguments(arguments) or None
    return dict([document(salt, question=text, arguments=told)]) if text or told else {}


def told_arguments(arguments: Any) -> dict[str, Any]:
    """An event's arguments as the ledger records them."""
    if not isinstance(arguments, Mapping | None):
        raise InvalidInput("bad-record", "An event's arguments are a JSON object.")
    return dict(normal(as_json(dict(arguments)))) if arguments else {}


def normal_claim(
    claim: Claim, policy: ConsensusPolicy, witness: str | None = None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The claim in normal form, and the values that were spelled otherwise.

    A `witness` gives only the fields that the policy leaves to it.
    """
    if not isinstance(claim, Mapping) or not claim:
        raise InvalidInput(
            "bad-claim",
            "A claim is a JSON object with at least one field.",
            hint='Write it like {"status": "down"}, or abstain.',
        )
    if len(claim) > limits.FIELDS:
        raise InvalidInput("too-large", f"A claim may have at most {limits.FIELDS} fields.")
    form, spelled = policy.form, {}
    typed = form.flat(_with_nfc_keys(claim) if form.closed else claim)
    if form.closed:  # a model writes null for what it leaves out
        typed = {name: value for name, value in typed.items() if value is not None}
        form.check_names((n for n in typed if form.specs[n].type != "note"), witness=witness)
    for name, value in list(typed.items()) if form.specs else ():
        if isinstance(name, str) and (spec := form.specs.get(nfc(name))):
            from cowitness.ledger.claims.normalising.values import normal_value

            try:
                typed[name] = normal_value(spec, value, policy)
            except InvalidInput as error:
                message = f"Field {quoted(name)}: {error.message}"
                raise InvalidInput(error.code, message, error.hint) from None
            if typed[name] != value:
                spelled[name] = str(value)
    return normal(form.nested(typed) if form.closed else typed), spelled


def _with_nfc_keys(claim: Mapping[str, Any], depth: int = MAX_DEPTH) -> dict[str, Any]:
    return {
        nfc(str(key)): _with_nfc_keys(v, depth - 1) if isinstance(v, Mapping) and depth else v
        for key, v in claim.items()
    }


def as_json(value: Any, depth: int = MAX_DEPTH) -> Any:
    """An action's arguments, with dates and times in the normal forms of a claim's fields.

    A number that canonical JSON would round becomes its decimal text.
    """
    if isinstance(value, BaseModel):
        value = value.model_dump()
    if isinstance(value, Mapping) and depth:
        return {key: as_json(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth:
        return [as_json(item, depth - 1) for item in value]
    if isinstance(value, Decimal) or (isinstance(value, int) and abs(value) > SAFE_INTEGER):
        return _exact_number(Decimal(value))
    if isinstance(value, Enum):
        return as_json(value.value, depth)
    if isinstance(value, date | time):
        return spelled_time(value)
    return str(value) if isinstance(value, UUID | PurePath) else value


def _exact_number(number: Decimal) -> Decimal | str:
    if is_exact(number):
        return number
    # Written out, an exponent could stand for more zeros than there is memory.
    zeros = max(int(number.as_tuple().exponent), -number.adjusted()) if number.is_finite() else 0
    return f"{number:f}" if zeros <= _MOST_ZEROS else str(number)


def document(salt: bytes, **parts: Any) -> tuple[str, bytes]:
    """A record's content and its digest. Parts that are None are left out."""
    return normal_document(salt, {k: normal(v) for k, v in parts.items() if v is not None})


def normal_document(salt: bytes, given: dict[str, Any]) -> tuple[str, bytes]:
    """As `document`, for parts that are in normal form already."""
    data = canonical(given)
    if len(data) > limits.CLAIM_BYTES:
        for name in given.keys() - {"evidence"}:
            if len(canonical(given[name])) > limits.CLAIM_BYTES:
                raise too_large(f"The {name}", limits.CLAIM_BYTES)
    return content_digest(salt, data), data


def explanation(reason: str) -> tuple[dict[str, str], dict[str, bytes]]:
    """The fields and the content of a record that keeps its reason under a salt of its own."""
    name, salt = new_salt()
    digest, data = document(salt, reason=reason)
    return {"salt": name, "content": digest}, {name: salt, digest: data}
