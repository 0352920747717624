"""What the groups of calls share: the ledger, the person, filters, pages and phrases."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from cowitness.common.text import fold
from cowitness.consensus.format.model import Digest
from cowitness.interfaces.console.arguments import texts_in
from cowitness.interfaces.parameters import (
    REQUIRED,
    Function,
    Offered,
    Parameter,
    parameters_of,
    read_labels,
    with_parameters,
)
from cowitness.ledger import Action, ApprovalRequest, EventFilter, InvalidInput, Ledger, Snapshot
from cowitness.ledger.wording import Fact, Phrase

Json = dict[str, Any]
C = TypeVar("C", Action, ApprovalRequest)

PAGE = 50
ANY_REASON = "Only asking."
"""For a write that is tried and never signed."""

_FILTERS = parameters_of(Ledger.events, ["where"])
_FILTER_TITLES = {"prefix": "Event id begins with", "since": "Since (UTC)", "until": "Until (UTC)"}
_FILTER_EXAMPLES = {"labels": "service=checkout", "time": "24h, or 2026-03-01T09:30"}


class Calls:
    def __init__(self, ledger: Ledger, name: str) -> None:
        self._ledger, self._name = ledger, name

    def offered(self, verb: Function, *names: str) -> Function:
        """A call that is just a verb, made as the person, with these of its parameters.

        One that names what the person was shown is required, and must be a whole id.
        """

        def call(**given: Any) -> Any:
            result = verb(**given, by=self._name)
            return result if isinstance(result, bytes) else result.to_json()

        def offer(parameter: Parameter) -> Offered:
            if parameter.name in ("seen", "request"):
                return Offered(parameter.name, Digest, REQUIRED)
            return Offered(parameter.name, parameter.json_type, parameter.default)

        return with_parameters(call, parameters_of(verb, names), offer)


class CallFilter:
    """The filter form's fields that choose among calls, where the others choose their events."""

    def __init__(self, typed: Mapping[str, str]) -> None:
        given = (fold(typed.get(name, "").strip()) for name in ("action", "actor", "text"))
        self._action, self._actor, self._text = given

    def matches(self, call: Action | ApprovalRequest) -> bool:
        """Each field may be any part of what it is matched with."""
        if self._action not in fold(call.action) or self._actor not in fold(call.by):
            return False
        values = [
            call.event,
            call.arguments,
            call.result if isinstance(call, Action) else call.claim,
        ]
        texts = (text for value in values for _, text in texts_in(value))
        return any(self._text in fold(text) for text in texts)


def newest_from(
    calls: Iterable[tuple[Snapshot[Ledger], C]], start: str = "0"
) -> list[tuple[Snapshot[Ledger], C]]:
    """By their own entries, and not their events', from a page's start on."""
    first = position(start)
    kept = (each for each in calls if not first or each[1].index <= first)
    return sorted(kept, key=lambda each: -each[1].index)


def why_not(shown: Snapshot[Ledger], write: Callable[[Ledger], object]) -> str | None:
    refusal = shown.refusal(write)
    return refusal.message if refusal else None


def paged(events: Iterable[tuple[int, list[Json]]]) -> Json:
    """A page of rows, and the `next` page's start. Each event gives its index and its rows."""
    items: list[Json] = []
    for index, rows in events:
        if rows and len(items) >= PAGE:
            return {"items": items, "next": index}
        items += rows
    return {"items": items, "next": None}


def filters_script() -> bytes:
    """The module from which the page draws its filter form. It has buttons for the verdict."""
    titles = {f.name: f.name.replace("_", " ").capitalize() for f in _FILTERS} | _FILTER_TITLES
    fields = [
        (f.name, titles[f.name], _FILTER_EXAMPLES.get(f.kind, ""))
        for f in _FILTERS
        if f.name != "verdict"
    ]
    return f"export const EVENT_FILTERS = {json.dumps(fields)};".encode()


def filter_in(typed: Mapping[str, str]) -> EventFilter:
    """From the filter form, in which commas part the labels."""
    given: Json = {f.name: text for f in _FILTERS if (text := typed.get(f.name, "").strip())}
    pairs = [pair for pair in given.get("labels", "").split(",") if pair.strip()]
    given["labels"] = read_labels(pairs, "bad-filter")
    return EventFilter(**given)


def position(start: str) -> int:
    if not (start.isdecimal() and len(start) < 19):
        raise InvalidInput("bad-request", "`start` is a page's `next`.")
    return int(start)


def without_flags(advice: str) -> str:
    """Leaves out the sentences that name a flag, which no one can follow on a page."""
    return " ".join(each for each in re.split(r"(?<=\.) ", advice) if " --" not in f" {each}")


def parts(phrase: Phrase) -> list[tuple[str, Any]]:
    """A phrase as the page's phrases.js draws it."""
    return [(kind, value) for kind, _, value in phrase.parts]


def fact_rows(facts: Iterable[Fact]) -> list[tuple[str, Any]]:
    return [(term, parts(phrase)) for term, phrase in facts]
