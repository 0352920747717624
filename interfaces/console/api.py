"""The calls behind the console's /api routes, each made on the ledger as one person."""

from cowitness.interfaces.console.auditing import BackgroundAudit
from cowitness.interfaces.console.calls.base import Json
from cowitness.interfaces.console.calls.events import EventCalls
from cowitness.interfaces.console.calls.waiting import WaitingCalls
from cowitness.ledger import InvalidInput, Ledger, VerificationFailed
from cowitness.memory import SharedMemory
from cowitness.signing.checkpoints import Checkpoint


class ConsoleApi(EventCalls, WaitingCalls):
    def __init__(self, ledger: Ledger, name: str, memory: SharedMemory | None = None) -> None:
        """Several people's calls share one `memory`, and so its models and its index."""
        super().__init__(ledger, name)
        self._memory = memory or self._memory
        self._auditing = BackgroundAudit(ledger, name)

    def head(self) -> Json:
        """Cheap enough to ask for every second."""
        audit = self._auditing.state  # first, so that it never covers more than the checkpoint
        note = self._ledger.checkpoint()
        try:
            head = Checkpoint.peek(note.encode())
        except InvalidInput as error:
            raise VerificationFailed(error.code, f"Its checkpoint: {error.message}") from None
        return {
            "origin": head.origin,
            "size": head.size,
            "checkpoint": note,
            "person": self._ledger.principal(by=self._name).to_json(),
            "audit": audit,
            "read_only": self._ledger.needs_upgrade(by=self._name),
        }

    def audit(self) -> Json:
        self._auditing.start()
        return self._auditing.state
