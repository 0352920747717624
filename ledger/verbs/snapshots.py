"""For an interface that shows a person an event, and offers only what they could sign.

    shown = ledger.snapshot("po-1", by="ann")
    shown.ledger.status("po-1")                       # any verb, answered from that one reading
    shown.refusal(lambda it: it.reopen("po-1", reason="…"))    # why a write would fail, or None

All of it is internal, and no promise to other programs.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any, Generic, Literal, Self, TypeVar

from cowitness.common.errors import CowitnessError, InvalidInput, NotFound, Refused
from cowitness.common.text import fold
from cowitness.consensus.actions.gate import outlook
from cowitness.consensus.actions.permission import Permission
from cowitness.consensus.dry_run import DryRun
from cowitness.consensus.events.state import (
    EVENTS,
    HALTED,
    IN_DOUBT,
    REQUESTED,
    SUPERSEDED,
    UNDENIED,
)
from cowitness.consensus.format.rulebooks import LATEST_RULEBOOK
from cowitness.consensus.registry import Registry
from cowitness.ledger.backend import Submission
from cowitness.ledger.gate.activity import Activity, activity_in
from cowitness.ledger.results.actions import requests_of
from cowitness.ledger.results.contents import Contents
from cowitness.ledger.results.loaded import LoadedEvent
from cowitness.ledger.results.requests import RequestStory, own_requests, story_of
from cowitness.ledger.results.search import EventFilter, Search
from cowitness.ledger.results.status import status_of
from cowitness.ledger.results.views import (
    Action,
    ActionOutlook,
    ApprovalRequest,
    PersonsAnswer,
    Preview,
    Receipt,
)
from cowitness.ledger.session import Drafted, Session, subject_of
from cowitness.ledger.verbs.base import Verbs, session_of, with_session

L = TypeVar("L", bound=Verbs)

_LISTS = {
    "actions": EVENTS,
    "in_doubt": IN_DOUBT,
    "superseded": SUPERSEDED,
    "requests": REQUESTED,
    "undenied": UNDENIED,
    "halted": HALTED,
}
_EVENTS_BACK = 200
"""How many earlier events are searched for an actor's last request."""


class Snapshot(Generic[L]):
    """Internal. One reading of an event, by one person.

    The verbs of its `ledger` go by that reading. So they agree with each other, and a write is
    refused as `stale` if what it was drafted from has changed since.
    """

    def __init__(self, ledger: L, loaded: LoadedEvent, contents: Contents) -> None:
        self._loaded, self._contents = loaded, contents
        self.ledger, self._dry = (
            with_session(ledger, kind(session_of(ledger), loaded, contents))
            for kind in (_PinnedSession, _UnsignedSession)
        )
        self.event, self.index = loaded.state.event, loaded.state.manifest.index
        self.policy, self.erased = loaded.state.policy.name, loaded.state.erased
        self.is_void = loaded.state.is_void(loaded.registry, loaded.size)
        self.verdict_index = (loaded.state.receipt or loaded.state.manifest).index
        self.newest_version = loaded.registry.version(loaded.state.policy.name, loaded.size).number

    def refusal(self, write: Callable[[L], object]) -> CowitnessError | None:
        """What the ledger would answer to a write, if not a receipt. Nothing is signed or sent."""
        try:
            self._admitted(write)
        except (Refused, NotFound, InvalidInput) as refusal:
            return refusal
        return None

    def preview(self, write: Callable[[L], object]) -> Preview:
        """What would follow from a ruling or a reopening. Raises its refusal."""
        draft, run = self._admitted(write), self._dry_run()
        contents = self._contents.including(Contents(draft.blobs))
        run.add(draft.record, contents.document)
        if waits := bool(run.event.standing_rulings(run.registry, run.size)[1]):
            (run := self._dry_run()).rule(draft.record, contents.document)
        state, registry, size = run.event, run.registry, run.size
        after = replace(self._loaded, state=state, size=size)
        listed, permission = (
            state.newest_policy(registry, size).actions,
            after.permissions(contents),
        )
        status = status_of(after, contents)
        return Preview(
            status=status,
            claim=(status.ruling and status.ruling.claim) or {},
            left_open=list(after.decision().left_open),
            actions=None if listed is None else [_outlook(permission(name)) for name in listed],
            waits=waits,
            bars_approving=not state.policy.parties_may_rule
            and draft.record.by in state.authors(registry, size),
        )

    def won(self) -> dict[str, Any]:
        """The value that each field's vote gave, though the event as a whole may have none."""
        tallies = (
            () if self.erased or self._loaded.state.withheld else self._loaded.decision().tallies
        )
        winners = {each.field: each.winner for each in tallies if each.field and each.winner}
        return self._loaded.values(self._contents).of(winners)

    def requests(self) -> list[ApprovalRequest]:
        """Those that have not run, answered or not."""
        self._loaded.confirmed_decision(self._contents)
        return requests_of(self._loaded, self._contents)

    def request(self, request: str, after: Callable[[L], object] | None = None) -> RequestStory:
        """A request by its id, as it is or as it would be `after` a write. Raises its refusal."""
        if after is None:
            return story_of(self._loaded, self._contents, request)
        draft, run = self._admitted(after), self._dry_run()
        contents = self._contents.including(Contents(draft.blobs))
        run.add(draft.record, contents.document)
        return story_of(replace(self._loaded, state=run.event, size=run.size), contents, request)

    def seen(self, action: Action) -> str:
        """What `release` and `close_action` take as `seen`, for the attempt as it is here."""
        outcome = self._loaded.state.attempts[action.authorisation].outcome
        return outcome.id if outcome and action.state == "done" else action.authorisation

    def denials(self) -> Iterator[tuple[str, PersonsAnswer]]:
        """Those that stand, each with its action. A denial outlasts the requests it answered."""
        state, registry, size = self._loaded.state, self._loaded.registry, self._loaded.size
        actions = () if state.erased else {fold(e.record.action) for e in state.approvals.answers}
        for action in sorted(actions):
            for each in state.approvals.denying(action, registry, size):
                reason = self._contents.document(state, each).get("reason")
                answer = PersonsAnswer(by=each.record.by, index=each.index, reason=reason)
                yield each.record.action, answer

    def _admitted(self, write: Callable[[L], object]) -> Drafted:
        try:
            write(self._dry)
        except Drafted as draft:
            self._dry_run().check(draft.record, self._contents.document)
            return draft
        raise TypeError("That is no write.")

    def _dry_run(self) -> DryRun:
        loaded = self._loaded
        return DryRun(loaded.state, loaded.registry, loaded.size, loaded.time or 0)


