"""What the rules must say about every kind of record in an event."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, TypeVar

from cowitness.common.errors import Refused
from cowitness.common.text import quoted
from cowitness.consensus import parties
from cowitness.consensus.actions.state import ActionState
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
        manifest, signer = self.state.manifest, self.registry.principal(self.record.by)
        if signer.replaced_at > manifest.index:
            raise Refused(
                "key-too-new",
                f"An admin replaced the key of {quoted(signer.name)} after this event was opened.",
                hint="The new key counts only in events opened since.",
            )
        parties.check_org(manifest.record, signer)
        return signer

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
            message = "The event has been reopened since."
            raise Refused("stale", message, "Read it, and answer anew.")
        if manifest != self.state.round.start.id:
            raise Refused("wrong-manifest", "The statement was signed for another manifest.")

    def check_resolver(self, signer: Principal, *, ruling: bool = False) -> None:
        """Raises unless the newest policy, or for a `ruling` the round's, lets them decide."""
        policy = self.state.policy if ruling else self.registry.policy(self.state.policy.name)
        parties.require(self.registry, policy, "resolver", signer.name)
        parties.require_person(signer, blind=self.state.is_blind_to(signer.name))

    def check_free_to_rule(self) -> None:
        """Raises if the signer is a party to the event, or acts on it, or owns one who does."""
        state, name, registry, size = self.state, self.record.by, self.registry, self.entry.index
        if state.policy.parties_may_rule:
            return
        if state.round.rules.parties_cannot_rule and state.is_party(name):
            why = f"{quoted(name)} opened this event or speaks in it"
            raise Refused("party-to-event", f"{why}, so someone else rules on it.")
        if not state.rules(registry, size).actors_are_independent:
            return
        actors, opener = state.actors(), registry.principal(state.manifest.record.by)
        if opener.holds("actor"):
            actors.add(opener.name)
        for actor in sorted(actors):
            if name in state.with_owners(actor, registry, size):
                why = f"{actor_in_words(actor, name)} acts on this event"
                raise Refused("party-to-event", f"{why}, so someone else rules on it.")


class LedgerOnlyRules(EventRules[R]):
    """For a record that the ledger writes when the rules require it, and no one submits."""

    def check(self, subjects: Subjects, documents: Documents) -> None:
        self.check_open()
        raise Refused("ledger-only", f"Only the ledger writes a {self.record.kind}.")


def actor_in_words(actor: str, person: str) -> str:
    """Names an actor that is the person, or that the person owns."""
    return quoted(actor) if actor == person else f"{quoted(actor)}, the agent of {quoted(person)},"
