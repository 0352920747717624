"""An event's requests for approval, and what people have answered."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from cowitness.consensus.records.actions import Approval, Intent, Release, Request
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision
from cowitness.signing.text import fold

R = TypeVar("R", Approval, Release)


@dataclass(slots=True, eq=False)
class OpenRequest:
    entry: Entry[Request]
    basis: Decision

    def asks_for(self, intent: Intent) -> bool:
        """The same action, with the same arguments and conditions. A `ref` names one try."""
        asked = self.entry.record
        return fold(asked.action) == fold(intent.action) and (
            (asked.content, asked.conditions, asked.max_age, asked.idempotent)
            == (intent.content, intent.conditions, intent.max_age, intent.idempotent)
        )


class Approvals:
    def __init__(self) -> None:
        self.requests: dict[str, OpenRequest] = {}
        """By id, those whose action has not been authorised since: an approval serves one run."""
        self.filed = 0
        self.answers: list[Entry[Approval]] = []
        self.releases: list[Entry[Release]] = []

    def file(self, entry: Entry[Request], basis: Decision) -> None:
        self.requests[entry.id] = OpenRequest(entry, basis)
        self.filed += 1

    def use_up(self, action: str) -> None:
        for request in self.requests_for(action):
            del self.requests[request.entry.id]

    def requests_for(self, action: str) -> list[OpenRequest]:
        return [r for r in self.requests.values() if fold(r.entry.record.action) == fold(action)]

    def approving(
        self, request: Entry[Request], registry: Registry, size: int
    ) -> list[Entry[Approval]]:
        """A discounted word may be a real withdrawal, so it brings back no earlier approval."""
        last = _last_words(_about(self.answers, request.record.action, size))
        return [
            e for e in last if e.record.request == request.id and not registry.discounts(e, size)
        ]

    def denying(self, action: str, registry: Registry, size: int) -> list[Entry[Approval]]:
        last = _last_words(_counted(self.answers, action, registry, size))
        lifted = {each for r in self._releases(action, registry, size) for each in r.lifts}
        return [e for e in last if e.record.answer == "denied" and e.id not in lifted]

    def waived(self, action: str, registry: Registry, size: int) -> int:
        """The entry before which a person has set the uses of the action's resource aside."""
        return max((each.waives or 0 for each in self._releases(action, registry, size)), default=0)

    def _releases(self, action: str, registry: Registry, size: int) -> list[Release]:
        return [each.record for each in _counted(self.releases, action, registry, size)]


def _about(entries: Iterable[Entry[R]], action: str, size: int) -> Iterator[Entry[R]]:
    return (e for e in entries if e.index < size and fold(e.record.action) == fold(action))


def _counted(
    entries: Iterable[Entry[R]], action: str, registry: Registry, size: int
) -> Iterator[Entry[R]]:
    return (e for e in _about(entries, action, size) if not registry.discounts(e, size))


def _last_words(answers: Iterable[Entry[Approval]]) -> Iterable[Entry[Approval]]:
    return {each.record.by: each for each in answers}.values()
