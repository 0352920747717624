"""The calls behind the console's /api routes, each made on the ledger as one person."""

from itertools import islice

from cowitness.interfaces.console.auditing import BackgroundAudit
from cowitness.interfaces.console.calls.actions import ActionCalls
from cowitness.interfaces.console.calls.base import Json
from cowitness.interfaces.console.calls.events import EventCalls
from cowitness.interfaces.console.calls.memory import MemoryCalls
from cowitness.ledger import Ledger
from cowitness.signing.checkpoints import Checkpoint

COUNTED = 99
"""Counting stops past this, so that a refresh costs the same however much waits."""


class ConsoleApi(EventCalls, ActionCalls, MemoryCalls):
    def __init__(self, ledger: Ledger, name: str) -> None:
        super().__init__(ledger, name)
        self._auditing = BackgroundAudit(ledger, name)

    def head(self) -> Json:
        """Cheap enough to ask for every second."""
        audit = self._auditing.state  # first, so that it never covers more than the checkpoint
        head = Checkpoint.peek(self._ledger.checkpoint().encode())
        return {
            "origin": head.origin,
            "size": head.size,
            "person": self._ledger.principal(by=self._name).to_json(),
            "audit": audit,
            "read_only": self._ledger.needs_upgrade(by=self._name),
        }

    def overview(self) -> Json:
        """How much waits for a person."""
        disputes, actions = self._ledger.count_waiting(COUNTED + 1, by=self._name)
        approvals = list(islice(self._ledger.approvals(by=self._name), COUNTED + 1))
        rooms = self._memory.rooms(by=self._name)
        return {
            "disputes": _count(disputes),
            "approvals": _count(len(approvals)),
            "actions": _count(actions),
            "conflicts": {"count": sum(room.open_conflicts for room in rooms), "more": False},
            "rooms": [room.to_json() for room in rooms],
        }

    def audit(self) -> Json:
        self._auditing.start()
        return self._auditing.state


def _count(count: int) -> Json:
    return {"count": min(count, COUNTED), "more": count > COUNTED}
