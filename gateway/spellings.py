"""Keeps an agent from getting a second event for one thing by spelling it in another way."""

from collections.abc import Callable
from typing import Any

from cowitness.common.text import quoted
from cowitness.consensus.format.spellings import loosely
from cowitness.gateway.calls import ToolCall, as_text, digest
from cowitness.gateway.rules import SPELLING_LABEL
from cowitness.gateway.templates import EventTemplate
from cowitness.ledger import ActionRefused, EventFilter, Ledger, Status


class OtherSpelling(ActionRefused):
    """`first` is the event that the thing already has."""

    def __init__(self, event: str, first: str) -> None:
        message = f"{quoted(event, 200)} is another spelling of {quoted(first, 200)}."
        super().__init__("other-spelling", message)
        self.first = first


class Spellings:
    """Finds the events that one template gave for other spellings of a call's values."""

    def __init__(self, ledger: Ledger, template: EventTemplate, secret: str) -> None:
        self._ledger, self._template, self._secret = ledger, template, secret

    def label(self, call: ToolCall) -> dict[str, str]:
        """A label that every spelling shares, for an id whose values cannot be compared."""
        if not self._template.hides_values:
            return {}
        return {SPELLING_LABEL: digest(self._id_with(loose, call), self._secret)}

    def require_first(self, event: str, call: ToolCall, opened: int | None) -> None:
        """Raises `other-spelling` if the thing has another event. `opened` is this one's entry."""
        ids = [event]
        others: list[Status] = []
        if label := self.label(call):
            others += self._ledger.events(where=EventFilter(labels=label), short=True)
            # An event without the label can only be guessed at.
            ids += [self._id_with(loose, call), self._id_with(lambda v: loose(v).upper(), call)]
        others += map(self._ledger.status, sorted(self._alike(ids) - {event}))
        for other in (each for each in others if each.event != event):
            is_first = other.reason != "void" and (opened is None or other.index < opened)
            lacks = {lack.code for action in other.listed_actions for lack in action.lacks}
            if is_first or other.actions or "denied" in lacks:  # release 0.2 allowed several
                raise OtherSpelling(event, other.event)

    def _id_with(self, change: Callable[[Any], str], call: ToolCall) -> str:
        changed = _with_each_value(change, call.without_nulls().arguments)
        return self._template.fill(call._replace(arguments=changed), self._secret)

    def _alike(self, ids: list[str]) -> set[str]:
        """The events whose values differ from those of any of these ids only in spelling."""
        wanted = set(filter(None, map(self._loose_values, ids)))
        found = (other for each in set(ids) for other in self._ledger.ids_resembling(each))
        return {other for other in found if self._loose_values(other) in wanted}

    def _loose_values(self, event: str) -> tuple[str, ...]:
        return tuple(map(loose, self._template.values_in(event)))


def loose(value: object) -> str:
    """The same for every spelling of a value."""
    return loosely(as_text(value))


def agree(one: Any, other: Any) -> bool:
    """Whether two calls' arguments differ only in spelling, and in what just one of them gives."""
    if isinstance(one, dict) and isinstance(other, dict):
        return all(agree(one[name], other[name]) for name in one.keys() & other.keys())
    return one is None or other is None or loose(one) == loose(other)


def _with_each_value(change: Callable[[Any], str], value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_each_value(change, item) for name, item in value.items()}
    if isinstance(value, list):
        return [_with_each_value(change, item) for item in value]
    return change(value)
