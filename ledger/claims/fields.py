"""Brings a value into the normal form of its field in a policy."""

from decimal import Decimal
from typing import Any

from cowitness.common.text import fold, quoted
from cowitness.consensus.format.forms import FieldSpec, as_set
from cowitness.consensus.policy import ConsensusPolicy
from cowitness.ledger.claims.normalising.conventions import Conventions, Unreadable
from cowitness.ledger.claims.normalising.values import explain, read
from cowitness.signing.canonical import normal

_PERCENT = ("%", "\uff05")


def normal_value(spec: FieldSpec, value: Any, policy: ConsensusPolicy) -> Any:
    """Raises `ambiguous-value` or `unreadable-value` rather than guess."""
    try:
        return read_value(spec, value, policy, Conventions())
    except Unreadable as failure:
        raise explain(spec.type, value, failure) from None


def read_value(
    spec: FieldSpec, value: Any, policy: ConsensusPolicy, conventions: Conventions
) -> Any:
    """As `normal_value`, but raises `Unreadable` or `Ambiguous`, for callers that can do more."""
    match spec.type:
        case "set":
            if not isinstance(value, list | tuple | set | frozenset):
                raise Unreadable()
            return as_set(_member(spec, each) for each in value)
        case "choice":
            return _member(spec, value)
        case "number" if isinstance(value, str) and value.rstrip().endswith(_PERCENT):
            hundredths = read("number", value.rstrip()[:-1], None, conventions)
            return read("number", Decimal(f"{Decimal(repr(hundredths)):f}e-2"), None, conventions)
        case "text" | "note":
            text = str(read("text", value, None, conventions))
            return fold(text) if spec.ignore_case else text
        case kind:
            return read(kind, value, policy.zone, conventions)


def _member(spec: FieldSpec, value: object) -> Any:
    hint = f"Choose from {quoted(', '.join(map(str, spec.of)), 400)}." if spec.of else ""
    if isinstance(value, bool) or not isinstance(value, str | int | float | Decimal):
        raise Unreadable(f"{quoted(value)} is not text or a number", hint)
    plain = normal(value)
    if spec.of is None:
        return fold(plain) if spec.ignore_case and isinstance(plain, str) else plain
    if (option := option_for(spec, plain)) is None:
        raise Unreadable(f"{quoted(value)} is not an option", hint)
    return option


def option_for(spec: FieldSpec, value: object) -> str | int | None:
    wanted = fold(str(value).strip())
    return next((option for option in spec.of or () if fold(str(option)) == wanted), None)
