"""An event's requests for approval, and what people have answered."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from cowitness.common.text import fold
from cowitness.consensus.format.rulebooks import Rulebook
from cowitness.consensus.records.actions import Approval, Intent, Release, Request
from cowitness.consensus.records.entries import Entry
from cowitness.consensus.registry import Registry
from cowitness.consensus.verdict.decision import Decision

R = TypeVar("R", Approval, Release, Request)


@dataclass(slots=True, eq=False)
class OpenRequest:
    entry: Entry[Request]
    basis: Decision
    rules: Rulebook
    undoes: str | None
    """The action that its own undoes."""

    def asks_for(self, intent: Intent) -> bool:
        """The same actor, action, arguments and conditions. A `ref` names only one try."""
        asked = self.entry.record
        return (
            (asked.by == intent.by or not self.rules.approvals_are_personal)
            and fold(asked.action) == fold(intent.action)
            and (asked.content, asked.conditions, asked.max_age, asked.idempotent)
            == (intent.content, intent.conditions, intent.max_age, intent.idempotent)
        )


class Approvals:
    def __init__(self) -> None:
        self.requests: dict[str, OpenRequest] = {}
        """By id, those that nothing has ended."""
        self.ever: dict[str, OpenRequest] = {}
        """By id, all that were filed."""
        self.answers: list[Entry[Approval]] = []
        self.releases: list[Entry[Release]] = []
        self._replacing: set[str] = set()  # the answers that end all their signer's earlier ones

    @property
    def filed(self) -> list[Entry[Request]]:
        return [each.entry for each in self.ever.values()]

    def file(self, request: OpenRequest) -> None:
        record = request.entry.record
        if request.rules.approvals_are_personal:
            self.end(record.action, record.by)
        self.requests[request.entry.id] = self.ever[request.entry.id] = request

    def answer(self, entry: Entry[Approval], rules: Rulebook) -> None:
        self.answers.append(entry)
        if entry.record.answer != "approved" or not rules.approvals_are_personal:
            self._replacing.add(entry.id)

    def end(self, action: str, actor: str | None = None) -> None:
        """Ends the requests for an action: one actor's, or everyone's."""
        for request in self.requests_for(action):
            if actor in (None, request.entry.record.by):
                del self.requests[request.entry.id]

    def requests_for(self, action: str) -> list[OpenRequest]:
        return [r for r in self.requests.values() if fold(r.entry.record.action) == fold(action)]

    def undenied(self) -> Iterator[OpenRequest]:
        """The requests, but for those whose action's last word is a denial that followed them."""
        for request in self.requests.values():
            action, since = fold(request.entry.record.action), request.entry.index
            words = [e for e in (*self.answers, *self.releases) if fold(e.record.action) == action]
            last = max(words, key=lambda each: each.index, default=request.entry)
            is_denial = isinstance(last.record, Approval) and last.record.answer == "denied"
            if not (is_denial and last.index > since):
                yield request

    def filed_for(self, action: str, size: int) -> list[Entry[Request]]:
        """Every request that there has been for an action."""
        return list(_about(self.filed, action, size))

    def approving(
        self, request: Entry[Request], registry: Registry, size: int
    ) -> list[Entry[Approval]]:
        """Each person's approval of it, unless they took it back or their key was stolen.

        A discounted answer may be a real withdrawal, so it brings back no earlier approval.
        """
        given: dict[str, Entry[Approval]] = {}
        for each in _about(self.answers, request.record.action, size):
            if each.record.request == request.id:
                given[each.record.by] = each
            elif each.id in self._replacing:
                given.pop(each.record.by, None)
        return [each for each in given.values() if not registry.discounts(each, size)]

    def denying(
        self, action: str, registry: Registry, size: int, ignoring: Collection[str] = ()
    ) -> list[Entry[Approval]]:
        """The denials that are neither withdrawn nor lifted, `ignoring` these people's releases."""
        lifted = {e for r in self._releases(action, registry, size, ignoring) for e in r.lifts}
        counted = _counted(self.answers, action, registry, size)
        last = {each.record.by: each for each in counted if each.id in self._replacing}.values()
        return [each for each in last if each.record.answer == "denied" and each.id not in lifted]

    def can_withdraw(self, person: str, action: str, registry: Registry, size: int) -> bool:
        """Whether they have denied or approved the action since they last withdrew."""
        own = [e for e in _counted(self.answers, action, registry, size) if e.record.by == person]
        return bool(own) and own[-1].record.answer != "withdrawn"

    def waived(
        self, action: str, registry: Registry, size: int, ignoring: Collection[str] = ()
    ) -> int:
        """The entry before which a person has set the uses of the action's resource aside."""
        releases = self._releases(action, registry, size, ignoring)
        return max((each.waives or 0 for each in releases), default=0)

    def _releases(
        self, action: str, registry: Registry, size: int, ignoring: Collection[str]
    ) -> list[Release]:
        records = (each.record for each in _counted(self.releases, action, registry, size))
        return [each for each in records if each.by not in ignoring]


def _about(entries: Iterable[Entry[R]], action: str, size: int) -> Iterator[Entry[R]]:
    return (e for e in entries if e.index < size and fold(e.record.action) == fold(action))


def _counted(
    entries: Iterable[Entry[R]], action: str, registry: Registry, size: int
) -> Iterator[Entry[R]]:
    return (e for e in _about(entries, action, size) if not registry.discounts(e, size))
