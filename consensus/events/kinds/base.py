"""What the rules must say about every kind of record in an event."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus.actions.state import ActionState
from cowitness.consensus.events import admission
from cowitness.consensus.events.required import receipts_due
from cowitness.consensus.events.story import Story
from cowitness.consensus.records.base import Record
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.records.events import EventRecord
from cowitness.consensus.registry import Principal, Registry
from cowitness.consensus.subjects import Documents, Subjects

R = TypeVar("R", bound=EventRecord)

RULES: dict[type[Record], type["EventRules[Any]"]] = {}


class EventRules(ABC, Generic[R]):
    """The rules `of` one kind of record, applied to one entry. Only `apply` changes the state."""

    bears_on_verdict: ClassVar[bool] = False
    """Whether the event is decided anew after it."""

    def __init_subclass__(cls, of: type[EventRecord] | None = None) -> None:
        super().__init_subclass__()
        if of:
            RULES.update(dict.fromkeys((of, *of.__subclasses__()), cls))

    def __init__(self, state: ActionState, entry: Entry[R], registry: Registry) -> None:
        self.state, self.entry, self.record, self.registry = state, entry, entry.record, registry

    @abstractmethod
    def check(self, subjects: Subjects, documents: Documents) -> None:
        """Raises unless the entry may come next."""

    @abstractmethod
    def apply(self) -> None:
        """Makes the entry's changes to the state."""

    def required(self) -> list[Record]:
        """What the ledger must write next, once the entry is applied."""
        return receipts_due(self.state, self.registry, self.entry) if self.bears_on_verdict else []

    @abstractmethod
    def explain(self, story: Story) -> str:
        """The entry in a sentence, once it is applied. It may add to the story's `details`."""

    def check_signer(self) -> Principal:
        return admission.check_signer(self.state, self.record.by, self.registry)

    def check_not_erased(self) -> None:
        if self.state.erased:
            raise Refused("erased", f"The content of {quoted(self.state.event)} was erased.")

    def check_open(self) -> Principal:
        """Raises unless the verdict can still change. Returns the signer."""
        signer = self.check_signer()
        self.check_not_erased()
        if self.state.is_void(self.registry, self.entry.index):
            message = f"{quoted(self.state.event)} was ruled void."
            raise Refused("void", message, "Open a new event.")
        return signer

    def check_same_round(self, manifest: str) -> None:
        if any(manifest == each.start.id for each in self.state.rounds[:-1]):
            raise Refused(
                "stale", "The event has been reopened since.", "Read it, and answer anew."
            )
        if manifest != self.state.round.start.id:
            raise Refused("wrong-manifest", "The statement was signed for another manifest.")


class LedgerOnlyRules(EventRules[R]):
    """For a record that the ledger writes when the rules require it, and no one submits."""

    def check(self, subjects: Subjects, documents: Documents) -> None:
        self.check_open()
        raise Refused("ledger-only", f"Only the ledger writes a {self.record.kind}.")
