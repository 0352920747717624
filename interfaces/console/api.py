"""The calls behind the console's /api routes, each made on the ledger as one person."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from cowitness.common.text import fold, quoted
from cowitness.consensus.events.state import HALTED, IN_DOUBT, SUPERSEDED
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.interfaces.console.auditing import Auditing
from cowitness.interfaces.console.calls.actions import ActionCalls
from cowitness.interfaces.console.calls.base import Json
from cowitness.interfaces.console.calls.events import EventCalls
from cowitness.interfaces.console.calls.memory import MemoryCalls
from cowitness.ledger import Ledger, NotFound, PrincipalInfo
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.signing.checkpoints import Checkpoint

COUNTED = 99
"""Counting stops past this, so that a refresh costs the same however much waits."""


class ConsoleApi(EventCalls, ActionCalls, MemoryCalls):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self._auditing = Auditing(ledger, name)

    def person(self) -> PrincipalInfo:
        for principal in self._ledger.principals(by=self._name):
            if fold(principal.name) == fold(self._name):
                return principal
        raise NotFound("unknown-principal", f"{quoted(self._name)} is not enrolled.")

    def head(self) -> Json:
        """Cheap enough to ask for every second."""
        audit = self._auditing.state  # first, so that it never covers more than the checkpoint
        head = Checkpoint.peek(self._ledger.checkpoint().encode())
        person = self.person().to_json()
        return {
            "origin": head.origin,
            "size": head.size,
            "person": person,
            "audit": audit,
            "read_only": self._session.registry(self._name).rulebook < LATEST_RULEBOOK,
        }

    def overview(self) -> Json:
        """How much waits for a person."""
        disputes = (
            each
            for each in self._listed(HALTED)
            if not (each.state.erased or each.state.is_void(each.registry, each.size))
        )
        actions = (
            attempt
            for each in chain(self._listed(IN_DOUBT), self._listed(SUPERSEDED))
            for attempt, run in each.state.attempts.items()
            if each.state.needs_person(run) or each.state.needs_review(run)
        )
        rooms = self._memory.rooms(by=self._name)
        return {
            "disputes": _count(disputes),
            "approvals": _count(self._ledger.approvals(by=self._name)),
            "actions": _count(_distinct(actions)),
            "conflicts": {"count": sum(room.open_conflicts for room in rooms), "more": False},
            "rooms": [room.to_json() for room in rooms],
        }

    def audit(self) -> Json:
        self._auditing.start()
        return self._auditing.state

    def _listed(self, list_name: str) -> Iterator[LoadedEvent]:
        return chain.from_iterable(self._session.event_pages(list_name, self._name))


def _count(items: Iterable[object]) -> Json:
    count = sum(1 for _ in islice(items, COUNTED + 1))
    return {"count": min(count, COUNTED), "more": count > COUNTED}


def _distinct(names: Iterable[str]) -> Iterator[str]:
    seen = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            yield name