class SnapshotVerbs(Verbs):
    def snapshot(self, event: str, *, by: str | None = None) -> Snapshot[Self]:
        """Internal. Read an event once. Raises `blind`, as `status` does."""
        loaded = self._session.event(event, by)
        loaded.require_whole()
        return Snapshot(self, loaded, self._session.contents(loaded))

    def snapshots(
        self,
        having: Literal["actions", "in_doubt", "superseded", "requests", "undenied", "halted"],
        *,
        where: EventFilter,
        start: int = 0,
        by: str | None = None,
    ) -> Iterator[Snapshot[Self]]:
        """Internal. Read the events with such actions or requests, or halted, newest first."""
        if having == "undenied":  # that list does not know which denials a thief signed
            registry = self._session.registry(by)
            if any(registry.principal(name).human for name in registry.compromises):
                having = "requests"
        of_actions = having in ("actions", "in_doubt", "superseded")
        search = Search(where, newest_first=True, acted=of_actions)
        found = self._session.events(_LISTS[having], by, start, search, short=of_actions)
        return (Snapshot(self, loaded, contents) for loaded, contents in found)

    def request_before(
        self, later: RequestStory, shown: Snapshot[Self], *, by: str | None = None
    ) -> RequestStory | None:
        """Internal. The actor's last request for the action, on the event `shown` or a recent one.

        Under a rule's `approval_only`, each changed call has an event of its own.
        """
        search = Search(EventFilter(policy=shown.policy), newest_first=True)
        pages = self._session.event_pages(EVENTS, by, shown.index, search)
        for loaded in islice(chain.from_iterable(pages), _EVENTS_BACK):
            own = own_requests(loaded, later.action, later.by)
            if earlier := [each.id for each in own if each.index < later.index]:
                return story_of(loaded, self._session.contents(loaded), earlier[-1])
        return None

    def activity(self, *, where: EventFilter, by: str | None = None) -> Activity:
        """Internal. Count the calls on these events by their fate, and time people's answers."""
        return activity_in(self._session.events(EVENTS, by, search=Search(where), short=True))

    def needs_upgrade(self, *, by: str | None = None) -> bool:
        """Internal. Say whether the ledger is of an earlier rulebook, and so takes no write."""
        return self._session.registry(by).rulebook < LATEST_RULEBOOK


class _PinnedSession(Session):
    """Knows one event, as it was read. After a write, it reads the ledger again."""

    def __init__(self, live: Session, loaded: LoadedEvent, contents: Contents) -> None:
        vars(self).update(vars(live))
        self.by, self._has_written = loaded.reader, False
        self._live, self._loaded, self._contents = live, loaded, contents

    def require_live(self) -> None:
        self._live.require_live()

    def registry(self, by: str | None = None) -> Registry:
        return self._loaded.registry

    def event(self, event: str, by: str | None = None) -> LoadedEvent:
        is_pinned = subject_of(event) == self._loaded.state.subject and not self._has_written
        return self._loaded if is_pinned else self._live.event(event, self.by)

    def events(self, *_: object, **__: object) -> Iterator[tuple[LoadedEvent, Contents]]:
        yield self._loaded, self._contents

    def contents(self, loaded: LoadedEvent, *, documents: bool = True) -> Contents:
        return self._contents if loaded is self._loaded else self._live.contents(loaded)

    def send(self, submission: Submission) -> Receipt:
        self._has_written = True
        return self._live.send(submission)


class _UnsignedSession(_PinnedSession):
    """Holds no key and no backend, so even a verb that bypasses `draft` cannot sign or send."""

    only_drafts = True

    def __init__(self, live: Session, loaded: LoadedEvent, contents: Contents) -> None:
        super().__init__(live, loaded, contents)
        del self.signers, self.keyring, self.backend

    def send(self, submission: Submission) -> Receipt:
        raise TypeError("A dry run sends nothing.")


def _outlook(permission: Permission) -> ActionOutlook:
    lacks = (each.message for each in outlook(permission) if each.code != "needs-approval")
    grants = list(permission.possible_grants(permission.claim_checks()))
    # The last grant that could apply is for all other arguments, unless it has conditions too.
    conditions = (*permission.rule.when, *(grants[-1].when if grants else ()))
    approvals = sorted({grant.approvals for grant in grants})
    return ActionOutlook(
        action=permission.action,
        blocked=next(lacks, None),
        approvals=approvals,
        limits_arguments=bool(permission.rule.arguments) or any(e.argument for e in conditions),
        undoes=permission.rule.undoes,
    )
