"""Picks a claim's fields out of a source's answer with JMESPath, and rounds no number."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from decimal import Decimal, localcontext
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions, signature
from jmespath.parser import ParsedResult

from cowitness.common.text import quoted
from cowitness.consensus.format.fields import spelled_time
from cowitness.gateway.calls import exact
from cowitness.ledger.judging import NoAnswer
from cowitness.signing.canonical import SAFE_INTEGER

_SUM_DIGITS = 700  # enough to add any doubles
_NULL = jmespath.compile("`null`").parsed


def check_paths(paths: dict[str, str]) -> None:
    """Raises ValueError."""
    for name, path in paths.items():
        try:
            jmespath.compile(path)
        except JMESPathError:
            raise ValueError(f"the value of {quoted(name)} is not JMESPath") from None


def picked(paths: Mapping[str, str], answer: object) -> dict[str, Any]:
    """The value at each path, or None. Raises `NoAnswer`."""
    values = {}
    for name, path in paths.items():
        try:
            tree = jmespath.compile(path).parsed
            values[name] = None if _compares_nothing(tree, answer) else _search(tree, answer)
        except (JMESPathError, TypeError) as error:  # whose text quotes the answer
            why = type(error).__name__
            raise NoAnswer(f"The path of {quoted(name)} fails on its answer: {why}.") from None
    return values


def _search(tree: Any, answer: object) -> Any:
    options = jmespath.Options(custom_functions=_ExactFunctions())
    return ParsedResult("", tree).search(answer, options)


def _compares_nothing(tree: Any, answer: object) -> bool:
    """JMESPath makes `status == 'fraud'` false where there is no status, as in an error's body."""
    if tree["type"] in ("and_expression", "or_expression", "not_expression"):
        return any(_compares_nothing(child, answer) for child in tree["children"])
    if tree["type"] != "comparator" or _NULL in tree["children"]:
        return False
    return any(_search(child, answer) is None for child in tree["children"])


def plain(value: object) -> Any:
    """A driver's or a parser's value as JSON. A number that a double would round becomes text."""
    match value:
        case dict():
            return {key: plain(item) for key, item in value.items()}
        case list() | tuple():
            return [plain(item) for item in value]
        case None | bool() | str():
            return value
        case int() | float() | Decimal():
            return _plain_number(Decimal(str(value)))
        case date() | time():
            return spelled_time(value)
        case bytes() | memoryview():
            return value.hex()
    return str(value)  # such as a UUID or an address


def _plain_number(number: Decimal) -> int | float | str:
    if not number.is_finite():
        raise NoAnswer(f"Its answer holds {number}, which is no number.")
    if isinstance(spelled := exact(number), str):
        return spelled
    if number != number.to_integral_value():
        return float(number)
    return int(number) if abs(number) <= SAFE_INTEGER else str(int(number))


class _ExactFunctions(Functions):
    """JMESPath's own would make 0.1 and 0.2 add up to 0.30000000000000004."""

    @signature({"types": ["array-number"]})
    def _func_sum(self, arg: Any) -> Any:
        with localcontext(prec=_SUM_DIGITS):
            return plain(sum(Decimal(str(number)) for number in arg))

    @signature({"types": []})
    def _func_to_number(self, arg: Any) -> Any:
        with suppress(ArithmeticError):
            return plain(Decimal(str(arg)))
        return None
